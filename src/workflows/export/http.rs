//! Requests to a destination: retried where that can help, and reported without their keys.

use std::{mem, time::Duration};

use anyhow::{Context, Error, Result, anyhow, ensure};
use reqwest::{
    Method,
    header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue},
};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::base::{Trouble, text};

const TRIES: u32 = 6;
const FIRST_DELAY: Duration = Duration::from_millis(250);
/// For a 429 that does not say how long.
const RATE_LIMIT_SECONDS: u64 = 20;
const MAX_REPLY_BYTES: usize = 16 << 20;
const BATCH_ITEMS: usize = 500;
const BATCH_BYTES: usize = 2 << 20;

pub struct Destination {
    pub name: &'static str,
    /// Its table in the settings.
    pub table: &'static str,
    pub content_type: &'static str,
    /// Whether another try may fare better, by the status and the path.
    pub is_passing: fn(u16, &str) -> bool,
}

pub struct Http {
    to: Destination,
    client: reqwest::Client,
    secrets: Vec<SecretString>,
    /// A longer wait is left to the caller.
    patience: Duration,
}

/// A success, or a conflict with something that the destination already has.
pub struct Reply {
    pub is_conflict: bool,
    pub body: Vec<u8>,
}

impl Http {
    pub fn new(to: Destination, url: &Url, secrets: Vec<(String, SecretString)>, patience: Duration) -> Result<Self> {
        let correct = |what: &str| Trouble::lasting(format!("correct [{}]: {what}", to.table));
        ensure!(matches!(url.scheme(), "http" | "https"), correct("`url` starts with http:// or https://"));
        let mut headers = HeaderMap::new();
        for (name, value) in &secrets {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.expose_secret().trim()).ok());
            let (name, mut value) = header.with_context(|| correct("its key or headers cannot be sent over HTTP"))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        let client = crate::base::http::client_for(url)
            .default_headers(headers)
            .user_agent(concat!("agent-fix/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(Duration::from_secs(15))
            .timeout(Duration::from_secs(90));
        let secrets = secrets.into_iter().map(|(_, value)| value).collect();
        Ok(Self { to, client: client.build()?, secrets, patience })
    }

    pub async fn send(&self, method: Method, url: &Url, body: Vec<u8>) -> Result<Reply> {
        let mut tries = 0;
        loop {
            let error = match self.once(method.clone(), url, body.clone()).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            let backoff = FIRST_DELAY * 2_u32.pow(tries);
            tries += 1;
            match Trouble::of(&error).retry_after.map(|asked| asked.max(backoff)) {
                Some(delay) if tries < TRIES && delay <= self.patience => {
                    tracing::info!("{error}; waiting {}", text::duration(delay.as_secs_f64()));
                    tokio::time::sleep(delay).await;
                }
                _ => return Err(error),
            }
        }
    }

    async fn once(&self, method: Method, url: &Url, body: Vec<u8>) -> Result<Reply> {
        let Destination { name, table, content_type, is_passing } = self.to;
        let unreachable = |error: reqwest::Error| {
            let trouble = Trouble::passing(format!("{name} cannot be reached; check `url` in [{table}]"));
            Error::new(error.without_url()).context(trouble)
        };
        let mut request = self.client.request(method.clone(), url.clone()).header(ACCEPT, content_type);
        if !body.is_empty() {
            request = request.header(CONTENT_TYPE, content_type).body(body);
        }
        let mut response = request.send().await.map_err(unreachable)?;
        let mut body = vec![];
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            body.extend_from_slice(&chunk);
            ensure!(body.len() <= MAX_REPLY_BYTES, self.stranger());
        }
        let status = response.status().as_u16();
        let trouble = match status {
            200..=299 | 409 => return Ok(Reply { is_conflict: status == 409, body }),
            401 | 403 => Trouble::lasting(format!("{name} does not accept the key ({status}); check [{table}]")),
            _ if is_passing(status, url.path()) => {
                let usual = Duration::from_secs(if status == 429 { RATE_LIMIT_SECONDS } else { 0 });
                let delay = crate::base::http::retry_after(response.headers()).unwrap_or(usual);
                Trouble::wait(format!("{name} is not ready ({status})"), delay)
            }
            300..=399 | 404 | 405 => self.stranger(),
            _ => Trouble::lasting(format!("{name} refuses what was sent ({status})")),
        };
        let said = format!("{status} to {method} {}: {}", url.path(), String::from_utf8_lossy(&body));
        Err(self.quote(&said).context(trouble))
    }

    pub fn stranger(&self) -> Trouble {
        Trouble::lasting(format!("`url` in [{}] does not answer as {} would; check it", self.to.table, self.to.name))
    }

    /// A server may repeat the key that it was sent.
    pub fn quote(&self, said: &str) -> Error {
        let keys = self.secrets.iter().filter_map(|secret| secret.expose_secret().split_whitespace().last());
        let said = keys.fold(said.to_owned(), |said, key| said.replace(key, "[hidden]"));
        anyhow!("{}", text::headline(&said, 400))
    }
}

/// Gathers items into requests of a bounded size.
pub struct Batch<T> {
    items: Vec<T>,
    bytes: usize,
}

impl<T> Default for Batch<T> {
    fn default() -> Self {
        Self { items: vec![], bytes: 0 }
    }
}

impl<T> Batch<T> {
    /// Returns whether it is now full.
    pub fn add(&mut self, item: T, bytes: usize) -> bool {
        self.items.push(item);
        self.bytes += bytes;
        self.items.len() >= BATCH_ITEMS || self.bytes >= BATCH_BYTES
    }

    pub fn take(&mut self) -> Option<Vec<T>> {
        Some(mem::take(self).items).filter(|items| !items.is_empty())
    }
}
