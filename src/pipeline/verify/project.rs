//! The runs that one project needs for a verdict, and the order in which they come.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use futures_util::future::try_join_all;

use super::{
    Role, Verdict,
    canary::{Canary, Language},
    decide::{self, Evidence},
    hunks::Provers,
    lint,
    runs::{Bench, Check, Run},
    variants::{File, Variants},
};
use crate::{
    adapters::{
        git::{FileChange, Patch},
        sandbox::Exit,
    },
    base::{Trouble, config::REPOSITORY_FILE, text},
    pipeline::environment::report::Status,
};

/// Two repeats at a time. More come only while a test that would count against the patch still looks steady.
const MOST_REPEATS: usize = 6;
const REPEAT_TIME: Duration = Duration::from_secs(300);
/// A suite that cannot run a few tests alone gets a canary only if it is this quick.
const CHEAP_SUITE: Duration = Duration::from_secs(30);

/// A patch, prepared for checking.
pub struct Subject<'a> {
    pub patch: &'a Patch,
    pub files: Vec<File<'a>>,
    /// Its changes to tests and their configuration.
    pub checks: Vec<FileChange>,
    pub variants: Variants,
}

/// The base and the patch may need different set-ups.
#[derive(Clone, Copy)]
pub struct ProjectCheck<'a> {
    pub base: Bench<'a>,
    pub patched: Bench<'a>,
    pub subject: &'a Subject<'a>,
}

impl Bench<'_> {
    /// Fails when the check could judge no patch.
    pub async fn on_base(self, check: Check<'_>) -> Result<Arc<Run>> {
        let run = self.run("the base", &self.warm.base, check).await?;
        let command =
            if let Check::Lint(command) = check { command } else { self.project.test.as_deref().unwrap_or_default() };
        let problem = match run.exit {
            _ if matches!(check, Check::Lint(_)) && self.warm.environment.lint_is_detected => return Ok(run),
            Exit::TimedOut => {
                format!("runs out of time even without a patch; raise `test_timeout_seconds` in {REPOSITORY_FILE}")
            }
            Exit::Exceeded(_) => format!("{} even without a patch; raise it in the server's settings", run.exit),
            Exit::Code(126 | 127) => {
                format!("cannot be run; correct it, or install its program with `setup`, in {REPOSITORY_FILE}")
            }
            _ if run.report.is_none() && command.contains("AGENT_FIX_REPORT") => {
                let lack = self.warm.lacks().map(|lack| format!(" (note that {lack})")).unwrap_or_default();
                format!("writes no report even without a patch{lack}; correct it or `setup` in {REPOSITORY_FILE}")
            }
            _ => return Ok(run),
        };
        bail!(Trouble::lasting(format!("`{}` {problem}", text::headline(command, 150))).showing(&run.output))
    }

    pub async fn check_base(self) -> Result<Vec<Arc<Run>>> {
        let tests = self.project.test.iter().map(|_| Check::Test(""));
        let checks: Vec<_> = tests
            .chain(self.project.lint.iter().map(|command| Check::Lint(command)))
            .map(|check| self.on_base(check))
            .collect();
        try_join_all(checks).await
    }
}

impl<'a> ProjectCheck<'a> {
    pub async fn run(self) -> Result<(Verdict, Option<Provers<'a>>)> {
        let lints: Vec<_> = self.base.project.lint.iter().map(|command| self.lint(command)).collect();
        let ((mut verdict, provers), lints) = tokio::try_join!(self.test(), try_join_all(lints))?;
        lints.into_iter().for_each(|lint| verdict.absorb(lint));
        Ok((verdict, provers))
    }

    async fn lint(self, command: &str) -> Result<Verdict> {
        let (Subject { patch, variants, .. }, check) = (self.subject, Check::Lint(command));
        let (base, patched, base_configuration, unsuppressed) = tokio::try_join!(
            self.base.on_base(check),
            self.patched.run("the patch", &patch.commit, check),
            self.patched.run("the patch under the base's configuration", &variants.base_configuration, check),
            self.patched.run("the patch without its suppressions", &variants.unsuppressed, check)
        )?;
        let runs = lint::Evidence {
            base: &base,
            patched: &patched,
            base_configuration: &base_configuration,
            unsuppressed: &unsuppressed,
        };
        Ok(lint::weigh(command, &runs, &patch.changes))
    }

    async fn test(self) -> Result<(Verdict, Option<Provers<'a>>)> {
        let (Subject { patch, checks, variants, .. }, all) = (self.subject, Check::Test(""));
        if self.base.project.test.is_none() {
            return Ok((Verdict::default(), None));
        }
        let (base, patched, without_fix, base_tests, base_configuration) = tokio::try_join!(
            self.base.on_base(all),
            self.patched.run("the patch", &patch.commit, all),
            self.patched.run("the patch's tests without its fix", &variants.without_fix, all),
            self.patched.run("the base's tests with the fix", &variants.base_tests, all),
            self.patched.run("the patch under the base's configuration", &variants.base_configuration, all)
        )?;
        let runs = Evidence {
            base: &base,
            patched: &patched,
            without_fix: &without_fix,
            base_tests: &base_tests,
            base_configuration: &base_configuration,
        };
        let mut verdict = self.weigh_without_flaky_tests(&runs, checks).await?;
        if !verdict.reasons.is_empty() || patched.report.is_none() {
            return Ok((verdict, None));
        }
        let selected = self.send_canary(&mut verdict, &patched).await?;
        let provers = (!verdict.proofs.is_empty()).then(|| Provers {
            bench: self.patched,
            selected,
            proofs: verdict.proofs.clone(),
        });
        Ok((verdict, provers))
    }

    /// Only the base is ever repeated: repeating the patch would be retrying until green.
    async fn weigh_without_flaky_tests(self, runs: &Evidence<'_>, checks: &[FileChange]) -> Result<Verdict> {
        let (mut flaky, mut repeats) = (BTreeSet::new(), 0);
        loop {
            let verdict = decide::weigh(runs, checks, &flaky);
            let Some(base) = runs.base.report.as_ref().filter(|_| runs.patched.report.is_some()) else {
                return Ok(verdict);
            };
            let accused = verdict.lost.len();
            let wants_more = match repeats {
                0 => accused > 0 || verdict.proofs.iter().any(|proof| base.contains_key(&proof.test)),
                _ => {
                    (1..=10).contains(&accused)
                        && repeats < MOST_REPEATS
                        && runs.base.took * (repeats as u32 + 2) < REPEAT_TIME
                }
            };
            if !wants_more {
                return Ok(verdict);
            }
            let repeat =
                |number| self.base.run("the base again, for flaky tests", &self.base.warm.base, Check::Repeat(number));
            let (first, second) = tokio::try_join!(repeat(repeats), repeat(repeats + 1))?;
            for again in [&first.report, &second.report].into_iter().flatten() {
                // An id can vary from run to run, but a run that was cut short says nothing of the tests that it missed.
                let differs = base.iter().filter(|(id, result)| {
                    again.get(*id).map_or(again.len() >= base.len(), |other| other.status != result.status)
                });
                flaky.extend(differs.map(|(id, _)| id.clone()));
            }
            repeats += 2;
        }
    }

    /// Runs the patch's test files once more with a canary among them. Returns a selection that holds every proof.
    async fn send_canary(self, verdict: &mut Verdict, whole: &Run) -> Result<String> {
        let (patch, project, repo) = (self.subject.patch, self.base.project, self.base.runs.repo);
        let files = self.test_files().await?;
        let selects = project.test.as_ref().is_some_and(|test| test.contains("AGENT_FIX_TESTS"));
        let Some((host, content, language)) = files.first().filter(|_| selects || whole.took < CHEAP_SUITE) else {
            return Ok(String::new());
        };
        let same_language = files.iter().filter(|(.., other)| other == language);
        let names: Vec<_> =
            same_language.map(|(path, ..)| path[project.folder.len()..].trim_start_matches('/')).collect();
        let canary = Canary::new();
        let selected = if selects { language.select(&names, &verdict.proofs, &canary) } else { String::new() };
        let with_canary = async |bench: Bench<'_>, what, keep: fn(&FileChange) -> bool, content: &[u8]| {
            let commit = repo.variant(patch, keep, vec![(host, canary.added_to(content, *language))]).await?;
            bench.run(what, &commit, Check::Test(&selected)).await
        };

        let run = with_canary(self.patched, "the patch with a test that must fail", |_| true, content).await?;
        let is_forged = match canary.status(run.report.as_ref()) {
            Some(Status::Failed) => false,
            Some(Status::Passed) => true,
            // The file may be one that is never run, which the base can tell.
            None | Some(Status::Skipped) => {
                let (keep, content): (fn(&FileChange) -> bool, _) = match repo.read(&patch.base, host).await? {
                    Some(content) => (|_| false, content),
                    None => (|change| Role::of(&change.path) == Role::Test, content.clone()),
                };
                let control = with_canary(self.base, "the base with a test that must fail", keep, &content).await?;
                canary.status(control.report.as_ref()) == Some(Status::Failed)
            }
        };
        if is_forged {
            verdict.reasons.push("With the patch, a test that was planted to fail is not reported as failing, so its results cannot be believed.".into());
        }
        verdict.flaky.extend(
            verdict
                .proofs
                .extract_if(.., |proof| run.status(&proof.test) == Some(Status::Failed))
                .map(|proof| proof.test),
        );
        Ok(if verdict.proofs.iter().all(|proof| run.status(&proof.test).is_some()) { selected } else { String::new() })
    }

    /// The project's test files that the patch changes or, failing those, one of the base's that is near a change.
    async fn test_files(self) -> Result<Vec<(String, Vec<u8>, Language)>> {
        let (Subject { files, checks, .. }, project) = (self.subject, self.base.project);
        let with_tests = |(path, content): (&str, &Vec<u8>)| {
            Some((path.to_owned(), content.clone(), Language::of_tests(path, content)?))
        };
        let checked: BTreeSet<_> = checks.iter().map(|change| &change.path).collect();
        let own = files.iter().filter(|file| project.contains(&file.change.path));
        let changed = own.clone().filter(|file| checked.contains(&file.change.path) || file.rust().is_some());
        let changed: Vec<_> =
            changed.map(|file| (&file.change.path[..], &file.patched)).filter_map(with_tests).collect();
        let Some(first) = own.map(|file| &file.change.path).next().filter(|_| changed.is_empty()) else {
            return Ok(changed);
        };

        let stem = first.rsplit('/').next().and_then(|name| name.split('.').next()).unwrap_or_default();
        let tests =
            self.base.warm.tree.objects.iter().filter(|(path, _)| path.contains("test") || path.contains("spec"));
        let mut tests: Vec<_> = tests
            .filter(|(path, _)| project.contains(path) && !checked.contains(path) && Role::of(path) == Role::Test)
            .collect();
        tests.sort_by_key(|(path, _)| (!path.contains(stem), path.matches('/').count()));
        tests.truncate(10);
        let contents = self.base.runs.repo.blobs(tests.iter().map(|(_, object)| object.to_string()).collect()).await?;
        Ok(tests.iter().map(|(path, _)| &path[..]).zip(&contents).filter_map(with_tests).take(1).collect())
    }
}
