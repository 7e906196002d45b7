//! Golden tasks: where they come from, which are admitted, and how a submission is graded on one.

mod admit;
mod entry;
pub mod formats;
mod grade;
mod ids;
mod intake;
mod kindred;
mod location;
mod marks;
mod mine;
mod overview;
mod review;
mod split;
mod targets;
mod task;

pub use entry::{Entry, Member, State};
pub use grade::{Grading, Resolution, Submission, grade};
pub use intake::{Decision, Tally};
pub use mine::{IssueLookup, Mining};
pub use overview::Overview;
pub use split::Split;
pub use task::{Candidate, Category, Difficulty, Location, Offer, Provenance, Task, Trap};

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, anyhow, ensure};
use jiff::Timestamp;

use self::kindred::Kindred;
use crate::{
    adapters::{
        git::Repo,
        store::{Store, Transaction},
    },
    base::{config::Settings, digest, text},
};

const MAX_NAME_BYTES: usize = 200;

/// One dataset in the store, which need not exist yet.
#[derive(Clone)]
pub struct Dataset {
    pub name: String,
    store: Store,
    settings: Arc<Settings>,
    /// Its tasks as they were after so many admissions.
    kindred: Arc<Mutex<Option<(i64, Kindred)>>>,
}

/// A dataset's admitted tasks at one time. It never changes.
pub struct Version {
    pub name: String,
    pub members: Vec<Member>,
}

/// Which of a dataset's tasks to take.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Selection {
    /// The present one, unless named.
    pub version: Option<String>,
    pub split: Option<Split>,
    /// Splits by this date, in place of the sides that the tasks were given.
    pub holdout_from: Option<Timestamp>,
}

impl Selection {
    /// A name for the tasks that it takes of a version. Empty for all.
    pub fn subset(&self) -> String {
        let cut = self.holdout_from.map(|date| format!("-{date}")).unwrap_or_default();
        self.split.map(|split| format!("{split}{cut}")).unwrap_or_default()
    }
}

/// Names end up in terminals and in the database's keys.
pub fn check_name(name: &str, what: &str) -> Result<()> {
    let is_plain = !name.trim().is_empty() && name.len() <= MAX_NAME_BYTES && !name.contains(char::is_control);
    ensure!(is_plain, "`{}` cannot be {what}; use one line of 1 to {MAX_NAME_BYTES} bytes", text::headline(name, 60));
    Ok(())
}

impl Dataset {
    pub fn new(store: &Store, settings: &Settings, name: &str) -> Result<Self> {
        check_name(name, "a dataset's name")?;
        ensure!(!name.contains('@'), "a version never changes; name the dataset without `@`");
        Ok(Self {
            name: name.into(),
            store: store.clone(),
            settings: Arc::new(settings.clone()),
            kindred: Arc::default(),
        })
    }

    pub async fn existing(store: &Store, settings: &Settings, name: &str) -> Result<Self> {
        let dataset = Self::new(store, settings, name)?;
        let exists = store.dataset_names().await?.contains(&dataset.name);
        ensure!(exists, "there is no dataset `{name}`; `agent-fix dataset list` names them");
        Ok(dataset)
    }

    async fn lock(&self) -> Result<Transaction> {
        let mut transaction = self.store.begin().await?;
        transaction.lock_dataset(&self.name).await?;
        Ok(transaction)
    }

    /// All that was ever proposed, by id.
    pub async fn entries(&self) -> Result<Vec<Entry>> {
        let mut entries: Vec<Entry> = self.store.dataset_entries(&self.name).await?;
        entries.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(entries)
    }

    pub async fn entry(&self, id: &str) -> Result<Option<Entry>> {
        self.store.dataset_entry(&self.name, id).await
    }

    pub async fn task(&self, member: &Member) -> Result<Task> {
        self.store.golden_task(&member.hash).await?.context("the database has lost a task")
    }

    /// The present version is stored as it is read, so any name that was ever shown can be asked for again.
    pub async fn version(&self, selection: &Selection) -> Result<Version> {
        let mut members: Vec<Member> = match &selection.version {
            Some(version) => self.store.version_members(&self.name, version).await?.with_context(|| {
                format!("`{}` has no version `{version}`; `agent-fix dataset show` lists them", self.name)
            })?,
            None => {
                let admitted = self.entries().await?.into_iter().filter(|entry| entry.state == State::Admitted);
                admitted.filter_map(|entry| entry.member).collect()
            }
        };
        let name = digest(members.iter().map(|member| format!("{} {}", member.hash, member.split)))[..12].to_owned();
        self.store.keep_version(&self.name, &name, &members).await?;
        if let Some(date) = selection.holdout_from {
            split::cut(&mut members, date);
        }
        members.retain(|member| selection.split.is_none_or(|split| split == member.split));
        Ok(Version { name, members })
    }

    /// Oldest first.
    pub async fn versions(&self) -> Result<Vec<String>> {
        self.store.dataset_versions(&self.name).await
    }

    pub async fn repositories(&self) -> Result<Vec<(String, Location)>> {
        self.store.dataset_repositories(&self.name).await
    }

    pub async fn remember(&self, repository: &str, location: &Location) -> Result<()> {
        let mut transaction = self.lock().await?;
        transaction.remember_repository(&self.name, repository, location).await?;
        transaction.commit().await
    }

    /// The task's repository, from the first remembered place that has its base. For GitHub that is the mirror.
    pub async fn open(&self, task: &Task) -> Result<Repo> {
        let mut found = Err(anyhow!("the dataset knows no checkout of {}; name one with --repo", task.repository));
        for (name, location) in self.repositories().await? {
            if name == task.repository && found.is_err() {
                found = location.open(&self.settings, &self.store, &task.base).await;
            }
        }
        found
    }

    /// Takes a task or a candidate out for good. Earlier versions keep it. Returns whether there is one.
    pub async fn retire(&self, id: &str, reason: &str) -> Result<bool> {
        self.shift(id, |_| true, State::Retired, reason).await
    }

    /// Takes a task out until a validation finds it fit again.
    pub async fn quarantine(&self, member: &Member, reason: &str) -> Result<bool> {
        self.shift(&member.id, |entry| entry.holds(member), State::Quarantined, reason).await
    }

    async fn shift(&self, id: &str, may: impl Fn(&Entry) -> bool, state: State, reason: &str) -> Result<bool> {
        let mut transaction = self.lock().await?;
        let Some(entry) = transaction.dataset_entry::<Entry>(&self.name, id).await?.filter(may) else {
            return Ok(false);
        };
        transaction.update_dataset_entry(&self.name, id, &entry.now(state, reason)).await?;
        transaction.commit().await.map(|()| true)
    }
}
