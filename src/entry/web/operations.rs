//! `POST /api/operations`: the command line's operations, for operators.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    Extension, Json,
    body::{Body, Bytes},
    extract::State,
    response::IntoResponse,
};
use futures_util::stream;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{sync::mpsc, time::timeout};

use super::{
    access::Viewer,
    site::{Answer, Refusal, Site},
};
use crate::{
    base::sentence,
    workflows::eval::{Lab, Operation},
};

/// Proxies close a connection that stays silent.
const HEARTBEAT: Duration = Duration::from_secs(15);

/// One line of an operation's answer. Empty lines between them mean nothing.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "OperationLine")]
pub enum Line {
    Progress(String),
    Result(Value),
    Error(String),
}

/// Runs an experiment, a gate or a release for the command line, whose format this is. It may change in any release.
#[derive(JsonSchema)]
pub struct AnyOperation {}

/// When its caller goes away, the attempts under way finish and are kept, so asking again goes on from there.
pub async fn operate(
    State(site): State<Arc<Site>>,
    Extension(viewer): Extension<Viewer>,
    body: Bytes,
) -> Answer<impl IntoResponse> {
    viewer.must_operate()?;
    let Json(operation) = Json::<Operation>::from_bytes(&body).map_err(|error| Refusal::bad(error.body_text()))?;
    let (sender, lines) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        let progress = |line| drop(sender.send(Line::Progress(line)));
        let is_abandoned = &|| sender.is_closed();
        let lab =
            Lab { settings: &site.settings, store: &site.store, progress: &progress, is_abandoned, has_workers: true };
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
    Ok(([("content-type", "application/jsonl"), ("x-accel-buffering", "no")], Body::from_stream(lines)))
}
