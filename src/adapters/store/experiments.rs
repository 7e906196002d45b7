//! Experiments, their ledgers, and the trials and gradings that they share.

use anyhow::{Result, ensure};
use serde::{Serialize, de::DeserializeOwned};
use sqlx::AssertSqlSafe;

use super::{Store, Transaction, among, now, select, with_fields};
use crate::base::Usd;

impl Store {
    pub async fn grading<T: DeserializeOwned>(&self, content: &str) -> Result<Option<T>> {
        Ok(select(&self.reader, "SELECT grading FROM gradings WHERE content = $1", &[content]).await?.pop())
    }

    /// The first grading stands, so grading again buys no second chance.
    pub async fn keep_grading(&self, content: &str, grading: &(impl Serialize + Sync)) -> Result<()> {
        let insert = sqlx::query("INSERT INTO gradings (content, grading) VALUES ($1, $2) ON CONFLICT DO NOTHING");
        self.write(insert.bind(content).bind(serde_json::to_string(grading)?)).await?;
        Ok(())
    }

    pub async fn experiment<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        Ok(select(&self.reader, "SELECT experiment FROM experiments WHERE name = $1", &[name]).await?.pop())
    }

    pub async fn ledger<T: DeserializeOwned>(&self, experiment: &str) -> Result<Vec<T>> {
        let sql = "SELECT entry FROM ledger WHERE experiment = $1 ORDER BY task, repeat_number";
        select(&self.reader, sql, &[experiment]).await
    }

    pub async fn trial<T: DeserializeOwned>(&self, id: &str) -> Result<Option<T>> {
        Ok(select(&self.reader, "SELECT entry FROM trials WHERE id = $1", &[id]).await?.pop())
    }

    pub async fn keep_trial(&self, id: &str, version: &str, cost: Usd, entry: &(impl Serialize + Sync)) -> Result<()> {
        let put = sqlx::query(
            "INSERT INTO trials (id, agent_version, micro_usd, entry) VALUES ($1, $2, $3, $4)
            ON CONFLICT (id) DO UPDATE SET entry = excluded.entry",
        );
        self.write(put.bind(id).bind(version).bind(cost.micros).bind(serde_json::to_string(entry)?)).await.map(drop)
    }

    /// Of this version's trials, or with none of all.
    pub async fn mean_trial_cost(&self, version: &str) -> Result<Option<Usd>> {
        let mean = sqlx::query_scalar(
            "SELECT CAST(COALESCE(AVG(CASE WHEN agent_version = $1 THEN micro_usd END), AVG(micro_usd), -1) AS BIGINT) FROM trials",
        );
        let micros: i64 = mean.bind(version).fetch_one(&self.reader).await?;
        Ok((micros >= 0).then_some(Usd { micros }))
    }

    /// Fails once another experiment has taken the name, so that two ledgers never mix.
    pub async fn update_ledger(
        &self,
        (name, experiment): (&str, &(impl Serialize + Sync)),
        task: &str,
        repeat: u32,
        entry: &(impl Serialize + Sync),
    ) -> Result<()> {
        let update = sqlx::query(
            "UPDATE ledger SET entry = $1, outcome = $6 WHERE experiment = $2 AND task = $3 AND repeat_number = $4
            AND EXISTS (SELECT 1 FROM experiments WHERE name = $2 AND experiments.experiment = $5)",
        );
        let (entry, [outcome]) = with_fields(entry, ["outcome"])?;
        let update = update.bind(entry).bind(name).bind(task).bind(i64::from(repeat));
        let changed = self.write(update.bind(serde_json::to_string(experiment)?).bind(outcome)).await?;
        ensure!(changed == 1, "a later run has taken the name `{name}`; wait for it, or choose another");
        Ok(())
    }

    pub async fn note_holdout_use(&self, dataset: &str, version: &str) -> Result<()> {
        let insert =
            sqlx::query("INSERT INTO holdout_uses (dataset, agent_version) VALUES ($1, $2) ON CONFLICT DO NOTHING");
        self.write(insert.bind(dataset).bind(version)).await.map(drop)
    }

    pub async fn holdout_uses(&self, dataset: &str) -> Result<usize> {
        let count = sqlx::query_scalar::<_, i64>("SELECT COUNT(*) FROM holdout_uses WHERE dataset = $1");
        Ok(count.bind(dataset).fetch_one(&self.reader).await? as usize)
    }

    /// The next rows of an experiment's ledger, after this task and repeat.
    pub async fn ledger_after<T: DeserializeOwned>(
        &self,
        experiment: &str,
        task: &str,
        repeat: u32,
        limit: u32,
    ) -> Result<Vec<T>> {
        let rows = sqlx::query_scalar(
            "SELECT entry FROM ledger WHERE experiment = $1 AND (task, repeat_number) > ($2, $3)
            ORDER BY task, repeat_number LIMIT $4",
        );
        let rows = rows.bind(experiment).bind(task).bind(i64::from(repeat)).bind(i64::from(limit));
        let rows: Vec<String> = rows.fetch_all(&self.reader).await?;
        rows.iter().map(|row| Ok(serde_json::from_str(row)?)).collect()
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

impl Transaction {
    /// Gives the name to this experiment, with an empty ledger.
    pub async fn reset_experiment(&mut self, name: &str, experiment: &(impl Serialize + Sync)) -> Result<()> {
        let put = sqlx::query(
            "INSERT INTO experiments (name, recorded_at, experiment) VALUES ($1, $2, $3)
            ON CONFLICT (name) DO UPDATE SET recorded_at = excluded.recorded_at, experiment = excluded.experiment",
        );
        put.bind(name).bind(now()).bind(serde_json::to_string(experiment)?).execute(&mut *self.sql).await?;
        sqlx::query("DELETE FROM ledger WHERE experiment = $1").bind(name).execute(&mut *self.sql).await?;
        Ok(())
    }

    pub async fn append_ledger(
        &mut self,
        experiment: &str,
        task: &str,
        repeat: u32,
        entry: &(impl Serialize + Sync),
    ) -> Result<()> {
        let insert = sqlx::query(
            "INSERT INTO ledger (experiment, task, repeat_number, entry, repository, outcome) VALUES ($1, $2, $3, $4, $5, $6)",
        );
        let (entry, [repository, outcome]) = with_fields(entry, ["repository", "outcome"])?;
        let insert = insert.bind(experiment).bind(task).bind(i64::from(repeat));
        insert.bind(entry).bind(repository).bind(outcome).execute(&mut *self.sql).await?;
        Ok(())
    }
}
