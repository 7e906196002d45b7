//! Anthropic's Messages API.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{Dialect, Failure, Message, Request, StopReason, ToolCall, Turn, Usage, append, items, replayable, string};
use crate::base::{Image, config::ModelConfig};

pub struct Anthropic;

impl Dialect for Anthropic {
    fn default_url(&self) -> &'static str {
        "https://api.anthropic.com"
    }

    fn path(&self) -> &'static str {
        "v1/messages"
    }

    fn root<'a>(&self, base: &'a str) -> &'a str {
        base.trim_end_matches("/v1")
    }

    fn form_headers(&self) -> &'static [&'static str] {
        &["anthropic-version", "anthropic-beta"]
    }

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        // The older version, because gateways and local servers speak it too.
        [("anthropic-version", "2023-06-01".into())]
            .into_iter()
            .chain(key.map(|key| ("x-api-key", key.into())))
            .collect()
    }

    fn body(&self, model: &ModelConfig, request: &Request, max_tokens: u32) -> Value {
        let cached = json!({ "type": "ephemeral" });
        let mut body = json!({
            "model": model.id,
            "max_tokens": max_tokens,
            "stream": true,
            // One cache entry serves every attempt of a version; the other follows the end of the conversation.
            "system": [{ "type": "text", "text": request.system, "cache_control": cached }],
        });
        if !request.tools.is_empty() {
            let tools = request.tools.iter();
            body["tools"] = tools
                .map(|tool| json!({ "name": tool.name, "description": tool.description, "input_schema": tool.parameters }))
                .collect();
            body["cache_control"] = cached;
        }
        body["messages"] = request.messages.iter().filter_map(message).collect();
        body
    }

    fn limit_field<'a>(&self, _: &'a ModelConfig) -> &'a str {
        "max_tokens"
    }

    fn events(&self, whole: Value) -> Vec<Value> {
        if !whole["stop_reason"].is_string() {
            return vec![whole];
        }
        let blocks = items(&whole["content"]).iter().enumerate();
        let blocks = blocks
            .map(|(index, block)| json!({ "type": "content_block_start", "index": index, "content_block": block }));
        let ending = json!({ "type": "message_delta", "delta": { "stop_reason": whole["stop_reason"] }, "usage": whole["usage"] });
        blocks.chain([ending, json!({ "type": "message_stop" })]).collect()
    }

    fn assemble(&self, events: Vec<Value>) -> Result<Turn, Failure> {
        let mut blocks = BTreeMap::<u64, (Map<String, Value>, String)>::new();
        let (mut usage, mut compactions, mut reason, mut ended) = (None, vec![], String::new(), false);
        for event in events {
            let index = event["index"].as_u64().unwrap_or(0);
            match string(&event["type"]) {
                "message_start" => count(&mut usage, &event["message"]["usage"]),
                "content_block_start" => {
                    blocks.insert(
                        index,
                        (event["content_block"].as_object().cloned().unwrap_or_default(), String::new()),
                    );
                }
                "content_block_delta" => {
                    let (block, input) = blocks.entry(index).or_default();
                    input.push_str(string(&event["delta"]["partial_json"]));
                    for field in ["text", "thinking", "signature", "content", "encrypted_content"] {
                        if let Some(piece) = event["delta"][field].as_str() {
                            append(block.entry(field).or_insert(Value::Null), piece);
                        }
                    }
                }
                "message_delta" => {
                    count(&mut usage, &event["usage"]);
                    compactions = event["usage"]["iterations"].as_array().cloned().unwrap_or(compactions);
                    reason = event["delta"]["stop_reason"].as_str().map_or(reason, String::from);
                }
                "message_stop" => ended = true,
                "error" => return Err(Failure::in_stream(&event)),
                _ => {}
            }
        }
        if !ended {
            return Err(Failure::Cut);
        }

        // They are billed, and left out of the reply's own counts.
        for compaction in compactions.iter().filter(|iteration| iteration["type"] == "compaction") {
            let mut own = None;
            count(&mut own, compaction);
            usage = own.map(|own| own.plus(usage.unwrap_or_default()));
        }

        let (mut content, mut text, mut calls) = (vec![], String::new(), vec![]);
        for (block, mut arguments) in blocks.into_values() {
            let mut block = Value::Object(block);
            if arguments.is_empty() {
                arguments = block["input"].to_string();
            } else {
                block["input"] = replayable(&arguments);
            }
            match string(&block["type"]) {
                // The API refuses to take an empty text block back.
                "text" if string(&block["text"]).trim().is_empty() => continue,
                "text" => text.push_str(string(&block["text"])),
                "tool_use" => {
                    calls.push(ToolCall {
                        id: string(&block["id"]).into(),
                        name: string(&block["name"]).into(),
                        arguments,
                    });
                }
                _ => {}
            }
            content.push(block);
        }
        let stop = match &reason[..] {
            "tool_use" | "end_turn" | "stop_sequence" => StopReason::complete(&calls),
            "pause_turn" | "compaction" => StopReason::Pause,
            "max_tokens" | "server_timeout" | "schema_enforcement_failed" => StopReason::CutOff,
            "model_context_window_exceeded" => StopReason::ContextFull,
            "refusal" => StopReason::Refusal,
            _ => StopReason::Unknown(reason),
        };
        Ok(Turn { raw: content.into(), text, calls, stop, usage })
    }
}

fn message(message: &Message) -> Option<Value> {
    let (role, content) = match message {
        Message::User(text) => ("user", json!([{ "type": "text", "text": text }])),
        Message::Images(images) => {
            let source =
                |image: &Image| json!({ "type": "base64", "media_type": image.media_type, "data": image.base64 });
            ("user", images.iter().map(|image| json!({ "type": "image", "source": source(image) })).collect())
        }
        Message::Assistant(blocks) if items(blocks).is_empty() => return None,
        Message::Assistant(blocks) => ("assistant", blocks.clone()),
        Message::Results(results) => {
            let blocks = results.iter().map(|result| {
                json!({ "type": "tool_result", "tool_use_id": result.call_id, "content": result.text, "is_error": result.is_error })
            });
            ("user", blocks.collect())
        }
    };
    Some(json!({ "role": role, "content": content }))
}

/// Counts are cumulative, and a later event may leave some out.
fn count(usage: &mut Option<Usage>, reported: &Value) {
    if reported.is_object() {
        let usage = usage.get_or_insert_default();
        for (field, name) in [
            (&mut usage.input, "input_tokens"),
            (&mut usage.cache_read, "cache_read_input_tokens"),
            (&mut usage.cache_write, "cache_creation_input_tokens"),
            (&mut usage.output, "output_tokens"),
        ] {
            *field = reported[name].as_u64().unwrap_or(*field);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn events(stop_reason: &str) -> Vec<Value> {
        let delta = |index: u8, delta: Value| json!({ "type": "content_block_delta", "index": index, "delta": delta });
        let start =
            |index: u8, block: Value| json!({ "type": "content_block_start", "index": index, "content_block": block });
        vec![
            json!({ "type": "message_start", "message": { "usage": { "input_tokens": 5, "cache_read_input_tokens": 70, "output_tokens": 1 } } }),
            start(0, json!({ "type": "thinking", "thinking": "", "signature": "" })),
            delta(0, json!({ "type": "signature_delta", "signature": "sealed" })),
            json!({ "type": "ping" }),
            start(1, json!({ "type": "redacted_thinking", "data": "opaque" })),
            start(2, json!({ "type": "tool_use", "id": "t1", "name": "bash", "input": {} })),
            delta(2, json!({ "type": "input_json_delta", "partial_json": "{\"comm" })),
            delta(2, json!({ "type": "input_json_delta", "partial_json": "and\":\"ls\"}" })),
            json!({ "type": "message_delta", "delta": { "stop_reason": stop_reason }, "usage": { "input_tokens": null, "output_tokens": 9 } }),
            json!({ "type": "message_stop" }),
        ]
    }

    #[test]
    fn thinking_is_kept_whole_and_usage_is_cumulative() {
        let turn = Anthropic.assemble(events("tool_use")).unwrap();
        let expected = json!([
            { "type": "thinking", "thinking": "", "signature": "sealed" },
            { "type": "redacted_thinking", "data": "opaque" },
            { "type": "tool_use", "id": "t1", "name": "bash", "input": { "command": "ls" } },
        ]);
        assert_eq!(turn.raw, expected);
        assert_eq!(turn.usage, Some(Usage { input: 5, cache_read: 70, cache_write: 0, output: 9 }));
    }

    #[test]
    fn a_compaction_is_paid_for() {
        let mut events = events("tool_use");
        events[8]["usage"]["iterations"] = json!([
            { "type": "compaction", "input_tokens": 1000, "output_tokens": 100 },
            { "type": "message", "input_tokens": 5, "output_tokens": 9 },
        ]);
        let usage = Anthropic.assemble(events).unwrap().usage;
        assert_eq!(usage, Some(Usage { input: 1005, cache_read: 70, cache_write: 0, output: 109 }));
    }

    #[test]
    fn each_stop_reason_keeps_its_meaning() {
        for (reason, expected) in [
            ("tool_use", StopReason::ToolUse),
            ("pause_turn", StopReason::Pause),
            ("max_tokens", StopReason::CutOff),
            ("schema_enforcement_failed", StopReason::CutOff),
            ("model_context_window_exceeded", StopReason::ContextFull),
            ("refusal", StopReason::Refusal),
            ("novel", StopReason::Unknown("novel".into())),
        ] {
            assert_eq!(Anthropic.assemble(events(reason)).unwrap().stop, expected);
        }
    }
}
