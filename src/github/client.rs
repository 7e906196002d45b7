//! One request to GitHub. Nothing is repeated here: a job that retries first looks whether its write already happened.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use axum::http::StatusCode;
use futures_util::TryStreamExt;
use jiff::Timestamp;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use url::Url;

use super::{
    api::{self, Call, RATE_LIMITED, Refusal, Reply},
    pace::Pace,
};
use crate::base::{Trouble, text};

const TIMEOUT: Duration = Duration::from_secs(60);
/// Only a job's log comes near this, and of that the end matters.
const KEPT_BYTES: usize = 32 << 20;
const API_VERSION: &str = "2022-11-28";

#[derive(Clone)]
pub struct Client {
    /// One serves all tokens, which thereby share its connections.
    pub http: reqwest::Client,
    /// It does not end in a slash.
    pub root: String,
    pub credential: Credential,
    pub pace: Arc<Pace>,
}

#[derive(Clone)]
pub enum Credential {
    None,
    App { id: u64, key: Arc<EncodingKey> },
    Token(SecretString),
}

impl Credential {
    pub fn bearer(&self) -> Result<Option<String>> {
        Ok(match self {
            Self::None => None,
            Self::Token(token) => Some(token.expose_secret().into()),
            Self::App { id, key } => {
                // GitHub allows ten minutes ahead. A minute on each side is for its clock to differ from ours.
                let now = Timestamp::now().as_second();
                let claims = json!({ "iss": id.to_string(), "iat": now - 60, "exp": now + 9 * 60 });
                Some(jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, key)?)
            }
        })
    }
}

impl Client {
    /// For the REST API, as nobody. Like git, it goes through the proxy that the environment names.
    pub fn new(api: &Url) -> Result<Self> {
        let mut http =
            reqwest::Client::builder().user_agent(concat!("agent-fix/", env!("CARGO_PKG_VERSION"))).timeout(TIMEOUT);
        if api.scheme() == "http" {
            // Reading the system's certificates is slow, and such a server needs none.
            http = http.tls_certs_only([]);
        }
        if matches!(api.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            http = http.no_proxy();
        }
        let root = api.as_str().trim_end_matches('/').into();
        Ok(Self { http: http.build()?, root, credential: Credential::None, pace: Arc::default() })
    }

    /// With a pace of its own.
    pub fn with_token(&self, token: &SecretString) -> Self {
        Self { credential: Credential::Token(token.clone()), pace: Arc::default(), ..self.clone() }
    }

    pub async fn send(&self, call: &Call<'_>) -> Result<Reply> {
        self.pace.wait(call.creates).await.map_err(|left| Trouble::wait(RATE_LIMITED, left))?;
        if call.creates {
            crate::store::Tenure::confirm().await?;
        }
        let (status, reply) = self.exchange(call).await.context(Trouble::passing("GitHub could not be reached"))?;
        let body = if status.is_success() { "".into() } else { text::decode(&reply.body) };
        let now = Timestamp::now().as_second();
        let pause = api::pause(status, &reply.headers, &body, now);
        self.pace.note_shortage(api::shortage(&reply.headers, now));
        self.pace.pause(pause.unwrap_or_default());
        if status.is_success() {
            return Ok(reply);
        }
        let refusal = Refusal::new(status, body.into_owned(), pause);
        let trouble = refusal.trouble();
        Err(anyhow!(refusal).context(format!("{} {}", call.method, call.path)).context(trouble))
    }

    /// For a limit that GraphQL reports inside a successful answer.
    pub fn rate_limited(&self) -> Trouble {
        Trouble::wait(RATE_LIMITED, self.pace.pause(Duration::from_secs(60)))
    }

    /// The answer, whatever its status. A redirect to another origin is followed without the credential.
    pub async fn exchange(&self, call: &Call<'_>) -> Result<(StatusCode, Reply)> {
        let accept = if call.rendered { "application/vnd.github.full+json" } else { "application/vnd.github+json" };
        let mut request = self.http.request(call.method.clone(), format!("{}{}", self.root, call.path));
        request = request.header("accept", accept).header("x-github-api-version", API_VERSION);
        if let Some(tag) = call.unless {
            request = request.header("if-none-match", tag);
        }
        if let Some(bearer) = self.credential.bearer()? {
            request = request.bearer_auth(bearer);
        }
        request = match call.body {
            Some(body) => request.json(body),
            None if call.method.is_safe() => request,
            None => request.header("content-length", 0),
        };
        // The address of a log is itself a credential.
        let answer = request.send().await.map_err(reqwest::Error::without_url)?;
        let (status, headers) = (answer.status(), answer.headers().clone());
        let (mut chunks, mut body) = (answer.bytes_stream(), vec![]);
        while let Some(chunk) = chunks.try_next().await.map_err(reqwest::Error::without_url)? {
            body.extend_from_slice(&chunk);
            if body.len() > 2 * KEPT_BYTES {
                body.drain(..KEPT_BYTES);
            }
        }
        Ok((status, Reply { headers, body }))
    }
}
