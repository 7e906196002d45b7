//! What GitHub does for a person in a browser: registering and installing an App, and signing in through it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, MutexGuard},
};

use askama::Template;
use axum::{
    Form, Json, Router,
    extract::{Path, Query, State},
    http::{HeaderMap, StatusCode},
    response::{Html, IntoResponse, Redirect, Response},
    routing::{get, post},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::Url;

use super::{
    APP_ID, APP_SLUG, CLIENT_ID, Hub, INSTALLATION, Project, StandIn,
    rest::{Answer, Refusal, ok, refuse},
    world,
};
use crate::base::random_id;

type Fields = HashMap<String, String>;
type Shared = State<Arc<Hub>>;

#[derive(Default)]
pub struct Browsing {
    /// As it was last posted, with the organization that it was for.
    pub manifest: Option<(Value, Option<String>)>,
    /// Beyond the roles that people are named for: whether a login can write a repository, or only read it.
    pub collaborators: BTreeMap<(String, String), bool>,
    /// Each with its login.
    pub tokens: HashMap<String, String>,
    manifest_code: Option<String>,
    /// Each with its login and its challenge.
    codes: HashMap<String, (String, String)>,
}

/// A page with one form, whose fields go back to where it came from.
#[derive(Template)]
#[template(path = "demo/page.html")]
struct Prompt<'a> {
    title: &'a str,
    asks_login: bool,
}

impl StandIn {
    pub fn browsing(&self) -> MutexGuard<'_, Browsing> {
        self.hub.browsing()
    }
}

impl Hub {
    fn browsing(&self) -> MutexGuard<'_, Browsing> {
        self.browsing.lock().expect("no holder panics")
    }

    fn person(&self, headers: &HeaderMap) -> Result<String, Refusal> {
        let token = headers.get("authorization").and_then(|header| header.to_str().ok()?.strip_prefix("Bearer "));
        token.and_then(|token| self.browsing().tokens.get(token).cloned()).ok_or(refuse(401, "Bad credentials"))
    }

    /// Each repository that both the App and this person can reach, with its installation.
    fn reachable(&self, login: &str) -> Vec<(i64, Value)> {
        let collaborators = self.browsing().collaborators.clone();
        let reach = |project: &Project| {
            let by_role = world::access(login).map(|(permission, _)| permission == "write");
            let push = collaborators.get(&(login.into(), project.name.clone())).copied().or(by_role)?;
            let permissions = json!({ "admin": false, "pull": true, "push": push });
            Some((
                project.installation?,
                json!({ "id": project.id, "full_name": project.name, "permissions": permissions }),
            ))
        };
        self.world().projects.values().filter_map(reach).collect()
    }
}

/// These lie beside the API, and are no part of it.
pub const PAGES: [&str; 4] = ["/login/", "/settings/", "/organizations/", "/apps/"];

pub fn routes() -> Router<Arc<Hub>> {
    let prompt = |title, asks_login| get(async move || Html(Prompt { title, asks_login }.to_string()));
    Router::new()
        .route("/settings/apps/new", post(register))
        .route("/organizations/{organization}/settings/apps/new", post(register))
        .route("/app-manifests/{code}/conversions", post(convert))
        .route("/apps/{slug}/installations/new", prompt("Install", false).post(install))
        .route("/login/oauth/authorize", prompt("Authorize", true).post(authorize))
        .route("/login/oauth/access_token", post(redeem))
        .route("/user", get(async |State(hub): Shared, headers: HeaderMap| ok(world::user(&hub.person(&headers)?))))
        .route("/user/installations", get(installations))
        .route("/user/installations/{id}/repositories", get(repositories))
}

fn back_to(url: Option<&str>, fields: &[(&str, &str)]) -> Result<Redirect, Refusal> {
    let url =
        Url::parse_with_params(url.unwrap_or_default(), fields).map_err(|_| refuse(422, "No URL is registered"))?;
    Ok(Redirect::to(url.as_str()))
}

async fn register(
    State(hub): Shared,
    organization: Option<Path<String>>,
    Query(query): Query<Fields>,
    Form(form): Form<Fields>,
) -> Result<Redirect, Refusal> {
    let manifest: Value = form.get("manifest").and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    let needs_hook = manifest.get("default_events").or(manifest.get("hook_attributes")).is_some();
    if !manifest["url"].is_string() || needs_hook && !manifest["hook_attributes"]["url"].is_string() {
        return Err(refuse(422, "\"url\" wasn't supplied."));
    }
    let (code, state, mut browsing) = (random_id(), query.get("state").cloned().unwrap_or_default(), hub.browsing());
    let back = back_to(manifest["redirect_url"].as_str(), &[("code", &code), ("state", &state)]);
    (browsing.manifest, browsing.manifest_code) = (Some((manifest, organization.map(|Path(name)| name))), Some(code));
    back
}

async fn convert(State(hub): Shared, Path(code): Path<String>) -> Answer {
    let mut browsing = hub.browsing();
    let known = browsing.manifest_code.take_if(|own| *own == code).and(browsing.manifest.as_ref());
    let (manifest, organization) = known.ok_or(refuse(404, "Not Found"))?;
    let (login, kind) = organization.as_deref().map_or(("maintainer", "User"), |name| (name, "Organization"));
    let app = json!({
        "id": APP_ID,
        "html_url": format!("{}/apps/{APP_SLUG}", hub.url()),
        "owner": { "login": login, "type": kind },
        "pem": hub.key.private_pem,
        "client_id": CLIENT_ID,
        "client_secret": hub.client_secret,
        "webhook_secret": manifest.get("hook_attributes").map(|_| &hub.webhook_secret),
    });
    Ok((StatusCode::CREATED, Json(app)))
}

async fn install(State(hub): Shared) -> Result<Redirect, Refusal> {
    hub.world().projects.values_mut().for_each(|project| project.installation = Some(INSTALLATION));
    let (manifest, _) = hub.browsing().manifest.clone().unwrap_or_default();
    back_to(
        manifest["setup_url"].as_str(),
        &[("installation_id", &INSTALLATION.to_string()), ("setup_action", "install")],
    )
}

/// An App that was not registered by a manifest has the callback beside its webhook.
async fn authorize(
    State(hub): Shared,
    Query(query): Query<Fields>,
    Form(form): Form<Fields>,
) -> Result<Redirect, Refusal> {
    let field = |name: &str| query.get(name).map_or("", String::as_str);
    let registered =
        hub.browsing().manifest.as_ref().and_then(|(app, _)| app["callback_urls"][0].as_str().map(String::from));
    let callback =
        registered.or(hub.world().webhook_url.as_ref().map(|url| url.replace("/webhook", "/login/callback")));
    let is_as_registered = query.get("redirect_uri").is_none_or(|asked| Some(asked) == callback.as_ref());
    if field("client_id") != CLIENT_ID || field("code_challenge_method") != "S256" || !is_as_registered {
        return Err(refuse(404, "Not Found"));
    }
    let (code, login) = (random_id(), form.get("login").cloned().unwrap_or_default());
    hub.browsing().codes.insert(code.clone(), (login, field("code_challenge").into()));
    back_to(callback.as_deref(), &[("code", &code), ("state", field("state"))])
}

async fn redeem(State(hub): Shared, headers: HeaderMap, Json(request): Json<Fields>) -> Response {
    let (field, mut browsing) = (|name: &str| request.get(name).map_or("", String::as_str), hub.browsing());
    let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(field("code_verifier")));
    let answer = match browsing.codes.remove(field("code")) {
        _ if (field("client_id"), field("client_secret")) != (CLIENT_ID, &hub.client_secret) => {
            ("error", "incorrect_client_credentials".into())
        }
        Some((login, expected)) if expected == challenge => {
            let token = format!("ghu_{}", random_id());
            browsing.tokens.insert(token.clone(), login);
            ("access_token", token)
        }
        _ => ("error", "bad_verification_code".into()),
    };
    match headers.get("accept").is_some_and(|kind| kind == "application/json") {
        true => Json(Fields::from([(answer.0.into(), answer.1)])).into_response(),
        false => Form([answer]).into_response(),
    }
}

async fn installations(State(hub): Shared, headers: HeaderMap) -> Answer {
    let ids: std::collections::BTreeSet<_> =
        hub.reachable(&hub.person(&headers)?).into_iter().map(|(id, _)| id).collect();
    counted("installations", ids.into_iter().map(|id| json!({ "id": id })).collect())
}

async fn repositories(State(hub): Shared, Path(id): Path<i64>, headers: HeaderMap) -> Answer {
    let held = hub.reachable(&hub.person(&headers)?).into_iter().filter(|(installation, _)| *installation == id);
    counted("repositories", held.map(|(_, repository)| repository).collect())
}

fn counted(field: &str, items: Vec<Value>) -> Answer {
    ok(json!({ "total_count": items.len(), field: items }))
}
