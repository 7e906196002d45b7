//! ETags, conditional requests, and what is left of the rate limit.

use std::sync::Arc;

use axum::{
    body::to_bytes,
    extract::{Request, State},
    http::{Method, StatusCode},
    middleware::Next,
    response::{AppendHeaders, IntoResponse, Response},
};

use super::Hub;
use crate::base::digest;

/// As on GitHub, an ETag holds only for the token that it was given to.
pub async fn tag(State(hub): State<Arc<Hub>>, request: Request, next: Next) -> Response {
    let [token, known] = ["authorization", "if-none-match"]
        .map(|name| request.headers().get(name).map(|value| value.as_bytes().to_vec()).unwrap_or_default());
    let is_read = request.method() == Method::GET;
    let response = next.run(request).await;
    if !is_read || response.status() != StatusCode::OK {
        return response;
    }
    let (head, body) = response.into_parts();
    let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
    let tag = format!("W/\"{}\"", digest([&token[..], &body]));
    let (is_unchanged, mut headers) = (known == tag.as_bytes(), vec![("etag", tag)]);
    if let Some((left, until)) = hub.world().calls_left {
        let limits = [
            ("x-ratelimit-limit", 5000),
            ("x-ratelimit-remaining", left.into()),
            ("x-ratelimit-reset", until.as_second()),
        ];
        headers.extend(limits.map(|(name, number)| (name, number.to_string())));
    }
    match is_unchanged {
        true => (StatusCode::NOT_MODIFIED, AppendHeaders(headers)).into_response(),
        false => (head, AppendHeaders(headers), body).into_response(),
    }
}
