//! The accounts that the operator lists by name, by the ids that outlast their names.

use anyhow::Result;

use super::Store;

impl Store {
    /// Each name with its account's id.
    pub async fn accounts(&self) -> Result<Vec<(String, i64)>> {
        Ok(sqlx::query_as("SELECT login, id FROM accounts").fetch_all(&self.reader).await?)
    }

    /// The first to have a name keeps it.
    pub async fn keep_account(&self, login: &str, id: i64) -> Result<()> {
        let insert = sqlx::query("INSERT INTO accounts (login, id) VALUES ($1, $2) ON CONFLICT DO NOTHING");
        Ok(insert.bind(login).bind(id).execute(&self.writer).await.map(drop)?)
    }
}
