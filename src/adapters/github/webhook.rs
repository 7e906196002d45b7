//! Webhook signatures, and the few events that agent-fix acts on.

use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use sha2::Sha256;

use super::{Issue, RepositoryId, User};

/// GitHub sends nothing larger.
pub const MAX_BODY_BYTES: usize = 25 << 20;

#[derive(Clone)]
pub struct Secret(Hmac<Sha256>);

impl Secret {
    pub fn new(secret: &str) -> Self {
        Self(Hmac::new_from_slice(secret.as_bytes()).expect("HMAC takes a key of any length"))
    }

    pub fn sign(&self, body: &[u8]) -> String {
        format!("sha256={}", hex::encode(self.0.clone().chain_update(body).finalize().into_bytes()))
    }

    /// Compares in constant time.
    pub fn signed(&self, body: &[u8], signature: &str) -> bool {
        let tag = signature.strip_prefix("sha256=").and_then(|tag| hex::decode(tag).ok());
        tag.is_some_and(|tag| self.0.clone().chain_update(body).verify_slice(&tag).is_ok())
    }
}

#[derive(Debug, PartialEq)]
pub enum Event {
    /// With the issue as it stood at that moment.
    Labeled {
        label: String,
        issue: Issue,
        sender: String,
    },
    Said(Remark),
    /// Something about an issue or pull request is no longer as it was.
    Changed {
        number: i64,
    },
    ChecksEnded {
        branch: String,
    },
    DefaultBranchPushed,
    /// Renamed or transferred.
    Moved,
    /// The App was given repositories, or lost some. No one repository goes with this.
    InstallationChanged,
}

/// A person's new comment or review.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remark {
    pub kind: RemarkKind,
    /// The comment's or the review's. A comment on a line has its review's.
    pub id: i64,
    pub by: String,
    pub text: String,
    /// The issue or pull request that it is on, as it stood then.
    pub on: Issue,
    pub is_on_pull: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RemarkKind {
    Comment,
    OnALine,
    Review,
    ChangesRequested,
}

#[derive(Deserialize)]
struct Payload {
    action: Option<String>,
    repository: Option<Repository>,
    installation: Installation,
    sender: Option<User>,
    label: Option<Label>,
    issue: Option<Topic>,
    pull_request: Option<Topic>,
    comment: Option<Post>,
    review: Option<Post>,
    check_suite: Option<Suite>,
    #[serde(rename = "ref")]
    pushed: Option<String>,
}

#[derive(Deserialize)]
struct Repository {
    id: i64,
    full_name: String,
    default_branch: Option<String>,
}

#[derive(Deserialize)]
struct Installation {
    id: i64,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

#[derive(Deserialize)]
struct Topic {
    number: i64,
    title: String,
    body: Option<String>,
    user: Option<User>,
    pull_request: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Post {
    id: i64,
    pull_request_review_id: Option<i64>,
    user: Option<User>,
    body: Option<String>,
    state: Option<String>,
}

#[derive(Deserialize)]
struct Suite {
    head_branch: Option<String>,
}

/// The kinds of delivery that can be an event, each with the actions that can. A push has none.
const WANTED: &[(&str, &[&str])] = &[
    ("issues", &["labeled", "unlabeled", "closed", "reopened", "deleted", "transferred"]),
    ("issue_comment", &["created"]),
    ("pull_request", &["closed", "reopened", "synchronize"]),
    ("pull_request_review", &["submitted"]),
    ("pull_request_review_comment", &["created"]),
    ("check_suite", &["completed"]),
    ("push", &[""]),
    ("repository", &["renamed", "transferred"]),
    ("installation", &["deleted", "unsuspend"]),
    ("installation_repositories", &["added", "removed"]),
];

pub fn is_wanted(kind: &str, action: Option<&str>) -> bool {
    WANTED.iter().any(|(wanted, actions)| *wanted == kind && actions.contains(&action.unwrap_or_default()))
}

/// Fails only when the body is not JSON. Anything unknown or of another shape is no event.
pub fn parse(kind: &str, body: &[u8]) -> serde_json::Result<Option<(RepositoryId, Event)>> {
    let known = WANTED.iter().any(|(wanted, _)| *wanted == kind);
    match known.then(|| serde_json::from_slice::<Payload>(body).ok()).flatten() {
        Some(payload) => Ok(event(kind, payload)),
        None => serde_json::from_slice::<IgnoredAny>(body).map(|_| None),
    }
}

fn event(kind: &str, payload: Payload) -> Option<(RepositoryId, Event)> {
    if !is_wanted(kind, payload.action.as_deref()) {
        return None;
    }
    let Some(Repository { id, full_name, default_branch }) = payload.repository else {
        return kind.starts_with("installation").then(|| (RepositoryId::default(), Event::InstallationChanged));
    };
    let person = |user: Option<User>| user.filter(|user| !user.is_bot()).map(|user| user.login);
    let is_on_pull = payload.issue.as_ref().is_none_or(|issue| issue.pull_request.is_some());
    let topic = payload.issue.or(payload.pull_request);
    let topic = topic.map(|Topic { number, title, body, user, .. }| Issue { number, title, body, user });

    let event = match (kind, payload.comment.or(payload.review)) {
        ("issues", _) if payload.action.as_deref() == Some("labeled") => {
            Event::Labeled { label: payload.label?.name, issue: topic?, sender: person(payload.sender)? }
        }
        ("issues" | "pull_request", _) => Event::Changed { number: topic?.number },
        ("check_suite", _) => Event::ChecksEnded { branch: payload.check_suite?.head_branch? },
        ("push", _) if payload.pushed? == format!("refs/heads/{}", default_branch?) => Event::DefaultBranchPushed,
        ("repository", _) => Event::Moved,
        (_, Some(Post { id, pull_request_review_id: review, user, body, state })) => {
            let kind = match state.map(|state| state.to_lowercase()).as_deref() {
                Some("approved") => return None,
                Some("changes_requested") => RemarkKind::ChangesRequested,
                _ if kind == "issue_comment" => RemarkKind::Comment,
                None => RemarkKind::OnALine,
                Some(_) => RemarkKind::Review,
            };
            let (id, text) = (review.unwrap_or(id), body.unwrap_or_default());
            Event::Said(Remark { kind, id, by: person(user)?, text, on: topic?, is_on_pull })
        }
        _ => return None,
    };
    Some((RepositoryId { id, name: full_name, installation: payload.installation.id }, event))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_signature_in_githubs_documentation_is_accepted_and_no_part_of_it() {
        let secret = Secret::new("It's a Secret to Everybody");
        let signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
        assert!(secret.signed(b"Hello, World!", signature));
        assert!(!secret.signed(b"Hello, World?", signature));
        assert!(!secret.signed(b"Hello, World!", &signature[..15]) && !secret.signed(b"Hello, World!", "sha256="));
    }
}
