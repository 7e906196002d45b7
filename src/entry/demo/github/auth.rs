//! The App's JWT, and installation tokens with their scopes.

use std::sync::Arc;

use anyhow::Result;
use aws_lc_rs::{
    encoding::AsDer,
    rsa::{KeyPair, KeySize},
    signature::KeyPair as _,
};
use axum::{
    Json,
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde_json::{Value, json};

use super::{
    APP_ID, APP_OWNER, APP_SLUG, Hub,
    rest::{Answer, Refusal, refuse},
    world::account,
};
use crate::base::random_id;

pub struct AppKey {
    pub private_pem: String,
    public: DecodingKey,
}

pub struct Grant {
    repositories: Vec<i64>,
    permissions: Value,
    expires_at: Timestamp,
}

impl AppKey {
    pub fn generate() -> Result<Self> {
        let pair = KeyPair::generate(KeySize::Rsa2048)?;
        let encoded = BASE64_STANDARD.encode(pair.as_der()?.as_ref());
        let (label, public) = ("PRIVATE KEY-----", DecodingKey::from_rsa_der(pair.public_key().as_ref()));
        Ok(Self { private_pem: format!("-----BEGIN {label}\n{encoded}\n-----END {label}\n"), public })
    }
}

/// What an App registered from `app.yml` holds.
pub fn installed_permissions() -> Value {
    let block = include_str!("../../../../app.yml").lines().skip_while(|line| *line != "default_permissions:").skip(1);
    let entries =
        block.take_while(|line| line.starts_with(' ')).filter_map(|line| line.split('#').next()?.split_once(':'));
    entries.map(|(name, level)| (name.trim(), level.trim())).collect()
}

fn covers(permissions: &Value, name: &str, level: &str) -> bool {
    permissions[name] == level || permissions[name] == "write"
}

/// The credential in a header: a bearer token, or git's password for `x-access-token`.
fn credential(headers: &HeaderMap) -> Option<String> {
    match headers.get("authorization")?.to_str().ok()?.split_once(' ')? {
        ("Basic", pair) => {
            Some(String::from_utf8(BASE64_STANDARD.decode(pair).ok()?).ok()?.strip_prefix("x-access-token:")?.into())
        }
        (_, token) => Some(token.into()),
    }
}

impl Hub {
    pub(super) fn check_jwt(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let mut rules = Validation::new(Algorithm::RS256);
        rules.leeway = 0;
        let jwt = jsonwebtoken::decode::<Value>(credential(headers).unwrap_or_default(), &self.key.public, &rules);
        let claims = jwt.map_err(|_| refuse(401, "A JSON web token could not be decoded"))?.claims;
        let now = Timestamp::now().as_second();
        match (claims["iat"].as_i64(), claims["exp"].as_i64()) {
            _ if claims["iss"].to_string().trim_matches('"') != APP_ID.to_string() => {
                Err(refuse(401, "Integration not found"))
            }
            (Some(issued), Some(expires)) if issued <= now && expires <= now + 600 => Ok(()),
            _ => Err(refuse(401, "'Issued at' claim or 'Expiration time' claim is out of range")),
        }
    }

    /// Lets a request through only with a live token that covers this repository and this permission.
    pub(super) fn authorize(
        &self,
        headers: &HeaderMap,
        repository: &str,
        permission: &str,
        level: &str,
    ) -> Result<(), Refusal> {
        let world = self.world();
        let grant = credential(headers)
            .and_then(|token| world.tokens.get(&token))
            .filter(|grant| grant.expires_at > Timestamp::now());
        let grant = grant.ok_or(refuse(401, "Bad credentials"))?;
        world
            .projects
            .get(repository)
            .filter(|project| grant.repositories.contains(&project.id))
            .ok_or(refuse(404, "Not Found"))?;
        covers(&grant.permissions, permission, level)
            .then_some(())
            .ok_or(refuse(403, "Resource not accessible by integration"))
    }
}

pub async fn identity(State(hub): State<Arc<Hub>>, headers: HeaderMap) -> Answer {
    hub.check_jwt(&headers)?;
    let (app, page) = (&hub.world().registration, format!("{}/apps/{APP_SLUG}", hub.url()));
    let app = json!({ "id": APP_ID, "slug": APP_SLUG, "owner": account(APP_OWNER), "html_url": page, "permissions": app.permissions, "events": app.events });
    Ok((StatusCode::OK, Json(app)))
}

pub async fn create_token(
    State(hub): State<Arc<Hub>>,
    Path(installation): Path<i64>,
    headers: HeaderMap,
    Json(scope): Json<Value>,
) -> Answer {
    hub.check_jwt(&headers)?;
    let (mut world, installed) = (hub.world(), installed_permissions());
    let permissions = scope.get("permissions").unwrap_or(&installed).clone();
    if !permissions
        .as_object()
        .into_iter()
        .flatten()
        .all(|(name, level)| covers(&installed, name, level.as_str().unwrap_or("?")))
    {
        return Err(refuse(422, "The permissions requested are not granted to this installation."));
    }
    let wanted = scope["repository_ids"].as_array();
    let is_named = |name: &str| {
        scope["repositories"]
            .as_array()
            .is_none_or(|names| names.iter().any(|bare| name.split('/').nth(1) == bare.as_str()))
    };
    let held =
        world.projects.values().filter(|project| project.installation == Some(installation) && is_named(&project.name));
    let held: Vec<_> = held.filter(|project| wanted.is_none_or(|ids| ids.contains(&project.id.into()))).collect();
    if wanted.is_some_and(|ids| ids.len() != held.len()) {
        return Err(refuse(
            422,
            "There is at least one repository that does not exist or is not accessible to the parent installation.",
        ));
    }
    let (repositories, named): (_, Vec<_>) = held.iter().map(|project| (project.id, project.json(hub.url()))).unzip();
    let (token, expires_at) =
        (format!("ghs_{APP_ID}_{}.{}", random_id(), random_id()), Timestamp::now() + world.token_lifetime);
    let answer = json!({ "token": token, "expires_at": format!("{expires_at:.0}"), "permissions": permissions, "repositories": named });
    world.tokens.insert(token, Grant { repositories, permissions, expires_at });
    Ok((StatusCode::CREATED, Json(answer)))
}

pub async fn installation(
    State(hub): State<Arc<Hub>>,
    Path((owner, name)): Path<(String, String)>,
    headers: HeaderMap,
) -> Answer {
    hub.check_jwt(&headers)?;
    let id = hub.world().projects.get(&format!("{owner}/{name}")).and_then(|project| project.installation);
    Ok((StatusCode::OK, Json(json!({ "id": id.ok_or(refuse(404, "Not Found"))? }))))
}
