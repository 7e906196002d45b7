use std::sync::Arc;

use axum::{
    Router,
    response::IntoResponse,
    routing::{get, post},
};
use serde_json::{Value, json};

use super::{Answer, Call, Hub, Refusal, created, invalid, not_found, ok};
use crate::{
    base::random_id,
    entry::demo::github::{APP_ID, ci},
};

pub fn routes() -> Router<Arc<Hub>> {
    Router::new()
        .route("/commits/{target}/check-runs", get(list_check_runs))
        .route("/commits/{target}/status", get(combined_status))
        .route("/check-runs", post(create_check_run))
        .route("/actions/runs", get(list_workflow_runs))
        .route("/actions/jobs/{target}/logs", get(log))
        .route("/branches/{target}", get(branch))
        .route("/rules/branches/{target}", get(rules))
}

fn on_commit(field: &str, runs: &[Value], commit: Option<&String>) -> Answer {
    let runs: Vec<_> =
        runs.iter().filter(|run| commit.is_none_or(|commit| run["head_sha"] == *commit)).cloned().collect();
    ok(json!({ "total_count": runs.len(), field: runs }))
}

async fn list_check_runs(call: Call) -> Answer {
    call.with(|project| on_commit("check_runs", &project.check_runs, Some(&call.target)))
}

async fn list_workflow_runs(call: Call) -> Answer {
    call.with(|project| on_commit("workflow_runs", &project.workflow_runs, call.query.get("head_sha")))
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
    ok(json!({ "state": state, "total_count": statuses.len(), "statuses": statuses }))
}

async fn create_check_run(call: Call) -> Answer {
    let (name, commit) = (call.field("name")?, call.field("head_sha")?);
    let exists = call.git(&["cat-file", "-e", &format!("{commit}^{{commit}}")]).await;
    exists.ok_or(invalid(&format!("No commit found for SHA: {commit}")))?;
    let conclusion = if call.body["status"] == "completed" { Some(call.field("conclusion")?) } else { None };
    call.with(|project| {
        let mut run = ci::check_run(project.next_id(), APP_ID, name, commit, conclusion);
        run["output"] = call.body.get("output").cloned().unwrap_or(json!({}));
        project.check_runs.push(run.clone());
        created(run)
    })
}

async fn log(call: Call) -> Result<impl IntoResponse, Refusal> {
    let (log, name) = (call.with(|project| project.logs.get(&call.number()).cloned()).ok_or(not_found())?, random_id());
    let location = format!("{}/user-attachments/{name}", call.hub.url());
    call.hub.world().attachments.insert(name, log.into());
    Ok((axum::http::StatusCode::FOUND, [("location", location)]))
}

async fn branch(call: Call) -> Answer {
    call.git(&["rev-parse", "--verify", &format!("refs/heads/{}", call.target)]).await.ok_or(not_found())?;
    let [names, _] = call.with(|project| project.required_checks.clone());
    let checks: Value = names.iter().map(|name| json!({ "context": name, "app_id": null })).collect();
    ok(
        json!({ "name": call.target, "protection": { "required_status_checks": { "contexts": names, "checks": checks } } }),
    )
}

async fn rules(call: Call) -> Answer {
    let [_, names] = call.with(|project| project.required_checks.clone());
    let rule = |name| json!({ "type": "required_status_checks", "parameters": { "required_status_checks": [{ "context": name }] } });
    ok(names.iter().map(rule).collect())
}
