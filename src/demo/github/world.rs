//! All that the stand-in remembers, and how GitHub would describe it.

use std::collections::{BTreeMap, HashMap};

use jiff::SignedDuration;
use serde::Serialize;
use serde_json::{Value, json};

use super::auth::Grant;

pub struct World {
    /// By `owner/name`.
    pub projects: BTreeMap<String, Project>,
    pub webhook_url: Option<String>,
    pub token_lifetime: SignedDuration,
    /// Every REST call, and every webhook with its event.
    pub traffic: Vec<Exchange>,
    pub webhooks: Vec<(String, Value)>,
    pub(super) tokens: HashMap<String, Grant>,
}

#[derive(Default)]
pub struct Project {
    pub id: i64,
    pub name: String,
    pub default_branch: String,
    pub allows_drafts: bool,
    /// Issues and pull requests share their numbers.
    pub issues: BTreeMap<i64, Value>,
    pub pulls: BTreeMap<i64, PullRequest>,
    /// Each with the number of its issue.
    pub comments: Vec<(i64, Value)>,
    pub check_runs: Vec<Value>,
    /// Each with its commit.
    pub statuses: Vec<(String, Value)>,
    pub(super) last_id: i64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct PullRequest {
    pub number: i64,
    pub title: String,
    pub body: String,
    pub branch: String,
    pub head: String,
    pub base: String,
    pub draft: bool,
    pub closed: bool,
    pub merge_commit: Option<String>,
    #[serde(skip)]
    pub reviews: Vec<Value>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Exchange {
    pub method: String,
    pub uri: String,
    pub request: Value,
    pub status: u16,
    pub response: Value,
}

impl World {
    pub(super) fn new() -> Self {
        let (projects, tokens, token_lifetime) = (BTreeMap::new(), HashMap::new(), SignedDuration::from_hours(1));
        Self { projects, webhook_url: None, token_lifetime, traffic: vec![], webhooks: vec![], tokens }
    }

    pub fn project(&mut self, name: &str) -> &mut Project {
        self.projects.get_mut(name).expect("the repository exists")
    }

    pub fn revoke_tokens(&mut self) {
        self.tokens.clear();
    }
}

impl Project {
    pub(super) fn next_id(&mut self) -> i64 {
        self.last_id += 1;
        self.id * 1_000_000 + self.last_id
    }

    pub(super) fn next_number(&self) -> i64 {
        (self.issues.len() + self.pulls.len() + 1) as i64
    }

    pub fn add_comment(&mut self, issue: i64, author: &str, body: &str) -> Value {
        let comment = json!({ "id": self.next_id(), "user": user(author), "body": body });
        self.comments.push((issue, comment.clone()));
        comment
    }

    pub(super) fn json(&self, url: &str) -> Value {
        let Self { id, name, default_branch, .. } = self;
        json!({ "id": id, "full_name": name, "default_branch": default_branch, "clone_url": format!("{url}/git/{name}.git") })
    }

    pub(super) fn pull_json(&self, pull: &PullRequest, url: &str) -> Value {
        json!({
            "number": pull.number,
            "html_url": format!("{url}/{}/pull/{}", self.name, pull.number),
            "title": pull.title,
            "body": pull.body,
            "state": if pull.closed { "closed" } else { "open" },
            "draft": pull.draft,
            "head": { "ref": pull.branch, "sha": pull.head },
            "merged_at": pull.merge_commit.as_ref().map(|_| format!("{:.0}", jiff::Timestamp::now())),
            // Before a merge GitHub names a trial commit here.
            "merge_commit_sha": pull.merge_commit.clone().unwrap_or_else(|| "f".repeat(40)),
        })
    }
}

pub(super) fn user(login: &str) -> Value {
    json!({ "login": login, "type": if login.ends_with("[bot]") { "Bot" } else { "User" } })
}

/// The stand-in's people are named for their roles. Each has a permission, and a role's own name.
pub(super) fn access(login: &str) -> Option<(&'static str, &'static str)> {
    match login {
        "maintainer" => Some(("write", "maintain")),
        "triager" => Some(("read", "triage")),
        _ => None,
    }
}
