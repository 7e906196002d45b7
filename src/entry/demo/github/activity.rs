//! The GraphQL query about what people have lately done.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Project, past::with};

const ITEMS_A_PAGE: usize = 100;
const REVISIONS_SHOWN: usize = 20;

/// As GraphQL names a user.
pub fn actor(user: &Value) -> Option<Value> {
    Some(json!({ "__typename": user["type"], "login": user["login"].as_str()?.trim_end_matches("[bot]") }))
}

/// `edit` is the latest.
fn words(post: &Value, edit: Option<&Value>) -> Value {
    let (edit, body) = (edit.unwrap_or_default(), post["body"].as_str().unwrap_or_default());
    json!({ "body": body, "lastEditedAt": edit["editedAt"], "author": actor(&post["user"]), "editor": edit["editor"] })
}

fn post(project: &Project, post: &Value) -> Value {
    let edit = project.revisions.get(&post["id"].as_i64().unwrap_or(0)).and_then(|revisions| revisions.last());
    with(words(post, edit), json!({ "fullDatabaseId": post["id"].to_string() }))
}

pub fn answer(project: &Project, variables: &Value) -> Option<Value> {
    let number = variables["number"].as_i64()?;
    let (topic, revisions) = (project.topic(number)?, project.revisions.get(&number).map_or(&[][..], |all| all));
    let comments = project.comments.iter().filter(|(on, _)| *on == number).map(|(_, comment)| {
        with(post(project, comment), json!({ "__typename": "IssueComment", "createdAt": comment["created_at"] }))
    });
    let events = project.events.iter().filter(|(on, _)| *on == number).map(|(_, event)| event.clone());
    let time = |value: &Value| value.as_str()?.parse::<Timestamp>().ok();
    let mut items: Vec<_> =
        events.chain(comments).filter(|item| time(&item["createdAt"]) > time(&variables["since"])).collect();
    items.sort_by_key(|item| time(&item["createdAt"]));
    let start = variables["after"].as_str().and_then(|after| after.parse().ok()).unwrap_or(0);
    let end = items.len().min(start + ITEMS_A_PAGE);
    let page = json!({ "hasNextPage": end < items.len(), "endCursor": end.to_string() });
    let common = json!({ "title": topic["title"], "timelineItems": { "pageInfo": page, "nodes": items[start..end] } });

    let own = match project.pulls.get(&number) {
        None => {
            let newest: Vec<_> = revisions.iter().rev().take(REVISIONS_SHOWN).collect();
            let history = json!({ "totalCount": revisions.len(), "nodes": newest });
            json!({ "__typename": "Issue", "includesCreatedEdit": !revisions.is_empty(), "userContentEdits": history })
        }
        Some(pull) => {
            let review = |review: &Value| {
                let lines = pull.line_comments.iter().filter(|line| line["pull_request_review_id"] == review["id"]);
                let lines: Value = lines.take(ITEMS_A_PAGE).map(|line| post(project, line)).collect();
                let (at, state) = (&review["submitted_at"], &review["state"]);
                with(
                    post(project, review),
                    json!({ "submittedAt": at, "state": state, "comments": { "nodes": lines } }),
                )
            };
            json!({ "__typename": "PullRequest", "reviews": { "nodes": pull.reviews.iter().map(review).collect::<Value>() } })
        }
    };
    Some(with(with(words(&topic, revisions.last()), common), own))
}
