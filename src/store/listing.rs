//! Fixes, traces and experiments as the dashboard lists and counts them. No query here reads more than one page's
//! worth of JSON.

use std::ops::Range;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use sqlx::AssertSqlSafe;

use super::{Store, changes::Life, datasets::select, now};
use crate::base::Usd;

const WEEK: i64 = 7 * 24 * 3600 * 1000;
/// From the Monday before 1970 began.
const WEEK_OFFSET: i64 = 3 * 24 * 3600 * 1000;

/// The repositories that a query is about.
#[derive(Clone, Debug)]
pub enum Scope {
    All,
    Only(Vec<i64>),
}

impl Scope {
    /// The `+ 0` keeps the planner on the index that holds the order which the query needs.
    pub(super) fn condition(&self) -> String {
        match self {
            Self::All => "TRUE".into(),
            Self::Only(ids) => {
                format!("repository + 0 IN (NULL{})", ids.iter().map(|id| format!(", {id}")).collect::<String>())
            }
        }
    }
}

#[derive(Default)]
pub struct Search {
    /// All of them must be found, in any letter case.
    pub words: Vec<String>,
    /// Any, when there is none.
    pub stages: Vec<String>,
    pub before: Option<i64>,
    pub limit: usize,
}

/// Fixes that were labeled in one week, and that count alike in every rate.
pub struct Alike {
    pub monday: Timestamp,
    pub count: usize,
    /// It stands for each of them, and costs nothing.
    pub life: Life,
    pub cost: Usd,
}

pub fn monday_of(moment: Timestamp) -> Timestamp {
    start_of((moment.as_millisecond() + WEEK_OFFSET) / WEEK)
}

fn start_of(week: i64) -> Timestamp {
    Timestamp::from_millisecond(week * WEEK - WEEK_OFFSET).unwrap_or_default()
}

impl Store {
    /// Newest first, each with its id and cost.
    pub async fn find_fixes<T: DeserializeOwned>(&self, scope: &Scope, search: &Search) -> Result<Vec<(i64, T, Usd)>> {
        let Search { words, stages, before, limit } = search;
        let mut marks = (2..).map(|number| format!("${number}"));
        let mut conditions = vec![scope.condition()];
        conditions.extend(words.iter().zip(&mut marks).map(|(_, mark)| format!("words LIKE {mark} ESCAPE '!'")));
        if !stages.is_empty() {
            conditions.push(format!("stage IN ({})", marks.take(stages.len()).collect::<Vec<_>>().join(", ")));
        }
        let index = if self.dialect == super::Dialect::Sqlite { "INDEXED BY fixes_for_lists" } else { "" };
        let sql = format!(
            "SELECT id, data, COALESCE((SELECT micro_usd FROM changes WHERE fix = fixes.id), 0) FROM fixes WHERE id IN (
                SELECT id FROM fixes {index} WHERE id < $1 AND {} ORDER BY id DESC LIMIT {limit}
            ) ORDER BY id DESC",
            conditions.join(" AND ")
        );
        let pattern = |word: &String| {
            format!("%{}%", word.to_lowercase().replace('!', "!!").replace('%', "!%").replace('_', "!_"))
        };
        let query = sqlx::query_as(AssertSqlSafe(sql)).bind(before.unwrap_or(i64::MAX));
        let query = words.iter().map(pattern).chain(stages.iter().cloned()).fold(query, |query, text| query.bind(text));
        let rows: Vec<(i64, String, i64)> = query.fetch_all(&self.reader).await?;
        rows.into_iter().map(|(id, data, micros)| Ok((id, serde_json::from_str(&data)?, Usd { micros }))).collect()
    }

    pub async fn find_fix<T: DeserializeOwned>(&self, id: i64) -> Result<Option<T>> {
        let data = sqlx::query_scalar("SELECT data FROM fixes WHERE id = $1").bind(id);
        let data: Option<String> = data.fetch_optional(&self.reader).await?;
        Ok(data.map(|data| serde_json::from_str(&data)).transpose()?)
    }

    /// Those that have a Fix, each under the name that its highest issue has. The index is skipped through, not read.
    pub async fn repositories_with_fixes(&self, limit: usize) -> Result<Vec<(i64, String)>> {
        let rows = sqlx::query_as(
            "WITH RECURSIVE found (id) AS (
                SELECT MIN(repository) FROM fixes
                UNION ALL SELECT (SELECT MIN(repository) FROM fixes WHERE repository > found.id) FROM found WHERE id IS NOT NULL
            )
            SELECT id, COALESCE((SELECT repository_name FROM changes WHERE fix = (
                SELECT id FROM fixes WHERE repository = found.id ORDER BY issue DESC LIMIT 1
            )), '') FROM found WHERE id IS NOT NULL LIMIT $1",
        );
        Ok(rows.bind(limit as i64).fetch_all(&self.reader).await?)
    }

    /// A revert or a follow-up fix counts within `window` of the merge.
    pub async fn fixes_by_week(&self, scope: &Scope, since: Timestamp, window: SignedDuration) -> Result<Vec<Alike>> {
        let (window, now) = (window.as_millis() as i64, now());
        let week = format!("((labeled_at + {WEEK_OFFSET}) / {WEEK})");
        let sql = format!(
            "SELECT {week}, CASE WHEN opened_at IS NULL THEN 0 ELSE 1 END + CASE WHEN green_at IS NULL THEN 0 ELSE 2 END
                + CASE WHEN merged_at IS NULL THEN 0 ELSE 4 END + CASE WHEN closed_at IS NULL THEN 0 ELSE 8 END
                + CASE WHEN scanned_at IS NULL THEN 0 ELSE 16 END + CASE WHEN reverted_at IS NULL THEN 0 ELSE 32 END
                + CASE WHEN reverted_at - merged_at <= {window} THEN 64 ELSE 0 END
                + CASE WHEN followed_up_at - merged_at <= {window} THEN 128 ELSE 0 END,
                COUNT(*), COUNT(CASE WHEN merged_at > $1 THEN 1 END), CAST(SUM(micro_usd) AS BIGINT)
            FROM changes WHERE {week} >= $2 AND {} GROUP BY 1, 2",
            scope.condition()
        );
        let rows = sqlx::query_as(AssertSqlSafe(sql)).bind(now - window);
        let rows: Vec<(i64, i32, i64, i64, i64)> =
            rows.bind((since.as_millisecond() + WEEK_OFFSET) / WEEK).fetch_all(&self.reader).await?;
        let by_age = |(week, shape, all, young, micros): (i64, i32, i64, i64, i64)| {
            [(young, now, 0), (all - young, now - window, micros)].map(|(count, merged_at, micros)| Alike {
                monday: start_of(week),
                count: count as usize,
                life: life(shape, merged_at, window),
                cost: Usd { micros },
            })
        };
        Ok(rows.into_iter().flat_map(by_age).collect())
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

    /// How many of a dataset's entries are in each state. `repositories` are names, and all when absent.
    pub async fn dataset_counts(&self, dataset: &str, repositories: Option<&[&str]>) -> Result<Vec<(String, i64)>> {
        let sql = format!(
            "SELECT state, COUNT(*) FROM dataset_entries WHERE dataset = $1 AND {} GROUP BY state",
            among(repositories, 2)
        );
        let names = [dataset].into_iter().chain(repositories.unwrap_or_default().iter().copied());
        Ok(names
            .fold(sqlx::query_as(AssertSqlSafe(sql)), |query, name| query.bind(name))
            .fetch_all(&self.reader)
            .await?)
    }

    /// Of those in one state, the latest to come to it first.
    pub async fn dataset_part<T: DeserializeOwned>(
        &self,
        dataset: &str,
        repositories: Option<&[&str]>,
        state: &str,
        places: Range<usize>,
    ) -> Result<Vec<T>> {
        let sql = format!(
            "SELECT entry FROM dataset_entries WHERE dataset = $1 AND id IN (
                SELECT id FROM dataset_entries WHERE dataset = $1 AND state = $2 AND {}
                ORDER BY since DESC, repository DESC, id DESC LIMIT {} OFFSET {}
            )",
            among(repositories, 3),
            places.len(),
            places.start
        );
        let names = [dataset, state].into_iter().chain(repositories.unwrap_or_default().iter().copied());
        let rows = names.fold(sqlx::query_scalar(AssertSqlSafe(sql)), |query, name| query.bind(name));
        let rows: Vec<String> = rows.fetch_all(&self.reader).await?;
        rows.iter().map(|entry| Ok(serde_json::from_str(entry)?)).collect()
    }

    /// Newest first.
    pub async fn experiments<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        select(&self.reader, "SELECT experiment FROM experiments ORDER BY recorded_at DESC, name", &[]).await
    }

    /// Of these repositories, or of any.
    pub async fn has_ledger_rows(&self, experiment: &str, repositories: Option<&[&str]>) -> Result<bool> {
        let sql = format!("SELECT 1 FROM ledger WHERE experiment = $1 AND {} LIMIT 1", among(repositories, 2));
        let query = sqlx::query(AssertSqlSafe(sql)).bind(experiment);
        let query = repositories.unwrap_or_default().iter().fold(query, |query, name| query.bind(*name));
        Ok(query.fetch_optional(&self.reader).await?.is_some())
    }

    /// How many rows of a ledger have each repository and outcome.
    pub async fn ledger_counts(&self, experiment: &str) -> Result<Vec<(String, String, i64)>> {
        let sql = "SELECT repository, outcome, COUNT(*) FROM ledger WHERE experiment = $1 GROUP BY repository, outcome";
        Ok(sqlx::query_as(sql).bind(experiment).fetch_all(&self.reader).await?)
    }

    pub async fn ledger_of_task<T: DeserializeOwned>(&self, experiment: &str, task: &str) -> Result<Vec<T>> {
        let sql = "SELECT entry FROM ledger WHERE experiment = $1 AND task = $2 ORDER BY repeat_number";
        select(&self.reader, sql, &[experiment, task]).await
    }
}

/// The names are to be bound from the placeholder `first` on.
fn among(repositories: Option<&[&str]>, first: usize) -> String {
    let marks = |names: &[&str]| (first..first + names.len()).map(|number| format!(", ${number}")).collect::<String>();
    repositories.map_or("TRUE".into(), |names| format!("repository IN (NULL{})", marks(names)))
}

/// A life that has what the bits of `shape` say, in the order of the query.
fn life(shape: i32, at: i64, window: i64) -> Life {
    let [opened, was_green, merged, is_closed, is_scanned, reverted, soon_reverted, soon_followed_up] =
        std::array::from_fn(|bit| shape >> bit & 1 == 1);
    Life {
        cost: Usd::ZERO,
        labeled_at: Some(at),
        opened_at: opened.then_some(at),
        merged_at: merged.then_some(at),
        reverted_at: reverted.then_some(if soon_reverted { at } else { at + window + 1 }),
        followed_up_at: soon_followed_up.then_some(at),
        was_green,
        is_closed,
        is_scanned,
    }
}
