//! Proving a patch where the agent never was. Every run gets a fresh sandbox, and the agent's account plays no part.

mod decide;
mod inspect;
mod junit;
mod lint;
mod role;
mod variants;
mod verdict;

pub use role::Role;
pub use verdict::{Flag, FlagKind, Grade, Line, LintResult, Proof, Verdict};

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use anyhow::{Result, bail};
use askama::Template;
use futures_util::future::try_join_all;
use tokio::sync::{OnceCell, Semaphore};

use self::{decide::Evidence, junit::Report, variants::Variants};
use crate::{
    base::{Trouble, text},
    config::REPOSITORY_FILE,
    environment::Warm,
    git::{Patch, Repo},
    sandbox::Exit,
};

pub const MAX_PATCH_BYTES: usize = 10 << 20;

/// One command's result on one commit.
pub struct Run {
    exit: Exit,
    output: String,
    report: Option<Report>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Check {
    Test { project: usize },
    Lint { project: usize, command: usize },
}

type Runs = HashMap<(String, Check), Arc<OnceCell<Arc<Run>>>>;

pub struct Verifier<'a> {
    repo: &'a Repo,
    warm: &'a Warm,
    /// Each check runs once per commit: a verdict's commits often coincide, and an attempt asks again.
    runs: Mutex<Runs>,
    cores: Semaphore,
}

/// A verdict as plain text, for a terminal or for the agent.
#[derive(Template)]
#[template(path = "terminal/verdict.txt")]
pub struct VerdictText<'a> {
    verdict: &'a Verdict,
}

impl Verdict {
    pub fn text(&self) -> VerdictText<'_> {
        VerdictText { verdict: self }
    }
}

/// The verdict on a patch that need not be run to be rejected.
pub fn reject_unrun(patch: &Patch) -> Option<Verdict> {
    Some(inspect::objections(&patch.changes)).filter(|reasons| !reasons.is_empty()).map(Verdict::rejected)
}

pub fn reject_oversized() -> Verdict {
    Verdict::rejected(vec![format!("The patch is larger than the limit of {} MiB.", MAX_PATCH_BYTES >> 20)])
}

impl<'a> Verifier<'a> {
    pub fn new(repo: &'a Repo, warm: &'a Warm) -> Self {
        let cores = Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from));
        Self { repo, warm, runs: Mutex::default(), cores }
    }

    /// Fails when the checks cannot judge any patch, which is better learnt before money is spent.
    pub async fn check_base(&self) -> Result<()> {
        try_join_all(self.checks().map(|check| self.run_on_base(check))).await.map(drop)
    }

    pub async fn verify(&self, patch: &Patch) -> Result<Verdict> {
        if let Some(verdict) = reject_unrun(patch) {
            return Ok(verdict);
        }
        let variants = Variants::of(self.repo, patch).await?;
        let checks = self.checks().map(async |check| {
            let others = match check {
                Check::Test { .. } => [&variants.without_fix, &variants.base_tests],
                Check::Lint { .. } => [&variants.base_configuration, &variants.unsuppressed],
            };
            let runs = tokio::try_join!(
                self.run_on_base(check),
                self.run(&patch.commit, check),
                self.run(others[0], check),
                self.run(others[1], check)
            );
            runs.map(|runs| (check, runs))
        });

        let mut verdict = Verdict { flags: inspect::flags(&patch.changes), ..Verdict::default() };
        for (check, (base, patched, first, second)) in try_join_all(checks.collect::<Vec<_>>()).await? {
            match check {
                Check::Test { .. } => {
                    let runs = Evidence { base: &base, patched: &patched, without_fix: &first, base_tests: &second };
                    decide::weigh(&mut verdict, &runs, &patch.changes);
                }
                Check::Lint { .. } => {
                    let runs = lint::Evidence {
                        base: &base,
                        patched: &patched,
                        base_configuration: &first,
                        unsuppressed: &second,
                    };
                    lint::weigh(&mut verdict, self.command(check), &runs, &patch.changes);
                }
            }
        }
        Ok(decide::conclude(verdict))
    }

    fn checks(&self) -> impl Iterator<Item = Check> {
        self.warm.environment.projects.iter().enumerate().flat_map(|(project, commands)| {
            let lint = (0..commands.lint.len()).map(move |command| Check::Lint { project, command });
            [Check::Test { project }].into_iter().chain(lint)
        })
    }

    fn command(&self, check: Check) -> &str {
        let projects = &self.warm.environment.projects;
        match check {
            Check::Test { project } => &projects[project].test,
            Check::Lint { project, command } => &projects[project].lint[command],
        }
    }

    async fn run_on_base(&self, check: Check) -> Result<Arc<Run>> {
        let (run, command) = (self.run(&self.warm.base, check).await?, self.command(check));
        let problem = match run.exit {
            Exit::TimedOut => "runs out of time even without a patch; raise `test_timeout_seconds`",
            Exit::Code(126 | 127) => "cannot be run; correct it, or install its program with `setup`,",
            _ if run.report.is_none() && command.contains("AGENT_FIX_REPORT") => {
                "writes no JUnit report even without a patch; correct it or `setup`"
            }
            _ => return Ok(run),
        };
        bail!(
            Trouble::lasting(format!("`{}` {problem} in {REPOSITORY_FILE}", text::headline(command, 150)))
                .showing(&run.output)
        )
    }

    async fn run(&self, commit: &str, check: Check) -> Result<Arc<Run>> {
        let cell = self.runs.lock().expect("no holder panics").entry((commit.into(), check)).or_default().clone();
        cell.get_or_try_init(|| self.run_afresh(commit, check)).await.cloned()
    }

    async fn run_afresh(&self, commit: &str, check: Check) -> Result<Arc<Run>> {
        let _core = self.cores.acquire().await?;
        let which = if commit == self.warm.base { "the base" } else { &commit[..7] };
        tracing::info!("checking {which}: {}", text::headline(self.command(check), 150));
        let mut workspace = self.warm.open().await?;
        workspace.check_out(self.repo, commit).await?;
        let projects = &self.warm.environment.projects;
        let (output, report) = match check {
            Check::Lint { project, .. } => (workspace.lint(&projects[project], self.command(check)).await?, None),
            Check::Test { project } => {
                let tests = workspace.test(&projects[project], "", self.warm.environment.test_timeout).await?;
                (tests.output, tests.report.and_then(|xml| junit::parse(&xml).ok()))
            }
        };
        Ok(Arc::new(Run { exit: output.exit, output: output.text(), report }))
    }
}
