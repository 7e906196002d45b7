//! What a job leaves behind: its events go through the state machine, whose effects become the next jobs.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use tracing::Span;

use super::{
    Done,
    fix::{Effect, Event, Fix, Progress},
    job::Job,
};
use crate::{
    adapters::{github::Uninstalled, store::Transaction},
    base::{Trouble, Usd, secrets},
};

const REVIVAL_DELAY: Duration = Duration::from_secs(6 * 3600);
const MAX_REVIVALS: u8 = 28;

/// Puts the id on every line that is logged within.
pub fn fix_span(id: i64) -> Span {
    tracing::info_span!(parent: None, "fix", id)
}

/// What a Fix is told when one of its jobs has failed for good.
pub fn given_up(job: &Job, error: &anyhow::Error) -> Result<Done> {
    Ok(match (job, job.fix()) {
        (_, Some(fix)) if error.is::<Uninstalled>() => Done::event(fix, Event::Uninstalled),
        (Job::Step { fix, epoch, .. }, _) => {
            Done::event(*fix, Event::Stepped(*epoch, Progress::Failed(secrets::redacted(Trouble::of(error))?)))
        }
        // Otherwise a suspension or a long outage would leave the comment saying for ever that work goes on.
        (&Job::Report { fix, revivals }, _) if revivals < MAX_REVIVALS => {
            Done::then(Job::Report { fix, revivals: revivals + 1 }.after(REVIVAL_DELAY))
        }
        _ => Done::default(),
    })
}

pub async fn store(transaction: &mut Transaction, Done { new_fix, events, jobs }: Done) -> Result<()> {
    if let Some(mut fix) = new_fix {
        let effects = fix.begin();
        if let Some(id) = transaction.insert_fix(&fix.row()).await? {
            fix_span(id).in_scope(|| tracing::info!("fix {id} begins on {}#{}", fix.repository.name, fix.issue.number));
            carry_out(transaction, id, &fix, effects).await?;
        }
    }
    for (id, event) in events {
        let mut fix: Fix = transaction.lock_fix(id).await?;
        let (epoch, effects) = (fix.epoch, fix.advance(event, Timestamp::now()));
        if fix.epoch != epoch {
            fix_span(id).in_scope(|| tracing::info!("fix {id} is {}", fix.stage));
        }
        transaction.update_fix(id, &fix.row()).await?;
        carry_out(transaction, id, &fix, effects).await?;
    }
    transaction.enqueue(jobs).await
}

async fn carry_out(transaction: &mut Transaction, id: i64, fix: &Fix, effects: Vec<Effect>) -> Result<()> {
    let cost = transaction.spent(&fix.budget(Usd::ZERO)).await?;
    let change = transaction.save_change(&fix.change(id, cost)).await?;
    for effect in effects {
        let repository = fix.repository.clone();
        let job = match effect {
            Effect::Step => Job::step(id, fix, None),
            Effect::Report => Job::Report { fix: id, revivals: 0 },
            Effect::Sync => Job::sync(id, fix, &repository),
            Effect::Follow => Job::Follow { fix: id },
            Effect::Score => Job::Score { fix: id },
            Effect::Reply { to, on, reply } => Job::Reply { repository, on, to: Some(to), reply },
            Effect::Record(signal) => {
                transaction.add_signal(change, &signal).await?;
                continue;
            }
        };
        transaction.enqueue([job.now()]).await?;
    }
    Ok(())
}
