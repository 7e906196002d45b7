//! Test reports: JUnit XML from any runner, and the formats of the runners that write none.

mod go;
mod jest;
mod junit;
mod libtest;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::base::{digest, text};

/// Ends the id that stands for a test binary that never reached its last test.
pub const ENDED_EARLY: &str = "(ended early)";

/// Ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Status {
    Passed,
    Skipped,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TestResult {
    pub status: Status,
    pub message: String,
}

/// Results by test id.
pub type Report = BTreeMap<String, TestResult>;

pub fn with_status(report: &Report, status: Status) -> impl Iterator<Item = &str> {
    report.iter().filter(move |(_, result)| result.status == status).map(|(id, _)| &id[..])
}

/// Nothing when the file is in no known format, or is not whole.
pub fn parse(bytes: &[u8]) -> Option<Report> {
    let text = text::decode(bytes);
    match text.trim_start().chars().next()? {
        '<' => junit::parse(&text),
        _ => jest::parse(&text).or_else(|| go::parse(&text)).or_else(|| libtest::parse(&text)),
    }
}

/// A test command's output for reading: some runners print only JSON, or nothing, once they write a report.
pub fn readable(output: String, report: Option<&Report>) -> String {
    let Some(report) = report.filter(|_| output.trim().is_empty() || output.contains(go::MARK)) else { return output };
    let failures: Vec<_> = report.iter().filter(|(_, result)| result.status == Status::Failed).collect();
    let listed: String =
        failures.iter().take(30).map(|(id, result)| format!("FAILED {id}\n{}\n\n", result.message)).collect();
    let plain: String = output
        .lines()
        .filter(|line| !line.contains(go::MARK) && !line.ends_with('}'))
        .map(|line| format!("{line}\n"))
        .collect();
    format!("{plain}{listed}{} of {} failed\n", failures.len(), text::count(report.len(), "test"))
}

/// For the part of an id that many tests share, so that a report cannot grow with the square of its size.
fn shared(name: &str) -> String {
    const MOST_BYTES: usize = 400;
    let (start, rest) = name.split_at(name.floor_char_boundary(MOST_BYTES));
    if rest.is_empty() { start.into() } else { format!("{start}…{}", digest([rest])) }
}

/// When two entries share an id, the worse one stands.
fn record(report: &mut Report, id: String, status: Status, message: &str) {
    if report.get(&id).is_none_or(|known| known.status < status) {
        let message =
            if status == Status::Failed { text::clip(message.trim(), 1000).into_owned() } else { String::new() };
        report.insert(id, TestResult { status, message });
    }
}

#[cfg(test)]
fn statuses(text: &str) -> Vec<String> {
    parse(text.as_bytes())
        .unwrap()
        .into_iter()
        .map(|(id, result)| format!("{id} {:?} {}", result.status, result.message).trim().into())
        .collect()
}
