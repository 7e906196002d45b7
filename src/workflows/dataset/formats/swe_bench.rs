//! SWE-bench's records, with further fields of ours that its tools pass over.

use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueEnum;
use jiff::{Timestamp, civil::DateTime, tz::TimeZone};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::{Fields, harness::Harness, parquet};
use crate::{
    base::text,
    workflows::dataset::{Candidate, Category, Dataset, Difficulty, Member, Split, Task, check_name},
};

/// Kept as they came, for SWE-bench's own harness.
const FOREIGN: &[&str] =
    &["hints_text", "version", "environment_setup_commit", "image", "eval_script", "log_parser", "eval_type"];
/// How SWE-rebench, SWE-bench-Live and our own exports tell of a task's image, and the field that keeps it.
const IMAGE_FIELDS: &[(&str, &str)] =
    &[("image_name", "image"), ("docker_image", "image"), ("task_image", "image"), ("workdir", "workdir")];
const TEST_LISTS: [&str; 2] = ["FAIL_TO_PASS", "PASS_TO_PASS"];

pub type Record = Map<String, Value>;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Lists {
    /// A string that holds a JSON array, as in SWE-bench Verified
    String,
    /// A real array, as in SWE-bench Multilingual
    Array,
}

pub fn candidate(row: &Fields) -> Result<Candidate> {
    let (id, base) =
        (row.required("instance_id")?.trim().to_owned(), row.required("base_commit")?.trim().to_lowercase());
    check_name(&id, "an `instance_id`")?;
    let is_hash = (7..=64).contains(&base.len()) && base.bytes().all(|byte| byte.is_ascii_hexdigit());
    ensure!(is_hash, "`base_commit` is not a commit's hash");
    let repository = row.required("repo")?.trim().to_owned();
    check_name(&repository, "a `repo`")?;
    let (statement, [fail_to_pass, pass_to_pass]) =
        (row.required("problem_statement")?, TEST_LISTS.map(|name| row.list(name)));
    let category = match row.text("category")?.trim() {
        "" => Category::of_fix(&statement),
        name => Category::from_str(name, true)
            .map_err(|_| anyhow!("`category` is none of bug, feature, refactor, tests and ask_first"))?,
    };
    let mut draft = Task {
        fix: if category.is_fix() { row.required("patch")? } else { row.text("patch")? },
        tests: row.text("test_patch")?,
        fail_to_pass: fail_to_pass?,
        pass_to_pass: pass_to_pass?,
        mutants: row.list("mutants")?,
        clarification: row.text("clarification")?,
        traps: (row.list("traps")?.iter().map(|trap| serde_json::from_str(trap)))
            .collect::<Result<_, _>>()
            .context("`traps` holds something that is no trap")?,
        allowed_paths: row.list("allowed_paths")?,
        related: row.list("related")?,
        config: Some(row.text("config")?).filter(|config| !config.is_empty()),
        provenance: known(row, "provenance").unwrap_or_default(),
        created_at: created_at(row)?,
        id,
        repository,
        base,
        statement,
        category,
        ..Task::default()
    };
    ensure!(
        !category.is_fix() || !draft.fail_to_pass.is_empty(),
        "`FAIL_TO_PASS` is missing or empty, so any patch would pass; `dataset mine` works such tests out itself"
    );
    // A row of our own export has a script that is made afresh each time.
    if !row.text("eval_script")?.contains(Harness::MARK) {
        for name in FOREIGN {
            draft.foreign.extend(Some((name.to_string(), row.text(name)?)).filter(|(_, value)| !value.is_empty()));
        }
    }
    for (name, field) in IMAGE_FIELDS {
        if let Some(value) = row.text(name).ok().filter(|value| !value.trim().is_empty()) {
            draft.foreign.entry(field.to_string()).or_insert(value);
        }
    }
    if draft.foreign.contains_key("eval_script") {
        let lists = TEST_LISTS.into_iter().zip([&draft.fail_to_pass, &draft.pass_to_pass]);
        draft.foreign.extend(lists.map(|(name, ids)| (name.into(), json!(ids).to_string())));
    }
    let difficulty = match row.text("difficulty").unwrap_or_default().trim() {
        "<15 min fix" => Some(Difficulty::Easy),
        "15 min - 1 hour" => Some(Difficulty::Medium),
        "1-4 hours" | ">4 hours" => Some(Difficulty::Hard),
        _ => known(row, "difficulty"),
    };
    let known_bad = row.text("known_bad_patch")?.into();
    Ok(Candidate {
        draft,
        reference: None,
        completes: None,
        known_bad,
        difficulty,
        split: known::<Split>(row, "split"),
    })
}

/// For a field that other data sets fill with words of their own.
fn known<T: DeserializeOwned>(row: &Fields, name: &str) -> Option<T> {
    serde_json::from_value(row.text(name).ok()?.trim().to_lowercase().into()).ok()
}

fn created_at(row: &Fields) -> Result<Option<Timestamp>> {
    match row.get("created_at").and_then(Value::as_i64) {
        // Seconds, or a thousandth of them as often as it takes to give a year before 5000.
        Some(count) => {
            let seconds = std::iter::successors(Some(count), |count| Some(count / 1000))
                .find(|count| count.unsigned_abs() < 100_000_000_000);
            Ok(seconds.and_then(|seconds| Timestamp::from_second(seconds).ok()))
        }
        None => Some(row.text("created_at")?)
            .filter(|text| !text.trim().is_empty())
            .map(|text| date(&text).map_err(|error| anyhow!("`created_at`: {error}")))
            .transpose(),
    }
}

/// With the year first. A time without a zone is in UTC.
pub fn date(written: &str) -> Result<Timestamp> {
    let plain = written.trim().replace('/', "-").replace(" +", "+").replace(" UTC", "Z");
    let in_utc = || TimeZone::UTC.to_timestamp(plain.parse::<DateTime>().ok()?).ok();
    let date = plain.parse().ok().or_else(in_utc);
    date.with_context(|| {
        format!("write the date `{}` as 2024-01-31 or 2024-01-31T18:00:00Z", text::headline(written, 40))
    })
}

/// A task's record. One that came with a harness of its own keeps that, and needs no repository.
async fn record(dataset: &Dataset, member: &Member) -> Result<Record> {
    let task = dataset.task(member).await?;
    match task.foreign.contains_key("eval_script") {
        true => record_with(&task, member, None),
        false => record_with(&task, member, Some(&Harness::of(&dataset.open(&task).await?, &task).await?)),
    }
}

pub(super) fn record_with(task: &Task, member: &Member, harness: Option<&Harness>) -> Result<Record> {
    let mut record: Record = serde_json::from_value(json!({
        "instance_id": task.id,
        "repo": task.repository,
        "base_commit": task.base,
        "problem_statement": task.statement,
        "hints_text": "",
        "patch": task.fix,
        "test_patch": task.tests,
        "FAIL_TO_PASS": harness.map(|harness| harness.spelled(&task.fail_to_pass)),
        "PASS_TO_PASS": harness.map(|harness| harness.spelled(&task.pass_to_pass)),
        "created_at": task.created_at.map(|date| format!("{date:.0}")).unwrap_or_default(),
        "version": "0",
        "environment_setup_commit": task.base,
        "difficulty": task.difficulty,
        "image": format!("agent-fix/{}:latest", super::harbor::folder_name(&task.id).to_lowercase()),
        "eval_script": harness.map(Harness::eval_script).transpose()?,
        // It reads lines of `[PASSED] id`, whatever the language.
        "log_parser": "parse_log_jest_json",
        "eval_type": "pass_and_fail",
        "split": member.split,
        "category": task.category,
        "provenance": task.provenance,
        "allowed_paths": task.allowed_paths,
        "related": task.related,
        "known_bad_patch": task.known_bad,
        "mutants": task.mutants,
        "clarification": task.clarification,
        "traps": task.traps.iter().map(|trap| json!(trap).to_string()).collect::<Vec<_>>(),
        // `image` is the one that the script is for, which need not be the task's own.
        "task_image": task.foreign.get("image").map_or("", String::as_str),
        "workdir": task.foreign.get("workdir").map_or("", String::as_str),
        "config": task.config.as_deref().unwrap_or_default(),
    }))?;
    let has_own_harness = task.foreign.contains_key("eval_script");
    for (name, value) in task.foreign.iter().filter(|(name, _)| has_own_harness || FOREIGN[..3].contains(&&name[..])) {
        let is_list = TEST_LISTS.contains(&&name[..]);
        record.insert(name.clone(), if is_list { serde_json::from_str(value)? } else { value[..].into() });
    }
    Ok(record)
}

/// The file for a name with this extension: `json`, `parquet`, or else JSON Lines.
pub async fn export(dataset: &Dataset, members: &[Member], lists: Lists, extension: &str) -> Result<Vec<u8>> {
    let mut records = vec![];
    for member in members {
        records.push(record(dataset, member).await?);
    }
    let values = records.iter_mut().flat_map(|record| record.values_mut());
    for list in values.filter(|value| value.is_array() && lists == Lists::String) {
        *list = list.to_string().into();
    }
    let json = match extension {
        "parquet" => return parquet::write(&records),
        "json" => serde_json::to_string_pretty(&records)? + "\n",
        _ => records.into_iter().map(|record| format!("{}\n", Value::Object(record))).collect(),
    };
    Ok(escape_line_breaks(json).into())
}

/// SWE-bench's loader splits a file at every kind of line break that Unicode has.
pub(super) fn escape_line_breaks(json: String) -> String {
    ['\u{85}', '\u{2028}', '\u{2029}']
        .into_iter()
        .fold(json, |json, c| json.replace(c, &format!("\\u{:04x}", c as u32)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_data_sets_dates_mean_the_same() {
        let read = |value: &Value| created_at(&Fields([("created_at".into(), value.clone())].into_iter().collect()));
        let spellings = json!([
            "2023-03-04T18:36:21Z",
            "2023-03-04 18:36:21",
            "2023-03-04 18:36:21.000 +00:00",
            "2023/03/04 19:36:21+01:00",
            1_677_954_981_000_i64,
            1_677_954_981_000_000_000_i64
        ]);
        for spelling in spellings.as_array().unwrap() {
            assert_eq!(read(spelling).unwrap().unwrap().to_string(), "2023-03-04T18:36:21Z", "{spelling}");
        }
        assert!(read(&json!("03/04/2023")).unwrap_err().to_string().contains("`03/04/2023` as 2024-01-31"));
    }
}
