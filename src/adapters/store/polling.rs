//! Whether GitHub is polled, by which process, and how far it has been read.

use std::{collections::HashMap, time::Duration};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::{Store, now};

/// GitHub can show a thing some time after later ones, so each reading goes back this far.
pub const OVERLAP: SignedDuration = SignedDuration::from_mins(10);

impl Store {
    /// `serve` says how news arrives, and every process follows. A worker that was not given the webhook's secret
    /// must not take that for a reason to poll.
    pub async fn set_polling(&self, is_on: bool) -> Result<()> {
        let mut transaction = self.begin().await?;
        if is_on {
            // What came by webhook has another id, and would be acted on twice.
            let newest = sqlx::query_scalar("SELECT received_at FROM deliveries ORDER BY number DESC LIMIT 1");
            let newest: Option<i64> = newest.fetch_optional(&mut *transaction.sql).await?;
            let since = newest.unwrap_or(0).max((Timestamp::now() - OVERLAP).as_millisecond());
            let insert = sqlx::query("INSERT INTO poller VALUES (1, '', 0, $1) ON CONFLICT DO NOTHING");
            insert.bind(since).execute(&mut *transaction.sql).await?;
        }
        let outdated: &[&'static str] = match is_on {
            true => &["DELETE FROM bookmarks WHERE name = 'deliveries'"],
            // What was polled is in GitHub's log too, under another id.
            false => &[
                "INSERT INTO bookmarks (name, moment) SELECT 'polled', held_until FROM poller WHERE one = 1
                ON CONFLICT (name) DO UPDATE SET moment = excluded.moment",
                "DELETE FROM poller",
                "DELETE FROM polled",
            ],
        };
        for statement in outdated {
            sqlx::query(*statement).execute(&mut *transaction.sql).await?;
        }
        transaction.commit().await?;
        if is_on { Ok(()) } else { self.deliveries_read_until().await.map(drop) }
    }

    /// When polling last gave way to webhooks, to within a lease.
    pub async fn polled_until(&self) -> Result<Timestamp> {
        let until = sqlx::query_scalar("SELECT moment FROM bookmarks WHERE name = 'polled'");
        Ok(Timestamp::from_millisecond(until.fetch_optional(&self.reader).await?.unwrap_or(0))?)
    }

    /// Whether a server with this database receives them.
    pub async fn has_webhooks(&self) -> Result<bool> {
        let bookmark = sqlx::query("SELECT 1 FROM bookmarks WHERE name = 'deliveries'");
        Ok(bookmark.fetch_optional(&self.reader).await?.is_some())
    }

    /// Takes or renews the lease. False when another process has it, or nobody is to poll.
    pub async fn hold_polling(&self, holder: &str, lease: Duration) -> Result<bool> {
        let update =
            sqlx::query("UPDATE poller SET holder = $1, held_until = $2 WHERE holder = $1 OR held_until <= $3");
        let update = update.bind(holder).bind(now() + lease.as_millis() as i64).bind(now());
        Ok(update.execute(&self.writer).await?.rows_affected() == 1)
    }

    /// From when to read each of these repositories. One that is new gets a bookmark no earlier than the time that
    /// comes with it.
    pub async fn begin_polling(&self, repositories: &[(i64, Timestamp)]) -> Result<HashMap<i64, Timestamp>> {
        let read = || sqlx::query_as::<_, (i64, i64)>("SELECT repository, since FROM polled").fetch_all(&self.reader);
        let known: HashMap<_, _> = read().await?.into_iter().collect();
        let mut transaction = self.begin().await?;
        for (repository, earliest) in repositories.iter().filter(|(id, _)| !known.contains_key(id)) {
            let insert = sqlx::query(
                "INSERT INTO polled (repository, since) SELECT $1, CASE WHEN since > $2 THEN since ELSE $2 END
                FROM poller WHERE one = 1 ON CONFLICT DO NOTHING",
            );
            insert.bind(repository).bind(earliest.as_millisecond()).execute(&mut *transaction.sql).await?;
        }
        transaction.commit().await?;
        read().await?.into_iter().map(|(id, since)| Ok((id, Timestamp::from_millisecond(since)?))).collect()
    }

    /// After a listing of all repositories. Those that are `gone` will count as new if they come back.
    pub async fn mark_listed(&self, since: Timestamp, gone: &[i64]) -> Result<()> {
        let mut transaction = self.begin().await?;
        let update = sqlx::query("UPDATE poller SET since = $1 WHERE since < $1").bind(since.as_millisecond());
        update.execute(&mut *transaction.sql).await?;
        for repository in gone {
            let delete = sqlx::query("DELETE FROM polled WHERE repository = $1").bind(repository);
            delete.execute(&mut *transaction.sql).await?;
        }
        transaction.commit().await
    }

    pub async fn mark_polled(&self, repository: i64, since: Timestamp) -> Result<()> {
        let update = sqlx::query("UPDATE polled SET since = $1 WHERE repository = $2 AND since < $1");
        Ok(update.bind(since.as_millisecond()).bind(repository).execute(&self.writer).await.map(drop)?)
    }

    /// Whether it has had a Fix, or its past pull requests were read.
    pub async fn has_changes(&self, repository: i64) -> Result<bool> {
        let change = sqlx::query("SELECT 1 FROM changes WHERE repository = $1 LIMIT 1").bind(repository);
        Ok(change.fetch_optional(&self.reader).await?.is_some())
    }
}
