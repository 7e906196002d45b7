//! What the bot writes on GitHub. All that it says of tests comes from the verdict.

use anyhow::Result;
use askama::Template;

use super::{
    ci::Ci,
    fix::{Fix, Stage},
    markdown as md,
};
use crate::{
    agent::Stop,
    attempt::Outcome,
    base::text,
    github::Issue,
    judge::{Review, ReviewStatus},
    verify::{Demand, Flag, Grade},
};

/// GitHub takes 65,535 bytes, and a marker is added.
const MAX_BODY_BYTES: usize = 65_000;

#[derive(Template)]
#[template(path = "github/pull-request.md", escape = "none")]
struct PullRequestText<'a> {
    fix: &'a Fix,
    outcome: &'a Outcome,
}

#[derive(Template)]
#[template(path = "github/status.md", escape = "none")]
struct StatusText<'a> {
    fix: &'a Fix,
    outcome: Option<&'a Outcome>,
    label: &'a str,
}

#[derive(Template)]
#[template(path = "github/review.md", escape = "none")]
struct ReviewText<'a> {
    review: &'a Review,
    ci: Option<&'a Ci>,
}

#[derive(Template)]
#[template(path = "github/declined.md", escape = "none")]
struct DeclinedText<'a> {
    label: &'a str,
}

pub fn title(issue: &Issue) -> String {
    format!("Fix #{}: {}", issue.number, md::plain(&issue.title, 100))
}

pub fn pull_request(fix: &Fix, outcome: &Outcome) -> Result<String> {
    render(PullRequestText { fix, outcome })
}

pub fn status(fix: &Fix, outcome: Option<&Outcome>, label: &str) -> Result<String> {
    render(StatusText { fix, outcome, label })
}

pub fn review(review: &Review, ci: Option<&Ci>) -> Result<String> {
    render(ReviewText { review, ci })
}

pub fn declined(label: &str) -> Result<String> {
    render(DeclinedText { label })
}

fn render(template: impl Template) -> Result<String> {
    let mut body = template.render()?.trim().to_owned();
    // Only the end is cut, so that no block is left open over the text that follows it.
    body.truncate(body.floor_char_boundary(MAX_BODY_BYTES));
    Ok(body)
}

fn lines_of(flag: &Flag) -> String {
    flag.lines.iter().map(|line| format!("{line}\n")).collect()
}

fn names(items: &[String]) -> String {
    let shown = items.iter().take(10).map(md::code).collect::<Vec<_>>().join(", ");
    if items.len() > 10 { format!("{shown} and {} more", items.len() - 10) } else { shown }
}
