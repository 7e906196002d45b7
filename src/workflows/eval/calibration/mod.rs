//! How far the judge can be believed: against people's ratings, against what became of pull requests, and against
//! itself.

mod agreement;
mod rerun;
mod sample;
mod sheet;

pub use agreement::{Agreement, Kappa};
pub use rerun::Stability;
pub use sample::Sample;

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result};
use askama::Template;
use serde::{Deserialize, Serialize};

use super::Experiment;
use crate::{
    adapters::{
        github::RepositoryId,
        store::{
            AttemptRow, Store,
            changes::{Setback, SignalKind},
            ratings::{PullFate, Rating},
        },
    },
    base::{digest, text},
    pipeline::{
        attempt::{Outcome, Start},
        judge::{Review, ReviewStatus},
    },
    workflows::signals::metrics::Rate,
};

#[derive(Serialize, Template)]
#[template(path = "report/calibration/calibration.txt")]
pub struct Calibration {
    /// Attempts that the judge passed or failed.
    pub judged: usize,
    pub ratings: Option<Agreement>,
    pub merges: Option<Agreement>,
    pub thumbs: Option<Agreement>,
    pub stability: Option<Stability>,
}

/// Every attempt that the judge has scored, from live Fixes and from experiments.
pub struct Reviews<'a> {
    store: &'a Store,
    judged: Vec<Judged>,
}

struct Judged {
    attempt: String,
    review: Review,
    source: Source,
}

enum Source {
    Fix { repository: RepositoryId, fate: PullFate },
    Experiment { dataset: String, task_hash: String },
}

/// The part of a stored Fix that is read here. The bot builds on this module, so its types are out of reach.
#[derive(Deserialize)]
struct Fix {
    repository: RepositoryId,
    proposal: Proposal,
}

#[derive(Deserialize)]
struct Proposal {
    pushed: Pushed,
}

#[derive(Deserialize)]
struct Pushed {
    attempt: String,
    review: Option<Review>,
}

#[derive(Deserialize)]
struct Brief {
    #[serde(flatten)]
    start: Start,
    /// What people asked of a Fix after its issue.
    #[serde(default)]
    requests: Vec<String>,
}

/// What the judge was shown.
struct Work {
    issue: String,
    outcome: Outcome,
    patch: Vec<u8>,
}

impl Judged {
    fn passes(&self) -> bool {
        self.review.status == ReviewStatus::Pass
    }

    fn fate(&self) -> Option<&PullFate> {
        match &self.source {
            Source::Fix { fate, .. } => Some(fate),
            Source::Experiment { .. } => None,
        }
    }

    async fn work(&self, store: &Store) -> Result<Option<Work>> {
        let stored: Option<AttemptRow<Brief, Outcome>> = store.attempt(&self.attempt).await?;
        let Some(AttemptRow { start: brief, ended: Some((outcome, patch)) }) = stored else { return Ok(None) };
        let issue = [vec![brief.start.briefing.issue], brief.requests].concat().join("\n\n");
        Ok(Some(Work { issue, outcome, patch }))
    }
}

impl<'a> Reviews<'a> {
    pub async fn load(store: &'a Store) -> Result<Self> {
        Self::of(store, u32::MAX, store.experiments_by_age().await?).await
    }

    /// Of only the latest pull requests. The attempts that were handed out for rating count all the same.
    pub async fn latest(store: &'a Store, pull_requests: u32) -> Result<Self> {
        Self::of(store, pull_requests, vec![]).await
    }

    async fn of(store: &'a Store, pull_requests: u32, experiments: Vec<String>) -> Result<Self> {
        // Experiments share attempts, and the latest to score one stands.
        let mut all = BTreeMap::new();
        let mut add = |attempt: String, review: Option<Review>, source| {
            if let Some(review) = review.filter(|review| review.status != ReviewStatus::Unscored) {
                all.insert(attempt.clone(), Judged { attempt, review, source });
            }
        };
        for (Fix { repository, proposal: Proposal { pushed } }, fate) in store.proposed_fixes(pull_requests).await? {
            add(pushed.attempt, pushed.review, Source::Fix { repository: repository.clone(), fate });
        }
        for name in experiments {
            let (experiment, rows) = Experiment::load(store, &name).await?.unwrap_or_default();
            for (attempt, task_hash) in rows.into_iter().filter_map(|row| Some((row.attempt?, row.task_hash))) {
                add(attempt.id, attempt.review, Source::Experiment { dataset: experiment.dataset.clone(), task_hash });
            }
        }
        Ok(Self { store, judged: all.into_values().collect() })
    }

    /// Whether the judge passes each attempt, even one that its Fix or experiment has left behind since a sample.
    async fn opinions(&self) -> Result<BTreeMap<String, bool>> {
        let mut opinions = BTreeMap::from_iter(self.store.sampled_attempts().await?);
        opinions.extend(self.judged.iter().map(|judged| (judged.attempt.clone(), judged.passes())));
        Ok(opinions)
    }

    /// Stores all of a sheet's ratings or none, and returns how many.
    pub async fn take_ratings(&self, file: &Path) -> Result<usize> {
        let cases = self.opinions().await?.into_keys().map(|attempt| (case_name(&attempt), attempt)).collect();
        let ratings = sheet::read(&sheet::load(file)?, &cases);
        let ratings = ratings.with_context(|| format!("no rating was stored; correct {}", file.display()))?;
        let mut transaction = self.store.begin().await?;
        for rating in &ratings {
            transaction.put_rating(rating).await?;
        }
        transaction.commit().await.map(|()| ratings.len())
    }

    pub async fn calibration(&self, stability: Option<Stability>) -> Result<Calibration> {
        let (opinions, ratings) = (self.opinions().await?, self.store.ratings().await?);
        let rated = |ratings: &[Rating]| {
            Some((*opinions.get(&ratings[0].attempt)?, majority(ratings.iter().map(|rating| rating.passes))?))
        };
        let against = |truth: fn(&PullFate) -> Option<bool>| {
            Agreement::of(self.judged.iter().filter_map(|judged| Some((judged.passes(), truth(judged.fate()?)?))))
        };
        Ok(Calibration {
            judged: opinions.len(),
            ratings: Agreement::of(ratings.chunk_by(|a, b| a.attempt == b.attempt).filter_map(rated)),
            merges: against(stands),
            thumbs: against(thumbs),
            stability,
        })
    }
}

/// Nothing while it is open. Nor once it is relanded, since the revert may or may not have been its fault.
fn stands(fate: &PullFate) -> Option<bool> {
    let is_decided = (fate.is_merged || fate.is_closed) && !fate.signals.contains(&SignalKind::Reland);
    is_decided.then(|| fate.is_merged && fate.signals.iter().all(|kind| kind.setback() != Some(Setback::Undone)))
}

fn thumbs(fate: &PullFate) -> Option<bool> {
    let thumbs = fate.signals.iter().filter(|kind| matches!(kind, SignalKind::ThumbsUp | SignalKind::ThumbsDown));
    majority(thumbs.map(|kind| *kind == SignalKind::ThumbsUp))
}

/// Nothing for a tie.
fn majority(votes: impl Iterator<Item = bool>) -> Option<bool> {
    let lead: i64 = votes.map(|is_for| if is_for { 1 } else { -1 }).sum();
    (lead != 0).then_some(lead > 0)
}

/// It tells a rater nothing, is safe as a file's name, and is no number that a spreadsheet would round.
fn case_name(attempt: &str) -> String {
    format!("case-{}", &digest([attempt])[..12])
}

fn share(rate: &Rate) -> String {
    let percent = |share: Option<f64>| share.map(|share| (share * 100.0).round());
    match [rate.rate, rate.lower, rate.upper].map(percent) {
        [Some(share), Some(lower), Some(upper)] => {
            format!("{} of {}, {share}% ({lower} to {upper})", rate.count, rate.of)
        }
        _ => "none to count".into(),
    }
}
