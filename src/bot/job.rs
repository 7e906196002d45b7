use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::ci::Observation;
use crate::{
    github::{Issue, RepositoryId, webhook::Event},
    store::{NewJob, Queue},
};

/// Stored as JSON, so a name here is part of the data format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "job", rename_all = "snake_case")]
pub enum Job {
    Admit { repository: RepositoryId, issue: Issue, sender: String },
    Decline { repository: RepositoryId, issue: i64 },
    NoteClosedPull { repository: RepositoryId, number: i64 },
    FindReverts { repository: RepositoryId },
    Work { fix: i64, step: Step },
}

/// One thing to do for a Fix.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Attempt,
    Publish,
    WatchCi(Option<Observation>),
    Judge,
    PostReview,
    /// Brings the status comment up to date.
    Report,
    /// Reads the pull request's state, in case its webhook never arrives.
    FollowPull,
}

/// The job that an event asks for, if any.
pub fn job_for(repository: RepositoryId, event: Event, our_label: &str) -> Option<NewJob> {
    let job = match event {
        Event::Labeled { label, .. } if label.to_lowercase() != our_label.to_lowercase() => return None,
        Event::Labeled { issue, sender, .. } => Job::Admit { repository, issue, sender },
        Event::PullClosed { number } => Job::NoteClosedPull { repository, number },
        Event::DefaultBranchPushed => Job::FindReverts { repository },
    };
    Some(job.after(Duration::ZERO))
}

impl Job {
    pub fn after(&self, delay: Duration) -> NewJob {
        let (once_key, lane) = match self {
            Self::Decline { repository, issue } => (Some(format!("decline {} {issue}", repository.id)), None),
            Self::Work { fix, step: Step::Report } => (None, Some(format!("report {fix}"))),
            Self::FindReverts { repository } => (None, Some(format!("reverts {}", repository.id))),
            _ => (None, None),
        };
        let payload = serde_json::to_string(self).expect("a job is plain data");
        NewJob { queue: self.queue(), payload, once_key, lane, delay }
    }

    pub fn queue(&self) -> Queue {
        if matches!(self, Self::Work { step: Step::Attempt | Step::Judge, .. }) { Queue::Slow } else { Queue::Quick }
    }

    /// Quick jobs only need GitHub, and with their doubling delays they outlast an outage of some hours.
    pub fn max_tries(&self) -> i64 {
        if self.queue() == Queue::Slow { 4 } else { 16 }
    }
}
