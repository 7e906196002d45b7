//! Blobs, trees, commits and references, made by real git.

use std::sync::Arc;

use axum::{
    Router,
    routing::{get, patch, post},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{Answer, Call, Hub, Refusal, created, invalid, not_found, ok, refuse};
use crate::{
    adapters::git::{ask, git},
    base::random_id,
    entry::demo::github::APP_LOGIN,
};

pub fn routes() -> Router<Arc<Hub>> {
    Router::new()
        .route("/git/blobs", post(create_blob))
        .route("/git/trees", post(create_tree))
        .route("/git/commits", post(create_commit))
        .route("/git/commits/{target}", get(commit))
        .route("/git/refs", post(create_reference))
        .route("/git/refs/{*target}", patch(update_reference))
        .route("/git/ref/{*target}", get(reference))
}

async fn store(call: &Call, content: &[u8]) -> Result<String, Refusal> {
    let stored = ask(git(call.hub.git_dir(&call.repository)).args(["hash-object", "-w", "--stdin"]), content).await;
    stored.map_err(|error| refuse(500, &error.to_string()))
}

async fn create_blob(call: Call) -> Answer {
    let content = match call.body["encoding"].as_str() {
        Some("base64") => {
            BASE64_STANDARD.decode(call.field("content")?).map_err(|_| invalid("content is not base64"))?
        }
        _ => call.field("content")?.into(),
    };
    created(json!({ "sha": store(&call, &content).await? }))
}

async fn create_tree(call: Call) -> Answer {
    let mut listing = String::new();
    for entry in call.body["tree"].as_array().ok_or(invalid("tree is missing"))? {
        let [path, mode] = ["path", "mode"].map(|field| entry[field].as_str().unwrap_or_default());
        if path.starts_with(".github/workflows/") {
            return Err(refuse(403, "Resource not accessible by integration"));
        }
        listing += &match (entry.get("sha"), entry["content"].as_str()) {
            (Some(Value::Null), None) => format!("0 {}\t{path}\0", "0".repeat(40)),
            (Some(Value::String(sha)), None) => format!("{mode} {sha}\t{path}\0"),
            (None, Some(content)) => format!("{mode} {}\t{path}\0", store(&call, content.as_bytes()).await?),
            _ => return Err(invalid("Must supply either tree.sha or tree.content.")),
        };
    }
    let (folder, index) = (call.hub.git_dir(&call.repository), call.hub.folder.path().join(random_id()));
    let mut tree = String::new();
    let base = ["read-tree", call.body["base_tree"].as_str().unwrap_or("--empty")];
    for (arguments, input) in
        [(&base[..], ""), (&["update-index", "-z", "--index-info"], &listing), (&["write-tree"], "")]
    {
        let done = ask(git(&folder).env("GIT_INDEX_FILE", &index).args(arguments), input).await;
        tree = done.map_err(|error| invalid(&error.to_string()))?;
    }
    created(json!({ "sha": tree }))
}

async fn create_commit(call: Call) -> Answer {
    let identity = [format!("user.name={APP_LOGIN}"), format!("user.email={APP_LOGIN}@users.noreply.github.com")];
    let mut arguments =
        vec!["-c", &identity[0], "-c", &identity[1], "commit-tree", call.field("tree")?, "-m", call.field("message")?];
    arguments.extend(
        call.body["parents"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .flat_map(|parent| ["-p", parent]),
    );
    let sha = call.git(&arguments).await.ok_or(invalid("Tree or parent SHA does not exist"))?;
    if ["author", "committer", "signature"].iter().all(|field| call.body[field].is_null()) {
        call.with(|project| project.signed_commits.insert(sha.clone()));
    }
    created(json!({ "sha": sha }))
}

async fn commit(call: Call) -> Answer {
    let ids = call.git(&["log", "-1", "--format=%T %P", &call.target]).await.ok_or(not_found())?;
    let mut objects = ids.split_whitespace().map(|sha| json!({ "sha": sha }));
    ok(json!({ "sha": call.target, "tree": objects.next(), "parents": objects.collect::<Value>() }))
}

async fn head(call: &Call) -> Option<String> {
    call.git(&["rev-parse", "--verify", &format!("refs/{}", call.target)]).await
}

async fn reference(call: Call) -> Answer {
    ok(json!({ "object": { "sha": head(&call).await.ok_or(not_found())? } }))
}

async fn create_reference(call: Call) -> Answer {
    let (name, sha) = (call.field("ref")?, call.field("sha")?);
    call.git(&["update-ref", name, sha, ""]).await.ok_or(refuse(422, "Reference already exists"))?;
    created(json!({ "ref": name, "object": { "sha": sha } }))
}

async fn update_reference(call: Call) -> Answer {
    let (old, new) = (head(&call).await.ok_or(refuse(422, "Reference does not exist"))?, call.field("sha")?);
    let branch = call.target.strip_prefix("heads/");
    if call.with(|project| project.pulls.values().any(|pull| branch == Some(&pull.branch) && pull.is_queued)) {
        return Err(refuse(422, "A pull request for this branch has been added to a merge queue."));
    }
    let stale = || refuse(422, "Update is not a fast forward");
    if call.body["force"] != true {
        call.git(&["merge-base", "--is-ancestor", &old, new]).await.ok_or_else(stale)?;
    }
    call.git(&["update-ref", &format!("refs/{}", call.target), new, &old]).await.ok_or_else(stale)?;
    if let Some(branch) = branch {
        call.hub.branch_moved(&call.repository, branch, new, APP_LOGIN).await;
    }
    ok(json!({ "object": { "sha": new } }))
}
