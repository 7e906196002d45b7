//! Fixes as the dashboard lists and counts them. No query here reads more than one page's worth of JSON.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use sqlx::AssertSqlSafe;

use super::{Store, changes::Life, now};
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
