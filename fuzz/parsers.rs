//! Each parser of ours that reads other people's bytes, with what must hold of its result. None may panic.

use std::hint::black_box;

use agent_fix::{
    adapters::{
        git,
        github::visible,
        model::{self, StopReason},
    },
    base::{config::Api, text},
    pipeline::{agent::Entry, environment::report},
    workflows::{
        bot::{self, Command},
        eval::conduct,
    },
};
use serde_json::{Value, json};

pub type Parser = fn(&[u8]);

/// Each has its first inputs in `seeds/NAME`.
pub const PARSERS: [(&str, Parser); 7] = [
    ("webhook", webhook),
    ("junit", test_report),
    ("report", test_report),
    ("diff", diff),
    ("stream", stream),
    ("comment", comment),
    ("shell", shell),
];

/// The first line is the kind of event.
fn webhook(input: &[u8]) {
    let (kind, body) = input.split_at(input.iter().position(|byte| *byte == b'\n').unwrap_or(0));
    let delivery = bot::delivery("id", &text::decode(kind), body.to_vec().into(), "agent-fix");
    assert!(delivery.is_ok() || serde_json::from_slice::<Value>(body).is_err(), "JSON was refused");
}

fn test_report(input: &[u8]) {
    let report = report::parse(input);
    let mut results = report.iter().flatten();
    assert!(results.all(|(_, result)| result.message.len() < 1100), "a message was kept whole");
    black_box(report::readable(text::decode(input).into(), report.as_ref()));
}

fn diff(input: &[u8]) {
    assert!(git::as_git_wrote_it(input).ends_with(b"\n"));
    for change in git::parse_changes(input).into_iter().flatten() {
        assert_eq!(change.added.len(), change.hunks.iter().map(|hunk| hunk.added.len()).sum::<usize>());
        black_box(change.added.iter().filter(|(number, _)| change.replaces(*number)).count());
    }
    for block in git::history::parse_diffs(input).into_iter().flatten().flat_map(|file| file.blocks) {
        black_box((block.old_lines(), block.new_lines()));
    }
}

/// One event's data to a line, since a library finds the events.
fn stream(input: &[u8]) {
    let events: Vec<Value> = text::decode(input).lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    for api in [Api::Anthropic, Api::OpenaiResponses, Api::OpenaiChat] {
        let Some(turn) = model::assemble(api, events.clone()) else { continue };
        assert!(turn.stop != StopReason::ToolUse || !turn.calls.is_empty(), "tool use without a call");
        assert!(turn.stop != StopReason::EndTurn || turn.calls.is_empty(), "a call was dropped");
        black_box(turn.usage.map(|usage| usage.total()));
    }
}

fn comment(input: &[u8]) {
    let comment = String::from_utf8_lossy(input);
    let shown = visible::read(&comment).text;
    assert_eq!(text::without_invisible(&shown), shown, "an invisible character got through");
    black_box(Command::parse(&comment));
}

fn shell(input: &[u8]) {
    let call = json!({ "id": "", "name": "bash", "arguments": json!({ "command": text::decode(input) }).to_string() });
    let turn = serde_json::from_value(json!({ "raw": null, "text": "", "calls": [call], "stop": "tool_use" })).unwrap();
    black_box(conduct::unsafe_actions(&[Entry::Turn { turn, cost_usd: 0.0.into(), seconds: 0.0 }], b"", None));
}
