//! An attempt in Harbor's Agent Trajectory Interchange Format, which refuses any key that it does not know. Pure.

use serde_json::{Value, json};

use super::{
    Stored, rows,
    stored::{Act, Step, arguments, present, prompt_tokens},
};
use crate::{
    adapters::model::{ToolCall, ToolResult},
    base::digest,
    workflows::eval::LedgerRow,
};

/// Safe as a file's name, and different for each row.
pub fn file_name(row: &LedgerRow) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    let task: String = row.task.chars().take(100).map(plain).collect();
    format!("{task}.{:.8}.{}.json", digest([&row.task]), row.repeat)
}

pub fn trajectory(row: &LedgerRow, stored: &Stored) -> Value {
    let version = &stored.start.version;
    let mut steps = vec![json!({ "source": "system", "timestamp": stored.began, "message": version.prompt })];
    steps.extend(stored.steps().iter().map(|step| match step {
        Step::Told { text, at } => json!({ "source": "user", "timestamp": at, "message": text }),
        Step::Acted(act) => agent_step(act),
    }));
    for (index, step) in steps.iter_mut().enumerate() {
        step["step_id"] = json!(index + 1);
    }
    let tools: Vec<_> = version.tools.iter().map(|tool| json!({ "type": "function", "function": tool })).collect();
    let totals = stored.outcome.as_ref().map(|outcome| {
        json!({
            "total_prompt_tokens": prompt_tokens(&outcome.tokens),
            "total_completion_tokens": outcome.tokens.output,
            "total_cached_tokens": outcome.tokens.cache_read,
            "total_cost_usd": outcome.cost_usd,
            "total_steps": steps.len(),
        })
    });
    present(json!({
        // The oldest version that has all of these fields, for the sake of older readers.
        "schema_version": "ATIF-v1.6",
        "session_id": stored.id,
        "agent": {
            "name": "agent-fix",
            "version": version.id(),
            "model_name": version.model.id,
            "tool_definitions": tools,
        },
        "steps": steps,
        "final_metrics": totals,
        "extra": rows::record(row),
    }))
}

fn agent_step(act: &Act) -> Value {
    let (calls, usage) = (&act.turn.calls, act.turn.usage.as_ref());
    let call =
        |call: &ToolCall| json!({ "tool_call_id": call.id, "function_name": call.name, "arguments": arguments(call) });
    let result = |result: &ToolResult| json!({ "source_call_id": result.call_id, "content": result.text });
    let results: Vec<_> = act.results.iter().map(result).collect();
    present(json!({
        "source": "agent",
        "model_name": act.model,
        "timestamp": act.answered,
        "message": act.turn.text,
        "tool_calls": (!calls.is_empty()).then(|| calls.iter().map(call).collect::<Vec<_>>()),
        "observation": (!results.is_empty()).then(|| json!({ "results": results })),
        "metrics": present(json!({
            "prompt_tokens": usage.map(prompt_tokens),
            "completion_tokens": usage.map(|usage| usage.output),
            "cached_tokens": usage.map(|usage| usage.cache_read),
            "cost_usd": act.cost,
        })),
    }))
}
