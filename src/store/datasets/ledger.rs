//! Experiments, their ledgers, and the gradings that they share.

use anyhow::Result;
use serde::{Serialize, de::DeserializeOwned};

use super::select;
use crate::store::{Store, Transaction, now};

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
        let insert = sqlx::query("INSERT INTO ledger (experiment, task, repeat_number, entry) VALUES ($1, $2, $3, $4)");
        let insert = insert.bind(experiment).bind(task).bind(i64::from(repeat));
        insert.bind(serde_json::to_string(entry)?).execute(&mut *self.sql).await?;
        Ok(())
    }
}
