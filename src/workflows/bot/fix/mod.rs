//! A Fix as a state machine: an event goes in, effects come out. No I/O, and no clock.

mod events;
mod people;
mod transitions;

pub use events::{Attempted, Effect, Event, Heard, Progress, Reply, Yield};

use std::collections::BTreeSet;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ci::{Ci, CiReport};
use crate::{
    adapters::{
        github::{Issue, RepositoryId, Rival},
        store::{Cap, FixRow, changes::Change},
    },
    base::{Trouble, Usd, config::Hold, text},
    pipeline::{
        judge::{Review, ReviewStatus},
        verify::Grade,
    },
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Fix {
    /// Names its attempts and marks its comments, so it is unique beyond this database.
    pub key: String,
    pub repository: RepositoryId,
    /// As it stood when the Fix was asked for.
    pub issue: Issue,
    pub asked_by: String,
    pub asked_at: Timestamp,
    /// Whether to go ahead although a person's pull request closes the issue too.
    pub ignores_rivals: bool,
    /// As last seen. Only losing the label, or being closed, cancels.
    pub has_label: bool,
    pub issue_is_open: bool,

    pub stage: Stage,
    /// Counts the stages entered. A step that began under an earlier count has been overtaken.
    pub epoch: u32,
    pub since: Timestamp,
    /// The latest stages that it entered.
    pub history: Vec<Passage>,
    /// The budget that the attempt is waiting for.
    pub awaits_budget: Option<String>,
    /// Why the bot stopped short. Until people ask again, it starts nothing.
    pub halt: Option<Halt>,

    pub rounds: Vec<Round>,
    /// The first round since people last asked for anything. The bot's own rounds are capped from there.
    pub counted_from: usize,
    /// Whether the work in hand was asked for, or is the bot's own idea.
    pub is_asked: bool,
    /// Not yet taken up.
    pub wishes: Vec<Wish>,
    /// Taken up, and not yet pushed.
    pub unmet: Vec<Wish>,
    /// The comments and reviews that have been acted on.
    pub heard: Vec<i64>,

    /// Of its first attempt.
    pub agent_version: String,
    pub first_review: Option<ReviewStatus>,
    pub reading: Reading,
    pub candidate: Option<Candidate>,
    /// Each with its review thread, until it is posted.
    pub answers: Vec<(i64, String)>,
    pub proposal: Option<Proposal>,
    pub status_comment: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    #[default]
    Attempting,
    /// For the answer to the agent's question.
    Asking,
    Judging,
    /// For a writer to approve the candidate.
    Held,
    Publishing,
    AwaitingCi,
    /// Leaving draft, to see whether that starts CI.
    Readying,
    /// Posting the review, and settling whether it is a draft.
    Concluding,
    /// The rest is up to people.
    Open,
    /// With no pull request.
    Ended,
    Merged,
    Closed,
    Reverted,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Passage {
    pub stage: Stage,
    pub at: Timestamp,
    /// The person whose word led there.
    pub by: Option<String>,
}

/// One attempt, and what led to it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Round {
    pub cause: Cause,
    pub wishes: Vec<Wish>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Start,
    People,
    Judge,
    RedCi,
    Conflict,
}

/// Instructions, an answer or a review's summary.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wish {
    pub by: String,
    pub can_write: bool,
    /// Whether it holds a quotation, which may be anyone's words.
    pub quotes: bool,
    pub text: String,
}

/// What the attempts were given to read, and the repository's rules at the time.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reading {
    /// The authors without write access. Nobody ever leaves this set.
    pub outsiders: BTreeSet<String>,
    pub left_out: Vec<String>,
    pub hold: Hold,
    pub ci_repairs: usize,
}

/// A patch whose verdict lets it be pushed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Candidate {
    pub attempt: String,
    /// Of its files and of where they go. This is what a writer approves.
    pub hash: String,
    pub base: String,
    /// The pull request's head when the work began.
    pub onto: Option<String>,
    pub grade: Grade,
    pub review: Option<Review>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Proposal {
    pub number: i64,
    pub url: String,
    pub title: String,
    pub branch: String,
    pub opened_at: Timestamp,
    pub pushed: Candidate,
    /// The commit that GitHub made of it.
    pub commit: String,
    /// The same, until a person pushes.
    pub head: String,
    /// Whether a person ever has.
    pub is_shared: bool,
    pub ci: Option<CiReport>,
    pub green_at: Option<Timestamp>,
    /// Whether it was the bot that took it out of draft. Only then does the bot put it back.
    pub readied: bool,
    /// Whether leaving draft has been tried as a way to start CI on this head.
    pub tried_ready: bool,
    pub merge_commit: Option<String>,
    pub merged_at: Option<Timestamp>,
    /// The commit before all that the merge brought, once that has been worked out.
    pub merged_onto: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Halt {
    /// With who said so.
    Stopped(String),
    Unlabeled,
    IssueClosed,
    Uninstalled,
    /// It was merged or closed just now.
    PullEnded,
    Rival(Rival),
    /// With the attempt, whose patch was rejected or which gave up.
    NoPatch(String),
    /// With the attempt, which left the pull request as it was.
    NoChange(String),
    /// The pull request is approved, or in a merge queue.
    Approved,
    Unanswered,
    TooManyRounds,
    Trouble(Trouble),
}

impl Halt {
    pub fn is_cancellation(&self) -> bool {
        matches!(self, Self::Stopped(_) | Self::Unlabeled | Self::IssueClosed | Self::Uninstalled | Self::PullEnded)
    }
}

impl Proposal {
    /// Whether CI has ended in a way that running it again could change.
    pub fn awaits_another_run(&self) -> bool {
        self.ci.as_ref().is_some_and(|ci| !matches!(ci.result, Ci::Green | Ci::Conflicted))
    }
}

impl Stage {
    pub fn is_active(self) -> bool {
        !matches!(self, Self::Ended | Self::Merged | Self::Closed | Self::Reverted)
    }

    /// Nothing more happens until a person acts.
    pub fn is_at_rest(self) -> bool {
        match self {
            Self::Asking | Self::Held | Self::Open | Self::Ended | Self::Merged | Self::Closed | Self::Reverted => true,
            Self::Attempting
            | Self::Judging
            | Self::Publishing
            | Self::AwaitingCi
            | Self::Readying
            | Self::Concluding => false,
        }
    }
}

crate::base::display_as_serialized!(Stage);

impl Fix {
    /// The id of the attempt in a round.
    pub fn attempt(&self, round: usize) -> String {
        format!("{}-{}", self.key, round + 1)
    }

    pub fn latest_attempt(&self) -> String {
        self.attempt(self.rounds.len() - 1)
    }

    /// Whether this led to the latest round.
    pub fn is_for(&self, cause: Cause) -> bool {
        self.rounds.last().is_some_and(|round| round.cause == cause)
    }

    pub fn has_attempted(&self) -> bool {
        !self.agent_version.is_empty()
    }

    pub fn pull(&self) -> Option<i64> {
        self.proposal.as_ref().map(|proposal| proposal.number)
    }

    pub fn is_cancelled(&self) -> bool {
        self.halt.as_ref().is_some_and(Halt::is_cancellation)
    }

    pub fn has_rested_long(&self, now: Timestamp) -> bool {
        now.duration_since(self.since).as_hours() >= 24
    }

    pub fn budget(&self, limit: Usd) -> Cap {
        Cap::named(format!("fix {}", self.key), limit, "this issue's budget")
    }

    /// As the metrics count it.
    pub fn change(&self, id: i64, cost: Usd) -> Change {
        let proposal = self.proposal.as_ref();
        let merged = proposal.filter(|proposal| proposal.merged_onto.is_some());
        Change {
            fix: Some(id),
            repository: self.repository.id,
            repository_name: self.repository.name.clone(),
            agent_version: self.agent_version.clone(),
            pull: self.pull(),
            title: proposal.map_or(&self.issue.title, |proposal| &proposal.title).clone(),
            head_commit: proposal.map(|proposal| proposal.head.clone()),
            base_commit: merged.and_then(|proposal| proposal.merged_onto.clone()),
            merge_commit: merged.and_then(|proposal| proposal.merge_commit.clone()),
            cost,
            labeled_at: Some(self.asked_at),
            opened_at: proposal.map(|proposal| proposal.opened_at),
            green_at: proposal.and_then(|proposal| proposal.green_at),
            merged_at: proposal.and_then(|proposal| proposal.merged_at),
            closed_at: matches!(self.stage, Stage::Ended | Stage::Closed).then_some(self.since),
            ..Change::default()
        }
    }

    pub fn row(&self) -> FixRow {
        let (Issue { number, title, .. }, pull) = (&self.issue, self.pull().map(|pull| format!("#{pull} ")));
        FixRow {
            words: format!(
                "{}#{number} {}{}",
                self.repository.name,
                pull.unwrap_or_default(),
                text::headline(title, 300)
            )
            .to_lowercase(),
            repository: self.repository.id,
            issue: self.issue.number,
            active: self.stage.is_active(),
            stage: self.stage.to_string(),
            pull: self.pull(),
            data: serde_json::to_string(self).expect("a Fix is plain data"),
        }
    }
}

#[cfg(test)]
mod tests;
