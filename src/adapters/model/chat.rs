//! Chat Completions, as OpenAI-compatible servers speak it. They cache prompts without being asked.

use serde_json::{Map, Value, json};

use super::{
    Dialect, Failure, Message, OPENAI_URL, Request, StopReason, ToolCall, Turn, Usage, append, bearer, items,
    replayable, string,
};
use crate::base::{config::ModelConfig, random_id};

/// Fields that servers send whole, and may repeat in every chunk.
const WHOLE_FIELDS: &[&str] = &["role", "id", "type", "name"];

pub struct Chat;

impl Dialect for Chat {
    fn default_url(&self) -> &'static str {
        OPENAI_URL
    }

    fn path(&self) -> &'static str {
        "chat/completions"
    }

    fn pin(&self, body: &mut Value) {
        if body["stream"] == true {
            body["stream_options"] = json!({ "include_usage": true });
        }
    }

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        bearer(key)
    }

    fn body(&self, model: &ModelConfig, request: &Request, max_tokens: u32) -> Value {
        let mut body = json!({ "model": model.id, "stream": true, "stream_options": { "include_usage": true } });
        body[self.limit_field(model)] = max_tokens.into();
        if !request.tools.is_empty() {
            body["tools"] = request.tools.iter().map(|tool| json!({ "type": "function", "function": tool })).collect();
        }
        let system = json!({ "role": "system", "content": request.system });
        body["messages"] = [system].into_iter().chain(request.messages.iter().flat_map(messages)).collect();
        body
    }

    fn limit_field<'a>(&self, model: &'a ModelConfig) -> &'a str {
        let on_openai = model.base_url.as_ref().is_none_or(|url| url.as_str().starts_with(OPENAI_URL));
        model.max_tokens_field.as_deref().unwrap_or(if on_openai { "max_completion_tokens" } else { "max_tokens" })
    }

    fn events(&self, whole: Value) -> Vec<Value> {
        let choice = &whole["choices"][0];
        let choice = json!({ "delta": choice["message"], "finish_reason": choice["finish_reason"] });
        vec![json!({ "choices": [choice], "usage": whole["usage"], "error": whole["error"] })]
    }

    fn assemble(&self, events: Vec<Value>) -> Result<Turn, Failure> {
        let mut message = json!({ "role": "assistant", "content": "" });
        let (mut raw_calls, mut reason, mut usage) = (vec![], None, None);
        for event in &events {
            if !event["error"].is_null() || event["choices"][0]["finish_reason"] == "error" {
                return Err(Failure::in_stream(event));
            }
            usage = Usage::from_openai(&event["usage"], "prompt_tokens", "completion_tokens").or(usage);
            reason = event["choices"][0]["finish_reason"].as_str().filter(|reason| !reason.is_empty()).or(reason);
            let mut delta = event["choices"][0]["delta"].as_object().cloned().unwrap_or_default();
            for piece in items(&delta.shift_remove("tool_calls").unwrap_or_default()) {
                add_call_piece(&mut raw_calls, piece);
            }
            merge(&mut message, &delta);
        }
        let reason = reason.ok_or(Failure::Cut)?;

        let (raw_calls, calls): (Vec<_>, Vec<_>) = raw_calls.into_iter().map(|(_, call)| finish_call(call)).unzip();
        if !raw_calls.is_empty() {
            message["tool_calls"] = raw_calls.into();
        }
        let stop = match reason {
            _ if !string(&message["refusal"]).is_empty() => StopReason::Refusal,
            "stop" | "tool_calls" | "function_call" => StopReason::complete(&calls),
            "length" => StopReason::CutOff,
            "content_filter" => StopReason::Refusal,
            other => StopReason::Unknown(other.into()),
        };
        Ok(Turn { text: string(&message["content"]).into(), raw: message, calls, stop, usage })
    }
}

fn messages(message: &Message) -> Vec<Value> {
    match message {
        Message::User(text) => vec![json!({ "role": "user", "content": text })],
        Message::Images(images) => {
            let parts = images.iter().map(|image| json!({ "type": "image_url", "image_url": { "url": image.url() } }));
            vec![json!({ "role": "user", "content": parts.collect::<Value>() })]
        }
        Message::Assistant(raw) => vec![raw.clone()],
        Message::Results(results) => results
            .iter()
            .map(|result| json!({ "role": "tool", "tool_call_id": result.call_id, "content": result.text }))
            .collect(),
    }
}

/// A piece continues the last call with its index, unless it brings a new id: Gemini sends no index.
fn add_call_piece(calls: &mut Vec<(Option<Value>, Value)>, piece: &Value) {
    let mut piece = piece.as_object().cloned().unwrap_or_default();
    let index = piece.shift_remove("index");
    let id = piece.get("id").map_or("", string);
    match calls.iter_mut().rfind(|(known, call)| *known == index && (id.is_empty() || call["id"] == id)) {
        Some((_, call)) => merge(call, &piece),
        None => calls.push((index, piece.into())),
    }
}

fn finish_call(mut call: Value) -> (Value, ToolCall) {
    if string(&call["id"]).is_empty() {
        call["id"] = format!("call_{}", random_id()).into();
    }
    let name = string(&call["function"]["name"]).to_owned();
    let arguments = match &call["function"]["arguments"] {
        Value::String(text) => text.clone(),
        parsed => parsed.to_string(),
    };
    call["type"] = "function".into();
    call["function"] = json!({ "name": name, "arguments": replayable(&arguments).to_string() });
    let id = string(&call["id"]).to_owned();
    (call, ToolCall { id, name, arguments })
}

/// Folds a delta in, whatever its fields: some providers need their own sent back.
fn merge(into: &mut Value, delta: &Map<String, Value>) {
    for (name, piece) in delta.iter().filter(|(_, piece)| !piece.is_null()) {
        match (&mut into[name], piece) {
            (Value::String(known), _) if WHOLE_FIELDS.contains(&&name[..]) && !known.is_empty() => {}
            (field, Value::String(piece)) => append(field, piece),
            (Value::Array(known), Value::Array(more)) => known.extend_from_slice(more),
            (field @ Value::Object(_), Value::Object(more)) => merge(field, more),
            (field, _) => *field = piece.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assemble(pieces: &[Value]) -> Turn {
        let chunks = pieces
            .iter()
            .map(|piece| json!({ "choices": [{ "delta": { "role": "assistant", "tool_calls": [piece] } }] }));
        Chat.assemble(chunks.chain([json!({ "choices": [{ "delta": {}, "finish_reason": "stop" }] })]).collect())
            .unwrap()
    }

    #[test]
    fn interleaved_calls_are_joined_by_index() {
        let turn = assemble(&[
            json!({ "index": 0, "id": "a", "function": { "name": "bash", "arguments": "{\"x\"" } }),
            json!({ "index": 1, "id": "b", "function": { "name": "view", "arguments": "{}" } }),
            json!({ "index": 0, "function": { "arguments": ":1}" } }),
        ]);
        let calls: Vec<_> = turn.calls.iter().map(|call| (&call.name[..], &call.arguments[..])).collect();
        assert_eq!((calls, &turn.stop), (vec![("bash", "{\"x\":1}"), ("view", "{}")], &StopReason::ToolUse));
        assert_eq!(turn.raw["role"], "assistant");
    }

    #[test]
    fn calls_without_an_index_stay_apart_and_keep_their_signature() {
        let signed = json!({ "google": { "thought_signature": "sealed" } });
        let turn = assemble(&[
            json!({ "id": "a", "function": { "name": "bash", "arguments": "{}" }, "extra_content": signed }),
            json!({ "id": "b", "function": { "name": "bash", "arguments": "{oops" } }),
        ]);
        assert_eq!(turn.raw["tool_calls"][0]["extra_content"], signed);
        assert_eq!(
            (&turn.calls[1].arguments[..], &turn.raw["tool_calls"][1]["function"]["arguments"]),
            ("{oops", &json!("{}"))
        );
    }
}
