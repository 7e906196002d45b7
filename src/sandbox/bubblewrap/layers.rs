//! The folders behind sandboxes: lasting snapshots, and scratch space that lives as long as one sandbox.
//!
//! A folder in use is locked. The kernel drops a dead process's locks, so an unlocked folder is free to remove.

use std::{
    cmp::Reverse,
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, PermissionsExt, chown},
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Context, Result};

use crate::base::random_id;

/// How many snapshots outlast their use, most recently used first.
const SNAPSHOTS_KEPT: usize = 8;

#[derive(Clone)]
pub struct Layers {
    snapshots: PathBuf,
    scratch: PathBuf,
    owner: Option<u32>,
}

impl Layers {
    pub fn open(data: &Path, owner: Option<u32>) -> Result<Self> {
        let layers = Self { snapshots: data.join("snapshots"), scratch: data.join("scratch"), owner };
        for folder in [&layers.snapshots, &layers.scratch] {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        }
        let no_new_scratch = File::open(&layers.scratch)?;
        no_new_scratch.lock()?;
        for orphan in fs::read_dir(&layers.scratch)?.flatten() {
            if File::open(orphan.path()).is_ok_and(|folder| folder.try_lock().is_ok()) {
                remove(&orphan.path());
            }
        }
        Ok(layers)
    }

    pub fn scratch(&self, without_snapshot: bool) -> Result<Scratch> {
        let no_sweep = File::open(&self.scratch)?;
        no_sweep.lock_shared()?;
        let path = self.scratch.join(random_id());
        fs::create_dir(&path)?;
        let scratch = Scratch { lock: Some(File::open(&path)?), path };
        scratch.lock.as_ref().map(File::lock).transpose()?;
        let own = if without_snapshot { &["files/workspace", "files/home"][..] } else { &["work"] };
        for name in ["files", "tmp"].iter().chain(own) {
            fs::create_dir(scratch.path.join(name))?;
            chown(scratch.path.join(name), self.owner, self.owner)?;
        }
        Ok(scratch)
    }

    pub fn snapshot_path(&self, name: &str) -> PathBuf {
        self.snapshots.join(name)
    }

    /// Protects a snapshot from eviction for as long as the returned file is open.
    pub fn hold(&self, name: &str) -> Result<Option<File>> {
        let path = self.snapshot_path(name);
        let Ok(folder) = File::open(&path) else { return Ok(None) };
        folder.lock_shared()?;
        folder.set_modified(SystemTime::now())?;
        Ok(path.exists().then_some(folder))
    }

    pub fn keep(&self, scratch: Scratch, name: &str) -> Result<File> {
        let files = scratch.path.join("files");
        // After a power cut, a snapshot that exists must be whole.
        rustix::fs::syncfs(File::open(&files)?)?;
        // This fails when another process got there first, and then its snapshot serves as well.
        let moved = fs::rename(files, self.snapshot_path(name));
        let hold = self.hold(name)?.with_context(|| format!("cannot keep a snapshot: {moved:?}"))?;
        self.evict(&scratch)?;
        Ok(hold)
    }

    /// Moves old snapshots into `bin` whole, so that a crash never leaves half of one in place.
    fn evict(&self, bin: &Scratch) -> io::Result<()> {
        let mut snapshots: Vec<_> = fs::read_dir(&self.snapshots)?.flatten().collect();
        snapshots.sort_by_cached_key(|entry| Reverse(entry.metadata().and_then(|data| data.modified()).ok()));
        for old in snapshots.iter().skip(SNAPSHOTS_KEPT) {
            if let Some(_unused) = File::open(old.path()).ok().filter(|folder| folder.try_lock().is_ok()) {
                fs::rename(old.path(), bin.path.join(old.file_name()))?;
            }
        }
        Ok(())
    }
}

pub struct Scratch {
    path: PathBuf,
    lock: Option<File>,
}

impl Scratch {
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let (path, lock) = (std::mem::take(&mut self.path), self.lock.take());
        // The removal is a value's drop, so it also happens when the runtime shuts down before running it.
        let removal = Removal { path, _lock: lock };
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn_blocking(|| drop(removal));
        }
    }
}

struct Removal {
    path: PathBuf,
    _lock: Option<File>,
}

impl Drop for Removal {
    fn drop(&mut self) {
        remove(&self.path);
    }
}

/// Removes a tree without following links. What cannot go now is swept at the next start.
fn remove(folder: &Path) {
    if fs::remove_dir_all(folder).is_err() {
        unlock_folders(folder);
        fs::remove_dir_all(folder).ok();
    }
}

/// Overlays and Go's module cache leave folders that even their owner may not write.
fn unlock_folders(folder: &Path) {
    fs::set_permissions(folder, Permissions::from_mode(0o700)).ok();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            unlock_folders(&entry.path());
        }
    }
}
