//! `POST /webhook`: check, store, and only then answer. GitHub never sends a delivery again by itself.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use axum::{
    body::Bytes,
    extract::State,
    http::{HeaderMap, StatusCode},
};
use prometheus_client::metrics::{counter::Counter, family::Family};
use tokio::time::timeout;

use crate::{
    adapters::{github::webhook::Secret, store::Intake},
    workflows::bot,
};

const MAX_HEADER_BYTES: usize = 200;
/// GitHub waits ten seconds for an answer.
const STORE_TIMEOUT: Duration = Duration::from_secs(5);

type Answer = (StatusCode, &'static str);
type ByStatus = Family<[(&'static str, u16); 1], Counter>;

/// Each begins at zero, since Prometheus sees no increase in a series that has just appeared.
pub static ANSWERS: LazyLock<ByStatus> = LazyLock::new(|| {
    let answers = ByStatus::default();
    for status in [202, 400, 401, 503] {
        answers.get_or_create_owned(&[("status", status)]);
    }
    answers
});

pub struct Receiver {
    pub secret: Secret,
    pub label: String,
    pub intake: Intake,
}

pub async fn receive(State(receiver): State<Arc<Receiver>>, headers: HeaderMap, body: Bytes) -> Answer {
    let answer = answer(&receiver, headers, body).await;
    ANSWERS.get_or_create(&[("status", answer.0.as_u16())]).inc();
    answer
}

async fn answer(receiver: &Receiver, headers: HeaderMap, body: Bytes) -> Answer {
    let header = |name| headers.get(name)?.to_str().ok().filter(|value| (1..=MAX_HEADER_BYTES).contains(&value.len()));
    if !header("x-hub-signature-256").is_some_and(|signature| receiver.secret.signed(&body, signature)) {
        return (
            StatusCode::UNAUTHORIZED,
            "The signature does not match; give the App and the server the same webhook secret.\n",
        );
    }
    let (Some(id), Some(kind)) = (header("x-github-delivery"), header("x-github-event")) else {
        return (StatusCode::BAD_REQUEST, "X-GitHub-Delivery and X-GitHub-Event are both needed.\n");
    };
    // A hook can be set to send its JSON as a form field.
    let field = body.starts_with(b"payload=").then(|| url::form_urlencoded::parse(&body).next()).flatten();
    let payload = field.map_or_else(|| body.clone(), |(_, json)| json.into_owned().into());
    let Ok(delivery) = bot::delivery(id, kind, payload, &receiver.label) else {
        return (StatusCode::BAD_REQUEST, "The body is not JSON.\n");
    };
    match timeout(STORE_TIMEOUT, receiver.intake.store(delivery)).await {
        Ok(Ok(())) => (StatusCode::ACCEPTED, ""),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "The delivery could not be stored; the next reconcile fetches it.\n"),
    }
}
