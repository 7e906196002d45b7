//! Whether a candidate may take the baseline's place. It spends only until it knows.

use anyhow::{Context, Result, ensure};
use askama::Template;
use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Comparison, Decision, Estimate, Lab, LedgerRow, Releases, Terms, bar,
    compare::conduct_vetoes,
    report::{self, Report},
    runner::Runner,
    simulation::{Power, Simulation},
    statistics::TASKS_BETWEEN_LOOKS,
};
use crate::{base::config::Policy, pipeline::agent::AgentVersion, workflows::dataset::Member};

const PREVIEWED_DIFFERENCES: [f64; 5] = [-0.2, -0.1, 0.0, 0.1, 0.2];
const PREVIEW_RUNS: usize = 400;

#[derive(Debug, Serialize, Deserialize)]
pub struct Gate {
    pub terms: Terms,
    pub candidate: AgentVersion,
    /// The version that the bot runs, unless given.
    pub baseline: Option<AgentVersion>,
    pub policy: Policy,
}

/// What a gate came to. It is kept, since it is what permits a release.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Gated {
    #[serde(flatten)]
    pub comparison: Comparison,
    pub baseline_version: String,
    pub candidate_version: String,
    /// The names of the baseline's ledger and the candidate's. Empty after an estimate alone.
    pub experiments: [String; 2],
    pub dataset: String,
    pub dataset_version: String,
    /// Which of that version's tasks, as in `holdout`. Empty for all.
    pub subset: String,
    pub planned_tasks: usize,
    pub repeats: u32,
    /// False when money or faults ended it first.
    pub is_complete: bool,
    /// How many versions have been run on this dataset's holdout.
    pub holdout_uses: usize,
    pub estimate: Estimate,
    pub policy: Policy,
    pub at: Timestamp,
}

#[derive(Template)]
#[template(path = "eval/power.txt")]
struct PowerText {
    trial: Simulation,
    powers: [Power; 5],
}

impl Lab<'_> {
    /// There is no report after an estimate alone.
    pub(super) async fn gate(
        &self,
        Gate { terms, candidate, baseline, policy }: &Gate,
    ) -> Result<(Gated, Option<Report>)> {
        let baseline = &match baseline {
            Some(version) => version.clone(),
            None => Releases::load(self.store)
                .await?
                .version(self.settings, None)
                .context("no version is in use; name one to compare with, by --baseline FILE")?,
        };
        ensure!(
            baseline.id() != candidate.id(),
            "the candidate is the baseline, {}; change its model, prompt or limits",
            baseline.id()
        );
        let ((dataset, tasks), versions) = (self.tasks(terms).await?, [baseline, candidate]);
        let (planned, runner) =
            (tasks.members.len(), &Runner::new(self, &dataset, &versions, terms.budget, terms.is_judged)?);
        let mut gated = Gated {
            baseline_version: baseline.id(),
            candidate_version: candidate.id(),
            dataset: dataset.name.clone(),
            dataset_version: tasks.name.clone(),
            subset: terms.selection.subset(),
            planned_tasks: planned,
            policy: policy.clone(),
            at: Timestamp::now(),
            ..Gated::default()
        };
        gated.repeats = repeats(&gated, &self.store.gates(&candidate.id()).await?);
        let trial = Simulation { tasks: planned, repeats: gated.repeats, bar: bar(policy, planned), is_lumpy: true };
        self.say(
            PowerText { trial, powers: PREVIEWED_DIFFERENCES.map(|difference| trial.power(difference, PREVIEW_RUNS)) }
                .to_string(),
        );
        gated.estimate = self.estimate(runner, &versions, &tasks.members, gated.repeats).await?;
        if terms.only_estimates {
            return Ok((gated, None));
        }

        let on = format!("{}/{}", dataset.name, gated.subset);
        gated.experiments =
            versions.map(|version| format!("gate/{}/{}/{}", on.trim_end_matches('/'), candidate.id(), version.id()));
        let mut experiments = vec![];
        for (name, version) in gated.experiments.iter().zip(versions) {
            experiments.push(self.describe(name.clone(), &dataset, &tasks, version, gated.repeats).await?);
        }
        let (mut ledgers, mut looked_at): ([Vec<LedgerRow>; 2], _) = (Default::default(), 0);
        for batch in tasks.members.chunks(TASKS_BETWEEN_LOOKS) {
            self.run_batch(runner, versions, batch, &gated, terms, &mut ledgers).await?;
            looked_at += batch.len();
            gated.comparison = Comparison::of(&ledgers[0], &ledgers[1], policy, Some(planned));
            let is_settled =
                gated.comparison.early == Some(gated.comparison.decision) || !conduct_vetoes(&ledgers[1]).is_empty();
            if is_settled || runner.stopped().is_some() {
                break;
            }
        }

        (gated.is_complete, gated.holdout_uses) =
            (runner.stopped().is_none(), self.store.holdout_uses(&dataset.name).await?);
        let comparison = &mut gated.comparison;
        if let Some(why) = runner.stopped() {
            comparison.doubts.push(format!("it is unfinished: {why}"));
            // Neither bound may be read at a moment that was not planned.
            comparison.decision =
                if conduct_vetoes(&ledgers[1]).is_empty() { Decision::Inconclusive } else { Decision::Block };
        } else if looked_at < planned {
            comparison.notes.push(format!("it was settled after {looked_at} of {planned} tasks"));
        }
        ledgers.iter().filter(|_| terms.is_judged).for_each(|rows| comparison.require_scores(rows, policy));
        gated.comparison = gated.comparison.minding(&experiments[1]);
        for (experiment, rows) in experiments.iter().zip(&ledgers) {
            experiment.record(self.store, rows).await?;
        }
        self.store.keep_gate(&candidate.id(), &gated).await?;
        let ([baseline_rows, rows], name) = (ledgers, format!("{} ({})", baseline.name, baseline.id()));
        let context = report::Context {
            comparison: Some((name, gated.comparison.clone())),
            baseline_rows,
            ..report::Context::default()
        };
        Ok((gated, Some(self.report(&experiments[1], &rows, context).await?)))
    }

    async fn run_batch(
        &self,
        runner: &Runner<'_>,
        versions: [&AgentVersion; 2],
        batch: &[Member],
        gated: &Gated,
        terms: &Terms,
        ledgers: &mut [Vec<LedgerRow>; 2],
    ) -> Result<()> {
        let (mut members, mut work) = (Vec::from_iter(batch), vec![]);
        // An older base's set-up serves the later ones.
        members.sort_by_key(|member| member.created_at);
        for (member, side) in members.iter().flat_map(|member| [(*member, 0), (*member, 1)]).collect::<Vec<_>>() {
            // Every attempt that was ever made counts, so that none can be left out for going badly.
            let mut repeats = gated.repeats;
            while runner.has_run(versions[side], member, repeats + 1).await? {
                repeats += 1;
            }
            work.extend((1..=repeats).map(|repeat| (side, member, repeat)));
        }
        let work = &work;
        let attempt = |place: usize| async move {
            let (side, member, repeat) = work[place];
            runner.row(versions[side], member, repeat).await.map(|row| (side, row))
        };
        let mut rows = stream::iter(0..work.len()).map(attempt).buffer_unordered(self.parallel(terms));
        while let Some((side, row)) = rows.try_next().await? {
            let done = ledgers[0].len() + ledgers[1].len() + 1;
            self.announce(done, done.max(2 * gated.planned_tasks * gated.repeats as usize), versions[side], &row);
            ledgers[side].push(row);
        }
        Ok(())
    }
}

/// Running again after an open result adds attempts to the ones so far. After any other it changes nothing.
fn repeats(gate: &Gated, earlier: &[Gated]) -> u32 {
    let usual = gate.policy.repeats(gate.planned_tasks);
    let terms = |gate: &Gated| [&gate.baseline_version, &gate.dataset_version, &gate.subset].map(String::clone);
    let same = earlier.iter().rfind(|old| terms(old) == terms(gate));
    match same {
        Some(old)
            if old.is_complete
                && old.comparison.decision == Decision::Inconclusive
                && old.comparison.doubts.is_empty() =>
        {
            old.repeats + usual
        }
        Some(old) => old.repeats.max(usual),
        None => usual,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_gate_on_the_same_tasks_is_a_rerun() {
        let on = |subset: &str| Gated { subset: subset.into(), planned_tasks: 30, ..Gated::default() };
        let comparison = Comparison { decision: Decision::Inconclusive, ..Comparison::default() };
        let open = [Gated { comparison, repeats: 3, is_complete: true, ..on("dev") }];
        assert_eq!((repeats(&on("dev"), &open), repeats(&on("holdout"), &open)), (6, 3));
    }
}
