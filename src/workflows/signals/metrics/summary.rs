//! The counts and rates of one group of changes. Pure.

use schemars::JsonSchema;
use serde::Serialize;

use crate::{adapters::store::changes::Life, base::Usd, workflows::signals::WINDOW};

/// For 95% of a normal distribution.
const Z: f64 = 1.959_964;

/// With its 95% Wilson score interval. The three fractions are absent when there is nothing to count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Rate {
    pub count: usize,
    pub of: usize,
    pub rate: Option<f64>,
    pub lower: Option<f64>,
    pub upper: Option<f64>,
}

pub fn wilson(rate: f64, observations: f64) -> [f64; 2] {
    let weight = Z * Z / observations;
    let (middle, spread) = (rate + weight / 2.0, (weight * (rate * (1.0 - rate) + weight / 4.0)).sqrt());
    [middle - spread, middle + spread].map(|bound| (bound / (1.0 + weight)).clamp(0.0, 1.0))
}

impl Rate {
    pub fn new(count: usize, of: usize) -> Self {
        let (k, n) = (count as f64, of as f64);
        let known = |fraction: f64| (of > 0).then(|| (fraction.clamp(0.0, 1.0) * 1e6).round() / 1e6);
        let [lower, upper] = wilson(k / n, n).map(known);
        Self { count, of, rate: known(k / n), lower, upper }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Time {
    pub count: usize,
    pub median_seconds: Option<f64>,
    /// Nine in ten took no longer.
    pub p90_seconds: Option<f64>,
}

impl Time {
    fn of(mut milliseconds: Vec<i64>) -> Self {
        let count = milliseconds.len();
        let mut nth = |rank| (count > 0).then(|| *milliseconds.select_nth_unstable(rank).1 as f64 / 1e3);
        let median = nth(count.saturating_sub(1) / 2).zip(nth(count / 2)).map(|(low, high)| low.midpoint(high));
        Self { count, median_seconds: median, p90_seconds: nth((count * 9).div_ceil(10).saturating_sub(1)) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Summary {
    pub labeled: usize,
    /// Labeled, with neither a pull request nor an end yet.
    pub working: usize,
    pub pull_requests: usize,
    pub ci_green: usize,
    pub open: usize,
    /// Pull requests closed without a merge.
    pub closed: usize,
    pub merged: usize,
    /// In whole or part, at any age.
    pub reverted: usize,
    /// Merged less than the window ago, and so in none of the last three rates.
    pub too_young: usize,
    pub too_young_reverted: usize,
    pub too_young_followed_up: usize,
    /// Old enough, but its history has not been read, so it is in none of them either.
    pub not_scanned: usize,
    pub pull_request_rate: Rate,
    pub ci_green_rate: Rate,
    pub acceptance: Rate,
    pub standing: Rate,
    pub revert_rate: Rate,
    pub follow_up_rate: Rate,
    /// From the label.
    pub time_to_pull_request: Time,
    /// From the pull request's opening.
    pub time_to_merge: Time,
    pub cost_usd: Usd,
    /// What failed attempts cost is in it too.
    pub cost_per_merged_usd: Option<Usd>,
}

impl Summary {
    pub fn of<'a>(lives: impl IntoIterator<Item = &'a Life>, now: i64) -> Self {
        let (mut sum, window) = (Self::default(), WINDOW.as_millis() as i64);
        let (mut to_pull_request, mut to_merge) = (vec![], vec![]);
        let [mut ci_known, mut judged, mut reverted, mut followed_up] = [0; 4];
        let add = |total: &mut usize, is_so: bool| *total += usize::from(is_so);
        let between = |from: Option<i64>, to: Option<i64>| Some((to? - from?).max(0));
        for life in lives {
            let (is_ours, is_merged) = (life.labeled_at.is_some(), life.merged_at.is_some());
            let (has_pull, has_ended) = (life.opened_at.is_some() || is_merged, life.is_closed || is_merged);
            sum.cost_usd = sum.cost_usd + life.cost;
            add(&mut sum.labeled, is_ours);
            add(&mut sum.working, is_ours && !has_pull && !has_ended);
            add(&mut sum.pull_requests, has_pull);
            add(&mut sum.ci_green, is_ours && has_pull && life.was_green);
            add(&mut ci_known, is_ours && has_pull && (life.was_green || has_ended));
            add(&mut sum.open, has_pull && !has_ended);
            add(&mut sum.closed, has_pull && has_ended && !is_merged);
            to_pull_request.extend(between(life.labeled_at, life.opened_at));
            to_merge.extend(between(life.opened_at, life.merged_at));

            let Some(merged_at) = life.merged_at else { continue };
            let is_in_window = |at: Option<i64>| at.is_some_and(|at| at - merged_at <= window);
            sum.merged += 1;
            add(&mut sum.reverted, life.reverted_at.is_some());
            let (group, its_reverted, its_followed_up) = if now - merged_at < window {
                (&mut sum.too_young, &mut sum.too_young_reverted, &mut sum.too_young_followed_up)
            } else if life.is_scanned {
                (&mut judged, &mut reverted, &mut followed_up)
            } else {
                sum.not_scanned += 1;
                continue;
            };
            *group += 1;
            add(its_reverted, is_in_window(life.reverted_at));
            add(its_followed_up, is_in_window(life.followed_up_at));
        }
        let has_cost = sum.labeled > 0 && sum.merged > 0;
        Self {
            pull_request_rate: Rate::new(sum.pull_requests.min(sum.labeled), sum.labeled - sum.working),
            ci_green_rate: Rate::new(sum.ci_green, ci_known),
            acceptance: Rate::new(sum.merged, sum.merged + sum.closed),
            standing: Rate::new(judged - reverted, judged),
            revert_rate: Rate::new(reverted, judged),
            follow_up_rate: Rate::new(followed_up, judged),
            time_to_pull_request: Time::of(to_pull_request),
            time_to_merge: Time::of(to_merge),
            cost_per_merged_usd: has_cost.then(|| Usd { micros: sum.cost_usd.micros / sum.merged as i64 }),
            ..sum
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_bound_is_where_the_score_test_just_rejects() {
        for (count, of) in [(1, 2), (3, 40), (81, 263), (999, 1000)] {
            let Rate { rate, lower, upper, .. } = Rate::new(count, of);
            let score = |p: f64| (rate.unwrap() - p) / (p * (1.0 - p) / of as f64).sqrt();
            assert!((score(lower.unwrap()) - 1.96).abs() < 0.01 && (score(upper.unwrap()) + 1.96).abs() < 0.01);
        }
        assert_eq!((Rate::new(0, 5).lower, Rate::new(5, 5).upper), (Some(0.0), Some(1.0)));
        assert_eq!(Rate::new(0, 0), Rate::default());
    }

    #[test]
    fn times_are_a_median_and_a_nearest_rank() {
        let time = |seconds: &[i64]| Time::of(seconds.iter().map(|seconds| seconds * 1000).collect());
        assert_eq!(time(&[9, 1, 2, 4]), Time { count: 4, median_seconds: Some(3.0), p90_seconds: Some(9.0) });
        assert_eq!(
            time(&Vec::from_iter(1..=21)),
            Time { count: 21, median_seconds: Some(11.0), p90_seconds: Some(19.0) }
        );
        assert_eq!(time(&[]), Time::default());
    }
}
