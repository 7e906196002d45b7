//! Short notes for the agent, drawn from what reviewers asked for and from why changes were reverted.
//!
//! `draw` has a model propose them, `decide` says what a writer may do with one, and `fair` says which an evaluation
//! may be given. Only an accepted one leaves this module as text for an agent.

mod decide;
mod draw;
mod fair;

pub use decide::{Decision, Objection, decide};
pub use draw::{Material, Remark, stated_reason};
pub use fair::ForTrials;

use anyhow::Result;
use jiff::SignedDuration;

pub use crate::adapters::store::lessons::{Lesson, Origin, State};
use crate::{
    adapters::store::Store,
    base::{secrets, text},
};

/// No more than `markdown::code` shows, so that a writer on GitHub sees all of what they accept.
pub const MAX_CHARS: usize = 200;
/// For each repository. Every attempt pays to read them all.
pub const MAX_ACCEPTED: usize = 30;
/// For each repository. While so many wait, no model is asked for more.
const MAX_WAITING: usize = 20;
/// For a decision. A proposal then makes room for newer ones.
pub const PATIENCE: SignedDuration = SignedDuration::from_hours(90 * 24);

/// What the bot's agent is told.
pub async fn in_use(store: &Store, repository: i64) -> Result<Vec<String>> {
    Ok(store.accepted_lessons(Some(repository)).await?.into_iter().map(|lesson| lesson.text).collect())
}

/// For a checkout, which knows only `owner/name`.
pub async fn in_use_by_name(store: &Store, name: &str) -> Result<Vec<String>> {
    match repository_named(&store.accepted_lessons(None).await?, name) {
        Some(repository) => in_use(store, repository).await,
        None => Ok(vec![]),
    }
}

/// A name can pass from one repository to another, so the latest to have had it counts.
pub fn repository_named(lessons: &[Lesson], name: &str) -> Option<i64> {
    let named = lessons.iter().filter(|lesson| lesson.origin.repository.eq_ignore_ascii_case(name));
    named.max_by_key(|lesson| lesson.id).map(|lesson| lesson.repository)
}

/// How many more proposals a repository with these lessons can take.
pub fn room(lessons: &[Lesson]) -> usize {
    MAX_WAITING.saturating_sub(count(lessons, State::Proposed))
}

fn count(lessons: &[Lesson], state: State) -> usize {
    lessons.iter().filter(|lesson| lesson.state == state).count()
}

/// One line, with no secret and nothing that its reader would not see.
fn tidy(words: &str) -> String {
    let line = text::headline(&text::without_invisible(words), usize::MAX);
    secrets::redact(&line).into_owned()
}

/// What is left to compare, without letter case, spacing and punctuation.
fn gist(words: &str) -> String {
    words.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
