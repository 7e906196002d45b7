//! What has already happened to issues and pull requests.

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Issue, Repository};

macro_rules! with_landing {
    ($query:literal) => {
        concat!(include_str!($query), include_str!("queries/landing.graphql"))
    };
}

/// A pull request that was merged, or a commit that was pushed.
#[derive(Clone, Debug, PartialEq)]
pub struct Landing {
    pub commit: String,
    pub at: Timestamp,
    pub is_own: bool,
    /// Of the pull request's commits, oldest first.
    pub subjects: Vec<String>,
}

#[derive(Default)]
pub struct Aftermath {
    pub merge: Option<Landing>,
    /// What closed the issue, or would have if it had been open. Oldest first.
    pub closers: Vec<Landing>,
    pub reopened_at: Option<Timestamp>,
    /// On the pull request: who, whether up, and when.
    pub thumbs: Vec<(String, bool, Timestamp)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PastPull {
    pub number: i64,
    pub title: String,
    pub base_ref_name: String,
    pub head_ref_oid: String,
    pub created_at: Timestamp,
    pub closed_at: Option<Timestamp>,
    #[serde(skip)]
    pub is_bots: bool,
    #[serde(skip)]
    pub merge: Option<Landing>,
}

pub(super) fn nodes(list: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    list["nodes"].as_array().into_iter().flatten().filter(|node| !node.is_null())
}

fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

fn landing(pull: &Value) -> Option<Landing> {
    let subjects = nodes(&pull["commits"]).filter_map(|node| node["commit"]["message"].as_str()?.lines().next());
    let (commit, at) = (pull["mergeCommit"]["oid"].as_str()?.into(), time(&pull["mergedAt"])?);
    Some(Landing {
        commit,
        at,
        is_own: pull["viewerDidAuthor"] == true,
        subjects: subjects.map(String::from).collect(),
    })
}

impl Repository<'_> {
    pub async fn aftermath(&self, issue: i64, pull: Option<i64>) -> Result<Aftermath> {
        let variables = json!({ "issue": issue, "pull": pull.unwrap_or(0), "hasPull": pull.is_some() });
        let answer = self.graphql(with_landing!("queries/aftermath.graphql"), variables).await?;
        let (events, pull) = (&answer["issue"]["timelineItems"], &answer["pullRequest"]);
        let closer = |event: &Value| match event["closer"]["oid"].as_str() {
            Some(commit) => {
                Some(Landing { commit: commit.into(), at: time(&event["createdAt"])?, is_own: false, subjects: vec![] })
            }
            None => landing(&event["closer"]),
        };
        let thumb = |reaction: &Value| {
            let is_up = reaction["content"].as_str()?.strip_prefix("THUMBS_")? == "UP";
            Some((reaction["user"]["login"].as_str()?.into(), is_up, time(&reaction["createdAt"])?))
        };
        // What is merged in another repository, a fork included, can name the issue too.
        let is_here = |closer: &Value| closer["repository"]["id"] == answer["id"];
        let is_on_default = |pull: &&Value| is_here(pull) && pull["baseRefName"] == answer["defaultBranchRef"]["name"];
        // A fix for an issue that nobody reopened leaves no event.
        let linked =
            nodes(&answer["issue"]["closedByPullRequestsReferences"]).filter(is_on_default).filter_map(landing);
        let mut closers: Vec<_> =
            nodes(events).filter(|event| is_here(&event["closer"])).filter_map(closer).chain(linked).collect();
        closers.sort_by_key(|closer| closer.at);
        Ok(Aftermath {
            merge: landing(pull),
            closers,
            reopened_at: nodes(events)
                .rfind(|event| event["__typename"] == "ReopenedEvent")
                .and_then(|event| time(&event["createdAt"])),
            thumbs: nodes(&pull["reactions"]).filter_map(thumb).collect(),
        })
    }

    /// The newest that were merged or closed.
    pub async fn past_pulls(&self, limit: usize) -> Result<Vec<PastPull>> {
        let (mut pulls, mut after) = (vec![], Value::Null);
        while pulls.len() < limit {
            let answer = self.graphql(with_landing!("queries/past-pulls.graphql"), json!({ "after": after })).await?;
            let page = &answer["pullRequests"];
            for node in nodes(page).take(limit - pulls.len()) {
                let is_bots = node["author"]["__typename"] == "Bot";
                pulls.push(PastPull { is_bots, merge: landing(node), ..PastPull::deserialize(node)? });
            }
            if page["pageInfo"]["hasNextPage"] != true {
                break;
            }
            after = page["pageInfo"]["endCursor"].clone();
        }
        Ok(pulls)
    }

    /// The text of this issue, or of the one that this pull request closes.
    pub async fn issue_behind(&self, number: i64) -> Result<Option<String>> {
        let answer = self.graphql(include_str!("queries/issue-behind.graphql"), json!({ "issue": number })).await?;
        let topic = &answer["issueOrPullRequest"];
        let issue = nodes(&topic["closingIssuesReferences"]).next().unwrap_or(topic);
        Ok(Issue::deserialize(issue).ok().map(|issue| issue.text()))
    }
}
