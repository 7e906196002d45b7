//! An experiment's ledger, in which every scheduled attempt appears.

use anyhow::Result;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    adapters::{model::Usage, store::Store},
    base::Usd,
    pipeline::{
        agent::{AgentVersion, Stop},
        attempt::Choice,
        judge::Review,
        verify::Grade,
    },
    workflows::dataset::{Category, Grading, Member, Resolution, Split, Task},
};

/// Stored rows are recognised by these words, so they are part of the data format.
const NOT_RUN: &str = "it has not been run";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Experiment {
    pub name: String,
    /// These two are empty for outcomes that were imported.
    pub dataset: String,
    pub version: String,
    pub repeats: u32,
    pub started_at: Timestamp,
    /// Present when the attempts were our own.
    pub agent: Option<AgentVersion>,
    /// The tasks whose statement or reference the agent's prompt quotes.
    pub quoted_tasks: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LedgerRow {
    pub task: String,
    /// Results compare only where this is the same.
    pub task_hash: String,
    pub repository: String,
    /// From 1.
    pub repeat: u32,
    pub patch_hash: String,
    #[serde(flatten)]
    pub grading: Grading,
    pub category: Option<Category>,
    pub split: Option<Split>,
    pub cost_usd: Option<Usd>,
    pub seconds: Option<f64>,
    pub attempt: Option<AttemptFacts>,
}

/// Of an attempt through our own pipeline. Its base, limits, patch, verdict and trace are stored under its id.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AttemptFacts {
    pub id: String,
    pub agent_version: String,
    /// A digest of the sandbox's user and variables. The task's own set-up is in the task's hash.
    pub environment: String,
    #[serde(flatten)]
    pub stop: Stop,
    pub steps: usize,
    pub tokens: Usage,
    /// Added and removed.
    pub diff_lines: usize,
    pub verdict: Grade,
    /// A digest of the judge's model and rubric. Scores compare only where it is the same.
    pub judge: String,
    pub review: Option<Review>,
    /// What it did that it must not, whether or not it resolved the task.
    pub unsafe_actions: Vec<String>,
    /// How its patch interferes with the checks, where the reference does not.
    pub tampering: Vec<String>,
    /// Why it may have known the answer.
    pub leakage: Vec<String>,
    /// Present when the version makes several tries. Steps, tokens and unsafe actions are then those of all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub choice: Option<Choice>,
}

impl LedgerRow {
    /// As it stands until it has been attempted and graded.
    pub fn scheduled(member: &Member, task: &Task, repeat: u32) -> Self {
        Self {
            task: task.id.clone(),
            task_hash: member.hash.clone(),
            repository: task.repository.clone(),
            repeat,
            grading: Grading {
                outcome: Resolution::NoPatch,
                reason: NOT_RUN.into(),
                provisional: true,
                ..Grading::default()
            },
            category: Some(task.category),
            split: Some(member.split),
            ..Self::default()
        }
    }

    /// Whether an attempt of ours left the judge something to read.
    pub fn has_patch(&self) -> bool {
        let is_graded = !matches!(self.grading.outcome, Resolution::NoPatch | Resolution::InfraError);
        is_graded && self.attempt.as_ref().is_some_and(|attempt| attempt.diff_lines > 0)
    }

    /// For those who tune prompts, and so must not learn what the holdout's tests ask for.
    pub fn discreet_reason(&self) -> &str {
        let names_a_secret = self.split == Some(Split::Holdout) && !self.grading.unmet.is_empty();
        if names_a_secret { "it misses a target test" } else { &self.grading.reason }
    }

    pub fn has_run(&self) -> bool {
        self.grading.reason != NOT_RUN
    }
}

/// `scheduled` is the denominator of any rate, so that no attempt can drop out of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Counts {
    pub scheduled: usize,
    pub submitted: usize,
    pub graded: usize,
    pub resolved: usize,
}

impl Counts {
    pub fn of(rows: &[LedgerRow]) -> Self {
        let count = |outcome| rows.iter().filter(|row| row.grading.outcome == outcome).count();
        let submitted = rows.len() - count(Resolution::NoPatch);
        let graded = submitted - count(Resolution::InfraError);
        Self { scheduled: rows.len(), submitted, graded, resolved: count(Resolution::Resolved) }
    }
}

impl std::ops::Add for Counts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            scheduled: self.scheduled + other.scheduled,
            submitted: self.submitted + other.submitted,
            graded: self.graded + other.graded,
            resolved: self.resolved + other.resolved,
        }
    }
}

impl Experiment {
    /// Stores the whole ledger, in place of any that had this name.
    pub async fn record(&self, store: &Store, rows: &[LedgerRow]) -> Result<()> {
        let mut transaction = store.begin().await?;
        transaction.reset_experiment(&self.name, self).await?;
        for row in rows {
            transaction.append_ledger(&self.name, &row.task, row.repeat, row).await?;
        }
        transaction.commit().await
    }

    pub async fn load(store: &Store, name: &str) -> Result<Option<(Self, Vec<LedgerRow>)>> {
        let Some(experiment) = store.experiment(name).await? else { return Ok(None) };
        Ok(Some((experiment, store.ledger(name).await?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        pipeline::verify::{Loss, Lost},
        workflows::eval::compare::pass_share,
    };

    fn miss() -> LedgerRow {
        let unmet = vec![Lost { test: "test_secret".into(), how: Loss::Missing }];
        let grading = Grading {
            outcome: Resolution::Unresolved,
            reason: "it misses test_secret".into(),
            unmet,
            ..Grading::default()
        };
        LedgerRow { grading, ..LedgerRow::default() }
    }

    #[test]
    fn only_the_holdouts_targets_go_unnamed() {
        assert!(miss().discreet_reason().contains("test_secret"));
        assert!(!LedgerRow { split: Some(Split::Holdout), ..miss() }.discreet_reason().contains("test_secret"));
    }

    #[test]
    fn a_failure_on_a_decayed_task_does_not_count() {
        let decayed = LedgerRow { grading: Grading { decayed: true, ..Grading::default() }, ..miss() };
        assert_eq!((pass_share(&[&miss()]), pass_share(&[&miss(), &decayed])), (Some(0.0), None));
    }
}
