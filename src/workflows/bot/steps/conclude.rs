//! Handing a pull request over to people.

use anyhow::Result;

use super::proposal;
use crate::{
    adapters::github::{NewCheck, PullState},
    pipeline::{judge::ReviewStatus, verify::Grade},
    workflows::bot::{
        Bot,
        brief::request::UNMET,
        ci::{Ci, REVIEW_CHECK},
        fix::{Fix, Halt, Progress, Proposal},
        texts,
    },
};

impl Bot {
    pub(super) async fn conclude(&self, fix: &Fix) -> Result<Progress> {
        let (github, pull) = (self.app.repository(&fix.repository), self.pull_standing(fix).await?);
        let Proposal { number, pushed, commit, head, ci, readied, .. } = proposal(fix)?;
        if pull.state != PullState::Open {
            return Ok(Progress::Concluded { readied: *readied });
        }
        if let Some(review) = pushed.review.as_ref().filter(|_| head == commit) {
            let (summary, inline) = (&texts::review(review)?, texts::findings(review)?);
            github.review_once(*number, commit, &format!("review {commit}"), summary, &inline).await?;
            let (passed, title) = (review.status == ReviewStatus::Pass, &format!("Review: {}", review.status));
            github.check_once(&NewCheck { name: REVIEW_CHECK, commit, passed, title, summary }).await?;
        }
        self.answer_threads(fix, None).await?;

        let is_green = ci.as_ref().is_some_and(|ci| ci.result == Ci::Green);
        let is_fit = is_green && pushed.grade != Grade::Flagged;
        let is_left_to_us = head == commit && !pull.is_approved && !pull.is_queued && !fix.is_cancelled();
        // Those who follow only the pull request do not see the status comment.
        let has_news =
            fix.halt.as_ref().is_some_and(|halt| !matches!(halt, Halt::PullEnded)) || !is_green && head == commit;
        if has_news {
            let key = format!("note {}", fix.latest_attempt());
            github.keep_comment(*number, &key, None, &self.status_text(fix).await?).await?;
        }
        // A draft that the bot had readied is one that a person wants so.
        let readied = match (pull.is_draft, is_fit, *readied) {
            (true, true, false) if head == commit && !fix.is_cancelled() => {
                github.mark_ready(&pull.node).await.map(|()| true)?
            }
            (false, false, true) if is_left_to_us => github.mark_draft(&pull.node).await.map(|()| false)?,
            (true, false, true) if is_left_to_us => false,
            (is_draft, _, readied) => readied || !is_draft && is_fit,
        };
        Ok(Progress::Concluded { readied })
    }

    /// `commit` is the one that came of the threads, if any did.
    pub(super) async fn answer_threads(&self, fix: &Fix, commit: Option<&str>) -> Result<()> {
        let kind = if commit.is_none() && !fix.unmet.is_empty() { UNMET } else { "answer" };
        let replies = fix.answers.iter().map(|(thread, words)| Ok((*thread, texts::answer(words, commit)?)));
        let (replies, key) = (replies.collect::<Result<Vec<_>>>()?, format!("{kind} {}", fix.latest_attempt()));
        self.app.repository(&fix.repository).reply_once(proposal(fix)?.number, &key, &replies).await
    }
}
