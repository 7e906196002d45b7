//! Reaching one repository. The files beside this one say what is done there, and each of their writes first looks
//! whether it has already happened.

use anyhow::{Context, Result, anyhow, bail};
use axum::http::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    App, RepositoryId,
    api::{self, Call, Refusal, Reply},
};
use crate::{
    base::{Trouble, text},
    config::Settings,
    git::{Remote, Repo},
};

const PAGE_SIZE: usize = 100;
pub(super) const MAX_PAGES: usize = 100;

pub struct Repository<'a> {
    pub(super) app: &'a App,
    pub(super) id: &'a RepositoryId,
}

impl Repository<'_> {
    /// Its name and installation as they are now.
    pub async fn current(&self) -> Result<RepositoryId> {
        Ok(self.app.token(self.id).await?.repository.clone())
    }

    pub(super) async fn send(&self, call: Call<'_>) -> Result<Reply> {
        let token = self.app.token(self.id).await?;
        let result =
            token.rest.send(&Call { path: &format!("/repos/{}{}", token.repository.name, call.path), ..call }).await;
        if Refusal::of(&result, &[301, 307, 401, 404]).is_some() {
            self.app.doubt(&token);
        }
        result
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.send(Call::get(path)).await?.json()
    }

    /// Nothing for a thing that is not there, which a repository out of reach must not be taken for.
    pub(super) async fn find<T: DeserializeOwned>(&self, call: Call<'_>) -> Result<Option<T>> {
        self.app.token(self.id).await?;
        api::optional(self.send(call).await)?.map(|reply| reply.json()).transpose()
    }

    pub(super) async fn write<T: DeserializeOwned>(&self, method: Method, path: &str, body: &Value) -> Result<T> {
        self.send(Call::write(method, path, body)).await?.json()
    }

    /// Every item of a list, which lies under `field` in an answer that is not itself one.
    pub(super) async fn list<T: DeserializeOwned>(&self, call: Call<'_>, field: Option<&str>) -> Result<Vec<T>> {
        let ask = |path: String| async move { self.send(Call { rendered: call.rendered, ..Call::get(&path) }).await };
        every_page(call.path, field, ask).await
    }

    /// A query is given `$owner` and `$name`. Whatever it does not find, short of the repository, is null.
    pub(super) async fn graphql(&self, document: &str, mut variables: Value) -> Result<Value> {
        let (token, creates) = (self.app.token(self.id).await?, document.starts_with("mutation"));
        if !creates {
            let (owner, name) = token.repository.name.split_once('/').context("a repository has no owner")?;
            (variables["owner"], variables["name"]) = (owner.into(), name.into());
        }
        let request = json!({ "query": document, "variables": variables });
        let answer = token.graphql.send(&Call { creates, ..Call::write(Method::POST, "/graphql", &request) }).await;
        let mut answer: Value = answer.inspect_err(|_| self.app.doubt(&token))?.json()?;
        let found = answer["data"]["repository"].take();
        let mut errors = answer["errors"].as_array().into_iter().flatten();
        let Some(error) = errors.find(|error| error["type"] != "NOT_FOUND" || found.is_null()) else {
            return Ok(found);
        };
        self.app.doubt(&token);
        let said =
            format!("GitHub refused a request: {}", text::headline(error["message"].as_str().unwrap_or("?"), 200));
        Err(anyhow!(match error["type"].as_str() {
            Some("RATE_LIMITED") => token.graphql.rate_limited(),
            Some("FORBIDDEN" | "UNPROCESSABLE") => Trouble::lasting(said),
            _ => Trouble::passing(said),
        }))
    }

    /// A label proves no authority by itself: triagers and issue templates can add one.
    pub async fn can_write(&self, login: &str) -> Result<bool> {
        let answer: Option<Value> =
            self.find(Call::get(&format!("/collaborators/{}/permission", escape(login)))).await?;
        Ok(answer.is_some_and(|answer| matches!(answer["permission"].as_str(), Some("admin" | "write"))))
    }

    /// The default branch with its name and tip, through the mirror. The commits in `also` are brought along.
    pub async fn fetch(&self, settings: &Settings, also: &[&str]) -> Result<(Repo, String, String)> {
        #[derive(Deserialize)]
        struct Details {
            clone_url: String,
            default_branch: String,
        }
        let Details { clone_url, default_branch } = self.get("").await?;
        let remote = Remote { url: clone_url, token: self.app.token(self.id).await?.secret.clone() };
        let (repo, tip) = remote.fetch(&self.id.mirror(&settings.data_folder()?), &default_branch, also).await?;
        Ok((repo, default_branch, tip))
    }
}

pub(super) async fn every_page<T: DeserializeOwned, Asked: Future<Output = Result<Reply>>>(
    path: &str,
    field: Option<&str>,
    ask: impl Fn(String) -> Asked,
) -> Result<Vec<T>> {
    let (mut items, joint) = (vec![], if path.contains('?') { '&' } else { '?' });
    for page in 1..=MAX_PAGES {
        let mut answer: Value = ask(format!("{path}{joint}per_page={PAGE_SIZE}&page={page}")).await?.json()?;
        let more: Vec<T> = serde_json::from_value(if let Some(field) = field { answer[field].take() } else { answer })?;
        let is_last = more.len() < PAGE_SIZE;
        items.extend(more);
        if is_last {
            return Ok(items);
        }
    }
    bail!(Trouble::lasting(format!("GitHub lists more than {} items in {path}", PAGE_SIZE * MAX_PAGES)))
}

pub(super) fn escape(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, RESERVED).to_string()
}
