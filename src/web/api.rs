//! `/api/`: the command line's operations, for whoever holds the token.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    Json, Router,
    body::Body,
    extract::{Request, State},
    http::StatusCode,
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::post,
};
use futures_util::stream;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{sync::mpsc, time::timeout};

use crate::{
    base::{digest, sentence},
    config::Settings,
    eval::{Lab, Operation},
    store::Store,
};

/// Proxies close a connection that stays silent.
const HEARTBEAT: Duration = Duration::from_secs(15);

/// One line of an operation's answer. Empty lines between them mean nothing.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    Progress(String),
    Result(Value),
    Error(String),
}

struct Server {
    settings: Settings,
    store: Store,
}

type Shared = Arc<Server>;

pub fn routes(settings: Settings, store: Store) -> Router {
    let shared = Arc::new(Server { settings, store });
    let routes = Router::new().route("/operations", post(operate)).fallback(async || StatusCode::NOT_FOUND);
    routes.layer(middleware::from_fn_with_state(shared.clone(), authorize)).with_state(shared)
}

/// Hashes are compared, so the time that it takes says nothing of the token.
async fn authorize(State(shared): State<Shared>, request: Request, next: Next) -> Response {
    let given = request.headers().get("authorization").and_then(|header| header.to_str().ok()?.strip_prefix("Bearer "));
    let own = shared.settings.api_token.as_ref().map(ExposeSecret::expose_secret).filter(|token| !token.is_empty());
    match given.zip(own).is_some_and(|(given, own)| digest([given]) == digest([own])) {
        true => next.run(request).await,
        false => (StatusCode::UNAUTHORIZED, [("www-authenticate", "Bearer")]).into_response(),
    }
}

/// When its caller goes away, the attempts under way finish and are kept, so asking again goes on from there.
async fn operate(State(shared): State<Shared>, Json(operation): Json<Operation>) -> impl IntoResponse {
    let (sender, lines) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        let progress = |line| drop(sender.send(Line::Progress(line)));
        let is_abandoned = &|| sender.is_closed();
        let lab = Lab {
            settings: &shared.settings,
            store: &shared.store,
            progress: &progress,
            is_abandoned,
            has_workers: true,
        };
        let result = async {
            lab.check_models(&operation).await?;
            lab.perform(&operation).await
        };
        sender.send(result.await.map_or_else(|error| Line::Error(sentence(&error)), Line::Result)).ok();
    });
    let lines = stream::unfold(lines, |mut lines| async {
        let line = match timeout(HEARTBEAT, lines.recv()).await {
            Ok(line) => json!(line?).to_string(),
            Err(_) => String::new(),
        };
        Some((Ok::<_, Infallible>(line + "\n"), lines))
    });
    ([("content-type", "application/jsonl"), ("x-accel-buffering", "no")], Body::from_stream(lines))
}
