//! What goes into the state machine, and what comes out.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Candidate, Halt, Proposal, Reading, Wish};
use crate::{
    adapters::{
        github::{PullStanding, RepositoryId, Standing},
        store::changes::Signal,
    },
    base::Trouble,
    pipeline::judge::Review,
    workflows::bot::{ci::CiReport, command::Command},
};

#[derive(Clone, Debug)]
pub enum Event {
    /// How the step of an epoch ended.
    Stepped(u32, Progress),
    /// How things stood on GitHub during an epoch, with a fingerprint of the checks if they were read.
    Observed {
        epoch: u32,
        repository: RepositoryId,
        standing: Standing,
        checks: Option<String>,
    },
    Heard(Heard),
    /// The label was added once more.
    Relabeled,
    Uninstalled,
    /// With the status comment's id.
    Reported(i64),
    /// With the commit before all that the merge brought, and its time.
    Landed {
        onto: String,
        at: Timestamp,
    },
    Reverted,
}

#[derive(Clone, Debug)]
pub enum Progress {
    /// With the budget that has too little left for an attempt.
    Deferred(String),
    Attempted(Attempted),
    Judged(Review),
    Published(Box<Proposal>),
    /// A person pushed first. With the new head.
    Overtaken(String),
    CiEnded(CiReport, PullStanding),
    Readied,
    /// With whether the bot has taken the pull request out of draft.
    Concluded {
        readied: bool,
    },
    Halted(Halt),
    /// However often it was tried.
    Failed(Trouble),
}

#[derive(Clone, Debug)]
pub struct Attempted {
    pub agent_version: String,
    pub reading: Reading,
    pub answers: Vec<(i64, String)>,
    pub result: Yield,
}

#[derive(Clone, Debug)]
pub enum Yield {
    Patch(Box<Candidate>),
    Question,
    /// Just what the pull request already holds.
    Unchanged,
    Nothing,
}

/// A writer's command, or with none, what a writer or the author said while a question was open.
#[derive(Clone, Debug)]
pub struct Heard {
    pub id: i64,
    /// A review's own text, which its comments on lines do not stand for.
    pub is_summary: bool,
    /// The issue or pull request where it was said.
    pub on: i64,
    pub command: Option<Command>,
    pub wish: Wish,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Take the present stage's step.
    Step,
    /// Bring the status comment up to date.
    Report,
    /// Compare with GitHub.
    Sync,
    /// See what became of it.
    Follow,
    /// Hold it against its agent version.
    Score,
    Reply {
        to: i64,
        on: i64,
        reply: Reply,
    },
    Record(Signal),
}

/// Stored in jobs, so a name here is part of the data format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Help,
    Status,
    Unknown {
        word: String,
        nearest: String,
    },
    /// To someone without write access.
    Declined,
    /// There is no Fix here that the command could act on.
    Idle,
    Busy,
    /// The issue was edited after a Fix was asked for, and its text at that time is not known.
    Edited,
    NothingHeld,
    /// What was asked for would be lost when the workflow ends.
    NeedsServer,
    /// With how many golden tasks the repository's history gave, and their dataset.
    Mined {
        tasks: usize,
        dataset: String,
    },
    /// With a sentence on each lesson that was decided on, or listed.
    Lessons(Vec<String>),
    LessonHelp,
    /// With the hash that is waiting.
    WrongHash(String),
}
