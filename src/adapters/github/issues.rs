//! Issues, and comments on them and on pull requests.

use anyhow::Result;
use axum::http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Issue, Repository, User,
    api::{self, Call},
};

/// A comment or a review.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Post {
    pub id: i64,
    pub user: Option<User>,
    /// A hint at best: an App is not shown who belongs to an organization in private.
    pub author_association: String,
    pub body: Option<String>,
    pub body_html: Option<String>,
    /// Present when a moderator has folded it away.
    pub minimized: Option<Value>,
}

/// An issue or a pull request as it stands now.
#[derive(Deserialize)]
pub struct Topic {
    #[serde(flatten)]
    pub issue: Issue,
    #[serde(default)]
    pub state: String,
    pub body_html: Option<String>,
}

impl Repository<'_> {
    pub async fn topic(&self, number: i64) -> Result<Option<Topic>> {
        self.find(Call { rendered: true, ..Call::get(&format!("/issues/{number}")) }).await
    }

    pub async fn comments(&self, number: i64) -> Result<Vec<Post>> {
        self.list(Call { rendered: true, ..Call::get(&format!("/issues/{number}/comments")) }, None).await
    }

    /// Writes the App's one comment with this `key`, or brings it up to date. Its id, once known, spares the search.
    pub async fn keep_comment(&self, number: i64, key: &str, known: Option<i64>, text: &str) -> Result<i64> {
        let (path, body) = (format!("/issues/{number}/comments"), marked(key, text));
        let request = json!({ "body": body });
        let edit = async |id| self.write::<Post>(Method::PATCH, &format!("/issues/comments/{id}"), &request).await;
        if let Some(id) = known
            && api::optional(edit(id).await)?.is_some()
        {
            return Ok(id);
        }
        Ok(match self.own_post(&path, key).await? {
            Some(comment) if comment.body == Some(body) => comment.id,
            Some(comment) => edit(comment.id).await?.id,
            None => self.write::<Post>(Method::POST, &path, &request).await?.id,
        })
    }

    /// Puts 👀 on an issue, or on one of its comments. GitHub keeps one however often it is asked.
    pub async fn react(&self, number: i64, comment: Option<i64>) -> Result<()> {
        let subject = comment.map_or_else(|| number.to_string(), |comment| format!("comments/{comment}"));
        let eyes = json!({ "content": "eyes" });
        api::optional(self.write::<Value>(Method::POST, &format!("/issues/{subject}/reactions"), &eyes).await).map(drop)
    }

    /// Anyone can copy the marker, so the author counts too.
    pub(super) async fn own_post(&self, path: &str, key: &str) -> Result<Option<Post>> {
        let (login, posts) = tokio::try_join!(self.app.login(), self.list::<Post>(Call::get(path), None))?;
        Ok(posts.into_iter().find(|post| post.is_by(login) && post.is_marked(key)))
    }
}

impl Post {
    /// Neither a bot's, nor one that a moderator has folded away.
    pub fn is_a_persons(&self) -> bool {
        self.minimized.is_none() && !self.user.as_ref().is_some_and(User::is_bot)
    }

    pub fn is_by(&self, login: &str) -> bool {
        self.user.as_ref().is_some_and(|user| user.login == login)
    }

    /// By the first word of its key.
    pub fn is_marked_as(&self, kind: &str) -> bool {
        self.body.as_ref().is_some_and(|body| body.starts_with(&format!("<!-- agent-fix {kind} ")))
    }

    pub(super) fn is_marked(&self, key: &str) -> bool {
        self.body.as_ref().is_some_and(|body| body.starts_with(marked(key, "").trim_end()))
    }
}

pub(super) fn marked(key: &str, text: &str) -> String {
    format!("<!-- agent-fix {key} -->\n{text}")
}
