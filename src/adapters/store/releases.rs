//! Gates, and the log of releases that they permit.

use anyhow::{Result, ensure};
use serde::{Serialize, de::DeserializeOwned};

use super::{Store, now, select};

impl Store {
    /// Oldest first.
    pub async fn gates<T: DeserializeOwned>(&self, candidate: &str) -> Result<Vec<T>> {
        select(&self.reader, "SELECT entry FROM gates WHERE candidate = $1 ORDER BY recorded_at", &[candidate]).await
    }

    pub async fn keep_gate(&self, candidate: &str, entry: &(impl Serialize + Sync)) -> Result<()> {
        let insert = sqlx::query("INSERT INTO gates (candidate, recorded_at, entry) VALUES ($1, $2, $3)");
        self.write(insert.bind(candidate).bind(now()).bind(serde_json::to_string(entry)?)).await.map(drop)
    }

    pub async fn releases<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        select(&self.reader, "SELECT entry FROM releases ORDER BY number", &[]).await
    }

    /// Fails unless the log still has `known` entries.
    pub async fn append_release(&self, known: usize, entry: &(impl Serialize + Sync)) -> Result<()> {
        let insert = sqlx::query("INSERT INTO releases (number, entry) VALUES ($1, $2) ON CONFLICT DO NOTHING");
        let added = self.write(insert.bind(known as i64).bind(serde_json::to_string(entry)?)).await?;
        ensure!(added == 1, "the releases changed just now; look at them, and try again");
        Ok(())
    }
}
