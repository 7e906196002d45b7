//! Datasets, their entries, tasks and versions.

use std::ops::Range;

use anyhow::Result;
use serde::{Serialize, de::DeserializeOwned};
use sqlx::AssertSqlSafe;

use super::{Store, Transaction, among, now, select, with_fields};

const ENTRIES: &str = "SELECT entry FROM dataset_entries WHERE dataset = $1";
const ENTRY: &str = "SELECT entry FROM dataset_entries WHERE dataset = $1 AND id = $2";

impl Store {
    pub async fn dataset_names(&self) -> Result<Vec<String>> {
        Ok(sqlx::query_scalar("SELECT name FROM datasets ORDER BY name").fetch_all(&self.reader).await?)
    }

    pub async fn dataset_entries<T: DeserializeOwned>(&self, dataset: &str) -> Result<Vec<T>> {
        select(&self.reader, ENTRIES, &[dataset]).await
    }

    pub async fn dataset_entry<T: DeserializeOwned>(&self, dataset: &str, id: &str) -> Result<Option<T>> {
        Ok(select(&self.reader, ENTRY, &[dataset, id]).await?.pop())
    }

    pub async fn dataset_candidate<T: DeserializeOwned>(&self, dataset: &str, id: &str) -> Result<Option<T>> {
        let sql = "SELECT candidate FROM dataset_entries WHERE dataset = $1 AND id = $2";
        Ok(select(&self.reader, sql, &[dataset, id]).await?.pop())
    }

    /// Each repository's name, with one of its locations.
    pub async fn dataset_repositories<T: DeserializeOwned>(&self, dataset: &str) -> Result<Vec<(String, T)>> {
        let sql = "SELECT name, location FROM dataset_repositories WHERE dataset = $1 ORDER BY name, location";
        let rows: Vec<(String, String)> = sqlx::query_as(sql).bind(dataset).fetch_all(&self.reader).await?;
        rows.into_iter().map(|(name, location)| Ok((name, serde_json::from_str(&location)?))).collect()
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

    pub async fn golden_task<T: DeserializeOwned>(&self, hash: &str) -> Result<Option<T>> {
        Ok(select(&self.reader, "SELECT task FROM tasks WHERE hash = $1", &[hash]).await?.pop())
    }

    /// Safe to repeat.
    pub async fn keep_version(&self, dataset: &str, version: &str, members: &(impl Serialize + Sync)) -> Result<()> {
        let insert = sqlx::query(
            "INSERT INTO dataset_versions (dataset, version, created_at, members) VALUES ($1, $2, $3, $4)
            ON CONFLICT DO NOTHING",
        );
        let insert = insert.bind(dataset).bind(version).bind(now()).bind(serde_json::to_string(members)?);
        insert.execute(&self.writer).await?;
        Ok(())
    }

    pub async fn version_members<T: DeserializeOwned>(&self, dataset: &str, version: &str) -> Result<Option<T>> {
        let sql = "SELECT members FROM dataset_versions WHERE dataset = $1 AND version = $2";
        Ok(select(&self.reader, sql, &[dataset, version]).await?.pop())
    }

    /// Oldest first.
    pub async fn dataset_versions(&self, dataset: &str) -> Result<Vec<String>> {
        let sql = "SELECT version FROM dataset_versions WHERE dataset = $1 ORDER BY created_at, version";
        Ok(sqlx::query_scalar(sql).bind(dataset).fetch_all(&self.reader).await?)
    }
}

impl Transaction {
    /// Creates the dataset if need be, and keeps others from changing it until this transaction ends.
    pub async fn lock_dataset(&mut self, dataset: &str) -> Result<()> {
        let lock = sqlx::query(
            "INSERT INTO datasets (name, created_at) VALUES ($1, $2)
            ON CONFLICT (name) DO UPDATE SET created_at = datasets.created_at",
        );
        lock.bind(dataset).bind(now()).execute(&mut *self.sql).await?;
        Ok(())
    }

    /// Returns how many came before this one.
    pub async fn count_admission(&mut self, dataset: &str) -> Result<i64> {
        let count = "UPDATE datasets SET admissions = admissions + 1 WHERE name = $1 RETURNING admissions - 1";
        Ok(sqlx::query_scalar(count).bind(dataset).fetch_one(&mut *self.sql).await?)
    }

    pub async fn dataset_entries<T: DeserializeOwned>(&mut self, dataset: &str) -> Result<Vec<T>> {
        select(&mut *self.sql, ENTRIES, &[dataset]).await
    }

    pub async fn dataset_entry<T: DeserializeOwned>(&mut self, dataset: &str, id: &str) -> Result<Option<T>> {
        Ok(select(&mut *self.sql, ENTRY, &[dataset, id]).await?.pop())
    }

    pub async fn put_dataset_entry(
        &mut self,
        dataset: &str,
        id: &str,
        entry: &(impl Serialize + Sync),
        candidate: &(impl Serialize + Sync),
    ) -> Result<()> {
        let put = sqlx::query(
            "INSERT INTO dataset_entries (dataset, id, entry, candidate) VALUES ($1, $2, '', $3)
            ON CONFLICT (dataset, id) DO UPDATE SET candidate = excluded.candidate",
        );
        put.bind(dataset).bind(id).bind(serde_json::to_string(candidate)?).execute(&mut *self.sql).await?;
        self.update_dataset_entry(dataset, id, entry).await
    }

    pub async fn update_dataset_entry(
        &mut self,
        dataset: &str,
        id: &str,
        entry: &(impl Serialize + Sync),
    ) -> Result<()> {
        let update = sqlx::query(
            "UPDATE dataset_entries SET entry = $1, repository = $2, state = $3, since = $4 WHERE dataset = $5 AND id = $6",
        );
        let (entry, [repository, state, since]) = with_fields(entry, ["repository", "state", "since"])?;
        update
            .bind(entry)
            .bind(repository)
            .bind(state)
            .bind(since)
            .bind(dataset)
            .bind(id)
            .execute(&mut *self.sql)
            .await?;
        Ok(())
    }

    /// Safe to repeat.
    pub async fn keep_task(&mut self, hash: &str, task: &(impl Serialize + Sync)) -> Result<()> {
        let insert = sqlx::query("INSERT INTO tasks (hash, task) VALUES ($1, $2) ON CONFLICT DO NOTHING");
        insert.bind(hash).bind(serde_json::to_string(task)?).execute(&mut *self.sql).await?;
        Ok(())
    }

    /// Safe to repeat.
    pub async fn remember_repository(
        &mut self,
        dataset: &str,
        name: &str,
        location: &(impl Serialize + Sync),
    ) -> Result<()> {
        let insert = sqlx::query(
            "INSERT INTO dataset_repositories (dataset, name, location) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
        );
        insert.bind(dataset).bind(name).bind(serde_json::to_string(location)?).execute(&mut *self.sql).await?;
        Ok(())
    }
}
