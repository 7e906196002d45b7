//! Attempts: how each began, its trace, and how it ended.

use std::ops::Range;

use anyhow::Result;
use serde::{Serialize, de::DeserializeOwned};
use sqlx::AnyConnection;

use super::{Store, Transaction, now};
use crate::base::config::MAX_TRIES;

pub struct AttemptRow<Start, Outcome> {
    pub start: Start,
    /// With the patch, once the attempt has ended.
    pub ended: Option<(Outcome, Vec<u8>)>,
}

/// A try is stored as an attempt of its own. The attempt that it belongs to has no trace but its tries'.
pub fn try_id(attempt: &str, number: usize) -> String {
    format!("{attempt}.{number}")
}

async fn tries(sql: &mut AnyConnection, attempt: &str) -> Result<Vec<String>> {
    let mut found = vec![];
    for id in (1..=MAX_TRIES).map(|number| try_id(attempt, number)).collect::<Vec<_>>() {
        if sqlx::query("SELECT 1 FROM attempts WHERE id = $1").bind(&id).fetch_optional(&mut *sql).await?.is_none() {
            break;
        }
        found.push(id);
    }
    Ok(found)
}

async fn conversations(sql: &mut AnyConnection, attempt: &str) -> Result<Vec<String>> {
    let tries = tries(sql, attempt).await?;
    Ok(if tries.is_empty() { vec![attempt.into()] } else { tries })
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

    /// For what is learned of an attempt after its end.
    pub async fn amend_attempt(&self, id: &str, outcome: &(impl Serialize + Sync)) -> Result<()> {
        let update = sqlx::query("UPDATE attempts SET outcome = $1 WHERE id = $2 AND outcome IS NOT NULL");
        self.write(update.bind(serde_json::to_string(outcome)?).bind(id)).await.map(drop)
    }

    /// The ids of those that have begun. A plain attempt has none.
    pub async fn tries(&self, attempt: &str) -> Result<Vec<String>> {
        tries(&mut *self.reader.acquire().await?, attempt).await
    }

    /// The ids under which an attempt's traces are: those of its tries, or else its own.
    pub async fn conversations(&self, attempt: &str) -> Result<Vec<String>> {
        conversations(&mut *self.reader.acquire().await?, attempt).await
    }

    /// With its conversations laid end to end, the position at which each begins, and the length of all.
    pub async fn whole_trace_layout(&self, attempt: &str) -> Result<(Vec<usize>, usize)> {
        let (mut starts, mut length) = (vec![], 0);
        for id in self.conversations(attempt).await? {
            starts.push(length);
            length += self.trace_length(&id).await?;
        }
        Ok((starts, length))
    }

    pub async fn whole_trace_part<T: DeserializeOwned>(
        &self,
        attempt: &str,
        mut wanted: Range<usize>,
    ) -> Result<Vec<T>> {
        let mut entries = vec![];
        for id in self.conversations(attempt).await? {
            let length = self.trace_length(&id).await?;
            entries.extend(self.trace_part(&id, wanted.start..wanted.end.min(length)).await?);
            wanted = wanted.start.saturating_sub(length)..wanted.end.saturating_sub(length);
        }
        Ok(entries)
    }

    pub async fn whole_trace<T: DeserializeOwned>(&self, attempt: &str) -> Result<Vec<T>> {
        self.whole_trace_part(attempt, 0..usize::MAX).await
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

    pub async fn keep_held_diff(&self, attempt: &str, diff: &str) -> Result<()> {
        let update = sqlx::query("UPDATE attempts SET held_diff = $1 WHERE id = $2").bind(diff).bind(attempt);
        self.write(update).await.map(drop)
    }

    pub async fn held_diff(&self, attempt: &str) -> Result<Option<String>> {
        let diff = sqlx::query_scalar("SELECT held_diff FROM attempts WHERE id = $1 AND held_diff IS NOT NULL");
        Ok(diff.bind(attempt).fetch_optional(&self.reader).await?)
    }

    pub async fn trace_length(&self, attempt: &str) -> Result<usize> {
        let length = sqlx::query_scalar("SELECT COALESCE(MAX(position) + 1, 0) FROM trace_entries WHERE attempt = $1");
        let length: i64 = length.bind(attempt).fetch_one(&self.reader).await?;
        Ok(length as usize)
    }

    pub async fn trace_part<T: DeserializeOwned>(&self, attempt: &str, positions: Range<usize>) -> Result<Vec<T>> {
        let rows = sqlx::query_scalar(
            "SELECT entry FROM trace_entries WHERE attempt = $1 AND position >= $2 AND position < $3 ORDER BY position",
        );
        let rows = rows.bind(attempt).bind(positions.start as i64).bind(positions.end as i64);
        let rows: Vec<String> = rows.fetch_all(&self.reader).await?;
        rows.iter().map(|entry| Ok(serde_json::from_str(entry)?)).collect()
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
    pub async fn conversations(&mut self, attempt: &str) -> Result<Vec<String>> {
        conversations(&mut self.sql, attempt).await
    }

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
