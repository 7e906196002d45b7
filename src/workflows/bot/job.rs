use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    ci::Watch,
    fix::{Cause, Fix, Reply, Stage},
};
use crate::{
    adapters::{
        github::{
            Issue, RepositoryId,
            webhook::{self, Event, Remark},
        },
        store::{Delivery, NewJob, Queue},
    },
    workflows::lessons::Origin,
};

/// Work on golden tasks takes its turns as one more repository would.
const DATASET_TURNS: i64 = 0;
pub const BRANCH_PREFIX: &str = "agent-fix-";

/// Stored as JSON, so a name here is part of the data format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "job", rename_all = "snake_case")]
pub enum Job {
    Admit {
        repository: RepositoryId,
        issue: Issue,
        sender: String,
    },
    Hear {
        repository: RepositoryId,
        remark: Remark,
    },
    /// A command that was given on the dashboard.
    Order {
        repository: RepositoryId,
        remark: Remark,
    },
    /// Validates a candidate that a person accepted.
    Accept {
        dataset: String,
        task: String,
    },
    Label {
        repository: RepositoryId,
    },
    /// `to` is the comment or review that is answered.
    Reply {
        repository: RepositoryId,
        on: i64,
        to: Option<i64>,
        reply: Reply,
    },
    React {
        repository: RepositoryId,
        on: i64,
        comment: Option<i64>,
    },
    /// Has the Fix of one issue or pull request, or all of a repository's, compared with GitHub.
    Notice {
        repository: RepositoryId,
        number: Option<i64>,
    },
    Reconcile,
    /// Reads the default branch for what became of merged changes.
    Scan {
        repository: RepositoryId,
    },
    Follow {
        fix: i64,
    },
    /// Has a model propose lessons. `waits` counts the times that the day's budget has put it off.
    Learn {
        fix: i64,
        repository: i64,
        waits: u8,
    },
    ShowLessons {
        fix: i64,
        batch: String,
    },
    Score {
        fix: i64,
    },
    /// Sends its attempts, and how it fared, to the tools that the settings name.
    Export {
        fix: i64,
    },
    Validate {
        repository: RepositoryId,
        task: String,
    },
    /// `wanted` is how many tasks the last such job asked for.
    Mine {
        repository: RepositoryId,
        on: i64,
        to: i64,
        wanted: usize,
    },
    Step {
        fix: i64,
        epoch: u32,
        pace: Pace,
        watch: Option<Watch>,
    },
    /// `revivals` counts the times that it has failed for good, and been queued again for later.
    Report {
        fix: i64,
        revivals: u8,
    },
    /// `looks_left` is for while GitHub works out whether the branch conflicts.
    Sync {
        fix: i64,
        repository: RepositoryId,
        issue: i64,
        looks_left: u8,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pace {
    Quick,
    /// It calls a model. Work that has begun goes before any that has not.
    Slow,
    /// A first attempt, for which repositories take turns.
    InTurn {
        repository: i64,
    },
}

/// A webhook as it is stored, with the job that it asks for. Fails when the payload is not JSON.
pub fn delivery(id: &str, kind: &str, payload: axum::body::Bytes, our_label: &str) -> serde_json::Result<Delivery> {
    let job = webhook::parse(kind, &payload)?.and_then(|(repository, event)| Job::of(repository, event, our_label));
    Ok(Delivery { id: id.into(), event: kind.into(), payload, job: job.map(|job| job.now()) })
}

impl Job {
    fn of(repository: RepositoryId, event: Event, our_label: &str) -> Option<Self> {
        Some(match event {
            Event::Labeled { label, .. } if label.to_lowercase() != our_label.to_lowercase() => return None,
            Event::Labeled { issue, sender, .. } => Self::Admit { repository, issue, sender },
            Event::Said(remark) => Self::Hear { repository, remark },
            Event::Changed { number } => Self::Notice { repository, number: Some(number) },
            Event::ChecksEnded { branch } => {
                let issue = branch.strip_prefix(BRANCH_PREFIX)?.split('-').next()?.parse().ok()?;
                Self::Notice { repository, number: Some(issue) }
            }
            Event::DefaultBranchPushed | Event::Moved => Self::Notice { repository, number: None },
            Event::InstallationChanged => Self::Reconcile,
        })
    }

    pub fn step(id: i64, fix: &Fix, watch: Option<Watch>) -> Self {
        let pace = match fix.stage {
            Stage::Attempting if fix.is_for(Cause::Start) => Pace::InTurn { repository: fix.repository.id },
            Stage::Attempting | Stage::Judging => Pace::Slow,
            _ => Pace::Quick,
        };
        Self::Step { fix: id, epoch: fix.epoch, pace, watch }
    }

    pub fn sync(id: i64, fix: &Fix, repository: &RepositoryId) -> Self {
        Self::Sync { fix: id, repository: repository.clone(), issue: fix.issue.number, looks_left: 3 }
    }

    pub fn show_lessons(origin: &Origin) -> Self {
        Self::ShowLessons { fix: origin.fix, batch: origin.batch.clone() }
    }

    pub fn now(&self) -> NewJob {
        self.after(Duration::ZERO)
    }

    pub fn after(&self, delay: Duration) -> NewJob {
        let lane = match self {
            // What GitHub says of an issue is read and acted on by one job at a time, so an old reading never wins.
            Self::Admit { repository, issue: Issue { number, .. }, .. }
            | Self::Hear { repository, remark: Remark { on: Issue { number, .. }, .. } }
            | Self::Order { repository, remark: Remark { on: Issue { number, .. }, .. } }
            | Self::Sync { repository, issue: number, .. } => Some(format!("issue {} {number}", repository.id)),
            Self::Reply { repository, on, .. } => Some(format!("replies {} {on}", repository.id)),
            Self::Step { fix, .. } => Some(format!("step {fix}")),
            Self::Report { fix, .. } => Some(format!("report {fix}")),
            Self::Follow { fix } => Some(format!("{}{fix}", crate::adapters::store::keys::FOLLOW_LANE)),
            // Each reading knows what the one before it proposed.
            Self::Learn { repository, .. } => Some(format!("learn {repository}")),
            Self::ShowLessons { fix, .. } => Some(format!("lessons {fix}")),
            Self::Score { .. } => Some("score".into()),
            Self::Export { .. } => Some("export".into()),
            Self::Validate { .. } | Self::Accept { .. } | Self::Mine { .. } => Some("dataset".into()),
            Self::Scan { repository } => Some(format!("scan {}", repository.id)),
            Self::Reconcile => Some("reconcile".into()),
            Self::React { .. } | Self::Notice { .. } | Self::Label { .. } => None,
        };
        let once_key = match self {
            Self::Reply { repository, on, reply: Reply::Declined, .. } => {
                Some(format!("decline {} {on}", repository.id))
            }
            _ => None,
        };
        let (queue, owner) = self.queue();
        let payload = serde_json::to_string(self).expect("a job is plain data");
        NewJob { queue, payload, once_key, lane, owner, delay }
    }

    /// With whose turn it waits for.
    fn queue(&self) -> (Queue, Option<i64>) {
        match self {
            Self::Step { pace: Pace::InTurn { repository }, .. } | Self::Learn { repository, .. } => {
                (Queue::Slow, Some(*repository))
            }
            Self::Step { pace: Pace::Slow, .. } => (Queue::Slow, None),
            Self::Validate { .. } | Self::Accept { .. } | Self::Mine { .. } => (Queue::Slow, Some(DATASET_TURNS)),
            _ => (Queue::Quick, None),
        }
    }

    pub fn fix(&self) -> Option<i64> {
        match self {
            Self::Step { fix, .. }
            | Self::Report { fix, .. }
            | Self::Sync { fix, .. }
            | Self::Follow { fix }
            | Self::Learn { fix, .. }
            | Self::ShowLessons { fix, .. }
            | Self::Score { fix }
            | Self::Export { fix } => Some(*fix),
            _ => None,
        }
    }

    /// Quick jobs only need GitHub, and with their doubling delays they outlast an outage of some hours.
    pub fn max_tries(&self) -> i64 {
        match self {
            // Another is due soon in any case.
            Self::Reconcile => 4,
            _ if self.queue().0 == Queue::Slow => 6,
            _ => 16,
        }
    }
}
