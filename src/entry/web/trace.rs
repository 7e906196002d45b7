//! A stretch of an attempt's trace. However long the trace, a page reads only that stretch.

use anyhow::Result;
use askama::{Template, filters::HtmlSafe};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::{
    adapters::{
        model::{ToolCall, ToolResult},
        store::Store,
    },
    base::{Usd, text},
    pipeline::agent::Entry,
};

const ENTRIES_A_PAGE: usize = 100;

#[derive(Serialize, JsonSchema, Template)]
#[template(path = "web/trace.html")]
pub struct Trace {
    attempt: String,
    /// How many entries the whole trace has.
    length: usize,
    /// The position at which each try begins.
    starts: Vec<usize>,
    from: usize,
    /// Whether it may still grow.
    is_live: bool,
    entries: Vec<TraceEntry>,
    /// An address to which a position can be appended, to show the trace from there.
    #[serde(skip)]
    link: String,
    /// Tells two traces on one page apart.
    #[serde(skip)]
    pub side: usize,
}

#[derive(Serialize, JsonSchema)]
struct TraceEntry {
    position: usize,
    #[serde(flatten)]
    content: Content,
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Content {
    /// What the agent was told.
    Message {
        title: String,
        text: String,
    },
    Turn {
        text: String,
        calls: Vec<Call>,
        cost_usd: Usd,
        seconds: f64,
    },
    Results {
        results: Vec<CallResult>,
    },
}

#[derive(Serialize, JsonSchema)]
struct Call {
    tool: String,
    arguments: String,
}

#[derive(Serialize, JsonSchema)]
struct CallResult {
    text: String,
    is_error: bool,
}

impl HtmlSafe for Trace {}

impl Trace {
    /// Without `from`, a trace that still grows is shown at its end, and any other at its start.
    pub async fn load(store: &Store, attempt: &str, from: Option<usize>, is_live: bool, link: String) -> Result<Self> {
        let (starts, length) = store.whole_trace_layout(attempt).await?;
        let last_page = length.saturating_sub(ENTRIES_A_PAGE);
        let from =
            from.map_or(if is_live { last_page } else { 0 }, |from| if from < length { from } else { last_page });
        let entries = (from..).zip(store.whole_trace_part(attempt, from..from + ENTRIES_A_PAGE).await?);
        let entries = entries.filter_map(|(position, entry)| Some(TraceEntry { position, content: content(entry)? }));
        Ok(Self { attempt: attempt.into(), length, starts, from, is_live, entries: entries.collect(), link, side: 0 })
    }

    fn end(&self) -> usize {
        self.length.min(self.from + ENTRIES_A_PAGE)
    }

    fn jumps(&self) -> Vec<(&'static str, usize)> {
        let back = [("First", 0), ("Earlier", self.from.saturating_sub(ENTRIES_A_PAGE))];
        let on = [("Later", self.end()), ("Last", self.length.saturating_sub(ENTRIES_A_PAGE))];
        let (back, on) =
            (back.into_iter().filter(|_| self.from > 0), on.into_iter().filter(|_| self.end() < self.length));
        back.chain(on).collect()
    }
}

fn content(entry: Entry) -> Option<Content> {
    let message = |title: &str, text| Content::Message { title: title.into(), text };
    Some(match entry {
        Entry::Task { text } => message("The task", text),
        Entry::Feedback { verdict, text } => message(&format!("Handed back as {verdict}"), text),
        Entry::Notice { text, .. } => message("A notice", text),
        Entry::Handover { text, .. } => message("A fresh conversation", text),
        Entry::Exited { output, .. } => message("The command's output", output),
        Entry::Turn { turn, cost_usd, seconds } => {
            Content::Turn { text: turn.text, calls: turn.calls.into_iter().map(call).collect(), cost_usd, seconds }
        }
        Entry::Results { results, .. } => {
            let result = |ToolResult { text, is_error, .. }| CallResult { text: text::printable(&text), is_error };
            Content::Results { results: results.into_iter().map(result).collect() }
        }
        _ => return None,
    })
}

/// JSON's escapes make a command or an edit hard to read, so each argument is given as plain text.
fn call(ToolCall { name: tool, arguments, .. }: ToolCall) -> Call {
    let arguments = serde_json::from_str(&arguments).map_or(arguments, |arguments| plain(&arguments));
    Call { tool, arguments }
}

fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join("\n"),
        Value::Object(fields) => {
            let lines = fields.iter().map(|(name, value)| match (fields.len(), plain(value)) {
                (1, value) => value,
                (_, value) => format!("{name}:{}{value}", if value.contains('\n') { '\n' } else { ' ' }),
            });
            lines.collect::<Vec<_>>().join("\n")
        }
        other => other.to_string(),
    }
}
