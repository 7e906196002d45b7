use std::num::NonZeroU32;

use anyhow::Result;
use serde::{Deserialize, Deserializer};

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
    pub test_timeout_seconds: Option<NonZeroU32>,
    /// For container sandboxes; bubblewrap uses the host's toolchains.
    pub image: Option<String>,
}

impl RepositoryConfig {
    pub fn parse(text: &str, file: &str) -> Result<Self> {
        super::parse(text, file)
    }
}

fn commands<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Vec<String>>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a command in quotes, or a list of them")]
    enum Commands {
        One(String),
        Many(Vec<String>),
    }
    Ok(Some(match Commands::deserialize(input)? {
        Commands::One(command) => vec![command],
        Commands::Many(commands) => commands,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_command_needs_no_list() {
        let config = RepositoryConfig::parse("lint = 'ruff check .'\r\nsetup = []", "f").unwrap();
        assert_eq!((config.lint.unwrap(), config.setup.unwrap()), (vec!["ruff check .".into()], vec![]));
    }

    #[test]
    fn an_unknown_key_is_named_with_its_line_and_the_valid_ones() {
        let error = RepositoryConfig::parse("test = 'x'\nlints = []", "f.toml").unwrap_err().to_string();
        assert!(error.starts_with("correct line 2 of f.toml: unknown key `lints`, expected one of `setup`"), "{error}");
    }
}
