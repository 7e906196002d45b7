//! Whether the judge says the same of an attempt a second time.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use super::{Agreement, Judged, Reviews, Source, Work};
use crate::{
    adapters::{
        git::{Patch, Repo},
        model::Model,
        store::Cap,
    },
    base::{
        Usd,
        config::{ModelConfig, Settings},
        text,
    },
    pipeline::judge::{Case, Judge, Review, ReviewStatus, Rubric},
    workflows::{
        dataset::{Dataset, Location, Task},
        signals::metrics::Rate,
    },
};

#[derive(Debug, Serialize)]
pub struct Stability {
    /// The new run takes the judge's place, and the stored one is what it is held against.
    pub agreement: Option<Agreement>,
    /// How often each rubric item got the very same score.
    pub items: BTreeMap<String, Rate>,
    /// How many attempts could not be judged again, by reason.
    pub skipped: BTreeMap<String, usize>,
    pub cost_usd: Usd,
}

/// An attempt, put back as the judge first saw it.
struct Restored<'a> {
    first: &'a Review,
    work: Work,
    repo: Repo,
    patch: Patch,
    rubric: Rubric,
}

impl Reviews<'_> {
    /// Judges up to `size` attempts again, within today's budget. The stored reviews stay as they are.
    pub async fn rerun(&self, settings: &Settings, judge: &ModelConfig, size: usize, seed: u64) -> Result<Stability> {
        let (model, caps) = (&Model::new(judge, settings)?, &[Cap::daily(settings.usd_per_day)]);
        let (mut restored, mut skipped) = (vec![], BTreeMap::<String, usize>::new());
        for judged in self.drawn(seed, |_| true) {
            if restored.len() == size {
                break;
            }
            match self.restore(settings, judged).await {
                Ok(attempt) => restored.push(attempt),
                Err(error) => *skipped.entry(text::headline(&error.to_string(), 200)).or_default() += 1,
            }
        }
        if restored.is_empty() {
            let reason = skipped.keys().next().map_or("the judge has scored none yet", String::as_str);
            bail!("no attempt can be judged again: {reason}");
        }
        tracing::info!(
            "judging {} again, which cost {} the first time; it cannot spend more than the {} left of today's budget",
            text::count(restored.len(), "attempt"),
            restored.iter().map(|attempt| attempt.first.cost_usd).sum::<Usd>(),
            (settings.usd_per_day - self.store.spent(&caps[0]).await?).max(Usd::ZERO),
        );

        let mut pairs = vec![];
        for (done, Restored { first, work, repo, patch, rubric }) in restored.iter().enumerate() {
            let judge = Judge { model, store: self.store, caps, rubric, samples: settings.judge_samples.get() };
            let case = Case { issue: &work.issue, repo, patch, verdict: Some(&work.outcome.verdict), explanation: "" };
            match judge.review(&case).await {
                Ok(again) => pairs.push((*first, again)),
                Err(error) if done == 0 => return Err(error),
                // What has been paid for is still reported.
                Err(error) => {
                    skipped.insert(text::headline(&error.to_string(), 200), restored.len() - done);
                    break;
                }
            }
            tracing::info!("[{}/{}] judged", done + 1, restored.len());
        }
        Ok(Stability::of(&pairs, skipped))
    }

    async fn restore<'a>(&self, settings: &Settings, judged: &'a Judged) -> Result<Restored<'a>> {
        let work = judged.work(self.store).await?.context("its patch is not stored")?;
        let base = &work.outcome.base;
        let (repo, config) = match &judged.source {
            Source::Fix { repository, .. } => {
                let repo = Location::GitHub(repository.clone()).open(settings, self.store, base).await;
                (repo.context("this machine has no mirror with its base")?, None)
            }
            Source::Experiment { dataset, task_hash } => {
                let task: Task = self.store.golden_task(task_hash).await?.context("its task is not stored")?;
                let repo = Dataset::new(self.store, settings, dataset)?.open(&task).await;
                (repo.context("its dataset knows no checkout with its base")?, task.repository_config()?)
            }
        };
        let config = if let Some(config) = config { config } else { repo.config(base).await? };
        let rubric = Rubric::extended_by(&config.rubric)?;
        ensure!(rubric.version() == judged.review.rubric, "it was scored by another rubric");
        let patch = repo.apply(base, &work.patch).await?;
        Ok(Restored { first: &judged.review, work, repo, patch, rubric })
    }
}

impl Stability {
    fn of(pairs: &[(&Review, Review)], mut skipped: BTreeMap<String, usize>) -> Self {
        let (mut opinions, mut items) = (vec![], BTreeMap::<String, (usize, usize)>::new());
        for (first, again) in pairs {
            match &again.problem {
                Some(problem) => *skipped.entry(problem.clone()).or_default() += 1,
                None => opinions.push((again.status == ReviewStatus::Pass, first.status == ReviewStatus::Pass)),
            }
            for (first, again) in first.scores.iter().zip(&again.scores) {
                let (same, all) = items.entry(first.item.clone()).or_default();
                *same += usize::from(first.score == again.score);
                *all += 1;
            }
        }
        Self {
            agreement: Agreement::of(opinions),
            items: items.into_iter().map(|(item, (same, all))| (item, Rate::new(same, all))).collect(),
            skipped,
            cost_usd: pairs.iter().map(|(_, again)| again.cost_usd).sum(),
        }
    }
}
