//! The App's identity, and short-lived tokens that each open one repository.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};
use axum::http::Method;
use jiff::{SignedDuration, Timestamp};
use jsonwebtoken::EncodingKey;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use url::Url;

use super::{
    Repository, RepositoryId,
    api::{self, Call, Refusal},
    client::Client,
    installations::{Named, Served},
    pace::Pace,
};
use crate::base::{Trouble, config::Settings};

/// What `app.yml` asks for, and all that a token is given.
pub const PERMISSIONS: [(&str, &str); 7] = [
    ("actions", "read"),
    ("checks", "write"),
    ("contents", "write"),
    ("issues", "write"),
    ("metadata", "read"),
    ("pull_requests", "write"),
    ("statuses", "read"),
];

/// A token with less life than this is replaced before use.
const REFRESH_MARGIN: SignedDuration = SignedDuration::from_mins(10);
/// GitHub can refuse a token for this long after it made it.
const WARM_UP: Duration = Duration::from_secs(5);

pub struct App {
    pub id: u64,
    pub(super) url: Url,
    pub(super) client: Client,
    pub(super) served: Served,
    /// REST and GraphQL.
    apis: [Client; 2],
    login: OnceCell<String>,
    /// By repository.
    tokens: Mutex<HashMap<i64, Arc<Token>>>,
    /// By installation, for REST and for GraphQL, which has a rate limit of its own.
    paces: Mutex<HashMap<i64, [Arc<Pace>; 2]>>,
}

pub(super) struct Token {
    pub secret: SecretString,
    /// Where the repository is now, whatever it was called or whoever owned it.
    pub repository: RepositoryId,
    pub rest: Client,
    pub graphql: Client,
    asked_as: RepositoryId,
    made: Instant,
    expires_at: Timestamp,
}

/// The cause of an error once the App can no longer reach a repository, or may not work on it.
#[derive(Debug)]
pub struct Uninstalled;

impl std::fmt::Display for Uninstalled {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("no installation that is served holds it")
    }
}

#[derive(Deserialize)]
struct Grant {
    token: SecretString,
    expires_at: Timestamp,
    repositories: [Named; 1],
}

impl App {
    pub fn new(settings: &Settings) -> Result<Self> {
        let id = settings.app_id.context("no GitHub App is configured; set AGENT_FIX_APP_ID to the App's id")?;
        let file = settings.private_key_file.as_ref();
        let file =
            file.context("the App has no key; set AGENT_FIX_PRIVATE_KEY_FILE to the .pem file that GitHub gave you")?;
        let pem = crate::base::text::read(file, "private key")?;
        // Only signing shows that this is not a public key.
        let signs = |key: &EncodingKey| octocrab::auth::create_jwt(id.into(), key).is_ok();
        let key = EncodingKey::from_rsa_pem(pem.as_bytes()).ok().filter(signs).with_context(|| {
            format!("{} is not an RSA private key; generate one on the App's settings page", file.display())
        })?;
        let (url, rest) = (settings.github_url.clone(), Client::new(&settings.github_url)?);
        let client = Client::over(rest.http.clone(), url.as_str(), Some((id, key)))?;
        // On Enterprise Server, GraphQL lies beside the REST API's root.
        let graphql =
            Client::over(rest.http.clone(), url.as_str().trim_end_matches('/').trim_end_matches("/v3"), None)?;
        let (served, login) = (Served::new(&settings.accounts), OnceCell::new());
        Ok(Self {
            id,
            url,
            client,
            served,
            apis: [rest, graphql],
            login,
            tokens: Mutex::default(),
            paces: Mutex::default(),
        })
    }

    pub fn repository<'a>(&'a self, id: &'a RepositoryId) -> Repository<'a> {
        Repository { app: self, id }
    }

    /// The repository called `owner/name`, if the App is installed on it. Fails for one that is not served.
    pub async fn find(&self, name: &str) -> Result<Option<RepositoryId>> {
        let is_part =
            |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        let Some((_, bare)) = name.split_once('/').filter(|(owner, bare)| is_part(owner) && is_part(bare)) else {
            return Ok(None);
        };
        let Some(installation) = self.installation_of(name).await? else { return Ok(None) };
        let [Named { id, full_name: name, .. }] =
            self.grant(installation, json!({ "repositories": [bare] })).await?.repositories;
        Ok(Some(RepositoryId { id, name, installation }))
    }

    /// The name under which the App writes.
    pub async fn login(&self) -> Result<&str> {
        #[derive(Deserialize)]
        struct Identity {
            slug: String,
        }
        let ask = async || self.client.send(&Call::get("/app")).await?.json().map(|Identity { slug }| slug + "[bot]");
        Ok(self.login.get_or_try_init(ask).await?)
    }

    pub(super) async fn token(&self, asked_as: &RepositoryId) -> Result<Arc<Token>> {
        let known = self.fresh_tokens().get(&asked_as.id).cloned();
        if let Some(token) = known.filter(|token| [&token.repository, &token.asked_as].contains(&asked_as)) {
            return Ok(token);
        }
        let scope = || json!({ "repository_ids": [asked_as.id] });
        let (mut installation, mut grant) = (asked_as.installation, self.grant(asked_as.installation, scope()).await);
        // After a transfer, or when the App was installed afresh, another installation holds the repository.
        if Refusal::of(&grant, &[404, 422]).is_some() {
            let uninstalled = Trouble::lasting("the App is no longer installed on the repository");
            installation =
                self.installation_of(&asked_as.name).await?.ok_or_else(|| anyhow!(Uninstalled).context(uninstalled))?;
            grant = self.grant(installation, scope()).await;
        }
        let Grant { token: secret, expires_at, repositories: [Named { full_name: name, .. }] } = grant?;
        let [rest, graphql] = self.clients(installation, &secret);
        let token = Arc::new(Token {
            rest,
            graphql,
            repository: RepositoryId { id: asked_as.id, name, installation },
            asked_as: asked_as.clone(),
            made: Instant::now(),
            secret,
            expires_at,
        });
        self.fresh_tokens().insert(asked_as.id, token.clone());
        Ok(token)
    }

    /// For REST and for GraphQL.
    pub(super) fn clients(&self, installation: i64, secret: &SecretString) -> [Client; 2] {
        let [rest, graphql] = self.paces.lock().expect("no holder panics").entry(installation).or_default().clone();
        [self.apis[0].with_token(secret, rest), self.apis[1].with_token(secret, graphql)]
    }

    /// All work on a repository begins with a token from here, so here is where other people's are turned away. Its
    /// owner is taken from GitHub's answer, since what was stored or delivered may be out of date.
    async fn grant(&self, installation: i64, mut scope: Value) -> Result<Grant> {
        scope["permissions"] = PERMISSIONS.into_iter().collect();
        let path = format!("/app/installations/{installation}/access_tokens");
        let grant: Grant =
            self.client.send(&Call { creates: false, ..Call::write(Method::POST, &path, &scope) }).await?.json()?;
        let [Named { id, owner, .. }] = &grant.repositories;
        if !self.serves(owner).await? {
            self.fresh_tokens().remove(id);
            let cure = format!(
                "`{}` is not served; it neither owns the App, nor is it an account that `accounts` names",
                owner.login
            );
            return Err(anyhow!(Uninstalled).context(Trouble::lasting(cure)));
        }
        Ok(grant)
    }

    async fn installation_of(&self, name: &str) -> Result<Option<i64>> {
        let reply = api::optional(self.client.send(&Call::get(&format!("/repos/{name}/installation"))).await)?;
        Ok(reply.map(|reply| reply.json::<Value>()).transpose()?.and_then(|installation| installation["id"].as_i64()))
    }

    /// The next token will say whether the repository has moved, or can no longer be reached.
    pub(super) fn doubt(&self, token: &Token) {
        if token.made.elapsed() > WARM_UP {
            self.fresh_tokens().remove(&token.repository.id);
        }
    }

    fn fresh_tokens(&self) -> std::sync::MutexGuard<'_, HashMap<i64, Arc<Token>>> {
        let (mut tokens, soon) = (self.tokens.lock().expect("no holder panics"), Timestamp::now() + REFRESH_MARGIN);
        tokens.retain(|_, token| token.expires_at > soon);
        tokens
    }
}
