//! One request to GitHub, and what its failure means. Nothing is repeated here: a job that retries first looks
//! whether its write already happened.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use axum::http::{HeaderMap, Method, Request, StatusCode};
use octocrab::{DefaultOctocrabBuilderConfig, NoAuth, NoSvc, NotLayerReady, Octocrab, OctocrabBuilder};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::base::{Trouble, text};

const TIMEOUT: Duration = Duration::from_secs(60);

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
    pub fn of<T>(result: &Result<T>, status: StatusCode) -> Option<&Self> {
        result.as_ref().err()?.downcast_ref::<Self>().filter(|refusal| refusal.status == status)
    }
}

pub fn client(url: &Url) -> Result<OctocrabBuilder<NoSvc, DefaultOctocrabBuilderConfig, NoAuth, NotLayerReady>> {
    Ok(Octocrab::builder().base_uri(url.as_str())?)
}

pub async fn call<T: DeserializeOwned>(
    client: &Octocrab,
    method: Method,
    path: &str,
    body: Option<&Value>,
) -> Result<T> {
    let request = Request::builder().method(&method).uri(path).header("accept", "application/vnd.github+json");
    let request = client.build_request(request, body)?;
    let exchange = async {
        let response = client.execute(request).await?;
        let (status, headers) = (response.status(), response.headers().clone());
        Ok::<_, octocrab::Error>((status, headers, client.body_to_string(response).await?))
    };
    // octocrab's own message carries a backtrace.
    let answer = tokio::time::timeout(TIMEOUT, exchange)
        .await
        .map_err(|late| anyhow!(late))
        .and_then(|answer| answer.map_err(|error| anyhow!(anyhow!(error).root_cause().to_string())));
    let (status, headers, body) = answer.context(Trouble::passing("GitHub could not be reached"))?;
    if status.is_success() {
        return serde_json::from_str(&body)
            .with_context(|| format!("GitHub's answer to {method} {path} is not as documented"));
    }
    let trouble = trouble(status, &headers, &body, jiff::Timestamp::now().as_second());
    Err(anyhow!(Refusal { status, body }).context(format!("{method} {path}")).context(trouble))
}

fn trouble(status: StatusCode, headers: &HeaderMap, body: &str, now: i64) -> Trouble {
    let number = |name: &str| headers.get(name)?.to_str().ok()?.parse::<i64>().ok();
    let until_reset =
        || number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0)).map(|at| at - now);
    let limited = status == StatusCode::TOO_MANY_REQUESTS || body.contains("rate limit");
    match (status.as_u16(), number("retry-after").or_else(until_reset).or(limited.then_some(60))) {
        (403 | 429, Some(seconds)) => {
            Trouble::wait("GitHub's rate limit was reached", Duration::from_secs(seconds.clamp(1, 3600) as u64))
        }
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
            trouble(StatusCode::FORBIDDEN, &headers, body, 1000).retry_after.map(|wait| wait.as_secs())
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
