//! The calls to LangSmith's REST API. Each is safe to repeat.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use jiff::Timestamp;
use reqwest::Method;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};
use url::Url;

use crate::{
    base::{Trouble, config::LangSmithSettings, random_id},
    workflows::export::{
        http::{Batch, Destination, Http, Reply},
        ledger::PAGE_ROWS,
        spans::Id,
        stored::present,
    },
};

const FEEDBACK_AT_ONCE: usize = 8;

const LANGSMITH: Destination = Destination {
    name: "LangSmith",
    table: "export.langsmith",
    content_type: "application/json",
    // Runs are taken in later, so feedback can arrive before its run is known.
    is_passing: |status, path| matches!(status, 408 | 429 | 500..) || (status == 404 && path.contains("/feedback")),
};

pub struct Api {
    http: Http,
    url: Url,
    runs: Batch<Box<RawValue>>,
    /// Held back until its runs have been sent.
    feedback: Vec<Value>,
}

/// A dataset, an example, a project or an experiment.
#[derive(Deserialize)]
pub struct Found {
    pub id: String,
    pub end_time: Option<String>,
}

impl Api {
    pub fn new(settings: &LangSmithSettings, patience: Duration) -> Result<Self> {
        let key = settings.api_key().context(Trouble::lasting("LangSmith needs a key; set LANGSMITH_API_KEY"))?;
        let mut headers = vec![("x-api-key".to_owned(), key)];
        headers.extend(settings.workspace_id.clone().map(|id| ("x-tenant-id".to_owned(), id.into())));
        let http = Http::new(LANGSMITH, &settings.url, headers, patience)?;
        Ok(Self { http, url: settings.url.clone(), runs: Batch::default(), feedback: vec![] })
    }

    fn at(&self, path: &str) -> Url {
        let mut url = self.url.clone();
        url.set_path(&format!("{}/{path}", self.url.path().trim_end_matches('/')));
        url
    }

    fn read<T: DeserializeOwned>(&self, reply: &Reply) -> Result<T> {
        serde_json::from_slice(&reply.body).ok().with_context(|| self.http.stranger())
    }

    async fn write(&self, method: Method, path: &str, body: &(impl Serialize + Sync)) -> Result<Reply> {
        self.http.send(method, &self.at(path), serde_json::to_vec(body)?).await
    }

    async fn list(&self, path: &str, query: &[(&str, &str)]) -> Result<Vec<Found>> {
        let mut url = self.at(path);
        url.query_pairs_mut().extend_pairs(query);
        self.read(&self.http.send(Method::GET, &url, vec![]).await?)
    }

    async fn find_or_create(&self, path: &str, body: &Value) -> Result<Found> {
        let query = [("limit", "1"), ("name", body["name"].as_str().unwrap_or_default())];
        if let Some(found) = self.list(path, &query).await?.pop() {
            return Ok(found);
        }
        let reply = self.write(Method::POST, path, body).await?;
        if !reply.is_conflict {
            return self.read(&reply);
        }
        let taken = Trouble::passing("LangSmith has the name in use, perhaps by something that it is still deleting");
        self.list(path, &query).await?.pop().context(taken)
    }

    pub async fn dataset(&self, name: &str) -> Result<Found> {
        let body = json!({ "name": name, "data_type": "kv", "extra": { "metadata": { "source": "agent-fix" } } });
        self.find_or_create("datasets", &body).await
    }

    /// A project or an experiment. It is found by name; one that was deleted comes back under a new id, and so do
    /// its runs.
    pub async fn session(&self, mut body: Value) -> Result<Found> {
        body["id"] = json!(Id::of(&[&random_id()]));
        self.find_or_create("sessions", &body).await
    }

    pub async fn close_session(&self, id: &str) -> Result<()> {
        self.write(Method::PATCH, &format!("sessions/{id}"), &json!({ "end_time": Timestamp::now() })).await.map(drop)
    }

    /// Those of these examples that the dataset has.
    pub async fn known_examples(&self, dataset: &str, ids: &[String]) -> Result<Vec<String>> {
        let limit = PAGE_ROWS.to_string();
        let mut query = vec![("dataset", dataset), ("offset", "0"), ("limit", &limit[..]), ("select", "id")];
        query.extend(ids.iter().map(|id| ("id", &id[..])));
        Ok(self.list("examples", &query).await?.into_iter().map(|found| found.id).collect())
    }

    pub async fn add_examples(&self, batch: &mut Batch<Box<RawValue>>) -> Result<()> {
        let Some(examples) = batch.take() else { return Ok(()) };
        let reply = self.write(Method::POST, "examples/bulk", &examples).await?;
        ensure!(!reply.is_conflict, Trouble::passing("LangSmith got some of these examples meanwhile; export again"));
        Ok(())
    }

    /// They are sent by the next `flush` at the latest.
    pub async fn add(&mut self, runs: Vec<Value>, feedback: Vec<Value>) -> Result<()> {
        for run in runs {
            if gather(&mut self.runs, &run)? {
                self.flush().await?;
            }
        }
        self.feedback.extend(feedback);
        Ok(())
    }

    pub async fn flush(&mut self) -> Result<()> {
        #[derive(Serialize)]
        struct Runs {
            post: Vec<Box<RawValue>>,
        }
        if let Some(post) = self.runs.take() {
            // A conflict says that they have come before.
            self.write(Method::POST, "runs/batch", &Runs { post }).await?;
        }
        for some in std::mem::take(&mut self.feedback).chunks(FEEDBACK_AT_ONCE) {
            try_join_all(some.iter().map(|feedback| self.put_feedback(feedback))).await?;
        }
        Ok(())
    }

    async fn put_feedback(&self, body: &Value) -> Result<()> {
        if self.write(Method::POST, "feedback", body).await?.is_conflict {
            let news = present(json!({ "score": body["score"], "value": body["value"], "comment": body["comment"] }));
            let path = format!("feedback/{}", body["id"].as_str().unwrap_or_default());
            self.write(Method::PATCH, &path, &news).await?;
        }
        Ok(())
    }
}

/// Returns whether the batch is now full.
pub fn gather(batch: &mut Batch<Box<RawValue>>, item: &Value) -> Result<bool> {
    let item = serde_json::value::to_raw_value(item)?;
    let bytes = item.get().len();
    Ok(batch.add(item, bytes))
}
