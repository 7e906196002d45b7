//! Limits that need no control group: what the kernel can enforce per process, and a look at the rest many times
//! a second.

use std::{
    fs, io,
    os::unix::fs::{FileExt, MetadataExt},
    path::Path,
    process::{Child, Command},
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use anyhow::Result;
use rustix::{
    process::{Resource, Rlimit},
    thread::CpuSet,
};

use crate::{
    adapters::sandbox::{Limit, PROCESS_HEADROOM, WORKSPACE, bytes, container::kit::WRITABLE, disk_usage},
    base::config::ResourceLimits,
};

pub const INTERVAL: Duration = Duration::from_millis(50);
/// Where the runner sees all that a bubblewrap sandbox has written, to measure it.
pub const WRITTEN: &str = "/run/agent-fix/written";
/// How long a container's files go unmeasured while its file system reports too little growth to matter.
const LONGEST_TRUST: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Bubblewrap,
    Container,
}

pub struct Watch {
    pub limits: ResourceLimits,
    pub place: Place,
    disk_used: u64,
    next_disk_look: Instant,
    /// A container shows old and new files together. Those that have changed since this time are its own.
    writes_since: SystemTime,
    growth: Growth,
    memory_kills: u64,
}

/// How much anyone has added to the workspace's file system, which is far quicker to learn than what we added.
struct Growth {
    free: u64,
    bytes: u64,
    since: Instant,
}

impl Growth {
    fn start() -> Self {
        Self { free: Self::free(), bytes: 0, since: Instant::now() }
    }

    fn free() -> u64 {
        rustix::fs::statvfs(WORKSPACE).map_or(0, |disk| disk.f_bfree.saturating_mul(disk.f_frsize))
    }

    /// Doubled, since what others delete between two looks hides some of it.
    fn may_exceed(&mut self, room: u64) -> bool {
        let before = std::mem::replace(&mut self.free, Self::free());
        self.bytes += before.saturating_sub(self.free);
        2 * self.bytes >= room || self.since.elapsed() > LONGEST_TRUST
    }
}

impl Watch {
    pub fn start(limits: ResourceLimits, place: Place) -> Result<Self> {
        // Containers have no user namespace, so this would count every process of their user on the machine.
        let processes = (Resource::Nproc, u64::from(limits.processes.get()) + PROCESS_HEADROOM);
        let processes = Some(processes).filter(|_| place == Place::Bubblewrap);
        for (resource, wanted) in
            [(Resource::Fsize, bytes(limits.disk_megabytes) + 1), (Resource::Core, 0)].into_iter().chain(processes)
        {
            let limit = Some(rustix::process::getrlimit(resource).maximum.unwrap_or(u64::MAX).min(wanted));
            rustix::process::setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
        }
        let (allowed, mut chosen) = (rustix::thread::sched_getaffinity(None)?, CpuSet::new());
        let cpus = fastrand::choose_multiple(
            (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)),
            limits.cpus.get().min(1024) as usize,
        );
        cpus.into_iter().for_each(|cpu| chosen.set(cpu));
        rustix::thread::sched_setaffinity(None, &chosen)?;
        Ok(Self {
            limits,
            place,
            disk_used: 0,
            next_disk_look: Instant::now() + INTERVAL,
            writes_since: SystemTime::now(),
            growth: Growth::start(),
            memory_kills: 0,
        })
    }

    pub fn forget_writes(&mut self) {
        (self.writes_since, self.disk_used, self.growth) = (SystemTime::now(), 0, Growth::start());
    }

    /// Whether the kernel has ended a process of this container for want of memory, since we last asked.
    pub fn memory_ran_out(&mut self) -> Option<Limit> {
        let own_groups =
            if self.place == Place::Container { &["/sys/fs/cgroup", "/sys/fs/cgroup/memory"][..] } else { &[] };
        let before = std::mem::replace(&mut self.memory_kills, memory_kills(own_groups));
        (self.memory_kills > before).then_some(Limit::Memory)
    }

    pub fn exceeded(&mut self) -> Option<Limit> {
        let (mut threads, mut memory) = (0, shared_memory());
        for status in others().filter_map(|process| fs::read_to_string(process.join("status")).ok()) {
            threads += field(&status, "\nThreads:").unwrap_or(0);
            memory += field(&status, "\nRssAnon:").unwrap_or(0) << 10;
        }
        match () {
            () if threads > self.limits.processes.get().into() => Some(Limit::Processes),
            () if memory > bytes(self.limits.memory_megabytes)
                && shared_out() > bytes(self.limits.memory_megabytes) =>
            {
                Some(Limit::Memory)
            }
            () => self.disk_exceeded(false),
        }
    }

    /// Only growth counts, so that a later command can clear up.
    pub fn disk_exceeded(&mut self, look_now: bool) -> Option<Limit> {
        let started = Instant::now();
        let room = bytes(self.limits.disk_megabytes).saturating_sub(self.disk_used);
        let is_in_doubt = self.place == Place::Bubblewrap || self.growth.may_exceed(room);
        if !is_in_doubt || started < self.next_disk_look && !look_now {
            return None;
        }
        self.growth = Growth::start();
        let written = self.written();
        let before = std::mem::replace(&mut self.disk_used, written);
        // A large tree is walked less often, so that watching never takes more than a twentieth of a core.
        self.next_disk_look = started + (started.elapsed() * 20).max(INTERVAL);
        (self.disk_used > bytes(self.limits.disk_megabytes) && self.disk_used > before).then_some(Limit::Disk)
    }

    fn written(&self) -> u64 {
        let changed =
            |file: &fs::Metadata| UNIX_EPOCH + Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32);
        let new_in = |folder| disk_usage(Path::new(folder), |file| changed(file) >= self.writes_since);
        match self.place {
            Place::Bubblewrap => disk_usage(Path::new(WRITTEN), |_| true),
            Place::Container => WRITABLE.into_iter().map(new_in).sum(),
        }
    }
}

/// Makes the kernel end a command, and not the runner, when memory runs out. Not every kernel lets us.
pub struct Precedence(Option<(fs::File, String)>);

impl Precedence {
    /// The file cannot be opened once the runner has shielded itself.
    pub fn open() -> Self {
        let path = "/proc/self/oom_score_adj";
        Self(fs::File::options().write(true).open(path).ok().zip(fs::read_to_string(path).ok()))
    }

    /// A child inherits the score, so none of its own children can miss it.
    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        let Some((file, own)) = &self.0 else { return command.spawn() };
        file.write_at(b"1000", 0).ok();
        let child = command.spawn();
        file.write_at(own.as_bytes(), 0).ok();
        child
    }
}

/// How many processes the kernel has killed for want of memory in these control groups, of either version.
pub fn memory_kills(groups: &[impl AsRef<Path>]) -> u64 {
    let files =
        groups.iter().flat_map(|group| ["memory.events", "memory.oom_control"].map(|file| group.as_ref().join(file)));
    files.filter_map(|file| field(&fs::read_to_string(file).ok()?, "\noom_kill ")).sum()
}

/// Memory with each page that forked processes share counted once. Slower to read, so it only confirms an excess.
fn shared_out() -> u64 {
    let of = |process: std::path::PathBuf| {
        let read = |file, name| field(&fs::read_to_string(process.join(file)).ok()?, name);
        read("smaps_rollup", "\nPss_Anon:").or_else(|| read("status", "\nRssAnon:"))
    };
    (others().filter_map(of).sum::<u64>() << 10) + shared_memory()
}

/// The number after `name` in a file under /proc.
fn field(text: &str, name: &str) -> Option<u64> {
    text.split_once(name)?.1.split_whitespace().next()?.parse().ok()
}

fn shared_memory() -> u64 {
    rustix::fs::statvfs("/dev/shm").map_or(0, |shm| (shm.f_blocks - shm.f_bfree) * shm.f_frsize)
}

/// Every process in the sandbox but the runner.
fn others() -> impl Iterator<Item = std::path::PathBuf> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().to_str().and_then(|name| name.parse::<u32>().ok()) > Some(1))
        .map(|entry| entry.path())
}
