//! One Fix, with one of its attempts.

use anyhow::Result;
use askama::Template;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::IgnoredAny};

use crate::{
    adapters::{
        github::visible,
        store::{
            AttemptRow, Store,
            changes::{Signal, SignalKind},
        },
    },
    base::{Usd, secrets, text},
    entry::web::{
        diff::Diff,
        routes::{Page, Visit},
        show::{Badged, Moment, number, words},
        site::{Answer, Refusal},
        trace::Trace,
    },
    pipeline::{
        agent::{Account, Stop},
        attempt::{Choice, Outcome},
        judge::Review,
        verify::Verdict,
    },
    workflows::bot::{Cause, Ci, Fix, Halt, Stage},
};

/// One Fix: its timeline, and an attempt's trace, diff, verdict and review.
#[derive(Serialize, JsonSchema, Template)]
#[template(path = "web/fix.html")]
pub struct FixPage {
    id: i64,
    repository: String,
    issue: Topic,
    title: String,
    /// As the agent read it.
    issue_text: String,
    asked_by: String,
    stage: Stage,
    /// Why it stopped short, or what it waits for.
    notice: Option<String>,
    pull_request: Option<Topic>,
    #[schemars(with = "Option<serde_json::Value>")]
    ci: Option<Ci>,
    cost_usd: Usd,
    timeline: Vec<Happening>,
    /// What led to each attempt.
    rounds: Vec<&'static str>,
    /// The one that is shown, from 1.
    round: usize,
    /// Once that attempt has ended.
    result: Option<AttemptResult>,
    review: Option<Review>,
    trace: Trace,
    /// Present when this attempt's patch waits for approval. The diff is then all that pushing it would change.
    held: Option<Held>,
    may_write: bool,
    /// Whether the viewer has rated it as good or bad.
    rated_good: Option<bool>,
    #[serde(skip)]
    can_retry: bool,
    #[serde(skip)]
    can_stop: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct Query {
    id: i64,
    /// From 1. The attempt whose patch is held, or else the latest, unless given.
    round: Option<usize>,
    /// The first entry of the trace to show, from 0.
    from: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
struct Topic {
    number: i64,
    url: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Happening {
    at: Moment,
    what: String,
    detail: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Held {
    hash: String,
    /// Whether the diff is against the pull request as it stands.
    is_revision: bool,
    /// The people without write access whose text the agent read.
    outsiders: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct AttemptResult {
    pub agent: String,
    pub stop: String,
    /// The agent's own words: its explanation, its question or its findings.
    pub account: String,
    pub steps: usize,
    pub seconds: f64,
    pub cost_usd: Usd,
    pub verdict: Verdict,
    pub diff: Diff,
    /// Present when the version makes several tries.
    pub choice: Option<Choice>,
}

impl AttemptResult {
    pub async fn load(store: &Store, attempt: &str) -> Result<Option<Self>> {
        let stored: Option<AttemptRow<IgnoredAny, Outcome>> = store.attempt(attempt).await?;
        let Some((outcome, patch)) = stored.and_then(|attempt| attempt.ended) else { return Ok(None) };
        let Outcome { agent, stop, steps, seconds, cost_usd, explanation, verdict, choice, .. } = outcome;
        let account = match &stop {
            Stop::Asked(question) => question.clone(),
            Stop::GaveUp(findings) => findings.cause.clone(),
            _ => Account::read(&explanation).explanation,
        };
        let diff = Diff::new(&secrets::redact(&String::from_utf8_lossy(&patch)), &verdict.hunks);
        Ok(Some(Self { agent, stop: stop.to_string(), account, steps, seconds, cost_usd, verdict, diff, choice }))
    }
}

/// A Fix that the viewer may read.
pub async fn readable(Visit { site, viewer }: &Visit, id: i64) -> Answer<Fix> {
    let fix: Option<Fix> = site.store.find_fix(id).await?;
    fix.filter(|fix| viewer.can_read(fix.repository.id)).ok_or_else(Refusal::not_found)
}

impl Page for FixPage {
    const PATH: &str = "/fixes/{id}";
    const SECTION: &str = "/fixes";
    type Query = Query;

    async fn load(visit: &Visit, Query { id, round, from }: Query) -> Answer<Self> {
        let (Visit { site, viewer }, fix) = (visit, readable(visit, id).await?);
        let (store, rounds) = (&site.store, 1..=fix.rounds.len());
        let held = fix.candidate.as_ref().filter(|_| fix.stage == Stage::Held);
        let held_round = held.and_then(|held| rounds.clone().find(|round| fix.attempt(round - 1) == held.attempt));
        let round = round.or(held_round).or(rounds.clone().last());
        let round = round.filter(|round| rounds.contains(round)).ok_or_else(Refusal::not_found)?;
        let attempt = fix.attempt(round - 1);

        let mut result = AttemptResult::load(store, &attempt).await?;
        let held_diff = if held_round == Some(round) { store.held_diff(&attempt).await? } else { None };
        if let Some((result, diff)) = result.as_mut().zip(held_diff.as_ref()) {
            result.diff = Diff::new(diff, &result.verdict.hunks);
        }
        let link = format!("/fixes/{id}?round={round}&from=");
        let trace = Trace::load(store, &attempt, from, result.is_none(), link).await?;
        let (change, settled) = store.change_of_fix(id).await?.unwrap_or_default();
        let signals = store.signals_of(change).await?;
        let mut patches = fix.candidate.iter().chain(fix.proposal.as_ref().map(|proposal| &proposal.pushed));
        let topic = |number| Topic { number, url: site.issue_url(&fix.repository.name, number) };
        Ok(Self {
            id,
            repository: fix.repository.name.clone(),
            issue: topic(fix.issue.number),
            title: fix.issue.title.clone(),
            issue_text: visible::read(fix.issue.body.as_deref().unwrap_or_default()).text.trim().into(),
            asked_by: fix.asked_by.clone(),
            stage: fix.stage,
            notice: notice(&fix),
            pull_request: fix.pull().map(topic),
            ci: fix.proposal.as_ref().and_then(|proposal| Some(proposal.ci.clone()?.result)),
            cost_usd: if fix.stage.is_active() { store.spent(&fix.budget(Usd::ZERO)).await? } else { settled.cost },
            timeline: timeline(&fix, &signals),
            rounds: fix.rounds.iter().map(|round| cause(round.cause)).collect(),
            round,
            result,
            review: patches.find(|patch| patch.attempt == attempt).and_then(|patch| patch.review.clone()),
            trace,
            held: (held.filter(|_| held_diff.is_some())).map(|held| Held {
                hash: held.hash.clone(),
                is_revision: held.onto.is_some(),
                outsiders: fix.reading.outsiders.iter().cloned().collect(),
            }),
            may_write: viewer.can_write(fix.repository.id),
            rated_good: (signals.iter().rfind(|signal| signal.actor == viewer.name))
                .map(|signal| signal.kind == SignalKind::ThumbsUp),
            can_retry: super::orders::can_retry(&fix),
            can_stop: super::orders::can_stop(&fix),
        })
    }

    fn title(&self) -> String {
        self.title.clone()
    }
}

fn timeline(fix: &Fix, signals: &[Signal]) -> Vec<Happening> {
    let passages = fix.history.iter().map(|passage| Happening {
        at: Moment(passage.at),
        what: passage.stage.badge().label,
        detail: passage.by.as_ref().map(|by| format!("By {by}")),
    });
    // A stage says these already.
    let is_news = |signal: &&Signal| !matches!(signal.kind, SignalKind::Merged | SignalKind::Closed);
    let signals = signals.iter().filter(is_news).map(|signal| Happening {
        at: Moment(signal.at),
        what: words(signal.kind),
        detail: Some(signal.evidence.clone()),
    });
    let mut all: Vec<_> = passages.chain(signals).collect();
    all.sort_by_key(|happening| happening.at);
    all
}

fn cause(cause: Cause) -> &'static str {
    match cause {
        Cause::Start => "The issue",
        Cause::People => "A request",
        Cause::Judge => "The review",
        Cause::RedCi => "Failed CI",
        Cause::Conflict => "A conflict",
    }
}

fn notice(fix: &Fix) -> Option<String> {
    if let Some(budget) = &fix.awaits_budget {
        return Some(format!("Too little is left of {budget}. Budgets begin anew at midnight UTC."));
    }
    Some(match fix.halt.as_ref().filter(|_| fix.stage.is_active() || fix.stage == Stage::Ended)? {
        Halt::Stopped(by) => format!("It was stopped by {by}."),
        Halt::Unlabeled => "It stopped when the label was removed.".into(),
        Halt::IssueClosed => "It stopped when the issue was closed.".into(),
        Halt::Uninstalled => "It stopped when the App was uninstalled.".into(),
        Halt::PullEnded => "It stopped when the pull request ended.".into(),
        Halt::Rival(rival) => format!("It stands back for {}, which closes the issue too.", rival.url),
        Halt::Approved => "The pull request is approved or queued, so nothing is pushed unasked.".into(),
        Halt::Unanswered => "It waited two weeks for an answer.".into(),
        Halt::TooManyRounds => "It has had all the attempts that a Fix may have.".into(),
        Halt::NoChange(_) => "The agent left the pull request as it was.".into(),
        Halt::NoPatch(_) => "The agent made nothing that could be pushed.".into(),
        Halt::Trouble(trouble) => {
            format!("It had to stop: {trouble}.\n{}", trouble.output.as_deref().unwrap_or_default())
        }
    })
}
