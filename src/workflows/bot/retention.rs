//! Keeps the database from growing without end. Of traces, only those of the bot's own finished Fixes ever expire, so
//! whatever an experiment, a gate or a local command made is safe by construction.

use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::{Bot, fix::Fix};
use crate::workflows::lessons;

/// For each kind of record in one reconcile. A backlog is left to the next.
const TIME_ALLOWED: Duration = Duration::from_secs(5);
/// Between batches, so that other processes get their turn at SQLite's one writer.
const PAUSE: Duration = Duration::from_millis(10);

impl Bot {
    /// A failure is only logged, since the rest of the reconcile matters more.
    pub(super) async fn expire_old_records(&self) {
        if let Err(error) = self.store.lapse_lessons(Timestamp::now() - lessons::PATIENCE).await {
            tracing::warn!("old proposals of lessons could not be set aside: {error:#}");
        }
        let settings = self.settings();
        let kinds = [
            (Kind::Deliveries, settings.keep_deliveries_days),
            (Kind::Jobs, settings.keep_jobs_days),
            (Kind::Traces, settings.keep_traces_days),
        ];
        for (kind, days) in kinds.into_iter().filter(|(_, days)| *days > 0) {
            let what = match kind {
                Kind::Deliveries => "deliveries",
                Kind::Jobs => "finished jobs",
                Kind::Traces => "Fixes' traces",
            };
            match self.expire(kind, Timestamp::now() - SignedDuration::from_hours(24 * i64::from(days))).await {
                Ok(0) => {}
                Ok(count) => tracing::info!("old {what} expired: {count}"),
                Err(error) => tracing::warn!("old {what} could not be removed: {error:#}"),
            }
        }
    }

    async fn expire(&self, kind: Kind, before: Timestamp) -> Result<u64> {
        let (began, mut total, mut last_fix) = (Instant::now(), 0, 0);
        loop {
            let count = match kind {
                Kind::Deliveries => self.store.expire_deliveries(before).await?,
                Kind::Jobs => self.store.expire_jobs(before).await?,
                Kind::Traces => {
                    let fixes = self.store.fixes_with_old_traces(before, last_fix).await?;
                    for fix in &fixes {
                        self.expire_traces(*fix).await?;
                        last_fix = *fix;
                    }
                    fixes.len() as u64
                }
            };
            total += count;
            if count == 0 || began.elapsed() > TIME_ALLOWED {
                return Ok(total);
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn expire_traces(&self, id: i64) -> Result<()> {
        let mut transaction = self.store.begin().await?;
        // Its pull request may have been reopened since it was listed.
        let fix: Fix = transaction.lock_fix(id).await?;
        if !fix.stage.is_active() {
            let attempts: Vec<_> = (0..fix.rounds.len()).map(|round| fix.attempt(round)).collect();
            transaction.expire_traces(id, &attempts).await?;
        }
        transaction.commit().await?;
        tokio::time::sleep(PAUSE).await;
        Ok(())
    }
}

#[derive(Clone, Copy)]
enum Kind {
    Deliveries,
    Jobs,
    Traces,
}
