//! Charts, as SVG whose coordinates are percentages, so that they fit any width and their text keeps its size. Pure.

use askama::{Template, filters::HtmlSafe};

use super::show::{Moment, percent};
use crate::workflows::signals::metrics::Rate;

const MOST_DATES: usize = 4;

/// One week's figure.
pub struct Figure {
    pub value: f64,
    pub interval: Option<(f64, f64)>,
    pub detail: String,
}

impl Figure {
    pub fn of(rate: &Rate) -> Option<Self> {
        let detail = format!("{} ({})", rate.shown(), rate.detail());
        Some(Self { value: rate.rate?, interval: rate.lower.zip(rate.upper), detail })
    }
}

#[derive(Template)]
#[template(path = "web/chart.html")]
pub struct Chart<'a> {
    title: &'a str,
    /// Each with its height, from the top.
    levels: Vec<(f64, String)>,
    dates: Vec<(f64, String)>,
    marks: Vec<(f64, &'a str)>,
    points: Vec<Point>,
}

struct Point {
    x: f64,
    y: f64,
    interval: Option<(f64, f64)>,
    detail: String,
}

impl HtmlSafe for Chart<'_> {}

impl<'a> Chart<'a> {
    /// Each week is named by its Monday. A mark stands at its moment.
    pub fn new(
        title: &'a str,
        weeks: Vec<(Moment, Option<Figure>)>,
        marks: impl Iterator<Item = (Moment, &'a str)>,
        label: fn(f64) -> String,
    ) -> Self {
        let figures = weeks.iter().filter_map(|(_, figure)| figure.as_ref());
        let top = round_up(
            figures.map(|figure| figure.interval.map_or(figure.value, |(_, upper)| upper)).fold(0.0, f64::max),
        );
        let (first, count) = (weeks.first().map(|(monday, _)| monday.0).unwrap_or_default(), weeks.len());
        let (x, y) = (|week: f64| tidy(100.0 * week / count as f64), |value: f64| tidy(100.0 - 100.0 * value / top));
        let stride = count.div_ceil(MOST_DATES);
        let dates = weeks.iter().enumerate().skip(stride / 2).step_by(stride);
        Self {
            title,
            levels: [0.0, top / 2.0, top].map(|level| (y(level), label(level))).into(),
            dates: dates.map(|(week, (monday, _))| (x(week as f64 + 0.5), monday.day())).collect(),
            marks: marks.map(|(at, name)| (x(at.0.duration_since(first).as_secs_f64() / 604_800.0), name)).collect(),
            points: (weeks.into_iter().enumerate())
                .filter_map(|(week, (monday, figure))| {
                    let Figure { value, interval, detail } = figure?;
                    let interval = interval.map(|(lower, upper)| (y(lower), y(upper)));
                    let detail = format!("Week of {}: {detail}", monday.day());
                    Some(Point { x: x(week as f64 + 0.5), y: y(value), interval, detail })
                })
                .collect(),
        }
    }
}

/// An estimate and its interval, on a line.
#[derive(Template)]
#[template(path = "web/interval.html")]
pub struct Interval {
    value: f64,
    lower: f64,
    upper: f64,
    /// Each with what it is called.
    marks: Vec<(f64, String)>,
}

impl HtmlSafe for Interval {}

impl Interval {
    /// From nothing to all.
    pub fn of_share([lower, value, upper]: [f64; 3]) -> Self {
        Self::new([lower, value, upper], [0.0, 1.0], [0.0, 0.5, 1.0].map(|share| (share, percent(share))).into())
    }

    /// Around zero, with the margin that a candidate must stay above.
    pub fn of_difference([lower, value, upper]: [f64; 3], margin: f64) -> Self {
        let range = [lower.min(-margin) - margin / 2.0, upper.max(0.0) + margin / 2.0];
        Self::new([lower, value, upper], range, vec![(-margin, "margin".into()), (0.0, "equal".into())])
    }

    fn new(estimate: [f64; 3], [from, to]: [f64; 2], marks: Vec<(f64, String)>) -> Self {
        let x = |value: f64| tidy(100.0 * (value - from) / (to - from).max(f64::EPSILON));
        let [lower, value, upper] = estimate.map(x);
        Self { value, lower, upper, marks: marks.into_iter().map(|(at, name)| (x(at), name)).collect() }
    }
}

/// The next number that a reader can halve at a glance.
fn round_up(most: f64) -> f64 {
    if most <= 0.0 {
        return 1.0;
    }
    let unit = 10_f64.powf(most.log10().floor());
    [1.0, 2.0, 4.0, 6.0, 8.0].map(|step| step * unit).into_iter().find(|top| *top >= most).unwrap_or(10.0 * unit)
}

fn tidy(coordinate: f64) -> f64 {
    (coordinate * 100.0).round() / 100.0
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_axis_ends_on_a_round_number_above_the_data() {
        assert_eq!([0.0, 0.93, 1.0, 1.7, 23.0].map(super::round_up), [1.0, 1.0, 1.0, 2.0, 40.0]);
    }
}
