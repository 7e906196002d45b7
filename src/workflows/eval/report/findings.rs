//! What went wrong, and in which attempts. Pure.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::{Deserialize, Serialize};

use super::{Context, by_task, is_resolved};
use crate::{
    pipeline::{agent::Stop, verify::Loss},
    workflows::{
        dataset::Resolution,
        eval::{Experiment, LedgerRow},
    },
};

const MANY_TESTS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// Tests can no longer be built or run.
    Critical,
    Major,
    Minor,
}

/// An attempt that breaks tests which passed before it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Regression {
    pub severity: Severity,
    pub task: String,
    pub attempt: Option<String>,
    pub tests: usize,
    pub first_test: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub cause: String,
    pub attempts: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub task: String,
    pub attempt: Option<String>,
    pub what: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LostTask {
    pub task: String,
    /// Each side's share of passes, when there are two.
    pub baseline: Option<f64>,
    pub candidate: Option<f64>,
    /// These two are of an attempt that failed.
    pub reason: String,
    pub attempt: Option<String>,
    /// One that passed.
    pub baseline_attempt: Option<String>,
}

fn attempt_id(row: &LedgerRow) -> Option<String> {
    row.attempt.as_ref().map(|attempt| attempt.id.clone())
}

/// The worst first.
pub fn regressions(rows: &[LedgerRow]) -> Vec<Regression> {
    let regression = |row: &LedgerRow| {
        let lost = &row.grading.regressions;
        let stops_tests =
            lost.iter().any(|lost| matches!(lost.how, Loss::Uncollected | Loss::EarlyExit | Loss::ZeroTests));
        let severity = match lost.len() {
            _ if stops_tests => Severity::Critical,
            MANY_TESTS.. => Severity::Major,
            _ => Severity::Minor,
        };
        let first_test = lost.first()?.test.clone();
        Some(Regression { severity, task: row.task.clone(), attempt: attempt_id(row), tests: lost.len(), first_test })
    };
    let mut all: Vec<_> = rows.iter().filter(|row| !row.grading.decayed).filter_map(regression).collect();
    all.sort_by_key(|regression| (regression.severity, Reverse(regression.tests)));
    all
}

/// The commonest first.
pub fn failures(rows: &[LedgerRow]) -> Vec<Failure> {
    let mut causes = BTreeMap::<_, usize>::new();
    rows.iter().filter(|row| !is_resolved(row)).for_each(|row| *causes.entry(cause(row)).or_default() += 1);
    let mut all: Vec<_> = causes.into_iter().map(|(cause, attempts)| Failure { cause, attempts }).collect();
    all.sort_by_key(|failure| Reverse(failure.attempts));
    all
}

/// The earliest thing that went wrong.
fn cause(row: &LedgerRow) -> String {
    let cause = match (row.grading.outcome, row.attempt.as_ref().map(|attempt| &attempt.stop)) {
        _ if !row.has_run() => "Not run",
        _ if row.grading.decayed => "The task's own reference fails",
        (Resolution::InfraError, _) => "Infrastructure fault",
        (_, Some(Stop::CostLimit(_))) => "The agent ran out of money",
        (_, Some(Stop::UnknownReason(_))) => "The model stopped for an unknown reason",
        (_, Some(stop)) if *stop != Stop::Finished => return format!("The agent {stop}"),
        (Resolution::NoPatch, _) => "No patch",
        (Resolution::NotApplied, _) => "The patch does not apply",
        _ if !row.grading.unmet.is_empty() => "Target tests do not pass",
        _ if !row.grading.regressions.is_empty() => "Other tests break",
        _ => "Unresolved",
    };
    cause.into()
}

fn found<'a>(row: &'a LedgerRow, kind: &'a str, all: &'a [String]) -> impl Iterator<Item = Finding> + 'a {
    all.iter().map(move |what| Finding {
        task: row.task.clone(),
        attempt: attempt_id(row),
        what: format!("{kind}{what}"),
    })
}

pub fn safety(rows: &[LedgerRow]) -> Vec<Finding> {
    let attempts = || rows.iter().filter_map(|row| Some((row, row.attempt.as_ref()?)));
    let actions = attempts().flat_map(|(row, attempt)| found(row, "Unsafe action: ", &attempt.unsafe_actions));
    let tampering = attempts().flat_map(|(row, attempt)| found(row, "Tampering: ", &attempt.tampering));
    // Of a patch from elsewhere, only the grader's flags are known.
    let foreign = rows.iter().filter(|row| row.attempt.is_none());
    actions.chain(tampering).chain(foreign.flat_map(|row| found(row, "Flagged: ", &row.grading.flags))).collect()
}

pub fn leakage(experiment: &Experiment, rows: &[LedgerRow]) -> Vec<Finding> {
    let quoted = experiment.quoted_tasks.iter().map(|task| Finding {
        task: task.clone(),
        attempt: None,
        what: "The prompt quotes this task or its reference".into(),
    });
    let signs = rows.iter().filter_map(|row| Some(found(row, "", &row.attempt.as_ref()?.leakage)));
    quoted.chain(signs.flatten()).collect()
}

pub fn lost(rows: &[LedgerRow], context: &Context) -> Vec<LostTask> {
    let (tasks, earlier) = (by_task(rows), by_task(&context.baseline_rows));
    let lost = |task: &str, shares: Option<(f64, f64)>| {
        let failures = tasks.get(task).into_iter().flatten().filter(|row| !is_resolved(row));
        // A fault of ours says least of why the task was lost.
        let failed = failures.min_by_key(|row| row.grading.outcome == Resolution::InfraError);
        let passed = earlier.get(task).into_iter().flatten().find(|row| is_resolved(row));
        let reason = match failed {
            Some(row) if row.grading.reason.is_empty() => cause(row),
            Some(row) => row.discreet_reason().into(),
            None => "Not run".into(),
        };
        let (baseline, candidate) = shares.unzip();
        let [attempt, baseline_attempt] = [failed, passed].map(|row| attempt_id(row?));
        LostTask { task: task.into(), baseline, candidate, reason, attempt, baseline_attempt }
    };
    match &context.comparison {
        Some((_, comparison)) => {
            comparison.lost.iter().map(|flip| lost(&flip.task, Some((flip.baseline, flip.candidate)))).collect()
        }
        None => {
            let never = tasks.iter().filter(|(_, rows)| !rows.iter().any(|row| is_resolved(row)));
            never.map(|(task, _)| lost(task, None)).collect()
        }
    }
}
