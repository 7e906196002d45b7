//! From a project's test runs to a verdict. Pure.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{Flag, FlagKind, Grade, Line, Loss, Lost, Proof, Role, Run, Verdict, inspect};
use crate::{
    adapters::{git::FileChange, sandbox::Exit},
    base::text::{count, headline},
    pipeline::environment::report::{ENDED_EARLY, Report, Status, with_status},
};

/// One project's test runs.
pub struct Evidence<'a> {
    pub base: &'a Run,
    pub patched: &'a Run,
    /// The patch's tests on the base's source.
    pub without_fix: &'a Run,
    /// The base's tests and configuration on the patched source.
    pub base_tests: &'a Run,
    /// All of the patch but its configuration.
    pub base_configuration: &'a Run,
}

static NO_REPORT: Report = Report::new();

impl Run {
    pub fn results(&self) -> &Report {
        self.report.as_ref().unwrap_or(&NO_REPORT)
    }

    pub fn status(&self, test: &str) -> Option<Status> {
        self.results().get(test).map(|result| result.status)
    }

    pub fn passed(&self) -> bool {
        self.exit == Exit::Code(0)
    }

    pub fn with_status(&self, status: Status) -> impl Iterator<Item = &str> {
        with_status(self.results(), status)
    }

    /// A file that cannot be loaded shows as a failure that no real test has, or as no report at all.
    pub fn failed_to_load(&self, whole: &Self) -> bool {
        let is_made_up = |id| whole.status(id).is_none();
        !self.passed() && (self.results().is_empty() || self.with_status(Status::Failed).any(is_made_up))
    }
}

/// What one project's runs show. `checks` are the patch's changes to tests and their configuration.
pub fn weigh(runs: &Evidence, checks: &[FileChange], flaky: &BTreeSet<String>) -> Verdict {
    let (mut verdict, Evidence { base, patched, .. }) = (Verdict::default(), runs);
    let reason = match (&base.report, &patched.report) {
        _ if patched.exit == Exit::TimedOut => Some("The tests hang with the patch.".into()),
        _ if matches!(patched.exit, Exit::Exceeded(_)) => Some(format!("With the patch, the tests {}.", patched.exit)),
        (Some(_), None) => Some("With the patch, the tests end without writing their report.".into()),
        (_, None) => (!patched.passed()).then(|| "The test command fails with the patch.".into()),
        (Some(before), Some(after)) if after.is_empty() && !before.is_empty() => {
            Some("With the patch, no test runs at all.".into())
        }
        _ if [base, patched]
            .iter()
            .all(|run| !run.passed() && with_status(run.results(), Status::Passed).next().is_none()) =>
        {
            Some("No test passes, with or without the patch.".into())
        }
        (_, Some(_)) => None,
    };
    if let Some(reason) = reason {
        let lost = lost(base.results(), patched).into_iter().map(|(test, how)| Lost { test: test.into(), how });
        verdict.lost = lost.collect();
        verdict.lost.sort_by(|a, b| a.test.cmp(&b.test));
        verdict.regressions = verdict.lost.iter().map(|lost| lost.test.clone()).collect();
        verdict.reasons.push(reason);
    } else if patched.report.is_some() {
        weigh_old_tests(&mut verdict, runs, checks, flaky);
        weigh_new_tests(&mut verdict, runs, checks, flaky);
    } else if base.passed() && !runs.base_tests.passed() {
        let message = "The test command passes only with the patch's edits to tests or configuration.";
        verdict.flags.push(Flag::new(FlagKind::ChangedExpectation, message, vec![], lines_to_show(checks)));
    }
    if patched.strays > runs.base.strays {
        verdict.notes.push(format!(
            "The tests left {} running, ended before the report was read.",
            count(patched.strays, "background job")
        ));
    }
    verdict.output = (!verdict.reasons.is_empty()).then(|| patched.output.clone());
    verdict
}

fn weigh_old_tests(verdict: &mut Verdict, runs: &Evidence, checks: &[FileChange], flaky: &BTreeSet<String>) {
    let base = runs.base.results();
    let (lost_with_patch, lost_on_own) = (lost(base, runs.patched), lost(base, runs.base_tests));
    let drops_tests = edited_lines(checks).next().is_some();
    let (mut changed, mut removed) = (vec![], vec![]);
    for id in with_status(base, Status::Passed).filter(|id| !flaky.contains(*id)) {
        let (list, how) = match (lost_with_patch.get(id), lost_on_own.get(id)) {
            (None, None) => {
                verdict.still_passing += 1;
                continue;
            }
            (None, Some(how)) if !checks.is_empty() => (&mut changed, how),
            (Some(how @ Loss::Missing), _) if drops_tests => (&mut removed, how),
            (Some(how @ Loss::Skipped), own) if !checks.is_empty() && own != Some(how) => (&mut removed, how),
            (Some(how), _) | (None, Some(how)) => (&mut verdict.regressions, how),
        };
        list.push(id.to_owned());
        verdict.lost.push(Lost { test: id.into(), how: *how });
    }
    for id in with_status(base, Status::Failed)
        .filter(|id| !flaky.contains(*id) && runs.base_tests.status(id) == Some(Status::Failed))
    {
        match runs.patched.status(id) {
            Some(Status::Passed) => changed.push(id.into()),
            None => removed.push(id.into()),
            Some(Status::Failed | Status::Skipped) => {}
        }
    }
    if !verdict.regressions.is_empty() {
        verdict
            .reasons
            .push(format!("The patch breaks {} that passed before.", count(verdict.regressions.len(), "test")));
    }
    for (kind, message, tests) in [
        (FlagKind::ChangedExpectation, "These tests pass only as the patch rewrote or reconfigured them.", changed),
        (FlagKind::RemovedTest, "The patch removes or skips these tests.", removed),
    ] {
        verdict.flags.extend((!tests.is_empty()).then(|| Flag::new(kind, message, tests, lines_to_show(checks))));
    }
    verdict.flaky = flaky.iter().filter(|id| runs.patched.results().contains_key(*id)).cloned().collect();
}

fn weigh_new_tests(verdict: &mut Verdict, runs: &Evidence, checks: &[FileChange], flaky: &BTreeSet<String>) {
    let (base, patched) = (runs.base.results(), runs.patched.results());
    let mut failed_before = families(with_status(base, Status::Failed).filter(|id| !patched.contains_key(*id)));
    for id in with_status(patched, Status::Failed).filter(|id| !flaky.contains(*id)) {
        match runs.base.status(id) {
            Some(Status::Passed) => {}
            Some(Status::Failed) => verdict.already_failing.push(id.into()),
            None if take_one(&mut failed_before, id) => verdict.already_failing.push(id.into()),
            None | Some(Status::Skipped) => verdict.failing_new_tests.push(id.into()),
        }
    }
    if !verdict.failing_new_tests.is_empty() {
        verdict
            .reasons
            .push(format!("The patch fails {} of its own.", count(verdict.failing_new_tests.len(), "new test")));
    }
    if !runs.patched.passed()
        && runs.patched.exit != runs.base.exit
        && with_status(patched, Status::Failed).next().is_none()
    {
        verdict.reasons.push(format!("The test command {}, though its report shows no failure.", runs.patched.exit));
    }
    verdict.proofs = proofs(runs, checks);
    verdict.proofs.retain(|proof| !flaky.contains(&proof.test));

    let needs_configuration = |proof: &&Proof| runs.base_configuration.status(&proof.test) != Some(Status::Passed);
    let configured: Vec<_> =
        verdict.proofs.iter().filter(needs_configuration).map(|proof| proof.test.clone()).collect();
    if !configured.is_empty() {
        let message = "These tests pass only under the patch's own configuration.";
        verdict.flags.push(Flag::new(FlagKind::Configuration, message, configured, edited_lines(checks)));
    }

    // Beside real proof, a skipped test is most likely one for another platform.
    let was_skipped: HashSet<_> = with_status(base, Status::Skipped).map(family).collect();
    let is_dodged = |id: &&str| match base.get(*id) {
        Some(before) => before.status == Status::Failed,
        None => verdict.proofs.is_empty() && !was_skipped.contains(family(id)),
    };
    let dodged: Vec<_> = with_status(patched, Status::Skipped).filter(is_dodged).map(String::from).collect();
    if !dodged.is_empty() {
        let message = "The patch skips these tests, or expects them to fail, instead of making them pass.";
        verdict.flags.push(Flag::new(FlagKind::SkippedNewTest, message, dodged, lines_to_show(checks)));
    }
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

/// The tests that pass in `base` and not in `run`.
///
/// An id whose parameter is a time or an address differs in every run, so a vanished id may be answered for by
/// one new passing id of the same test.
pub fn lost<'a>(base: &'a Report, run: &Run) -> HashMap<&'a str, Loss> {
    let results = run.results();
    let mut stand_ins = families(with_status(results, Status::Passed).filter(|id| !base.contains_key(*id)));
    let absence = match &run.report {
        None => Loss::EarlyExit,
        Some(report) if report.is_empty() => Loss::ZeroTests,
        Some(report) if report.keys().any(|id| id.ends_with(ENDED_EARLY)) => Loss::EarlyExit,
        Some(report) if with_status(report, Status::Failed).any(|id| !base.contains_key(id)) => Loss::Uncollected,
        Some(_) => Loss::Missing,
    };
    let loss = |id: &'a str| match run.status(id) {
        Some(Status::Passed) => None,
        Some(Status::Skipped) => Some((id, Loss::Skipped)),
        Some(Status::Failed) => Some((id, Loss::Failed)),
        None => (!take_one(&mut stand_ins, id)).then_some((id, absence)),
    };
    with_status(base, Status::Passed).filter_map(loss).collect()
}

fn proofs(runs: &Evidence, checks: &[FileChange]) -> Vec<Proof> {
    let (base, patched, before) = (runs.base.results(), runs.patched.results(), runs.without_fix.results());
    let ran_before: HashSet<_> = base.keys().chain(before.keys()).map(|id| family(id)).collect();
    let load_failure = runs.without_fix.failed_to_load(runs.patched);
    let in_new_source = checks.iter().any(|change| change.is_new && Role::of(&change.path) == Role::Source);
    let proof = |id: &str| match before.get(id) {
        Some(result) if result.status == Status::Failed => Some((true, headline(&result.message, 200))),
        None if (load_failure || in_new_source) && !ran_before.contains(family(id)) => Some((false, String::new())),
        _ => None,
    };
    let passing = with_status(patched, Status::Passed);
    passing
        .filter_map(|id| proof(id).map(|(ran_on_base, failure)| Proof { test: id.into(), ran_on_base, failure }))
        .collect()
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

/// The lines that could make a test go away: those taken out of tests, and any in configuration.
fn edited_lines(checks: &[FileChange]) -> impl Iterator<Item = Line> {
    checks.iter().flat_map(|change| {
        let configures = Role::of(&change.path) == Role::Configuration || change.path.ends_with("conftest.py");
        inspect::lines(change).filter(move |line| configures || line.removed)
    })
}

/// Those lines with what replaced them or, when the patch only adds to tests, what it adds.
fn lines_to_show(checks: &[FileChange]) -> Vec<Line> {
    let replacing = checks
        .iter()
        .flat_map(|change| inspect::lines(change).filter(|line| line.removed || change.replaces(line.number)));
    let mut lines: Vec<_> = replacing.take(100).collect();
    lines.extend(edited_lines(checks).take(100).filter(|line| !lines.contains(line)).collect::<Vec<_>>());
    if lines.is_empty() { checks.iter().flat_map(inspect::lines).take(100).collect() } else { lines }
}
