use std::{collections::BTreeMap, num::NonZeroU32, path::Path};

use anyhow::{Result, ensure};
use serde::{Deserialize, Deserializer, Serialize};

use super::RubricItem;
use crate::base::{Trouble, text};

pub const REPOSITORY_FILE: &str = ".github/agent-fix.toml";

/// What a repository says about itself. Whatever is absent is detected.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RepositoryConfig {
    #[serde(deserialize_with = "commands")]
    pub setup: Option<Vec<String>>,
    #[serde(deserialize_with = "commands")]
    pub build: Option<Vec<String>>,
    pub test: Option<String>,
    #[serde(deserialize_with = "commands")]
    pub lint: Option<Vec<String>>,
    #[serde(deserialize_with = "variables")]
    pub env: BTreeMap<String, String>,
    pub services: Option<Vec<Service>>,
    pub projects: Vec<Project>,
    pub test_timeout_seconds: Option<NonZeroU32>,
    pub unaffected_seconds: Option<u32>,
    pub proof_seconds: Option<u32>,
    /// For container sandboxes; bubblewrap uses the host's toolchains.
    pub image: Option<String>,
    /// Where an imported task's own image may hold a checkout.
    #[serde(skip)]
    pub image_checkouts: Vec<String>,
    pub hold_pushes: Hold,
    pub ci_repairs: Option<u8>,
    pub rubric: Vec<RubricItem>,
}

/// Which pushes wait for a writer to approve the patch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hold {
    /// Those of a Fix that has read anything from someone without write access.
    #[default]
    Outsiders,
    Always,
    Never,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Project {
    /// Where its commands run, from the repository's root; empty for the root itself.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub folder: String,
    /// The folders of the projects whose changes can break this one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<String>,
    #[serde(deserialize_with = "commands")]
    pub setup: Vec<String>,
    #[serde(deserialize_with = "commands", skip_serializing_if = "Vec::is_empty")]
    pub build: Vec<String>,
    pub test: Option<String>,
    #[serde(deserialize_with = "commands")]
    pub lint: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub services: Vec<Service>,
    #[serde(deserialize_with = "variables", skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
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
        let mut config: Self = super::parse(text, file)?;
        for Project { folder, depends_on, .. } in &mut config.projects {
            for folder in depends_on.iter_mut().chain([folder]) {
                *folder =
                    folder.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/");
            }
        }
        for needed in config.projects.iter().flat_map(|project| &project.depends_on) {
            let unknown =
                Trouble::lasting(format!("correct `depends_on` in {file}: no project has the folder `{needed}`"));
            ensure!(config.projects.iter().any(|project| project.folder == *needed), unknown);
        }
        for item in &mut config.rubric {
            item.tidy(file)?;
        }
        Ok(config)
    }
}

fn commands<'de, D: Deserializer<'de>, T: From<Vec<String>>>(input: D) -> Result<T, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a command in quotes, or a list of them")]
    enum Commands {
        One(String),
        Many(Vec<String>),
    }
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
    }

    #[test]
    fn an_unknown_key_is_named_with_its_line_and_the_valid_ones() {
        let error = RepositoryConfig::parse("test = 'x'\nlints = []", "f.toml").unwrap_err().to_string();
        assert!(error.starts_with("correct line 2 of f.toml: unknown key `lints`, expected one of `setup`"), "{error}");
    }
}
