//! An outline for a terminal, a pull request comment or a browser.

use std::collections::BTreeMap;

use askama::Template;

use super::{
    Report,
    outline::{Cell, Kind, Outline, Section},
};
use crate::base::{digest, markdown as md};

const TEXT_ROWS: usize = 12;
const HTML_ROWS: usize = 50;
const MARKDOWN_ROWS: [usize; 2] = [12, 6];
/// So few fit whatever they hold, since cells are bounded.
const FEWEST_ROWS: usize = 3;
const MAX_MARKDOWN_BYTES: usize = 60_000;

#[derive(Template)]
#[template(path = "report/report.txt")]
struct Text {
    outline: Outline,
}

#[derive(Template)]
#[template(path = "report/report.md", escape = "none")]
struct Markdown {
    outline: Outline,
}

#[derive(Template)]
#[template(path = "report/report.html")]
struct Html<'a> {
    outline: Outline,
    traces: &'a BTreeMap<String, String>,
}

impl Report {
    pub fn text(&self) -> String {
        Text { outline: Outline::of(self, TEXT_ROWS) }.to_string()
    }

    /// Tables get shorter until it fits in a comment.
    pub fn markdown(&self) -> String {
        let with = |rows: usize| Markdown { outline: Outline::of(self, rows) }.to_string();
        let fitting = MARKDOWN_ROWS.into_iter().map(with).find(|page| page.len() < MAX_MARKDOWN_BYTES);
        fitting.unwrap_or_else(|| with(FEWEST_ROWS))
    }

    pub fn html(&self) -> String {
        Html { outline: Outline::of(self, HTML_ROWS), traces: &self.traces }.to_string()
    }
}

fn anchor(attempt: &str) -> String {
    format!("trace-{}", digest([attempt]))
}

impl Cell {
    fn plain(&self) -> String {
        match self.kind {
            Kind::Trace if !self.text.is_empty() => format!("agent-fix trace {}", self.text),
            _ => self.text.clone(),
        }
    }

    fn markdown(&self) -> String {
        match self.kind {
            Kind::Words | Kind::Figure => md::line(&self.text),
            Kind::Name | Kind::Trace => md::code(self.plain()),
        }
    }
}

impl Section {
    /// The table in aligned columns, with its head.
    fn lines(&self) -> Vec<String> {
        let head = self.columns.iter().map(|column| column.title.to_owned()).collect();
        let body = self.rows.iter().map(|row| row.cells.iter().map(Cell::plain).collect());
        let table: Vec<Vec<String>> = [head].into_iter().chain(body).collect();
        let widest = |place: usize| table.iter().map(|row| row[place].chars().count()).max().unwrap_or(0);
        let pad = |(place, cell): (usize, &String)| match (self.columns[place].is_figure, widest(place)) {
            (true, width) => format!("{cell:>width$}"),
            (false, width) => format!("{cell:width$}"),
        };
        table.iter().map(|row| Vec::from_iter(row.iter().enumerate().map(pad)).join("  ").trim_end().into()).collect()
    }

    /// A comment shows at once only what bears on the decision.
    fn is_folded(&self) -> bool {
        !matches!(self.key, "ledger" | "defective" | "safety" | "leakage" | "lost")
    }

    fn has_charts(&self) -> bool {
        self.rows.iter().any(|row| !row.chart.is_empty())
    }
}
