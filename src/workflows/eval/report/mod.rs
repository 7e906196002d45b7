//! What an experiment came to. A ledger may say little, and whatever it does not say is absent here, never zero.

mod charts;
mod findings;
mod measures;
mod models;
mod outline;
mod passes;
mod render;
mod sections;

pub use findings::{Failure, Finding, LostTask, Regression, Severity};
pub use measures::{ItemScores, Measure, Quantity};
pub use models::{Escalation, ModelPart};
pub use passes::{Group, PassRate, Repeated};

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Action, Comparison, Counts, Decision, Experiment, LedgerRow, Release};
use crate::{
    adapters::store::Store,
    base::{config::Settings, text},
    pipeline::attempt::trace_text,
    workflows::dataset::{Dataset, Resolution, State},
};

const MOST_TRACED_TASKS: usize = 25;
const EXCERPT_BYTES: usize = 12_000;
const LATEST_RELEASES: usize = 12;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub name: String,
    pub dataset: Option<String>,
    /// Its name and its id.
    pub agent: Option<String>,
    pub started_at: Timestamp,
    #[serde(flatten)]
    pub counts: Counts,
    pub baseline: Option<String>,
    pub comparison: Option<Comparison>,
    pub holdout_uses: Option<usize>,
    pub defective: BTreeSet<String>,
    /// Present when a task is defective.
    pub without_defective: Option<Group>,
    pub pass_at_1: Option<PassRate>,
    pub repeated: Vec<Repeated>,
    pub categories: Vec<Group>,
    pub repositories: Vec<Group>,
    pub judge: Vec<ItemScores>,
    pub measures: Vec<Measure>,
    /// Present when the version makes several tries.
    pub escalation: Option<Escalation>,
    pub regressions: Vec<Regression>,
    pub failures: Vec<Failure>,
    /// How many attempts were our own, so that their actions are known.
    pub observed: usize,
    pub safety: Vec<Finding>,
    pub leakage: Vec<Finding>,
    /// Against a baseline, the tasks on which it does worse. Without one, those that it never resolved.
    pub lost: Vec<LostTask>,
    /// Oldest first.
    pub releases: Vec<Released>,
    /// Excerpts, by attempt.
    pub traces: BTreeMap<String, String>,
}

/// An entry of the release log, without the version's content.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Released {
    pub at: Timestamp,
    pub action: Action,
    pub name: String,
    pub version: String,
    pub share: f64,
    pub reason: Option<String>,
    pub gated: Option<Counts>,
}

/// What a report knows beyond its own ledger.
#[derive(Clone, Debug, Default)]
pub struct Context {
    /// With the baseline's name.
    pub comparison: Option<(String, Comparison)>,
    pub baseline_rows: Vec<LedgerRow>,
    pub releases: Vec<Release>,
    /// Tasks that have since been quarantined or retired.
    pub defective: BTreeSet<String>,
    pub holdout_uses: Option<usize>,
    /// As text, by attempt.
    pub traces: BTreeMap<String, String>,
}

impl Report {
    pub fn of(experiment: &Experiment, rows: &[LedgerRow], context: Context) -> Self {
        let is_defective = |row: &&LedgerRow| row.grading.decayed || context.defective.contains(&row.task);
        let defective: BTreeSet<_> = rows.iter().filter(is_defective).map(|row| row.task.clone()).collect();
        let sound = || rows.iter().filter(|row| !defective.contains(&row.task)).cloned().collect::<Vec<_>>();
        let lost = findings::lost(rows, &context);
        let excerpt = |id: &String| Some((id.clone(), excerpt(context.traces.get(id)?)));
        let traces = traced(&lost).filter_map(excerpt).collect();
        let older = context.releases.len().saturating_sub(LATEST_RELEASES);
        let (baseline, comparison) = context.comparison.unzip();
        Self {
            name: experiment.name.clone(),
            dataset: (!experiment.dataset.is_empty()).then(|| format!("{}@{}", experiment.dataset, experiment.version)),
            agent: experiment.agent.as_ref().map(|agent| format!("{} ({})", agent.name, agent.id())),
            started_at: experiment.started_at,
            counts: Counts::of(rows),
            holdout_uses: context.holdout_uses,
            without_defective: (!defective.is_empty()).then(|| Group::of("without defective tasks".into(), &sound())),
            pass_at_1: PassRate::of(rows),
            repeated: Repeated::of(rows),
            categories: Group::all(rows, |row| row.category.map(|category| category.to_string())),
            repositories: Group::all(rows, |row| Some(row.repository.clone()).filter(|name| !name.is_empty())),
            judge: ItemScores::of(rows, &context.baseline_rows),
            measures: Measure::of(rows, &context.baseline_rows),
            escalation: Escalation::of(rows),
            regressions: findings::regressions(rows),
            failures: findings::failures(rows),
            observed: rows.iter().filter(|row| row.attempt.is_some()).count(),
            safety: findings::safety(rows),
            leakage: findings::leakage(experiment, rows),
            releases: context.releases.into_iter().skip(older).map(Released::from).collect(),
            baseline,
            comparison,
            defective,
            lost,
            traces,
        }
    }

    /// Whether there is a comparison, and it does not let the candidate ship.
    pub fn holds(&self) -> bool {
        self.comparison.as_ref().is_some_and(|comparison| comparison.decision != Decision::Ship)
    }
}

impl From<Release> for Released {
    fn from(Release { at, action, agent, version, share, reason, gated, .. }: Release) -> Self {
        Self { at, action, name: agent.name, version, share, reason, gated }
    }
}

/// The attempts whose traces a report carries.
fn traced(lost: &[LostTask]) -> impl Iterator<Item = &String> {
    lost.iter().take(MOST_TRACED_TASKS).flat_map(|task| task.attempt.iter().chain(&task.baseline_attempt))
}

fn excerpt(trace: &str) -> String {
    text::printable(&text::clip(trace.trim(), EXCERPT_BYTES))
}

impl Context {
    /// Adds what the store knows: the releases, the defective tasks, and the traces of lost tasks.
    pub async fn completed(
        mut self,
        store: &Store,
        settings: &Settings,
        experiment: &Experiment,
        rows: &[LedgerRow],
    ) -> Result<Self> {
        self.releases = Release::log(store).await?;
        if !experiment.dataset.is_empty() {
            let entries = Dataset::new(store, settings, &experiment.dataset)?.entries().await?;
            let out = entries.into_iter().filter(|entry| matches!(entry.state, State::Quarantined | State::Retired));
            self.holdout_uses = Some(store.holdout_uses(&experiment.dataset).await?).filter(|uses| *uses > 0);
            self.defective.extend(out.map(|entry| entry.id));
        }
        let attempts: Vec<_> = traced(&findings::lost(rows, &self)).cloned().collect();
        for attempt in attempts {
            let text = trace_text(store, &attempt).await?;
            if !text.is_empty() {
                self.traces.insert(attempt, text);
            }
        }
        Ok(self)
    }
}

/// The attempts that have been run, by task.
fn by_task(rows: &[LedgerRow]) -> BTreeMap<&str, Vec<&LedgerRow>> {
    let mut tasks = BTreeMap::<_, Vec<_>>::new();
    rows.iter().filter(|row| row.has_run()).for_each(|row| tasks.entry(&row.task[..]).or_default().push(row));
    tasks
}

fn is_resolved(row: &LedgerRow) -> bool {
    row.grading.outcome == Resolution::Resolved
}

fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}
