//! Asking whether anything has changed. An answer of "no" does not count against the hour's limit.

use std::collections::HashMap;

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;

use super::{
    Repository,
    api::{self, Call, Reply},
    commits::path_of,
    pages::MAX_PAGES,
};

/// With no `since`, because an address that changes cannot be asked for conditionally.
const TOPICS: &str = "/issues?state=all&sort=updated&direction=desc&per_page=50";

/// The ETag of each path's last answer. GitHub's differ by token, so about once an hour everything seems changed.
#[derive(Default)]
pub struct Tags(HashMap<String, String>);

/// An issue or a pull request.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Hash)]
pub struct Update {
    pub number: i64,
    pub updated_at: Timestamp,
}

impl Repository<'_> {
    /// Newest first. Nothing when they are as they were the last time.
    pub async fn updates(&self, since: Timestamp, tags: &mut Tags) -> Result<Option<Vec<Update>>> {
        let Some(mut reply) = self.unless_unchanged(TOPICS, tags).await? else { return Ok(None) };
        // If any page fails, all must be asked for again.
        let (tag, mut updates): (_, Vec<Update>) = (tags.0.remove_entry(TOPICS), reply.json()?);
        for _ in 1..MAX_PAGES {
            let is_needed = updates.last().is_none_or(|last| last.updated_at >= since);
            let Some(page) = reply.next_page(TOPICS).filter(|_| is_needed) else { break };
            reply = self.send(Call::get(&page)).await?;
            updates.extend(reply.json::<Vec<Update>>()?);
        }
        tags.0.extend(tag);
        updates.retain(|update| update.updated_at >= since);
        Ok(Some(updates))
    }

    pub async fn branch_has_moved(&self, branch: &str, tags: &mut Tags) -> Result<bool> {
        self.has_changed(&format!("/git/ref/{}", path_of(&format!("heads/{branch}"))), tags).await
    }

    pub async fn checks_have_changed(&self, commit: &str, tags: &mut Tags) -> Result<bool> {
        let mut any = self.has_changed(&format!("/commits/{commit}/check-runs?per_page=100"), tags).await?;
        any |= self.has_changed(&format!("/commits/{commit}/status?per_page=100"), tags).await?;
        Ok(any | self.has_changed(&format!("/actions/runs?head_sha={commit}&per_page=100"), tags).await?)
    }

    /// Whether so little is left of the hour's limit that it should be kept for work.
    pub async fn is_short_of_calls(&self) -> Result<bool> {
        let token = self.app.token(self.id).await?;
        Ok(token.rest.pace.is_short() || token.graphql.pace.is_short())
    }

    async fn has_changed(&self, path: &str, tags: &mut Tags) -> Result<bool> {
        Ok(api::optional(self.unless_unchanged(path, tags).await)?.flatten().is_some())
    }

    async fn unless_unchanged(&self, path: &str, tags: &mut Tags) -> Result<Option<Reply>> {
        let reply = self.send(Call { unless: tags.0.get(path).map(String::as_str), ..Call::get(path) }).await;
        if api::Refusal::of(&reply, &[304]).is_some() {
            return Ok(None);
        }
        let reply = reply?;
        let tag = reply.headers.get("etag").and_then(|tag| tag.to_str().ok());
        tags.0.extend(tag.map(|tag| (path.to_owned(), tag.to_owned())));
        Ok(Some(reply))
    }
}
