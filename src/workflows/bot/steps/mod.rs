//! The one step that moves a Fix on from each stage.

mod attempt;
mod conclude;
mod publish;
mod report;
mod watch;

use std::time::Duration;

use anyhow::{Context, Result};

use super::{
    Bot, Done,
    ci::Watch,
    fix::{Candidate, Event, Fix, Halt, Progress, Proposal, Stage},
    job::Job,
};
use crate::adapters::github::{PullStanding, PullState, Rival, Standing};

const OVERTAKEN_POLL: Duration = Duration::from_millis(300);
const BUDGET_POLL: Duration = Duration::from_secs(600);

impl Bot {
    pub(super) async fn step(&self, id: i64, epoch: u32, watch: Option<Watch>) -> Result<Done> {
        let fix: Fix = self.store.fix(id).await?;
        if fix.epoch != epoch {
            return Ok(Done::default());
        }
        tokio::select! {
            done = self.take_step(id, &fix, watch) => done,
            // Dropping the step ends its sandboxes and its model call.
            () = self.until_overtaken(id, epoch) => Ok(Done::default()),
        }
    }

    async fn until_overtaken(&self, id: i64, epoch: u32) {
        loop {
            tokio::time::sleep(OVERTAKEN_POLL).await;
            if self.store.fix::<Fix>(id).await.is_ok_and(|fix| fix.epoch != epoch) {
                return;
            }
        }
    }

    async fn take_step(&self, id: i64, fix: &Fix, watch: Option<Watch>) -> Result<Done> {
        let again = |watch, delay| Job::step(id, fix, watch).after(delay);
        let progress = match fix.stage {
            Stage::Attempting => Some(self.attempt(id, fix).await?),
            Stage::Judging => Some(self.judge(fix).await?),
            Stage::Asking => self.ask(fix).await.map(|()| None)?,
            Stage::Held => self.show_for_approval(fix).await.map(|()| None)?,
            Stage::Publishing => Some(self.publish(fix).await?),
            Stage::AwaitingCi => match self.watch_ci(fix, watch).await? {
                Ok(progress) => Some(progress),
                Err((watch, delay)) => return Ok(Done::then(again(Some(watch), delay))),
            },
            Stage::Readying => Some(self.leave_draft(fix).await?),
            Stage::Concluding => Some(self.conclude(fix).await?),
            Stage::Open | Stage::Ended | Stage::Merged | Stage::Closed | Stage::Reverted => None,
        };
        let jobs =
            matches!(progress, Some(Progress::Deferred(_))).then(|| again(None, BUDGET_POLL)).into_iter().collect();
        Ok(Done {
            jobs,
            events: progress.map(|progress| (id, Event::Stepped(fix.epoch, progress))).into_iter().collect(),
            new_fix: None,
        })
    }

    async fn pull_standing(&self, fix: &Fix) -> Result<PullStanding> {
        self.standing(fix).await?.pull.context("there is no pull request")
    }
}

/// Why no more should be spent or pushed, as GitHub shows it now.
fn obstacle(fix: &Fix, Standing { issue, pull }: &Standing) -> Option<Halt> {
    let is_in_the_way = |rival: &&Rival| rival.state == PullState::Open && (rival.is_own || !fix.ignores_rivals);
    match pull {
        _ if fix.is_cancelled() => fix.halt.clone(),
        _ if fix.issue_is_open && !issue.is_open => Some(Halt::IssueClosed),
        _ if fix.has_label && !issue.has_label => Some(Halt::Unlabeled),
        Some(pull) if pull.state != PullState::Open => Some(Halt::PullEnded),
        Some(pull) => (!fix.may_push(pull)).then_some(Halt::Approved),
        None => issue.rivals.iter().find(is_in_the_way).cloned().map(Halt::Rival),
    }
}

fn proposal(fix: &Fix) -> Result<&Proposal> {
    fix.proposal.as_ref().context("there is no pull request")
}

fn candidate(fix: &Fix) -> Result<&Candidate> {
    fix.candidate.as_ref().context("there is no patch")
}
