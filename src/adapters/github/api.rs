//! A request to GitHub, its answer, and what a refusal means. Pure.

use std::time::Duration;

use anyhow::{Context, Result};
use axum::http::{HeaderMap, Method, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::base::{Trouble, text};

pub const RATE_LIMITED: &str = "GitHub's rate limit was reached";
/// How GitHub words the limit on new content, which it reports as a failed validation.
const TOO_QUICKLY: &str = "submitted too quickly";

#[derive(Debug)]
pub struct Refusal {
    pub status: StatusCode,
    pub body: String,
    /// How long to wait, when it is only for a rate limit.
    limit: Option<Duration>,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}: {}", self.status, text::headline(&self.body, 300))
    }
}

impl std::error::Error for Refusal {}

impl Refusal {
    pub fn new(status: StatusCode, body: String, pause: Option<Duration>) -> Self {
        let is_limit = status == StatusCode::FORBIDDEN || is_rate_limit(status, &body);
        Self { status, body, limit: pause.filter(|_| is_limit) }
    }

    /// Never a rate limit, which shares its statuses with other refusals and says nothing of the request.
    pub fn of<'a, T>(result: &'a Result<T>, statuses: &[u16]) -> Option<&'a Self> {
        let refusal = result.as_ref().err()?.downcast_ref::<Self>()?;
        (refusal.limit.is_none() && statuses.contains(&refusal.status.as_u16())).then_some(refusal)
    }

    pub fn trouble(&self) -> Trouble {
        let Self { status, body, limit } = self;
        match (status.as_u16(), limit) {
            (_, Some(pause)) => Trouble::wait(RATE_LIMITED, *pause),
            // A token can be refused for its first few seconds.
            (401, _) => Trouble::passing(
                "GitHub refused the App's credentials; check its id, its private key and the server's clock",
            ),
            // Otherwise no permission would help: the issue is locked, the repository archived or the App suspended.
            (403, _) if body.contains("not accessible") => {
                Trouble::lasting("GitHub denied the App access; grant it the permissions in app.yml")
            }
            (404, _) => {
                Trouble::passing("GitHub found no such thing; check that the App is installed on the repository")
            }
            // Its git data is unavailable for now.
            (409, _) if !body.contains("rule violation") => Trouble::passing(refused(&reason(body))),
            (400..500, _) => Trouble::lasting(refused(&reason(body))),
            _ => Trouble::passing("GitHub answered with an error of its own"),
        }
    }
}

/// Nothing for a thing that is not there.
pub fn optional<T>(result: Result<T>) -> Result<Option<T>> {
    if Refusal::of(&result, &[404, 410]).is_some() { Ok(None) } else { result.map(Some) }
}

pub struct Call<'a> {
    pub method: Method,
    pub path: &'a str,
    pub body: Option<&'a Value>,
    /// A GraphQL query is posted, and yet creates nothing.
    pub creates: bool,
    /// Asks for texts as HTML too.
    pub rendered: bool,
    /// The ETag of an earlier answer. While that stands, GitHub says 304.
    pub unless: Option<&'a str>,
}

impl<'a> Call<'a> {
    pub fn get(path: &'a str) -> Self {
        Self { method: Method::GET, path, body: None, creates: false, rendered: false, unless: None }
    }

    pub fn write(method: Method, path: &'a str, body: &'a Value) -> Self {
        Self { method, body: Some(body), creates: true, ..Self::get(path) }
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

fn number_in(headers: &HeaderMap, name: &str) -> Option<i64> {
    headers.get(name)?.to_str().ok()?.parse().ok()
}

/// How long it is until the hour's limit begins anew, if less than a quarter of it is left.
pub fn shortage(headers: &HeaderMap, now: i64) -> Option<Duration> {
    let [left, limit, reset] =
        ["remaining", "limit", "reset"].map(|name| number_in(headers, &format!("x-ratelimit-{name}")));
    (left? < limit? / 4).then_some(Duration::from_secs((reset? - now).clamp(1, 3600) as u64))
}

/// How long GitHub wants to be left alone. The answer that uses up the hour's last call says so too.
pub fn pause(status: StatusCode, headers: &HeaderMap, body: &str, now: i64) -> Option<Duration> {
    let number = |name| number_in(headers, name);
    let until_reset =
        number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0)).map(|at| at - now);
    let seconds = number("retry-after").or(until_reset).or(is_rate_limit(status, body).then_some(60))?;
    Some(Duration::from_secs(seconds.clamp(1, 3600) as u64))
}

fn is_rate_limit(status: StatusCode, body: &str) -> bool {
    match status.as_u16() {
        403 => speaks_of_a_limit(body),
        422 => body.contains(TOO_QUICKLY),
        status => status == 429,
    }
}

pub fn speaks_of_a_limit(message: &str) -> bool {
    message.contains("rate limit") || message.contains(TOO_QUICKLY)
}

pub fn refused(reason: &str) -> String {
    format!("GitHub refused a request: {}", text::headline(reason, 200))
}

fn reason(body: &str) -> String {
    let body: Value = serde_json::from_str(body).unwrap_or_default();
    let places = [&body["errors"][0]["message"], &body["errors"][0], &body["message"]];
    places.into_iter().find_map(Value::as_str).unwrap_or("no reason given").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(status: u16, headers: &[(&'static str, &str)], message: &str) -> Refusal {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        let (status, body) = (status.try_into().unwrap(), serde_json::json!({ "message": message }).to_string());
        Refusal::new(status, body.clone(), pause(status, &headers, &body, 1000))
    }

    #[test]
    fn every_kind_of_rate_limit_is_waited_out_and_a_denial_is_not() {
        let left = |calls| [("x-ratelimit-remaining", calls), ("x-ratelimit-reset", "1090")];
        for (status, headers, message, seconds) in [
            (403, &[("retry-after", "7")][..], "", Some(7)),
            (403, &left("0"), "", Some(90)),
            (403, &[], "You have exceeded a secondary rate limit", Some(60)),
            (422, &[], "was submitted too quickly", Some(60)),
            (409, &[], "Git Repository is unavailable", Some(0)),
            (409, &[], "Repository rule violations found", None),
            (403, &left("9"), "Resource not accessible", None),
            (422, &left("0"), "Required status check \"rate limit\" is expected", None),
        ] {
            let wait = refusal(status, headers, message).trouble().retry_after;
            assert_eq!(wait.map(|wait| wait.as_secs()), seconds, "{status} {message}");
        }
    }

    #[test]
    fn a_rate_limit_does_not_pass_for_another_refusal_with_its_status() {
        let is_taken = |message| Refusal::of::<()>(&Err(refusal(422, &[], message).into()), &[422]).is_some();
        assert_eq!(["Line could not be resolved", "was submitted too quickly"].map(is_taken), [true, false]);
    }

    #[test]
    fn only_a_lacking_permission_is_laid_to_the_permissions() {
        let said = |message| refusal(403, &[], message).trouble().message;
        assert!(said("Resource not accessible by integration").contains("app.yml"));
        assert!(said("Repository was archived so is read-only.").ends_with("archived so is read-only."));
    }
}
