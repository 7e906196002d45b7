//! A durable job queue. A worker holds a job by a lease; the job's count of tries fences out an earlier holder.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use sqlx::{Any, AssertSqlSafe, any::AnyArguments, query::Query};
use tokio::sync::watch;

use super::{Store, Transaction, now, storable};
use crate::base::secrets;

/// The database's clock, so that machines need not agree on when a lease ends.
pub(super) const NOW: &str = "CAST(unixepoch('subsec') * 1000 AS BIGINT)";

/// Jobs that take minutes wait apart, so that they never hold up the ones that answer people.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Queue {
    Quick,
    Slow,
    /// Experiments' attempts, which thereby never take a Fix's place.
    Trial,
}

impl Queue {
    pub const ALL: [Self; 3] = [Self::Quick, Self::Slow, Self::Trial];

    pub fn name(self) -> &'static str {
        match self {
            Self::Quick => "quick",
            Self::Slow => "slow",
            Self::Trial => "trial",
        }
    }
}

#[derive(Clone, Debug)]
pub struct NewJob {
    pub queue: Queue,
    pub payload: String,
    /// A job with this key is only ever queued once.
    pub once_key: Option<String>,
    /// Jobs in one lane never run at the same time.
    pub lane: Option<String>,
    /// Owners take turns in the slow queue. A job with none goes to the front.
    pub owner: Option<i64>,
    pub delay: Duration,
}

#[derive(Clone, Debug)]
pub struct Lease {
    pub(super) id: i64,
    /// Counts this one.
    pub tries: i64,
    pub payload: Arc<str>,
}

/// How far a job has come, for whoever waits for it.
pub enum JobState {
    Waiting,
    Running,
    Answered(String),
    /// With the error.
    Failed(String),
}

pub(super) fn milliseconds(delay: Duration) -> i64 {
    delay.as_millis().min(1 << 60) as i64
}

impl Lease {
    /// Changes the job only while this lease holds it. The assignments' own parameters begin at `$3`.
    fn statement(&self, assignments: &str) -> Query<'static, Any, AnyArguments> {
        let sql = format!("UPDATE jobs SET {assignments} WHERE id = $1 AND tries = $2 AND state = 'running'");
        sqlx::query(AssertSqlSafe(sql)).bind(self.id).bind(self.tries)
    }
}

impl Store {
    /// Changes whenever this process has made a job ready.
    pub fn job_signal(&self) -> watch::Receiver<()> {
        self.new_jobs.subscribe()
    }

    pub async fn enqueue(&self, job: NewJob) -> Result<()> {
        let mut transaction = self.begin().await?;
        transaction.enqueue([job]).await?;
        transaction.commit().await
    }

    /// Extends a lease. False when another worker has the job by now.
    pub async fn renew(&self, lease: &Lease, by: Duration) -> Result<bool> {
        let renew = lease.statement(&format!("due_at = {NOW} + $3")).bind(milliseconds(by));
        Ok(renew.execute(&self.writer).await?.rows_affected() == 1)
    }

    pub async fn fate(&self, once_key: &str) -> Result<JobState> {
        let job = sqlx::query_as(
            "SELECT state, CASE WHEN state = 'done' THEN payload ELSE COALESCE(error, '') END FROM jobs WHERE once_key = $1",
        );
        let (state, text): (String, String) = job.bind(once_key).fetch_one(&self.reader).await?;
        Ok(match &state[..] {
            "waiting" => JobState::Waiting,
            "running" => JobState::Running,
            "done" => JobState::Answered(text),
            _ => JobState::Failed(text),
        })
    }

    /// Whether any job is running, or could be.
    pub async fn has_due_jobs(&self) -> Result<bool> {
        let first = sqlx::query_scalar(
            "SELECT CASE WHEN state = 'running' THEN 0 ELSE due_at END FROM jobs WHERE state IN ('waiting', 'running')
            ORDER BY 1 LIMIT 1",
        );
        // The clock is read afterwards, since a job that ends meanwhile may leave another that is due at once.
        Ok(first.fetch_optional(&self.reader).await?.is_some_and(|due_at: i64| due_at <= now()))
    }

    /// How many jobs are in each state.
    pub async fn job_counts(&self) -> Result<Vec<(String, i64)>> {
        let counts = sqlx::query_as("SELECT state, COUNT(*) FROM jobs GROUP BY state ORDER BY state");
        Ok(counts.fetch_all(&self.reader).await?)
    }
}

impl Transaction {
    pub async fn enqueue(&mut self, jobs: impl IntoIterator<Item = NewJob>) -> Result<()> {
        let (slow, others): (Vec<_>, Vec<_>) = jobs.into_iter().partition(|job| job.queue == Queue::Slow);
        for job in slow {
            let insert = sqlx::query(AssertSqlSafe(format!(
                "INSERT INTO jobs (queue, once_key, lane, due_at, payload, owner, turn)
                SELECT 'slow', $1, $2, {NOW} + $3, $4, $5, COALESCE(MAX(CASE WHEN owner = $5 THEN turn + 1 END), MIN(turn), 0)
                FROM jobs WHERE queue = 'slow' AND state IN ('waiting', 'running') ON CONFLICT DO NOTHING"
            )));
            let insert = insert.bind(job.once_key).bind(job.lane).bind(milliseconds(job.delay)).bind(job.payload);
            insert.bind(job.owner).execute(&mut *self.sql).await?;
            self.wakes_workers = true;
        }
        for batch in others.chunks(500) {
            let rows = self.dialect.placeholders(batch.len(), 5);
            // A job that is due joins its lane's pile if there is one, which saves moving it there.
            let sql = format!(
                "INSERT INTO jobs (queue, once_key, lane, due_at, payload, pile)
                SELECT column1, column2, column3, {NOW} + column4, column5, CASE WHEN column4 = 0 AND column3 = (
                    SELECT pile FROM jobs WHERE queue = column1 AND pile >= column3 AND state IN ('waiting', 'running')
                    ORDER BY pile LIMIT 1
                ) THEN column3 ELSE '' END FROM (VALUES {rows}) AS batch
                WHERE true ON CONFLICT DO NOTHING"
            );
            let insert = batch.iter().fold(sqlx::query(AssertSqlSafe(sql)), |insert, job| {
                insert
                    .bind(job.queue.name())
                    .bind(&job.once_key)
                    .bind(&job.lane)
                    .bind(milliseconds(job.delay))
                    .bind(&job.payload)
            });
            insert.execute(&mut *self.sql).await?;
            self.wakes_workers = true;
        }
        Ok(())
    }

    /// Takes back a job that no worker holds. False when it is too late for that.
    pub async fn withdraw(&mut self, once_key: &str) -> Result<bool> {
        let delete = sqlx::query("DELETE FROM jobs WHERE once_key = $1 AND state = 'waiting'").bind(once_key);
        Ok(delete.execute(&mut *self.sql).await?.rows_affected() == 1)
    }

    /// Each from here on is false, and changes nothing, when the lease has passed to another worker.
    pub(super) async fn holds(&mut self, lease: &Lease) -> Result<bool> {
        self.change(lease.statement("tries = tries")).await
    }

    pub async fn finish(&mut self, lease: &Lease) -> Result<bool> {
        self.move_job(lease, "done", Duration::ZERO, None).await
    }

    /// Finishes a job that somebody waits for. The answer takes the payload's place.
    pub async fn answer(&mut self, lease: &Lease, answer: &str) -> Result<bool> {
        Ok(self.change(lease.statement("payload = $3").bind(answer)).await? && self.finish(lease).await?)
    }

    pub async fn retry(&mut self, lease: &Lease, delay: Duration, error: &str) -> Result<bool> {
        self.move_job(lease, "waiting", delay, Some(error)).await
    }

    pub async fn give_up(&mut self, lease: &Lease, error: &str) -> Result<bool> {
        self.move_job(lease, "failed", Duration::ZERO, Some(error)).await
    }

    /// The try is not counted. The next holder thus gets the same count, so this one's work must have ended.
    pub async fn hand_back(&mut self, lease: &Lease, delay: Duration) -> Result<bool> {
        let update = lease.statement(&format!("state = 'waiting', tries = tries - 1, due_at = {NOW} + $3"));
        self.change(update.bind(milliseconds(delay))).await
    }

    async fn move_job(&mut self, lease: &Lease, state: &str, due: Duration, error: Option<&str>) -> Result<bool> {
        let error = error.map(|error| storable(&secrets::redact(error)));
        let update = lease.statement(&format!("state = $3, due_at = {NOW} + $4, error = $5"));
        // The job's lane may be free now.
        self.wakes_workers = true;
        self.change(update.bind(state).bind(milliseconds(due)).bind(error)).await
    }

    async fn change(&mut self, statement: Query<'_, Any, AnyArguments>) -> Result<bool> {
        Ok(statement.execute(&mut *self.sql).await?.rows_affected() == 1)
    }
}
