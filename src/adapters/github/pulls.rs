//! Opening, editing and reviewing pull requests.

use anyhow::Result;
use axum::http::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Repository, User, api::Refusal, issues::marked, repository::escape};
use crate::base::Trouble;

#[derive(Clone, Debug, Deserialize)]
pub struct Pull {
    pub number: i64,
    pub html_url: String,
    pub user: Option<User>,
    pub head: Head,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Head {
    pub sha: String,
}

#[derive(Serialize)]
pub struct NewPull<'a> {
    pub title: &'a str,
    pub head: &'a str,
    pub base: &'a str,
    pub body: &'a str,
}

#[derive(Serialize)]
pub struct InlineComment {
    pub path: String,
    pub line: u64,
    /// `LEFT` for a removed line, and otherwise `RIGHT`.
    pub side: &'static str,
    pub body: String,
}

impl Repository<'_> {
    /// The pull request from one of the repository's own branches, open or not.
    pub async fn pull_from(&self, branch: &str) -> Result<Option<Pull>> {
        let name = self.current().await?.name;
        let head = escape(&format!("{}:{branch}", name.split('/').next().unwrap_or_default()));
        Ok(self.get::<Vec<Pull>>(&format!("/pulls?state=all&head={head}")).await?.into_iter().next())
    }

    /// As a draft, unless the repository's plan has none.
    pub async fn open_pull(&self, pull: &NewPull<'_>) -> Result<Pull> {
        let open = async |draft: bool| {
            let mut request = json!(pull);
            request["draft"] = draft.into();
            self.write(Method::POST, "/pulls", &request).await
        };
        let opened = open(true).await;
        match Refusal::of(&opened, &[422]).map(|refusal| refusal.body.to_lowercase()) {
            Some(reason) if reason.contains("draft") => open(false).await,
            Some(reason) if reason.contains("already exists") => self.pull_from(pull.head).await?.map_or(opened, Ok),
            _ => opened,
        }
    }

    pub async fn describe_pull(&self, number: i64, body: &str) -> Result<()> {
        self.write::<Value>(Method::PATCH, &format!("/pulls/{number}"), &json!({ "body": body })).await.map(drop)
    }

    pub async fn mark_ready(&self, node: &str) -> Result<()> {
        self.graphql(include_str!("queries/mark-ready.graphql"), json!({ "pull": node })).await.map(drop)
    }

    /// Does nothing where the repository's plan has no drafts.
    pub async fn mark_draft(&self, node: &str) -> Result<()> {
        match self.graphql(include_str!("queries/mark-draft.graphql"), json!({ "pull": node })).await {
            Err(error) if Trouble::of(&error).retry_after.is_some() => Err(error),
            _ => Ok(()),
        }
    }

    /// Always a comment: GitHub lets no author approve their own pull request, or request changes to it.
    pub async fn review_once(
        &self,
        pull: i64,
        commit: &str,
        key: &str,
        text: &str,
        inline: &[InlineComment],
    ) -> Result<()> {
        let path = format!("/pulls/{pull}/reviews");
        if self.own_post(&path, key).await?.is_some() {
            return Ok(());
        }
        let mut review =
            json!({ "commit_id": commit, "event": "COMMENT", "body": marked(key, text), "comments": inline });
        let posted = self.write::<Value>(Method::POST, &path, &review).await;
        if inline.is_empty() || Refusal::of(&posted, &[422]).is_none() {
            return posted.map(drop);
        }
        // One line that GitHub's own diff does not show fails the whole review. The text names the lines too.
        review["comments"] = json!([]);
        self.write::<Value>(Method::POST, &path, &review).await.map(drop)
    }
}
