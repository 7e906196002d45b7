//! The metrics for a terminal.

use std::fmt::{self, Display};

use askama::Template;

use super::{By, Metrics, Rate, Summary, Time};
use crate::{adapters::store::changes::Author, base::text};

/// Its cells are parted by tabs, and lined up afterwards.
#[derive(Template)]
#[template(path = "terminal/metrics.txt")]
struct Table<'a> {
    metrics: &'a Metrics,
    totals: Vec<(Author, &'a Summary)>,
    by: &'a [By],
}

impl Metrics {
    pub fn table(&self, by: &[By]) -> String {
        let totals =
            self.totals().into_iter().filter(|(author, sum)| *author == Author::AgentFix || sum.pull_requests > 0);
        let cells = Table { metrics: self, totals: totals.collect(), by }.to_string();
        cells.trim().split("\n\n").map(line_up).collect::<Vec<_>>().join("\n\n")
    }
}

impl Display for Metrics {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.table(&[]))
    }
}

fn line_up(table: &str) -> String {
    let rows: Vec<Vec<_>> = table.lines().map(|row| row.split('\t').collect()).collect();
    let width = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max();
    let widths: Vec<_> = (0..).map_while(width).collect();
    let line =
        |row: &Vec<&str>| row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>();
    rows.iter().map(|row| line(row).trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}

impl Display for Rate {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (Some(rate), Some(lower), Some(upper)) = (self.rate, self.lower, self.upper) else {
            return out.write_str("–");
        };
        // Revert rates are often below one in a hundred.
        let decimals = usize::from(self.of >= 100);
        let [rate, lower, upper] = [rate, lower, upper].map(|fraction| format!("{:.decimals$}", fraction * 100.0));
        write!(out, "{}/{} {rate}% ({lower}–{upper})", self.count, self.of)
    }
}

impl Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.median_seconds.map(|seconds| (seconds, seconds / 3600.0)) {
            None => out.write_str("–"),
            Some((seconds, ..2.0)) => out.write_str(&text::duration(seconds)),
            Some((_, hours @ ..48.0)) => write!(out, "{hours:.1} h"),
            Some((_, hours)) => write!(out, "{:.1} days", hours / 24.0),
        }
    }
}
