//! What the command line can ask for, here or of a server. Both run this same code.

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, to_value};

use super::{
    Comparison, Counts, Experiment, Gate, LedgerRow, Promotion, Ran, Release, Releases, Run,
    report::{self, Report},
    run::Tally,
};
use crate::{
    adapters::store::Store,
    base::config::{AgentFile, ModelConfig, Policy, Settings},
    pipeline::agent::AgentVersion,
    workflows::dataset::check_name,
};

/// Fields of a request that change neither the price of a token nor the most that it may use.
const TUNING_FIELDS: [&str; 6] = ["temperature", "top_p", "reasoning", "reasoning_effort", "thinking", "output_config"];

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Run(Run),
    Import { name: String, rows: Vec<LedgerRow> },
    Compare { baseline: String, candidate: String, policy: Policy },
    Report { name: String, baseline: Option<String>, policy: Policy },
    Gate(Box<Gate>),
    Releases,
    Promote(Box<Promotion>),
    RollBack { by: String, reason: Option<String> },
}

pub struct Lab<'a> {
    pub settings: &'a Settings,
    pub store: &'a Store,
    pub progress: &'a (dyn Fn(String) + Sync),
    /// Once nobody waits for the result, no further attempt begins.
    pub is_abandoned: &'a (dyn Fn() -> bool + Sync),
    /// Whether attempts are left to the workers on this database, as a server leaves them.
    pub has_workers: bool,
}

impl Lab<'_> {
    pub async fn perform(&self, operation: &Operation) -> Result<Value> {
        let store = self.store;
        Ok(match operation {
            Operation::Run(run) => to_value(self.run(run).await?),
            Operation::Import { name, rows } => {
                check_name(name, "an experiment's name")?;
                let repeats = rows.iter().map(|row| row.repeat).max().unwrap_or(1);
                Experiment { name: name.clone(), repeats, started_at: Timestamp::now(), ..Experiment::default() }
                    .record(store, rows)
                    .await?;
                to_value(Ran::of(vec![Tally { name: name.clone(), counts: Counts::of(rows) }]))
            }
            Operation::Compare { baseline, candidate, policy } => {
                let ((_, old), (experiment, new)) = (self.ledger(baseline).await?, self.ledger(candidate).await?);
                to_value(Comparison::of(&old, &new, policy, None).minding(&experiment))
            }
            Operation::Report { name, baseline, policy } => {
                let ((experiment, rows), mut context) = (self.ledger(name).await?, report::Context::default());
                if let Some(baseline) = baseline {
                    context.baseline_rows = self.ledger(baseline).await?.1;
                    context.comparison = Some((
                        baseline.clone(),
                        Comparison::of(&context.baseline_rows, &rows, policy, None).minding(&experiment),
                    ));
                }
                to_value(self.report(&experiment, &rows, context).await?)
            }
            Operation::Gate(gate) => to_value(self.gate(gate).await?),
            Operation::Releases => to_value(Releases::overview(store, None).await?),
            Operation::Promote(promotion) => {
                let refused = Releases::load(store).await?.promote(store, self.settings, promotion).await?;
                to_value(Releases::overview(store, refused).await?)
            }
            Operation::RollBack { by, reason } => {
                Releases::load(store).await?.roll_back(store, by, reason.clone()).await?;
                to_value(Releases::overview(store, None).await?)
            }
        }?)
    }

    pub(super) fn say(&self, line: String) {
        (self.progress)(line);
    }

    pub(super) async fn report(
        &self,
        experiment: &Experiment,
        rows: &[LedgerRow],
        context: report::Context,
    ) -> Result<Report> {
        Ok(Report::of(experiment, rows, context.completed(self.store, self.settings, experiment, rows).await?))
    }

    async fn ledger(&self, name: &str) -> Result<(Experiment, Vec<LedgerRow>)> {
        Experiment::load(self.store, name)
            .await?
            .with_context(|| format!("there is no experiment `{name}`; run, grade or import it first"))
    }

    /// Whoever edits an agent file must get to choose neither where the server's key goes, nor what its budget counts.
    pub async fn check_models(&self, operation: &Operation) -> Result<()> {
        let asked: Vec<&AgentVersion> = match operation {
            Operation::Run(run) => run.versions.iter().collect(),
            Operation::Gate(gate) => gate.baseline.iter().chain([&gate.candidate]).collect(),
            Operation::Promote(promotion) => vec![&promotion.agent],
            _ => vec![],
        };
        let mut versions: Vec<_> = Release::log(self.store).await?.into_iter().map(|release| release.agent).collect();
        for file in [&self.settings.agent, &self.settings.judge].into_iter().flatten() {
            versions.push(AgentVersion::freeze(AgentFile::load(file)?));
        }
        let known: Vec<ModelConfig> = versions.iter().flat_map(AgentVersion::models).cloned().collect();
        for (name, model) in asked.iter().flat_map(|version| version.models().map(|model| (&version.name, model))) {
            let is_known = |other: &ModelConfig| {
                other.base_url == model.base_url && other.api.key_variable() == model.api.key_variable()
            };
            ensure!(
                crate::adapters::model::is_at_its_maker(model) || known.iter().any(is_known),
                "the server does not yet use the `base_url` of `{name}`; name it in the server's own agent or judge file first"
            );
            let billed = |model: &ModelConfig| {
                let mut extra = model.extra.clone();
                extra.retain(|field, _| !TUNING_FIELDS.contains(&&field[..]));
                (model.price.clone(), model.max_tokens_field.clone(), extra)
            };
            ensure!(
                billed(model) == Default::default()
                    || known.iter().any(|other| other.id == model.id && billed(other) == billed(model)),
                "the server does not yet use the `price`, `max_tokens_field` or `extra` of `{name}`; name them in the server's own agent or judge file first"
            );
        }
        Ok(())
    }
}
