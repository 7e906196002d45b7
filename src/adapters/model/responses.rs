//! OpenAI's Responses API.

use serde_json::{Value, json};

use super::{
    Dialect, Failure, Message, OPENAI_URL, Request, StopReason, ToolCall, Turn, Usage, bearer, items, replayable,
    string,
};
use crate::base::{config::ModelConfig, digest};

pub struct Responses;

impl Dialect for Responses {
    fn default_url(&self) -> &'static str {
        OPENAI_URL
    }

    fn path(&self) -> &'static str {
        "responses"
    }

    fn pin(&self, body: &mut Value) {
        body["store"] = false.into();
    }

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        bearer(key)
    }

    fn body(&self, model: &ModelConfig, request: &Request, max_tokens: u32) -> Value {
        let tools = request.tools.iter().map(|tool| {
            json!({ "type": "function", "name": tool.name, "description": tool.description, "parameters": tool.parameters, "strict": false })
        });
        let input: Vec<_> = request.messages.iter().flat_map(input_items).collect();
        let mut body = json!({
            "model": model.id,
            "max_output_tokens": max_tokens,
            "stream": true,
            // The user's code is not left with the provider, so reasoning has to travel with each request.
            "store": false,
            "include": ["reasoning.encrypted_content"],
            "prompt_cache_key": digest(input.first().map(Value::to_string)),
            "instructions": request.system,
            "tools": tools.collect::<Value>(),
        });
        body["input"] = input.into();
        body
    }

    fn limit_field<'a>(&self, _: &'a ModelConfig) -> &'a str {
        "max_output_tokens"
    }

    fn events(&self, whole: Value) -> Vec<Value> {
        let done =
            items(&whole["output"]).iter().map(|item| json!({ "type": "response.output_item.done", "item": item }));
        done.chain([json!({ "type": format!("response.{}", string(&whole["status"])), "response": whole })]).collect()
    }

    fn assemble(&self, events: Vec<Value>) -> Result<Turn, Failure> {
        let (mut output, mut response) = (vec![], None);
        for event in events {
            match string(&event["type"]) {
                "response.output_item.done" if event["item"].is_object() => output.push(event["item"].clone()),
                "response.completed" | "response.incomplete" => response = Some(event["response"].clone()),
                "response.failed" => return Err(Failure::in_stream(&event["response"])),
                "error" => return Err(Failure::in_stream(&event)),
                _ => {}
            }
        }
        let response = response.ok_or(Failure::Cut)?;

        let (mut text, mut calls, mut refused) = (String::new(), vec![], false);
        for item in &mut output {
            if item["type"] == "function_call" {
                let [id, name, arguments] =
                    ["call_id", "name", "arguments"].map(|field| string(&item[field]).to_owned());
                item["arguments"] = replayable(&arguments).to_string().into();
                calls.push(ToolCall { id, name, arguments });
            } else if let Some(kind) = string(&item["type"]).strip_suffix("_call") {
                // Of a tool that takes plain text, or one whose form the provider sets.
                let input = ["input", "action", "operation", "arguments"].iter().find_map(|field| item.get(field));
                let arguments = input.map(|input| input.as_str().map_or_else(|| input.to_string(), String::from));
                let (id, name) = (string(&item["call_id"]).into(), item["name"].as_str().unwrap_or(kind).into());
                calls.push(ToolCall { id, name, arguments: arguments.unwrap_or_default() });
            } else if item["type"] == "message" {
                text.extend(items(&item["content"]).iter().map(|part| string(&part["text"])));
                refused |= items(&item["content"]).iter().any(|part| part["type"] == "refusal");
            }
        }
        let stop = match (string(&response["status"]), string(&response["incomplete_details"]["reason"])) {
            _ if refused => StopReason::Refusal,
            ("completed", _) => StopReason::complete(&calls),
            (_, "max_output_tokens") => StopReason::CutOff,
            (_, "content_filter") => StopReason::Refusal,
            (status, reason) => StopReason::Unknown(format!("{status} {reason}")),
        };
        let usage = Usage::from_openai(&response["usage"], "input_tokens", "output_tokens");
        Ok(Turn { raw: output.into(), text, calls, stop, usage })
    }
}

fn input_items(message: &Message) -> Vec<Value> {
    match message {
        Message::User(text) => vec![json!({ "role": "user", "content": text })],
        Message::Images(images) => {
            let parts =
                images.iter().map(|image| json!({ "type": "input_image", "image_url": image.url(), "detail": "auto" }));
            vec![json!({ "role": "user", "content": parts.collect::<Value>() })]
        }
        Message::Assistant(output) => items(output).to_vec(),
        Message::Results(results) => results
            .iter()
            .map(|result| json!({ "type": "function_call_output", "call_id": result.call_id, "output": result.text }))
            .collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reasoning_is_replayed_and_cached_tokens_are_not_counted_twice() {
        let reasoning = json!({ "type": "reasoning", "id": "r", "encrypted_content": "sealed", "summary": [] });
        let usage = json!({ "input_tokens": 100, "input_tokens_details": { "cached_tokens": 60, "cache_write_tokens": 30 }, "output_tokens": 7 });
        let turn = Responses.assemble(vec![
            json!({ "type": "response.output_item.done", "item": reasoning }),
            json!({ "type": "response.incomplete", "response": { "status": "incomplete", "incomplete_details": { "reason": "max_output_tokens" }, "usage": usage } }),
        ]);
        let turn = turn.unwrap();
        assert_eq!((turn.raw, turn.stop), (json!([reasoning]), StopReason::CutOff));
        assert_eq!(turn.usage, Some(Usage { input: 10, cache_read: 60, cache_write: 30, output: 7 }));
    }
}
