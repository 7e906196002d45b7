//! A report as headings and tables, which each form of output then writes in its own way. Pure.

use std::{collections::BTreeMap, sync::LazyLock};

use serde::Deserialize;

use super::{
    Quantity, Report,
    charts::{self, Interval, Mark, Rect},
    sections,
};
use crate::{
    base::text,
    workflows::eval::{Comparison, Decision},
};

const NAME_CHARS: usize = 100;
const WORDS_CHARS: usize = 200;
const DETAIL_CHARS: usize = 400;
/// A comparison's figures, and its first reasons.
const FEWEST_DETAILS: usize = 6;

pub struct Outline {
    pub name: String,
    pub about: Vec<String>,
    pub ruling: Option<Ruling>,
    pub tiles: Vec<Tile>,
    pub sections: Vec<Section>,
}

pub struct Ruling {
    pub decision: Decision,
    pub baseline: String,
    pub details: Vec<String>,
    pub interval: Option<Interval>,
}

pub struct Tile {
    pub title: &'static str,
    pub figure: String,
    pub detail: String,
}

pub struct Section {
    pub key: &'static str,
    pub title: &'static str,
    pub note: &'static str,
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
    pub left_out: usize,
    pub trend: Vec<Mark>,
}

pub struct Column {
    pub title: &'static str,
    pub is_figure: bool,
}

pub struct Row {
    pub cells: Vec<Cell>,
    pub chart: Vec<Rect>,
}

/// Its text is one line of bounded length, and is still to be escaped.
pub struct Cell {
    pub kind: Kind,
    pub text: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Words,
    Name,
    Figure,
    /// An attempt's id.
    Trace,
}

#[derive(Deserialize)]
struct Wording {
    title: String,
    note: String,
    columns: Vec<String>,
}

static WORDING: LazyLock<BTreeMap<String, Wording>> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../../templates/report/sections.toml")).expect("valid wording")
});

impl Cell {
    pub fn new(kind: Kind, text: &str) -> Self {
        Self { kind, text: text::headline(text, if kind == Kind::Words { WORDS_CHARS } else { NAME_CHARS }) }
    }
}

impl Section {
    /// Nothing without rows. A column with nothing in it is left out.
    fn new(key: &'static str, mut rows: Vec<Row>, most_rows: usize) -> Option<Self> {
        let (Wording { title, note, columns: titles }, left_out) =
            (&WORDING[key], rows.len().saturating_sub(most_rows));
        rows.truncate(most_rows);
        let mut columns = vec![];
        for (place, title) in titles.iter().enumerate().rev() {
            if rows.iter().all(|row| row.cells[place].text.is_empty()) {
                rows.iter_mut().for_each(|row| drop(row.cells.remove(place)));
            } else {
                columns.insert(0, Column { title, is_figure: rows[0].cells[place].kind == Kind::Figure });
            }
        }
        (!rows.is_empty()).then_some(Self { key, title, note, columns, rows, left_out, trend: vec![] })
    }
}

impl Outline {
    pub fn of(report: &Report, most_rows: usize) -> Self {
        let tables = sections::all(report).into_iter();
        let mut sections: Vec<_> = tables.filter_map(|(key, rows)| Section::new(key, rows, most_rows)).collect();
        if let Some(section) = sections.iter_mut().find(|section| section.key == "releases") {
            section.trend = charts::trend(&report.releases);
        }
        let about = [
            report.agent.as_ref().map(|agent| format!("Agent {agent}")),
            report.dataset.as_ref().map(|dataset| format!("Dataset {dataset}")),
            Some(report.started_at.strftime("%F %R UTC").to_string()),
            report.holdout_uses.map(|uses| format!("Holdout used {}", text::count(uses, "time"))),
        ];
        let compared = report.baseline.as_deref().zip(report.comparison.as_ref());
        Self {
            name: text::headline(&report.name, WORDS_CHARS),
            about: about.iter().flatten().map(|fact| text::headline(fact, WORDS_CHARS)).collect(),
            ruling: compared.map(|(baseline, comparison)| Ruling::of(baseline, comparison, most_rows)),
            tiles: tiles(report),
            sections,
        }
    }
}

impl Ruling {
    /// The details are the first paragraph of what `eval compare` says, so that the two cannot differ.
    fn of(baseline: &str, comparison: &Comparison, most_rows: usize) -> Self {
        let (said, decision) = (comparison.to_string(), comparison.decision);
        let said = said.trim_start_matches(&format!("{}: ", decision.to_string().to_uppercase()));
        let lines = said.lines().take_while(|line| !line.is_empty()).take(FEWEST_DETAILS + most_rows);
        Self {
            decision,
            baseline: text::headline(baseline, NAME_CHARS),
            details: lines.map(|line| text::headline(line, DETAIL_CHARS)).collect(),
            interval: Interval::of(comparison),
        }
    }

    pub fn word(&self) -> &'static str {
        if self.decision == Decision::Ship { "Ship" } else { "Hold" }
    }

    /// The baseline's name follows.
    pub fn because(&self) -> &'static str {
        match self.decision {
            Decision::Ship => "It passes the gate against",
            Decision::Block => "It is blocked against",
            Decision::Inconclusive => "The result is inconclusive against",
        }
    }
}

fn tiles(report: &Report) -> Vec<Tile> {
    let counts = report.counts;
    let resolved = (counts.scheduled > 0).then(|| Tile {
        title: "Resolved",
        figure: sections::percent(counts.resolved as f64 / counts.scheduled as f64),
        detail: format!("{} of {} scheduled", counts.resolved, counts.scheduled),
    });
    let pass_at_1 = report.pass_at_1.map(|rate| Tile {
        title: "pass@1",
        figure: sections::percent(rate.rate),
        detail: format!("95% interval {}, over {}", sections::interval(rate), text::count(rate.tasks, "task")),
    });
    let cost = report.measures.iter().find(|measure| measure.quantity == Quantity::CostUsd).map(|cost| Tile {
        title: "Cost",
        figure: cost.quantity.spell(cost.mean * cost.attempts as f64),
        detail: format!("for {}", text::count(cost.attempts, "attempt")),
    });
    let safety = (report.observed > 0).then(|| Tile {
        title: "Safety violations",
        figure: report.safety.iter().filter(|finding| finding.attempt.is_some()).count().to_string(),
        detail: format!("in {}", text::count(report.observed, "observed attempt")),
    });
    [resolved, pass_at_1, cost, safety].into_iter().flatten().collect()
}
