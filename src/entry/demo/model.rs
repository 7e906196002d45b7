//! A model server that plays back a recording, in the streams of all three APIs.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use anyhow::Result;
use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, StatusCode, Uri},
    middleware,
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Local, Tripwire};
use crate::base::Usd;

/// For a million tokens of input, and of output. They are a hosted model's, so that costs have something to show.
const PRICES: [i64; 2] = [2, 10];

/// Is told of each request that a provider would bill, with its cost.
pub type Meter = Box<dyn FnMut(&str, Usd) + Send>;

#[derive(Clone, Debug, Deserialize)]
pub struct Recording {
    /// One reply per turn of the conversation. The last is repeated.
    pub agent: Vec<Reply>,
    /// In its place when the task holds these words. Those that come last in it win, since a round's request does.
    #[serde(default)]
    pub agent_on: Vec<(String, Vec<Reply>)>,
    pub judge: Reply,
    /// In its place when the request holds these words.
    #[serde(default)]
    pub judge_on: Vec<(String, Reply)>,
    pub explanation_check: Reply,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Reply {
    pub text: String,
    pub calls: Vec<Call>,
    /// In the API's own words, when not the usual one.
    pub stop_reason: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Call {
    pub name: String,
    pub arguments: Value,
}

/// Something to serve in place of the recording's next reply.
#[derive(Clone)]
pub enum Mishap {
    Error { status: u16, retry_after: Option<&'static str>, body: &'static str },
    CutStream,
    Instead(Reply),
}

pub struct Playback {
    pub recording: Recording,
    pub mishaps: VecDeque<Mishap>,
    /// Every request so far, unless a benchmark has set this to `None`.
    pub requests: Option<Vec<(HeaderMap, Value)>>,
    pub meter: Option<Meter>,
    /// How long each answer takes.
    pub delay: Duration,
}

pub struct RecordedModel {
    pub tripwire: Tripwire,
    playback: Arc<Mutex<Playback>>,
    server: Local,
}

impl Recording {
    /// What a real model replied when it was given the sample's issue, and when it reviewed the patch.
    pub fn sample() -> Self {
        serde_json::from_str(include_str!("recording.json")).expect("a valid recording")
    }

    fn reply(&self, request: &Value, turn: usize) -> Option<&Reply> {
        let is_judges = request["tools"][0].is_null();
        let text = if is_judges || !self.agent_on.is_empty() { request.to_string() } else { String::new() };
        if is_judges {
            let cued = self.judge_on.iter().find(|(words, _)| text.contains(words)).map(|(_, reply)| reply);
            return Some(if text.contains("<explanation-") {
                &self.explanation_check
            } else {
                cued.unwrap_or(&self.judge)
            });
        }
        let task = text.split(r#""role":"assistant""#).next()?;
        let cued = self.agent_on.iter().filter_map(|(words, replies)| Some((task.rfind(words)?, replies)));
        let replies = cued.max_by_key(|(place, _)| *place).map_or(&self.agent, |(_, replies)| replies);
        replies.get(turn).or(replies.last())
    }
}

impl RecordedModel {
    pub async fn start(recording: Recording) -> Result<Self> {
        let playback = Playback {
            recording,
            mishaps: VecDeque::new(),
            requests: Some(vec![]),
            meter: None,
            delay: Duration::ZERO,
        };
        let playback = Arc::new(Mutex::new(playback));
        let tripwire = Tripwire::default();
        let router = Router::new().fallback(answer).with_state(playback.clone()).layer(DefaultBodyLimit::disable());
        let router = router.layer(middleware::from_fn_with_state(tripwire.clone(), Tripwire::watch));
        Ok(Self { tripwire, playback, server: Local::serve(router).await? })
    }

    pub fn playback(&self) -> MutexGuard<'_, Playback> {
        self.playback.lock().expect("no holder panics")
    }

    /// An agent file for this model.
    pub fn agent_file(&self, api: &str) -> String {
        let (url, [input, output]) = (&self.server.url, PRICES);
        format!(
            "name = 'recorded'\n[model]\napi = '{api}'\nid = 'recorded'\nbase_url = '{url}/v1'\nprice = {{ input = {input}.0, output = {output}.0 }}\n"
        )
    }
}

async fn answer(
    State(playback): State<Arc<Mutex<Playback>>>,
    uri: Uri,
    headers: HeaderMap,
    body: axum::body::Bytes,
) -> Response {
    let Ok(Json(request)) = Json::<Value>::from_bytes(&body) else { return StatusCode::BAD_REQUEST.into_response() };
    let history = request["messages"].as_array().or(request["input"].as_array());
    let turn = history.into_iter().flatten().filter(|message| message["role"] == "assistant").count();
    let delay = playback.lock().expect("no holder panics").delay;
    if !delay.is_zero() {
        tokio::time::sleep(delay).await;
    }
    let mut playback = playback.lock().expect("no holder panics");
    let mut reply = playback.recording.reply(&request, turn).cloned().unwrap_or_default();
    let mishap = playback.mishaps.pop_front();
    playback.requests.iter_mut().for_each(|requests| requests.push((headers.clone(), request.clone())));

    match &mishap {
        Some(Mishap::Error { status, retry_after, body }) => {
            let status = StatusCode::from_u16(*status).expect("a valid status");
            return (status, retry_after.map(|seconds| [("retry-after", seconds)]), *body).into_response();
        }
        Some(Mishap::Instead(other)) => reply = other.clone(),
        _ => {}
    }
    // About four bytes make a token.
    let written = reply.text.len() + reply.calls.iter().map(|call| call.arguments.to_string().len()).sum::<usize>();
    let tokens = [body.len() / 4, written / 4];
    if let Some(meter) = &mut playback.meter {
        let micros = tokens.iter().zip(PRICES).map(|(tokens, price)| *tokens as i64 * price).sum();
        meter(&String::from_utf8_lossy(&body), Usd { micros });
    }
    let mut events = match uri.path() {
        "/v1/messages" => anthropic(&reply, turn, tokens),
        "/v1/responses" => responses(&reply, turn, tokens),
        "/v1/chat/completions" => chat(&reply, turn, tokens),
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    if request["stream"] != true {
        return Json(whole(uri.path(), &reply, turn, events)).into_response();
    }
    if let Some(Mishap::CutStream) = mishap {
        events.truncate(events.len() / 2);
    }
    let event = |data: Value| match (data["type"].as_str(), data.as_str()) {
        (Some(kind), _) => format!("event: {kind}\ndata: {data}\n\n"),
        (None, text) => format!("data: {}\n\n", text.map_or_else(|| data.to_string(), String::from)),
    };
    ([("content-type", "text/event-stream")], events.into_iter().map(event).collect::<String>()).into_response()
}

impl Reply {
    fn reason<'a>(&'a self, with_calls: &'a str, without: &'a str) -> &'a str {
        self.stop_reason.as_deref().unwrap_or(if self.calls.is_empty() { without } else { with_calls })
    }

    /// Each call's id, name and arguments.
    fn calls(&self, turn: usize) -> impl Iterator<Item = (String, &str, String)> {
        self.calls
            .iter()
            .enumerate()
            .map(move |(place, call)| (format!("call_{turn}_{place}"), &call.name[..], call.arguments.to_string()))
    }
}

/// The reply that these events stream, for a request that asked for no stream.
fn whole(path: &str, reply: &Reply, turn: usize, events: Vec<Value>) -> Value {
    let [.., last_but_one, last] = &events[..] else { return Value::Null };
    match path {
        "/v1/messages" => {
            let calls = reply.calls(turn).zip(&reply.calls);
            let calls = calls.map(
                |((id, name, _), call)| json!({ "type": "tool_use", "id": id, "name": name, "input": call.arguments }),
            );
            let mut message = events[0]["message"].clone();
            message["content"] = [json!({ "type": "text", "text": reply.text })].into_iter().chain(calls).collect();
            message["stop_reason"] = last_but_one["delta"]["stop_reason"].clone();
            message["usage"]["output_tokens"] = last_but_one["usage"]["output_tokens"].clone();
            message
        }
        "/v1/responses" => last["response"].clone(),
        _ => {
            let mut message = json!({ "role": "assistant", "content": reply.text });
            if !reply.calls.is_empty() {
                let call = |(id, name, arguments)| json!({ "id": id, "type": "function", "function": { "name": name, "arguments": arguments } });
                message["tool_calls"] = reply.calls(turn).map(call).collect();
            }
            let choice = json!({ "index": 0, "message": message, "finish_reason": reply.reason("tool_calls", "stop") });
            json!({ "id": "chat", "object": "chat.completion", "created": 0, "model": "recorded", "choices": [choice], "usage": last_but_one["usage"] })
        }
    }
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

fn anthropic(reply: &Reply, turn: usize, [input, output]: [usize; 2]) -> Vec<Value> {
    let text = (
        json!({ "type": "text", "text": "" }),
        halves(&reply.text).map(|text| json!({ "type": "text_delta", "text": text })),
    );
    let calls = reply.calls(turn).map(|(id, name, arguments)| {
        let deltas = halves(&arguments).map(|piece| json!({ "type": "input_json_delta", "partial_json": piece }));
        (json!({ "type": "tool_use", "id": id, "name": name, "input": {} }), deltas)
    });
    let message = json!({ "id": format!("msg_{turn}"), "type": "message", "role": "assistant", "model": "recorded", "content": [], "usage": { "input_tokens": input, "output_tokens": 1 } });
    let mut events = vec![json!({ "type": "message_start", "message": message })];
    for (index, (block, deltas)) in [text].into_iter().chain(calls).enumerate() {
        events.push(json!({ "type": "content_block_start", "index": index, "content_block": block }));
        events.extend(deltas.map(|delta| json!({ "type": "content_block_delta", "index": index, "delta": delta })));
        events.push(json!({ "type": "content_block_stop", "index": index }));
    }
    let ending = json!({ "stop_reason": reply.reason("tool_use", "end_turn") });
    events.push(json!({ "type": "message_delta", "delta": ending, "usage": { "output_tokens": output } }));
    events.push(json!({ "type": "message_stop" }));
    events
}

fn responses(reply: &Reply, turn: usize, [input, output]: [usize; 2]) -> Vec<Value> {
    let content = json!([{ "type": "output_text", "text": reply.text, "annotations": [] }]);
    let message = json!({ "type": "message", "id": format!("msg_{turn}"), "role": "assistant", "status": "completed", "content": content });
    let calls = reply.calls(turn).map(
        |(id, name, arguments)| json!({ "type": "function_call", "call_id": id, "name": name, "arguments": arguments }),
    );
    let items: Vec<_> = [message].into_iter().chain(calls).collect();
    let status = if reply.stop_reason.is_some() { "incomplete" } else { "completed" };
    let usage = json!({ "input_tokens": input, "output_tokens": output, "total_tokens": input + output });
    let response = json!({ "id": format!("resp_{turn}"), "status": status, "incomplete_details": { "reason": reply.stop_reason }, "output": items, "usage": usage });
    let done = items
        .iter()
        .enumerate()
        .map(|(index, item)| json!({ "type": "response.output_item.done", "output_index": index, "item": item }));
    let created = json!({ "type": "response.created", "response": { "status": "in_progress", "output": [] } });
    [created]
        .into_iter()
        .chain(done)
        .chain([json!({ "type": format!("response.{status}"), "response": response })])
        .collect()
}

fn chat(reply: &Reply, turn: usize, [input, output]: [usize; 2]) -> Vec<Value> {
    let mut deltas = halves(&reply.text).map(|text| json!({ "role": "assistant", "content": text })).to_vec();
    for (index, (id, name, arguments)) in reply.calls(turn).enumerate() {
        let [first, second] = halves(&arguments);
        deltas.push(json!({ "tool_calls": [{ "index": index, "id": id, "type": "function", "function": { "name": name, "arguments": first } }] }));
        deltas.push(json!({ "tool_calls": [{ "index": index, "function": { "arguments": second } }] }));
    }
    let mut events: Vec<_> =
        deltas.iter().map(|delta| json!({ "choices": [{ "index": 0, "delta": delta }] })).collect();
    events
        .push(json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": reply.reason("tool_calls", "stop") }] }));
    events.extend([
        json!({ "choices": [], "usage": { "prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output } }),
        "[DONE]".into(),
    ]);
    events
}
