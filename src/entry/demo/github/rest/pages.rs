//! Cuts each list into pages, and links one to the next.

use std::sync::Arc;

use axum::{
    Json,
    body::to_bytes,
    extract::{Query, Request, State},
    http::Method,
    middleware::Next,
    response::{IntoResponse, Response},
};
use serde_json::Value;

use super::{Hub, Parameters};

/// A list is an answer of its own, or lies beside a `total_count`. That of deliveries goes by cursor.
pub async fn cut(State(hub): State<Arc<Hub>>, request: Request, next: Next) -> Response {
    let (uri, is_read) = (request.uri().clone(), request.method() == Method::GET);
    let response = next.run(request).await;
    let is_json = response.headers().get("content-type").is_some_and(|kind| kind == "application/json");
    if !is_read || !is_json || uri.path() == "/app/hook/deliveries" {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let mut answer: Value =
        serde_json::from_slice(&to_bytes(body, usize::MAX).await.unwrap_or_default()).unwrap_or_default();
    let list = match &mut answer {
        Value::Object(fields) if fields.contains_key("total_count") => {
            fields.values_mut().find_map(Value::as_array_mut)
        }
        answer => answer.as_array_mut(),
    };
    let link = list.and_then(|items| {
        let Query(mut query) = Query::<Parameters>::try_from_uri(&uri).unwrap_or_default();
        let page = query.remove("page").and_then(|text| text.parse().ok()).unwrap_or(1usize).max(1);
        let asked = query.get("per_page").and_then(|text| text.parse().ok()).unwrap_or(30usize);
        let size = asked.min(hub.world().largest_page.unwrap_or(100));
        let has_more = items.len() > page * size;
        *items = items.drain(..).skip((page - 1) * size).take(size).collect();
        let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
        has_more.then(|| [("link", format!("<{}{}?{query}&page={}>; rel=\"next\"", hub.url(), uri.path(), page + 1))])
    });
    head.headers.remove("content-length");
    (head.status, head.headers, link, Json(answer)).into_response()
}
