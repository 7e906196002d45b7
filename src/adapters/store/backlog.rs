//! How the queues stand. Each query reads a partial index, so finished jobs cost it nothing.

use std::time::Duration;

use anyhow::Result;
use sqlx::AssertSqlSafe;

use super::{Queue, Store, jobs::NOW};

#[derive(Debug, Default, PartialEq)]
pub struct Backlog {
    /// With those whose lease has run out.
    pub due: i64,
    pub delayed: i64,
    pub running: i64,
    pub longest_wait: Duration,
}

impl Store {
    pub async fn ping(&self) -> Result<()> {
        Ok(sqlx::query("SELECT 1").execute(&self.reader).await.map(drop)?)
    }

    pub async fn backlog(&self, queue: Queue) -> Result<Backlog> {
        let sql = format!(
            "SELECT COUNT(CASE WHEN due_at <= {NOW} THEN 1 END), COUNT(CASE WHEN due_at > {NOW} AND state = 'running' THEN 1 END),
                COUNT(*), COALESCE({NOW} - MIN(due_at), 0)
            FROM jobs WHERE queue = $1 AND state IN ('waiting', 'running')"
        );
        let (due, running, all, waited): (i64, i64, i64, i64) =
            sqlx::query_as(AssertSqlSafe(sql)).bind(queue.name()).fetch_one(&self.reader).await?;
        let longest_wait = Duration::from_millis(waited.try_into().unwrap_or(0));
        Ok(Backlog { due, delayed: all - due - running, running, longest_wait })
    }

    /// How many jobs were given up on within this time.
    pub async fn failed_within(&self, time: Duration) -> Result<i64> {
        let sql = format!("SELECT COUNT(*) FROM jobs WHERE state = 'failed' AND due_at > {NOW} - $1");
        Ok(sqlx::query_scalar(AssertSqlSafe(sql)).bind(time.as_millis() as i64).fetch_one(&self.reader).await?)
    }
}
