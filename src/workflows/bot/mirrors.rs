//! Keeping the mirrors of repositories within their share of the disk. Any of them can be fetched again.

use std::{
    cmp::Reverse,
    convert::Infallible,
    fs::{self, File},
    io,
    path::Path,
    time::Duration,
};

use super::Bot;
use crate::adapters::{github::RepositoryId, sandbox::disk_usage};

/// So that the code of a repository that has gone quiet, or removed the App, does not stay for ever.
const UNUSED_FOR: Duration = Duration::from_secs(30 * 24 * 3600);
const BIN: &str = "evicted";

impl Bot {
    /// Every process sweeps for itself, since each has its own disk.
    pub(super) async fn sweep_mirrors(&self) -> Infallible {
        let settings = self.settings();
        let folder = RepositoryId::default().mirror(&settings.data).with_file_name("");
        loop {
            let (folder, budget) = (folder.clone(), settings.mirror_megabytes.saturating_mul(1 << 20));
            if let Ok(Err(error)) = tokio::task::spawn_blocking(move || evict(&folder, budget)).await {
                tracing::warn!("cannot evict mirrors: {error}");
            }
            tokio::time::sleep(Duration::from_secs(settings.reconcile_seconds.get().into())).await;
        }
    }
}

/// The most recently fetched stay. A fetch locks a mirror's folder, and whoever reads it locks its `objects`.
fn evict(folder: &Path, budget: u64) -> io::Result<()> {
    let bin = folder.join(BIN);
    fs::remove_dir_all(&bin).ok();
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut mirrors: Vec<_> =
        entries.filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path()))).collect();
    mirrors.sort_by_key(|(fetched, _)| Reverse(*fetched));
    let mut kept = 0;
    for (fetched, mirror) in mirrors {
        let bytes = disk_usage(&mirror, |_| true);
        if kept + bytes > budget || fetched.elapsed().is_ok_and(|age| age > UNUSED_FOR) {
            let locks = [File::open(&mirror), File::open(mirror.join("objects"))];
            if locks.iter().flatten().all(|lock| lock.try_lock().is_ok()) {
                // Moved whole, so that a crash never leaves half a repository in place.
                fs::rename(&mirror, &bin)?;
                fs::remove_dir_all(&bin)?;
                continue;
            }
        }
        kept += bytes;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;
    use crate::adapters::git::{Repo, ask, git};

    #[tokio::test]
    async fn the_oldest_mirrors_go_unless_they_are_being_read() {
        let folder = tempfile::tempdir().unwrap();
        let mut in_use = None;
        for (name, days) in [("new", 0), ("recent", 1), ("read", 2), ("old", 3), ("stale", 31)] {
            let mirror = folder.path().join(name);
            let run = async |line: &str| ask(git(folder.path()).args(line.split(' ')), b"").await.unwrap();
            run(&format!("init -q --bare --template= {name}")).await;
            let tree = run(&format!("-C {name} mktree")).await;
            let commit = run(&format!("-C {name} -c user.name=a -c user.email=a commit-tree -m a {tree}")).await;
            if name == "read" {
                in_use = Some(Repo::borrow(&mirror, &commit).await.unwrap());
            }
            File::open(mirror).unwrap().set_modified(SystemTime::now() - Duration::from_secs(days * 86_400)).unwrap();
        }
        let after = |budget| {
            evict(folder.path(), budget).unwrap();
            let mut names: Vec<_> =
                fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().file_name()).collect();
            names.sort();
            names
        };
        let one = disk_usage(&folder.path().join("new"), |_| true);
        assert_eq!(after(u64::MAX), ["new", "old", "read", "recent"]);
        assert_eq!(after(one * 5 / 2), ["new", "read", "recent"]);
        drop(in_use);
        assert_eq!(after(one * 3 / 2), ["new"]);
    }
}
