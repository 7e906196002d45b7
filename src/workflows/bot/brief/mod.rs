//! Putting together what a round's agent is told, and where it starts.

mod discussion;
pub mod request;
mod voices;

pub use voices::Voices;

use anyhow::{Context, Result, bail};
use askama::Template;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};

use self::request::Request;
use super::{
    Bot, Fetched,
    ci::Ci,
    fix::{Cause, Fix, Reading, Round},
};
use crate::{
    adapters::{github::PullStanding, store::AttemptRow},
    base::{Trouble, text},
    pipeline::{
        agent::{Briefing, Revision, Stop},
        attempt::{Outcome, Start},
        judge::Rubric,
        verify::Role,
    },
    workflows::lessons,
};

const USUAL_CI_REPAIRS: u8 = 2;
const EARLIER_ROUND_BYTES: usize = 6_000;

/// A round's start, stored with its attempt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Brief {
    #[serde(flatten)]
    pub start: Start,
    /// The pull request's head, which the result is to be committed on.
    pub onto: Option<String>,
    /// The review threads that the agent is to answer, in the order in which it sees them.
    pub threads: Vec<i64>,
    /// All that people have asked for since the issue, which the judge reads too.
    pub requests: Vec<String>,
    pub reading: Reading,
}

pub type Attempt = AttemptRow<Brief, Outcome>;

/// Where a round's workspace begins.
struct Footing {
    base: String,
    patch: Vec<u8>,
    conflicts: Option<Vec<String>>,
}

impl Bot {
    pub(super) async fn brief(&self, fix: &Fix, pull: Option<&PullStanding>, fetched: &Fetched) -> Result<Brief> {
        let Round { cause, wishes } = fix.rounds.last().context("no round has begun")?;
        let (github, config) = (self.app.repository(&fix.repository), fetched.repo.config(&fetched.tip).await?);
        // A mistake there should show before the agent is paid.
        Rubric::extended_by(&config.rubric)?;
        let (mut voices, previous) = (Voices::default(), self.previous_attempt(fix).await?);
        let Footing { base, patch, conflicts } = self.footing(fix, pull, fetched, previous.as_ref()).await?;

        // The only way to a verdict would be for the agent to undo it.
        let changes = if pull.is_some() { fetched.repo.apply(&base, &patch).await?.changes } else { vec![] };
        if let Some(change) = changes.iter().find(|change| Role::of(&change.path) == Role::Protected) {
            bail!(Trouble::lasting(format!(
                "a person's commit changes `{}`, and the agent may not work on such a branch",
                change.path
            )));
        }

        let wishes = wishes.iter().filter(|wish| !wish.text.is_empty()).map(|wish| voices.quote_wish(wish)).collect();
        let is_shared = fix.proposal.as_ref().is_some_and(|proposal| proposal.is_shared);
        let mut request = Request { wishes, conflicts, is_shared, ..Request::default() };
        let ci = fix.proposal.as_ref().and_then(|proposal| proposal.ci.as_ref()).map(|report| &report.result);
        if let (Cause::People, Some(number)) = (cause, fix.pull()) {
            request.threads = request::threads(&github, self.app.login().await?, number, &mut voices).await?;
        }
        if let (Cause::RedCi | Cause::People, Some(Ci::Red { failed, .. })) = (cause, ci) {
            request.failures = request::failures(&github, failed).await?;
        }
        request.review =
            fix.candidate.as_ref().filter(|_| *cause == Cause::Judge).and_then(|candidate| candidate.review.as_ref());

        let (mut briefing, mut requests, mut reading, earlier) = match previous {
            Some(Attempt { start: Brief { start, requests, reading, .. }, ended }) => {
                let earlier = history(start.briefing.revision.as_ref(), ended.as_ref().map(|(outcome, _)| outcome));
                (Briefing { may_ask: false, ..start.briefing }, requests, reading, earlier)
            }
            None => {
                let found = discussion::gather(&self.app, &fix.repository, &fix.issue, &mut voices).await?;
                let briefing = Briefing { images: found.images, ..Briefing::of(found.text) };
                (briefing, vec![], Reading { left_out: found.left_out, ..Reading::default() }, vec![])
            }
        };
        let (text, patch) = (request.render()?.trim().to_owned(), BASE64_STANDARD.encode(patch));
        briefing.revision =
            (!text.is_empty() || !earlier.is_empty()).then_some(Revision { patch, earlier, request: text });
        briefing.lessons = lessons::in_use(&self.store, fix.repository.id).await?;
        requests.extend(request.peoples_words());
        reading.outsiders.append(&mut voices.outsiders);
        (reading.hold, reading.ci_repairs) = (config.hold_pushes, config.ci_repairs.unwrap_or(USUAL_CI_REPAIRS).into());
        Ok(Brief {
            start: Start { base, briefing, version: self.version_for(fix).await? },
            onto: pull.map(|pull| pull.head.clone()),
            threads: request.threads.iter().map(|thread| thread.id).collect(),
            requests,
            reading,
        })
    }

    /// The latest that was begun, unless the Fix has started afresh since.
    async fn previous_attempt(&self, fix: &Fix) -> Result<Option<Attempt>> {
        let fresh_start = fix.rounds.iter().rposition(|round| round.cause == Cause::Start).unwrap_or(0);
        for round in (fresh_start..fix.rounds.len() - 1).rev() {
            if let Some(attempt) = self.store.attempt(&fix.attempt(round)).await? {
                return Ok(Some(attempt));
            }
        }
        Ok(None)
    }

    async fn footing(
        &self,
        fix: &Fix,
        pull: Option<&PullStanding>,
        fetched: &Fetched,
        previous: Option<&Attempt>,
    ) -> Result<Footing> {
        let Fetched { repo, target, .. } = fetched;
        let head = pull.map(|pull| &pull.head);
        let conflicts = fix.is_for(Cause::Conflict) || pull.is_some_and(|pull| pull.conflicts == Some(true));
        let (base, patch) = match (fix.candidate.as_ref().filter(|candidate| candidate.onto.as_ref() == head), head) {
            (Some(candidate), _) => (candidate.base.clone(), self.ended(&candidate.attempt).await?.2),
            (None, Some(head)) if conflicts => {
                let merge = repo.merge(head, target).await?;
                let patch = repo.patch_between(target, &merge.tree).await?;
                return Ok(Footing { base: target.clone(), patch, conflicts: Some(merge.conflicts) });
            }
            (None, Some(head)) => {
                let base = repo.merge_base(head, target).await?;
                (base.clone(), repo.patch_between(&base, head).await?)
            }
            (None, None) => match previous.and_then(|attempt| attempt.ended.as_ref()) {
                Some((Outcome { stop: Stop::Asked(_), base, .. }, patch)) if !patch.is_empty() => {
                    (base.clone(), patch.clone())
                }
                _ => (target.clone(), vec![]),
            },
        };
        Ok(Footing { base, patch, conflicts: None })
    }
}

/// The rounds before the previous one, and then what that one was asked and said.
fn history(revision: Option<&Revision>, outcome: Option<&Outcome>) -> Vec<String> {
    let said = outcome.map(|outcome| match &outcome.stop {
        Stop::Asked(question) => format!("You asked: {question}"),
        stop => format!("You {stop}, with the verdict {}, and said: {}", outcome.verdict.verdict, outcome.explanation),
    });
    let parts =
        revision.map(|revision| revision.request.clone()).into_iter().chain(said.as_deref().map(voices::enclosed));
    let round = parts.map(|part| text::clip(&part, EARLIER_ROUND_BYTES).into_owned()).collect::<Vec<_>>().join("\n\n");
    revision.into_iter().flat_map(|revision| revision.earlier.clone()).chain([round]).collect()
}
