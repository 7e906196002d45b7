//! How a repository is set up, tested and linted, and workspaces in which that has been done.

mod changes;
mod detect;
mod format;
mod image;
pub mod report;
mod warm;
mod workspace;

pub use changes::OWN_GIT;
pub use detect::quote;
pub use image::for_language as image_for_language;
pub use warm::{Host, Warm};
pub use workspace::{TestOutput, Workspace, as_script};

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::{
    adapters::{
        git::{Repo, Tree},
        sandbox::Image,
    },
    base::{
        Trouble,
        config::{Project, REPOSITORY_FILE, RepositoryConfig},
        text,
    },
};

pub const UNITTEST_RUNNER: &str = include_str!("scripts/unittest_junit.py");

#[derive(Clone, Debug, Default)]
pub struct Environment {
    pub projects: Vec<Project>,
    /// The repository's or the task's own, for container sandboxes.
    pub image: Option<Image>,
    pub set_up_is_detected: bool,
    /// A detected linter that turns out not to be installed is left out; a configured one is an error.
    pub lint_is_detected: bool,
    /// For one run of one project's tests.
    pub test_timeout: Duration,
    /// For all the projects that a patch does not affect, together.
    pub unaffected_time: Duration,
    /// For finding which hunks the tests demand.
    pub proof_time: Duration,
}

impl Environment {
    /// From `config`, or else the commit's own file; what is absent is detected.
    pub async fn read(repo: &Repo, tree: &mut Tree, config: Option<RepositoryConfig>) -> Result<Self> {
        repo.load(tree, |path| [REPOSITORY_FILE, ".gitattributes"].contains(&path) || detect::reads(path)).await?;
        let config = config.map_or_else(|| RepositoryConfig::parse(tree.text(REPOSITORY_FILE), REPOSITORY_FILE), Ok)?;
        Self::resolve(config, tree)
    }

    fn resolve(config: RepositoryConfig, tree: &Tree) -> Result<Self> {
        let RepositoryConfig {
            setup,
            build,
            test,
            lint,
            format,
            env,
            services,
            mut projects,
            image,
            image_checkouts,
            ..
        } = config;
        let lint_is_detected = projects.is_empty() && lint.is_none();
        let set_up_is_detected = projects.is_empty() && setup.is_none() && build.is_none();
        let image = image.map(|name| name.trim().to_owned()).filter(|name| !name.is_empty());
        let mut root = Project::default();
        if projects.is_empty() {
            projects = detect::projects(tree);
            // The flat keys speak for the repository as a whole, so each takes the place of all that was detected.
            for project in &mut projects {
                project.setup.retain(|_| setup.is_none());
                project.build.retain(|_| build.is_none());
                project.lint.retain(|_| lint.is_none());
                project.format.retain(|_| format.is_none());
                project.services.retain(|_| services.is_none());
                project.test.take_if(|_| test.is_some());
            }
            if let [only] = &projects[..]
                && only.folder.is_empty()
            {
                root = projects.remove(0);
            } else if let Some(first) = projects.first()
                && test.is_some()
            {
                (root.env, root.services) = (first.env.clone(), first.services.clone());
            }
        }
        root.setup.extend(setup.unwrap_or_default());
        root.lint.extend(lint.unwrap_or_default());
        root.format.extend(format.unwrap_or_default());
        root.test = test.filter(|test| !test.trim().is_empty()).or(root.test);
        if root != Project::default() {
            projects.insert(0, root);
        }
        for project in &mut projects {
            ensure!(
                project.folder.is_empty() || tree.under(&format!("{}/", project.folder)).next().is_some(),
                Trouble::lasting(format!(
                    "correct {REPOSITORY_FILE}: there is no folder `{}`",
                    text::headline(&project.folder, 200)
                ))
            );
            // Commands run in the project's folder, and a flat one was written for the root.
            let from_root = |line: &String| {
                if project.folder.is_empty() {
                    line.clone()
                } else {
                    format!("cd {} && {line}", crate::adapters::sandbox::WORKSPACE)
                }
            };
            project.build.splice(..0, build.iter().flatten().map(from_root));
            project.env.extend(env.clone());
            project.services.extend(services.iter().flatten());
        }
        ensure!(
            projects.iter().any(|project| project.test.is_some()),
            Trouble::lasting(format!(
                "there is no telling how this repository is tested; commit a `test` command in {REPOSITORY_FILE}"
            ))
        );
        let seconds = |given: Option<u32>, usual| Duration::from_secs(given.unwrap_or(usual).into());
        Ok(Self {
            projects,
            image: image.map(|name| Image { name, checkouts: image_checkouts }),
            set_up_is_detected,
            lint_is_detected,
            test_timeout: seconds(config.test_timeout_seconds.map(u32::from), 900),
            unaffected_time: seconds(config.unaffected_seconds, 300),
            proof_time: seconds(config.proof_seconds, 120),
        })
    }

    /// The configuration file that says the same as detection does.
    pub async fn detected_file(repo: &Repo, commit: &str) -> Result<String> {
        let Self { projects, .. } =
            Self::read(repo, &mut repo.tree(commit).await?, Some(RepositoryConfig::default())).await?;
        Ok(match &projects[..] {
            [only] if only.folder.is_empty() => toml::to_string_pretty(only)?,
            _ => toml::to_string_pretty(&std::collections::BTreeMap::from([("projects", projects)]))?,
        })
    }
}
