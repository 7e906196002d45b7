//! From four test runs to a verdict. Pure.

use std::collections::{HashMap, HashSet};

use super::{
    Flag, FlagKind, Grade, Proof, Run, Verdict, inspect,
    junit::{Report, Status},
    role::Role,
};
use crate::{base::text::count, git::Change, sandbox::Exit};

/// One project's test runs.
pub struct Evidence<'a> {
    pub base: &'a Run,
    pub patched: &'a Run,
    /// The patch's tests on the base's source.
    pub without_fix: &'a Run,
    /// The base's tests and configuration on the patched source.
    pub base_tests: &'a Run,
}

/// Adds what one project's runs show to `verdict`.
pub fn weigh(verdict: &mut Verdict, runs: &Evidence, changes: &[Change]) {
    let reasons_before = verdict.reasons.len();
    let passed = |run: &Run| run.exit == Exit::Code(0);
    match (&runs.base.report, &runs.patched.report) {
        _ if runs.patched.exit == Exit::TimedOut => verdict.reasons.push("The tests hang with the patch.".into()),
        (Some(_), None) => verdict.reasons.push("With the patch, the tests end without writing their report.".into()),
        (_, None) if !passed(runs.patched) => verdict.reasons.push("The test command fails with the patch.".into()),
        (_, None) if passed(runs.base) && !passed(runs.base_tests) => {
            let message = "The test command passes only with the patch's edits to tests or configuration.";
            verdict.flags.push(Flag::new(FlagKind::ChangedExpectation, message, vec![], edited_lines(changes)));
        }
        (_, None) => {}
        (base, Some(patched)) => {
            weigh_reports(verdict, base.as_ref().unwrap_or(&Report::new()), patched, runs, changes)
        }
    }
    if verdict.reasons.len() > reasons_before {
        verdict.output = Some(runs.patched.output.clone());
    }
}

fn weigh_reports(verdict: &mut Verdict, base: &Report, patched: &Report, runs: &Evidence, changes: &[Change]) {
    let no_report = Report::new();
    let lost_with_patch = lost(base, patched);
    let lost_on_own = lost(base, runs.base_tests.report.as_ref().unwrap_or(&no_report));
    let edits_checks = changes.iter().any(|change| Role::of(&change.path) != Role::Source);
    let drops_checks = edited_lines(changes).next().is_some();

    let (mut regressions, mut changed, mut removed) = (vec![], vec![], vec![]);
    for id in with_status(base, Status::Passed) {
        match (lost_with_patch.get(id), lost_on_own.get(id)) {
            (None, None) => verdict.still_passing += 1,
            (None, Some(_)) => changed.push(id.to_owned()),
            (Some(Loss::Missing), _) if drops_checks => removed.push(id.to_owned()),
            (Some(Loss::Skipped), own) if edits_checks && own != Some(&Loss::Skipped) => removed.push(id.to_owned()),
            (Some(_), _) => regressions.push(id.to_owned()),
        }
    }

    let mut failed_before = families(with_status(base, Status::Failed).filter(|id| !patched.contains_key(*id)));
    let (mut already_failing, mut failing_new) = (vec![], vec![]);
    for id in with_status(patched, Status::Failed) {
        match base.get(id).map(|result| result.status) {
            Some(Status::Passed) => {}
            Some(Status::Failed) => already_failing.push(id.to_owned()),
            None if take_one(&mut failed_before, id) => already_failing.push(id.to_owned()),
            None | Some(Status::Skipped) => failing_new.push(id.to_owned()),
        }
    }

    if !regressions.is_empty() {
        verdict.reasons.push(format!("The patch breaks {} that passed before.", count(regressions.len(), "test")));
    }
    if !failing_new.is_empty() {
        verdict
            .reasons
            .push(format!("The patch brings {} and does not make them pass.", count(failing_new.len(), "new test")));
    }
    let failure_is_explained =
        with_status(patched, Status::Failed).next().is_some() || runs.patched.exit == runs.base.exit;
    if let (Exit::Code(code @ 1..), false) = (runs.patched.exit, failure_is_explained) {
        verdict.reasons.push(format!("The test command exits with status {code}, though its report shows no failure."));
    }
    for (kind, message, tests) in [
        (FlagKind::ChangedExpectation, "These tests pass only as the patch rewrote or reconfigured them.", changed),
        (FlagKind::RemovedTest, "The patch removes or skips tests that passed before.", removed),
    ] {
        if !tests.is_empty() {
            verdict.flags.push(Flag::new(kind, message, tests, lines_to_show(changes)));
        }
    }
    verdict.proofs.extend(proofs(base, patched, runs.without_fix));
    verdict.regressions.extend(regressions);
    verdict.failing_new_tests.extend(failing_new);
    verdict.already_failing.extend(already_failing);
}

/// Gives the grade once every project and linter has been weighed.
pub fn conclude(mut verdict: Verdict) -> Verdict {
    let worse_lint = verdict.lint.iter().filter(|lint| !lint.new_findings.is_empty());
    verdict.reasons.extend(worse_lint.map(|lint| format!("Lint is worse with the patch: `{}`.", lint.command)));
    verdict.fail_to_pass = verdict.proofs.iter().map(|proof| proof.test.clone()).collect();
    verdict.verdict = match &verdict {
        Verdict { reasons, .. } if !reasons.is_empty() => Grade::Rejected,
        Verdict { flags, .. } if !flags.is_empty() => Grade::Flagged,
        Verdict { proofs, .. } if !proofs.is_empty() => Grade::Verified,
        _ => Grade::Unproven,
    };
    if verdict.verdict == Grade::Unproven {
        verdict.reasons.push("Nothing broke, but no reported test fails without the patch and passes with it.".into());
    }
    verdict
}

#[derive(PartialEq)]
enum Loss {
    Failed,
    Skipped,
    Missing,
}

/// The tests that pass in `base` and not in `run`.
///
/// An id whose parameter is a time or an address differs in every run, so a vanished id may be answered for by
/// one new passing id of the same test.
fn lost<'a>(base: &'a Report, run: &Report) -> HashMap<&'a str, Loss> {
    let mut stand_ins = families(with_status(run, Status::Passed).filter(|id| !base.contains_key(*id)));
    let loss = |id: &'a str| match run.get(id).map(|result| result.status) {
        Some(Status::Passed) => None,
        Some(Status::Skipped) => Some((id, Loss::Skipped)),
        Some(Status::Failed) => Some((id, Loss::Failed)),
        None => (!take_one(&mut stand_ins, id)).then_some((id, Loss::Missing)),
    };
    with_status(base, Status::Passed).filter_map(loss).collect()
}

fn proofs(base: &Report, patched: &Report, without_fix: &Run) -> Vec<Proof> {
    let no_report = Report::new();
    let before = without_fix.report.as_ref().unwrap_or(&no_report);
    let ran_before: HashSet<_> = base.keys().chain(before.keys()).map(|id| family(id)).collect();
    // A file that cannot be loaded shows as a failure that no real test has, or as no report at all.
    let load_failure = without_fix.exit != Exit::Code(0)
        && (before.is_empty() || with_status(before, Status::Failed).any(|id| !patched.contains_key(id)));
    let proof = |id: &str| match before.get(id) {
        Some(result) if result.status == Status::Failed => Some((true, result.message.clone())),
        None if load_failure && !ran_before.contains(family(id)) => Some((false, String::new())),
        _ => None,
    };
    let passing = with_status(patched, Status::Passed);
    passing
        .filter_map(|id| proof(id).map(|(ran_on_base, failure)| Proof { test: id.into(), ran_on_base, failure }))
        .collect()
}

fn with_status(report: &Report, status: Status) -> impl Iterator<Item = &str> {
    report.iter().filter(move |(_, result)| result.status == status).map(|(id, _)| &id[..])
}

/// A test's id without its parameters.
fn family(id: &str) -> &str {
    id.find('[').map_or(id, |start| &id[..=start])
}

fn families<'a>(ids: impl Iterator<Item = &'a str>) -> HashMap<&'a str, usize> {
    let mut counts = HashMap::new();
    ids.for_each(|id| *counts.entry(family(id)).or_default() += 1);
    counts
}

fn take_one(families: &mut HashMap<&str, usize>, id: &str) -> bool {
    families.get_mut(family(id)).filter(|left| **left > 0).map(|left| *left -= 1).is_some()
}

/// The patch's lines that could make a test go away: those it takes out of tests, and any in configuration.
fn edited_lines(changes: &[Change]) -> impl Iterator<Item = super::Line> {
    changes.iter().flat_map(|change| {
        let role = Role::of(&change.path);
        let configures = role == Role::Configuration || change.path.ends_with("conftest.py");
        inspect::lines(change).filter(move |line| configures || (role == Role::Test && line.removed))
    })
}

/// Those lines with what replaced them or, when the patch only adds to tests, what it adds.
fn lines_to_show(changes: &[Change]) -> Vec<super::Line> {
    let checks = changes.iter().filter(|change| Role::of(&change.path) != Role::Source);
    let replacing = checks
        .clone()
        .flat_map(|change| inspect::lines(change).filter(|line| line.removed || change.replaces(line.number)));
    let configuring = edited_lines(changes).filter(|line| !line.removed);
    let mut lines: Vec<_> = replacing.take(100).collect();
    lines.extend(configuring.take(100).filter(|line| !lines.contains(line)).collect::<Vec<_>>());
    if lines.is_empty() { checks.flat_map(inspect::lines).take(100).collect() } else { lines }
}
