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
use serde::{Deserialize, Serialize};

use crate::{
    adapters::sandbox::{Snapshot, disk_usage},
    base::{config::Settings, random_id},
};

/// Lies beside a snapshot's workspace and home, where no sandbox can write.
const LABEL: &str = "label.json";

#[derive(Serialize, Deserialize)]
struct Label {
    id: String,
    bytes: u64,
}

#[derive(Clone)]
pub struct Layers {
    snapshots: PathBuf,
    scratch: PathBuf,
    owner: Option<u32>,
    budget_bytes: u64,
}

impl Layers {
    pub fn open(settings: &Settings, owner: Option<u32>) -> Result<Self> {
        let (data, budget_bytes) = (settings.data_folder()?, settings.sandbox_settings.cache_bytes());
        let layers = Self { snapshots: data.join("snapshots"), scratch: data.join("scratch"), owner, budget_bytes };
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

    /// With the folder `files`, which can become a snapshot, and these others. `companion` is cleared away with it.
    pub fn scratch(&self, folders: &[&str], companion: impl Send + Sync + 'static) -> Result<Scratch> {
        let no_sweep = File::open(&self.scratch)?;
        no_sweep.lock_shared()?;
        let path = self.scratch.join(random_id());
        fs::create_dir(&path)?;
        let lock = File::open(&path)?;
        lock.lock()?;
        let scratch = Scratch(Some(Remains { _companion: Box::new(companion), path, _lock: lock }));
        chown(scratch.path(), self.owner, self.owner)?;
        for name in ["files"].iter().chain(folders) {
            fs::create_dir(scratch.path().join(name))?;
            chown(scratch.path().join(name), self.owner, self.owner)?;
        }
        Ok(scratch)
    }

    /// The most recently used first.
    pub fn names(&self) -> io::Result<Vec<String>> {
        let mut snapshots: Vec<_> = fs::read_dir(&self.snapshots)?.flatten().collect();
        snapshots.sort_by_cached_key(|entry| Reverse(entry.metadata().and_then(|data| data.modified()).ok()));
        Ok(snapshots.iter().map(|entry| entry.file_name().to_string_lossy().into_owned()).collect())
    }

    pub fn find(&self, name: &str) -> Result<Option<Snapshot>> {
        let path = self.snapshots.join(name);
        let Ok(folder) = File::open(&path) else { return Ok(None) };
        folder.lock_shared()?;
        folder.set_modified(SystemTime::now())?;
        // The label is gone if the snapshot was evicted while we waited for the lock.
        label(&path).map(|Label { id, .. }| snapshot(id, &path, folder)).transpose()
    }

    pub fn keep(&self, scratch: Scratch, name: Option<&str>) -> Result<Snapshot> {
        let files = scratch.path().join("files");
        let Some(name) = name else { return snapshot(random_id(), &files, scratch) };
        fs::write(
            files.join(LABEL),
            serde_json::to_vec(&Label { id: random_id(), bytes: disk_usage(&files, |_| true) })?,
        )?;
        let in_use = File::open(&files)?;
        in_use.lock_shared()?;
        // After a power cut, a snapshot that exists must be whole.
        #[cfg(target_os = "linux")]
        rustix::fs::syncfs(&in_use)?;
        #[cfg(not(target_os = "linux"))]
        rustix::fs::sync();
        // This fails when another process got there first, and then its snapshot serves as well.
        let moved = fs::rename(files, self.snapshots.join(name));
        let kept = self.find(name)?.with_context(|| format!("cannot keep a snapshot: {moved:?}"))?;
        self.evict(&scratch)?;
        Ok(kept)
    }

    /// Moves what is past the budget into `bin` whole, so that a crash never leaves half a snapshot in place.
    fn evict(&self, bin: &Scratch) -> io::Result<()> {
        let mut kept_bytes = 0;
        for name in self.names()? {
            let path = self.snapshots.join(&name);
            let bytes = label(&path).map_or(0, |label| label.bytes);
            match File::open(&path)
                .ok()
                .filter(|folder| kept_bytes + bytes > self.budget_bytes && folder.try_lock().is_ok())
            {
                Some(_unused) => fs::rename(&path, bin.path().join(format!("evicted-{name}")))?,
                None => kept_bytes += bytes,
            }
        }
        Ok(())
    }
}

fn label(snapshot: &Path) -> Option<Label> {
    serde_json::from_slice(&fs::read(snapshot.join(LABEL)).ok()?).ok()
}

fn snapshot(id: String, path: &Path, hold: impl Send + Sync + 'static) -> Result<Snapshot> {
    Ok(Snapshot {
        id,
        location: path.to_str().context("the data folder's name is not UTF-8")?.into(),
        _hold: Box::new(hold),
    })
}

/// Cleared away in the background when dropped.
pub struct Scratch(Option<Remains>);

struct Remains {
    _companion: Box<dyn Send + Sync>,
    path: PathBuf,
    _lock: File,
}

impl Scratch {
    pub fn path(&self) -> &Path {
        &self.0.as_ref().expect("present until dropped").path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // The removal is a value's drop, so it also happens when the runtime shuts down before running it.
        let remains = self.0.take();
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn_blocking(|| drop(remains));
        }
    }
}

impl Drop for Remains {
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
