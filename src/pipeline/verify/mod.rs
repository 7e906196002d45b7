//! Proving a patch where the agent never was. Every run gets a fresh sandbox, and the agent's account plays no part.

mod canary;
mod decide;
pub mod hidden;
mod hunks;
mod inline;
mod inspect;
mod lint;
mod project;
mod role;
mod runs;
mod scope;
mod variants;
mod verdict;

pub use inspect::is_prose;
pub use role::Role;
pub use runs::Run;
pub use scope::affected;
pub use verdict::{
    Demand, Flag, FlagKind, Grade, HunkProof, Line, LintResult, Loss, Lost, Proof, Verdict, VerdictText,
};

use std::{sync::Arc, time::Instant};

use anyhow::Result;
use futures_util::future::try_join_all;

use self::{
    project::{ProjectCheck, Subject},
    runs::{Bench, Check, Runs},
    variants::{File, Variants},
};
use crate::{
    adapters::git::{Patch, Repo},
    base::{Trouble, config::Project},
    pipeline::environment::Warm,
};

pub const MAX_PATCH_BYTES: usize = 10 << 20;

pub struct Verifier<'a> {
    runs: Runs<'a>,
    warm: &'a Warm,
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
        Self { runs: Runs::new(repo), warm }
    }

    /// A project's tests, then its linters, on the base. Fails when they could judge no patch.
    pub async fn try_base(&self, project: &Project) -> Result<Vec<Arc<Run>>> {
        Bench { runs: &self.runs, warm: self.warm, project }.check_base().await
    }

    pub async fn base_tests(&self, project: &Project) -> Result<Arc<Run>> {
        Bench { runs: &self.runs, warm: self.warm, project }.on_base(Check::Test("")).await
    }

    /// Tries the base before money is spent. Of several projects, there is no knowing yet which will matter.
    pub async fn check_base(&self) -> Result<()> {
        match &self.warm.environment.projects[..] {
            [only] => self.try_base(only).await.map(drop),
            _ => Ok(()),
        }
    }

    pub async fn verify(&self, patch: &Patch) -> Result<Verdict> {
        if let Some(verdict) = reject_unrun(patch) {
            return Ok(verdict);
        }
        let (repo, environment) = (self.runs.repo, &self.warm.environment);
        let own_set_up = match self.warm.for_patch(repo, patch).await {
            Ok(warm) => warm,
            Err(error) => match error.downcast::<Trouble>()? {
                trouble if trouble.is_the_repositorys() => {
                    let Trouble { message, output, .. } = trouble;
                    return Ok(Verdict {
                        output,
                        ..Verdict::rejected(vec![format!("With the patch's dependencies, {message}.")])
                    });
                }
                trouble => return Err(trouble.into()),
            },
        };
        let files = File::all(repo, patch).await?;
        let (checks, variants) =
            (files.iter().filter_map(File::checks).collect(), Variants::of(repo, patch, &files).await?);
        let subject = Subject { patch, files, checks, variants };
        let trial = |project| {
            let base = Bench { runs: &self.runs, warm: self.warm, project };
            ProjectCheck {
                base,
                patched: Bench { warm: own_set_up.as_ref().unwrap_or(self.warm), ..base },
                subject: &subject,
            }
            .run()
        };

        let mut verdict = Verdict { flags: inspect::flags(&subject.files), ..Verdict::default() };
        verdict.notes.extend(
            own_set_up
                .as_ref()
                .map(|_| "The patch changes what set-up reads, so it was given a fresh set-up of its own.".into()),
        );
        verdict.notes.extend(self.warm.lacks().map(|lack| format!("In the sandbox, {lack}.")));
        let affected = scope::affected(&environment.projects, patch.changes.iter().map(|change| &change.path[..]));
        let projects = |wanted| {
            environment.projects.iter().zip(&affected).filter(move |(_, is)| **is == wanted).map(|(project, _)| project)
        };
        let mut provers = vec![];
        for (findings, its_provers) in try_join_all(projects(true).map(trial).collect::<Vec<_>>()).await? {
            verdict.absorb(findings);
            provers.extend(its_provers);
        }

        // The dependency graph can miss a link, so the other projects run too, for as long as there is time.
        let deadline = Instant::now() + environment.unaffected_time;
        for project in projects(false).filter(|project| project.test.is_some()).collect::<Vec<_>>() {
            let has_time = verdict.reasons.is_empty() && Instant::now() < deadline;
            match if has_time { tokio::time::timeout_at(deadline.into(), trial(project)).await.ok() } else { None } {
                Some(Ok((findings, _))) => verdict.absorb(findings),
                Some(Err(error)) if Trouble::of(&error).retry_after.is_some() => return Err(error),
                Some(Err(_)) | None => verdict.left_to_ci.push(project.folder.clone()),
            }
        }

        let mut verdict = decide::conclude(verdict);
        if verdict.verdict != Grade::Rejected {
            verdict.hunks = hunks::prove(patch, &subject.files, &provers).await?;
        }
        Ok(verdict)
    }
}
