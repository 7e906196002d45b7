//! Attempts: how each began, its trace, and how it ended.

use anyhow::Result;
use serde::{Serialize, de::DeserializeOwned};

use super::{Store, Transaction, now};

pub struct AttemptRow<Start, Outcome> {
    pub start: Start,
    /// With the patch, once the attempt has ended.
    pub ended: Option<(Outcome, Vec<u8>)>,
}

impl Store {
    /// Safe to repeat: the first start stands.
    pub async fn start_attempt(&self, id: &str, start: &(impl Serialize + Sync)) -> Result<()> {
        let insert =
            sqlx::query("INSERT INTO attempts (id, started_at, start) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
        self.write(insert.bind(id).bind(now()).bind(serde_json::to_string(start)?)).await.map(drop)
    }

    /// Safe to repeat: the first outcome stands.
    pub async fn end_attempt(&self, id: &str, outcome: &(impl Serialize + Sync), patch: &[u8]) -> Result<()> {
        let update = sqlx::query("UPDATE attempts SET outcome = $1, patch = $2 WHERE id = $3 AND outcome IS NULL");
        self.write(update.bind(serde_json::to_string(outcome)?).bind(patch).bind(id)).await.map(drop)
    }

    pub async fn attempt<S: DeserializeOwned, O: DeserializeOwned>(
        &self,
        id: &str,
    ) -> Result<Option<AttemptRow<S, O>>> {
        let row = sqlx::query_as("SELECT start, outcome, patch FROM attempts WHERE id = $1").bind(id);
        let row: Option<(String, Option<String>, Option<Vec<u8>>)> = row.fetch_optional(&self.reader).await?;
        let Some((start, outcome, patch)) = row else { return Ok(None) };
        let outcome = outcome.map(|outcome| serde_json::from_str(&outcome)).transpose()?;
        let ended = outcome.map(|outcome| (outcome, patch.unwrap_or_default()));
        Ok(Some(AttemptRow { start: serde_json::from_str(&start)?, ended }))
    }

    pub async fn attempt_began(&self, id: &str) -> Result<jiff::Timestamp> {
        let began = sqlx::query_scalar("SELECT started_at FROM attempts WHERE id = $1").bind(id);
        Ok(jiff::Timestamp::from_millisecond(began.fetch_one(&self.reader).await?)?)
    }

    /// The next rows of an experiment's ledger, after this task and repeat.
    pub async fn ledger_after<T: DeserializeOwned>(
        &self,
        experiment: &str,
        task: &str,
        repeat: u32,
        limit: u32,
    ) -> Result<Vec<T>> {
        let rows = sqlx::query_scalar(
            "SELECT entry FROM ledger WHERE experiment = $1 AND (task, repeat_number) > ($2, $3)
            ORDER BY task, repeat_number LIMIT $4",
        );
        let rows = rows.bind(experiment).bind(task).bind(i64::from(repeat)).bind(i64::from(limit));
        let rows: Vec<String> = rows.fetch_all(&self.reader).await?;
        rows.iter().map(|row| Ok(serde_json::from_str(row)?)).collect()
    }

    pub async fn has_attempt(&self, id: &str) -> Result<bool> {
        Ok(sqlx::query("SELECT 1 FROM attempts WHERE id = $1").bind(id).fetch_optional(&self.reader).await?.is_some())
    }

    pub async fn trace<T: DeserializeOwned>(&self, attempt: &str) -> Result<Vec<T>> {
        let rows = sqlx::query_scalar("SELECT entry FROM trace_entries WHERE attempt = $1 ORDER BY position");
        let rows: Vec<String> = rows.bind(attempt).fetch_all(&self.reader).await?;
        rows.iter().map(|entry| Ok(serde_json::from_str(entry)?)).collect()
    }
}

impl Transaction {
    /// Fails when the position is taken, which stops a second worker on the same attempt.
    pub async fn append_trace(
        &mut self,
        attempt: &str,
        position: usize,
        entry: &(impl Serialize + Sync),
    ) -> Result<()> {
        let insert = sqlx::query("INSERT INTO trace_entries (attempt, position, entry) VALUES ($1, $2, $3)");
        insert.bind(attempt).bind(position as i64).bind(serde_json::to_string(entry)?).execute(&mut *self.sql).await?;
        Ok(())
    }
}
