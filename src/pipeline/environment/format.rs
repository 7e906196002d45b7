//! Running the repository's formatter on an agent's work, without letting it add anything of its own to the patch.

use std::{collections::BTreeSet, time::Duration};

use anyhow::Result;

use super::{Workspace, workspace::in_project};
use crate::{adapters::sandbox::Command, base::config::Project};

const TIMEOUT: Duration = Duration::from_secs(120);
/// Names are passed in a variable, whose length the kernel limits.
const MAX_FILES: usize = 500;

impl Workspace<'_> {
    /// Formats the files that have changed since the base with the patch `given`, but for those that the formatter
    /// would have changed then too. Returns whether anything changed.
    pub async fn format(&mut self, given: &[u8]) -> Result<bool> {
        if self.warm.environment.projects.iter().all(|project| project.format.is_empty()) {
            return Ok(false);
        }
        let base = &self.base_with(given).await?;
        let Some(work) = self.save().await? else { return Ok(false) };
        let changed = self.differences(base, &work, "AM").await?;
        if changed.len() > MAX_FILES {
            return Ok(false);
        }
        let Some(formatted) = self.formatted(&changed).await? else { return self.restore(&work).await.map(|()| false) };
        if formatted == work {
            return Ok(false);
        }
        let mut wanted = &self.differences(&work, &formatted, "M").await? & &changed;
        let old = &self.differences(base, &work, "M").await? & &wanted;
        self.restore(&work).await?;
        if !old.is_empty() {
            let untidy = self.untidy(base, &old).await?;
            wanted.retain(|path| !untidy.as_ref().unwrap_or(&old).contains(path));
            self.restore(&work).await?;
        }
        if !wanted.is_empty() {
            self.take_from(&formatted, &wanted).await?;
        }
        Ok(!wanted.is_empty())
    }

    /// Those of the paths that the formatter changes as they stand in `tree`. Only they are taken from it, since its
    /// `.gitignore` could expose files that going back would then delete.
    async fn untidy(&mut self, tree: &str, paths: &BTreeSet<String>) -> Result<Option<BTreeSet<String>>> {
        self.take_from(tree, paths).await?;
        let Some((before, after)) = self.save().await?.zip(self.formatted(paths).await?) else { return Ok(None) };
        Ok(Some(&self.differences(&before, &after, "M").await? & paths))
    }

    /// The tree after formatting. Nothing if a formatter failed.
    async fn formatted(&mut self, paths: &BTreeSet<String>) -> Result<Option<String>> {
        let mut succeeded = true;
        for project in &self.warm.environment.projects {
            for command in commands(project, paths) {
                succeeded &= self.sandbox.run(&command).await?.succeeded();
            }
        }
        Ok(self.save().await?.filter(|_| succeeded))
    }
}

fn commands(project: &Project, paths: &BTreeSet<String>) -> Vec<Command> {
    // The shell splits and expands the variable.
    let own = paths.iter().filter(|path| project.contains(path) && !path.contains([' ', '\t', '\n', '*', '?']));
    let own: Vec<_> = own.map(|path| format!("./{}", path[project.folder.len()..].trim_start_matches('/'))).collect();
    let command = |line: &String| in_project(project, line).envs([("AGENT_FIX_FILES", own.join(" "))]).timeout(TIMEOUT);
    project.format.iter().filter(|_| !own.is_empty()).map(command).collect()
}
