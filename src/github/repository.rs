//! What the App does in one repository. Every write first looks whether it has already happened.

use anyhow::{Result, bail};
use axum::http::{Method, StatusCode};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use url::form_urlencoded;

use super::{
    App, RepositoryId, User,
    api::{self, Refusal},
};
use crate::git::Remote;

const PAGE_SIZE: usize = 100;
const MAX_PAGES: usize = 100;

pub struct Repository<'a> {
    pub(super) app: &'a App,
    pub(super) id: &'a RepositoryId,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Pull {
    pub number: i64,
    pub html_url: String,
    pub state: String,
    pub merged_at: Option<String>,
    /// Until the merge, this is only a trial commit.
    pub merge_commit_sha: Option<String>,
}

#[derive(Serialize)]
pub struct NewPull<'a> {
    pub title: &'a str,
    pub head: &'a str,
    pub base: &'a str,
    pub body: &'a str,
    pub draft: bool,
}

/// A comment or a review.
#[derive(Deserialize)]
struct Post {
    id: i64,
    user: Option<User>,
    body: Option<String>,
}

impl Repository<'_> {
    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<T> {
        let token = self.app.token(self.id).await?;
        let result = api::call(&token.client, method, &format!("/repos/{}{path}", self.id.name), body).await;
        if Refusal::of(&result, StatusCode::UNAUTHORIZED).is_some() {
            self.app.forget_token(self.id);
        }
        result
    }

    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.call(Method::GET, path, None).await
    }

    /// Every item of a list, which lies under `field` in an answer that is not itself one.
    pub(super) async fn list<T: DeserializeOwned>(&self, path: &str, field: Option<&str>) -> Result<Vec<T>> {
        let mut items = vec![];
        for page in 1..=MAX_PAGES {
            let mut answer: Value = self.get(&format!("{path}?per_page={PAGE_SIZE}&page={page}")).await?;
            let more: Vec<T> =
                serde_json::from_value(if let Some(field) = field { answer[field].take() } else { answer })?;
            let is_last = more.len() < PAGE_SIZE;
            items.extend(more);
            if is_last {
                return Ok(items);
            }
        }
        bail!("{path} lists more than {} items", PAGE_SIZE * MAX_PAGES)
    }

    /// A label proves no authority by itself: triagers and issue templates can add one.
    pub async fn can_write(&self, login: &str) -> Result<bool> {
        // First, so that a missing installation is not taken for a missing collaborator.
        self.app.token(self.id).await?;
        let answer = self.get::<Value>(&format!("/collaborators/{}/permission", escape(login))).await;
        if Refusal::of(&answer, StatusCode::NOT_FOUND).is_some() {
            return Ok(false);
        }
        Ok(matches!(answer?["permission"].as_str(), Some("admin" | "write")))
    }

    /// Where git reaches the repository, and its default branch.
    pub async fn remote(&self) -> Result<(Remote, String)> {
        #[derive(Deserialize)]
        struct Details {
            clone_url: String,
            default_branch: String,
        }
        let Details { clone_url, default_branch } = self.get("").await?;
        Ok((Remote { url: clone_url, token: self.app.token(self.id).await?.secret.clone() }, default_branch))
    }

    /// Writes the App's one comment with this `key`, or brings it up to date.
    pub async fn keep_comment(&self, issue: i64, key: &str, text: &str) -> Result<()> {
        let (path, body) = (format!("/issues/{issue}/comments"), marked(key, text));
        let (method, path) = match self.own_post(&path, key).await? {
            Some(comment) if comment.body.as_ref() == Some(&body) => return Ok(()),
            Some(comment) => (Method::PATCH, format!("/issues/comments/{}", comment.id)),
            None => (Method::POST, path),
        };
        self.call::<Value>(method, &path, Some(&json!({ "body": body }))).await.map(drop)
    }

    /// Always a comment: GitHub lets no author approve their own pull request, or request changes to it.
    pub async fn review_once(&self, pull: i64, commit: &str, key: &str, text: &str) -> Result<()> {
        let path = format!("/pulls/{pull}/reviews");
        if self.own_post(&path, key).await?.is_none() {
            let review = json!({ "commit_id": commit, "event": "COMMENT", "body": marked(key, text) });
            self.call::<Value>(Method::POST, &path, Some(&review)).await?;
        }
        Ok(())
    }

    /// Anyone can copy the marker, so the author counts too.
    async fn own_post(&self, path: &str, key: &str) -> Result<Option<Post>> {
        let (login, posts) = tokio::try_join!(self.app.login(), self.list::<Post>(path, None))?;
        let marker = marked(key, "");
        Ok(posts.into_iter().find(|post| {
            post.user.as_ref().is_some_and(|user| user.login == login)
                && post.body.as_ref().is_some_and(|body| body.starts_with(&marker))
        }))
    }

    pub async fn pull(&self, number: i64) -> Result<Pull> {
        self.get(&format!("/pulls/{number}")).await
    }

    /// The pull request from one of the repository's own branches, open or not.
    pub async fn pull_from(&self, branch: &str) -> Result<Option<Pull>> {
        let owner = self.id.name.split('/').next().unwrap_or_default();
        let pulls: Vec<Pull> =
            self.get(&format!("/pulls?state=all&head={}", escape(&format!("{owner}:{branch}")))).await?;
        Ok(pulls.into_iter().next())
    }

    pub async fn open_pull(&self, pull: &NewPull<'_>) -> Result<Pull> {
        let open = async |draft| self.call(Method::POST, "/pulls", Some(&json!(NewPull { draft, ..*pull }))).await;
        let opened = open(pull.draft).await;
        match Refusal::of(&opened, StatusCode::UNPROCESSABLE_ENTITY).map(|refusal| refusal.body.to_lowercase()) {
            // Some plans have no drafts in private repositories.
            Some(reason) if pull.draft && reason.contains("draft") => open(false).await,
            Some(reason) if reason.contains("already exists") => self.pull_from(pull.head).await?.map_or(opened, Ok),
            _ => opened,
        }
    }
}

fn marked(key: &str, text: &str) -> String {
    format!("<!-- agent-fix {key} -->\n{text}")
}

fn escape(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}
