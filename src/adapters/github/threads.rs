//! The conversations on a pull request's lines.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use axum::http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Post, Repository,
    aftermath::nodes,
    api::{self, Call},
    issues::marked,
    pages::MAX_PAGES,
};

pub struct Thread {
    pub path: String,
    pub line: Option<u64>,
    /// The end of the diff that its first comment is on.
    pub diff_hunk: String,
    /// The first one's id is the thread's.
    pub posts: Vec<Post>,
}

#[derive(Deserialize)]
struct LineComment {
    #[serde(flatten)]
    post: Post,
    in_reply_to_id: Option<i64>,
    path: String,
    line: Option<u64>,
    diff_hunk: String,
}

/// What only GraphQL knows, by comment.
#[derive(Default)]
struct Marks {
    resolved: HashSet<i64>,
    minimized: HashSet<i64>,
}

impl Repository<'_> {
    /// Oldest first.
    pub async fn unresolved_threads(&self, pull: i64) -> Result<Vec<Thread>> {
        let (comments, Marks { resolved, minimized }) = tokio::try_join!(self.line_comments(pull), self.marks(pull))?;
        let mut threads = BTreeMap::new();
        for LineComment { mut post, in_reply_to_id, path, line, diff_hunk } in comments {
            post.minimized = minimized.contains(&post.id).then(|| json!({}));
            let thread = threads.entry(in_reply_to_id.unwrap_or(post.id));
            thread.or_insert(Thread { path, line, diff_hunk, posts: vec![] }).posts.push(post);
        }
        Ok(threads.into_iter().filter(|(id, _)| !resolved.contains(id)).map(|(_, thread)| thread).collect())
    }

    /// Adds one reply with this `key` to each thread that is still there.
    pub async fn reply_once(&self, pull: i64, key: &str, replies: &[(i64, String)]) -> Result<()> {
        if replies.is_empty() {
            return Ok(());
        }
        let (login, comments) = tokio::try_join!(self.app.login(), self.line_comments(pull))?;
        let own = comments.iter().filter(|comment| comment.post.is_by(login) && comment.post.is_marked(key));
        let answered: HashSet<_> = own.filter_map(|comment| comment.in_reply_to_id).collect();
        for (thread, text) in replies.iter().filter(|(thread, _)| !answered.contains(thread)) {
            let path = format!("/pulls/{pull}/comments/{thread}/replies");
            api::optional(self.write::<Value>(Method::POST, &path, &json!({ "body": marked(key, text) })).await)?;
        }
        Ok(())
    }

    async fn line_comments(&self, pull: i64) -> Result<Vec<LineComment>> {
        self.list(Call::get(&format!("/pulls/{pull}/comments")), None).await
    }

    async fn marks(&self, pull: i64) -> Result<Marks> {
        let (mut marks, mut after) = (Marks::default(), Value::Null);
        for _ in 0..MAX_PAGES {
            let answer =
                self.graphql(include_str!("queries/threads.graphql"), json!({ "pull": pull, "after": after })).await?;
            let page = &answer["pullRequest"]["reviewThreads"];
            for thread in nodes(page) {
                for comment in nodes(&thread["comments"]) {
                    let id = comment["fullDatabaseId"].as_str().and_then(|id| id.parse::<i64>().ok());
                    marks.resolved.extend(id.filter(|_| thread["isResolved"] == true));
                    marks.minimized.extend(id.filter(|_| comment["isMinimized"] == true));
                }
            }
            if page["pageInfo"]["hasNextPage"] != true {
                break;
            }
            after = page["pageInfo"]["endCursor"].clone();
        }
        Ok(marks)
    }
}
