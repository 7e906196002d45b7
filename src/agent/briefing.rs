//! What an agent is told at the start.

use anyhow::Result;
use askama::Template;
use serde::{Deserialize, Serialize};

use crate::{
    base::{Image, secrets, text},
    environment::{Environment, Workspace},
};

const MAX_ISSUE_BYTES: usize = 200_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Briefing {
    pub issue: String,
    pub images: Vec<Image>,
    pub may_ask: bool,
    /// Notes on this repository that its writers have accepted, each of one line.
    pub lessons: Vec<String>,
    pub revision: Option<Revision>,
}

/// Work that goes on from an earlier attempt's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Revision {
    /// The work so far, against the base, in base 64.
    pub patch: String,
    /// What was asked and answered in each round before.
    pub earlier: Vec<String>,
    pub request: String,
}

#[derive(Template)]
#[template(path = "agent/task.md", escape = "none")]
struct TaskPrompt<'a> {
    issue: &'a str,
    lessons: &'a [String],
    revision: Option<&'a Revision>,
    environment: &'a Environment,
}

impl Briefing {
    pub fn of(issue: String) -> Self {
        Self { issue: secrets::redact(&issue).into_owned(), may_ask: true, ..Self::default() }
    }

    pub(super) fn prompt(&self, environment: &Environment) -> Result<String> {
        let issue = text::clip(self.issue.trim(), MAX_ISSUE_BYTES).replace("</issue>", "<\\/issue>");
        Ok(TaskPrompt { issue: &issue, lessons: &self.lessons, revision: self.revision.as_ref(), environment }
            .render()?)
    }
}
