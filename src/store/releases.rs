//! Trials and gates, the log of releases that they permit, and how those fare live.

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};

use super::{Store, datasets::select, now};
use crate::base::Usd;

impl Store {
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
        let (entry, [outcome]) = super::datasets::with_fields(entry, ["outcome"])?;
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
