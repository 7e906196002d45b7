//! One request to GitHub, and what its failure means. Nothing is repeated here: a job that retries first looks
//! whether its write already happened.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use axum::{
    body::Body,
    http::{HeaderMap, HeaderValue, Method, Request, StatusCode},
};
use futures_util::TryStreamExt;
use octocrab::Octocrab;
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::pace::Pace;
use crate::base::{Trouble, text};

const TIMEOUT: Duration = Duration::from_secs(60);
/// Only a job's log comes near this, and of that the end matters.
const KEPT_BYTES: usize = 32 << 20;
const RATE_LIMITED: &str = "GitHub's rate limit was reached";

#[derive(Debug)]
pub struct Refusal {
    pub status: StatusCode,
    pub body: String,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}: {}", self.status, text::headline(&self.body, 300))
    }
}

impl std::error::Error for Refusal {}

impl Refusal {
    pub fn of<'a, T>(result: &'a Result<T>, statuses: &[u16]) -> Option<&'a Self> {
        result.as_ref().err()?.downcast_ref::<Self>().filter(|refusal| statuses.contains(&refusal.status.as_u16()))
    }
}

/// Nothing for a thing that is not there.
pub fn optional<T>(result: Result<T>) -> Result<Option<T>> {
    if Refusal::of(&result, &[404, 410]).is_some() { Ok(None) } else { result.map(Some) }
}

pub struct Client {
    /// One serves all tokens, which thereby share its connections.
    pub octocrab: Octocrab,
    /// Absent where octocrab signs as the App.
    pub token: Option<SecretString>,
    pub pace: Arc<Pace>,
}

pub struct Call<'a> {
    pub method: Method,
    pub path: &'a str,
    pub body: Option<&'a Value>,
    /// A GraphQL query is posted, and yet creates nothing.
    pub creates: bool,
    /// Asks for texts as HTML too.
    pub rendered: bool,
}

impl<'a> Call<'a> {
    pub fn get(path: &'a str) -> Self {
        Self { method: Method::GET, path, body: None, creates: false, rendered: false }
    }

    pub fn write(method: Method, path: &'a str, body: &'a Value) -> Self {
        Self { method, path, body: Some(body), creates: true, rendered: false }
    }
}

pub struct Reply {
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).context("GitHub's answer is not as documented")
    }
}

impl Client {
    pub async fn send(&self, call: &Call<'_>) -> Result<Reply> {
        self.pace.wait(call.creates).await.map_err(|left| Trouble::wait(RATE_LIMITED, left))?;
        if call.creates {
            crate::store::Tenure::confirm().await?;
        }
        let exchanged =
            tokio::time::timeout(TIMEOUT, self.exchange(call)).await.unwrap_or_else(|late| Err(late.into()));
        // octocrab's own message carries a backtrace.
        let (status, reply) = exchanged
            .map_err(|error| anyhow!(error.root_cause().to_string()))
            .context(Trouble::passing("GitHub could not be reached"))?;
        let body = if status.is_success() { "".into() } else { text::decode(&reply.body) };
        let pause = pause(status, &reply.headers, &body, jiff::Timestamp::now().as_second());
        self.pace.pause(pause.unwrap_or_default());
        if status.is_success() {
            return Ok(reply);
        }
        let trouble = trouble(status, pause, &body);
        let refusal = anyhow!(Refusal { status, body: body.into_owned() });
        Err(refusal.context(format!("{} {}", call.method, call.path)).context(trouble))
    }

    /// For a limit that GraphQL reports inside a successful answer.
    pub fn rate_limited(&self) -> Trouble {
        Trouble::wait(RATE_LIMITED, self.pace.pause(Duration::from_secs(60)))
    }

    async fn exchange(&self, call: &Call<'_>) -> Result<(StatusCode, Reply)> {
        let accept = if call.rendered { "application/vnd.github.full+json" } else { "application/vnd.github+json" };
        let mut request = Request::builder().method(&call.method).uri(call.path).header("accept", accept);
        if let Some(token) = &self.token {
            let mut credential = HeaderValue::try_from(format!("Bearer {}", token.expose_secret()))?;
            credential.set_sensitive(true);
            request = request.header("authorization", credential);
        }
        let (head, body) = self.octocrab.execute(self.octocrab.build_request(request, call.body)?).await?.into_parts();
        let (mut chunks, mut body) = (Body::new(body).into_data_stream(), vec![]);
        while let Some(chunk) = chunks.try_next().await? {
            body.extend_from_slice(&chunk);
            if body.len() > 2 * KEPT_BYTES {
                body.drain(..KEPT_BYTES);
            }
        }
        Ok((head.status, Reply { headers: head.headers, body }))
    }
}

/// How long GitHub wants to be left alone. The answer that uses up the hour's last call says so too.
fn pause(status: StatusCode, headers: &HeaderMap, body: &str, now: i64) -> Option<Duration> {
    let number = |name: &str| headers.get(name)?.to_str().ok()?.parse::<i64>().ok();
    let until_reset =
        number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0)).map(|at| at - now);
    let limited = status == StatusCode::TOO_MANY_REQUESTS || body.contains("rate limit");
    let seconds = number("retry-after").or(until_reset).or(limited.then_some(60))?;
    Some(Duration::from_secs(seconds.clamp(1, 3600) as u64))
}

fn trouble(status: StatusCode, pause: Option<Duration>, body: &str) -> Trouble {
    match (status.as_u16(), pause) {
        (403 | 429, Some(pause)) => Trouble::wait(RATE_LIMITED, pause),
        // A token can be refused for its first few seconds.
        (401, _) => Trouble::passing(
            "GitHub refused the App's credentials; check its id, its private key and the server's clock",
        ),
        (403, _) => Trouble::lasting("GitHub denied the App access; grant it the permissions in app.yml"),
        (404, _) => Trouble::passing("GitHub found no such thing; check that the App is installed on the repository"),
        (400..500, _) => Trouble::lasting(format!("GitHub refused a request: {}", reason(body))),
        _ => Trouble::passing("GitHub answered with an error of its own"),
    }
}

fn reason(body: &str) -> String {
    let body: Value = serde_json::from_str(body).unwrap_or_default();
    let places = [&body["errors"][0]["message"], &body["errors"][0], &body["message"]];
    text::headline(places.into_iter().find_map(Value::as_str).unwrap_or("no reason given"), 200)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_kinds_of_rate_limit_are_waited_out_and_a_denial_is_not() {
        let wait = |headers: &[(&'static str, &str)], body| {
            let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
            trouble(StatusCode::FORBIDDEN, pause(StatusCode::FORBIDDEN, &headers, body, 1000), body)
                .retry_after
                .map(|wait| wait.as_secs())
        };
        assert_eq!(wait(&[("retry-after", "7")], ""), Some(7));
        assert_eq!(wait(&[("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1090")], ""), Some(90));
        assert_eq!(wait(&[], "You have exceeded a secondary rate limit"), Some(60));
        assert_eq!(
            wait(&[("x-ratelimit-remaining", "9"), ("x-ratelimit-reset", "1090")], "Resource not accessible"),
            None
        );
    }
}
