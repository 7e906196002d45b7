//! One request to GitHub. Nothing is repeated here: a job that retries first looks whether its write already happened.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use axum::{
    body::Body,
    http::{HeaderValue, Request, StatusCode, response::Parts},
};
use futures_util::TryStreamExt;
use jiff::Timestamp;
use jsonwebtoken::EncodingKey;
use octocrab::Octocrab;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::{
    api::{self, Call, RATE_LIMITED, Refusal, Reply},
    pace::Pace,
};
use crate::base::{Trouble, http, text};

const TIMEOUT: Duration = Duration::from_secs(60);
/// Only a job's log comes near this, and of that the end matters.
const KEPT_BYTES: usize = 32 << 20;

#[derive(Clone)]
pub struct Client {
    /// It carries octocrab's requests, whose own transport knows no proxy. All tokens share its connections.
    pub http: reqwest::Client,
    octocrab: Octocrab,
    /// Absent where octocrab signs as the App, or nobody does.
    token: Option<SecretString>,
    pub pace: Arc<Pace>,
}

impl Client {
    /// For the REST API, as nobody.
    pub fn new(api: &Url) -> Result<Self> {
        Self::over(http::client_for(api).timeout(TIMEOUT).build()?, api.as_str(), None)
    }

    /// For the API at `root`, as an App with its id and key, or else as nobody.
    pub fn over(http: reqwest::Client, root: &str, app: Option<(u64, EncodingKey)>) -> Result<Self> {
        let mut octocrab = Octocrab::builder().base_uri(root.trim_end_matches('/'))?;
        if let Some((id, key)) = app {
            octocrab = octocrab.app(id.into(), key);
        }
        Ok(Self { octocrab: octocrab.build_with_reqwest(http.clone())?, http, token: None, pace: Arc::default() })
    }

    pub fn with_token(&self, token: &SecretString, pace: Arc<Pace>) -> Self {
        Self { token: Some(token.clone()), pace, ..self.clone() }
    }

    pub async fn send(&self, call: &Call<'_>) -> Result<Reply> {
        self.pace.wait(call.creates).await.map_err(|left| Trouble::wait(RATE_LIMITED, left))?;
        if call.creates {
            crate::adapters::store::Tenure::confirm().await?;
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
        let mut request = Request::builder().method(&call.method).uri(call.path).header("accept", accept);
        if let Some(tag) = call.unless {
            request = request.header("if-none-match", tag);
        }
        if let Some(token) = &self.token {
            let mut credential = HeaderValue::try_from(format!("Bearer {}", token.expose_secret()))?;
            credential.set_sensitive(true);
            request = request.header("authorization", credential);
        }
        let answer = self.octocrab.execute(self.octocrab.build_request(request, call.body)?).await;
        let (Parts { status, headers, .. }, body) = answer.map_err(cause)?.into_parts();
        let (mut chunks, mut body) = (Body::new(body).into_data_stream(), vec![]);
        while let Some(chunk) = chunks.try_next().await.map_err(cause)? {
            body.extend_from_slice(&chunk);
            if body.len() > 2 * KEPT_BYTES {
                body.drain(..KEPT_BYTES);
            }
        }
        Ok((status, Reply { headers, body }))
    }
}

/// The outer messages carry a backtrace and the address, which for a log is itself a credential.
fn cause(error: impl Into<anyhow::Error>) -> anyhow::Error {
    anyhow!(error.into().root_cause().to_string())
}
