//! Whether GitHub's events arrive. Its own log of deliveries says so, since only GitHub can try the way from there.

use anyhow::Context;
use secrecy::ExposeSecret;

use super::{Findings, State};
use crate::{
    adapters::github::{
        App,
        diagnosis::{Hook, Profile, Receipt, needed_events},
    },
    base::{config::Settings, text},
};

const REDELIVER: &str = "then redeliver one under Advanced in the App's settings";

pub async fn check(findings: &mut Findings, settings: &Settings, app: &App, profile: &Profile) {
    if settings.webhook_secret.as_ref().is_none_or(|secret| secret.expose_secret().is_empty()) {
        let seconds = settings.poll_seconds;
        findings.skip::<()>("webhook", &format!("there is no `webhook_secret`, so GitHub is polled every {seconds} s"));
        return;
    }
    let unanswered = "GitHub would not say; try again later";
    let Some(hook) = findings.need("webhook", app.hook().await.context(unanswered)) else { return };
    let finding = address(&hook, settings);
    let is_unusable = finding.0 == State::Failed;
    findings.add("webhook", finding);
    if is_unusable {
        return;
    }
    findings.add("events", events(profile));
    if let Some(receipt) = findings.need("deliveries", app.last_receipt().await.context(unanswered)) {
        findings.add("deliveries", delivery(receipt));
    }
}

fn address(hook: &Hook, settings: &Settings) -> (State, String) {
    let ours = settings.public_url.as_ref().map(|url| format!("{}/webhook", url.as_str().trim_end_matches('/')));
    let set = format!("set it to {} in the App's settings", ours.as_deref().unwrap_or("https://YOUR-HOST/webhook"));
    let Some(url) = hook.url.as_ref().filter(|url| !url.is_empty()) else {
        return (State::Failed, format!("the App has no webhook URL; {set}, or remove `webhook_secret` to poll"));
    };
    if hook.secret.as_ref().is_none_or(String::is_empty) {
        (State::Failed, "the App signs nothing; put the server's `webhook_secret` in the App's settings".into())
    } else if ours.as_ref().map_or(!url.ends_with("/webhook"), |ours| ours != url) {
        // Only a warning, since a relay may stand in between.
        (State::Warning, format!("GitHub sends to {url}; unless that is passed on to this server, {set}"))
    } else if !hook.checks_certificates() {
        (State::Warning, "GitHub does not check the certificate; enable SSL verification in the App's settings".into())
    } else {
        (State::Ok, format!("GitHub sends to {url}"))
    }
}

fn events(profile: &Profile) -> (State, String) {
    let missing: Vec<_> = needed_events().into_iter().filter(|event| !profile.events.contains(event)).collect();
    if missing.is_empty() {
        return (State::Ok, "the App is told of all that it needs".into());
    }
    let names = missing.join("`, `");
    (State::Failed, format!("the App is not told of `{names}`; subscribe under Permissions & events in its settings"))
}

fn delivery(receipt: Option<Receipt>) -> (State, String) {
    let Some(Receipt { delivered_at, status_code, status }) = receipt else {
        let said = "GitHub has sent none lately; check that the webhook is active, open an issue, and run this again";
        return (State::Warning, said.into());
    };
    let last = format!("the last, at {delivered_at:.0},");
    let (what, cure) = match status_code {
        200..300 => return (State::Ok, format!("{last} arrived")),
        401 => ("had a signature that the server refused", "give the App and the server the same `webhook_secret`"),
        300..=399 | 404 | 405 => ("reached another page", "make the App's webhook URL the exact address of /webhook"),
        503 => ("was not stored", "check that the server is up, and its disk and database"),
        _ => ("did not arrive", "start `agent-fix serve` where GitHub can reach it"),
    };
    (State::Failed, format!("{last} {what} ({}); {cure}, {REDELIVER}", text::headline(&status, 100)))
}
