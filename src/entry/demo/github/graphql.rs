//! The few GraphQL operations that agent-fix uses, told apart by name. Tests hold the answers against GitHub's schema.

use std::sync::Arc;

use axum::{Json, extract::State, http::HeaderMap};
use serde_json::{Value, json};

use super::{
    APP_LOGIN, Elsewhere, Hub, Project, PullRequest, activity, ci, past,
    rest::{Answer, ok},
    world::access,
};

const THREADS_A_PAGE: usize = 50;
const LINKS: &str = "closedByPullRequestsReferences";

fn error(kind: &str, message: &str) -> Answer {
    ok(json!({ "errors": [{ "type": kind, "message": message }] }))
}

pub async fn answer(State(hub): State<Arc<Hub>>, headers: HeaderMap, Json(request): Json<Value>) -> Answer {
    let (variables, document) = (&request["variables"], request["query"].as_str().unwrap_or_default());
    let text = |name: &str| variables[name].as_str().unwrap_or_default();
    let (name, number) = match text("pull").rsplit_once('#') {
        Some((repository, number)) => (repository.to_owned(), number.parse().unwrap_or(0)),
        None => (format!("{}/{}", text("owner"), text("name")), variables["pull"].as_i64().unwrap_or(0)),
    };
    let repository = hub.world().find(&name).map(|project| project.name.clone()).unwrap_or(name);
    match hub.authorize(
        &headers,
        &repository,
        "pull_requests",
        if document.starts_with("mutation") { "write" } else { "read" },
    ) {
        Err(refusal) if refusal.0 == 401 => return Err(refusal),
        Err(_) => return error("NOT_FOUND", "Could not resolve to a Repository"),
        Ok(()) => {}
    }
    if let Some(error) = hub.world().graphql_errors.pop_front() {
        return ok(json!({ "errors": [error] }));
    }
    let pull = hub.world().project(&repository).pulls.get(&number).cloned();
    let data = match (document.split([' ', '(']).nth(1), pull) {
        (Some("Standing"), pull) => {
            let issue = issue(hub.world().project(&repository), variables["issue"].as_i64().unwrap_or(0), hub.url());
            let mut found = json!({ "issue": issue });
            if let Some(pull) = pull {
                found["pullRequest"] = standing(&hub, &repository, &pull).await;
            }
            json!({ "repository": found })
        }
        (Some(name @ ("Aftermath" | "PastPulls" | "IssueBehind")), pull) => {
            json!({ "repository": past::answer(name, hub.world().project(&repository), variables, pull.as_ref()) })
        }
        (Some("Activity"), _) => {
            json!({ "repository": { "issueOrPullRequest": activity::answer(hub.world().project(&repository), variables) } })
        }
        (Some("Threads"), Some(pull)) => {
            json!({ "repository": { "pullRequest": threads(&pull, text("after").parse().unwrap_or(0)) } })
        }
        (Some("MarkReady"), Some(_)) => {
            hub.world().project(&repository).pull(number).draft = false;
            ci::trigger(&hub, &repository, number, "ready_for_review");
            json!({ "markPullRequestReadyForReview": { "clientMutationId": null } })
        }
        (Some("MarkDraft"), Some(_)) if hub.world().project(&repository).allows_drafts => {
            hub.world().project(&repository).pull(number).draft = true;
            json!({ "convertPullRequestToDraft": { "clientMutationId": null } })
        }
        _ => return error("UNPROCESSABLE", "That cannot be done here"),
    };
    let links = data["repository"]["issue"][LINKS]["nodes"].as_array().into_iter().flatten();
    let withheld = links.enumerate().filter(|(_, link)| link.is_null()).map(|(place, _)| {
        let path = json!(["repository", "issue", LINKS, "nodes", place]);
        json!({ "type": "FORBIDDEN", "path": path, "message": "Resource not accessible by integration" })
    });
    match withheld.collect::<Vec<_>>() {
        errors if errors.is_empty() => ok(json!({ "data": data })),
        errors => ok(json!({ "data": data, "errors": errors })),
    }
}

/// The pull requests that would close an issue, or did. One that the token may not see is null.
pub fn links(project: &Project, issue: i64, node: impl Fn(&PullRequest) -> Value) -> Value {
    let pulls = project.pulls.values().filter(|pull| pull.closes(issue));
    json!({ "nodes": pulls.map(|pull| (pull.elsewhere != Some(Elsewhere::Private)).then(|| node(pull))).collect::<Value>() })
}

fn fate(pull: &PullRequest) -> (&'static str, Option<Value>) {
    match &pull.merge_commit {
        Some(commit) => ("MERGED", Some(json!({ "oid": commit }))),
        None => (if pull.closed { "CLOSED" } else { "OPEN" }, None),
    }
}

fn issue(project: &Project, number: i64, url: &str) -> Option<Value> {
    let issue = project.issues.get(&number)?;
    let closers = links(project, number, |pull| {
        let ((state, commit), url) = (fate(pull), &project.pull_json(pull.number, url)["html_url"]);
        json!({ "number": pull.number, "url": url, "state": state, "viewerDidAuthor": pull.author == APP_LOGIN, "mergeCommit": commit })
    });
    Some(json!({
        "closed": issue["state"] == "closed",
        "labels": { "nodes": issue["labels"] },
        "closedByPullRequestsReferences": closers,
    }))
}

async fn standing(hub: &Hub, repository: &str, pull: &PullRequest) -> Value {
    let base = hub.git(repository, &["rev-parse", &format!("refs/heads/{}", pull.base)]).await.unwrap_or_default();
    let pair = (pull.head.clone(), base);
    let was_tried =
        std::mem::replace(&mut hub.world().project(repository).pull(pull.number).tried, pair.clone()) == pair;
    let mergeable = match was_tried {
        false => "UNKNOWN",
        true if hub.conflicts(repository, pull).await => "CONFLICTING",
        true => "MERGEABLE",
    };
    let is_writers = |review: &&Value| {
        access(review["user"]["login"].as_str().unwrap_or_default()).is_some_and(|(level, _)| level == "write")
    };
    let opinion = pull.reviews.iter().filter(is_writers).rfind(|review| review["state"] != "COMMENTED");
    let (state, commit) = fate(pull);
    json!({
        "id": format!("{repository}#{}", pull.number),
        "state": state,
        "isDraft": pull.draft,
        "body": pull.body,
        "headRefOid": pull.stale_head.as_ref().unwrap_or(&pull.head),
        "headRef": { "target": { "__typename": "Commit", "oid": pull.head } },
        "baseRefName": pull.base,
        "mergeable": mergeable,
        "isInMergeQueue": pull.is_queued,
        "mergeCommit": commit,
        "latestOpinionatedReviews": { "nodes": opinion.map(|review| json!({ "state": review["state"] })).as_slice() },
    })
}

fn threads(pull: &PullRequest, after: usize) -> Value {
    let firsts = pull.line_comments.iter().filter(|comment| comment["in_reply_to_id"].is_null());
    let ids: Vec<_> = firsts.filter_map(|comment| comment["id"].as_i64()).skip(after).collect();
    let thread = |id: &i64| {
        let posts =
            pull.line_comments.iter().filter(|comment| comment["id"] == *id || comment["in_reply_to_id"] == *id);
        let posts = posts.filter_map(|comment| comment["id"].as_i64());
        let posts =
            posts.map(|id| json!({ "fullDatabaseId": id.to_string(), "isMinimized": pull.minimized.contains(&id) }));
        json!({ "isResolved": pull.resolved_threads.contains(id), "comments": { "nodes": posts.collect::<Value>() } })
    };
    let page = json!({ "hasNextPage": ids.len() > THREADS_A_PAGE, "endCursor": (after + THREADS_A_PAGE).to_string() });
    json!({ "reviewThreads": { "pageInfo": page, "nodes": ids.iter().take(THREADS_A_PAGE).map(thread).collect::<Value>() } })
}
