//! How changes fare, ours beside other authors'.

mod spreadsheet;
mod summary;
mod table;

pub use summary::{Rate, Summary, Time, wilson};

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::WINDOW_DAYS;
use crate::adapters::store::{
    Store,
    changes::{Author, Cohort, Life},
    listing::monday_of,
};

#[derive(Debug, PartialEq, Serialize)]
pub struct Metrics {
    pub window_days: u16,
    #[serde(flatten)]
    pub ours: Summary,
    pub people: Summary,
    pub other_bots: Summary,
    pub by_repository: Vec<Group>,
    pub by_version: Vec<Group>,
    /// Named by the Monday, in UTC, of the week in which a change was labeled, or else opened.
    pub by_week: Vec<Group>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Group {
    pub name: String,
    pub author: Author,
    #[serde(flatten)]
    pub summary: Summary,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum By {
    Repository,
    Version,
    Week,
}

impl By {
    pub const ALL: [Self; 3] = [Self::Repository, Self::Version, Self::Week];
}

impl Metrics {
    pub async fn load(store: &Store) -> Result<Self> {
        Ok(Self::of(&store.cohorts().await?, Timestamp::now()))
    }

    pub fn of(cohorts: &[Cohort], now: Timestamp) -> Self {
        let now = now.as_millisecond();
        // A repository that was renamed goes by its newest name.
        let mut oldest_first = Vec::from_iter(cohorts);
        oldest_first.sort_by_key(|cohort| cohort.saved_at);
        let names: HashMap<_, _> =
            oldest_first.iter().map(|cohort| (cohort.repository, &cohort.repository_name[..])).collect();

        let (mut repositories, mut versions, mut weeks) = (Groups::new(), Groups::new(), Groups::new());
        for Cohort { repository, author, agent_version, lives, .. } in cohorts {
            repositories.entry((names[repository], *author)).or_default().extend(lives);
            if *author == Author::AgentFix {
                versions.entry((agent_version, *author)).or_default().extend(lives);
            }
            lives.iter().for_each(|life| weeks.entry((monday(life), *author)).or_default().push(life));
        }
        let all = |author| {
            Summary::of(cohorts.iter().filter(|cohort| cohort.author == author).flat_map(|cohort| &cohort.lives), now)
        };
        let date = |monday: Timestamp| monday.strftime("%F").to_string();
        Self {
            window_days: WINDOW_DAYS,
            ours: all(Author::AgentFix),
            people: all(Author::People),
            other_bots: all(Author::OtherBots),
            by_repository: summarize(repositories, String::from, now),
            by_version: summarize(versions, String::from, now),
            by_week: summarize(weeks, date, now),
        }
    }

    pub fn totals(&self) -> [(Author, &Summary); 3] {
        [(Author::AgentFix, &self.ours), (Author::People, &self.people), (Author::OtherBots, &self.other_bots)]
    }

    pub fn groups(&self, by: By) -> &[Group] {
        match by {
            By::Repository => &self.by_repository,
            By::Version => &self.by_version,
            By::Week => &self.by_week,
        }
    }
}

type Groups<'a, Key> = BTreeMap<(Key, Author), Vec<&'a Life>>;

fn summarize<Key>(groups: Groups<Key>, name: impl Fn(Key) -> String, now: i64) -> Vec<Group> {
    groups
        .into_iter()
        .map(|((key, author), lives)| Group { name: name(key), author, summary: Summary::of(lives, now) })
        .collect()
}

fn monday(life: &Life) -> Timestamp {
    let began = life.labeled_at.or(life.opened_at).or(life.merged_at).unwrap_or_default();
    monday_of(Timestamp::from_millisecond(began).unwrap_or_default())
}
