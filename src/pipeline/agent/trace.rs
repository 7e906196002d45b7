//! An attempt's history, as it is stored.

use askama::Template;
use serde::{Deserialize, Serialize};

use crate::{
    adapters::model::{ToolResult, Turn},
    base::Usd,
    pipeline::verify::Grade,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Entry {
    Task {
        text: String,
    },
    /// The model answered only once the images were left out.
    ImagesDropped,
    Turn {
        turn: Turn,
        cost_usd: Usd,
        seconds: f64,
    },
    Results {
        results: Vec<ToolResult>,
        seconds: f64,
    },
    /// The workspace's changes so far, as a patch in base 64.
    Checkpoint {
        patch: String,
    },
    Feedback {
        verdict: Grade,
        text: String,
    },
    /// The model reads it at the end of the results before it.
    Notice {
        notice: Notice,
        text: String,
    },
    /// A fresh conversation begins, from the task and this text.
    Handover {
        text: String,
        /// Whether the model had refused the old one as too long.
        was_refused: bool,
    },
    /// A version's own command has ended.
    Exited {
        stop: Stop,
        output: String,
        explanation: String,
        seconds: f64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Template)]
#[serde(rename_all = "snake_case")]
#[template(path = "agent/notice.md", escape = "none")]
pub enum Notice {
    Repeating,
    BudgetLow,
    ContextLow,
}

/// For people to read.
#[derive(Template)]
#[template(path = "terminal/trace.txt")]
pub struct TraceText<'a> {
    pub entries: &'a [Entry],
}

/// Why the agent stopped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "stop", content = "stop_detail", rename_all = "snake_case")]
pub enum Stop {
    Finished,
    /// With its question.
    Asked(String),
    GaveUp(Findings),
    StepLimit,
    /// With the budget that ran out.
    CostLimit(String),
    TimeLimit,
    ContextFull,
    CutOff,
    Looping,
    Refusal,
    UnknownReason(String),
    /// With how the version's own command ended.
    Crashed(String),
}

/// What an agent learned of an issue that it could not fix.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    pub cause: String,
    #[serde(default)]
    pub files: Vec<String>,
}

impl std::fmt::Display for Stop {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Finished => write!(out, "finished"),
            Self::Asked(_) => write!(out, "asked a question"),
            Self::GaveUp(_) => write!(out, "gave up"),
            Self::StepLimit => write!(out, "reached its limit of steps"),
            Self::CostLimit(budget) => write!(out, "could not pay for another step from {budget}"),
            Self::TimeLimit => write!(out, "reached its time limit"),
            Self::ContextFull => write!(out, "filled the model's context window"),
            Self::CutOff => write!(out, "had its replies cut off again and again"),
            Self::Looping => write!(out, "kept repeating the same step"),
            Self::Crashed(exit) => write!(out, "{exit}"),
            Self::Refusal => write!(out, "was refused by the model"),
            Self::UnknownReason(reason) => write!(out, "was stopped by the model for an unknown reason, `{reason}`"),
        }
    }
}
