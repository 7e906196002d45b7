//! Fetching over HTTP, by `git http-backend`.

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
use crate::adapters::git::{git, run};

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
    let repository = format!("{owner}/{}", name.trim_end_matches(".git"));
    hub.authorize(&headers, &repository, "contents", "read")?;

    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let mut backend = git(hub.folder.path());
    backend.arg("http-backend").env("GIT_PROJECT_ROOT", hub.git_dir(&repository)).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REQUEST_METHOD", method.as_str()),
        ("PATH_INFO", &format!("/{service}")),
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
