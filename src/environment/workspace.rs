//! A sandbox with the repository in it, and what can be done there.

use std::time::Duration;

use anyhow::{Context, Result};

use super::{Project, Warm};
use crate::{
    base::random_id,
    git::Repo,
    sandbox::{Command, Output, Sandbox},
};

const MAX_REPORT_BYTES: usize = 128 << 20;
const MAX_LINT_BYTES: usize = 16 << 20;

pub struct Workspace<'a> {
    pub sandbox: Box<dyn Sandbox>,
    pub warm: &'a Warm,
}

pub struct TestOutput {
    pub output: Output,
    /// JUnit XML, if the command wrote any.
    pub report: Option<Vec<u8>>,
}

impl<'a> Workspace<'a> {
    pub(super) fn new(sandbox: Box<dyn Sandbox>, warm: &'a Warm) -> Self {
        Self { sandbox, warm }
    }

    /// Moves a fresh workspace to a commit on top of the base.
    pub async fn check_out(&mut self, repo: &Repo, commit: &str) -> Result<()> {
        if commit != self.warm.base {
            let mut pack = repo.pack(commit, Some(&self.warm.base)).await?;
            let command = Command::script(include_str!("scripts/checkout.sh"), &[commit]);
            self.sandbox.run_with(&command, pack.stdout.as_mut().context("git has no output")?).await?.or_fail()?;
        }
        Ok(())
    }

    /// The changes since the base as a patch, of which at most `limit` bytes are kept.
    pub async fn changes(&mut self, limit: usize) -> Result<Output> {
        self.sandbox
            .run(&Command::script(include_str!("scripts/changes.sh"), &[&self.warm.base]).output_limit(limit))
            .await
    }

    pub async fn apply(&mut self, mut patch: &[u8]) -> Result<()> {
        let apply = Command::new(["git", "apply", "--whitespace=nowarn"]);
        self.sandbox.run_with(&apply, &mut patch).await?.or_fail().map(drop)
    }

    pub async fn read_file(&mut self, path: &str, limit: usize) -> Result<Output> {
        self.sandbox.run(&Command::new(["cat", "--", path]).output_limit(limit).timeout(Duration::from_secs(30))).await
    }

    pub async fn write_file(&mut self, path: &str, mut content: &[u8]) -> Result<Output> {
        let write = Command::script(r#"mkdir -p -- "$(dirname -- "$1")"; exec cat >"$1""#, &[path]);
        self.sandbox.run_with(&write.timeout(Duration::from_secs(30)), &mut content).await
    }

    /// Builds a project and runs its tests, or only the `selected` ones where its command allows that.
    pub async fn test(&mut self, project: &Project, selected: &str, timeout: Duration) -> Result<TestOutput> {
        for line in &project.build {
            let output = self.sandbox.run(&in_project(project, line).timeout(timeout)).await?;
            if !output.succeeded() {
                return Ok(TestOutput { output, report: None });
            }
        }
        let report = format!("/tmp/{}.xml", random_id());
        // Otherwise one test file that cannot be imported keeps pytest from running any other.
        let variables = [
            ("AGENT_FIX_REPORT", &report[..]),
            ("AGENT_FIX_TESTS", selected),
            ("PYTEST_ADDOPTS", "--continue-on-collection-errors"),
        ];
        let output = self.sandbox.run(&in_project(project, &project.test).envs(variables).timeout(timeout)).await?;
        let report = self.read_file(&report, MAX_REPORT_BYTES).await?;
        Ok(TestOutput { output, report: (report.succeeded() && !report.clipped).then_some(report.stdout) })
    }

    pub async fn lint(&mut self, project: &Project, line: &str) -> Result<Output> {
        let command = in_project(project, line).timeout(self.warm.environment.test_timeout);
        self.sandbox.run(&command.output_limit(MAX_LINT_BYTES)).await
    }
}

pub(super) fn in_project(project: &Project, line: &str) -> Command {
    Command::shell(line).folder(&project.folder)
}
