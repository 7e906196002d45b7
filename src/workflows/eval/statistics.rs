//! The paired score test behind the gate. The unit is the task. Pure.
//!
//! With one repeat this is Tango's score interval for paired proportions. With more it is our own extension of it,
//! which `simulation` backs.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use statrs::distribution::{ChiSquared, ContinuousCDF, StudentsT};

/// For 5% on one side.
pub const Z: f64 = 1.645;
/// Early looks ask for far more, so that together they add little to the rate of error.
const EARLY_Z: f64 = 3.0;
pub const TASKS_BETWEEN_LOOKS: usize = 25;
const FEWEST_CLUSTERS: usize = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Ship,
    Block,
    #[default]
    Inconclusive,
}

crate::base::display_as_serialized!(Decision);

/// What a candidate must show.
#[derive(Clone, Copy, Debug)]
pub struct Bar {
    pub margin: f64,
    pub allows_negative: bool,
}

/// Of each task's difference: the candidate's share of passes, less the baseline's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Differences {
    tasks: f64,
    sum: f64,
    squares: f64,
}

impl FromIterator<f64> for Differences {
    fn from_iter<I: IntoIterator<Item = f64>>(differences: I) -> Self {
        differences.into_iter().fold(Self::default(), Self::and)
    }
}

impl Differences {
    pub fn and(self, difference: f64) -> Self {
        Self { tasks: self.tasks + 1.0, sum: self.sum + difference, squares: self.squares + difference * difference }
    }

    /// Rounded, so that thirds which cancel out give exactly zero.
    pub fn mean(self) -> f64 {
        (self.sum / self.tasks.max(1.0) * 1e12).round() / 1e12 + 0.0
    }

    /// How many standard errors the mean lies above `x`.
    fn z(self, x: f64) -> f64 {
        let (n, sum) = (self.tasks, self.mean() * self.tasks);
        let spread = self.squares.max(sum.abs());
        let (won, lost) = ((spread + sum) / 2.0, (spread - sum) / 2.0);
        let b = (2.0 * n - won + lost) * x - won - lost;
        let q = ((b * b + 8.0 * n * lost * x * (1.0 - x)).max(0.0).sqrt() - b) / (4.0 * n);
        let variance = n * (2.0 * q + x * (1.0 - x));
        if variance > 0.0 { (sum - n * x) / variance.sqrt() } else { 0.0 }
    }

    /// The lower and upper bound, each at 95% on its side.
    pub fn bounds(self) -> [f64; 2] {
        [(-1.0, self.mean(), Z), (self.mean(), 1.0, -Z)].map(|(mut low, mut high, z)| {
            for _ in 0..50 {
                let middle = f64::midpoint(low, high);
                *(if self.z(middle) > z || self.tasks == 0.0 && z < 0.0 { &mut low } else { &mut high }) = middle;
            }
            low
        })
    }

    pub fn decide(self, bar: Bar) -> Decision {
        match () {
            () if self.z(0.0) < -Z && !(bar.allows_negative && self.z(-bar.margin) > Z) => Decision::Block,
            () if self.z(-bar.margin) > Z && (bar.allows_negative || self.mean() >= 0.0) => Decision::Ship,
            () => Decision::Inconclusive,
        }
    }

    /// At a planned look, before all tasks have run.
    pub fn decide_early(self, bar: Bar) -> Option<Decision> {
        match () {
            () if self.z(if bar.allows_negative { -bar.margin } else { 0.0 }) < -EARLY_Z => Some(Decision::Block),
            () if self.z(-bar.margin) > EARLY_Z && (bar.allows_negative || self.z(0.0) > Z) => Some(Decision::Ship),
            () => None,
        }
    }

    /// How many more tasks would bring a decision, if they went as these did. Nothing when 100,000 would not.
    pub fn tasks_to_settle(self, bar: Bar) -> Option<usize> {
        let grown = |more: &usize| {
            let factor = 1.0 + *more as f64 / self.tasks;
            Self { tasks: self.tasks * factor, sum: self.sum * factor, squares: self.squares * factor }
        };
        (1..=100_000).filter(|_| self.tasks > 0.0).find(|more| grown(more).decide(bar) != Decision::Inconclusive)
    }

    /// Whether the mean is below zero by a paired t test at this one-sided level. It is for scores, not for passes.
    pub fn is_below_zero(self, level: f64) -> bool {
        let variance = (self.squares - self.sum * self.mean()).max(0.0) / (self.tasks - 1.0);
        let quantile = StudentsT::new(0.0, 1.0, self.tasks - 1.0).map(|t| t.inverse_cdf(level));
        quantile.is_ok_and(|quantile| self.mean() < quantile * (variance / self.tasks).sqrt())
    }
}

/// A lower bound that takes each repository as one observation. Present only where there are enough of them, and
/// they differ by more than chance, since it is otherwise just a wider bound for nothing.
pub fn clustered_lower_bound(tasks: &[(&str, f64)]) -> Option<f64> {
    let all: Differences = tasks.iter().map(|(_, difference)| *difference).collect();
    let mut clusters = BTreeMap::<_, Differences>::new();
    for (repository, difference) in tasks {
        let cluster = clusters.entry(repository).or_default();
        *cluster = cluster.and(difference - all.mean());
    }
    let (count, variance) = (clusters.len() as f64, all.squares / all.tasks - all.mean().powi(2));
    let between: f64 = clusters.values().map(|cluster| cluster.sum.powi(2) / cluster.tasks).sum();
    if clusters.len() < FEWEST_CLUSTERS
        || between <= variance * ChiSquared::new(count - 1.0).ok()?.inverse_cdf(0.99) + 1e-9
    {
        return None;
    }
    let error =
        (clusters.values().map(|cluster| cluster.sum.powi(2)).sum::<f64>() * count / (count - 1.0)).sqrt() / all.tasks;
    Some(all.mean() - StudentsT::new(0.0, 1.0, count - 1.0).ok()?.inverse_cdf(0.95) * error)
}

#[cfg(test)]
mod tests {
    use std::iter::repeat_n;

    use super::*;

    const BAR: Bar = Bar { margin: 0.05, allows_negative: false };

    fn of(won: usize, lost: usize, tasks: usize) -> Differences {
        repeat_n(1.0, won).chain(repeat_n(-1.0, lost)).chain(repeat_n(0.0, tasks - won - lost)).collect()
    }

    /// Pairs of models on the 500 tasks of SWE-bench Verified.
    #[test]
    fn three_real_pairs_get_their_bounds_and_decisions() {
        for (won, lost, bounds, decision) in [
            (35, 35, [-28.0, 28.0], Decision::Ship),
            (54, 25, [29.0, 88.0], Decision::Ship),
            (28, 54, [-82.0, -23.0], Decision::Block),
        ] {
            let differences = of(won, lost, 500);
            assert_eq!(
                (differences.bounds().map(|bound| (bound * 1000.0).round()), differences.decide(BAR)),
                (bounds, decision)
            );
        }
    }

    #[test]
    fn agreement_on_a_few_tasks_or_on_none_proves_nothing() {
        assert_eq!((of(0, 0, 20).decide(BAR), of(0, 0, 20).tasks_to_settle(BAR)), (Decision::Inconclusive, Some(32)));
        assert_eq!(
            (of(0, 0, 0).decide(BAR), of(0, 0, 0).bounds().map(f64::round)),
            (Decision::Inconclusive, [-1.0, 1.0])
        );
        assert_eq!([of(9, 0, 9), of(0, 9, 9)].map(|all| all.decide(BAR)), [Decision::Ship, Decision::Block]);
    }

    #[test]
    fn a_lead_that_one_repository_carries_is_not_believed() {
        let tasks = |difference: fn(usize) -> f64| {
            Vec::from_iter((0..300).map(|task| (["a", "b", "c", "d", "e"][task % 5], difference(task))))
        };
        assert!(clustered_lower_bound(&tasks(|task| if task % 5 == 0 { 1.0 } else { -0.2 })).unwrap() < -0.3);
        assert_eq!(clustered_lower_bound(&tasks(|task| f64::from(task < 50))), None);
    }
}
