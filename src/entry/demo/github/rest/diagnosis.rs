//! How the App is registered, and the ways in which that can be wrong.

use std::sync::Arc;

use axum::{
    Router,
    extract::{Request, State},
    http::HeaderMap,
    middleware::Next,
    response::{IntoResponse, Response},
    routing::get,
};
use jiff::{SignedDuration, Timestamp, fmt::rfc2822::DateTimePrinter};
use serde_json::{Value, json};

use super::{Answer, Call, Hub, auth, not_found, ok, refuse};
use crate::adapters::github::diagnosis::needed_events;

/// By default, as `app.yml` has it.
pub struct Registration {
    pub permissions: Value,
    /// What the installations have agreed to.
    pub granted: Value,
    pub events: Vec<String>,
    pub suspended_at: Option<Timestamp>,
    pub has_secret: bool,
    pub checks_certificates: bool,
    /// How far GitHub's clock is ahead of this machine's.
    pub clock_lead: SignedDuration,
}

impl Default for Registration {
    fn default() -> Self {
        Self {
            permissions: auth::installed_permissions(),
            granted: auth::installed_permissions(),
            events: needed_events(),
            suspended_at: None,
            has_secret: true,
            checks_certificates: true,
            clock_lead: SignedDuration::ZERO,
        }
    }
}

pub fn routes() -> Router<Arc<Hub>> {
    Router::new().route("/app/hook/config", get(hook)).route("/repos/{owner}/{name}/labels/{target}", get(label))
}

async fn hook(State(hub): State<Arc<Hub>>, headers: HeaderMap) -> Answer {
    hub.check_jwt(&headers)?;
    let world = hub.world();
    let insecure = u8::from(!world.registration.checks_certificates).to_string();
    let mut hook = json!({ "url": world.webhook_url.as_ref().ok_or(not_found())?, "content_type": "json", "insecure_ssl": insecure });
    if world.registration.has_secret {
        hook["secret"] = "********".into();
    }
    ok(hook)
}

async fn label(call: Call) -> Answer {
    let is_it = |label: &&String| label.to_lowercase() == call.target.to_lowercase();
    ok(json!({ "name": call.with(|project| project.labels.iter().find(is_it).cloned()).ok_or(not_found())? }))
}

/// Dates each answer by GitHub's clock. The App's signature holds from a minute before it was made until nine after.
pub async fn keep_time(State(hub): State<Arc<Hub>>, request: Request, next: Next) -> Response {
    let lead = hub.world().registration.clock_lead;
    let answer = match (-60..540).contains(&lead.as_secs()) || hub.check_jwt(request.headers()).is_err() {
        true => next.run(request).await,
        false => refuse(401, "'Issued at' claim or 'Expiration time' claim is out of range").into_response(),
    };
    let date = DateTimePrinter::new().timestamp_to_rfc9110_string(&(Timestamp::now() + lead)).expect("a usual year");
    ([("date", date)], answer).into_response()
}
