//! Hard limits, where the operator or systemd has delegated a control group.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
    time::Duration,
};

use anyhow::{Context, Result};

use crate::{
    adapters::sandbox::{PROCESS_HEADROOM, bytes},
    base::{
        config::{ResourceLimits, SandboxSettings},
        random_id,
    },
};

const PREFIX: &str = "sandbox-";
const CPU_PERIOD: u64 = 100_000;
/// Younger groups may be about to get their first process.
const ORPHAN_AGE: Duration = Duration::from_secs(60);

/// This process's own version 2 group, if systemd has marked it as delegated (`Delegate=yes`).
static DELEGATED_BY_SYSTEMD: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let own = fs::read_to_string("/proc/self/cgroup").ok()?;
    let group = Path::new("/sys/fs/cgroup").join(own.lines().find_map(|line| line.strip_prefix("0::/"))?);
    rustix::fs::getxattr(&group, "user.delegate", &mut [0u8; 1]).ok()?;
    // Only a group with no process of its own can hand out controllers, and others' processes are not ours to move.
    (fs::read_to_string(group.join("cgroup.procs")).ok()?.trim() == std::process::id().to_string()).then_some(())?;
    fs::create_dir_all(group.join("server")).and_then(|()| fs::write(group.join("server/cgroup.procs"), "0")).ok()?;
    Some(group)
});

/// The groups in which to create one for each sandbox, cleared of what crashes left there.
pub fn parents(settings: &SandboxSettings) -> Vec<PathBuf> {
    let parents = if settings.cgroups.is_empty() {
        DELEGATED_BY_SYSTEMD.iter().cloned().collect()
    } else {
        settings.cgroups.clone()
    };
    for parent in &parents {
        for controller in ["+memory", "+pids", "+cpu"] {
            fs::write(parent.join("cgroup.subtree_control"), controller).ok();
        }
        for group in fs::read_dir(parent).into_iter().flatten().flatten() {
            let age = group.metadata().ok().and_then(|data| data.modified().ok()?.elapsed().ok());
            if group.file_name().to_string_lossy().starts_with(PREFIX) && age > Some(ORPHAN_AGE) {
                // The kernel refuses while the group has a process.
                fs::remove_dir(group.path()).ok();
            }
        }
    }
    parents
}

#[derive(Default)]
pub struct Cgroup {
    pub folders: Vec<PathBuf>,
    /// The limits that the kernel took.
    pub enforces: Vec<&'static str>,
}

impl Cgroup {
    pub fn create(parents: &[PathBuf], limits: &ResourceLimits) -> Result<Self> {
        let (memory, quota) = (bytes(limits.memory_megabytes).to_string(), u64::from(limits.cpus.get()) * CPU_PERIOD);
        // Each in version 2's spelling and in version 1's.
        let files = [
            ("memory", "memory.max", memory.clone()),
            ("memory", "memory.limit_in_bytes", memory.clone()),
            ("swap", "memory.swap.max", "0".into()),
            ("swap", "memory.memsw.limit_in_bytes", memory),
            ("processes", "pids.max", (u64::from(limits.processes.get()) + PROCESS_HEADROOM).to_string()),
            ("cpus", "cpu.max", format!("{quota} {CPU_PERIOD}")),
            ("cpus", "cpu.cfs_quota_us", quota.to_string()),
        ];
        let mut cgroup = Self::default();
        for parent in parents {
            let folder = parent.join(format!("{PREFIX}{}", random_id()));
            fs::create_dir(&folder)
                .with_context(|| format!("cannot create a control group in {}; correct `cgroups`", parent.display()))?;
            cgroup.folders.push(folder.clone());
            for (limit, file, value) in files.iter().filter(|(_, file, _)| folder.join(file).exists()) {
                fs::write(folder.join(file), value)
                    .with_context(|| format!("cannot set {file} in {}", parent.display()))?;
                cgroup.enforces.push(limit);
            }
        }
        Ok(cgroup)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        for folder in &self.folders {
            // Killed processes take a moment to leave.
            for _ in (0..200).take_while(|_| fs::remove_dir(folder).is_err()) {
                std::thread::sleep(Duration::from_millis(5));
            }
        }
    }
}
