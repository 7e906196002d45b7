//! One attempt as the store has it, and its trace as a series of steps.

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::{
    adapters::{
        model::{ToolCall, ToolResult, Turn, Usage},
        store::Store,
    },
    base::Usd,
    pipeline::{
        agent::Entry,
        attempt::{Outcome, Start, Work},
    },
    workflows::eval::LedgerRow,
};

pub struct Stored {
    pub(super) id: String,
    pub(super) began: Timestamp,
    pub(super) start: Start,
    pub(super) outcome: Option<Outcome>,
    pub(super) patch: Vec<u8>,
    work: Vec<Work>,
}

/// A trace keeps durations and no clock, so steps are laid end to end from the attempt's start.
pub(super) enum Step<'a> {
    /// The task, or a verdict that was handed back.
    Told {
        text: &'a str,
        at: Timestamp,
    },
    Acted(Act<'a>),
}

pub(super) struct Act<'a> {
    pub model: &'a str,
    pub turn: &'a Turn,
    pub cost: Usd,
    pub results: &'a [ToolResult],
    pub asked: Timestamp,
    pub answered: Timestamp,
    /// When its tool calls had all run.
    pub done: Timestamp,
}

impl Stored {
    pub(super) async fn load(store: &Store, id: &str) -> Result<Option<Self>> {
        let Some(row) = store.attempt::<Start, Outcome>(id).await? else { return Ok(None) };
        let (outcome, patch) = row.ended.unzip();
        let (began, work) = (store.attempt_began(id).await?, Work::all(store, id).await?);
        Ok(Some(Self { id: id.into(), began, start: row.start, outcome, patch: patch.unwrap_or_default(), work }))
    }

    /// Nothing for a row that was imported, only graded, or never run.
    pub async fn of_row(store: &Store, row: &LedgerRow) -> Result<Option<Self>> {
        let Some(facts) = &row.attempt else { return Ok(None) };
        let stored = Self::load(store, &facts.id).await?;
        stored.with_context(|| format!("the database has lost the attempt `{}`", facts.id)).map(Some)
    }

    pub(super) fn steps(&self) -> Vec<Step<'_>> {
        let (mut steps, mut at) = (vec![], self.began);
        for (model, entry) in self.work.iter().flat_map(|work| work.trace.iter().map(|entry| (&work.model, entry))) {
            match entry {
                Entry::Task { text }
                | Entry::Feedback { text, .. }
                | Entry::Notice { text, .. }
                | Entry::Handover { text, .. } => steps.push(Step::Told { text, at }),
                Entry::Turn { turn, cost_usd, seconds } => {
                    let asked = at;
                    at = after(at, *seconds);
                    steps.push(Step::Acted(Act {
                        model,
                        turn,
                        cost: *cost_usd,
                        results: &[],
                        asked,
                        answered: at,
                        done: at,
                    }));
                }
                Entry::Results { results, seconds } => {
                    at = after(at, *seconds);
                    if let Some(Step::Acted(act)) = steps.last_mut() {
                        (act.results, act.done) = (&results[..], at);
                    }
                }
                Entry::ImagesDropped | Entry::Checkpoint { .. } | Entry::Exited { .. } => {}
            }
        }
        steps
    }
}

/// At least a microsecond later, because viewers order steps by their start.
pub(super) fn after(time: Timestamp, seconds: f64) -> Timestamp {
    time.checked_add(SignedDuration::from_micros(((seconds * 1e6).round() as i64).max(1))).unwrap_or(time)
}

/// Every format counts cached tokens as part of the prompt.
pub(super) fn prompt_tokens(usage: &Usage) -> u64 {
    usage.total().saturating_sub(usage.output)
}

/// Always an object, even when the model wrote something else.
pub(super) fn arguments(call: &ToolCall) -> Value {
    let parsed = serde_json::from_str(&call.arguments).ok().filter(Value::is_object);
    parsed.unwrap_or_else(|| json!({ "malformed": call.arguments }))
}

/// An object without its absent fields.
pub(super) fn present(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}
