//! Experiments: submissions graded on a dataset's tasks, and the ledger of how each fared.

pub mod calibration;
mod compare;
pub mod conduct;
mod gate;
pub mod import;
mod lab;
mod leakage;
mod ledger;
pub mod online;
mod predictions;
mod release;
pub mod report;
mod run;
mod runner;
mod simulation;
mod statistics;
mod trial;

pub use compare::{Comparison, Flip, pass_share, points};
pub use gate::{Gate, Gated};
pub use lab::{Lab, Operation};
pub use ledger::{AttemptFacts, Counts, Experiment, LedgerRow};
pub use predictions::Predictions;
pub use release::{Action, Overview, Promotion, Release, Releases};
pub use run::{Estimate, Ran, Run, Terms};
pub use statistics::Decision;
pub use trial::{Finding, Trial};

use anyhow::Result;

use crate::{
    adapters::{git::Repo, store::Store},
    base::{config::Policy, digest, secrets},
    pipeline::environment::Host,
    workflows::dataset::{self, Dataset, Grading, Member, Submission, Task},
};

fn bar(policy: &Policy, tasks: usize) -> statistics::Bar {
    statistics::Bar { margin: policy.margin(tasks), allows_negative: policy.allow_negative }
}

/// Grades submissions on one dataset, and never the same content twice.
pub struct Grader<'a> {
    pub store: &'a Store,
    pub host: &'a Host,
    pub dataset: &'a Dataset,
    /// The task's repository, if the caller has it open.
    pub repo: Option<&'a Repo>,
}

impl Grader<'_> {
    /// A task that turns out to have decayed is quarantined.
    pub async fn row(&self, member: &Member, task: &Task, repeat: u32, submission: &Submission) -> Result<LedgerRow> {
        let patch_hash = submission.hash();
        let content = digest([env!("CARGO_PKG_VERSION"), &member.hash, &patch_hash]);
        let grading = match Grading::unrun(task, submission).or(self.store.grading(&content).await?) {
            Some(grading) => grading,
            None => {
                let grade = async |repo: &Repo| Box::pin(dataset::grade(self.host, repo, task, submission)).await;
                let grading = match self.repo {
                    Some(repo) => grade(repo).await,
                    None => match self.dataset.open(task).await {
                        Ok(repo) => grade(&repo).await,
                        Err(error) => Grading::fault(&error),
                    },
                };
                let grading = secrets::redacted(grading)?;
                if grading.decayed {
                    self.dataset.quarantine(member, &grading.reason).await?;
                }
                if !grading.provisional {
                    self.store.keep_grading(&content, &grading).await?;
                }
                grading
            }
        };
        Ok(LedgerRow { patch_hash, grading, ..LedgerRow::scheduled(member, task, repeat) })
    }

    /// A row for each task and repeat, whether or not anything was submitted for it.
    pub async fn ledger(
        &self,
        members: &[Member],
        repeats: u32,
        submitted: impl Fn(&Task, u32) -> Submission,
    ) -> Result<Vec<LedgerRow>> {
        // An older base's set-up serves the later ones.
        let (mut members, mut rows) = (Vec::from_iter(members), vec![]);
        members.sort_by_key(|member| member.created_at);
        for member in &members {
            let task = self.dataset.task(member).await?;
            for repeat in 1..=repeats {
                let row = self.row(member, &task, repeat, &submitted(&task, repeat)).await?;
                let (done, total) = (rows.len() + 1, members.len() * repeats as usize);
                tracing::info!("[{done}/{total}] {} {}", row.grading.outcome, row.task);
                rows.push(row);
            }
        }
        rows.sort_by(|a, b| a.task.cmp(&b.task));
        Ok(rows)
    }
}
