//! How an issue and its pull request stand right now, in one call. A webhook only says when to ask.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Repository;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
    pub issue: IssueStanding,
    pub pull: Option<PullStanding>,
}

/// An issue that was deleted or moved away counts as closed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct IssueStanding {
    pub is_open: bool,
    pub has_label: bool,
    /// The other pull requests that would close it, or did.
    pub rivals: Vec<Rival>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rival {
    pub number: i64,
    pub url: String,
    pub state: PullState,
    pub is_own: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PullStanding {
    /// Its id in GraphQL.
    pub node: String,
    pub state: PullState,
    pub is_draft: bool,
    pub body: String,
    pub head: String,
    pub base_branch: String,
    /// Absent while GitHub works it out.
    pub conflicts: Option<bool>,
    /// By someone with write access.
    pub is_approved: bool,
    pub is_queued: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PullState {
    #[default]
    Open,
    Closed,
    /// With the commit that the merge made.
    Merged(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    issue: Option<IssueNode>,
    pull_request: Option<PullNode>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct IssueNode {
    closed: bool,
    labels: Option<Nodes<Label>>,
    closed_by_pull_requests_references: Option<Nodes<RivalNode>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RivalNode {
    number: i64,
    url: String,
    viewer_did_author: bool,
    #[serde(flatten)]
    fate: Fate,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PullNode {
    id: String,
    is_draft: bool,
    body: String,
    head_ref_oid: String,
    head_ref: Option<Branch>,
    base_ref_name: String,
    mergeable: String,
    is_in_merge_queue: bool,
    latest_opinionated_reviews: Option<Nodes<Opinion>>,
    #[serde(flatten)]
    fate: Fate,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fate {
    state: String,
    merge_commit: Option<Commit>,
}

#[derive(Deserialize)]
struct Commit {
    oid: String,
}

#[derive(Deserialize)]
struct Branch {
    target: Option<Commit>,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

#[derive(Deserialize)]
struct Opinion {
    state: String,
}

/// A node that the App may not see is null.
#[derive(Deserialize)]
pub(super) struct Nodes<T> {
    nodes: Vec<Option<T>>,
}

pub(super) fn each<T>(list: Option<Nodes<T>>) -> impl Iterator<Item = T> {
    list.into_iter().flat_map(|list| list.nodes).flatten()
}

impl From<Fate> for PullState {
    fn from(Fate { state, merge_commit }: Fate) -> Self {
        match (&state[..], merge_commit) {
            ("MERGED", Some(Commit { oid })) => Self::Merged(oid),
            ("CLOSED", _) => Self::Closed,
            _ => Self::Open,
        }
    }
}

impl From<PullNode> for PullStanding {
    fn from(pull: PullNode) -> Self {
        // A pull request can go on naming its old head after a push, for seconds or for hours.
        let tip = pull.head_ref.and_then(|branch| branch.target).filter(|_| pull.fate.state == "OPEN");
        let newer = tip.map(|tip| tip.oid).filter(|tip| *tip != pull.head_ref_oid);
        Self {
            node: pull.id,
            state: pull.fate.into(),
            is_draft: pull.is_draft,
            body: pull.body,
            conflicts: (pull.mergeable != "UNKNOWN" && newer.is_none()).then(|| pull.mergeable == "CONFLICTING"),
            head: newer.unwrap_or(pull.head_ref_oid),
            base_branch: pull.base_ref_name,
            is_approved: each(pull.latest_opinionated_reviews).any(|review| review.state == "APPROVED"),
            is_queued: pull.is_in_merge_queue,
        }
    }
}

impl Repository<'_> {
    pub async fn standing(&self, issue: i64, pull: Option<i64>, label: &str) -> Result<Standing> {
        let variables = json!({ "issue": issue, "pull": pull.unwrap_or(0), "hasPull": pull.is_some() });
        let answer: Answer =
            serde_json::from_value(self.graphql(include_str!("queries/standing.graphql"), variables).await?)?;
        let rival = |RivalNode { number, url, viewer_did_author, fate }| Rival {
            number,
            url,
            state: fate.into(),
            is_own: viewer_did_author,
        };
        let issue = answer.issue.map(|issue| IssueStanding {
            is_open: !issue.closed,
            has_label: each(issue.labels).any(|found| found.name.to_lowercase() == label.to_lowercase()),
            rivals: each(issue.closed_by_pull_requests_references)
                .map(rival)
                .filter(|rival| rival.state != PullState::Closed && !(rival.is_own && Some(rival.number) == pull))
                .collect(),
        });
        let found = answer.pull_request.map(PullStanding::from);
        let deleted = || PullStanding { state: PullState::Closed, ..PullStanding::default() };
        Ok(Standing { issue: issue.unwrap_or_default(), pull: pull.map(|_| found.unwrap_or_else(deleted)) })
    }
}
