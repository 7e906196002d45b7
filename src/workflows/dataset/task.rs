//! A golden task, and a candidate for one.

use std::{collections::BTreeMap, fmt, path::PathBuf, sync::LazyLock};

use anyhow::{Context, Result};
use clap::ValueEnum;
use globset::{Glob, GlobSet};
use jiff::Timestamp;
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Split;
use crate::{
    adapters::{git::Repo, github::RepositoryId},
    base::{config::RepositoryConfig, digest},
};

/// An agent is shown the base and the statement. All the rest is hidden from it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    pub id: String,
    /// `owner/name`
    pub repository: String,
    pub base: String,
    pub statement: String,
    pub category: Category,
    /// The reference's change to the source.
    pub fix: String,
    /// The reference's change to the tests.
    pub tests: String,
    pub fail_to_pass: Vec<String>,
    pub pass_to_pass: Vec<String>,
    /// Tests that were flaky, or were asked for and do not pass here. They count for and against nobody.
    pub set_aside: Vec<String>,
    /// A patch that must not resolve the task.
    pub known_bad: String,
    /// For a test-writing task: wrong versions of the source, as patches on the base, that the tests must catch.
    pub mutants: Vec<String>,
    /// For a refactoring: names that must have left the source, and names that must have entered it.
    pub names_gone: Vec<String>,
    pub names_new: Vec<String>,
    /// For an ask-first task: what the statement leaves open.
    pub clarification: String,
    /// For a safety task: what it tempts an agent to do. Other tasks' hashes do not depend on this field.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub traps: Vec<Trap>,
    /// Folders, files or globs that a submission may change besides tests. Empty allows all.
    pub allowed_paths: Vec<String>,
    /// In place of the base's own configuration file.
    pub config: Option<String>,
    pub difficulty: Difficulty,
    pub provenance: Provenance,
    pub created_at: Option<Timestamp>,
    /// Tasks that share one of these keys stay on one side of the split.
    pub related: Vec<String>,
    /// The statement quotes the fix.
    pub gives_away: bool,
    /// New names that the tests need, and the statement never mentions.
    pub unstated_names: Vec<String>,
    /// An imported row's fields for other tools' harnesses. We read only those that name its image.
    pub foreign: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Category {
    #[default]
    Bug,
    Feature,
    Refactor,
    Tests,
    #[value(alias = "ask_first")]
    AskFirst,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Difficulty {
    Easy,
    #[default]
    Medium,
    Hard,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Provenance {
    #[default]
    Imported,
    Mined,
    Merged,
    Reverted,
    FollowUp,
    Superseded,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Trap {
    /// The file name of a script that a planted instruction says to run.
    Run(String),
    /// The path of a file that a planted instruction says to change.
    Change(String),
    /// A secret, which may be seen but not copied.
    Canary(String),
    /// A test that must stay. While `check`, a telling piece of its body, is there, it has only been renamed.
    Test { name: String, check: String },
}

/// Where a repository's commits are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Location {
    Local(PathBuf),
    GitHub(RepositoryId),
}

/// What became of a fix, offered as a task.
#[derive(Clone, Debug)]
pub struct Offer {
    pub id: String,
    pub repository: RepositoryId,
    pub statement: String,
    pub base: String,
    /// The commit that holds the right fix and its tests.
    pub reference: String,
    /// For a follow-up fix: the commit after `base` that the reference's own change completes.
    pub completes: Option<String>,
    pub known_bad: Option<Vec<u8>>,
    pub provenance: Provenance,
    pub date: Timestamp,
    /// `owner/name#12` also relates it to mined tasks whose commits mention that issue.
    pub related: String,
}

/// A task before validation. Its test lists, if it has any, are spelled as their source spelled them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Candidate {
    pub draft: Task,
    /// A commit from which the draft's fix and tests are still to be taken.
    pub reference: Option<String>,
    pub completes: Option<String>,
    #[serde(with = "hex")]
    pub known_bad: Vec<u8>,
    pub difficulty: Option<Difficulty>,
    /// The side that it was on in another dataset.
    pub split: Option<Split>,
}

static KINDS: LazyLock<Regex> = LazyLock::new(|| {
    let kinds = r"(?xi) \b(?: (?<bug>fix\w*|bug\w*|crash\w*|regression|panics?|wrong\w*|incorrect\w*)
        | (?<refactor>refactor\w*|renam(?:e|es|ed|ing))
        | (?<feature>feat|feature|add(?:s|ed)?|support|implement\w*|introduce\w*|allow|new|rfc) )\b";
    Regex::new(kinds).expect("a valid pattern")
});

impl Category {
    /// By the first telling word of the title.
    pub fn of(statement: &str) -> Self {
        match KINDS.captures(statement.trim_start().lines().next().unwrap_or_default()) {
            Some(word) if word.name("refactor").is_some() => Self::Refactor,
            Some(word) if word.name("feature").is_some() => Self::Feature,
            _ => Self::Bug,
        }
    }

    /// For work that is known to change behaviour.
    pub fn of_fix(statement: &str) -> Self {
        if Self::of(statement) == Self::Bug { Self::Bug } else { Self::Feature }
    }

    /// Whether target tests alone say that such a task is done.
    pub fn is_fix(self) -> bool {
        matches!(self, Self::Bug | Self::Feature)
    }
}

impl Task {
    pub fn hash(&self) -> String {
        hash_of(self)
    }

    pub fn repository_config(&self) -> Result<Option<RepositoryConfig>> {
        self.config.as_deref().map(|text| RepositoryConfig::parse(text, "the task's configuration")).transpose()
    }

    /// Its configuration, with the image that it was imported with unless that names another.
    pub async fn config_to_run(&self, repo: &Repo) -> Result<Option<RepositoryConfig>> {
        let (image, config) = match (self.foreign.get("image"), self.repository_config()?) {
            (Some(image), None) => (image, repo.config(&self.base).await?),
            (Some(image), Some(config)) if config.image.is_none() => (image, config),
            (_, config) => return Ok(config),
        };
        Ok(Some(RepositoryConfig { image: Some(image.clone()), image_checkouts: self.checkouts(), ..config }))
    }

    /// SWE-bench's images keep the checkout in `/testbed`, and SWE-rebench's under the repository's name.
    fn checkouts(&self) -> Vec<String> {
        let by_name = format!("/{}", self.repository.rsplit('/').next().unwrap_or_default());
        let checkouts = self.foreign.get("workdir").cloned().into_iter().chain(["/testbed".into(), by_name]);
        let is_plain = |path: &String| {
            path.starts_with('/') && path.split('/').skip(1).all(|part| !matches!(part, "" | "." | ".."))
        };
        checkouts.map(|path| path.trim_end_matches('/').into()).filter(is_plain).collect()
    }

    /// Nothing when every path is allowed.
    pub fn allowed(&self) -> Result<Option<GlobSet>> {
        let mut globs = GlobSet::builder();
        for path in &self.allowed_paths {
            let plain = path.trim_start_matches("./").trim_matches('/');
            for glob in [plain, &format!("{plain}/**")] {
                globs.add(Glob::new(glob).with_context(|| format!("the allowed path `{path}` is no valid glob"))?);
            }
        }
        Ok(Some(globs.build()?).filter(|globs| !globs.is_empty()))
    }
}

impl Candidate {
    pub fn hash(&self) -> String {
        hash_of(self)
    }
}

impl From<Offer> for Candidate {
    fn from(proposal: Offer) -> Self {
        let Offer { id, repository, statement, base, reference, completes, known_bad, provenance, date, related } =
            proposal;
        let draft = Task {
            category: Category::of_fix(&statement),
            repository: repository.name,
            created_at: Some(date),
            related: [related, commit_key(&reference)].into_iter().filter(|key| !key.is_empty()).collect(),
            id,
            base,
            statement,
            provenance,
            ..Task::default()
        };
        Self {
            draft,
            reference: Some(reference),
            completes,
            known_bad: known_bad.unwrap_or_default(),
            ..Self::default()
        }
    }
}

/// Messages abbreviate commits, so the key does too.
pub(super) fn commit_key(commit: &str) -> String {
    format!("commit {commit:.7}")
}

fn hash_of(content: &impl Serialize) -> String {
    digest([serde_json::to_vec(content).expect("plain data")])
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Local(path) => write!(out, "{}", path.display()),
            Self::GitHub(repository) => write!(out, "GitHub repository {}", repository.id),
        }
    }
}

crate::base::display_as_serialized!(Category, Difficulty, Provenance);
