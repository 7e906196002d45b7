//! The times and cost of every change, for `metrics`.

use anyhow::{Context, Result};

use super::{Author, named};
use crate::{
    adapters::store::{Dialect, Store},
    base::Usd,
};

/// Some changes with one repository, author and agent version.
pub struct Cohort {
    pub repository: i64,
    /// As it was when the last of them was saved.
    pub repository_name: String,
    pub saved_at: i64,
    pub author: Author,
    pub agent_version: String,
    pub lives: Vec<Life>,
}

/// Times are milliseconds since 1970.
#[derive(Clone, Copy, Debug, Default)]
pub struct Life {
    pub cost: Usd,
    pub labeled_at: Option<i64>,
    pub opened_at: Option<i64>,
    pub merged_at: Option<i64>,
    pub reverted_at: Option<i64>,
    pub followed_up_at: Option<i64>,
    pub was_green: bool,
    pub is_closed: bool,
    pub is_scanned: bool,
}

impl Store {
    /// In two halves at once, since PostgreSQL keeps such a query to one core.
    pub async fn cohorts(&self) -> Result<Vec<Cohort>> {
        let (even, odd) = tokio::try_join!(self.half_of_cohorts(0), self.half_of_cohorts(1))?;
        Ok(even.into_iter().chain(odd).collect())
    }

    /// A cohort's changes travel as one text, because the driver spends more on each row than the database does.
    async fn half_of_cohorts(&self, parity: i64) -> Result<Vec<Cohort>> {
        let rows = sqlx::query_as(
            "SELECT repository, repository_name, MAX(saved_at), author, agent_version,
                string_agg(concat(
                    micro_usd, ',', labeled_at, ',', opened_at, ',', merged_at, ',', reverted_at, ',', followed_up_at,
                    CASE WHEN green_at IS NULL THEN ',' ELSE ',1' END,
                    CASE WHEN closed_at IS NULL THEN ',' ELSE ',1' END,
                    CASE WHEN scanned_at IS NULL THEN ',' ELSE ',1' END
                ), ' ')
            FROM changes WHERE id % 2 = $1 GROUP BY repository, repository_name, author, agent_version",
        );
        let cohort =
            |(repository, repository_name, saved_at, author, agent_version, lives): (_, _, _, _, _, String)| {
                let lives = lives.split(' ').map(life).collect::<Option<_>>().context("a change is stored wrongly")?;
                Ok(Cohort { repository, repository_name, saved_at, author: named(author)?, agent_version, lives })
            };
        // PostgreSQL cannot tell how few the cohorts are, and would sort all changes on disk to find them.
        let begin = if self.dialect == Dialect::Postgres { "BEGIN; SET LOCAL enable_sort = off" } else { "BEGIN" };
        let mut reading = self.reader.begin_with(begin).await?;
        rows.bind(parity).fetch_all(&mut *reading).await?.into_iter().map(cohort).collect()
    }
}

fn life(text: &str) -> Option<Life> {
    let mut fields = text.split(',');
    let mut next = || fields.next().map(|field| field.parse::<i64>().ok());
    Some(Life {
        cost: Usd { micros: next()?? },
        labeled_at: next()?,
        opened_at: next()?,
        merged_at: next()?,
        reverted_at: next()?,
        followed_up_at: next()?,
        was_green: next()?.is_some(),
        is_closed: next()?.is_some(),
        is_scanned: next()?.is_some(),
    })
}
