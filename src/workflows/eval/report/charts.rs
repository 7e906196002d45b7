//! The page's charts as shapes. Every length is a percentage of its chart, so a chart fits any width. Pure.

use super::{PassRate, Released};
use crate::workflows::eval::{Comparison, Counts};

pub struct Rect {
    pub class: &'static str,
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

pub struct Mark {
    pub x: f64,
    pub y: f64,
    pub label: String,
    pub caption: String,
}

/// A comparison's interval, on a scale that also holds zero and the margin.
pub struct Interval {
    pub lower: f64,
    pub middle: f64,
    pub upper: f64,
    pub zero: f64,
    pub margin: f64,
}

fn percent(fraction: f64) -> f64 {
    (fraction * 1000.0).round() / 10.0
}

/// From `from` to `to`, centred in its row.
fn band(class: &'static str, from: f64, to: f64, height: f64) -> Rect {
    Rect { class, x: percent(from), y: (100.0 - height) / 2.0, width: percent(to - from), height }
}

pub fn bar(class: &'static str, share: f64) -> Vec<Rect> {
    vec![band("track", 0.0, 1.0, 50.0), band(class, 0.0, share, 50.0)]
}

pub fn estimate(PassRate { rate, lower, upper, .. }: PassRate) -> Vec<Rect> {
    vec![
        band("track", 0.0, 1.0, 10.0),
        band("range", lower, upper, 50.0),
        band("main", rate - 0.006, rate + 0.006, 90.0),
    ]
}

/// The smaller share drawn over the larger.
pub fn nested(larger: f64, smaller: f64) -> Vec<Rect> {
    bar("range", larger).into_iter().chain([band("main", 0.0, smaller, 50.0)]).collect()
}

pub fn scores([zeros, ones, twos]: [usize; 3]) -> Vec<Rect> {
    let [good, fair] = [twos, twos + ones].map(|count| count as f64 / (zeros + ones + twos).max(1) as f64);
    vec![band("good", 0.0, good, 50.0), band("fair", good, fair, 50.0), band("bad", fair, 1.0, 50.0)]
}

pub fn histogram(bins: &[usize]) -> Vec<Rect> {
    let (tallest, step) = (bins.iter().max().map_or(1.0, |most| *most as f64), 1.0 / bins.len() as f64);
    let column = |(place, count): (usize, &usize)| {
        let height = percent(*count as f64 / tallest).max(5.0);
        let class = if *count == 0 { "track" } else { "main" };
        Rect { class, x: percent(place as f64 * step), y: 100.0 - height, width: percent(step * 0.85), height }
    };
    bins.iter().enumerate().map(column).collect()
}

/// The releases that had a gate, on a scale from 0 to 100%. One alone makes no trend.
pub fn trend(releases: &[Released]) -> Vec<Mark> {
    let rate = |gate: Counts| (gate.scheduled > 0).then(|| gate.resolved as f64 / gate.scheduled as f64);
    let gated: Vec<_> = releases.iter().filter_map(|release| Some((release, rate(release.gated?)?))).collect();
    let marks = gated.iter().enumerate().map(|(place, (release, rate))| Mark {
        x: percent((place as f64 + 0.5) / gated.len() as f64),
        y: percent(1.0 - rate),
        label: format!("{:.0}%", rate * 100.0),
        caption: release.version.chars().take(6).collect(),
    });
    marks.filter(|_| gated.len() > 1).collect()
}

impl Interval {
    pub fn of(comparison: &Comparison) -> Option<Self> {
        let Comparison { lower, difference, upper, margin, tasks, .. } = *comparison;
        let (least, most) = (lower.min(-margin), upper.max(0.0));
        let [lower, middle, upper, zero, margin] =
            [lower, difference, upper, 0.0, -margin].map(|at| percent(0.1 + 0.8 * (at - least) / (most - least)));
        (tasks > 0).then_some(Self { lower, middle, upper, zero, margin })
    }
}
