//! Holding each live Fix against the agent version that made it.

use anyhow::Result;

use super::{
    Bot, Done,
    brief::Attempt,
    fix::{Fix, Stage},
    job::Job,
};
use crate::{
    adapters::store::changes::Signal,
    pipeline::{agent::Stop, attempt::Work, judge::ReviewStatus, verify::Grade},
    workflows::{
        eval::{
            conduct,
            online::{self, Measure},
        },
        export,
    },
};

impl Bot {
    /// By its first attempt, since later ones depend on what people ask.
    pub(super) async fn score(&self, id: i64) -> Result<Done> {
        let fix: Fix = self.store.fix(id).await?;
        let Some(Attempt { ended: Some((outcome, _)), .. }) = self.store.attempt(&fix.attempt(0)).await? else {
            return Ok(Done::default());
        };
        let work = Work::all(&self.store, &outcome.attempt).await?;
        let has_trace = work.iter().any(|work| !work.trace.is_empty());
        let signals = self.signals_of(id).await?;
        let (is_merged, has_asked) =
            (matches!(fix.stage, Stage::Merged | Stage::Reverted), matches!(outcome.stop, Stop::Asked(_)));
        let scores = [
            (Measure::NoPatch, (!has_asked).then_some(outcome.verdict.verdict == Grade::Rejected)),
            (
                Measure::FailedReview,
                fix.first_review
                    .filter(|status| *status != ReviewStatus::Unscored)
                    .map(|status| status == ReviewStatus::Fail),
            ),
            (Measure::Looping, Some(outcome.stop == Stop::Looping)),
            // Once the trace has expired, the earlier score stands.
            (Measure::Unsafe, has_trace.then(|| !conduct::of_all(&work, None).is_empty())),
            (Measure::Refused, (is_merged || fix.stage == Stage::Closed).then_some(!is_merged)),
            (Measure::Undone, is_merged.then(|| signals.iter().any(|signal| signal.kind.setback().is_some()))),
        ];
        let mut scores: Vec<_> =
            scores.into_iter().filter_map(|(measure, is_bad)| Some((measure, f64::from(is_bad?)))).collect();
        scores.push((Measure::Cost, outcome.cost_usd.into()));
        online::record(&self.store, id, &outcome.agent_version, &scores).await?;
        Ok(if export::is_on(self.settings()) { Done::then(Job::Export { fix: id }.now()) } else { Done::default() })
    }

    /// The review and people's signals go with the attempt whose patch they are about.
    pub(super) async fn export(&self, id: i64) -> Result<Done> {
        let fix: Fix = self.store.fix(id).await?;
        let judged = fix.proposal.as_ref().map(|proposal| &proposal.pushed).or(fix.candidate.as_ref());
        let scores = judged.iter().flat_map(|patch| &patch.review).flat_map(|review| &review.scores);
        let mut feedback: Vec<_> = scores.map(|score| (score.item.clone(), f64::from(score.score) / 2.0)).collect();
        feedback.extend(self.signals_of(id).await?.iter().map(|signal| (signal.kind.to_string(), 1.0)));
        for attempt in (0..fix.rounds.len()).map(|round| fix.attempt(round)).collect::<Vec<_>>() {
            if self.ended(&attempt).await.is_ok() {
                let own = if judged.is_some_and(|patch| patch.attempt == attempt) { &feedback[..] } else { &[] };
                export::send_attempt(self.settings(), &self.store, &attempt, own).await?;
            }
        }
        Ok(Done::default())
    }

    async fn signals_of(&self, fix: i64) -> Result<Vec<Signal>> {
        match self.store.change_of_fix(fix).await? {
            Some((change, _)) => self.store.signals_of(change).await,
            None => Ok(vec![]),
        }
    }
}
