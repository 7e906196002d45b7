//! Rates of passing. The unit is the task, since attempts at one task are not independent. Pure.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{by_task, is_resolved, mean};
use crate::workflows::{
    eval::{Counts, LedgerRow},
    signals::metrics::wilson,
};

/// The mean of the tasks' shares of passes. Of the attempts that were run, none drops out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PassRate {
    pub rate: f64,
    pub lower: f64,
    pub upper: f64,
    pub tasks: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Repeated {
    pub k: usize,
    /// Those with at least k attempts.
    pub tasks: usize,
    /// The chance that one of k attempts passes.
    pub pass_at_k: f64,
    /// The chance that all of them do.
    pub pass_all_k: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Group {
    pub name: String,
    #[serde(flatten)]
    pub counts: Counts,
    pub pass_at_1: Option<PassRate>,
}

/// Each task's passes and attempts.
fn tallies(rows: &[LedgerRow]) -> Vec<(usize, usize)> {
    by_task(rows).values().map(|rows| (rows.iter().filter(|row| is_resolved(row)).count(), rows.len())).collect()
}

impl PassRate {
    /// With Wilson's interval. A share varies no more than a single pass or failure, so repeats only make it safer.
    pub fn of(rows: &[LedgerRow]) -> Option<Self> {
        let shares: Vec<_> = tallies(rows).into_iter().map(|(passes, all)| passes as f64 / all as f64).collect();
        let rate = mean(&shares)?;
        let [lower, upper] = wilson(rate, shares.len() as f64);
        Some(Self { rate, lower, upper, tasks: shares.len() })
    }
}

impl Repeated {
    /// Both estimates count the ways to draw k of a task's attempts, and so have no bias.
    pub(super) fn of(rows: &[LedgerRow]) -> Vec<Self> {
        let tallies = tallies(rows);
        let most = tallies.iter().map(|(_, all)| *all).max().unwrap_or(0);
        let draw = |k: usize| {
            let enough = tallies.iter().filter(|(_, all)| *all >= k);
            let (any, each): (Vec<_>, Vec<_>) =
                enough.map(|&(passes, all)| (1.0 - all_among(k, all - passes, all), all_among(k, passes, all))).unzip();
            Some(Self { k, tasks: any.len(), pass_at_k: mean(&any)?, pass_all_k: mean(&each)? })
        };
        BTreeSet::from([2, 3, 5, 10, most]).into_iter().filter(|k| *k > 1).filter_map(draw).collect()
    }
}

/// The chance that `k` drawn from `all` are each among `some`.
fn all_among(k: usize, some: usize, all: usize) -> f64 {
    (0..k).map(|drawn| some.saturating_sub(drawn) as f64 / (all - drawn) as f64).product()
}

impl Group {
    pub(super) fn of(name: String, rows: &[LedgerRow]) -> Self {
        Self { name, counts: Counts::of(rows), pass_at_1: PassRate::of(rows) }
    }

    /// The largest first. A row without a name is in no group.
    pub(super) fn all(rows: &[LedgerRow], name: impl Fn(&LedgerRow) -> Option<String>) -> Vec<Self> {
        let mut named = BTreeMap::<_, Vec<_>>::new();
        for (name, row) in rows.iter().filter_map(|row| Some((name(row)?, row))) {
            named.entry(name).or_default().push(row.clone());
        }
        let mut groups: Vec<_> = named.into_iter().map(|(name, rows)| Self::of(name, &rows)).collect();
        groups.sort_by_key(|group| std::cmp::Reverse(group.counts.scheduled));
        groups
    }
}
