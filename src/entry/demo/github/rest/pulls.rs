use std::sync::Arc;

use axum::{
    Router,
    routing::{get, patch, post},
};
use serde_json::Value;

use super::{Answer, Call, Hub, Refusal, created, invalid, not_found, ok, refuse};
use crate::entry::demo::github::{APP_LOGIN, PullRequest, ci};

pub fn routes() -> Router<Arc<Hub>> {
    Router::new()
        .route("/pulls", get(list).post(create))
        .route("/pulls/{target}", patch(edit))
        .route("/pulls/{target}/reviews", get(async |call: Call| ok(pull(&call)?.reviews.into())).post(review))
        .route("/pulls/{target}/comments", get(async |call: Call| ok(pull(&call)?.line_comments.into())))
        .route("/pulls/{target}/comments/{thread}/replies", post(reply))
}

fn pull(call: &Call) -> Result<PullRequest, Refusal> {
    call.with(|project| project.pulls.get(&call.number()).cloned()).ok_or(not_found())
}

async fn list(call: Call) -> Answer {
    // GitHub ignores a `head` that names no owner.
    let branch = call.query.get("head").and_then(|head| head.split_once(':')).map(|(_, branch)| branch);
    let state = call.query.get("state").map_or("open", String::as_str);
    call.with(|project| {
        let pulls = project.pulls.values().rev().filter(|pull| branch.is_none_or(|branch| pull.branch == branch));
        let pulls = pulls.map(|pull| project.pull_json(pull.number, call.hub.url()));
        ok(pulls.filter(|pull| state == "all" || pull["state"] == state).collect())
    })
}

async fn create(call: Call) -> Answer {
    let (title, branch, base) = (call.field("title")?, call.field("head")?, call.field("base")?);
    let head = call
        .git(&["rev-parse", "--verify", &format!("refs/heads/{branch}")])
        .await
        .ok_or(invalid("head is invalid"))?;
    let ahead = call
        .git(&["rev-list", "--count", &head, &format!("^refs/heads/{base}")])
        .await
        .ok_or(invalid("base is invalid"))?;
    let draft = call.body["draft"] == true;
    let number = call.with(|project| match () {
        () if ahead == "0" => Err(invalid(&format!("No commits between {base} and {branch}"))),
        () if title.chars().count() > 256 => Err(invalid("title is too long (maximum is 256 characters)")),
        () if draft && !project.allows_drafts => {
            Err(invalid("Draft pull requests are not supported in this repository."))
        }
        () if project.pulls.values().any(|pull| pull.branch == branch && !pull.closed) => {
            Err(invalid(&format!("A pull request already exists for {branch}.")))
        }
        () => {
            let (number, body) = (project.next_number(), call.body["body"].as_str().unwrap_or_default().into());
            let (author, title, branch, base) = (APP_LOGIN.into(), title.into(), branch.into(), base.into());
            project.pulls.insert(
                number,
                PullRequest { number, author, title, body, branch, head, base, draft, ..PullRequest::default() },
            );
            Ok(number)
        }
    })?;
    ci::trigger(&call.hub, &call.repository, number, "opened");
    created(call.with(|project| project.pull_json(number, call.hub.url())))
}

async fn edit(call: Call) -> Answer {
    let (number, body) = (pull(&call)?.number, call.field("body")?);
    call.with(|project| {
        project.pull(number).body = body.into();
        ok(project.pull_json(number, call.hub.url()))
    })
}

async fn review(call: Call) -> Answer {
    let pull = pull(&call)?;
    let state = match call.body["event"].as_str() {
        None => "PENDING",
        Some("COMMENT") => "COMMENTED",
        Some("APPROVE") => return Err(refuse(422, "Can not approve your own pull request")),
        Some(_) => return Err(refuse(422, "Can not request changes on your own pull request")),
    };
    let commit = call.body["commit_id"].as_str().unwrap_or(&pull.head);
    let is_part = call.git(&["merge-base", "--is-ancestor", commit, &pull.head]).await;
    is_part.ok_or(refuse(422, "The commit is not part of the pull request"))?;
    let lines = call.body["comments"].as_array().cloned().unwrap_or_default();
    for line in &lines {
        let range = format!("refs/heads/{}...{commit}", pull.base);
        let diff =
            call.git(&["diff", &range, "--", line["path"].as_str().unwrap_or_default()]).await.unwrap_or_default();
        shows(&diff, line).then_some(()).ok_or(refuse(422, "Line could not be resolved"))?;
    }
    call.with(|project| ok(project.add_review(pull.number, APP_LOGIN, state, call.field("body")?, &lines)))
}

/// Whether a comment's line lies in one of the diff's hunks.
fn shows(diff: &str, comment: &Value) -> bool {
    let (side, line) = (if comment["side"] == "LEFT" { 1 } else { 2 }, comment["line"].as_u64().unwrap_or(0));
    diff.lines().filter(|line| line.starts_with("@@ ")).filter_map(|header| header.split(' ').nth(side)).any(|range| {
        let mut numbers = range[1..].split(',').filter_map(|number| number.parse::<u64>().ok());
        numbers.next().is_some_and(|first| (first..first + numbers.next().unwrap_or(1)).contains(&line))
    })
}

async fn reply(call: Call) -> Answer {
    let (number, body) = (pull(&call)?.number, call.field("body")?);
    created(call.with(|project| project.add_reply(number, call.thread, APP_LOGIN, body)).ok_or(not_found())?)
}
