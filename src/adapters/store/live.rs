//! How released versions fare, and the alarms that they raise.

use anyhow::Result;
use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};

use super::{Store, now, select};

impl Store {
    pub async fn keep_live_score(&self, fix: i64, version: &str, measure: &str, score: f64) -> Result<()> {
        let put = sqlx::query(
            "INSERT INTO live_scores (agent_version, measure, fix, score, recorded_at) VALUES ($1, $2, $3, $4, $5)
            ON CONFLICT (agent_version, measure, fix) DO UPDATE SET score = excluded.score",
        );
        self.write(put.bind(version).bind(measure).bind(fix).bind(score).bind(now())).await.map(drop)
    }

    pub async fn mean_live_score(&self, version: &str, measure: &str, before: Timestamp) -> Result<Option<f64>> {
        let mean = sqlx::query_scalar(
            "SELECT COALESCE(AVG(score), -1.0) FROM live_scores WHERE agent_version = $1 AND measure = $2 AND recorded_at < $3",
        );
        let mean: f64 = mean.bind(version).bind(measure).bind(before.as_millisecond()).fetch_one(&self.reader).await?;
        Ok((mean >= 0.0).then_some(mean))
    }

    /// How many scores lie above `bar`, and how many there are.
    pub async fn live_counts(&self, version: &str, measure: &str, bar: f64) -> Result<(i64, i64)> {
        let counts = sqlx::query_as(
            "SELECT COUNT(CASE WHEN score > $3 THEN 1 END), COUNT(*) FROM live_scores WHERE agent_version = $1 AND measure = $2",
        );
        Ok(counts.bind(version).bind(measure).bind(bar).fetch_one(&self.reader).await?)
    }

    /// False when this one has been raised before.
    pub async fn raise_alarm(&self, version: &str, measure: &str, entry: &(impl Serialize + Sync)) -> Result<bool> {
        let insert = sqlx::query(
            "INSERT INTO alarms (agent_version, measure, recorded_at, entry) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
        );
        let insert = insert.bind(version).bind(measure).bind(now()).bind(serde_json::to_string(entry)?);
        Ok(self.write(insert).await? == 1)
    }

    pub async fn alarms<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        select(&self.reader, "SELECT entry FROM alarms ORDER BY recorded_at", &[]).await
    }
}
