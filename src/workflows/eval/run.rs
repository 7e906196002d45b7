//! An experiment: versions × tasks × repeats.

use std::num::{NonZeroU32, NonZeroUsize};

use anyhow::{Result, ensure};
use askama::Template;
use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Counts, Experiment, Lab, LedgerRow, leakage, runner::Runner};
use crate::{
    base::{Usd, digest, text},
    pipeline::agent::AgentVersion,
    workflows::dataset::{Dataset, Member, Selection, Split, Version, check_name},
};

/// Below this, the workers take as many attempts at once as they have room for.
const MOST_FOR_WORKERS: usize = 256;

/// What an experiment and a gate have in common.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Terms {
    pub dataset: String,
    pub selection: Selection,
    pub budget: Option<Usd>,
    pub parallel: Option<NonZeroUsize>,
    pub is_judged: bool,
    /// Says what it would cost, and stops.
    pub only_estimates: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Run {
    pub name: String,
    pub terms: Terms,
    pub versions: Vec<AgentVersion>,
    pub repeats: NonZeroU32,
    /// Only this many tasks, always the same ones.
    pub smoke: Option<NonZeroUsize>,
}

#[derive(Debug, Default, Serialize, Deserialize, Template)]
#[template(path = "eval/ran.txt")]
pub struct Ran {
    #[serde(flatten)]
    pub counts: Counts,
    pub experiments: Vec<Tally>,
    pub estimate: Option<Estimate>,
    /// Why some attempts were never begun.
    pub stopped: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Tally {
    pub name: String,
    #[serde(flatten)]
    pub counts: Counts,
}

/// Of the attempts that have not been paid for before. It covers all their tries. The judge's reviews of the chosen
/// patches come on top.
#[derive(Clone, Debug, Default, Serialize, Deserialize, Template)]
#[template(path = "eval/estimate.txt")]
pub struct Estimate {
    pub attempts: usize,
    pub reused: usize,
    /// From these versions' earlier attempts, or else any version's.
    pub likely_usd: Option<Usd>,
    pub most_usd: Usd,
}

impl Ran {
    pub fn of(experiments: Vec<Tally>) -> Self {
        Self {
            counts: experiments.iter().fold(Counts::default(), |all, one| all + one.counts),
            experiments,
            ..Self::default()
        }
    }
}

impl Lab<'_> {
    /// The dataset, with its tasks in an order that is random and yet always the same.
    pub(super) async fn tasks(&self, terms: &Terms) -> Result<(Dataset, Version)> {
        let dataset = Dataset::existing(self.store, self.settings, &terms.dataset).await?;
        let mut version = dataset.version(&terms.selection).await?;
        ensure!(
            !version.members.is_empty(),
            "`{}` has no such tasks; `agent-fix dataset show` tells why",
            dataset.name
        );
        version.members.sort_by_cached_key(|member| digest(["order", &member.hash]));
        Ok((dataset, version))
    }

    pub(super) async fn estimate(
        &self,
        runner: &Runner<'_>,
        versions: &[&AgentVersion],
        members: &[Member],
        repeats: u32,
    ) -> Result<Estimate> {
        let mut estimate = Estimate { likely_usd: Some(Usd::ZERO), ..Estimate::default() };
        for version in versions {
            let mut attempts = 0;
            for member in members {
                for repeat in 1..=repeats {
                    attempts += usize::from(!runner.has_run(version, member, repeat).await?);
                }
            }
            let times = |each: Usd| Usd { micros: each.micros.saturating_mul(attempts as i64) };
            let usual =
                self.store.mean_trial_cost(&version.id()).await?.map(|usual| times(usual.min(version.limits.usd)));
            estimate = Estimate {
                attempts: estimate.attempts + attempts,
                reused: estimate.reused + members.len() * repeats as usize - attempts,
                likely_usd: estimate.likely_usd.zip(usual).map(|(sum, more)| sum + more),
                most_usd: estimate.most_usd + times(version.limits.usd),
            };
        }
        self.say(estimate.to_string());
        Ok(estimate)
    }

    /// Describes an experiment, and counts its look at the holdout.
    pub(super) async fn describe(
        &self,
        name: String,
        dataset: &Dataset,
        tasks: &Version,
        agent: &AgentVersion,
        repeats: u32,
    ) -> Result<Experiment> {
        let mut quoted_tasks = vec![];
        for member in &tasks.members {
            quoted_tasks
                .extend(leakage::quotes(&agent.prompt, &dataset.task(member).await?).then(|| member.id.clone()));
        }
        if let Some(first) = quoted_tasks.first() {
            self.say(format!(
                "The prompt of {} quotes {}, such as {first}.",
                agent.name,
                text::count(quoted_tasks.len(), "task")
            ));
        }
        if tasks.members.iter().any(|member| member.split == Split::Holdout) {
            self.store.note_holdout_use(&dataset.name, &agent.id()).await?;
        }
        let (dataset, version) = (dataset.name.clone(), tasks.name.clone());
        Ok(Experiment {
            name,
            dataset,
            version,
            repeats,
            started_at: Timestamp::now(),
            agent: Some(agent.clone()),
            quoted_tasks,
        })
    }

    pub(super) fn parallel(&self, terms: &Terms) -> usize {
        let usual = if self.has_workers { MOST_FOR_WORKERS } else { self.settings.attempts_at_once.get() };
        terms.parallel.map_or(usual, usize::from)
    }

    pub(super) fn announce(&self, done: usize, all: usize, version: &AgentVersion, row: &LedgerRow) {
        let reason = if row.grading.reason.is_empty() {
            String::new()
        } else {
            format!(": {}", text::headline(row.discreet_reason(), 200))
        };
        if row.has_run() {
            self.say(format!("[{done}/{all}] {} {} {}{reason}", version.name, row.grading.outcome, row.task));
        }
    }

    /// Rows go to the database as they come, so that memory stays flat and a crash loses none.
    pub(super) async fn run(&self, Run { name, terms, versions, repeats, smoke }: &Run) -> Result<Ran> {
        check_name(name, "an experiment's name")?;
        let ((dataset, mut tasks), repeats, versions) =
            (self.tasks(terms).await?, repeats.get(), &Vec::from_iter(versions));
        tasks.members.truncate(smoke.map_or(usize::MAX, usize::from));
        // An older base's set-up serves the later ones.
        tasks.members.sort_by_key(|member| member.created_at);
        let runner = &Runner::new(self, &dataset, versions, terms.budget, terms.is_judged)?;
        let estimate = Some(self.estimate(runner, versions, &tasks.members, repeats).await?);
        if terms.only_estimates {
            return Ok(Ran { estimate, ..Ran::default() });
        }

        let (mut tallies, mut experiments): (Vec<Tally>, Vec<Experiment>) = Default::default();
        for version in versions {
            let name = if versions.len() == 1 { name.clone() } else { format!("{name}/{}", version.name) };
            ensure!(
                tallies.iter().all(|tally| tally.name != name),
                "two agent files are called `{}`; give each a `name`",
                version.name
            );
            let experiment = self.describe(name.clone(), &dataset, &tasks, version, repeats).await?;
            let mut transaction = self.store.begin().await?;
            transaction.reset_experiment(&name, &experiment).await?;
            for member in &tasks.members {
                let task = dataset.task(member).await?;
                for repeat in 1..=repeats {
                    transaction
                        .append_ledger(&name, &member.id, repeat, &LedgerRow::scheduled(member, &task, repeat))
                        .await?;
                }
            }
            transaction.commit().await?;
            tallies.push(Tally { name, counts: Counts::default() });
            experiments.push(experiment);
        }

        let (members, sides) = (&tasks.members, versions.len());
        let (all, per_task) = (members.len() * repeats as usize * sides, repeats as usize * sides);
        let experiments = &experiments;
        let attempt = |place: usize| async move {
            let (member, repeat, side) =
                (&members[place / per_task], (place % per_task / sides) as u32 + 1, place % sides);
            let row = runner.row(versions[side], member, repeat).await?;
            let experiment = &experiments[side];
            self.store
                .update_ledger((&experiment.name, experiment), &row.task, repeat, &row)
                .await
                .map(|()| (side, row))
        };
        let (mut rows, mut done) = (stream::iter(0..all).map(attempt).buffer_unordered(self.parallel(terms)), 0);
        while let Some((side, row)) = rows.try_next().await? {
            done += 1;
            self.announce(done, all, versions[side], &row);
            tallies[side].counts = tallies[side].counts + Counts::of(&[row]);
        }
        Ok(Ran { estimate, stopped: runner.stopped().map(String::from), ..Ran::of(tallies) })
    }
}
