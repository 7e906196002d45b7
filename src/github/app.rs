//! The App's identity, and short-lived tokens that each open one repository.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result};
use axum::http::Method;
use jiff::{SignedDuration, Timestamp};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use octocrab::Octocrab;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::sync::OnceCell;
use url::Url;

use super::{Repository, RepositoryId, api};
use crate::config::Settings;

/// What `app.yml` asks for, and all that a token is given.
pub const PERMISSIONS: [(&str, &str); 6] = [
    ("checks", "write"),
    ("contents", "write"),
    ("issues", "write"),
    ("metadata", "read"),
    ("pull_requests", "write"),
    ("statuses", "read"),
];

/// A token with less life than this is replaced before use.
const REFRESH_MARGIN: SignedDuration = SignedDuration::from_mins(10);

pub struct App {
    pub id: u64,
    url: Url,
    client: Octocrab,
    login: OnceCell<String>,
    tokens: Mutex<HashMap<(i64, i64), Arc<Token>>>,
}

pub(super) struct Token {
    pub secret: SecretString,
    pub client: Octocrab,
    expires_at: Timestamp,
}

impl App {
    pub fn new(settings: &Settings) -> Result<Self> {
        let id = settings.app_id.context("no GitHub App is configured; set AGENT_FIX_APP_ID to the App's id")?;
        let file = settings.private_key_file.as_ref();
        let file =
            file.context("the App has no key; set AGENT_FIX_PRIVATE_KEY_FILE to the .pem file that GitHub gave you")?;
        let pem = crate::base::text::read(file, "private key")?;
        // Only signing shows that this is not a public key.
        let signs = |key: &EncodingKey| jsonwebtoken::encode(&Header::new(Algorithm::RS256), &json!({}), key).is_ok();
        let key = EncodingKey::from_rsa_pem(pem.as_bytes()).ok().filter(signs).with_context(|| {
            format!("{} is not an RSA private key; generate one on the App's settings page", file.display())
        })?;
        let client = api::client(&settings.github_url)?.app(id.into(), key).build()?;
        Ok(Self { id, url: settings.github_url.clone(), client, login: OnceCell::new(), tokens: Mutex::default() })
    }

    pub fn repository<'a>(&'a self, id: &'a RepositoryId) -> Repository<'a> {
        Repository { app: self, id }
    }

    /// The name under which the App writes.
    pub async fn login(&self) -> Result<&str> {
        #[derive(Deserialize)]
        struct Identity {
            slug: String,
        }
        let ask =
            async || api::call(&self.client, Method::GET, "/app", None).await.map(|Identity { slug }| slug + "[bot]");
        Ok(self.login.get_or_try_init(ask).await?)
    }

    pub(super) async fn token(&self, repository: &RepositoryId) -> Result<Arc<Token>> {
        #[derive(Deserialize)]
        struct Grant {
            token: SecretString,
            expires_at: Timestamp,
        }
        let key = (repository.installation, repository.id);
        if let Some(token) = self.fresh_tokens().get(&key) {
            return Ok(token.clone());
        }
        let permissions: Map<_, _> =
            PERMISSIONS.iter().map(|&(name, level)| (name.into(), Value::from(level))).collect();
        let scope = json!({ "repository_ids": [repository.id], "permissions": permissions });
        let path = format!("/app/installations/{}/access_tokens", repository.installation);
        let Grant { token, expires_at } = api::call(&self.client, Method::POST, &path, Some(&scope)).await?;
        let client = api::client(&self.url)?.personal_token(token.clone()).build()?;
        let token = Arc::new(Token { secret: token, client, expires_at });
        self.fresh_tokens().insert(key, token.clone());
        Ok(token)
    }

    pub(super) fn forget_token(&self, repository: &RepositoryId) {
        self.fresh_tokens().remove(&(repository.installation, repository.id));
    }

    fn fresh_tokens(&self) -> std::sync::MutexGuard<'_, HashMap<(i64, i64), Arc<Token>>> {
        let (mut tokens, soon) = (self.tokens.lock().expect("no holder panics"), Timestamp::now() + REFRESH_MARGIN);
        tokens.retain(|_, token| token.expires_at > soon);
        tokens
    }
}
