//! The mixtures of base and patch that show what a patch's passing really rests on.

use anyhow::Result;

use super::{
    Role,
    inline::{self, Versions},
    inspect,
};
use crate::adapters::git::{FileChange, Patch, Repo};

/// A changed file, with its content before and after.
pub struct File<'a> {
    pub change: &'a FileChange,
    pub role: Role,
    pub base: Vec<u8>,
    pub patched: Vec<u8>,
}

/// Commits on the base. Those that hold the same files are the same commit, and are checked once.
pub struct Variants {
    /// The patch's tests on the base's source.
    pub without_fix: String,
    /// The base's tests and configuration on the patched source.
    pub base_tests: String,
    /// All of the patch but its configuration.
    pub base_configuration: String,
    /// All of the patch, with its new lint suppressions switched off.
    pub unsuppressed: String,
}

impl<'a> File<'a> {
    pub async fn all(repo: &Repo, patch: &'a Patch) -> Result<Vec<Self>> {
        let side = |pick: fn(&FileChange) -> &String| {
            repo.blobs(patch.changes.iter().map(|change| pick(change).clone()).collect())
        };
        let (base, patched) = tokio::try_join!(side(|change| &change.base_object), side(|change| &change.object))?;
        let files = patch.changes.iter().zip(base.into_iter().zip(patched));
        Ok(files
            .map(|(change, (base, patched))| Self { change, role: Role::of(&change.path), base, patched })
            .collect())
    }

    /// Present for source that can hold its own tests.
    pub fn rust(&self) -> Option<Versions<'_>> {
        (self.role == Role::Source && self.change.path.ends_with(".rs")).then_some(())?;
        Some(Versions {
            base: str::from_utf8(&self.base).ok()?,
            patched: str::from_utf8(&self.patched).ok()?,
            hunks: &self.change.hunks,
        })
    }

    /// The part of the change that is about tests or their configuration.
    pub fn checks(&self) -> Option<FileChange> {
        let mut change = self.change.clone();
        if self.role == Role::Source {
            let versions = self.rust()?;
            for (lines, text) in [(&mut change.removed, versions.base), (&mut change.added, versions.patched)] {
                let is_test = inline::test_lines(text, 0);
                lines.retain(|(number, _)| is_test(*number));
            }
        }
        (self.role != Role::Source || change.removed.len() + change.added.len() > 0).then_some(change)
    }
}

impl Variants {
    pub async fn of(repo: &Repo, patch: &Patch, files: &[File<'_>]) -> Result<Self> {
        let with_own_tests: Vec<_> = files
            .iter()
            .filter(|file| !file.change.is_deleted() && file.checks().is_some())
            .filter_map(|file| Some((file.change, file.rust()?)))
            .collect();
        let in_base = with_own_tests.iter().filter(|(change, _)| !change.is_new);
        let new_tests = in_base.map(|(change, versions)| (&change.path[..], versions.without_fix().into_bytes()));
        let old_tests =
            with_own_tests.iter().map(|(change, versions)| (&change.path[..], versions.base_tests().into_bytes()));
        let silenced = files.iter().zip(inspect::suppressions(&patch.changes)).filter(|(_, lines)| !lines.is_empty());
        let silenced =
            silenced.map(|(file, lines)| (&file.change.path[..], inspect::unsuppressed(&file.patched, &lines)));
        let variant = async |keep: fn(Role) -> bool, contents: Vec<(&str, Vec<u8>)>| {
            repo.variant(patch, |change| keep(Role::of(&change.path)), contents).await
        };
        let (without_fix, base_tests, base_configuration, unsuppressed) = tokio::try_join!(
            variant(|role| role == Role::Test, new_tests.collect()),
            variant(|role| role == Role::Source, old_tests.collect()),
            variant(|role| role != Role::Configuration, vec![]),
            variant(|_| true, silenced.collect())
        )?;
        Ok(Self { without_fix, base_tests, base_configuration, unsuppressed })
    }
}
