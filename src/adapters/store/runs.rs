//! For a database that lasts only as long as one run.

use anyhow::Result;

use super::{Store, now};

impl Store {
    /// False for one that no server has opened, in which nothing is worth keeping for later.
    pub async fn is_a_servers(&self) -> Result<bool> {
        Ok(self.has_webhooks().await?
            || sqlx::query("SELECT 1 FROM poller").fetch_optional(&self.reader).await?.is_some())
    }

    /// Whether any job is running, due, or waiting for another try.
    pub async fn has_due_or_retried_jobs(&self) -> Result<bool> {
        let first = sqlx::query_scalar(
            "SELECT CASE WHEN tries > 0 THEN 0 ELSE due_at END FROM jobs WHERE state IN ('waiting', 'running')
            ORDER BY 1 LIMIT 1",
        );
        Ok(first.fetch_optional(&self.reader).await?.is_some_and(|due_at: i64| due_at <= now()))
    }

    /// Why the first job that was given up failed.
    pub async fn first_failure(&self) -> Result<Option<String>> {
        let error = sqlx::query_scalar("SELECT error FROM jobs WHERE state = 'failed' ORDER BY id LIMIT 1");
        Ok(error.fetch_optional(&self.reader).await?)
    }
}
