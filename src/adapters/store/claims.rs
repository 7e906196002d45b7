//! Taking the next job, in a time that does not depend on how many wait.
//!
//! A job cannot start while another runs in its lane. One that is found so at the front of the queue moves to a pile
//! named after its lane, which later claims pass over in one step. Each claim compares the fronts of all piles, so
//! piling never changes the order in which jobs run.

use std::time::Duration;

use anyhow::Result;
use sqlx::AssertSqlSafe;

use super::{
    Dialect, Lease, Queue, Store,
    jobs::{NOW, milliseconds},
};

const PILED_AT_ONCE: usize = 1000;
const LANE_IS_BUSY: &str = "EXISTS (SELECT 1 FROM jobs AS other WHERE other.lane = job.lane AND other.state = 'running' AND other.id <> job.id)";

impl Queue {
    fn order(self) -> &'static str {
        if self == Self::Slow { "turn, id" } else { "due_at, id" }
    }

    /// The name is no parameter, since SQLite would then compile the statement again for each use.
    fn unfinished(self) -> String {
        format!("jobs WHERE queue = '{}' AND state IN ('waiting', 'running')", self.name())
    }

    /// The ids of a pile's due jobs, in order.
    fn due_in(self, pile: &str) -> String {
        format!("SELECT id FROM {} AND pile = {pile} AND due_at <= {NOW} ORDER BY {}", self.unfinished(), self.order())
    }
}

impl Store {
    /// Takes the next job that is due: one that is waiting, or one whose lease has run out.
    pub async fn claim(&self, queue: Queue, lease: Duration) -> Result<Option<Lease>> {
        while let Some((id, lane_is_busy)) = self.front(queue).await? {
            if lane_is_busy {
                self.pile_up(queue).await?;
            } else if let Some(lease) = self.take(id, lease).await? {
                return Ok(Some(lease));
            }
        }
        Ok(None)
    }

    /// It only reads, so that looking for work never holds up intake.
    async fn front(&self, queue: Queue) -> Result<Option<(i64, bool)>> {
        let sql = format!(
            "WITH RECURSIVE piles (name) AS (
                SELECT CAST('' AS TEXT) UNION ALL
                SELECT (SELECT pile FROM {} AND pile > name ORDER BY pile LIMIT 1) FROM piles WHERE name IS NOT NULL
            )
            SELECT id, CASE WHEN {LANE_IS_BUSY} THEN 1 ELSE 0 END FROM jobs AS job WHERE id IN (
                SELECT ({} LIMIT 1) FROM piles
                WHERE name IS NOT NULL AND NOT EXISTS (SELECT 1 FROM jobs WHERE lane = name AND state = 'running')
            ) ORDER BY {} LIMIT 1",
            queue.unfinished(),
            queue.due_in("name"),
            queue.order()
        );
        let front = sqlx::query_as(AssertSqlSafe(sql)).fetch_optional(&self.reader).await?;
        Ok(front.map(|(id, is_busy): (i64, i32)| (id, is_busy == 1)))
    }

    async fn pile_up(&self, queue: Queue) -> Result<()> {
        // Two processes that waited for each other's rows could deadlock.
        let skip_locked = if self.dialect == Dialect::Postgres { "FOR UPDATE SKIP LOCKED" } else { "" };
        let sql = format!(
            "UPDATE jobs SET pile = lane WHERE id IN (
                SELECT id FROM jobs AS job WHERE id IN ({} LIMIT {PILED_AT_ONCE})
                AND state = 'waiting' AND {LANE_IS_BUSY} {skip_locked})",
            queue.due_in("''")
        );
        Ok(sqlx::query(AssertSqlSafe(sql)).execute(&self.writer).await.map(drop)?)
    }

    /// Nothing, when another worker has just taken this job or one in its lane. A running job is in no lane's pile, so
    /// that it is seen when its lease runs out.
    async fn take(&self, id: i64, lease: Duration) -> Result<Option<Lease>> {
        let sql = format!(
            "UPDATE jobs SET state = 'running', pile = '', tries = tries + 1, due_at = {NOW} + $1
            WHERE id = $2 AND state IN ('waiting', 'running') AND due_at <= {NOW} RETURNING tries, payload"
        );
        let take = sqlx::query_as::<_, (_, String)>(AssertSqlSafe(sql)).bind(milliseconds(lease)).bind(id);
        // All rows are read, because SQLite commits only when the statement has run to its end.
        match take.fetch_all(&self.writer).await {
            Ok(mut rows) => Ok(rows.pop().map(|(tries, payload)| Lease { id, tries, payload: payload.into() })),
            Err(sqlx::Error::Database(error)) if error.is_unique_violation() => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}
