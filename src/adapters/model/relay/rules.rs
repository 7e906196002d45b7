//! What another program may ask of a provider: one reply, paid for by its tokens, from what the request itself holds.
//!
//! Each list names what is allowed, so whatever a provider adds later is refused until it has been looked at.

use reqwest::header::{HeaderMap, HeaderValue};
use serde_json::Value;

use super::NESTS;
use crate::{
    adapters::model::{items, string},
    base::{config::Api, text},
};

const FIELDS: &str = "model stream tools tool_choice temperature top_p top_k metadata";
const ANTHROPIC_FIELDS: &str =
    "messages system stop_sequences thinking output_config output_format cache_control diagnostics";
const OPENAI_FIELDS: &str = "parallel_tool_calls prompt_cache_key prompt_cache_retention safety_identifier user \
    stream_options top_logprobs";
const CHAT_FIELDS: &str = "messages stop seed frequency_penalty presence_penalty logit_bias logprobs reasoning_effort \
    response_format verbosity functions function_call";
const RESPONSES_FIELDS: &str = "input instructions include text truncation client_metadata";

/// The kinds of tool that the caller runs, not the provider.
const TOOLS: &str = "function custom namespace local_shell apply_patch";
/// Likewise, with a date after them.
const DATED_TOOLS: [&str; 3] = ["bash_", "text_editor_", "memory_"];

/// The kinds of message and part that name nothing for the provider to fetch, and whose tokens their bytes bound.
const PARTS: &str = "message text input_text output_text refusal content search_result document image \
    thinking redacted_thinking reasoning reasoning_text tool_use tool_result tool_reference tool_addition tool_removal \
    function_call function_call_output custom_tool_call custom_tool_call_output local_shell_call local_shell_call_output \
    apply_patch_call apply_patch_call_output tool_search_call tool_search_output additional_tools";

type Checked = Result<(), String>;

fn among(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

fn require(holds: bool, what: &str, name: &str) -> Checked {
    let why = "it could spend outside the price of tokens, store data, or reach the network";
    if holds { Ok(()) } else { Err(format!("{what} `{}` is not allowed: {why}", text::headline(name, 80))) }
}

pub fn check(api: Api, body: &Value) -> Checked {
    for (name, value) in body.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
        require(is_allowed(api, name, value), "this use of the field", name)?;
    }
    check_carried(body)?;
    ["system", "instructions", "messages", "input"].iter().try_for_each(|field| check_parts(&body[field]))
}

fn is_allowed(api: Api, name: &str, value: &Value) -> bool {
    match (api, name) {
        (_, "service_tier") => among("auto default flex standard_only", string(value)),
        (_, "store" | "background") => value == false,
        (_, "n") => value == 1,
        (_, "stream") => value.is_boolean(),
        (_, "speed") => value == "standard",
        // Compaction is a further run of the model, which the reply's counts leave out.
        (Api::Anthropic, "context_management") => {
            items(&value["edits"]).iter().all(|edit| string(&edit["type"]).starts_with("clear_"))
        }
        (Api::OpenaiResponses, "reasoning") => {
            value["mode"].as_str().is_none_or(|mode| mode == "standard") && value["experimental"].is_null()
        }
        (Api::Anthropic, _) => [FIELDS, ANTHROPIC_FIELDS].iter().any(|list| among(list, name)),
        (Api::OpenaiChat, _) => [FIELDS, OPENAI_FIELDS, CHAT_FIELDS].iter().any(|list| among(list, name)),
        (Api::OpenaiResponses, _) => [FIELDS, OPENAI_FIELDS, RESPONSES_FIELDS].iter().any(|list| among(list, name)),
    }
}

/// A request, a message and a tool may each bring tools, and a mark for the cache.
fn check_carried(holder: &Value) -> Checked {
    let lifetime = holder["cache_control"]["ttl"].as_str().unwrap_or("5m");
    require(lifetime == "5m", "the cache lifetime", lifetime)?;
    items(&holder["tools"]).iter().chain(holder["tool"].get("definition")).try_for_each(|tool| {
        let kind = tool["type"].as_str().unwrap_or("custom");
        let is_callers = among(TOOLS, kind)
            || DATED_TOOLS.iter().any(|start| kind.starts_with(start))
            || (kind == "tool_search" && tool["execution"] == "client");
        require(is_callers, "the tool", kind).and_then(|()| check_carried(tool))
    })
}

fn check_parts(part: &Value) -> Checked {
    if !part.is_object() {
        return items(part).iter().try_for_each(check_parts);
    }
    let kind = part["type"].as_str().unwrap_or(if part["role"].is_string() { "message" } else { "item_reference" });
    let is_allowed = match kind {
        "base64" => string(&part["media_type"]).starts_with("image/"),
        "image_url" | "input_image" => {
            let url = &part["image_url"];
            string(url.get("url").unwrap_or(url)).starts_with("data:image/") && part["file_id"].is_null()
        }
        // Some compatible servers take a part with an address for media, whatever its type.
        _ => among(PARTS, kind) && part.as_object().into_iter().flatten().all(|(name, _)| !name.ends_with("_url")),
    };
    require(is_allowed, "this content of the type", kind)?;
    check_carried(part)?;
    NESTS.iter().try_for_each(|field| check_parts(&part[field]))
}

/// A longer context is dearer, so its switch is left out.
pub fn headers(names: &[&'static str], given: &HeaderMap) -> HeaderMap {
    let mut kept = HeaderMap::new();
    for &name in names {
        let values =
            given.get_all(name).iter().filter_map(|value| value.to_str().ok()).flat_map(|list| list.split(','));
        let values: Vec<_> = values.map(str::trim).filter(|value| !value.starts_with("context-1m")).collect();
        if let (false, Ok(value)) = (values.is_empty(), HeaderValue::try_from(values.join(","))) {
            kept.insert(name, value);
        }
    }
    kept
}
