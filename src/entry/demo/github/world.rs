//! All that the stand-in remembers, and how GitHub would describe it.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::{Value, json};

use super::{auth::Grant, webhooks::Sent};
use crate::base::digest;

#[derive(Default)]
pub struct World {
    /// By `owner/name`.
    pub projects: BTreeMap<String, Project>,
    pub webhook_url: Option<String>,
    pub registration: super::rest::diagnosis::Registration,
    pub token_lifetime: SignedDuration,
    /// Whether the API lies under `/api`, as on Enterprise Server.
    pub is_enterprise: bool,
    /// A size below 100 to which pages are cut, whatever is asked for.
    pub largest_page: Option<usize>,
    /// Served at `/user-attachments/NAME`.
    pub attachments: HashMap<String, Vec<u8>>,
    /// Each is the answer to one call about a repository.
    pub refusals: VecDeque<Denial>,
    /// Each is the error of one GraphQL call.
    pub graphql_errors: VecDeque<Value>,
    /// When present, webhooks are lost, late and doubled, and calls fail after they took effect.
    pub mischief: Option<fastrand::Rng>,
    /// How many of the hour's 5,000 calls every answer says are left, and until when.
    pub calls_left: Option<(u32, Timestamp)>,
    /// Every API call, and every webhook.
    pub traffic: Vec<Exchange>,
    pub webhooks: Vec<Sent>,
    pub(super) tokens: HashMap<String, Grant>,
}

/// A status, headers and a message.
pub type Denial = (u16, Vec<(&'static str, String)>, &'static str);

#[derive(Default)]
pub struct Project {
    pub id: i64,
    pub name: String,
    pub former_names: Vec<String>,
    /// Absent once the App is uninstalled.
    pub installation: Option<i64>,
    pub installed_at: Timestamp,
    /// The name under which its owner signed up, when that is no longer the one in `name`.
    pub founded_as: Option<String>,
    pub default_branch: String,
    pub labels: Vec<String>,
    pub allows_drafts: bool,
    /// Required by branch protection, and by a ruleset.
    pub required_checks: [Vec<String>; 2],
    /// Issues and pull requests share their numbers.
    pub issues: BTreeMap<i64, Value>,
    pub pulls: BTreeMap<i64, PullRequest>,
    /// Each with the number of its issue or pull request.
    pub comments: Vec<(i64, Value)>,
    /// The issues and comments that have 👀, by number or id.
    pub eyes: BTreeSet<i64>,
    pub check_runs: Vec<Value>,
    pub workflow_runs: Vec<Value>,
    /// By job.
    pub logs: HashMap<i64, String>,
    /// Each with its commit.
    pub statuses: Vec<(String, Value)>,
    pub signed_commits: BTreeSet<String>,
    /// When each issue and pull request last changed.
    pub updated: BTreeMap<i64, Timestamp>,
    /// Labels that were added and titles that were changed, as GraphQL tells them, each with its issue.
    pub events: Vec<(i64, Value)>,
    /// Of each issue or comment that was edited, by number or id, oldest first and as GraphQL tells them.
    pub revisions: HashMap<i64, Vec<Value>>,
    /// How long ago all that is done seems to have happened.
    pub backdated_by: SignedDuration,
    pub(super) timeline: Vec<Turn>,
    pub(super) last_id: i64,
}

/// An issue was closed or reopened.
pub(super) struct Turn {
    pub issue: i64,
    pub at: Timestamp,
    pub is_closed: bool,
    pub by_pull: Option<i64>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct PullRequest {
    pub number: i64,
    pub author: String,
    pub title: String,
    pub body: String,
    pub branch: String,
    pub head: String,
    pub base: String,
    pub draft: bool,
    pub closed: bool,
    pub merge_commit: Option<String>,
    #[serde(skip)]
    pub ended_at: Timestamp,
    /// Each person, with `THUMBS_UP` or the like.
    #[serde(skip)]
    pub reactions: Vec<(&'static str, &'static str)>,
    #[serde(skip)]
    pub(super) subjects: Vec<String>,
    #[serde(skip)]
    pub is_queued: bool,
    #[serde(skip)]
    pub reviews: Vec<Value>,
    #[serde(skip)]
    pub line_comments: Vec<Value>,
    #[serde(skip)]
    pub resolved_threads: Vec<i64>,
    /// The line comments that a moderator has folded away, which REST does not tell.
    #[serde(skip)]
    pub minimized: Vec<i64>,
    /// The head that it still names, since it has not caught up with its branch.
    #[serde(skip)]
    pub stale_head: Option<String>,
    /// Present when it belongs to another repository, and only names an issue of this one.
    #[serde(skip)]
    pub elsewhere: Option<Elsewhere>,
    /// The head and base of the last trial merge. GitHub makes one only once it has been asked.
    #[serde(skip)]
    pub(super) tried: (String, String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Elsewhere {
    Public,
    /// No token for this repository may see it.
    Private,
}

#[derive(Clone, Debug, Serialize)]
pub struct Exchange {
    pub method: String,
    pub uri: String,
    pub request: Value,
    pub status: u16,
    pub response: Value,
    #[serde(skip)]
    pub at: std::time::Instant,
}

impl World {
    /// By any name that it has had.
    pub(super) fn find(&self, name: &str) -> Option<&Project> {
        let had_name = |project: &&Project| project.former_names.iter().any(|former| former == name);
        self.projects.get(name).or_else(|| self.projects.values().find(had_name))
    }

    pub fn project(&mut self, name: &str) -> &mut Project {
        let name = self.find(name).expect("the repository exists").name.clone();
        self.projects.get_mut(&name).expect("it is kept under its name")
    }

    pub fn revoke_tokens(&mut self) {
        self.tokens.clear();
    }

    /// Whether mischief strikes, which it does once in so many times.
    pub(super) fn strikes(&mut self, once_in: u8) -> bool {
        self.mischief.as_mut().is_some_and(|random| random.u8(..once_in) == 0)
    }
}

impl Project {
    pub(super) fn next_id(&mut self) -> i64 {
        self.last_id += 1;
        self.id * 1_000_000 + self.last_id
    }

    /// GitHub's times are whole seconds, as git's are.
    pub(super) fn now(&self) -> Timestamp {
        Timestamp::constant(Timestamp::now().as_second(), 0) - self.backdated_by
    }

    /// Returns the time.
    pub(super) fn touch(&mut self, number: i64) -> Timestamp {
        self.updated.insert(number, self.now());
        self.updated[&number]
    }

    pub(super) fn next_number(&self) -> i64 {
        (self.issues.len() + self.pulls.len() + 1) as i64
    }

    pub fn pull(&mut self, number: i64) -> &mut PullRequest {
        self.pulls.get_mut(&number).expect("the pull request exists")
    }

    pub fn issue(&mut self, number: i64) -> &mut Value {
        self.issues.get_mut(&number).expect("the issue exists")
    }

    pub fn add_comment(&mut self, issue: i64, author: &str, body: &str) -> Value {
        let mut comment = self.post(author, body);
        comment["created_at"] = json!(self.touch(issue));
        self.comments.push((issue, comment.clone()));
        comment
    }

    pub(super) fn post(&mut self, author: &str, body: &str) -> Value {
        let association = if access(author).is_some() { "COLLABORATOR" } else { "NONE" };
        json!({ "id": self.next_id(), "user": user(author), "author_association": association, "body": body })
    }

    pub(super) fn add_review(&mut self, pull: i64, author: &str, state: &str, body: &str, lines: &[Value]) -> Value {
        let mut review = self.post(author, body);
        (review["state"], review["commit_id"]) = (state.into(), self.pull(pull).head[..].into());
        review["submitted_at"] = json!(self.touch(pull));
        for line in lines {
            let mut comment = self.post(author, line["body"].as_str().unwrap_or_default());
            (comment["path"], comment["line"]) = (line["path"].clone(), line["line"].clone());
            (comment["diff_hunk"], comment["pull_request_review_id"]) = ("@@".into(), review["id"].clone());
            self.pull(pull).line_comments.push(comment);
        }
        self.pull(pull).reviews.push(review.clone());
        review
    }

    /// Nothing unless `thread` is the first comment of one.
    pub fn add_reply(&mut self, pull: i64, thread: i64, author: &str, body: &str) -> Option<Value> {
        let is_first = |comment: &&Value| comment["id"] == thread && comment["in_reply_to_id"].is_null();
        let mut reply = self.pull(pull).line_comments.iter().find(is_first)?.clone();
        reply.as_object_mut()?.append(self.post(author, body).as_object_mut()?);
        (reply["in_reply_to_id"], reply["pull_request_review_id"]) = (thread.into(), self.next_id().into());
        self.pull(pull).line_comments.push(reply.clone());
        Some(reply)
    }

    pub(super) fn owner(&self) -> Value {
        let login = self.name.split('/').next().unwrap_or_default();
        json!({ "id": account(self.founded_as.as_deref().unwrap_or(login))["id"], "login": login })
    }

    pub(super) fn json(&self, url: &str) -> Value {
        let Self { id, name, default_branch, .. } = self;
        json!({ "id": id, "full_name": name, "owner": self.owner(), "default_branch": default_branch, "clone_url": format!("{url}/git/{name}.git") })
    }

    pub(super) fn pull_json(&self, number: i64, url: &str) -> Value {
        let pull = &self.pulls[&number];
        json!({
            "number": number,
            "html_url": format!("{url}/{}/pull/{number}", self.name),
            "user": user(&pull.author),
            "title": pull.title,
            "body": pull.body,
            "state": if pull.closed { "closed" } else { "open" },
            "draft": pull.draft,
            "head": { "ref": pull.branch, "sha": pull.head },
        })
    }

    /// To GitHub, a pull request is an issue too.
    pub(super) fn topic(&self, number: i64) -> Option<Value> {
        let as_issue = |pull: &PullRequest| json!({ "number": number, "title": pull.title, "body": pull.body, "user": user(&pull.author), "pull_request": {} });
        self.issues.get(&number).cloned().or_else(|| self.pulls.get(&number).map(as_issue))
    }
}

impl PullRequest {
    pub(super) fn closes(&self, issue: i64) -> bool {
        let keyword = || regex::Regex::new(&format!(r"(?i-u)\b(close[sd]?|fix(e[sd])?|resolve[sd]?):? +#{issue}\b"));
        self.body.contains(&format!("#{issue}")) && keyword().expect("a valid pattern").is_match(&self.body)
    }
}

/// A user or an organization, whose id follows from the name under which it signed up.
pub(super) fn account(login: &str) -> Value {
    json!({ "id": u32::from_str_radix(&digest([login])[..7], 16).expect("a digest is in hex"), "login": login })
}

/// `ghost` is an account that has been deleted.
pub(super) fn user(login: &str) -> Value {
    let kind = if login.ends_with("[bot]") || login == "Copilot" { "Bot" } else { "User" };
    if login == "ghost" { Value::Null } else { json!({ "login": login, "type": kind }) }
}

/// The stand-in's people are named for their roles. Each has a permission, and a role's own name.
pub(super) fn access(login: &str) -> Option<(&'static str, &'static str)> {
    match login {
        "maintainer" => Some(("write", "maintain")),
        "triager" => Some(("read", "triage")),
        _ => None,
    }
}
