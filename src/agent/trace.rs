//! An attempt's history, and what follows from it. The loop holds no other state, so it can restart from here.

use serde::{Deserialize, Serialize};

use super::tools;
use crate::{
    base::{Image, Usd},
    config::Limits,
    model::{Counted, Message, StopReason, ToolCall, ToolResult, Turn, Usage},
    verify::Grade,
};

const MAX_CUT_OFF_IN_A_ROW: usize = 3;
const MAX_SAME_STEP_IN_A_ROW: usize = 5;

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
    /// A version's own command has ended.
    Exited {
        stop: Stop,
        output: String,
        explanation: String,
        seconds: f64,
    },
}

/// For people to read.
#[derive(askama::Template)]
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

#[derive(Debug, Default, PartialEq)]
pub enum Next {
    #[default]
    Ask,
    Run(Vec<ToolCall>),
    Stop(Stop),
}

#[derive(Default)]
pub struct Progress {
    pub entries: usize,
    pub messages: Vec<Message>,
    pub counted: Counted,
    pub steps: usize,
    pub cost: Usd,
    pub usage: Usage,
    /// The agent's own time, without verdicts or downtime.
    pub seconds: f64,
    /// The verdicts that were handed back.
    pub feedback: Vec<Grade>,
    /// What the agent said when it last ended its turn, unless it has been told something since.
    pub explanation: String,
    pub checkpoint: Option<String>,
    pub calls_since_checkpoint: Vec<ToolCall>,
    may_ask: bool,
    next: Next,
    cut_off_in_a_row: usize,
    last_step: Vec<(String, String, String)>,
    same_step_in_a_row: usize,
}

impl Progress {
    pub fn new(images: &[Image], may_ask: bool) -> Self {
        let messages = (!images.is_empty()).then(|| Message::Images(images.into())).into_iter().collect();
        Self { messages, may_ask, ..Self::default() }
    }

    pub fn next(&self, limits: &Limits) -> Next {
        match &self.next {
            Next::Ask if self.steps >= limits.steps => Next::Stop(Stop::StepLimit),
            Next::Ask | Next::Run(_) if self.seconds >= limits.minutes * 60.0 => Next::Stop(Stop::TimeLimit),
            Next::Ask => Next::Ask,
            Next::Run(calls) => Next::Run(calls.clone()),
            Next::Stop(stop) => Next::Stop(stop.clone()),
        }
    }

    pub fn absorb(&mut self, entry: Entry) {
        self.entries += 1;
        match entry {
            Entry::Task { text } => self.messages.push(Message::User(text)),
            Entry::ImagesDropped => self.messages.retain(|message| !matches!(message, Message::Images(_))),
            Entry::Turn { turn, cost_usd, seconds } => {
                self.steps += 1;
                self.cost = self.cost + cost_usd;
                self.seconds += seconds;
                self.usage = self.usage.plus(turn.usage.unwrap_or_default());
                self.next = self.after_turn(turn);
            }
            Entry::Results { results, seconds } => {
                self.seconds += seconds;
                self.next = self.after_results(results);
            }
            Entry::Exited { explanation, seconds, .. } => {
                (self.explanation, self.seconds) = (explanation, self.seconds + seconds);
            }
            Entry::Checkpoint { patch } => {
                self.checkpoint = Some(patch);
                self.calls_since_checkpoint.clear();
            }
            Entry::Feedback { verdict, text } => {
                self.feedback.push(verdict);
                self.messages.push(Message::User(text));
                self.next = Next::Ask;
            }
        }
    }

    fn after_turn(&mut self, turn: Turn) -> Next {
        self.cut_off_in_a_row = if turn.stop == StopReason::CutOff { self.cut_off_in_a_row + 1 } else { 0 };
        let next = match turn.stop {
            StopReason::ToolUse => {
                self.explanation.clear();
                Next::Run(turn.calls)
            }
            StopReason::Pause => Next::Ask,
            StopReason::EndTurn => {
                self.explanation = turn.text;
                Next::Stop(Stop::Finished)
            }
            StopReason::CutOff if self.cut_off_in_a_row < MAX_CUT_OFF_IN_A_ROW => {
                // Half a tool call can be neither run nor answered, so the turn stays out of the conversation.
                self.messages.push(Message::User(include_str!("../../templates/agent/cut-off.md").into()));
                return Next::Ask;
            }
            StopReason::CutOff => Next::Stop(Stop::CutOff),
            StopReason::ContextFull => Next::Stop(Stop::ContextFull),
            StopReason::Refusal => Next::Stop(Stop::Refusal),
            StopReason::Unknown(reason) => Next::Stop(Stop::UnknownReason(reason)),
        };
        self.messages.push(Message::Assistant(turn.raw));
        if let Some(usage) = turn.usage {
            self.counted = Counted { messages: self.messages.len(), tokens: usage.total() };
        }
        next
    }

    fn after_results(&mut self, results: Vec<ToolResult>) -> Next {
        let calls = if let Next::Run(calls) = std::mem::take(&mut self.next) { calls } else { vec![] };
        let ending = calls.iter().find_map(|call| tools::ending(call, self.may_ask));
        let pairs = calls.iter().zip(&results);
        let step: Vec<_> =
            pairs.map(|(call, result)| (call.name.clone(), call.arguments.clone(), result.text.clone())).collect();
        self.same_step_in_a_row = if step == self.last_step { self.same_step_in_a_row + 1 } else { 1 };
        self.last_step = step;
        self.calls_since_checkpoint.extend(calls);
        self.messages.push(Message::Results(results));
        let looping = (self.same_step_in_a_row >= MAX_SAME_STEP_IN_A_ROW).then_some(Stop::Looping);
        ending.or(looping).map_or(Next::Ask, Next::Stop)
    }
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
