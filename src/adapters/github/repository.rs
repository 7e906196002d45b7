//! Reaching one repository. The files beside this one say what is done there, and each of their writes first looks
//! whether it has already happened.

use anyhow::{Context, Result, anyhow};
use axum::http::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    App, RepositoryId,
    api::{self, Call, Refusal, Reply},
    pages::every_page,
};
use crate::{
    adapters::git::{Remote, Repo},
    base::{Trouble, config::Settings},
};

/// GraphQL's fields that can lead to another repository or to a project, which a token for this one may not see.
const LEADING_OUT: [&str; 3] = ["closedByPullRequestsReferences", "closingIssuesReferences", "closer"];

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

    pub(super) async fn list<T: DeserializeOwned>(&self, call: Call<'_>, field: Option<&str>) -> Result<Vec<T>> {
        let ask = |path: String| async move { self.send(Call { rendered: call.rendered, ..Call::get(&path) }).await };
        every_page(call.path, field, ask).await
    }

    /// A query is given `$owner` and `$name`. Whatever it does not find, short of the repository, is null, and so is
    /// what it may not see elsewhere.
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
        let Some(error) = errors.find(|error| found.is_null() || !is_absence(error)) else { return Ok(found) };
        let message = error["message"].as_str().unwrap_or("?");
        // Limits come under several types, and under none.
        if api::speaks_of_a_limit(message) {
            return Err(token.graphql.rate_limited().into());
        }
        self.app.doubt(&token);
        Err(anyhow!(match error["type"].as_str() {
            Some("FORBIDDEN" | "UNPROCESSABLE") => Trouble::lasting(api::refused(message)),
            _ => Trouble::passing(api::refused(message)),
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

fn is_absence(error: &Value) -> bool {
    let leads_out = error["path"].as_array().into_iter().flatten().any(|step| LEADING_OUT.iter().any(|it| step == it));
    error["type"] == "NOT_FOUND" || error["type"] == "FORBIDDEN" && leads_out
}

pub(super) fn escape(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, RESERVED).to_string()
}
