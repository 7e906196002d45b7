//! Outcomes from elsewhere, as JSON Lines or CSV.

use std::{collections::HashMap, path::Path};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::LedgerRow;
use crate::{
    base::{sheet, text},
    workflows::dataset::{
        Grading, Resolution, check_name,
        formats::{self, Fields},
    },
};

const MAX_FILE_MEGABYTES: u64 = 256;
const OUTCOMES: &str = "resolved, unresolved, not_applied, no_patch or infra_error";

/// Any bad row fails the whole file, since leaving it out would change the rates.
pub async fn read(path: &Path) -> Result<Vec<LedgerRow>> {
    let file = path.display();
    let content = text::read_up_to(path, "outcomes file", MAX_FILE_MEGABYTES)?;
    let records = match content.trim_start().starts_with(['{', '[']) {
        true => formats::read(path, "outcomes file").await?.into_iter().map(|row| (row.place, row.content)).collect(),
        false => table(&content)
            .with_context(|| format!("{file} has no header that names the columns `task` and `outcome`"))?,
    };
    let (mut rows, mut repeats) = (vec![], HashMap::<String, Vec<u32>>::new());
    for (place, fields) in records {
        let row = fields.map_err(anyhow::Error::msg).and_then(|fields| row(&fields, &mut repeats));
        rows.push(row.map_err(|error| anyhow::anyhow!("correct {place} of {file}: {error}"))?);
    }
    ensure!(!rows.is_empty(), "{file} holds no outcomes");
    // A file may count its repeats from 0.
    let mut numbers = HashMap::<String, u32>::new();
    rows.sort_by(|a, b| (&a.task, a.repeat).cmp(&(&b.task, b.repeat)));
    for row in &mut rows {
        row.repeat = *numbers.entry(row.task.clone()).and_modify(|number| *number += 1).or_insert(1);
    }
    Ok(rows)
}

/// `Cost USD` and `not-applied` are `cost_usd` and `not_applied`.
fn plain(name: &str) -> String {
    name.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("_")
        .to_lowercase()
}

fn table(content: &str) -> Option<Vec<(String, Result<Fields, String>)>> {
    let is_header =
        |row: &[String]| ["task", "outcome"].iter().all(|needed| row.iter().any(|name| plain(name) == *needed));
    let rows = sheet::rows(content, is_header)?;
    let header: Vec<_> = rows[0].1.iter().map(|name| plain(name)).collect();
    let is_blank = |cells: &[String]| cells.iter().all(|cell| cell.trim().is_empty());
    let records = rows.iter().filter(|(_, row)| !is_blank(row) && !is_header(row)).map(|(line, row)| {
        let cells =
            header.iter().zip(row).map(|(name, cell)| (name.clone(), Value::from(sheet::unguarded(cell.trim()))));
        let fits = row.get(header.len()..).is_none_or(is_blank);
        (
            format!("line {line}"),
            if fits { Ok(Fields(cells.collect())) } else { Err("it has more cells than the header".into()) },
        )
    });
    Some(records.collect())
}

fn row(fields: &Fields, repeats: &mut HashMap<String, Vec<u32>>) -> Result<LedgerRow> {
    let (task, written) = (fields.required("task")?.trim().to_owned(), fields.required("outcome")?);
    check_name(&task, "a task's id")?;
    let outcome: Resolution = serde_json::from_value(plain(&written).into())
        .map_err(|_| anyhow::anyhow!("`{}` is no outcome; use {OUTCOMES}", text::headline(&written, 40)))?;
    let number = |name: &str| {
        number(&fields.text(name)?).with_context(|| format!("`{name}` is not a plain number, zero or more"))
    };
    let taken = repeats.entry(task.clone()).or_default();
    let repeat = match number("repeat")? {
        Some(repeat) if repeat.fract() != 0.0 || repeat > 1e6 => bail!("`repeat` is not a small whole number"),
        Some(repeat) => repeat as u32,
        None => taken.len() as u32 + 1,
    };
    ensure!(!taken.contains(&repeat), "repeat {repeat} of `{task}` is there twice");
    taken.push(repeat);
    Ok(LedgerRow {
        repository: fields.text("repo")?.trim().into(),
        grading: Grading { outcome, ..Grading::default() },
        cost_usd: number("cost_usd")?.map(Into::into),
        seconds: number("seconds")?,
        task,
        repeat,
        ..LedgerRow::default()
    })
}

/// A comma is a decimal one, except before just three digits, where it could as well mark thousands.
fn number(written: &str) -> Result<Option<f64>> {
    let written = written.trim().trim_start_matches('$').trim();
    if written.is_empty() {
        return Ok(None);
    }
    ensure!(written.split_once(',').is_none_or(|(whole, rest)| whole == "0" || rest.len() != 3), "ambiguous");
    let number: f64 = written.replace(',', ".").parse()?;
    ensure!(number.is_finite() && number >= 0.0, "out of range");
    Ok(Some(number))
}
