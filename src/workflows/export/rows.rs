//! A ledger's rows as `eval import` reads them, and as SWE-bench's predictions. Pure.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::{Stored, stored::present};
use crate::{
    base::sheet,
    pipeline::agent::Stop,
    workflows::{
        dataset::Resolution,
        eval::{Experiment, LedgerRow},
    },
};

pub fn record(row: &LedgerRow) -> Value {
    present(Value::Object(columns(row)))
}

fn columns(row: &LedgerRow) -> Map<String, Value> {
    let facts = row.attempt.as_ref();
    let choice = facts.and_then(|facts| facts.choice.as_ref());
    let text = |text: &str| json!(Some(text).filter(|text| !text.is_empty()));
    let columns = [
        ("task", json!(row.task)),
        ("outcome", json!(row.grading.outcome)),
        ("repeat", json!(row.repeat)),
        ("repo", text(&row.repository)),
        ("cost_usd", json!(row.cost_usd)),
        ("seconds", json!(row.seconds)),
        ("category", json!(row.category)),
        ("split", json!(row.split)),
        ("reason", text(&row.grading.reason)),
        ("task_hash", text(&row.task_hash)),
        ("patch_hash", text(&row.patch_hash)),
        ("attempt", json!(facts.map(|facts| &facts.id))),
        ("agent_version", json!(facts.map(|facts| &facts.agent_version))),
        ("verdict", json!(facts.map(|facts| facts.verdict))),
        ("review", json!(facts.and_then(|facts| facts.review.as_ref()).map(|review| &review.status))),
        ("steps", json!(facts.map(|facts| facts.steps))),
        ("tokens", json!(facts.map(|facts| facts.tokens.total()))),
        ("diff_lines", json!(facts.map(|facts| facts.diff_lines))),
        ("tries", json!(choice.map(|choice| choice.tries.len()))),
        ("chosen_model", json!(choice.map(|choice| &choice.model))),
        ("chosen_by", json!(choice.map(|choice| choice.reason))),
    ];
    columns.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

pub fn csv_heading() -> Result<Vec<u8>> {
    csv_line(columns(&LedgerRow::default()).into_iter().map(|(name, _)| name))
}

pub fn csv_row(row: &LedgerRow) -> Result<Vec<u8>> {
    csv_line(columns(row).into_iter().map(|(_, value)| match value {
        Value::Null => String::new(),
        Value::String(text) => sheet::as_text(&text),
        number => number.to_string(),
    }))
}

fn csv_line(cells: impl Iterator<Item = String>) -> Result<Vec<u8>> {
    let mut csv = csv::Writer::from_writer(vec![]);
    csv.write_record(cells)?;
    Ok(csv.into_inner()?)
}

/// Nothing when the patch is not UTF-8, since JSON would corrupt it.
pub fn prediction(experiment: &Experiment, row: &LedgerRow, stored: &Stored) -> Option<Value> {
    let question = match stored.outcome.as_ref().map(|outcome| &outcome.stop) {
        Some(Stop::Asked(question)) => Some(question),
        _ => None,
    };
    let patch = if row.grading.outcome == Resolution::NoPatch { "" } else { str::from_utf8(&stored.patch).ok()? };
    Some(present(json!({
        "instance_id": row.task,
        "model_name_or_path": experiment.name,
        "model_patch": patch,
        "repeat": (experiment.repeats > 1).then_some(row.repeat),
        "question": question,
    })))
}
