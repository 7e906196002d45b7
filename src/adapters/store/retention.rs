//! Letting go of old deliveries, jobs and traces. Each call takes one small batch, and says how many it took.

use anyhow::Result;
use jiff::Timestamp;

use super::{
    Store, Transaction,
    keys::{FOLLOW_LANE, cannot_recur},
};

const BATCH: i64 = 200;

impl Store {
    /// It is the job's key, not the delivery, that keeps a repeat from being acted on.
    pub async fn expire_deliveries(&self, before: Timestamp) -> Result<u64> {
        // Numbers rise with time, so the oldest are found without an index that would slow intake.
        let delete = sqlx::query(
            "DELETE FROM deliveries WHERE number IN (
                SELECT number FROM (SELECT number, id, received_at FROM deliveries ORDER BY number LIMIT $2) AS oldest
                WHERE received_at < $1 AND COALESCE(
                    (SELECT state FROM jobs WHERE once_key = 'delivery ' || oldest.id), '') NOT IN ('waiting', 'running'))",
        );
        Ok(delete.bind(before.as_millisecond()).bind(BATCH).execute(&self.writer).await?.rows_affected())
    }

    /// A job that may only be queued once leaves its key behind, unless nothing could bring that key again.
    pub async fn expire_jobs(&self, before: Timestamp) -> Result<u64> {
        let empty = sqlx::query_as(
            "UPDATE jobs SET state = 'expired', payload = '', lane = NULL, error = NULL WHERE id IN (
                SELECT id FROM jobs WHERE state IN ('done', 'failed') AND due_at < $1 ORDER BY due_at LIMIT $2)
            AND state IN ('done', 'failed') RETURNING id, once_key",
        );
        let mut transaction = self.begin().await?;
        let empty = empty.bind(before.as_millisecond()).bind(BATCH);
        let expired: Vec<(i64, Option<String>)> = empty.fetch_all(&mut *transaction.sql).await?;
        let needless = expired.iter().filter(|(_, key)| key.as_deref().is_none_or(cannot_recur));
        let needless: Vec<_> = needless.map(|(id, _)| id.to_string()).collect();
        if !needless.is_empty() {
            let delete = format!("DELETE FROM jobs WHERE id IN ({})", needless.join(", "));
            sqlx::query(sqlx::AssertSqlSafe(delete)).persistent(false).execute(&mut *transaction.sql).await?;
        }
        transaction.commit().await.map(|()| expired.len() as u64)
    }

    /// The next Fixes after this one that have ended, were last changed before then, and are no longer followed.
    pub async fn fixes_with_old_traces(&self, before: Timestamp, after: i64) -> Result<Vec<i64>> {
        let fixes = sqlx::query_scalar(
            "SELECT changes.fix FROM changes LEFT JOIN expired_traces ON expired_traces.fix = changes.fix
            WHERE changes.fix > $2 AND changes.saved_at < $1 AND COALESCE(expired_traces.saved_at, -1) <> changes.saved_at
                AND (SELECT active FROM fixes WHERE id = changes.fix) = 0
                AND CAST($4 AS TEXT) || changes.fix NOT IN (
                    SELECT lane FROM jobs WHERE state IN ('waiting', 'running') AND lane IS NOT NULL)
            ORDER BY changes.fix LIMIT $3",
        );
        Ok(fixes
            .bind(before.as_millisecond())
            .bind(after)
            .bind(BATCH)
            .bind(FOLLOW_LANE)
            .fetch_all(&self.reader)
            .await?)
    }
}

impl Transaction {
    /// Outcomes and patches stay, and so does the trace of an attempt that was rated or handed out for rating.
    pub async fn expire_traces(&mut self, fix: i64, attempts: &[String]) -> Result<()> {
        for attempt in attempts {
            for conversation in self.conversations(attempt).await? {
                let delete = sqlx::query(
                    "DELETE FROM trace_entries WHERE attempt = $1
                    AND NOT EXISTS (SELECT 1 FROM ratings WHERE attempt = $2)
                    AND NOT EXISTS (SELECT 1 FROM sampled_attempts WHERE attempt = $2)",
                );
                delete.bind(conversation).bind(attempt).execute(&mut *self.sql).await?;
            }
        }
        let mark = sqlx::query(
            "INSERT INTO expired_traces (fix, saved_at) SELECT fix, saved_at FROM changes WHERE fix = $1
            ON CONFLICT (fix) DO UPDATE SET saved_at = excluded.saved_at",
        );
        Ok(mark.bind(fix).execute(&mut *self.sql).await.map(drop)?)
    }
}
