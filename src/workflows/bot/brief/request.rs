//! What a round after the first asks of the agent.

use std::sync::LazyLock;

use anyhow::Result;
use askama::Template;
use regex::Regex;

use super::voices::{Voices, enclosed};
use crate::{
    adapters::github::{Check, Repository, visible},
    base::text,
    pipeline::judge::Review,
};

/// Marks a reply that leaves its thread as unanswered as it was.
pub const UNMET: &str = "unmet";
const MAX_LOGS: usize = 4;
const LOG_BYTES: usize = 12_000;
const POST_BYTES: usize = 8_000;

static TIMESTAMP: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^\d{4}-\d\d-\d\dT[\d:.]+Z ").expect("a valid pattern"));

#[derive(Default, Template)]
#[template(path = "agent/request.md", escape = "none")]
pub struct Request<'a> {
    /// Quoted.
    pub wishes: Vec<String>,
    pub threads: Vec<QuotedThread>,
    pub review: Option<&'a Review>,
    /// Each failed check's name, and what it said.
    pub failures: Vec<(String, String)>,
    /// The files in conflict, when the base branch has been merged in.
    pub conflicts: Option<Vec<String>>,
    /// Whether people have committed to the branch.
    pub is_shared: bool,
}

pub struct QuotedThread {
    pub id: i64,
    place: String,
    hunk: String,
    /// Each with whether it is the bot's own.
    posts: Vec<(bool, String)>,
}

impl Request<'_> {
    /// Only what people said, which is all of it that the judge may read.
    pub fn peoples_words(&self) -> Vec<String> {
        let posts = self.threads.iter().flat_map(|thread| &thread.posts).filter(|(is_own, _)| !is_own);
        self.wishes.iter().chain(posts.map(|(_, post)| post)).cloned().collect()
    }
}

/// The open threads in which a writer has spoken since the bot last did.
pub async fn threads(
    github: &Repository<'_>,
    own_login: &str,
    pull: i64,
    voices: &mut Voices,
) -> Result<Vec<QuotedThread>> {
    let mut threads = github.unresolved_threads(pull).await?;
    voices
        .look_up(github, threads.iter().flat_map(|thread| &thread.posts).map(|post| post.user.clone()).collect())
        .await?;
    threads.retain(|thread| {
        thread
            .posts
            .iter()
            .rev()
            .take_while(|post| !post.is_by(own_login) || post.is_marked_as(UNMET))
            .any(|post| voices.can_write(post.user.as_ref()))
    });
    let quoted = threads.into_iter().map(|thread| {
        let posts =
            thread.posts.iter().filter(|post| post.minimized.is_none()).map(|post| match post.is_by(own_login) {
                true => (true, enclosed(visible::read(post.body.as_deref().unwrap_or_default()).text.trim())),
                false => (false, voices.quote("comment", post.user.as_ref(), None, post.body.as_deref(), POST_BYTES)),
            });
        let hunk: Vec<_> = thread.diff_hunk.lines().collect();
        QuotedThread {
            posts: posts.collect(),
            id: thread.posts[0].id,
            place: enclosed(&thread.line.map_or(thread.path.clone(), |line| format!("{}:{line}", thread.path))),
            hunk: enclosed(&text::clip(&hunk[hunk.len().saturating_sub(6)..].join("\n"), 2000)),
        }
    });
    Ok(quoted.collect())
}

pub async fn failures(github: &Repository<'_>, checks: &[Check]) -> Result<Vec<(String, String)>> {
    let mut failures = vec![];
    for (place, check) in checks.iter().enumerate() {
        let log = if place < MAX_LOGS { github.log_of(check).await? } else { String::new() };
        failures.push((
            enclosed(&text::headline(&check.name, 200)),
            enclosed(format!("{}\n{}", check.summary, excerpt(&log)).trim()),
        ));
    }
    Ok(failures)
}

/// What leads up to the last error. After it, Actions only cleans up.
fn excerpt(log: &str) -> String {
    let last_error = log.rfind("##[error]").and_then(|start| Some(start + log[start..].find('\n')?));
    let log = &log[..last_error.unwrap_or(log.len())];
    let tail = |text: &str, bytes| text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..].to_owned();
    let end = tail(&text::printable(&TIMESTAMP.replace_all(&tail(log, 4 * LOG_BYTES), "")), LOG_BYTES);
    if log.len() > LOG_BYTES { format!("[… only the log's end is shown …]\n{end}") } else { end }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_ends_at_its_last_error_however_much_follows() {
        let line = |text: &str| format!("2027-01-02T10:00:00.1234567Z {text}\n");
        let log = line("set-up").repeat(9000)
            + &line("\x1b[31mFAILED\x1b[0m")
            + &line("##[error]Exit 1")
            + &line("cleanup").repeat(9000);
        let excerpt = excerpt(&log);
        assert!(
            excerpt.starts_with("[… only")
                && excerpt.ends_with("set-up\nFAILED\n##[error]Exit 1")
                && excerpt.len() < 13_000
        );
    }
}
