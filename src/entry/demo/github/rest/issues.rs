use std::sync::Arc;

use axum::{
    Router,
    routing::{get, patch, post},
};
use pulldown_cmark::{Event, Parser, Tag};
use serde_json::{Value, json};

use super::{Answer, Call, Hub, created, invalid, not_found, ok};
use crate::entry::demo::github::APP_LOGIN;

pub fn routes() -> Router<Arc<Hub>> {
    Router::new()
        .route("/issues", get(list))
        .route("/labels", post(create_label))
        .route("/issues/{target}", get(issue))
        .route("/issues/{target}/comments", get(list_comments).post(create_comment))
        .route("/issues/{target}/reactions", post(react))
        .route("/issues/comments/{target}", patch(edit_comment))
        .route("/issues/comments/{target}/reactions", post(react))
}

async fn create_label(call: Call) -> Answer {
    let name = call.field("name")?;
    if call.with(|project| project.labels.iter().any(|label| label.eq_ignore_ascii_case(name))) {
        let mut refusal = invalid("");
        refusal.1["errors"] = json!([{ "resource": "Label", "code": "already_exists", "field": "name" }]);
        return Err(refusal);
    }
    call.with(|project| project.labels.push(name.into()));
    created(json!({ "name": name }))
}

/// Of all that GitHub renders, only the images.
fn rendered(call: &Call, mut post: Value) -> Value {
    let images = Parser::new(post["body"].as_str().unwrap_or_default()).filter_map(|event| match event {
        Event::Start(Tag::Image { dest_url, .. }) => Some(format!(r#"<img src="{}">"#, dest_url.replace('&', "&amp;"))),
        _ => None,
    });
    if call.wants_html {
        post["body_html"] = images.collect::<String>().into();
    }
    post
}

/// Only by the time of their last change, newest first.
async fn list(call: Call) -> Answer {
    let asked = ["state", "sort", "direction"].map(|name| call.query.get(name).map(String::as_str));
    (asked == ["all", "updated", "desc"].map(Some)).then_some(()).ok_or(invalid("The stand-in has one order"))?;
    call.with(|project| {
        let mut updates: Vec<_> = project.updated.iter().map(|(number, at)| (*at, *number)).collect();
        updates.sort();
        ok(updates.iter().rev().map(|(at, number)| json!({ "number": number, "updated_at": at })).collect())
    })
}

async fn issue(call: Call) -> Answer {
    ok(rendered(&call, call.with(|project| project.topic(call.number())).ok_or(not_found())?))
}

async fn list_comments(call: Call) -> Answer {
    call.with(|project| {
        let comments = project.comments.iter().filter(|(issue, _)| *issue == call.number());
        ok(comments.map(|(_, comment)| rendered(&call, comment.clone())).collect())
    })
}

/// The App hears of its own comments too.
async fn create_comment(call: Call) -> Answer {
    call.with(|project| project.topic(call.number())).ok_or(not_found())?;
    created(call.hub.comment(&call.repository, call.number(), APP_LOGIN, call.field("body")?).await)
}

async fn edit_comment(call: Call) -> Answer {
    call.with(|project| {
        let (_, comment) =
            project.comments.iter_mut().find(|(_, comment)| comment["id"] == call.number()).ok_or(not_found())?;
        comment["body"] = call.field("body")?.into();
        ok(comment.clone())
    })
}

async fn react(call: Call) -> Answer {
    let reaction = json!({ "content": call.field("content")? });
    if call.with(|project| project.eyes.insert(call.number())) { created(reaction) } else { ok(reaction) }
}
