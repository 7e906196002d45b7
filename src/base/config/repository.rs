use std::{collections::BTreeMap, num::NonZeroU32, path::Path};

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::{RubricItem, Source};
use crate::base::text;

pub const REPOSITORY_FILE: &str = ".github/agent-fix.toml";

/// What a repository says about itself. Whatever is absent is detected.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RepositoryConfig {
    /// Commands that install what the tests need. Only these reach package registries.
    #[serde(deserialize_with = "commands")]
    #[schemars(with = "Commands")]
    pub setup: Option<Vec<String>>,
    /// Commands to run after patching, before each test run.
    #[serde(deserialize_with = "commands")]
    #[schemars(with = "Commands")]
    pub build: Option<Vec<String>>,
    /// It writes its report to $AGENT_FIX_REPORT, and may take selected tests from $AGENT_FIX_TESTS.
    pub test: Option<String>,
    /// Commands that a patch must not make worse.
    #[serde(deserialize_with = "commands")]
    #[schemars(with = "Commands")]
    pub lint: Option<Vec<String>>,
    /// Commands that format the agent's work. They may take its changed files from $AGENT_FIX_FILES.
    #[serde(deserialize_with = "commands")]
    #[schemars(with = "Commands")]
    pub format: Option<Vec<String>>,
    /// Variables for every command.
    #[serde(deserialize_with = "variables")]
    #[schemars(extend("additionalProperties" = { "type": ["string", "number", "boolean"] }))]
    pub env: BTreeMap<String, String>,
    /// Servers to start on the sandbox's loopback for the tests.
    pub services: Option<Vec<Service>>,
    /// The parts of a repository that have commands of their own.
    pub projects: Vec<Project>,
    /// For one run of the tests.
    pub test_timeout_seconds: Option<NonZeroU32>,
    /// For testing all the projects that a patch does not affect.
    pub unaffected_seconds: Option<u32>,
    /// For finding out which hunks the tests demand.
    pub proof_seconds: Option<u32>,
    /// For container sandboxes; bubblewrap uses the host's toolchains.
    pub image: Option<String>,
    /// Where an imported task's own image may hold a checkout.
    #[serde(skip)]
    pub image_checkouts: Vec<String>,
    pub hold_pushes: Hold,
    /// How often a failed check goes back to the agent; twice when absent.
    pub ci_repairs: Option<u8>,
    /// Further items for the judge to score.
    pub rubric: Vec<RubricItem>,
}

/// Which pushes wait for a writer to approve the patch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Hold {
    /// Those of a Fix that has read anything from someone without write access.
    #[default]
    Outsiders,
    Always,
    Never,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Project {
    /// Where its commands run, from the repository's root; empty for the root itself.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub folder: String,
    /// The folders of the projects whose changes can break this one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<String>,
    /// Commands that install what the tests need. Only these reach package registries.
    #[serde(deserialize_with = "commands")]
    #[schemars(with = "Commands")]
    pub setup: Vec<String>,
    /// Commands to run after patching, before each test run.
    #[serde(deserialize_with = "commands", skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Commands")]
    pub build: Vec<String>,
    /// It writes its report to $AGENT_FIX_REPORT, and may take selected tests from $AGENT_FIX_TESTS.
    pub test: Option<String>,
    /// Commands that a patch must not make worse.
    #[serde(deserialize_with = "commands")]
    #[schemars(with = "Commands")]
    pub lint: Vec<String>,
    /// Commands that format the agent's work. They may take its changed files from $AGENT_FIX_FILES.
    #[serde(deserialize_with = "commands", skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Commands")]
    pub format: Vec<String>,
    /// Servers to start on the sandbox's loopback for the tests.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub services: Vec<Service>,
    /// Variables for every command.
    #[serde(deserialize_with = "variables", skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("additionalProperties" = { "type": ["string", "number", "boolean"] }))]
    pub env: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Service {
    #[serde(alias = "postgresql", alias = "PostgreSQL", alias = "Postgres")]
    Postgres,
    #[serde(alias = "Redis")]
    Redis,
}

impl Project {
    /// " in FOLDER", to end a phrase with; nothing for the root.
    pub fn place(&self) -> String {
        if self.folder.is_empty() { String::new() } else { format!(" in {}", self.folder) }
    }

    pub fn contains(&self, path: &str) -> bool {
        self.folder.is_empty()
            || path.strip_prefix(&self.folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}

impl RepositoryConfig {
    pub fn load(file: &Path) -> Result<Self> {
        Self::parse(&text::read(file, "configuration")?, &file.display().to_string())
    }

    pub fn parse(text: &str, file: &str) -> Result<Self> {
        let source = Source::new(text, file);
        let mut config: Self = source.parse()?;
        for Project { folder, depends_on, .. } in &mut config.projects {
            for folder in depends_on.iter_mut().chain([folder]) {
                *folder =
                    folder.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/");
            }
        }
        for (place, project) in config.projects.iter().enumerate() {
            for needed in &project.depends_on {
                ensure!(
                    config.projects.iter().any(|project| project.folder == *needed),
                    source.wrong(
                        &format!("projects.{place}.depends_on"),
                        &format!("no project has the folder `{needed}` that `depends_on` names")
                    )
                );
            }
        }
        for (place, item) in config.rubric.iter_mut().enumerate() {
            item.tidy(&source, place)?;
        }
        Ok(config)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a command in quotes, or a list of them")]
enum Commands {
    One(String),
    Many(Vec<String>),
}

fn commands<'de, D: Deserializer<'de>, T: From<Vec<String>>>(input: D) -> Result<T, D::Error> {
    Ok(T::from(match Commands::deserialize(input)? {
        Commands::One(command) => vec![command],
        Commands::Many(commands) => commands,
    }))
}

/// `PORT = 8080` means what `PORT = "8080"` does.
fn variables<'de, D: Deserializer<'de>>(input: D) -> Result<BTreeMap<String, String>, D::Error> {
    let text = |value: toml::Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    Ok(toml::Table::deserialize(input)?.into_iter().map(|(name, value)| (name, text(value))).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn things_may_be_written_as_people_write_them() {
        let config =
            RepositoryConfig::parse("lint = 'ruff check .'\r\nenv.PORT = 80\n[[projects]]\nfolder = './web/'", "f")
                .unwrap();
        assert_eq!(
            (config.lint.unwrap(), &config.env["PORT"][..], &config.projects[0].folder[..]),
            (vec!["ruff check .".into()], "80", "web")
        );
        assert_eq!(RepositoryConfig::parse("test = '''\r\na\r\nb'''", "f").unwrap().test.unwrap(), "a\nb");
    }
}
