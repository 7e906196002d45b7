//! The steps that call a model.

use anyhow::Result;

use super::{candidate, obstacle};
use crate::{
    adapters::git::Repo,
    base::{digest, secrets},
    pipeline::{
        agent::{Account, Stop},
        attempt::{self, Inputs, Outcome},
        judge::Case,
    },
    workflows::bot::{
        Bot, Fetched,
        brief::{Attempt, Brief},
        fix::{Attempted, Candidate, Fix, Progress, Yield},
        job::Job,
    },
};

impl Bot {
    pub(super) async fn attempt(&self, id: i64, fix: &Fix) -> Result<Progress> {
        let attempt = fix.latest_attempt();
        let stored: Option<Attempt> = self.store.attempt(&attempt).await?;
        if stored.is_none()
            && let Some(budget) = self.lacking_budget(fix).await?
        {
            return Ok(Progress::Deferred(budget.into()));
        }
        let standing = self.standing(fix).await?;
        if let Some(halt) = obstacle(fix, &standing) {
            return Ok(Progress::Halted(halt));
        }
        let fetched = self.fetch(&fix.repository, standing.pull.as_ref()).await?;
        let (brief, ended) = match stored {
            Some(Attempt { start: brief, ended }) => {
                for commit in brief.onto.iter().chain([&brief.start.base]) {
                    self.bring(&fix.repository, &fetched.repo, commit).await?;
                }
                (brief, ended)
            }
            None => {
                let mut brief = self.brief(fix, standing.pull.as_ref(), &fetched).await?;
                (brief.start.briefing, brief.requests) = secrets::redacted((brief.start.briefing, brief.requests))?;
                (brief, None)
            }
        };
        self.store.start_attempt(&attempt, &brief).await?;
        if fix.awaits_budget.is_some() {
            self.store.enqueue(Job::Report { fix: id, revivals: 0 }.now()).await?;
        }
        let inputs = Inputs {
            repo: &fetched.repo,
            start: &brief.start,
            config: None,
            rubric_at: &fetched.tip,
            requests: &brief.requests,
        };
        let (outcome, diff) = match ended {
            Some(ended) => ended,
            None => self.pipeline.attempt(&self.store, &attempt, inputs, &self.caps(fix)).await?,
        };
        let mut replies = Account::read(&outcome.explanation).replies;
        let answers =
            (1..).zip(&brief.threads).map(|(number, thread)| (*thread, replies.remove(&number).unwrap_or_default()));
        let (answers, result) = (answers.collect(), result(&fetched.repo, &brief, &outcome, &diff).await?);
        // An agent that was cut short before it changed anything has not chosen to leave things as they are.
        let result = match result {
            Yield::Patch(new) if fix.candidate.as_ref().is_none_or(|old| old.hash != new.hash) => Yield::Patch(new),
            Yield::Patch(_) | Yield::Unchanged if outcome.stop != Stop::Finished => Yield::Nothing,
            result => result,
        };
        Ok(Progress::Attempted(Attempted {
            agent_version: outcome.agent_version,
            reading: brief.reading,
            answers,
            result,
        }))
    }

    /// An attempt that ran out of the day's money halfway would be wasted, so it waits until there is enough.
    async fn lacking_budget(&self, fix: &Fix) -> Result<Option<&'static str>> {
        let [own, shared @ ..] = self.caps(fix);
        let needed = self.version_for(fix).await?.limits.usd.min(own.limit - self.store.spent(&own).await?);
        for cap in shared {
            if cap.limit - self.store.spent(&cap).await? < needed.min(cap.limit) {
                return Ok(Some(cap.title));
            }
        }
        Ok(None)
    }

    pub(super) async fn judge(&self, fix: &Fix) -> Result<Progress> {
        let (brief, outcome, diff) = self.ended(&candidate(fix)?.attempt).await?;
        let pull = if fix.proposal.is_some() { Some(self.pull_standing(fix).await?) } else { None };
        let Fetched { repo, tip, .. } = &self.fetch(&fix.repository, pull.as_ref()).await?;
        self.bring(&fix.repository, repo, &outcome.base).await?;
        let reviewer = self.pipeline.reviewer(&brief.start.version, &repo.config(tip).await?.rubric)?;

        let issue = &attempt::demands(&brief.start.briefing.issue, &brief.requests);
        let explanation = &Account::read(&outcome.explanation).claims();
        let patch = &repo.apply(&outcome.base, &diff).await?;
        let case = Case { issue, repo, patch, verdict: Some(&outcome.verdict), explanation };
        Ok(Progress::Judged(reviewer.review(&self.store, &self.caps(fix), &case, outcome.review.as_ref()).await?))
    }
}

async fn result(repo: &Repo, brief: &Brief, outcome: &Outcome, diff: &[u8]) -> Result<Yield> {
    let (Outcome { attempt, base, .. }, grade) = (outcome, outcome.verdict.verdict);
    match outcome.stop {
        Stop::Asked(_) => return Ok(Yield::Question),
        _ if !grade.can_be_pushed() => return Ok(Yield::Nothing),
        _ => {}
    }
    let tree = repo.tree_id(&repo.apply(base, diff).await?.commit).await?;
    if let Some(head) = &brief.onto
        && repo.tree_id(head).await? == tree
        && repo.is_ancestor(base, head).await?
    {
        return Ok(Yield::Unchanged);
    }
    let hash = digest([&tree, base, brief.onto.as_deref().unwrap_or_default()])[..16].into();
    Ok(Yield::Patch(
        Candidate { attempt: attempt.clone(), hash, base: base.clone(), onto: brief.onto.clone(), grade, review: None }
            .into(),
    ))
}
