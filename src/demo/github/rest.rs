//! The part of the REST API that agent-fix uses.

use std::{collections::HashMap, sync::Arc};

use axum::{
    Json, Router,
    body::{Body, to_bytes},
    extract::{FromRequest, FromRequestParts, Path, Query, Request, State},
    http::{Method, StatusCode},
    middleware::{self, Next},
    response::Response,
    routing::{get, patch, post},
};
use serde_json::{Value, json};

use super::{
    APP_ID, APP_LOGIN, Hub, auth, ci,
    world::{self, Exchange, Project, PullRequest},
};
use crate::git::{ask, git};

const MAX_BODY_CHARS: usize = 65_536;

pub type Refusal = (StatusCode, Json<Value>);
pub type Answer = Result<(StatusCode, Json<Value>), Refusal>;

pub fn refuse(status: u16, message: &str) -> Refusal {
    (
        StatusCode::from_u16(status).expect("a valid status"),
        Json(json!({ "message": message, "documentation_url": "https://docs.github.com/rest" })),
    )
}

fn invalid(message: &str) -> Refusal {
    let (status, Json(mut body)) = refuse(422, "Validation Failed");
    body["errors"] = json!([{ "code": "custom", "message": message }]);
    (status, Json(body))
}

fn ok(value: Value) -> Answer {
    Ok((StatusCode::OK, Json(value)))
}

fn created(value: Value) -> Answer {
    Ok((StatusCode::CREATED, Json(value)))
}

pub fn routes(hub: &Arc<Hub>) -> Router<Arc<Hub>> {
    let in_repository = Router::new()
        .route("/", get(async |call: Call| ok(call.with(|project| project.json(call.hub.url())))))
        .route("/collaborators/{target}/permission", get(permission))
        .route("/issues/{target}/comments", get(list_comments).post(create_comment))
        .route("/issues/comments/{target}", patch(edit_comment))
        .route("/pulls", get(list_pulls).post(create_pull))
        .route(
            "/pulls/{target}",
            get(async |call: Call| call.with_pull(|project, pull| ok(project.pull_json(&pull, call.hub.url())))),
        )
        .route(
            "/pulls/{target}/reviews",
            get(async |call: Call| call.with_pull(|_, pull| ok(call.page(pull.reviews)))).post(create_review),
        )
        .route("/commits/{target}/check-runs", get(list_check_runs))
        .route("/commits/{target}/status", get(combined_status))
        .route("/check-runs", post(create_check_run));
    Router::new()
        .route("/app", get(auth::identity))
        .route("/app/installations/{installation}/access_tokens", post(auth::create_token))
        .nest("/repos/{owner}/{name}", in_repository)
        .fallback(async || refuse(404, "Not Found"))
        .layer(middleware::from_fn_with_state(hub.clone(), record))
}

async fn record(State(hub): State<Arc<Hub>>, request: Request, next: Next) -> Response {
    let bytes = async |body| to_bytes(body, usize::MAX).await.unwrap_or_default();
    let (head, body) = request.into_parts();
    let (method, uri, sent) = (head.method.to_string(), head.uri.to_string(), bytes(body).await);
    let (head, body) = next.run(Request::from_parts(head, Body::from(sent.clone()))).await.into_parts();
    let answered = bytes(body).await;
    let [request, response] = [&sent, &answered].map(|json| serde_json::from_slice(json).unwrap_or_default());
    hub.world().traffic.push(Exchange { method, uri, request, status: head.status.as_u16(), response });
    Response::from_parts(head, answered.into())
}

/// An authorized request about one repository.
struct Call {
    hub: Arc<Hub>,
    repository: String,
    /// The number, login or commit in its path.
    target: String,
    query: HashMap<String, String>,
    body: Value,
}

impl FromRequest<Arc<Hub>> for Call {
    type Rejection = Refusal;

    async fn from_request(request: Request, hub: &Arc<Hub>) -> Result<Self, Refusal> {
        let (mut head, body) = request.into_parts();
        let Path(mut path) = Path::<HashMap<String, String>>::from_request_parts(&mut head, hub)
            .await
            .map_err(|_| refuse(404, "Not Found"))?;
        let repository = format!("{}/{}", path["owner"], path["name"]);
        let permission = match head.uri.path().split('/').collect::<Vec<_>>()[..] {
            [_, "issues", ..] => "issues",
            [_, "pulls", ..] => "pull_requests",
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
        if [&body["body"], &body["output"]["summary"]]
            .iter()
            .filter_map(|text| text.as_str())
            .any(|text| text.chars().count() > MAX_BODY_CHARS)
        {
            return Err(invalid("Body is too long (maximum is 65536 characters)"));
        }
        let Query(query) = Query::try_from_uri(&head.uri).unwrap_or_default();
        Ok(Self { hub: hub.clone(), repository, target: path.remove("target").unwrap_or_default(), query, body })
    }
}

impl Call {
    fn with<T>(&self, action: impl FnOnce(&mut Project) -> T) -> T {
        action(self.hub.world().project(&self.repository))
    }

    fn with_pull(&self, action: impl FnOnce(&mut Project, PullRequest) -> Answer) -> Answer {
        self.with(|project| {
            project
                .pulls
                .get(&self.number())
                .cloned()
                .map_or(Err(refuse(404, "Not Found")), |pull| action(project, pull))
        })
    }

    fn number(&self) -> i64 {
        self.target.parse().unwrap_or(0)
    }

    fn field(&self, name: &str) -> Result<&str, Refusal> {
        self.body[name].as_str().ok_or_else(|| invalid(&format!("\"{name}\" wasn't supplied.")))
    }

    fn page(&self, items: impl IntoIterator<Item = Value>) -> Value {
        let number =
            |name: &str, usual: usize| self.query.get(name).and_then(|text| text.parse().ok()).unwrap_or(usual);
        let size = number("per_page", 30).min(100);
        items.into_iter().skip(number("page", 1).saturating_sub(1) * size).take(size).collect()
    }

    async fn git(&self, arguments: &[&str]) -> Option<String> {
        ask(git(self.hub.git_dir(&self.repository)).args(arguments), b"").await.ok()
    }
}

async fn permission(call: Call) -> Answer {
    let (permission, role) = world::access(&call.target).ok_or(refuse(404, "Not Found"))?;
    ok(json!({ "permission": permission, "role_name": role, "user": world::user(&call.target) }))
}

async fn list_comments(call: Call) -> Answer {
    call.with(|project| {
        ok(call.page(
            project.comments.iter().filter(|(issue, _)| *issue == call.number()).map(|(_, comment)| comment.clone()),
        ))
    })
}

async fn create_comment(call: Call) -> Answer {
    call.with(|project| {
        match project.issues.contains_key(&call.number()) || project.pulls.contains_key(&call.number()) {
            true => created(project.add_comment(call.number(), APP_LOGIN, call.field("body")?)),
            false => Err(refuse(404, "Not Found")),
        }
    })
}

async fn edit_comment(call: Call) -> Answer {
    call.with(|project| {
        let (_, comment) = project
            .comments
            .iter_mut()
            .find(|(_, comment)| comment["id"] == call.number())
            .ok_or(refuse(404, "Not Found"))?;
        comment["body"] = call.field("body")?.into();
        ok(comment.clone())
    })
}

async fn list_pulls(call: Call) -> Answer {
    // GitHub ignores a `head` that names no owner.
    let branch = call.query.get("head").and_then(|head| head.split_once(':')).map(|(_, branch)| branch);
    let state = call.query.get("state").map_or("open", String::as_str);
    call.with(|project| {
        let pulls = project.pulls.values().rev().filter(|pull| branch.is_none_or(|branch| pull.branch == branch));
        let pulls = pulls.map(|pull| project.pull_json(pull, call.hub.url()));
        ok(call.page(pulls.filter(|pull| state == "all" || pull["state"] == state)))
    })
}

async fn create_pull(call: Call) -> Answer {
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
    let answer = call.with(|project| match () {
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
            let (title, branch, head, base) = (title.into(), branch.into(), head.clone(), base.into());
            let pull = PullRequest { number, title, body, branch, head, base, draft, ..PullRequest::default() };
            let answer = project.pull_json(&pull, call.hub.url());
            project.pulls.insert(number, pull);
            created(answer)
        }
    })?;
    tokio::spawn(ci::run(call.hub, call.repository, head));
    Ok(answer)
}

async fn create_review(call: Call) -> Answer {
    call.with_pull(|project, mut pull| {
        let state = match call.body["event"].as_str() {
            None => "PENDING",
            Some("COMMENT") => "COMMENTED",
            // The App opened every pull request here.
            Some("APPROVE") => return Err(refuse(422, "Can not approve your own pull request")),
            Some(_) => return Err(refuse(422, "Can not request changes on your own pull request")),
        };
        if call.body["commit_id"].as_str().is_some_and(|commit| commit != pull.head) {
            return Err(refuse(422, "The commit is not part of the pull request"));
        }
        let review = json!({ "id": project.next_id(), "user": world::user(APP_LOGIN), "state": state, "commit_id": pull.head, "body": call.field("body")? });
        pull.reviews.push(review.clone());
        project.pulls.insert(pull.number, pull);
        ok(review)
    })
}

async fn list_check_runs(call: Call) -> Answer {
    let runs: Vec<_> =
        call.with(|project| project.check_runs.iter().filter(|run| run["head_sha"] == call.target).cloned().collect());
    ok(json!({ "total_count": runs.len(), "check_runs": call.page(runs) }))
}

async fn combined_status(call: Call) -> Answer {
    let statuses: Vec<_> = call.with(|project| {
        project.statuses.iter().filter(|(commit, _)| *commit == call.target).map(|(_, status)| status.clone()).collect()
    });
    let any = |state| statuses.iter().any(|status| status["state"] == state);
    let state = match () {
        () if any("failure") || any("error") => "failure",
        () if statuses.is_empty() || any("pending") => "pending",
        () => "success",
    };
    ok(json!({ "state": state, "total_count": statuses.len(), "statuses": call.page(statuses) }))
}

async fn create_check_run(call: Call) -> Answer {
    let (name, commit) = (call.field("name")?, call.field("head_sha")?);
    call.git(&["cat-file", "-e", &format!("{commit}^{{commit}}")])
        .await
        .ok_or(invalid(&format!("No commit found for SHA: {commit}")))?;
    let conclusion = if call.body["status"] == "completed" { Some(call.field("conclusion")?) } else { None };
    call.with(|project| {
        let mut run = ci::check_run(project.next_id(), APP_ID, name, commit, conclusion);
        run["output"] = call.body.get("output").cloned().unwrap_or(json!({}));
        project.check_runs.push(run.clone());
        created(run)
    })
}
