//! What attempts took, and what the judge made of them. Pure.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::mean;
use crate::{
    base::{Usd, text},
    pipeline::judge::{ReviewStatus, Score},
    workflows::eval::LedgerRow,
};

const BINS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quantity {
    CostUsd,
    Steps,
    Seconds,
    DiffLines,
}

/// Over the attempts that state it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Measure {
    pub quantity: Quantity,
    pub attempts: usize,
    pub mean: f64,
    pub baseline_mean: Option<f64>,
    pub median: f64,
    /// Nine in ten are no larger.
    pub p90: f64,
    pub max: f64,
    /// Attempts in equal steps from zero to `max`.
    pub histogram: Vec<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ItemScores {
    pub item: String,
    /// How many attempts got 0, 1 and 2.
    pub scores: [usize; 3],
    pub passes: usize,
    pub mean: f64,
    /// Of the scores that the same judge gave by the same rubric.
    pub baseline_mean: Option<f64>,
}

impl Quantity {
    fn values(self, rows: &[LedgerRow]) -> Vec<f64> {
        let value = |row: &LedgerRow| match self {
            Self::CostUsd => row.cost_usd.map(f64::from),
            Self::Steps => Some(row.attempt.as_ref()?.steps as f64),
            Self::Seconds => row.seconds,
            // An attempt without a patch did not write a small one.
            Self::DiffLines => Some(row.attempt.as_ref()?.diff_lines as f64).filter(|lines| *lines > 0.0),
        };
        rows.iter().filter_map(value).collect()
    }

    pub(super) fn title(self) -> &'static str {
        match self {
            Self::CostUsd => "Cost",
            Self::Steps => "Steps",
            Self::Seconds => "Time",
            Self::DiffLines => "Lines changed",
        }
    }

    pub(super) fn spell(self, value: f64) -> String {
        match self {
            Self::CostUsd => Usd::from(value).to_string(),
            Self::Seconds => text::duration(value),
            Self::Steps | Self::DiffLines => ((value * 10.0).round() / 10.0).to_string(),
        }
    }
}

impl Measure {
    pub(super) fn of(rows: &[LedgerRow], baseline: &[LedgerRow]) -> Vec<Self> {
        let measure = |quantity: Quantity| {
            let mut values = quantity.values(rows);
            values.sort_by(f64::total_cmp);
            let (attempts, max, mut histogram) = (values.len(), *values.last()?, vec![0; BINS]);
            values.iter().for_each(|value| histogram[((value / max * BINS as f64) as usize).min(BINS - 1)] += 1);
            Some(Self {
                mean: mean(&values)?,
                baseline_mean: mean(&quantity.values(baseline)),
                median: values[(attempts - 1) / 2].midpoint(values[attempts / 2]),
                p90: values[(attempts * 9).div_ceil(10) - 1],
                quantity,
                attempts,
                max,
                histogram,
            })
        };
        [Quantity::CostUsd, Quantity::Steps, Quantity::Seconds, Quantity::DiffLines]
            .into_iter()
            .filter_map(measure)
            .collect()
    }
}

/// Each item's scores, with the judge that gave them.
fn by_item(rows: &[LedgerRow]) -> BTreeMap<&str, Vec<(&str, &Score)>> {
    let mut items = BTreeMap::<_, Vec<_>>::new();
    for attempt in rows.iter().filter_map(|row| row.attempt.as_ref()) {
        let scored = attempt.review.iter().filter(|review| review.status != ReviewStatus::Unscored);
        for score in scored.flat_map(|review| &review.scores) {
            items.entry(&score.item[..]).or_default().push((&attempt.judge[..], score));
        }
    }
    items
}

impl ItemScores {
    pub(super) fn of(rows: &[LedgerRow], baseline: &[LedgerRow]) -> Vec<Self> {
        let baseline = by_item(baseline);
        let points = |(_, given): &(&str, &Score)| f64::from(given.score);
        let summary = |(item, given): (&str, Vec<(&str, &Score)>)| {
            let judges: BTreeSet<_> = given.iter().map(|(judge, _)| *judge).collect();
            let earlier = baseline.get(item).into_iter().flatten().filter(|(judge, _)| judges.contains(judge));
            Some(Self {
                item: item.into(),
                scores: [0, 1, 2].map(|score| given.iter().filter(|(_, given)| given.score == score).count()),
                passes: given.iter().filter(|(_, given)| given.passes).count(),
                mean: mean(&Vec::from_iter(given.iter().map(points)))?,
                baseline_mean: mean(&Vec::from_iter(earlier.map(points))),
            })
        };
        by_item(rows).into_iter().filter_map(summary).collect()
    }
}
