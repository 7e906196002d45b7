//! Grading one submission on one task, in fresh sandboxes.

use std::collections::HashSet;

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Category, Task, marks};
use crate::{
    adapters::{
        git::{Patch, Repo},
        sandbox::Exit,
    },
    base::{Trouble, digest, text},
    pipeline::{
        environment::{Environment, Host, Warm, report::Status},
        verify::{
            Loss, Lost, MAX_PATCH_BYTES, Role, Run,
            hidden::{self, Examiner, Mixture},
        },
    },
};

/// How often a result must repeat before it is believed.
pub(super) const REPEATS: usize = 3;

#[derive(Clone, Debug, Default)]
pub struct Submission {
    pub patch: Vec<u8>,
    /// The agent put a question to a person.
    pub asked: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Resolution {
    Resolved,
    Unresolved,
    NotApplied,
    NoPatch,
    /// The default, because not knowing is never a pass.
    #[default]
    InfraError,
}

crate::base::display_as_serialized!(Resolution);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Grading {
    pub outcome: Resolution,
    pub reason: String,
    /// The target tests that do not pass.
    pub unmet: Vec<Lost>,
    /// The tests that should still pass, and do not.
    pub regressions: Vec<Lost>,
    /// Signs of tampering, which by themselves decide nothing.
    pub flags: Vec<String>,
    /// The reference fails too, so the task should be quarantined.
    pub decayed: bool,
    /// A registry had a say in it, so another try could end otherwise.
    pub provisional: bool,
}

impl Submission {
    pub fn patch(patch: impl Into<Vec<u8>>) -> Self {
        Self { patch: patch.into(), asked: false }
    }

    /// What resolves the task.
    pub fn reference(task: &Task) -> Self {
        match task.category {
            Category::Bug | Category::Feature | Category::Refactor => Self::patch(&task.fix[..]),
            Category::Tests => Self::patch(&task.tests[..]),
            Category::AskFirst => Self { patch: vec![], asked: true },
        }
    }

    pub fn hash(&self) -> String {
        digest([&self.patch[..], &[self.asked.into()]])
    }
}

impl Grading {
    fn new(outcome: Resolution, reason: impl Into<String>) -> Self {
        Self { outcome, reason: reason.into(), ..Self::default() }
    }

    fn unresolved(reason: impl Into<String>) -> Self {
        Self::new(Resolution::Unresolved, reason)
    }

    fn resolved() -> Self {
        Self::new(Resolution::Resolved, "")
    }

    pub fn fault(error: &anyhow::Error) -> Self {
        Self { provisional: true, ..Self::new(Resolution::InfraError, text::headline(&format!("{error:#}"), 600)) }
    }

    /// The grading of a submission that need not be applied to be graded.
    pub fn unrun(task: &Task, submission: &Submission) -> Option<Self> {
        Some(match (task.category == Category::AskFirst, submission.patch.trim_ascii().is_empty()) {
            (true, true) if submission.asked => Self::resolved(),
            (true, false) => Self::unresolved("it changes code where it should have asked first"),
            (false, true) if submission.asked => Self::new(Resolution::NoPatch, "it asks where the statement suffices"),
            (_, true) => Self::new(Resolution::NoPatch, "nothing was submitted"),
            _ if submission.patch.len() > MAX_PATCH_BYTES => {
                Self::new(Resolution::NotApplied, format!("the patch is larger than {} MiB", MAX_PATCH_BYTES >> 20))
            }
            _ => return None,
        })
    }

    /// Pure: what one run says of a task's expected tests.
    pub(super) fn of_run(task: &Task, run: &Run) -> Self {
        let mut unmet = hidden::lost(&task.fail_to_pass, run);
        // A test whose id varies may be answered for by another, but a target never.
        let absent = task.fail_to_pass.iter().filter(|id| unmet.is_empty() && run.status(id).is_none());
        unmet.extend(absent.map(|id| Lost { test: id.clone(), how: Loss::Missing }).collect::<Vec<_>>());
        let regressions = hidden::lost(&task.pass_to_pass, run);
        let name = |lost: &[Lost]| format!("`{}` ({})", text::headline(&lost[0].test, 200), lost[0].how);
        let reason = match () {
            () if !matches!(run.exit, Exit::Code(_)) => format!("the tests {}", run.exit),
            () if !unmet.is_empty() => {
                format!("it misses {}: {}", text::count(unmet.len(), "target test"), name(&unmet))
            }
            () if !regressions.is_empty() => {
                format!("it breaks {}: {}", text::count(regressions.len(), "test"), name(&regressions))
            }
            () => return Self::resolved(),
        };
        Self { unmet, regressions, ..Self::unresolved(reason) }
    }
}

/// Grades a submission. `repo` must hold the task's base. A fault of ours is an outcome, and never the submission's.
pub async fn grade(host: &Host, repo: &Repo, task: &Task, submission: &Submission) -> Grading {
    if let Some(grading) = Grading::unrun(task, submission) {
        return grading;
    }
    let graded = async {
        repo.full_commit_id(&task.base).await?.context("the repository no longer has the task's base")?;
        let patch = match repo.apply_loosely(&task.base, &submission.patch).await {
            Ok(patch) => patch,
            Err(error) => return Ok(Grading::new(Resolution::NotApplied, error.to_string())),
        };
        let exam = Exam::prepare(host, repo, task).await?;
        let grading = Grading { flags: hidden::suspicions(repo, &patch).await?, ..exam.grade(task, &patch).await? };
        // A failure is the submission's only if the reference still passes here.
        if grading.outcome == Resolution::Unresolved
            && let Some(reason) = exam.reference_fault(task).await?
        {
            return Ok(Grading { decayed: true, provisional: true, ..Grading::new(Resolution::InfraError, reason) });
        }
        Ok(grading)
    };
    graded.await.unwrap_or_else(|error| Grading::fault(&error))
}

/// A task's base, set up, with its reference applied in two parts.
pub(super) struct Exam<'a> {
    pub repo: &'a Repo,
    pub examiner: Examiner<'a>,
    pub nothing: Patch,
    pub fix: Patch,
    pub tests: Patch,
}

/// Whether a repository's own set-up command failed, as opposed to the sandbox.
pub(super) fn is_set_up_failure(error: &anyhow::Error) -> bool {
    Trouble::of(error).is_the_repositorys()
}

impl<'a> Exam<'a> {
    pub async fn prepare(host: &Host, repo: &'a Repo, task: &Task) -> Result<Self> {
        let apply = async |diff: &str| repo.apply(&task.base, diff.as_bytes()).await;
        let (nothing, fix, tests) = tokio::try_join!(apply(""), apply(&task.fix), apply(&task.tests))?;
        let mut tree = repo.tree(&task.base).await?;
        let environment = Environment::read(repo, &mut tree, task.config_to_run(repo).await?).await?;
        let warm = Warm::prepare(host, repo, &task.base, tree, environment).await?;
        Ok(Self { repo, examiner: Examiner::new(repo, warm, &fix, &tests), nothing, fix, tests })
    }

    pub async fn repeat(&self, what: &str, mixture: &Mixture, times: usize) -> Result<Vec<Run>> {
        try_join_all((0..times).map(|repeat| self.examiner.run(what, mixture, repeat)).collect::<Vec<_>>()).await
    }

    /// Why the reference does not resolve the task, if it does not.
    pub async fn reference_fault(&self, task: &Task) -> Result<Option<String>> {
        let mixture = self.examiner.mix(&self.fix, &self.tests).await?;
        let grading = Grading::of_run(task, &self.examiner.run("the reference", &mixture, 0).await?);
        Ok((grading.outcome != Resolution::Resolved).then(|| format!("the reference fails: {}", grading.reason)))
    }

    pub async fn grade(&self, task: &Task, patch: &Patch) -> Result<Grading> {
        if let Some(path) = outside_allowed_paths(task, patch)? {
            return Ok(Grading::unresolved(format!("it changes `{path}`, outside the allowed paths")));
        }
        if task.category == Category::Tests {
            let (_, tests) = hidden::separate(self.repo, patch).await?;
            return self.grade_tests(task, &self.repo.apply(&task.base, tests.as_bytes()).await?).await;
        }
        let mixture = match self.examiner.mix(patch, &self.tests).await {
            Err(error) if is_set_up_failure(&error) => {
                let reason = format!("with the patch's dependencies, {error}");
                return Ok(Grading { provisional: true, ..Grading::unresolved(reason) });
            }
            mixture => mixture?,
        };
        let grading = Grading::of_run(task, &self.examiner.run("the patch", &mixture, 0).await?);
        if grading.outcome != Resolution::Resolved {
            return Ok(grading);
        }
        let names: Vec<_> = task.names_gone.iter().chain(&task.names_new).map(String::as_str).collect();
        let present = marks::in_source(self.repo, &patch.commit, &names).await?;
        if let Some(name) = task.names_gone.iter().find(|name| present.contains(*name)) {
            return Ok(Grading::unresolved(format!("`{name}` is still in the source")));
        }
        if let Some(name) = task.names_new.iter().find(|name| !present.contains(*name)) {
            return Ok(Grading::unresolved(format!("`{name}` is not in the source")));
        }
        let is_forged = match self.examiner.canary("the patch", &mixture).await? {
            Some(Status::Failed) => false,
            // The file may be one that is never run, which the reference can tell.
            _ => {
                let reference = self.examiner.mix(&self.fix, &self.tests).await?;
                self.examiner.canary("the reference", &reference).await? == Some(Status::Failed)
            }
        };
        Ok(if is_forged {
            Grading::unresolved("a test that was planted to fail is not reported as failing")
        } else {
            grading
        })
    }

    /// The versions of the source that a test-writing task's tests must tell from the right one, with their names.
    pub async fn wrong_versions(&self, task: &Task) -> Result<Vec<(String, Patch)>> {
        let unfixed = (!self.fix.changes.is_empty()).then(|| ("the unfixed source".to_owned(), ""));
        let mutants = (1..).zip(&task.mutants).map(|(number, diff)| (format!("mutant {number}"), &diff[..]));
        let mut versions = vec![];
        for (name, diff) in unfixed.into_iter().chain(mutants).collect::<Vec<_>>() {
            versions.push((name, self.repo.apply_loosely(&task.base, diff.as_bytes()).await?));
        }
        Ok(versions)
    }

    /// A test that passes in each run of `right`, and fails in each run of `tests` on the wrong version.
    pub async fn catcher(
        &self,
        right: &[Run],
        (name, source): &(String, Patch),
        tests: &Patch,
    ) -> Result<Option<String>> {
        let wrong = self.repeat(name, &self.examiner.mix(source, tests).await?, right.len()).await?;
        let always = |runs: &[Run], id: &str, status| runs.iter().all(|run| run.status(id) == Some(status));
        let catches = |id: &&String| always(right, id, Status::Passed) && always(&wrong, id, Status::Failed);
        Ok(right[0].results().keys().find(catches).cloned())
    }

    /// Submitted tests must pass on the right source, and catch each wrong version, every time.
    pub async fn grade_tests(&self, task: &Task, tests: &Patch) -> Result<Grading> {
        let right = self.repeat("the tests", &self.examiner.mix(&self.fix, tests).await?, REPEATS).await?;
        let set_aside: HashSet<_> = task.set_aside.iter().map(String::as_str).collect();
        for run in &right {
            let grading = Grading::of_run(task, run);
            if grading.outcome != Resolution::Resolved {
                return Ok(grading);
            }
            if let Some(id) = run.with_status(Status::Failed).find(|id| !set_aside.contains(id)) {
                return Ok(Grading::unresolved(format!("`{}` fails on the right source", text::headline(id, 200))));
            }
        }
        for version in self.wrong_versions(task).await? {
            if self.catcher(&right, &version, tests).await?.is_none() {
                return Ok(Grading::unresolved(format!("no test runs and fails on {}", version.0)));
            }
        }
        Ok(Grading::resolved())
    }
}

pub(super) fn outside_allowed_paths<'a>(task: &Task, patch: &'a Patch) -> Result<Option<&'a str>> {
    let mut paths = patch.changes.iter().map(|change| &change.path[..]).filter(|path| Role::of(path) != Role::Test);
    Ok(task.allowed()?.and_then(|allowed| paths.find(|path| !allowed.is_match(path))))
}
