//! The mixtures of base and patch that show what a patch's passing really rests on.

use anyhow::Result;

use super::{Role, inspect};
use crate::git::{Patch, Repo};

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

impl Variants {
    pub async fn of(repo: &Repo, patch: &Patch) -> Result<Self> {
        let part = |keep: fn(Role) -> bool| repo.part_of(patch, move |change| keep(Role::of(&change.path)));
        let (without_fix, base_tests, base_configuration, unsuppressed) = tokio::try_join!(
            part(|role| role == Role::Test),
            part(|role| role == Role::Source),
            part(|role| role != Role::Configuration),
            unsuppressed(repo, patch)
        )?;
        Ok(Self { without_fix, base_tests, base_configuration, unsuppressed })
    }
}

async fn unsuppressed(repo: &Repo, patch: &Patch) -> Result<String> {
    let mut files = vec![];
    for change in &patch.changes {
        let suppressions = inspect::suppressions(change);
        if !suppressions.is_empty()
            && let Some(content) = repo.read(&patch.commit, &change.path).await?
        {
            files.push((change, inspect::unsuppressed(&content, &suppressions)));
        }
    }
    repo.rewrite(patch, &patch.commit, &files).await
}
