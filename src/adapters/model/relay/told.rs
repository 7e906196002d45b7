//! What a request tells the model that is new, in any of the three APIs.

use serde_json::Value;

use crate::adapters::model::{ToolResult, items, string};

/// All that follows the model's last turn. An agent that uses no tools reports in plain messages, so those count too.
pub fn results(history: &[Value]) -> Vec<ToolResult> {
    let is_models = |item: &Value| item["role"] == "assistant" || string(&item["type"]).ends_with("_call");
    let Some(last) = history.iter().rposition(is_models) else { return vec![] };
    let parts = history[last + 1..].iter().flat_map(|item| match &item["content"] {
        Value::Array(parts) if item["role"] != "tool" => &parts[..],
        _ => std::slice::from_ref(item),
    });
    let result = |part: &Value| ToolResult {
        call_id: ["tool_use_id", "tool_call_id", "call_id"].iter().map(|field| string(&part[field])).collect(),
        text: text(part),
        is_error: part["is_error"] == true,
    };
    let mut results: Vec<_> = parts.map(result).collect();
    // Readers pair results with calls by their order.
    results.sort_by_key(|result| result.call_id.is_empty());
    results
}

fn text(part: &Value) -> String {
    match part {
        Value::String(text) => text.clone(),
        Value::Object(fields) => match ["text", "content", "output"].iter().find_map(|name| fields.get(*name)) {
            Some(inner) => text(inner),
            None => format!("[{}]", string(&part["type"])),
        },
        _ => items(part).iter().map(text).collect::<Vec<_>>().join("\n"),
    }
}
