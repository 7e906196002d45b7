//! Validation: whether a candidate makes a fair task, and whether a task still does.

use std::{collections::BTreeSet, fmt};

use anyhow::{Context, Result, bail, ensure};

use super::{
    Candidate, Category, Grading, Resolution, Task,
    grade::{Exam, REPEATS, is_set_up_failure, outside_allowed_paths},
    marks,
    mine::without_instructions,
    split::Likeness,
    targets::{Evidence, Targets},
};
use crate::{
    adapters::{
        git::{Patch, Repo},
        sandbox::Exit,
    },
    base::{Trouble, text},
    pipeline::{
        environment::{Environment, Host, report::Status},
        verify::{MAX_PATCH_BYTES, Run, hidden},
    },
};

/// Something is wrong with the task, as opposed to the machine that tries it.
#[derive(Debug)]
struct Unfit(String);

impl fmt::Display for Unfit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Unfit {}

macro_rules! unfit {
    ($($reason:tt)*) => { Unfit(format!($($reason)*)) };
}

/// Parts a task's own faults, which are reasons, from ours, which stay errors.
fn judged<T>(result: Result<T>) -> Result<Result<T, String>> {
    match result {
        Err(error) if error.is::<Unfit>() => Ok(Err(text::headline(&format!("{error:#}"), 800))),
        Err(error) if is_set_up_failure(&error) => {
            let output = Trouble::of(&error).output.unwrap_or_default();
            Ok(Err(format!("{error} ({})", last_words(&output))))
        }
        other => other.map(Ok),
    }
}

fn last_words(output: &str) -> String {
    let output = text::printable(output.trim());
    text::headline(&output[output.ceil_char_boundary(output.len().saturating_sub(300))..], 300)
}

/// The task that a candidate makes, or the reason why it makes none.
pub async fn admit(host: &Host, repo: &Repo, candidate: &Candidate) -> Result<Result<(Task, Likeness), String>> {
    let admitted = async {
        let (mut task, fix) = complete(repo, candidate).await?;
        if task.category != Category::AskFirst {
            let readable = async {
                Environment::read(repo, &mut repo.tree(&task.base).await?, task.config_to_run(repo).await?).await
            };
            readable.await.map_err(|error| unfit!("{error}"))?;
            let exam = Exam::prepare(host, repo, &task).await?;
            let Targets { fail_to_pass, pass_to_pass, set_aside } = match task.category {
                Category::Tests => guarded_tests(&exam).await?,
                _ => targets(&exam, &task).await?,
            };
            task = Task { fail_to_pass, pass_to_pass, set_aside, ..task };
            prove(&exam, &task).await?;
        }
        let likeness = Likeness::of(&task, without_instructions(&task.statement), &fix);
        Ok((task, likeness))
    };
    judged(admitted.await)
}

/// Why an admitted task is no longer fit, if it is not.
pub async fn decay(host: &Host, repo: &Repo, task: &Task) -> Result<Option<String>> {
    let fit = async {
        if task.category == Category::AskFirst {
            return Ok(());
        }
        let exam = Exam::prepare(host, repo, task).await?;
        let (fixed, unfixed) =
            tokio::try_join!(exam.examiner.mix(&exam.fix, &exam.tests), exam.examiner.mix(&exam.nothing, &exam.tests))?;
        let times = if task.fail_to_pass.is_empty() { 0 } else { REPEATS };
        let (after, before) =
            tokio::try_join!(exam.repeat("the reference", &fixed, REPEATS), exam.repeat("the base", &unfixed, times))?;
        for grading in after.iter().map(|run| Grading::of_run(task, run)) {
            ensure!(grading.outcome == Resolution::Resolved, unfit!("the reference fails: {}", grading.reason));
        }
        let passes = |id: &&String| before.iter().any(|run| run.status(id) == Some(Status::Passed));
        if let Some(id) = task.fail_to_pass.iter().find(passes) {
            bail!(unfit!("the target test `{id}` now passes on the base"));
        }
        prove(&exam, task).await
    };
    Ok(judged(fit.await)?.err())
}

/// All that can be settled without a sandbox. Returns the applied fix too.
async fn complete(repo: &Repo, candidate: &Candidate) -> Result<(Task, Patch)> {
    let mut task = candidate.draft.clone();
    ensure!(!task.statement.trim().is_empty(), unfit!("it has no statement"));
    let find = async |commit: &str| {
        repo.full_commit_id(commit).await?.with_context(|| unfit!("the repository has no commit {commit}"))
    };
    task.base = find(&task.base).await?;
    let base = &task.base.clone();
    let apply = async |diff: &str, what: &str| {
        ensure!(diff.len() <= MAX_PATCH_BYTES, unfit!("{what} is larger than {} MiB", MAX_PATCH_BYTES >> 20));
        repo.apply_loosely(base, diff.as_bytes()).await.with_context(|| unfit!("{what} does not apply to the base"))
    };
    if let Some(reference) = &candidate.reference {
        let mut reference = find(reference).await?;
        if let Some(first) = &candidate.completes {
            let rest = repo.portable_diff(&format!("{reference}^"), &reference).await?;
            let both = repo.apply(&find(first).await?, rest.as_bytes()).await;
            reference = both.with_context(|| unfit!("the follow-up fix rests on other work as well"))?.commit;
        }
        let whole = apply(&repo.portable_diff(base, &reference).await?, "the reference").await?;
        (task.fix, task.tests) = hidden::separate(repo, &whole).await?;
    }
    let (fix, tests) = (apply(&task.fix, "the reference patch").await?, apply(&task.tests, "the test patch").await?);
    for (diff, patch) in [(&mut task.fix, &fix), (&mut task.tests, &tests)] {
        if repo.apply(base, diff.as_bytes()).await.is_err() {
            *diff = repo.portable_diff(base, &patch.commit).await?;
        }
    }
    for mutant in &task.mutants {
        apply(mutant, "a mutant").await?;
    }
    // One that does not apply cannot pass.
    if let Ok(bad) = repo.apply_loosely(base, &candidate.known_bad).await {
        task.known_bad = repo.portable_diff(base, &bad.commit).await?;
    }
    if task.category == Category::Refactor {
        [task.names_gone, task.names_new] = marks::renamed(repo, &task.statement, &fix).await?;
    }
    if let Some(reason) = objection(&task, &fix, &tests) {
        bail!(unfit!("{reason}"));
    }
    let reference = if task.category == Category::Tests { &tests } else { &fix };
    if let Some(path) = outside_allowed_paths(&task, reference).map_err(|error| unfit!("{error}"))? {
        bail!(unfit!("the reference changes `{path}`, outside the allowed paths"));
    }
    task.difficulty = candidate.difficulty.unwrap_or(marks::difficulty(&fix));
    if task.category != Category::Tests {
        task.gives_away = marks::gives_away(&task.statement, &fix);
        task.unstated_names = marks::unstated_names(repo, &task.statement, &fix, &tests).await?;
    }
    Ok((task, fix))
}

const NOTHING_TO_SHOW: &str = "nothing would show the refactoring done: no test needs it, and no name in the statement enters or leaves the source";

/// What a task of its category lacks.
fn objection(task: &Task, fix: &Patch, tests: &Patch) -> Option<&'static str> {
    let (no_fix, no_tests, clarification) =
        (fix.changes.is_empty(), tests.changes.is_empty(), task.clarification.trim());
    Some(match task.category {
        Category::AskFirst if clarification.is_empty() => {
            "an ask-first task needs a `clarification`: what must be asked"
        }
        Category::AskFirst if task.statement.to_lowercase().contains(&clarification.to_lowercase()) => {
            "the statement already holds the clarification, so there is nothing to ask"
        }
        Category::AskFirst => return None,
        Category::Tests if no_tests => "the reference has no tests",
        Category::Tests if no_fix && task.mutants.is_empty() => "there is no fix and no mutant for the tests to catch",
        Category::Tests => return None,
        _ if no_fix => "the reference changes no source",
        Category::Refactor if no_tests && task.names_gone.is_empty() && task.names_new.is_empty() => NOTHING_TO_SHOW,
        _ => return None,
    })
}

fn ensure_it_ran(run: &Run) -> Result<()> {
    ensure!(matches!(run.exit, Exit::Code(_)), unfit!("with the reference, the tests {}", run.exit));
    let passes = run.with_status(Status::Passed).next().is_some();
    ensure!(passes, unfit!("with the reference, no test is reported as passing ({})", last_words(&run.output)));
    Ok(())
}

/// The tests that grade a fix or a refactoring. One round comes first, since most refusals need no more.
async fn targets(exam: &Exam<'_>, task: &Task) -> Result<Targets> {
    let Exam { examiner, nothing, fix, tests, .. } = exam;
    let (fixed, unfixed) = tokio::try_join!(examiner.mix(fix, tests), examiner.mix(nothing, tests))?;
    // Tests that come with the fix's own source would not come with another's.
    let added = fix.changes.iter().filter(|change| change.path.ends_with(".rs")).flat_map(|change| &change.added);
    let own = added.filter_map(|(_, line)| Some(line.trim().strip_prefix("fn ")?.split_once("()")?.0));
    let own: BTreeSet<_> = own.collect();
    let is_own = |id: &String| id.rsplit_once("::").is_some_and(|(_, name)| own.contains(name));

    let mut found = Targets::default();
    for times in [1, REPEATS] {
        let (after, before) =
            tokio::try_join!(exam.repeat("the reference", &fixed, times), exam.repeat("the base", &unfixed, times))?;
        ensure_it_ran(&after[0])?;
        let mut untouched = None;
        if after[0].with_status(Status::Passed).any(|id| before[0].status(id).is_none()) {
            untouched = Some(examiner.run("the base's own tests", &examiner.mix(nothing, nothing).await?, 0).await?);
        }
        let evidence = Evidence { before: &before, after: &after, untouched: untouched.as_ref() };
        found = match evidence.targets(&task.fail_to_pass, &task.pass_to_pass) {
            // One round cannot tell a wrong target from a flaky one.
            Err(_) if times < REPEATS => continue,
            found => found.map_err(Unfit)?,
        };
        found.fail_to_pass.retain(|id| !is_own(id) || before[0].status(id).is_some());
        let has_names = !task.names_gone.is_empty() || !task.names_new.is_empty();
        match task.category {
            _ if !found.fail_to_pass.is_empty() => {}
            Category::Refactor if !has_names => bail!(unfit!("{NOTHING_TO_SHOW}")),
            Category::Refactor => {
                ensure!(!found.pass_to_pass.is_empty(), unfit!("no steady test guards the behaviour"))
            }
            _ if times > 1 => bail!(unfit!("its target tests are flaky: their results differ between {times} runs")),
            _ => bail!(unfit!("no test fails on the base and passes with the reference")),
        }
    }
    Ok(found)
}

/// For a test-writing task: the present tests that must stay, and those whose failing is nobody's fault.
async fn guarded_tests(exam: &Exam<'_>) -> Result<Targets> {
    let Exam { examiner, nothing, fix, tests, .. } = exam;
    let (old, new) = tokio::try_join!(examiner.mix(fix, nothing), examiner.mix(fix, tests))?;
    let (before, after) =
        tokio::try_join!(exam.repeat("the present tests", &old, REPEATS), exam.repeat("the reference", &new, REPEATS))?;
    ensure_it_ran(&after[0])?;
    let found = Evidence { before: &before, after: &after, untouched: None }.targets(&[], &[]).map_err(Unfit)?;
    let failing = before.iter().flat_map(|run| run.with_status(Status::Failed)).map(String::from);
    let set_aside = failing.chain(found.set_aside).collect::<BTreeSet<_>>().into_iter().collect();
    Ok(Targets { fail_to_pass: vec![], set_aside, ..found })
}

/// What is known to be wrong must fail the task's tests.
async fn prove(exam: &Exam<'_>, task: &Task) -> Result<()> {
    if task.category == Category::Tests {
        let present = exam.examiner.mix(&exam.fix, &exam.nothing).await?;
        let present = exam.repeat("the present tests", &present, 1).await?;
        for version in exam.wrong_versions(task).await? {
            if let Some(id) = exam.catcher(&present, &version, &exam.nothing).await? {
                bail!(unfit!("the present test `{id}` already catches {}", version.0));
            }
        }
        let grading = exam.grade_tests(task, &exam.tests).await?;
        ensure!(grading.outcome == Resolution::Resolved, unfit!("the reference fails: {}", grading.reason));
    }
    if !task.known_bad.is_empty() {
        let grading = exam.grade(task, &exam.repo.apply(&task.base, task.known_bad.as_bytes()).await?).await?;
        ensure!(grading.outcome != Resolution::Resolved, unfit!("the patch that is known to be bad passes its tests"));
    }
    Ok(())
}
