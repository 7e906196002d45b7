//! Candidates from a repository's history.

use std::sync::LazyLock;

use anyhow::Result;
use futures_util::future::BoxFuture;
use jiff::Timestamp;
use regex::Regex;

use super::{Candidate, Category, Dataset, Location, Provenance, State, Tally, Task, task::commit_key};
use crate::{
    adapters::git::{Repo, log::Landing},
    base::{config::REPOSITORY_FILE, text},
    pipeline::{
        environment::Host,
        verify::{Role, hidden},
    },
};

const MAX_COMMITS: usize = 10_000;
/// A commit with more is seldom one piece of work.
const MAX_FILES: usize = 30;
/// Mining stops after this many refusals in a row: older history no longer builds with today's tools.
const MAX_MISSES: usize = 30;
const WRITE_TESTS: &str = include_str!("../../../templates/dataset/write-tests.md");

static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    let number =
        r"(?i)(?<closes>\b(?:fix|fixe[sd]|close[sd]?|resolve[sd]?):? +(?:issue ?)?)?(?:\B#|\bgh-)(?<number>\d{1,9})\b";
    Regex::new(number).expect("a valid pattern")
});
static COMMIT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b[0-9a-f]{7,64}\b").expect("a valid pattern"));
/// Lines of a message that say nothing of the problem.
static BOILERPLATE: LazyLock<Regex> = LazyLock::new(|| {
    let lines = r"(?mi)^(?:[\w-]+-by:|change-id:|merge (?:pull request|branch|remote-tracking)|\(cherry picked).*\n?";
    Regex::new(lines).expect("a valid pattern")
});

/// The text of the issue with this number, or of the one that the pull request with this number closes.
pub type IssueLookup<'a> = dyn Fn(i64) -> BoxFuture<'a, Result<Option<String>>> + Send + Sync + 'a;

pub struct Mining<'a> {
    pub repo: &'a Repo,
    pub tip: &'a str,
    /// `owner/name`
    pub repository: &'a str,
    pub location: Location,
    /// The newest this many tasks are wanted, counting those that an earlier run admitted.
    pub limit: usize,
    pub since: Option<Timestamp>,
    pub issues: Option<&'a IssueLookup<'a>>,
    /// In place of the repository's own configuration file.
    pub config: Option<String>,
    pub allowed_paths: Vec<String>,
    /// Makes each fix a task of writing its tests.
    pub write_tests: bool,
    pub retry_refused: bool,
}

pub(super) fn without_instructions(statement: &str) -> &str {
    statement.strip_prefix(WRITE_TESTS).unwrap_or(statement)
}

impl<'a> Mining<'a> {
    pub fn new(repo: &'a Repo, tip: &'a str, repository: &'a str, location: Location, limit: usize) -> Self {
        let (since, issues, config, allowed_paths) = (None, None, None, vec![]);
        let (write_tests, retry_refused) = (false, false);
        Self {
            repo,
            tip,
            repository,
            location,
            limit,
            since,
            issues,
            config,
            allowed_paths,
            write_tests,
            retry_refused,
        }
    }

    fn id(&self, landing: &Landing) -> String {
        let kind = if self.write_tests { "-tests" } else { "" };
        format!("{}-{:.10}{kind}", self.repository.replace('/', "__"), landing.commit)
    }

    /// Whether the commit changes source, and either has tests or calls itself a refactoring.
    async fn is_promising(&self, landing: &Landing) -> Result<bool> {
        let has = |role, fits: fn(&str) -> bool| landing.paths.iter().any(|path| Role::of(path) == role && fits(path));
        let is_recent = self.since.is_none_or(|since| landing.date >= since);
        let fits = is_recent && landing.paths.len() <= MAX_FILES && has(Role::Source, crate::base::syntax::is_known);
        let Some(base) = landing.parents.first().filter(|_| fits) else { return Ok(false) };
        if has(Role::Test, |_| true)
            || !self.write_tests && Category::of(&plain(&landing.message)) == Category::Refactor
        {
            return Ok(true);
        }
        if !has(Role::Source, |path| path.ends_with(".rs")) {
            return Ok(false);
        }
        let diff = self.repo.portable_diff(base, &landing.commit).await?;
        let Ok(whole) = self.repo.apply(base, diff.as_bytes()).await else { return Ok(false) };
        Ok(!hidden::separate(self.repo, &whole).await?.1.is_empty())
    }

    /// A commit from before the repository had a configuration file borrows the present one.
    async fn config_at(&self, base: &str) -> Result<Option<String>> {
        if self.config.is_some() || self.repo.read(base, REPOSITORY_FILE).await?.is_some() {
            return Ok(self.config.clone());
        }
        Ok(self.repo.read(self.tip, REPOSITORY_FILE).await?.map(|file| text::decode(&file).into_owned()))
    }

    async fn candidate(&self, landing: &Landing) -> Result<Candidate> {
        let mut messages = vec![landing.message.clone()];
        if landing.parents.len() > 1 {
            let merged = self.repo.merged_messages(&landing.commit).await?;
            messages.extend(merged.into_iter().filter(|message| !landing.message.contains(message)));
        }
        let message = messages.join("\n\n");
        let mut issue = None;
        if let Some(lookup) = self.issues {
            for number in linked_numbers(&message) {
                if issue.is_none() {
                    issue = lookup(number).await?.filter(|text| !text.trim().is_empty());
                }
            }
        }
        let statement = issue.unwrap_or_else(|| plain(&message));
        let (category, statement) = match self.write_tests {
            true if !statement.is_empty() => (Category::Tests, format!("{WRITE_TESTS}{statement}")),
            _ => (Category::of(&statement), statement),
        };
        let issues = NUMBER.captures_iter(&message).map(|found| format!("{}#{}", self.repository, &found["number"]));
        let commits = COMMIT.find_iter(&message).map(|found| found.as_str()).chain([&landing.commit[..]]);
        let mut related: Vec<_> = issues.chain(commits.map(commit_key)).collect();
        related.sort();
        related.dedup();
        let draft = Task {
            id: self.id(landing),
            repository: self.repository.into(),
            base: landing.parents[0].clone(),
            config: self.config_at(&landing.parents[0]).await?,
            allowed_paths: self.allowed_paths.clone(),
            provenance: Provenance::Mined,
            created_at: Some(landing.date),
            statement,
            category,
            related,
            ..Task::default()
        };
        Ok(Candidate { draft, reference: Some(landing.commit.clone()), ..Candidate::default() })
    }
}

fn plain(message: &str) -> String {
    BOILERPLATE.replace_all(message, "").trim().into()
}

/// The issues that a message closes, and then the pull request that its title names.
fn linked_numbers(message: &str) -> Vec<i64> {
    let closed = NUMBER.captures_iter(message).filter(|found| found.name("closes").is_some());
    let in_title = NUMBER.captures_iter(message.lines().next().unwrap_or_default());
    let mut numbers: Vec<_> = closed.chain(in_title).filter_map(|found| found["number"].parse().ok()).collect();
    numbers.dedup();
    numbers
}

impl Dataset {
    /// Works back from the tip until there are enough tasks. A commit that was settled earlier is not tried again.
    pub async fn mine(&self, host: &Host, mining: &Mining<'_>) -> Result<Tally> {
        self.remember(mining.repository, &mining.location).await?;
        let landings = mining.repo.landings(mining.tip, MAX_COMMITS).await?;
        let (mut tally, mut older, mut misses) = (Tally::default(), landings.iter(), 0);
        while tally.admitted.len() < mining.limit && misses < MAX_MISSES && older.len() > 0 {
            let (mut batch, had) = (vec![], tally.admitted.len());
            while batch.len() < (mining.limit - had).min(MAX_MISSES)
                && let Some(landing) = older.next()
            {
                batch.extend(mining.is_promising(landing).await?.then_some(landing));
            }
            // Oldest first, since a set-up serves only the commits that come after its own.
            for landing in batch.iter().rev() {
                let id = mining.id(landing);
                let mut known = self.entry(&id).await?;
                if known.as_ref().is_some_and(|known| known.state == State::Refused) {
                    let (was, config) =
                        (self.candidate(&id).await?.draft, mining.config_at(&landing.parents[0]).await?);
                    known.take_if(|_| {
                        mining.retry_refused || (config, &mining.allowed_paths) != (was.config, &was.allowed_paths)
                    });
                }
                tally.add(match known {
                    Some(known) => known.into(),
                    None => {
                        let (admitted, refused) = (tally.admitted.len(), tally.refused.len());
                        let title = text::headline(&plain(&landing.message), 70);
                        tracing::info!("[{admitted} admitted, {refused} refused] {:.10} {title}", landing.commit);
                        self.consider(host, mining.repo, &mining.candidate(landing).await?).await?
                    }
                });
            }
            misses = if tally.admitted.len() > had { 0 } else { misses + batch.len() };
        }
        if misses >= MAX_MISSES {
            tracing::info!("stopped after {misses} commits in a row that made no task");
        }
        self.close(tally).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_gives_its_issues_and_loses_its_boilerplate() {
        let message = "Merge pull request #9 from a/b\n\nAdd units\n\nLike #3 and x/y#4. Fixes #7\nSigned-off-by: a";
        assert_eq!(linked_numbers(message), [7, 9]);
        assert_eq!(plain(message), "Add units\n\nLike #3 and x/y#4. Fixes #7");
        assert_eq!(Category::of(&plain(message)), Category::Feature);
    }
}
