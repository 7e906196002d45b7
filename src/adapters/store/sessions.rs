//! Who is signed in to the dashboard.

use anyhow::Result;
use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};

use super::{Store, now};

impl Store {
    pub async fn open_session(&self, id: &str, session: &(impl Serialize + Sync), until: Timestamp) -> Result<()> {
        sqlx::query("DELETE FROM sessions WHERE expires_at <= $1").bind(now()).execute(&self.writer).await?;
        let insert = sqlx::query("INSERT INTO sessions (id, expires_at, session) VALUES ($1, $2, $3)").bind(id);
        insert.bind(until.as_millisecond()).bind(serde_json::to_string(session)?).execute(&self.writer).await?;
        Ok(())
    }

    /// Nothing once it has expired.
    pub async fn session<T: DeserializeOwned>(&self, id: &str) -> Result<Option<T>> {
        let session = sqlx::query_scalar("SELECT session FROM sessions WHERE id = $1 AND expires_at > $2");
        let session: Option<String> = session.bind(id).bind(now()).fetch_optional(&self.reader).await?;
        Ok(session.map(|session| serde_json::from_str(&session)).transpose()?)
    }

    pub async fn update_session(&self, id: &str, session: &(impl Serialize + Sync)) -> Result<()> {
        let update = sqlx::query("UPDATE sessions SET session = $1 WHERE id = $2");
        Ok(update.bind(serde_json::to_string(session)?).bind(id).execute(&self.writer).await.map(drop)?)
    }

    /// True for only one of the callers that end a live session.
    pub async fn end_session(&self, id: &str) -> Result<bool> {
        let delete = sqlx::query("DELETE FROM sessions WHERE id = $1 AND expires_at > $2").bind(id).bind(now());
        Ok(delete.execute(&self.writer).await?.rows_affected() == 1)
    }
}
