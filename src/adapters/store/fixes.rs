//! Fixes.

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;

use super::{Store, Transaction};

/// A Fix as JSON, with the columns that it is looked up by.
#[derive(Default)]
pub struct FixRow {
    pub repository: i64,
    pub issue: i64,
    /// An issue has at most one active Fix.
    pub active: bool,
    pub stage: String,
    pub pull: Option<i64>,
    /// What a search finds it by, in lower case.
    pub words: String,
    pub data: String,
}

fn parse<T: DeserializeOwned>((id, data): (i64, String)) -> Result<(i64, T)> {
    Ok((id, serde_json::from_str(&data)?))
}

impl Store {
    pub async fn find_fix<T: DeserializeOwned>(&self, id: i64) -> Result<Option<T>> {
        let data = sqlx::query_scalar("SELECT data FROM fixes WHERE id = $1").bind(id);
        let data: Option<String> = data.fetch_optional(&self.reader).await?;
        Ok(data.map(|data| serde_json::from_str(&data)).transpose()?)
    }

    pub async fn fix<T: DeserializeOwned>(&self, id: i64) -> Result<T> {
        self.find_fix(id).await?.with_context(|| format!("there is no Fix {id}"))
    }

    /// The Fix that an issue or pull request belongs to: the active one, or else the latest.
    pub async fn fix_of<T: DeserializeOwned>(&self, repository: i64, number: i64) -> Result<Option<(i64, T)>> {
        let row = sqlx::query_as(
            "SELECT id, data FROM fixes WHERE (repository = $1 AND issue = $2) OR (repository = $1 AND pull = $2)
            ORDER BY active DESC, id DESC LIMIT 1",
        );
        let row = row.bind(repository).bind(number).fetch_optional(&self.reader).await?;
        row.map(parse).transpose()
    }

    /// Those of one repository, or of all.
    pub async fn active_fixes<T: DeserializeOwned>(&self, repository: Option<i64>) -> Result<Vec<(i64, T)>> {
        let rows = sqlx::query_as("SELECT id, data FROM fixes WHERE active = 1 AND repository BETWEEN $1 AND $2");
        let rows = rows.bind(repository.unwrap_or(0)).bind(repository.unwrap_or(i64::MAX));
        rows.fetch_all(&self.reader).await?.into_iter().map(parse).collect()
    }

    /// Whether the repository's first Fix was for this issue.
    pub async fn is_first_fix(&self, repository: i64, issue: i64) -> Result<bool> {
        let first =
            sqlx::query_scalar("SELECT issue FROM fixes WHERE id = (SELECT MIN(id) FROM fixes WHERE repository = $1)");
        Ok(first.bind(repository).fetch_optional(&self.reader).await? == Some(issue))
    }
}

impl Transaction {
    /// Returns the new Fix's id, or nothing when the issue already has an active one.
    pub async fn insert_fix(&mut self, fix: &FixRow) -> Result<Option<i64>> {
        let insert = sqlx::query_scalar(
            "INSERT INTO fixes (repository, issue, active, stage, words, data) VALUES ($1, $2, $3, $4, $5, $6)
            ON CONFLICT DO NOTHING RETURNING id",
        );
        let insert = insert.bind(fix.repository).bind(fix.issue).bind(i64::from(fix.active));
        Ok(insert.bind(&fix.stage).bind(&fix.words).bind(&fix.data).fetch_optional(&mut *self.sql).await?)
    }

    /// Reads a Fix and keeps others from changing it until this transaction ends.
    pub async fn lock_fix<T: DeserializeOwned>(&mut self, id: i64) -> Result<T> {
        let lock = sqlx::query_scalar("UPDATE fixes SET stage = stage WHERE id = $1 RETURNING data").bind(id);
        let data: String = lock.fetch_one(&mut *self.sql).await?;
        Ok(serde_json::from_str(&data)?)
    }

    pub async fn update_fix(&mut self, id: i64, fix: &FixRow) -> Result<()> {
        let update =
            sqlx::query("UPDATE fixes SET active = $1, stage = $2, pull = $3, data = $4, words = $6 WHERE id = $5");
        let update = update.bind(i64::from(fix.active)).bind(&fix.stage).bind(fix.pull).bind(&fix.data).bind(id);
        update.bind(&fix.words).execute(&mut *self.sql).await?;
        Ok(())
    }
}
