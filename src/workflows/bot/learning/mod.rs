//! Proposing lessons once a pull request has ended, and hearing what writers make of them.

mod remarks;

use std::time::Duration;

use anyhow::{Context, Result};
use askama::Template;
use jiff::Timestamp;

use super::{Bot, Done, Fix, fix::Reply, job::Job, orders, texts};
use crate::{
    adapters::{
        model::{Answer, Counted, Message, Paid, Request},
        store::{NewJob, changes::Signal},
    },
    base::markdown as md,
    workflows::lessons::{self, Decision, Lesson, Material, Origin, State},
};

const BUDGET_WAIT: Duration = Duration::from_secs(6 * 3600);
const MAX_BUDGET_WAITS: u8 = 28;

#[derive(Template)]
#[template(path = "github/lessons.md", escape = "none")]
struct ProposalText<'a> {
    lessons: &'a [Lesson],
    /// The number in the examples.
    first: i64,
}

/// Once when the pull request ends, once for each revert or follow-up fix, and once a day later for late comments.
pub fn job(id: i64, fix: &Fix, signals: &[Signal], now: Timestamp) -> Option<NewJob> {
    let setbacks = signals.iter().filter(|signal| remarks::has_a_reason(signal)).count();
    let once_key = Some(format!("learn {id} {} {setbacks} {}", fix.epoch, fix.has_rested_long(now)));
    let job = Job::Learn { fix: id, repository: fix.repository.id, waits: 0 };
    (fix.proposal.is_some() && !fix.stage.is_active()).then(|| NewJob { once_key, ..job.now() })
}

impl Bot {
    pub(super) async fn learn(&self, id: i64, waits: u8) -> Result<Done> {
        let fix: Fix = self.store.fix(id).await?;
        let (repository, proposal) = (fix.repository.id, fix.proposal.as_ref().context("there is no pull request")?);
        let known = self.store.lessons_of(repository).await?;
        if lessons::room(&known) == 0 {
            tracing::info!("no lessons are drawn while so many wait for a decision");
            return Ok(Done::default());
        }
        let (change, _) = self.store.change_of_fix(id).await?.context("the Fix has no change")?;
        let signals = self.store.signals_of(change).await?;
        let remarks = [self.reasons(&fix, &signals).await?, self.requests(&fix, proposal.number).await?].concat();
        let ((brief, _, patch), read) =
            (self.ended(&proposal.pushed.attempt).await?, self.store.remarks_read(id).await?);
        let Some(material) = Material::new(&fix.issue.title, &String::from_utf8_lossy(&patch), remarks, read) else {
            return Ok(Done::default());
        };

        let model = self.pipeline.reviewer(&brief.start.version, &[])?.model()?;
        let (system, prompt) = material.prompts(&known)?;
        let request =
            Request { system: &system, tools: &[], messages: &[Message::User(prompt)], counted: Counted::default() };
        let Paid { turn, cost, reservation } = match model.ask(&request, &self.store, &self.caps(&fix)).await? {
            Answer::Given(paid) => paid,
            Answer::OverBudget(cap) if cap.is_daily && waits < MAX_BUDGET_WAITS => {
                tracing::info!("lessons wait for {}", cap.title);
                return Ok(Done::then(Job::Learn { fix: id, repository, waits: waits + 1 }.after(BUDGET_WAIT)));
            }
            Answer::OverBudget(_) | Answer::ContextFull => {
                tracing::warn!("no lessons are drawn: the remarks exceed the budget, or the judge's context window");
                return Ok(Done::default());
            }
        };

        let own = [&proposal.commit, &proposal.head].into_iter().chain(&proposal.merge_commit);
        let commits = own.chain(signals.iter().map(|signal| &signal.commit)).filter(|commit| !commit.is_empty());
        let origin = Origin {
            repository: self.app.repository(&fix.repository).current().await.unwrap_or(fix.repository.clone()).name,
            fix: id,
            issue: fix.issue.number,
            pull: proposal.number,
            commits: commits.cloned().collect(),
            ..Origin::default()
        };
        let mut transaction = self.store.begin().await?;
        transaction.settle(&reservation, cost).await?;
        let known = transaction.lock_lessons(repository).await?;
        let Some(proposals) = material.proposals(&turn.text, &known, &origin) else {
            tracing::warn!("the judge's reply holds no list of lessons, so the remarks stay unread");
            return transaction.commit().await.map(|()| Done::default());
        };
        for key in material.keys().collect::<Vec<_>>() {
            transaction.mark_remark_read(id, &key).await?;
        }
        for origin in &proposals {
            transaction.insert_lesson(repository, origin).await?;
        }
        transaction.enqueue(proposals.first().map(|origin| Job::show_lessons(origin).now())).await?;
        transaction.commit().await.map(|()| Done::default())
    }

    /// Writes the comment that proposes a batch, or brings it up to date.
    pub(super) async fn show_lessons(&self, id: i64, batch: &str) -> Result<Done> {
        let fix: Fix = self.store.fix(id).await?;
        let mut lessons = self.store.lessons_of(fix.repository.id).await?;
        lessons.retain(|lesson| lesson.origin.fix == id && lesson.origin.batch == batch);
        let first = lessons.first().context("the batch has no lessons")?;
        let text = texts::render(ProposalText { lessons: &lessons, first: first.id })?;
        let (github, key) = (self.app.repository(&fix.repository), format!("lessons {} {batch}", fix.key));
        github.keep_comment(first.origin.pull, &key, None, &text).await.map(|_| Done::default())
    }

    /// `by` can write to the repository. With no decision, they asked for the list.
    pub(super) async fn hear_of_lessons(&self, repository: i64, by: &str, said: &[(i64, Decision)]) -> Result<Reply> {
        if said.is_empty() {
            let lessons = self.store.lessons_of(repository).await?.into_iter();
            let current = lessons.filter(|lesson| matches!(lesson.state, State::Accepted | State::Proposed));
            return Ok(Reply::Lessons(current.map(|lesson| lesson.to_string()).collect()));
        }
        let mut lines = vec![];
        for (id, decision) in said {
            lines.push(match orders::decide_lesson(&self.store, repository, *id, decision, by).await? {
                Ok(lesson) => lesson.to_string(),
                Err(objection) => format!("Lesson {id} is unchanged: {objection}."),
            });
        }
        Ok(Reply::Lessons(lines))
    }
}
