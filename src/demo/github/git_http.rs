//! Git over HTTP, by `git http-backend`.

use std::sync::Arc;

use axum::{
    Router,
    body::{Body, Bytes},
    extract::{Path, State},
    http::{HeaderMap, Method, Response, Uri},
    middleware::map_response,
    response::IntoResponse,
    routing::any,
};

use super::{
    Hub,
    rest::{Refusal, refuse},
};
use crate::git::{git, run};

/// Only the App pushes over HTTP, and it does not hold the `workflows` permission.
pub const PRE_RECEIVE_HOOK: &str = r#"#!/bin/sh
[ -n "$REQUEST_METHOD" ] || exit 0
while read -r _ new _; do
    if [ -n "$(git rev-list "$new" --not --all -- .github/workflows)" ]; then
        echo 'refusing to allow a GitHub App to create or update workflow without `workflows` permission' >&2
        exit 1
    fi
done
"#;

pub fn routes() -> Router<Arc<Hub>> {
    Router::new().route("/git/{owner}/{name}/{*service}", any(serve)).layer(map_response(
        async |response: Response<Body>| ([("www-authenticate", "Basic realm=\"GitHub\"")], response),
    ))
}

async fn serve(
    State(hub): State<Arc<Hub>>,
    Path((owner, name, service)): Path<(String, String, String)>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Result<impl IntoResponse, Refusal> {
    let level = if uri.to_string().ends_with("git-receive-pack") { "write" } else { "read" };
    hub.authorize(&headers, &format!("{owner}/{}", name.trim_end_matches(".git")), "contents", level)?;

    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let mut backend = git(hub.folder.path());
    backend.arg("http-backend").env("GIT_PROJECT_ROOT", hub.folder.path()).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REMOTE_USER", "x-access-token"),
        ("REQUEST_METHOD", method.as_str()),
        ("PATH_INFO", &format!("/{owner}/{name}/{service}")),
        ("QUERY_STRING", uri.query().unwrap_or_default()),
        ("CONTENT_TYPE", header("content-type")),
        ("HTTP_CONTENT_ENCODING", header("content-encoding")),
        ("GIT_PROTOCOL", header("git-protocol")),
    ]);
    let output = run(&mut backend, body).await.map_err(|error| refuse(500, &error.to_string()))?;

    let end = memchr::memmem::find(&output, b"\r\n\r\n").ok_or(refuse(500, "git sent no headers"))?;
    let head = String::from_utf8_lossy(&output[..end]);
    let response = head.lines().filter_map(|line| line.split_once(": ")).fold(
        Response::builder(),
        |response, header| match header {
            ("Status", status) => response.status(&status[..3]),
            (name, value) => response.header(name, value),
        },
    );
    response.body(Body::from(output[end + 4..].to_vec())).map_err(|error| refuse(500, &error.to_string()))
}
