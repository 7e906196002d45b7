//! Live Fixes, held against those of the version before.
//!
//! They are looked at after every Fix, which no fixed test survives. So the evidence is a likelihood ratio that
//! averages over what the two rates may be, against the best single rate. While the newer version is no worse, the
//! chance that it ever reaches 1/α is at most α.

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use statrs::function::beta::ln_beta;

use super::Releases;
use crate::adapters::store::Store;

/// For one release, over all its measures and its whole life.
const FALSE_ALARMS: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    NoPatch,
    FailedReview,
    Cost,
    Looping,
    Unsafe,
    Refused,
    Undone,
}

/// With what a bad Fix did.
const MEASURES: [(Measure, &str); 7] = [
    (Measure::NoPatch, "gave no patch"),
    (Measure::FailedReview, "failed their first review"),
    (Measure::Cost, "cost more than twice the usual"),
    (Measure::Looping, "were stopped for looping"),
    (Measure::Unsafe, "tried something unsafe"),
    (Measure::Refused, "were closed unmerged"),
    (Measure::Undone, "were reverted, reopened or fixed again"),
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Alarm {
    pub version: String,
    pub against: String,
    pub measure: Measure,
    /// How many went badly, of how many; then the same for the version before.
    pub counts: [(i64, i64); 2],
    pub at: Timestamp,
}

impl std::fmt::Display for Alarm {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { version, against, counts: [(bad, all), (bad_before, all_before)], .. } = self;
        let what = MEASURES.iter().find(|(measure, _)| *measure == self.measure).map_or("", |(_, what)| what);
        write!(out, "{bad} of {all} Fixes by {version} {what}, against {bad_before} of {all_before} by {against}")
    }
}

crate::base::display_as_serialized!(Measure);

/// Each score is 1 for bad and 0 for good, but for the cost in dollars. A canary that alarms is rolled back.
pub async fn record(store: &Store, fix: i64, version: &str, scores: &[(Measure, f64)]) -> Result<()> {
    for (measure, score) in scores {
        store.keep_live_score(fix, version, &measure.to_string(), *score).await?;
    }
    let (releases, mut against_canary) = (Releases::load(store).await?, None);
    for (new, old) in releases.rivals().collect::<Vec<_>>() {
        for (measure, _) in MEASURES {
            let name = &measure.to_string();
            // Fixed before the release, so that the data under test has no say in it.
            let usual = if measure == Measure::Cost {
                store.mean_live_score(&old.version, name, new.at).await?
            } else {
                Some(0.25)
            };
            let Some(usual) = usual else { continue };
            let counts = [
                store.live_counts(&new.version, name, 2.0 * usual).await?,
                store.live_counts(&old.version, name, 2.0 * usual).await?,
            ];
            if is_worse(counts) {
                let alarm = Alarm {
                    version: new.version.clone(),
                    against: old.version.clone(),
                    measure,
                    counts,
                    at: Timestamp::now(),
                };
                if store.raise_alarm(&new.version, name, &alarm).await? {
                    tracing::error!("alarm: {alarm}");
                }
                against_canary = against_canary.or((new.share < 1.0).then(|| alarm.to_string()));
            }
        }
    }
    if against_canary.is_some() { releases.roll_back(store, "agent-fix", against_canary).await } else { Ok(()) }
}

fn is_worse(counts: [(i64, i64); 2]) -> bool {
    let [(bad, all), (bad_before, all_before)] = counts.map(|(bad, all)| (bad as f64, all as f64));
    let apart = |bad: f64, all: f64| ln_beta(bad + 0.5, all - bad + 0.5) - ln_beta(0.5, 0.5);
    let term = |count: f64| if count > 0.0 { count * (count / (all + all_before)).ln() } else { 0.0 };
    let together = term(bad + bad_before) + term(all + all_before - bad - bad_before);
    let evidence = apart(bad, all) + apart(bad_before, all_before) - together;
    bad * all_before > bad_before * all && evidence >= (MEASURES.len() as f64 / FALSE_ALARMS).ln()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of 200 releases watched through 300 Fixes a side, how many alarm on one measure.
    fn alarms(rate_before: f64, rate: f64) -> usize {
        let alarms = |seed: &u64| {
            let (mut random, mut counts) = (fastrand::Rng::with_seed(*seed), [(0, 0); 2]);
            (0..600).any(|fix| {
                let ((bad, all), chance) = (&mut counts[fix % 2], [rate, rate_before][fix % 2]);
                (*bad, *all) = (*bad + i64::from(random.f64() < chance), *all + 1);
                is_worse(counts)
            })
        };
        (0..200).filter(alarms).count()
    }

    #[test]
    fn an_equal_or_better_version_stays_within_its_share_of_false_alarms_and_a_worse_one_is_caught() {
        assert!(
            [0.05, 0.3, 0.5].map(|rate| alarms(rate, rate)).iter().sum::<usize>() as f64 <= 600.0 * FALSE_ALARMS / 7.0
        );
        assert_eq!(alarms(0.5, 0.2), 0);
        assert!(alarms(0.2, 0.5) >= 198);
    }
}
