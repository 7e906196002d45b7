//! People's ratings of attempts, and all else that the judge is measured against.

use anyhow::Result;
use serde::de::DeserializeOwned;

use super::{Store, Transaction, changes::SignalKind, now};

#[derive(Clone, Debug, PartialEq)]
pub struct Rating {
    pub attempt: String,
    pub rater: String,
    pub passes: bool,
    pub note: String,
}

/// What became of a Fix's pull request.
#[derive(Clone, Debug, Default)]
pub struct PullFate {
    pub is_merged: bool,
    pub is_closed: bool,
    pub signals: Vec<SignalKind>,
}

impl Store {
    pub async fn ratings(&self) -> Result<Vec<Rating>> {
        let rows = sqlx::query_as("SELECT attempt, rater, passes, note FROM ratings ORDER BY attempt, rater");
        let rows: Vec<(String, String, i64, String)> = rows.fetch_all(&self.reader).await?;
        let rating = |(attempt, rater, passes, note)| Rating { attempt, rater, passes: passes != 0, note };
        Ok(rows.into_iter().map(rating).collect())
    }

    /// Each with whether the judge had passed it.
    pub async fn sampled_attempts(&self) -> Result<Vec<(String, bool)>> {
        let rows = sqlx::query_as("SELECT attempt, judge_passes FROM sampled_attempts");
        let rows: Vec<(String, i64)> = rows.fetch_all(&self.reader).await?;
        Ok(rows.into_iter().map(|(attempt, passes)| (attempt, passes != 0)).collect())
    }

    /// In the order in which they were recorded.
    pub async fn experiments_by_age(&self) -> Result<Vec<String>> {
        let names = sqlx::query_scalar("SELECT name FROM experiments ORDER BY recorded_at, name");
        Ok(names.fetch_all(&self.reader).await?)
    }

    /// The latest Fixes that reached a pull request.
    pub async fn proposed_fixes<T: DeserializeOwned>(&self, limit: u32) -> Result<Vec<(T, PullFate)>> {
        let rows = sqlx::query_as(
            "SELECT fixes.data, changes.merged_at, changes.closed_at,
                (SELECT string_agg(kind, ' ') FROM change_signals WHERE change = changes.id)
            FROM fixes LEFT JOIN changes ON changes.fix = fixes.id WHERE fixes.pull IS NOT NULL ORDER BY fixes.id DESC LIMIT $1",
        );
        let fix = |(data, merged_at, closed_at, kinds): (String, Option<i64>, Option<i64>, Option<String>)| {
            let signals = serde_json::from_value(kinds.unwrap_or_default().split_whitespace().collect())?;
            let fate = PullFate { is_merged: merged_at.is_some(), is_closed: closed_at.is_some(), signals };
            Ok((serde_json::from_str(&data)?, fate))
        };
        rows.bind(i64::from(limit)).fetch_all(&self.reader).await?.into_iter().map(fix).collect()
    }
}

impl Transaction {
    /// It takes the place of the same rater's earlier one.
    pub async fn put_rating(&mut self, rating: &Rating) -> Result<()> {
        let put = sqlx::query(
            "INSERT INTO ratings (attempt, rater, passes, note, rated_at) VALUES ($1, $2, $3, $4, $5)
            ON CONFLICT (attempt, rater) DO UPDATE SET passes = $3, note = $4, rated_at = $5",
        );
        let put = put.bind(&rating.attempt).bind(&rating.rater).bind(i64::from(rating.passes));
        put.bind(&rating.note).bind(now()).execute(&mut *self.sql).await?;
        Ok(())
    }

    /// Safe to repeat.
    pub async fn mark_sampled(&mut self, attempt: &str, judge_passes: bool) -> Result<()> {
        let put = sqlx::query(
            "INSERT INTO sampled_attempts (attempt, judge_passes) VALUES ($1, $2)
            ON CONFLICT (attempt) DO UPDATE SET judge_passes = $2",
        );
        put.bind(attempt).bind(i64::from(judge_passes)).execute(&mut *self.sql).await?;
        Ok(())
    }
}
