//! What the bot writes on GitHub. All that it says of tests comes from the verdict.

pub mod style;

use anyhow::{Result, ensure};
use askama::Template;

use super::{
    ci::Ci,
    fix::{Candidate, Cause, Fix, Halt, Reply, Stage},
};
use crate::{
    adapters::github::{Check, InlineComment},
    base::{Trouble, Usd, markdown as md, text},
    pipeline::{
        agent::{Account, Stop},
        attempt::Outcome,
        judge::{Review, ReviewStatus, Score},
        verify::{Demand, Flag, Grade},
    },
};

/// GitHub takes 65,535 bytes, and a marker is added.
const MAX_BODY_BYTES: usize = 65_000;
/// Leaves room for the explanation and the repository's template.
const MAX_PROOF_BYTES: usize = 40_000;
const DIFF_BYTES_A_COMMENT: usize = 50_000;
const MAX_DIFF_COMMENTS: usize = 10;

/// The parts of a pull request that are the bot's to write.
pub struct Description {
    pub summary: String,
    pub proof: String,
    pub explanation: String,
}

#[derive(Template)]
#[template(path = "github/proof.md", escape = "none")]
struct ProofText<'a> {
    fix: &'a Fix,
    outcome: &'a Outcome,
    review: &'a Review,
    spent: Usd,
}

#[derive(Template)]
#[template(path = "github/explanation.md", escape = "none")]
struct ExplanationText<'a> {
    explanation: &'a str,
    review: &'a Review,
}

#[derive(Template)]
#[template(path = "github/status.md", escape = "none")]
pub struct Status<'a> {
    pub fix: &'a Fix,
    pub shortfall: Option<Shortfall>,
    pub awaits_budget: Option<&'a str>,
    /// In a workflow, nothing watches between runs.
    pub has_server: bool,
    /// Whether the repository is new to the bot, and has no golden tasks.
    pub offers_mining: bool,
    pub spent: Usd,
    pub label: &'a str,
}

/// An attempt that gave nothing to push, the files that it changed, and the diff of its failing tests.
pub struct Shortfall {
    pub outcome: Outcome,
    pub files: Vec<String>,
    pub tests: String,
}

pub struct Approval<'a> {
    pub fix: &'a Fix,
    pub candidate: &'a Candidate,
    pub outcome: &'a Outcome,
    pub title: &'a str,
}

#[derive(Template)]
#[template(path = "github/approval.md", escape = "none")]
struct ApprovalText<'a> {
    of: &'a Approval<'a>,
    diff: &'a str,
    part: usize,
    parts: usize,
}

#[derive(Template)]
#[template(path = "github/review.md", escape = "none")]
struct ReviewText<'a> {
    review: &'a Review,
}

#[derive(Template)]
#[template(path = "github/finding.md", escape = "none")]
struct FindingText<'a> {
    score: &'a Score,
}

#[derive(Template)]
#[template(path = "github/question.md", escape = "none")]
struct QuestionText<'a> {
    question: &'a str,
}

#[derive(Template)]
#[template(path = "github/answer.md", escape = "none")]
struct AnswerText<'a> {
    words: &'a str,
    commit: Option<&'a str>,
}

#[derive(Template)]
#[template(path = "github/reply.md", escape = "none")]
struct ReplyText<'a> {
    reply: &'a Reply,
    label: &'a str,
}

pub fn describe(fix: &Fix, candidate: &Candidate, outcome: &Outcome, spent: Usd) -> Result<Description> {
    let (review, account) = (&candidate.review.clone().unwrap_or_default(), Account::read(&outcome.explanation));
    let is_disputed = review.explanation.as_ref().is_some_and(|check| !check.accurate);
    let mut proof = render(ProofText { fix, outcome, review, spent })?;
    proof.truncate(proof.floor_char_boundary(MAX_PROOF_BYTES));
    Ok(Description {
        summary: account.title.filter(|_| !is_disputed).unwrap_or_else(|| fix.issue.title.clone()),
        explanation: render(ExplanationText { explanation: &account.explanation, review })?,
        proof,
    })
}

impl Approval<'_> {
    /// The diff is never cut: what a writer approves is what they were shown.
    pub fn comments(&self, diff: &str) -> Result<Vec<String>> {
        let diff = text::with_invisible_shown(diff);
        let pieces: Vec<_> =
            if diff.is_empty() { vec![""] } else { text::pieces(&diff, DIFF_BYTES_A_COMMENT).collect() };
        let comments =
            (1..).zip(&pieces).map(|(part, diff)| ApprovalText { of: self, diff, part, parts: pieces.len() }.render());
        let comments = comments.collect::<Result<Vec<_>, _>>()?;
        let limit = MAX_DIFF_COMMENTS * DIFF_BYTES_A_COMMENT / 1000;
        ensure!(
            comments.len() <= MAX_DIFF_COMMENTS && comments.iter().all(|comment| comment.len() <= MAX_BODY_BYTES),
            Trouble::lasting(format!(
                "the patch needs approval, and is past the {limit} kB that can be shown for that"
            ))
        );
        Ok(comments)
    }
}

pub fn review(review: &Review) -> Result<String> {
    render(ReviewText { review })
}

/// Each item that lost a point, at the first changed line that shows why.
pub fn findings(review: &Review) -> Result<Vec<InlineComment>> {
    let marked_down = review.scores.iter().filter(|score| score.score < 2);
    let placed = marked_down.filter_map(|score| Some((score, score.evidence.iter().find(|place| place.is_changed)?)));
    let comments = placed.map(|(score, place)| {
        let side = if place.is_removed { "LEFT" } else { "RIGHT" };
        Ok(InlineComment { path: place.path.clone(), line: place.line, side, body: render(FindingText { score })? })
    });
    comments.collect()
}

pub fn question(question: &str) -> Result<String> {
    render(QuestionText { question })
}

pub fn answer(words: &str, commit: Option<&str>) -> Result<String> {
    render(AnswerText { words, commit })
}

pub fn reply(reply: &Reply, label: &str) -> Result<String> {
    render(ReplyText { reply, label })
}

pub fn render(template: impl Template) -> Result<String> {
    Ok(fit(template.render()?.trim().into()))
}

/// Only the end is cut, so that no block is left open over the text that follows it.
fn fit(mut body: String) -> String {
    body.truncate(body.floor_char_boundary(MAX_BODY_BYTES));
    body
}

fn lines_of(flag: &Flag) -> String {
    flag.lines.iter().map(|line| format!("{line}\n")).collect()
}

fn names(items: &[String]) -> String {
    let shown = items.iter().take(10).map(md::code).collect::<Vec<_>>().join(", ");
    if items.len() > 10 { format!("{shown} and {} more", items.len() - 10) } else { shown }
}

fn check_names(checks: &[Check]) -> String {
    names(&checks.iter().map(|check| check.name.clone()).collect::<Vec<_>>())
}

fn outsiders(fix: &Fix) -> String {
    names(&Vec::from_iter(fix.reading.outsiders.clone()))
}

fn heading(score: &Score) -> String {
    let mut name = score.item.replace('_', " ");
    name.get_mut(..1).map(str::make_ascii_uppercase);
    name
}
