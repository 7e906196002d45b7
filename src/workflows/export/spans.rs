//! An attempt as timed spans with scores, which LangSmith and OTLP each spell in their own way. Pure.

use std::{fmt, mem};

use jiff::Timestamp;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{
    Stored, rows,
    stored::{Act, Step, after, arguments, present},
};
use crate::{
    adapters::model::{ToolCall, Usage},
    base::{Usd, digest, text},
    workflows::{
        dataset::Resolution,
        eval::{Experiment, LedgerRow},
    },
};

const MAX_TEXT_BYTES: usize = 256 << 10;

/// A UUID that follows from what it names, so that sending a thing again makes no second one.
#[derive(Clone, Copy)]
pub struct Id(pub [u8; 16]);

impl Id {
    pub fn of(parts: &[&str]) -> Self {
        let mut bytes = [0; 16];
        bytes.copy_from_slice(&Sha256::digest(digest(parts))[..16]);
        // The version and variant bits of a UUID that is a hash of a name.
        bytes[6] = (bytes[6] & 0x0f) | 0x50;
        bytes[8] = (bytes[8] & 0x3f) | 0x80;
        Self(bytes)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&[0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode(&self.0[group])).join("-"))
    }
}

impl Serialize for Id {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

pub struct Trace {
    /// What its ids are made from.
    pub key: String,
    pub root: Span,
    pub children: Vec<Span>,
    /// An object of plain values.
    pub metadata: Value,
    pub feedback: Vec<Feedback>,
}

pub struct Span {
    pub kind: Kind,
    pub name: String,
    pub start: Timestamp,
    pub end: Timestamp,
    pub inputs: Value,
    pub outputs: Value,
    pub error: Option<String>,
}

pub enum Kind {
    Attempt,
    Model { usage: Option<Usage>, cost: Usd },
    Tool { call_id: String },
}

impl Kind {
    pub fn run_type(&self) -> &'static str {
        match self {
            Self::Attempt => "chain",
            Self::Model { .. } => "llm",
            Self::Tool { .. } => "tool",
        }
    }
}

#[derive(Default)]
pub struct Feedback {
    pub key: String,
    pub score: Option<f64>,
    pub value: Option<String>,
    /// Present when the judge gave the score.
    pub reason: Option<String>,
}

impl Feedback {
    pub fn score(key: &str, score: f64) -> Self {
        Self { key: key.into(), score: Some(score), ..Self::default() }
    }

    fn label(key: &str, value: impl fmt::Display) -> Self {
        Self { key: key.into(), value: Some(value.to_string()), ..Self::default() }
    }
}

impl Trace {
    pub fn of_attempt(stored: &Stored) -> Self {
        let (version, outcome) = (&stored.start.version, stored.outcome.as_ref());
        let (mut children, mut news) = (vec![], vec![message("system", &version.prompt)]);
        for step in stored.steps() {
            match step {
                Step::Told { text, .. } => news.push(message("user", text)),
                Step::Acted(act) => {
                    children.push(model_span(act.model, mem::take(&mut news), &act));
                    children.extend(tool_spans(&act));
                    news.extend(act.results.iter().map(|result| {
                        json!({ "role": "tool", "tool_call_id": result.call_id, "content": clip(&result.text) })
                    }));
                }
            }
        }
        let end = after(stored.began, outcome.map_or(0.0, |outcome| outcome.seconds));
        let root = Span {
            kind: Kind::Attempt,
            name: "attempt".into(),
            start: stored.began,
            end: children.iter().map(|child| child.end).fold(end, Ord::max),
            inputs: json!({ "statement": clip(&stored.start.briefing.issue) }),
            outputs: present(json!({
                "patch": clip(&String::from_utf8_lossy(&stored.patch)),
                "explanation": outcome.map(|outcome| clip(&outcome.explanation)),
                "stop": outcome.map(|outcome| outcome.stop.to_string()),
            })),
            error: None,
        };
        let metadata = present(json!({
            "attempt": stored.id,
            "agent": version.name,
            "agent_version": version.id(),
            "base": stored.start.base,
            "cost_usd": outcome.map(|outcome| outcome.cost_usd),
        }));
        let feedback = Vec::from_iter(outcome.map(|outcome| Feedback::label("verdict", outcome.verdict.verdict)));
        Self { key: stored.id.clone(), root, children, metadata, feedback }
    }

    /// A row with no attempt becomes a single span.
    pub fn of_row(experiment: &Experiment, row: &LedgerRow, stored: Option<&Stored>) -> Self {
        let mut trace = stored.map_or_else(|| Self::bare(experiment.started_at, row), Self::of_attempt);
        // Experiments share a baseline's attempts, and each needs a trace of its own.
        let started = experiment.started_at.to_string();
        trace.key = digest([&trace.key, &experiment.name, &started, &row.task, &row.repeat.to_string()]);
        let record = rows::record(row);
        // Not the grading's reason, which may name hidden tests.
        for name in ["task", "repeat", "repo", "category", "split", "task_hash", "cost_usd"] {
            if let Some(value) = record.get(name) {
                trace.metadata[name] = value.clone();
            }
        }
        trace.metadata["experiment"] = json!(experiment.name);

        let outcome = row.grading.outcome;
        trace.root.error = (outcome == Resolution::InfraError).then(|| "it could not be graded".into());
        trace.feedback.push(Feedback::label("outcome", outcome));
        trace.feedback.push(Feedback::score("resolved", f64::from(u8::from(outcome == Resolution::Resolved))));
        let review = row.attempt.as_ref().and_then(|facts| facts.review.as_ref());
        trace.feedback.extend(review.iter().flat_map(|review| &review.scores).map(|score| Feedback {
            reason: Some(score.reason.clone()),
            ..Feedback::score(&format!("judge.{}", score.item), score.score.into())
        }));
        trace
    }

    fn bare(start: Timestamp, row: &LedgerRow) -> Self {
        let root = Span {
            kind: Kind::Attempt,
            name: "attempt".into(),
            start,
            end: after(start, row.seconds.unwrap_or_default()),
            inputs: json!({ "task": row.task }),
            outputs: json!({ "outcome": row.grading.outcome }),
            error: None,
        };
        Self { key: String::new(), root, children: vec![], metadata: json!({}), feedback: vec![] }
    }

    /// Numbered, with the root as 0.
    pub fn spans(&self) -> impl Iterator<Item = (usize, &Span)> {
        [&self.root].into_iter().chain(&self.children).enumerate()
    }
}

/// Its input is what is new since the last call. Whole conversations would grow with the square of the steps.
fn model_span(model: &str, news: Vec<Value>, act: &Act) -> Span {
    let call = |call: &ToolCall| {
        let function = json!({ "name": call.name, "arguments": clip(&call.arguments) });
        json!({ "id": call.id, "type": "function", "function": function })
    };
    let mut reply = message("assistant", &act.turn.text);
    if !act.turn.calls.is_empty() {
        reply["tool_calls"] = act.turn.calls.iter().map(call).collect();
    }
    Span {
        kind: Kind::Model { usage: act.turn.usage, cost: act.cost },
        name: model.into(),
        start: act.asked,
        end: act.answered,
        inputs: json!({ "messages": news }),
        outputs: json!({ "choices": [{ "message": reply }] }),
        error: None,
    }
}

/// A step's calls are timed together, so each is given the whole time.
fn tool_spans(act: &Act) -> Vec<Span> {
    let spans = act.turn.calls.iter().zip(act.results).map(|(call, result)| Span {
        kind: Kind::Tool { call_id: call.id.clone() },
        name: call.name.clone(),
        start: act.answered,
        end: act.done,
        inputs: arguments(&ToolCall { arguments: clip(&call.arguments), ..call.clone() }),
        outputs: json!({ "output": clip(&result.text) }),
        error: result.is_error.then(|| text::headline(&result.text, 200)),
    });
    spans.collect()
}

fn message(role: &str, content: &str) -> Value {
    json!({ "role": role, "content": clip(content) })
}

pub fn clip(content: &str) -> String {
    text::clip(content, MAX_TEXT_BYTES).into_owned()
}
