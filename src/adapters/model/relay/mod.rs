//! Calls that another program wrote, made with our key and under our budget.

mod rules;
mod size;
mod told;

pub use size::Sizes;

use std::sync::{
    Mutex,
    atomic::{AtomicBool, Ordering},
};

use anyhow::Result;
use axum::body::Bytes;
use reqwest::{StatusCode, header::HeaderMap};
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;

use super::{Answer, Model, ToolResult, items};
use crate::adapters::store::{Cap, Store};

const LIMIT_FIELDS: [&str; 3] = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
/// Anthropic refuses a smaller budget for thinking.
const LEAST_THINKING_TOKENS: u32 = 1024;
/// The fields in which a message holds its parts, and a part holds others.
const NESTS: [&str; 3] = ["content", "output", "source"];

/// A request that has passed the rules.
pub struct Foreign {
    /// Without its limit on output, which each try sets.
    body: Value,
    headers: HeaderMap,
    most_output: u32,
}

/// What the provider sends, for whoever wrote the request.
pub struct Echo {
    stream: UnboundedSender<Bytes>,
    has_begun: AtomicBool,
    whole: Mutex<Option<(StatusCode, String)>>,
}

impl Echo {
    pub fn new(stream: UnboundedSender<Bytes>) -> Self {
        Self { stream, has_begun: false.into(), whole: None.into() }
    }

    /// The reply is read to its end even when nobody listens any more, since its cost is told there.
    pub(super) fn pass_on(&self, piece: &Bytes) {
        self.has_begun.store(true, Ordering::Relaxed);
        self.stream.send(piece.clone()).ok();
    }

    pub(super) fn keep(&self, status: StatusCode, body: &str) {
        *self.whole.lock().expect("no holder panics") = Some((status, body.into()));
    }

    pub fn has_begun(&self) -> bool {
        self.has_begun.load(Ordering::Relaxed)
    }

    /// Ends the stream, and gives the last reply that was not one.
    pub fn end(self) -> Option<(StatusCode, String)> {
        self.whole.into_inner().expect("no holder panics")
    }
}

impl Model {
    /// Where its API takes a call, under an address that has no path.
    pub fn route(&self) -> String {
        format!("/v1/{}", self.dialect.path().trim_start_matches("v1/"))
    }

    /// Pins the model and its settings, or says why the request may not be made.
    pub fn admit(&self, body: &[u8], headers: &HeaderMap) -> Result<Foreign, String> {
        let api = self.config.api;
        let mut fields: serde_json::Map<_, _> =
            serde_json::from_slice(body).map_err(|error| format!("the body is no JSON object: {error}"))?;
        let asked = LIMIT_FIELDS.iter().filter_map(|field| fields.shift_remove(*field)?.as_u64()).min();
        let most_output = asked.unwrap_or(u64::MAX).clamp(1, self.config.max_output_tokens.get().into()) as u32;
        // The version's own values take their place.
        fields.retain(|name, _| !self.config.extra.contains_key(name));
        let mut body = Value::Object(fields);
        rules::check(api, &body)?;

        body["model"] = self.config.id.clone().into();
        self.dialect.pin(&mut body);
        Ok(Foreign { body, headers: rules::headers(self.dialect.form_headers(), headers), most_output })
    }

    /// Like `ask`, but a reply that has begun to reach `echo` is not asked for again.
    pub async fn relay(
        &self,
        request: &Foreign,
        sizes: &mut Sizes,
        echo: &Echo,
        store: &Store,
        caps: &[Cap],
    ) -> Result<Answer> {
        let size = sizes.measure(&request.body);
        let send = |max_tokens| {
            let body = request.limited_to(self.dialect.limit_field(&self.config), max_tokens);
            self.exchange(body, request.headers.clone(), Some(echo))
        };
        let answer = self.pay((size.most_tokens, request.most_output), send, || echo.has_begun(), store, caps).await?;
        if let Answer::Given(paid) = &answer
            && let Some(usage) = paid.turn.usage
        {
            sizes.learn(size, usage.total().saturating_sub(usage.output));
        }
        Ok(answer)
    }
}

impl Foreign {
    /// What the model is told in answer to its last turn. The history before that has been seen already.
    pub fn results(&self) -> Vec<ToolResult> {
        told::results(history(&self.body))
    }

    fn limited_to(&self, field: &str, max_tokens: u32) -> Value {
        let mut body = self.body.clone();
        body[field] = max_tokens.into();
        // A budget for thinking must lie below the limit.
        if body["thinking"]["budget_tokens"].as_u64().is_some_and(|budget| budget >= max_tokens.into()) {
            body["thinking"]["budget_tokens"] = (max_tokens / 2).max(LEAST_THINKING_TOKENS).into();
            if max_tokens <= LEAST_THINKING_TOKENS {
                body["thinking"] = json!({ "type": "disabled" });
            }
        }
        body
    }
}

fn history(body: &Value) -> &[Value] {
    items(body.get("messages").unwrap_or(&body["input"]))
}
