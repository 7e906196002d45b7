//! Talking to language models. Each API is a pure translation; `client` owns retries and money.

mod anthropic;
mod chat;
mod client;
mod failure;
mod probe;
mod relay;
mod responses;

pub use client::{Answer, Model, Paid, TRIES, assemble, is_at_its_maker};
pub use relay::{Echo, Foreign, Sizes};

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::failure::Failure;
use crate::base::{
    Image, Usd,
    config::{ModelConfig, Price},
};

/// One provider's wire format.
trait Dialect: Sync {
    fn default_url(&self) -> &'static str;
    fn path(&self) -> &'static str;
    /// What of a `base_url` comes before the path.
    fn root<'a>(&self, base: &'a str) -> &'a str {
        base
    }
    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)>;
    fn body(&self, model: &ModelConfig, request: &Request, max_tokens: u32) -> Value;
    /// Puts the events of one streamed reply together.
    fn assemble(&self, events: Vec<Value>) -> Result<Turn, Failure>;
    /// The events that a reply which came whole would have been streamed as.
    fn events(&self, whole: Value) -> Vec<Value>;
    /// The field of a request that limits its reply.
    fn limit_field<'a>(&self, model: &'a ModelConfig) -> &'a str;
    /// Sets what another program's request must hold, whatever it asked for.
    fn pin(&self, _body: &mut Value) {}
    /// The headers of such a request that say which form of the API its body has.
    fn form_headers(&self) -> &'static [&'static str] {
        &[]
    }
}

pub struct Request<'a> {
    pub system: &'a str,
    pub tools: &'a [ToolSpec],
    /// Only ever appended to: caches match on a prefix, and thinking blocks are bound to what came before them.
    pub messages: &'a [Message],
    pub counted: Counted,
}

/// The start of a conversation whose size the provider has already reported.
#[derive(Clone, Copy, Default)]
pub struct Counted {
    pub messages: usize,
    pub tokens: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

#[derive(Clone, Debug, Serialize)]
pub enum Message {
    User(String),
    /// Left out when a request's size is taken, since an image's cost does not follow from its bytes.
    Images(#[serde(skip_serializing)] Arc<[Image]>),
    /// A `Turn::raw`.
    Assistant(Value),
    Results(Vec<ToolResult>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// As the model wrote them, which need not be valid JSON.
    pub arguments: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolResult {
    pub call_id: String,
    pub text: String,
    pub is_error: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Turn {
    /// The reply in the provider's own form, unknown fields included, to be sent back as it came.
    pub raw: Value,
    pub text: String,
    pub calls: Vec<ToolCall>,
    pub stop: StopReason,
    pub usage: Option<Usage>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    ToolUse,
    EndTurn,
    /// The provider wants the turn sent back so that it can go on.
    Pause,
    /// Incomplete or malformed. Its tool calls must not run.
    CutOff,
    ContextFull,
    Refusal,
    Unknown(String),
}

impl StopReason {
    /// For a reply that is complete. Some servers say "stop" with tool calls, or "tool_calls" with none.
    fn complete(calls: &[ToolCall]) -> Self {
        if calls.is_empty() { Self::EndTurn } else { Self::ToolUse }
    }
}

/// Token counts that do not overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub output: u64,
}

impl Usage {
    pub fn total(&self) -> u64 {
        [self.input, self.cache_read, self.cache_write, self.output].into_iter().fold(0, u64::saturating_add)
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            input: self.input.saturating_add(other.input),
            cache_read: self.cache_read.saturating_add(other.cache_read),
            cache_write: self.cache_write.saturating_add(other.cache_write),
            output: self.output.saturating_add(other.output),
        }
    }

    fn cost(&self, price: &Price) -> Usd {
        let parts = [
            (self.input, price.input),
            (self.cache_read, price.cache_read()),
            (self.cache_write, price.cache_write()),
            (self.output, price.output),
        ];
        Usd { micros: parts.iter().map(|&(tokens, rate)| tokens as f64 * rate).sum::<f64>().round() as i64 }
    }

    /// OpenAI counts cached tokens as part of the input.
    fn from_openai(usage: &Value, input: &str, output: &str) -> Option<Self> {
        let detail = |name| usage[format!("{input}_details")][name].as_u64().unwrap_or(0);
        let (cache_read, cache_write) = (detail("cached_tokens"), detail("cache_write_tokens"));
        let input = usage[input].as_u64()?.saturating_sub(cache_read).saturating_sub(cache_write);
        Some(Self { input, cache_read, cache_write, output: usage[output].as_u64()? })
    }
}

const OPENAI_URL: &str = "https://api.openai.com/v1";

fn bearer(key: Option<&str>) -> Vec<(&'static str, String)> {
    key.map(|key| ("authorization", format!("Bearer {key}"))).into_iter().collect()
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Adds a streamed piece to a text field.
fn append(field: &mut Value, piece: &str) {
    match field {
        Value::String(text) => text.push_str(piece),
        _ => *field = piece.into(),
    }
}

/// Arguments that are safe to send back. Servers refuse a history that holds malformed ones.
fn replayable(arguments: &str) -> Value {
    serde_json::from_str(arguments).ok().filter(Value::is_object).unwrap_or_else(|| serde_json::json!({}))
}
