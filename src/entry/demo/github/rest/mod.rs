//! The part of the REST API that agent-fix uses.

mod checks;
mod conditions;
pub mod diagnosis;
mod git_data;
mod installations;
mod issues;
mod pages;
mod pulls;

use std::{collections::HashMap, sync::Arc};

use axum::{
    Json, Router,
    body::to_bytes,
    extract::{FromRequest, FromRequestParts, Path, Query, Request, State},
    http::{Method, StatusCode},
    routing::{get, post},
};
use serde_json::{Value, json};

pub use self::{conditions::tag, pages::cut};
use super::{Hub, Project, auth, graphql, webhooks, world};
use crate::adapters::git::{ask, git};

const MAX_BODY_CHARS: usize = 65_536;

type Parameters = HashMap<String, String>;
pub type Refusal = (StatusCode, Json<Value>);
pub type Answer = Result<(StatusCode, Json<Value>), Refusal>;

pub fn refuse(status: u16, message: &str) -> Refusal {
    let body = json!({ "message": message, "documentation_url": "https://docs.github.com/rest" });
    (StatusCode::from_u16(status).expect("a valid status"), Json(body))
}

fn not_found() -> Refusal {
    refuse(404, "Not Found")
}

fn invalid(message: &str) -> Refusal {
    let (status, Json(mut body)) = refuse(422, "Validation Failed");
    body["errors"] = json!([{ "code": "custom", "message": message }]);
    (status, Json(body))
}

pub fn ok(value: Value) -> Answer {
    Ok((StatusCode::OK, Json(value)))
}

fn created(value: Value) -> Answer {
    Ok((StatusCode::CREATED, Json(value)))
}

pub fn routes() -> Router<Arc<Hub>> {
    let in_repository = Router::new()
        .route("/", get(async |call: Call| ok(call.with(|project| project.json(call.hub.url())))))
        .route("/installation", get(auth::installation))
        .route("/collaborators/{target}/permission", get(permission))
        .merge(issues::routes())
        .merge(pulls::routes())
        .merge(checks::routes())
        .merge(git_data::routes());
    let attachment = async |State(hub): State<Arc<Hub>>, Path(name): Path<String>| {
        hub.world().attachments.get(&name).cloned().ok_or(StatusCode::NOT_FOUND)
    };
    Router::new()
        .route("/app", get(auth::identity))
        .route("/app/installations/{installation}/access_tokens", post(auth::create_token))
        .route("/app/hook/deliveries", get(webhooks::list))
        .route("/app/hook/deliveries/{id}", get(webhooks::get))
        .merge(installations::routes())
        .merge(diagnosis::routes())
        .route("/graphql", post(graphql::answer))
        .route("/user-attachments/{name}", get(attachment))
        .nest("/repos/{owner}/{name}", in_repository)
        .fallback(async || not_found())
}

/// An authorized request about one repository.
struct Call {
    hub: Arc<Hub>,
    repository: String,
    /// The number, login, branch or commit in its path, and the id of a thread.
    target: String,
    thread: i64,
    query: Parameters,
    wants_html: bool,
    body: Value,
}

impl FromRequest<Arc<Hub>> for Call {
    type Rejection = Refusal;

    async fn from_request(request: Request, hub: &Arc<Hub>) -> Result<Self, Refusal> {
        let (mut head, body) = request.into_parts();
        let Path(mut path) =
            Path::<HashMap<String, String>>::from_request_parts(&mut head, hub).await.map_err(|_| not_found())?;
        let repository = format!("{}/{}", path["owner"], path["name"]);
        let permission = match head.uri.path().split('/').collect::<Vec<_>>()[..] {
            [_, "issues" | "labels", ..] => "issues",
            [_, "pulls", ..] => "pull_requests",
            [_, "git" | "branches", ..] => "contents",
            [_, "actions", ..] => "actions",
            [.., "check-runs"] => "checks",
            [.., "status"] => "statuses",
            _ => "metadata",
        };
        hub.authorize(
            &head.headers,
            &repository,
            permission,
            if head.method == Method::GET { "read" } else { "write" },
        )?;
        let body: Value =
            serde_json::from_slice(&to_bytes(body, usize::MAX).await.unwrap_or_default()).unwrap_or_default();
        let is_too_long = |text: &Value| text.as_str().is_some_and(|text| text.chars().count() > MAX_BODY_CHARS);
        if is_too_long(&body["body"]) || is_too_long(&body["output"]["summary"]) {
            return Err(invalid("Body is too long (maximum is 65536 characters)"));
        }
        Ok(Self {
            hub: hub.clone(),
            repository,
            target: path.remove("target").unwrap_or_default(),
            thread: path.get("thread").and_then(|id| id.parse().ok()).unwrap_or(0),
            query: Query::try_from_uri(&head.uri).map(|Query(query)| query).unwrap_or_default(),
            wants_html: head.headers.get("accept").is_some_and(|kind| kind == "application/vnd.github.full+json"),
            body,
        })
    }
}

impl Call {
    fn with<T>(&self, action: impl FnOnce(&mut Project) -> T) -> T {
        action(self.hub.world().project(&self.repository))
    }

    fn number(&self) -> i64 {
        self.target.parse().unwrap_or(0)
    }

    fn field(&self, name: &str) -> Result<&str, Refusal> {
        self.body[name].as_str().ok_or_else(|| invalid(&format!("\"{name}\" wasn't supplied.")))
    }

    async fn git(&self, arguments: &[&str]) -> Option<String> {
        ask(git(self.hub.git_dir(&self.repository)).args(arguments), b"").await.ok()
    }
}

async fn permission(call: Call) -> Answer {
    let (permission, role) = world::access(&call.target).ok_or(not_found())?;
    ok(json!({ "permission": permission, "role_name": role, "user": world::user(&call.target) }))
}
