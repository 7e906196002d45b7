//! The GraphQL queries about what has already happened.

use serde_json::{Value, json};

use super::{APP_LOGIN, Project, PullRequest, graphql::links};

const PULLS_A_PAGE: usize = 50;

pub fn answer(query: &str, project: &Project, variables: &Value, pull: Option<&PullRequest>) -> Value {
    let number = variables["issue"].as_i64().unwrap_or(0);
    match query {
        "Aftermath" => aftermath(project, number, pull),
        "PastPulls" => {
            past_pulls(project, variables["after"].as_str().and_then(|after| after.parse().ok()).unwrap_or(0))
        }
        _ => {
            let text =
                |issue: &Value| json!({ "number": issue["number"], "title": issue["title"], "body": issue["body"] });
            let closed = |pull: &PullRequest| {
                Vec::from_iter(
                    project.issues.iter().filter(|(issue, _)| pull.closes(**issue)).map(|(_, issue)| text(issue)),
                )
            };
            let as_pull = project.pulls.get(&number).map(
                |pull| json!({ "__typename": "PullRequest", "closingIssuesReferences": { "nodes": closed(pull) } }),
            );
            let as_issue = project.issues.get(&number).map(|issue| with(text(issue), json!({ "__typename": "Issue" })));
            json!({ "issueOrPullRequest": as_issue.or(as_pull) })
        }
    }
}

pub fn with(mut object: Value, more: Value) -> Value {
    more.as_object().into_iter().flatten().for_each(|(name, value)| object[name] = value.clone());
    object
}

fn landing(pull: &PullRequest) -> Value {
    let commits: Value = pull.subjects.iter().map(|subject| json!({ "commit": { "message": subject } })).collect();
    let (commit, at) = pull.merge_commit.as_ref().map(|commit| (json!({ "oid": commit }), pull.ended_at)).unzip();
    json!({ "viewerDidAuthor": pull.author == APP_LOGIN, "mergedAt": at, "mergeCommit": commit, "commits": { "nodes": commits } })
}

fn aftermath(project: &Project, issue: i64, pull: Option<&PullRequest>) -> Value {
    let placed = |pull: &PullRequest, more| {
        let id = if pull.elsewhere.is_some() { "R_elsewhere" } else { "R_here" };
        with(with(landing(pull), json!({ "repository": { "id": id } })), more)
    };
    let turns = project.timeline.iter().filter(|turn| turn.issue == issue).map(|turn| {
        let closer = turn.by_pull.map(|number| placed(&project.pulls[&number], json!({ "__typename": "PullRequest" })));
        match turn.is_closed {
            true => json!({ "__typename": "ClosedEvent", "createdAt": turn.at, "closer": closer }),
            false => json!({ "__typename": "ReopenedEvent", "createdAt": turn.at }),
        }
    });
    let linked = links(project, issue, |pull| placed(pull, json!({ "baseRefName": pull.base })));
    let issue =
        json!({ "timelineItems": { "nodes": turns.collect::<Value>() }, "closedByPullRequestsReferences": linked });
    let mut found = json!({ "id": "R_here", "defaultBranchRef": { "name": project.default_branch }, "issue": issue });
    if let Some(pull) = pull {
        let reaction = |(by, content): &(&str, &str)| json!({ "content": content, "createdAt": pull.ended_at, "user": { "login": by } });
        found["pullRequest"] = with(
            landing(pull),
            json!({ "reactions": { "nodes": pull.reactions.iter().map(reaction).collect::<Value>() } }),
        );
    }
    found
}

fn past_pulls(project: &Project, after: usize) -> Value {
    let ended: Vec<_> = project.pulls.values().rev().filter(|pull| pull.closed).skip(after).collect();
    let node = |pull: &&PullRequest| {
        let author = json!({ "__typename": if pull.author.ends_with("[bot]") { "Bot" } else { "User" } });
        let names = json!({ "number": pull.number, "title": pull.title, "baseRefName": pull.base, "headRefOid": pull.head, "author": author });
        with(with(landing(pull), names), json!({ "createdAt": pull.ended_at, "closedAt": pull.ended_at }))
    };
    let page = json!({ "hasNextPage": ended.len() > PULLS_A_PAGE, "endCursor": (after + PULLS_A_PAGE).to_string() });
    json!({ "pullRequests": { "pageInfo": page, "nodes": ended.iter().take(PULLS_A_PAGE).map(node).collect::<Value>() } })
}
