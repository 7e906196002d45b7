//! Limits that need no control group: what the kernel can enforce per process, and a look at the rest many times
//! a second.

use std::{
    fs,
    num::NonZeroU32,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::Result;
use rustix::{
    process::{Resource, Rlimit},
    thread::CpuSet,
};

use crate::{
    config::ResourceLimits,
    sandbox::{Limit, WRITTEN, disk_usage},
};

pub const INTERVAL: Duration = Duration::from_millis(50);
/// The kernel's cap lies this far above ours, so that we see an excess and can name it.
pub const PROCESS_HEADROOM: u64 = 32;

pub fn bytes(megabytes: NonZeroU32) -> u64 {
    u64::from(megabytes.get()) << 20
}

pub struct Watch {
    pub limits: ResourceLimits,
    disk_used: u64,
    next_disk_look: Instant,
}

impl Watch {
    pub fn start(limits: ResourceLimits) -> Result<Self> {
        let processes = u64::from(limits.processes.get()) + PROCESS_HEADROOM;
        for (resource, wanted) in
            [(Resource::Nproc, processes), (Resource::Fsize, bytes(limits.disk_megabytes) + 1), (Resource::Core, 0)]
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
        Ok(Self { limits, disk_used: 0, next_disk_look: Instant::now() + INTERVAL })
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
        if started < self.next_disk_look && !look_now {
            return None;
        }
        let before = std::mem::replace(&mut self.disk_used, disk_usage(Path::new(WRITTEN)));
        // A large tree is walked less often, so that watching never takes more than a twentieth of a core.
        self.next_disk_look = started + (started.elapsed() * 20).max(INTERVAL);
        (self.disk_used > bytes(self.limits.disk_megabytes) && self.disk_used > before).then_some(Limit::Disk)
    }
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
