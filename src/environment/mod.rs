//! How a repository is set up, tested and linted, and workspaces in which that has been done.

mod detect;
mod warm;
mod workspace;

pub use warm::Warm;
pub use workspace::{TestOutput, Workspace};

use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;

use crate::{
    base::{Trouble, text},
    config::{REPOSITORY_FILE, RepositoryConfig},
    git::Repo,
};

const DEFAULT_TEST_TIMEOUT: Duration = Duration::from_secs(900);

#[derive(Clone, Debug, Serialize)]
pub struct Environment {
    pub projects: Vec<Project>,
    pub test_timeout: Duration,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Project {
    /// Where its commands run, from the repository's root; empty for the root itself.
    pub folder: String,
    pub setup: Vec<String>,
    pub build: Vec<String>,
    pub test: String,
    pub lint: Vec<String>,
}

impl Environment {
    /// From `config`, or else the base's own file; what is absent is detected.
    pub async fn resolve(repo: &Repo, base: &str, config: Option<RepositoryConfig>) -> Result<Self> {
        let config = match config {
            Some(config) => config,
            None => {
                let file = repo.read(base, REPOSITORY_FILE).await?.unwrap_or_default();
                RepositoryConfig::parse(&text::decode(&file), REPOSITORY_FILE)?
            }
        };
        // A test command of the user's own would not know where a detected set-up had put things.
        let detected = match config.test {
            Some(_) => None,
            None => detect::project(&repo.top_level(base).await?),
        };
        let detected = detected.unwrap_or_default();
        let test = config.test.or(Some(detected.test)).filter(|test| !test.trim().is_empty()).context(
            Trouble::lasting(format!(
                "there is no telling how this repository is tested; commit a `test` command in {REPOSITORY_FILE}"
            )),
        )?;
        let project = Project {
            folder: String::new(),
            setup: config.setup.unwrap_or(detected.setup),
            build: config.build.unwrap_or(detected.build),
            test,
            lint: config.lint.unwrap_or(detected.lint),
        };
        let seconds = config.test_timeout_seconds.map(|seconds| Duration::from_secs(seconds.get().into()));
        Ok(Self { projects: vec![project], test_timeout: seconds.unwrap_or(DEFAULT_TEST_TIMEOUT) })
    }
}
