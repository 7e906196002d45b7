//! Who is asking, and what is theirs.

mod login;
pub mod session;

pub use login::routes as login_routes;

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::{HeaderMap, Method, StatusCode},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use secrecy::ExposeSecret;

use super::site::{Answer, Refusal, Site};
use crate::{
    adapters::{github::Rights, store::listing::Scope},
    base::{config::Settings, digest},
};

#[derive(Clone)]
pub struct Viewer {
    pub name: String,
    /// An operator reads everything, and changes releases.
    pub is_operator: bool,
    /// Absent for whoever holds the token, who may act anywhere.
    rights: Option<Arc<Rights>>,
}

impl Viewer {
    /// No GitHub login has a space in it.
    fn token_holder() -> Self {
        Self { name: "the operator".into(), is_operator: true, rights: None }
    }

    fn person(login: String, rights: Rights, settings: &Settings) -> Self {
        let is_operator = settings.operators.iter().any(|operator| operator.eq_ignore_ascii_case(&login));
        Self { name: login, is_operator, rights: Some(rights.into()) }
    }

    pub fn can_read(&self, repository: i64) -> bool {
        self.is_operator || self.rights.as_ref().is_some_and(|rights| rights.contains_key(&repository))
    }

    pub fn can_write(&self, repository: i64) -> bool {
        self.rights.as_ref().is_none_or(|rights| rights.get(&repository).is_some_and(|right| right.can_write))
    }

    /// All that they can read, or only the chosen one of those.
    pub fn scope(&self, chosen: Option<i64>) -> Scope {
        match (chosen, &self.rights) {
            (Some(id), _) => Scope::Only(self.can_read(id).then_some(id).into_iter().collect()),
            (None, Some(rights)) if !self.is_operator => Scope::Only(rights.keys().copied().collect()),
            (None, _) => Scope::All,
        }
    }

    /// Nothing for an operator, who is not bound to any.
    pub fn own_repositories(&self) -> Option<&Rights> {
        self.rights.as_deref().filter(|_| !self.is_operator)
    }

    pub fn must_operate(&self) -> Answer<()> {
        self.is_operator.then_some(()).ok_or_else(|| Refusal::forbidden("This is for the server's operators."))
    }
}

/// Lets a request in with its `Viewer`. An invitation is a page's address with `?key=`.
pub async fn admit(State(site): State<Arc<Site>>, mut request: Request, next: Next) -> Answer<Response> {
    if let Some(key) =
        request.uri().query().and_then(|query| query.strip_prefix("key=")).filter(|_| request.method() == Method::GET)
        && !request.uri().path().starts_with("/api")
        && session::use_up(&site.store, key).await?
    {
        return Ok((session::open_for_operator(&site, None).await?, Redirect::to(request.uri().path())).into_response());
    }
    let (headers, acts) = (request.headers(), !request.method().is_safe());
    let viewer = match header(headers, "authorization").and_then(|header| header.strip_prefix("Bearer ")) {
        Some(token) => is_token(&site.settings, token).then(Viewer::token_holder),
        None => session::viewer(&site, headers, acts).await?,
    };
    let viewer = viewer.ok_or_else(|| Refusal::new(StatusCode::UNAUTHORIZED, "Sign in, or send the token."))?;
    request.extensions_mut().insert(viewer.clone());
    Ok((axum::Extension(viewer), next.run(request).await).into_response())
}

/// Hashes are compared, so the time that it takes says nothing of the token.
fn is_token(settings: &Settings, given: &str) -> bool {
    token(settings).is_some_and(|own| digest([given]) == digest([own]))
}

fn token(settings: &Settings) -> Option<&str> {
    settings.api_token.as_ref().map(ExposeSecret::expose_secret).filter(|token| !token.is_empty())
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// A browser says where a request comes from, and no page can make it say otherwise. Over plain HTTP it sends only
/// `Origin`.
fn must_be_from_here(site: &Site, headers: &HeaderMap) -> Answer<()> {
    let is_own = |origin: &str| {
        origin.split_once("://").is_some_and(|(_, host)| Some(host) == header(headers, "host"))
            || site.public_url("").is_some_and(|own| own == origin)
    };
    let is_from_here = match header(headers, "sec-fetch-site") {
        Some(source) => source == "same-origin",
        None => header(headers, "origin").is_some_and(is_own),
    };
    is_from_here.then_some(()).ok_or_else(|| Refusal::forbidden("This request did not come from the dashboard."))
}
