//! Why a model call failed, sorted by what to do about it.

use std::time::Duration;

use reqwest::{StatusCode, header::HeaderMap};
use serde_json::Value;

use super::string;
use crate::base::{http, secrets, text};

const TOO_LONG: &[&str] = &[
    "prompt is too long",
    "context_length_exceeded",
    "context length",
    "context window",
    "context size",
    "request_too_large",
];
const NO_CREDIT: &[&str] = &["insufficient_quota", "spend_limit_reached", "billing_error", "credit balance"];
/// Parts of the codes with which OpenAI fails a response for what the request holds.
const LASTING: &[&str] = &["invalid_", "image", "policy", "data_residency"];

#[derive(Debug, PartialEq)]
pub enum Failure {
    /// No connection was made, so nothing is billed.
    Unreachable(String),
    /// The provider asks for another try, perhaps after a stated time.
    Busy(String, Option<Duration>),
    /// The reply began and did not end. It may be billed.
    Cut,
    /// The reply began and then reported an error. It may be billed.
    Broken(String),
    ContextFull,
    WrongKey,
    NoCredit,
    NotFound,
    Refused(String),
}

impl Failure {
    pub fn of_response(status: StatusCode, headers: &HeaderMap, body: &str) -> Self {
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
        let said = serde_json::from_str(body).map_or_else(|_| quote(body, 200), |body| message(&body));
        let said = format!("{}: {said}", status.as_u16());
        match (status.as_u16(), header("x-should-retry"), Self::by_wording(body)) {
            (401 | 403, ..) => Self::WrongKey,
            (402, ..) | (_, _, Some(Self::NoCredit)) => Self::NoCredit,
            (413, ..) | (400 | 422 | 500, _, Some(Self::ContextFull)) => Self::ContextFull,
            (404 | 405, ..) => Self::NotFound,
            (_, Some("false"), _) => Self::Refused(said),
            // How llama.cpp and Ollama say that a model takes none.
            (500, ..) if body.contains("image") => Self::Refused(said),
            (408 | 409 | 429 | 500.., ..) | (_, Some("true"), _) => Self::Busy(said, http::retry_after(headers)),
            _ => Self::Refused(said),
        }
    }

    pub fn in_stream(event: &Value) -> Self {
        let code = string(event["error"].get("code").unwrap_or(&event["code"]));
        let is_lasting =
            event["error"]["type"] == "invalid_request_error" || LASTING.iter().any(|part| code.contains(part));
        let by_code = if is_lasting { Self::Refused } else { Self::Broken };
        Self::by_wording(&event.to_string()).unwrap_or_else(|| by_code(message(event)))
    }

    fn by_wording(body: &str) -> Option<Self> {
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| body.contains(phrase));
        says(NO_CREDIT).then_some(Self::NoCredit).or(says(TOO_LONG).then_some(Self::ContextFull))
    }
}

fn message(body: &Value) -> String {
    let body = body.get(0).unwrap_or(body);
    let places = [&body["error"]["message"], &body["message"], &body["error"]];
    quote(places.into_iter().map(string).find(|text| !text.is_empty()).unwrap_or("no reason given"), 300)
}

/// Redacted before it is cut, since half a key would not be recognised.
fn quote(said: &str, chars: usize) -> String {
    text::headline(&secrets::redact(said), chars)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_that_fails_for_its_request_is_not_tried_again() {
        let failure = |code| Failure::in_stream(&serde_json::json!({ "error": { "code": code, "message": "no" } }));
        assert_eq!(["invalid_prompt", "bio_policy"].map(failure), [(); 2].map(|()| Failure::Refused("no".into())));
        assert_eq!(failure("server_error"), Failure::Broken("no".into()));
    }

    #[test]
    fn a_spent_quota_is_not_a_rate_limit() {
        let failure = |body| Failure::of_response(StatusCode::TOO_MANY_REQUESTS, &HeaderMap::new(), body);
        assert_eq!(failure(r#"{"error":{"code":"insufficient_quota"}}"#), Failure::NoCredit);
        assert_eq!(failure(r#"[{"error":{"message":"slow down"}}]"#), Failure::Busy("429: slow down".into(), None));
    }
}
