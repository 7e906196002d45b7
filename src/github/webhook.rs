//! Webhook signatures, and the few events that agent-fix acts on.

use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, de::IgnoredAny};
use sha2::Sha256;

use super::{Issue, RepositoryId};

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
    PullClosed {
        number: i64,
    },
    DefaultBranchPushed,
}

#[derive(Deserialize)]
struct Payload {
    action: Option<String>,
    repository: Repository,
    installation: Installation,
    sender: Option<Sender>,
    label: Option<Label>,
    issue: Option<IssueState>,
    number: Option<i64>,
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
struct Sender {
    login: String,
    #[serde(rename = "type")]
    kind: Option<String>,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

#[derive(Deserialize)]
struct IssueState {
    number: i64,
    title: String,
    body: Option<String>,
    state: Option<String>,
}

/// Fails only when the body is not JSON. Anything unknown or of another shape is no event.
pub fn parse(kind: &str, body: &[u8]) -> serde_json::Result<Option<(RepositoryId, Event)>> {
    let known = matches!(kind, "issues" | "pull_request" | "push");
    match known.then(|| serde_json::from_slice::<Payload>(body).ok()).flatten() {
        Some(payload) => Ok(event(kind, payload)),
        None => serde_json::from_slice::<IgnoredAny>(body).map(|_| None),
    }
}

fn event(kind: &str, payload: Payload) -> Option<(RepositoryId, Event)> {
    let Payload { action, repository, installation, .. } = payload;
    let event = match (kind, action.as_deref()) {
        ("issues", Some("labeled")) => {
            let sender = payload.sender.filter(|sender| sender.kind.as_deref() != Some("Bot"))?.login;
            let IssueState { number, title, body, .. } =
                payload.issue.filter(|issue| issue.state.as_deref() != Some("closed"))?;
            Event::Labeled { label: payload.label?.name, issue: Issue { number, title, body }, sender }
        }
        ("pull_request", Some("closed")) => Event::PullClosed { number: payload.number? },
        ("push", _) if payload.pushed? == format!("refs/heads/{}", repository.default_branch?) => {
            Event::DefaultBranchPushed
        }
        _ => return None,
    };
    Some((RepositoryId { id: repository.id, name: repository.full_name, installation: installation.id }, event))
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
