//! What became of each change: one of our Fixes, or a pull request by somebody else.

mod lives;
mod signals;

pub use lives::{Cohort, Life};
pub use signals::{Setback, Signal, SignalKind};

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sqlx::{Row, any::AnyRow};

use super::{Store, Transaction, now, storable};
use crate::base::{Usd, named};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Author {
    #[default]
    AgentFix,
    People,
    OtherBots,
}

crate::base::display_as_serialized!(Author);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Change {
    /// Present exactly when the change is ours.
    pub fix: Option<i64>,
    pub repository: i64,
    pub repository_name: String,
    pub author: Author,
    /// Empty for other authors.
    pub agent_version: String,
    pub pull: Option<i64>,
    pub title: String,
    pub head_commit: Option<String>,
    /// As merged, the change lies between these two.
    pub base_commit: Option<String>,
    pub merge_commit: Option<String>,
    pub cost: Usd,
    pub labeled_at: Option<Timestamp>,
    pub opened_at: Option<Timestamp>,
    pub green_at: Option<Timestamp>,
    pub merged_at: Option<Timestamp>,
    /// When it ended without a merge, with or without a pull request. Absent again once it is reopened.
    pub closed_at: Option<Timestamp>,
}

macro_rules! upsert {
    ($unless:literal, $key:literal) => {
        concat!(
            "INSERT INTO changes (fix, repository, pull, repository_name, author, agent_version, title, head_commit,
                base_commit, merge_commit, micro_usd, labeled_at, opened_at, green_at, merged_at, closed_at, saved_at)
            SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17 WHERE ",
            $unless,
            " ON CONFLICT ",
            $key,
            " DO UPDATE SET pull = $3, repository_name = $4, author = $5, agent_version = $6, title = $7,
                head_commit = $8, base_commit = $9, merge_commit = $10, micro_usd = $11, labeled_at = $12,
                opened_at = $13, green_at = $14, merged_at = $15, closed_at = $16, saved_at = $17
            RETURNING id"
        )
    };
}

impl Transaction {
    /// Saves one of ours by its Fix, and returns the change's id. It takes the place of a backfilled copy.
    pub async fn save_change(&mut self, change: &Change) -> Result<i64> {
        anyhow::ensure!(change.fix.is_some() && change.author == Author::AgentFix, "this change is not ours");
        let copy = sqlx::query("DELETE FROM changes WHERE repository = $1 AND pull = $2 AND fix IS NULL");
        copy.bind(change.repository).bind(change.pull).execute(&mut *self.sql).await?;
        Ok(self.upsert(upsert!("TRUE", "(fix)"), change).await?.ok_or(sqlx::Error::RowNotFound)?)
    }

    /// Saves somebody else's pull request by its number, and returns the change's id: none if it is one of ours.
    pub async fn backfill_change(&mut self, change: &Change) -> Result<Option<i64>> {
        let is_theirs = change.fix.is_none() && change.author != Author::AgentFix;
        anyhow::ensure!(is_theirs && change.pull.is_some(), "only other authors' pull requests are backfilled");
        let statement = upsert!(
            "NOT EXISTS (SELECT 1 FROM changes WHERE repository = $2 AND pull = $3 AND fix IS NOT NULL)",
            "(repository, pull) WHERE fix IS NULL"
        );
        self.upsert(statement, change).await
    }

    async fn upsert(&mut self, statement: &'static str, change: &Change) -> Result<Option<i64>> {
        let mut query = sqlx::query_scalar(statement).bind(change.fix).bind(change.repository).bind(change.pull);
        for text in [&change.repository_name, &change.author.to_string(), &change.agent_version, &change.title] {
            query = query.bind(storable(text));
        }
        for commit in [&change.head_commit, &change.base_commit, &change.merge_commit] {
            query = query.bind(commit.clone());
        }
        query = query.bind(change.cost.micros);
        for time in [change.labeled_at, change.opened_at, change.green_at, change.merged_at, change.closed_at] {
            query = query.bind(time.map(|time| time.as_millisecond()));
        }
        Ok(query.bind(now()).fetch_optional(&mut *self.sql).await?)
    }

    /// Until this is first called, `metrics` does not judge whether the change held.
    pub async fn mark_scanned(&mut self, change: i64, tip: &str) -> Result<()> {
        let mark = sqlx::query("UPDATE changes SET scanned_tip = $1, scanned_at = $2 WHERE id = $3");
        mark.bind(tip).bind(now()).bind(change).execute(&mut *self.sql).await?;
        Ok(())
    }
}

impl Store {
    pub async fn change_of_fix(&self, fix: i64) -> Result<Option<(i64, Change)>> {
        let row = sqlx::query("SELECT * FROM changes WHERE fix = $1").bind(fix);
        row.fetch_optional(&self.reader).await?.as_ref().map(read).transpose()
    }

    pub async fn change_of_pull(&self, repository: i64, pull: i64) -> Result<Option<(i64, Change)>> {
        let row = sqlx::query("SELECT * FROM changes WHERE repository = $1 AND pull = $2 ORDER BY id DESC LIMIT 1");
        row.bind(repository).bind(pull).fetch_optional(&self.reader).await?.as_ref().map(read).transpose()
    }

    /// The merged changes that were never scanned, and those merged `since` that were not scanned up to `tip`.
    pub async fn changes_to_scan(&self, repository: i64, tip: &str, since: Timestamp) -> Result<Vec<(i64, Change)>> {
        let rows = sqlx::query(
            "SELECT * FROM changes WHERE repository = $1 AND merge_commit IS NOT NULL AND merged_at IS NOT NULL
            AND (scanned_tip IS NULL OR (scanned_tip <> $2 AND merged_at >= $3)) ORDER BY merged_at, id",
        );
        let rows = rows.bind(repository).bind(tip).bind(since.as_millisecond());
        rows.fetch_all(&self.reader).await?.iter().map(read).collect()
    }
}

fn read(row: &AnyRow) -> Result<(i64, Change)> {
    let time =
        |column| anyhow::Ok(row.try_get::<Option<i64>, _>(column)?.map(Timestamp::from_millisecond).transpose()?);
    let change = Change {
        fix: row.try_get("fix")?,
        repository: row.try_get("repository")?,
        repository_name: row.try_get("repository_name")?,
        author: named(row.try_get("author")?)?,
        agent_version: row.try_get("agent_version")?,
        pull: row.try_get("pull")?,
        title: row.try_get("title")?,
        head_commit: row.try_get("head_commit")?,
        base_commit: row.try_get("base_commit")?,
        merge_commit: row.try_get("merge_commit")?,
        cost: Usd { micros: row.try_get("micro_usd")? },
        labeled_at: time("labeled_at")?,
        opened_at: time("opened_at")?,
        green_at: time("green_at")?,
        merged_at: time("merged_at")?,
        closed_at: time("closed_at")?,
    };
    Ok((row.try_get("id")?, change))
}
