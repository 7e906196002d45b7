//! The rows of each table. Titles, notes and columns are in `templates/report/sections.toml`. Pure.

use super::{
    Finding, Group, PassRate, Report, Severity, charts,
    outline::{Cell, Kind, Row},
};
use crate::workflows::eval::{Action, Counts};

/// In the order of reading: the result, what may undo it, and then the detail.
pub fn all(report: &Report) -> [(&'static str, Vec<Row>); 15] {
    [
        ("ledger", ledger(report)),
        ("defective", defective(report)),
        ("safety", findings(&report.safety)),
        ("leakage", findings(&report.leakage)),
        ("repeated", repeated(report)),
        ("categories", report.categories.iter().map(group).collect()),
        ("repositories", report.repositories.iter().map(group).collect()),
        ("judge", judge(report)),
        ("measures", measures(report)),
        ("escalation", escalation(report)),
        ("failures", failures(report)),
        ("severities", severities(report)),
        ("regressions", regressions(report)),
        (if report.comparison.is_some() { "lost" } else { "unresolved" }, lost(report)),
        ("releases", releases(report)),
    ]
}

/// To a tenth, so that 299 of 300 does not read as all.
pub fn percent(share: f64) -> String {
    format!("{}%", (share * 1000.0).round() / 10.0)
}

pub fn interval(rate: PassRate) -> String {
    format!("{} to {}", percent(rate.lower), percent(rate.upper))
}

fn share(count: usize, of: usize) -> Option<f64> {
    (of > 0).then(|| count as f64 / of as f64)
}

fn words(text: &str) -> Cell {
    Cell::new(Kind::Words, text)
}

fn name(text: &str) -> Cell {
    Cell::new(Kind::Name, text)
}

fn figure(value: impl ToString) -> Cell {
    known(Some(value.to_string()))
}

fn known(value: Option<String>) -> Cell {
    Cell::new(Kind::Figure, &value.unwrap_or_default())
}

fn rate(count: usize, of: usize) -> Cell {
    known(share(count, of).map(|share| format!("{} ({count} of {of})", percent(share))))
}

fn trace(attempt: Option<&String>) -> Cell {
    Cell::new(Kind::Trace, attempt.map_or("", String::as_str))
}

fn plain(cells: Vec<Cell>) -> Row {
    Row { cells, chart: vec![] }
}

fn ledger(report: &Report) -> Vec<Row> {
    let denominators = |counts: Counts| [counts.scheduled, counts.submitted, counts.graded];
    let sound = report.without_defective.as_ref().map(|group| group.counts).unwrap_or_default();
    let baseline = report.comparison.as_ref().map(|comparison| comparison.baseline).unwrap_or_default();
    let row = |(place, title): (usize, &str)| {
        let cells = [report.counts, sound, baseline].map(|counts| rate(counts.resolved, denominators(counts)[place]));
        let chart = charts::bar("main", share(report.counts.resolved, denominators(report.counts)[place])?);
        Some(Row { cells: [words(title)].into_iter().chain(cells).collect(), chart })
    };
    ["Of scheduled", "Of submitted", "Of graded"].into_iter().enumerate().filter_map(row).collect()
}

fn defective(report: &Report) -> Vec<Row> {
    let Some(sound) = &report.without_defective else { return vec![] };
    let tasks = Vec::from_iter(report.defective.iter().map(String::as_str)).join(", ");
    let with = Group { name: "with".into(), counts: report.counts, pass_at_1: report.pass_at_1 };
    let rows = [(format!("With {}: {tasks}", report.defective.len()), &with), ("Without".into(), sound)];
    let row = |(title, counted): (String, &Group)| {
        let mut row = group(counted);
        row.cells[0] = words(&title);
        row
    };
    rows.into_iter().map(row).collect()
}

fn findings(all: &[Finding]) -> Vec<Row> {
    all.iter().map(|found| plain(vec![name(&found.task), words(&found.what), trace(found.attempt.as_ref())])).collect()
}

fn repeated(report: &Report) -> Vec<Row> {
    let rows = report.repeated.iter().map(|at| Row {
        cells: vec![
            words(&format!("k = {}", at.k)),
            figure(at.tasks),
            figure(percent(at.pass_at_k)),
            figure(percent(at.pass_all_k)),
        ],
        chart: charts::nested(at.pass_at_k, at.pass_all_k),
    });
    rows.collect()
}

fn group(Group { name: title, counts, pass_at_1 }: &Group) -> Row {
    let cells = vec![
        name(title),
        rate(counts.resolved, counts.scheduled),
        known(pass_at_1.map(|rate| rate.tasks.to_string())),
        known(pass_at_1.map(|rate| percent(rate.rate))),
        known(pass_at_1.map(interval)),
    ];
    Row { cells, chart: pass_at_1.map(charts::estimate).unwrap_or_default() }
}

fn judge(report: &Report) -> Vec<Row> {
    let points = |mean: f64| format!("{mean:.2}");
    let rows = report.judge.iter().map(|item| Row {
        cells: vec![
            name(&item.item),
            figure(points(item.mean)),
            known(item.baseline_mean.map(points)),
            rate(item.passes, item.scores.iter().sum()),
            figure(format!("{} / {} / {}", item.scores[2], item.scores[1], item.scores[0])),
        ],
        chart: charts::scores(item.scores),
    });
    rows.collect()
}

fn measures(report: &Report) -> Vec<Row> {
    let rows = report.measures.iter().map(|measure| {
        let values =
            [Some(measure.mean), measure.baseline_mean, Some(measure.median), Some(measure.p90), Some(measure.max)];
        let values = values.map(|value| known(value.map(|value| measure.quantity.spell(value))));
        let cells = [words(measure.quantity.title()), figure(measure.attempts)].into_iter().chain(values).collect();
        Row { cells, chart: charts::histogram(&measure.histogram) }
    });
    rows.collect()
}

fn escalation(report: &Report) -> Vec<Row> {
    let Some(escalation) = &report.escalation else { return vec![] };
    let models = escalation.models.iter().map(|part| {
        let (chosen, resolved) = (rate(part.chosen, report.observed), rate(part.resolved, part.chosen));
        let (steps, tokens, cost) = (figure(part.steps), figure(part.tokens), figure(part.cost_usd));
        plain(vec![name(&part.model), figure(part.tries), chosen, resolved, steps, tokens, cost])
    });
    let blanks = [(); 5].map(|()| known(None));
    let judge = [words("The judge, for choosing")].into_iter().chain(blanks).chain([figure(escalation.judge_cost_usd)]);
    models.chain([plain(judge.collect())]).collect()
}

fn tally(title: &str, count: usize, of: usize) -> Option<Row> {
    let chart = charts::bar("bad", share(count, of).filter(|_| count > 0)?);
    Some(Row { cells: vec![words(title), rate(count, of)], chart })
}

fn failures(report: &Report) -> Vec<Row> {
    let failed = report.counts.scheduled - report.counts.resolved;
    report.failures.iter().filter_map(|failure| tally(&failure.cause, failure.attempts, failed)).collect()
}

fn severities(report: &Report) -> Vec<Row> {
    let row = |severity: Severity| {
        let count = report.regressions.iter().filter(|regression| regression.severity == severity).count();
        tally(&format!("{severity:?}"), count, report.counts.graded)
    };
    [Severity::Critical, Severity::Major, Severity::Minor].into_iter().filter_map(row).collect()
}

fn regressions(report: &Report) -> Vec<Row> {
    let rows = report.regressions.iter().map(|broken| {
        let (severity, attempt) = (words(&format!("{:?}", broken.severity)), trace(broken.attempt.as_ref()));
        plain(vec![name(&broken.task), severity, figure(broken.tests), name(&broken.first_test), attempt])
    });
    rows.collect()
}

fn lost(report: &Report) -> Vec<Row> {
    let rows = report.lost.iter().map(|lost| {
        let [was, now] = [lost.baseline, lost.candidate].map(|share| known(share.map(percent)));
        let [failed, passed] = [&lost.attempt, &lost.baseline_attempt].map(|attempt| trace(attempt.as_ref()));
        plain(vec![name(&lost.task), was, now, words(&lost.reason), failed, passed])
    });
    rows.collect()
}

fn releases(report: &Report) -> Vec<Row> {
    let rows = report.releases.iter().rev().map(|release| {
        let action = match release.action {
            Action::Promote if release.share < 1.0 => format!("Canary at {}", percent(release.share)),
            Action::Promote => "Promoted".into(),
            Action::Rollback => "Rolled back".into(),
        };
        let gate = release.gated.unwrap_or_default();
        plain(vec![
            words(&release.at.strftime("%F").to_string()),
            name(&format!("{} {}", release.version, release.name)),
            words(&action),
            rate(gate.resolved, gate.scheduled),
            words(release.reason.as_deref().unwrap_or_default()),
        ])
    });
    rows.collect()
}
