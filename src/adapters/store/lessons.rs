//! Lessons, and which remarks have been read for them.

use std::{collections::HashSet, fmt, ops::Range};

use anyhow::Result;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, Row, any::AnyRow};

use super::{Store, Transaction, listing::Scope, now};
use crate::base::named;

/// A short note for the agent, about one repository.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Lesson {
    pub id: i64,
    pub repository: i64,
    pub state: State,
    /// When it came to this state.
    pub since: Timestamp,
    /// Empty until a person has decided.
    pub decided_by: String,
    pub text: String,
    /// When it was proposed, or last reworded. It can know of nothing later.
    pub written_at: Timestamp,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "LessonState")]
pub enum State {
    #[default]
    Proposed,
    Accepted,
    Refused,
    Withdrawn,
    /// Nobody decided in time
    Lapsed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// `owner/name`, as it was then.
    pub repository: String,
    pub fix: i64,
    pub issue: i64,
    /// The issue's.
    pub title: String,
    pub pull: i64,
    /// The pull request's, its merge, and those that reverted or completed it.
    pub commits: Vec<String>,
    /// Shared by the lessons that were proposed together, in one comment.
    pub batch: String,
    /// The model's own words, which stay when a writer rewords them.
    pub proposed: String,
    pub reason: String,
}

crate::base::display_as_serialized!(State);

impl fmt::Display for Lesson {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Lesson {} is {}: {}", self.id, self.state, self.text)
    }
}

const OF_REPOSITORY: &str = "SELECT * FROM lessons WHERE repository = $1 ORDER BY id";

impl Store {
    pub async fn lesson(&self, id: i64) -> Result<Option<Lesson>> {
        let row = sqlx::query("SELECT * FROM lessons WHERE id = $1").bind(id);
        row.fetch_optional(&self.reader).await?.as_ref().map(read).transpose()
    }

    /// Oldest first.
    pub async fn lessons_of(&self, repository: i64) -> Result<Vec<Lesson>> {
        sqlx::query(OF_REPOSITORY).bind(repository).fetch_all(&self.reader).await?.iter().map(read).collect()
    }

    /// Those of one repository, or of all. Oldest first.
    pub async fn accepted_lessons(&self, repository: Option<i64>) -> Result<Vec<Lesson>> {
        let rows =
            sqlx::query("SELECT * FROM lessons WHERE state = 'accepted' AND repository BETWEEN $1 AND $2 ORDER BY id");
        let rows = rows.bind(repository.unwrap_or(0)).bind(repository.unwrap_or(i64::MAX));
        rows.fetch_all(&self.reader).await?.iter().map(read).collect()
    }

    /// A stretch of the list in which those that wait come first, then those in use, and each kind newest first.
    pub async fn find_lessons(&self, scope: &Scope, state: Option<State>, places: Range<usize>) -> Result<Vec<Lesson>> {
        let sql = format!(
            "SELECT * FROM lessons WHERE {} AND $1 IN ('', state)
            ORDER BY CASE state WHEN 'proposed' THEN 0 WHEN 'accepted' THEN 1 ELSE 2 END, id DESC LIMIT $2 OFFSET $3",
            scope.condition()
        );
        let rows = sqlx::query(AssertSqlSafe(sql)).bind(state.map(|state| state.to_string()).unwrap_or_default());
        let rows = rows.bind(i64::try_from(places.len()).unwrap_or(i64::MAX)).bind(places.start as i64);
        rows.fetch_all(&self.reader).await?.iter().map(read).collect()
    }

    pub async fn lesson_counts(&self, scope: &Scope) -> Result<Vec<(State, usize)>> {
        let sql = format!("SELECT state, COUNT(*) FROM lessons WHERE {} GROUP BY state", scope.condition());
        let rows: Vec<(String, i64)> = sqlx::query_as(AssertSqlSafe(sql)).fetch_all(&self.reader).await?;
        rows.into_iter().map(|(name, count)| Ok((named(name)?, count as usize))).collect()
    }

    pub async fn remarks_read(&self, fix: i64) -> Result<HashSet<String>> {
        let rows = sqlx::query_scalar("SELECT remark FROM lesson_sources WHERE fix = $1").bind(fix);
        Ok(rows.fetch_all(&self.reader).await?.into_iter().collect())
    }

    /// Returns how many proposals had waited since before then.
    pub async fn lapse_lessons(&self, before: Timestamp) -> Result<u64> {
        let lapse =
            sqlx::query("UPDATE lessons SET state = 'lapsed', since = $2 WHERE state = 'proposed' AND since < $1");
        Ok(lapse.bind(before.as_millisecond()).bind(now()).execute(&self.writer).await?.rows_affected())
    }
}

impl Transaction {
    /// Reads a repository's lessons, and keeps others who do the same waiting until this transaction ends.
    pub async fn lock_lessons(&mut self, repository: i64) -> Result<Vec<Lesson>> {
        let lock = sqlx::query(
            "UPDATE lessons SET since = since WHERE id = (SELECT MIN(id) FROM lessons WHERE repository = $1)",
        );
        lock.bind(repository).execute(&mut *self.sql).await?;
        sqlx::query(OF_REPOSITORY).bind(repository).fetch_all(&mut *self.sql).await?.iter().map(read).collect()
    }

    /// As a proposal. Returns its id.
    pub async fn insert_lesson(&mut self, repository: i64, origin: &Origin) -> Result<i64> {
        let insert = sqlx::query_scalar(
            "INSERT INTO lessons (repository, state, since, decided_by, words, written_at, origin)
            VALUES ($1, 'proposed', $2, '', $3, $2, $4) RETURNING id",
        );
        let insert = insert.bind(repository).bind(now()).bind(&origin.proposed).bind(serde_json::to_string(origin)?);
        Ok(insert.fetch_one(&mut *self.sql).await?)
    }

    pub async fn update_lesson(&mut self, lesson: &Lesson) -> Result<()> {
        let update = sqlx::query(
            "UPDATE lessons SET state = $2, since = $3, decided_by = $4, words = $5, written_at = $6 WHERE id = $1",
        );
        let update = update.bind(lesson.id).bind(lesson.state.to_string()).bind(lesson.since.as_millisecond());
        let update = update.bind(&lesson.decided_by).bind(&lesson.text).bind(lesson.written_at.as_millisecond());
        Ok(update.execute(&mut *self.sql).await.map(drop)?)
    }

    pub async fn mark_remark_read(&mut self, fix: i64, remark: &str) -> Result<()> {
        let insert = sqlx::query("INSERT INTO lesson_sources (fix, remark) VALUES ($1, $2) ON CONFLICT DO NOTHING");
        Ok(insert.bind(fix).bind(remark).execute(&mut *self.sql).await.map(drop)?)
    }
}

fn read(row: &AnyRow) -> Result<Lesson> {
    Ok(Lesson {
        id: row.try_get("id")?,
        repository: row.try_get("repository")?,
        state: named(row.try_get("state")?)?,
        since: Timestamp::from_millisecond(row.try_get("since")?)?,
        decided_by: row.try_get("decided_by")?,
        text: row.try_get("words")?,
        written_at: Timestamp::from_millisecond(row.try_get("written_at")?)?,
        origin: serde_json::from_str(&row.try_get::<String, _>("origin")?)?,
    })
}
