//! Signing in and out.

use std::sync::Arc;

use askama::Template;
use axum::{
    Form, Router,
    extract::{Query, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Redirect, Response},
    routing::{get, post},
};
use jiff::SignedDuration;
use serde::Deserialize;

use super::{Viewer, header, is_token, must_be_from_here, session, token};
use crate::{
    base::{digest, random_secret},
    entry::web::{
        shell::Shell,
        show::link,
        site::{Answer, Mode, Refusal, Site},
    },
};

/// It holds the verifier and the page to go on to, while the browser is at GitHub.
const ERRAND: &str = "agent-fix-sign-in";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    next: String,
    token: String,
    code: String,
    state: String,
}

#[derive(Template)]
#[template(path = "web/login.html")]
struct LoginPage<'a> {
    is_setting_up: bool,
    github: Option<String>,
    has_token: bool,
    next: &'a str,
    problem: Option<&'a str>,
}

pub fn routes() -> Router<Arc<Site>> {
    Router::new()
        .route("/login", get(show).post(with_token))
        .route("/login/github", get(leave_for_github))
        .route("/login/callback", get(return_from_github))
        .route("/logout", post(sign_out))
}

/// A path of ours. Browsers take `//host` and `/\host` for another site.
fn own_path(next: &str) -> &str {
    let is_plain = next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_plain && next.starts_with('/') && !next.starts_with("//") { next } else { "/" }
}

fn page(site: &Site, next: &str, problem: Option<&str>) -> Answer<Response> {
    // At the public address, since that is where GitHub returns to and where the cookie must be.
    let leave = link("/login/github", [("next", next)]);
    let page = LoginPage {
        is_setting_up: site.mode == Mode::SettingUp,
        github: site.sign_in.as_ref().map(|_| site.public_url(&leave).unwrap_or(leave)),
        has_token: token(&site.settings).is_some(),
        next,
        problem,
    };
    let status = if problem.is_some() { StatusCode::FORBIDDEN } else { StatusCode::OK };
    Ok((status, Shell { mode: site.mode, viewer: None, title: "Sign in", section: "" }.around(&page)?).into_response())
}

async fn show(State(site): State<Arc<Site>>, Query(Fields { next, .. }): Query<Fields>) -> Answer<Response> {
    page(&site, &next, next.contains("?key=").then_some("That link has been used, or has expired."))
}

async fn with_token(State(site): State<Arc<Site>>, headers: HeaderMap, Form(fields): Form<Fields>) -> Answer<Response> {
    must_be_from_here(&site, &headers)?;
    let token = fields.token.trim();
    // A browser keeps the cookie only over TLS, or from its own machine.
    let origin = header(&headers, "origin").and_then(|origin| origin.strip_prefix("http://"));
    if session::is_secure(&site)
        && origin.is_some_and(|host| !["localhost", "127.", "[::1]"].iter().any(|own| host.starts_with(own)))
    {
        return page(&site, &fields.next, Some(&format!("Sign in at {}.", site.public_url("").unwrap_or_default())));
    }
    if !is_token(&site.settings, token) {
        return page(&site, &fields.next, Some("That is not this server's token."));
    }
    Ok((session::open_for_operator(&site, Some(token)).await?, Redirect::to(own_path(&fields.next))).into_response())
}

async fn leave_for_github(State(site): State<Arc<Site>>, Query(fields): Query<Fields>) -> Answer<Response> {
    let (sign_in, verifier) = (site.sign_in.as_ref().ok_or_else(Refusal::not_found)?, random_secret());
    let url = sign_in.url(&digest([&verifier]), &verifier, site.public_url("/login/callback").as_deref())?;
    let errand = format!("{verifier}.{}", hex::encode(own_path(&fields.next)));
    let cookie = session::set_cookie(&site, ERRAND, &errand, SignedDuration::from_mins(15));
    Ok((cookie, Redirect::to(url.as_str())).into_response())
}

async fn return_from_github(
    State(site): State<Arc<Site>>,
    headers: HeaderMap,
    Query(Fields { code, state, .. }): Query<Fields>,
) -> Answer<Response> {
    let (sign_in, app) = site.sign_in.as_ref().zip(site.app.as_ref()).ok_or_else(Refusal::not_found)?;
    let errand = session::cookie(&headers, ERRAND).unwrap_or_default();
    let Some((verifier, next)) = errand.split_once('.').filter(|(verifier, _)| digest([verifier]) == state) else {
        return page(&site, "/", Some("That sign-in did not begin in this browser, or took too long. Try again."));
    };
    let next = String::from_utf8(hex::decode(next).unwrap_or_default()).unwrap_or_default();
    if code.is_empty() {
        return page(&site, &next, Some("The sign-in was cancelled on GitHub."));
    }
    let (login, token) = sign_in.redeem(&code, verifier).await?;
    let rights = sign_in.rights(app, &token).await?.unwrap_or_default();
    if rights.is_empty() && !Viewer::person(login.clone(), rights.clone(), &site.settings).is_operator {
        return page(&site, &next, Some(&format!("{login} has no access to any repository that this App works on.")));
    }
    Ok((session::open_for_person(&site, login, &token, rights).await?, Redirect::to(own_path(&next))).into_response())
}

async fn sign_out(State(site): State<Arc<Site>>, headers: HeaderMap) -> Answer<Response> {
    must_be_from_here(&site, &headers)?;
    Ok((session::end(&site, &headers).await?, Redirect::to("/login")).into_response())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_sign_in_never_leads_to_another_site() {
        for next in ["https://example.com", "//example.com", "/\\example.com", "/\t/example.com", ""] {
            assert_eq!(super::own_path(next), "/");
        }
        assert_eq!(super::own_path("/fixes/1?round=2"), "/fixes/1?round=2");
    }
}
