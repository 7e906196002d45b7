//! What every request passes before it is routed: where the API lies, old names, faults, and the record.

use std::{sync::Arc, time::Instant};

use axum::{
    body::{Body, to_bytes},
    extract::{Request, State},
    http::{Method, StatusCode},
    middleware::Next,
    response::{AppendHeaders, IntoResponse, Response},
};

use super::{Exchange, Hub, World, rest::refuse};

pub async fn receive(State(hub): State<Arc<Hub>>, request: Request, next: Next) -> Response {
    if ["/git/", "/user-attachments/"]
        .iter()
        .chain(&super::browser::PAGES)
        .any(|prefix| request.uri().path().starts_with(prefix))
    {
        return next.run(request).await;
    }
    let bytes = async |body| to_bytes(body, usize::MAX).await.unwrap_or_default();
    let (mut head, body) = request.into_parts();
    let (method, sent, at) = (head.method.to_string(), bytes(body).await, Instant::now());
    let located = locate(&mut hub.world(), &head.method, &head.uri.to_string());
    let (uri, response) = match located {
        Ok(uri) => {
            head.uri = uri.parse().expect("part of a valid URI");
            (uri, next.run(Request::from_parts(head, Body::from(sent.clone()))).await)
        }
        Err(response) => (head.uri.to_string(), *response),
    };

    let (head, body) = response.into_parts();
    let answered = bytes(body).await;
    let [request, response] = [&sent, &answered].map(|json| serde_json::from_slice(json).unwrap_or_default());
    let mut world = hub.world();
    let once_in = if method == "GET" || uri == "/graphql" { 40 } else { 5 };
    world.traffic.push(Exchange { method, uri, request, status: head.status.as_u16(), response, at });
    if world.strikes(once_in) {
        refuse(502, "Server Error").into_response()
    } else {
        Response::from_parts(head, answered.into())
    }
}

/// The URI to route by, or else the answer.
fn locate(world: &mut World, method: &Method, uri: &str) -> Result<String, Box<Response>> {
    let not_found = || Box::new(refuse(404, "Not Found").into_response());
    let root = if world.is_enterprise { "/api/v3" } else { "" };
    let uri = match (world.is_enterprise, uri) {
        (true, "/api/graphql") => "/graphql",
        (true, "/api/v3/graphql") => return Err(not_found()),
        _ => uri.strip_prefix(root).ok_or_else(not_found)?,
    };
    match uri.splitn(5, '/').collect::<Vec<_>>()[1..] {
        ["repositories", id, ..] => {
            let project = world.projects.values().find(|project| project.id.to_string() == id).ok_or_else(not_found)?;
            Ok(uri.replacen(&format!("repositories/{id}"), &format!("repos/{}", project.name), 1))
        }
        ["repos", owner, name, ..] => {
            if let Some((status, headers, message)) = world.refusals.pop_front() {
                return Err((AppendHeaders(headers), refuse(status, message)).into_response().into());
            }
            let name = format!("{owner}/{name}");
            let Some(moved) = world.find(&name).filter(|project| project.name != name) else { return Ok(uri.into()) };
            let location = uri.replacen(&format!("/repos/{name}"), &format!("{root}/repositories/{}", moved.id), 1);
            let status =
                if method == Method::GET { StatusCode::MOVED_PERMANENTLY } else { StatusCode::TEMPORARY_REDIRECT };
            Err(([("location", location)], refuse(status.as_u16(), "Moved Permanently")).into_response().into())
        }
        _ => Ok(uri.into()),
    }
}
