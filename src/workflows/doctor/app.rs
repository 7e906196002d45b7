//! The App: its key, the clock that the key signs with, its permissions and its installations.

use std::{collections::BTreeMap, fs, os::unix::fs::PermissionsExt};

use anyhow::Context;
use jiff::SignedDuration;

use super::{Findings, State, webhook};
use crate::{
    adapters::{
        github::{App, Installation, PERMISSIONS, diagnosis::Profile},
        store::Store,
    },
    base::{config::Settings, text},
};

/// The App's signature is dated a minute back, and GitHub refuses one from the future.
const WORST_SKEW: SignedDuration = SignedDuration::from_secs(60);
const NOTABLE_SKEW: SignedDuration = SignedDuration::from_secs(20);

/// The App, if GitHub takes its signature.
pub async fn check(findings: &mut Findings, settings: &Settings, store: Option<&Store>) -> Option<App> {
    let app = findings.need("App", App::new(settings))?;
    let app = if let Some(store) = store { app.remembering(store.clone()) } else { app };
    if let Some(file) = &settings.private_key_file
        && fs::metadata(file).is_ok_and(|data| data.permissions().mode() & 0o004 != 0)
    {
        let said = format!("every user of this machine may read it; run `chmod 600 {}`", file.display());
        findings.add("key", (State::Warning, said));
    }

    let url = settings.github_url.as_str().trim_end_matches('/');
    let unreachable = || format!("{url} cannot be reached; check `github_url` and the network");
    let skew = clock(findings.need("GitHub", app.clock_lead().await.with_context(unreachable))?);
    let cure = match skew.0 {
        State::Failed => "set the clock first",
        _ => "check that `app_id` and the key are of one App, and that `github_url` is the root of its REST API",
    };
    findings.add("clock", skew);
    let refused = || format!("{url} does not accept this key as App {}'s; {cure}", app.id);
    let profile = findings.need("App", app.profile().await.with_context(refused))?;
    findings.pass("App", format!("GitHub accepts the key of `{}`", profile.slug));

    findings.add("permissions", permissions(&profile));
    let listed = app.installations().await.context("GitHub would not list them; try again later");
    if let Some(installations) = findings.need("installations", listed) {
        check_installations(findings, &profile, &installations);
    }
    webhook::check(findings, settings, &app, &profile).await;
    Some(app)
}

fn clock(lead: SignedDuration) -> (State, String) {
    let amount = text::duration(lead.abs().as_secs_f64());
    let side = if lead.is_positive() { "ahead of" } else { "behind" };
    let said = format!("{amount} {side} GitHub's; have it set from the network, with `sudo timedatectl set-ntp true`");
    match lead.abs() {
        skew if skew >= WORST_SKEW => (State::Failed, said),
        skew if skew >= NOTABLE_SKEW => (State::Warning, said),
        _ => (State::Ok, "it agrees with GitHub's".into()),
    }
}

/// As in "`checks: write`, `statuses: read`".
fn lacking(held: &BTreeMap<String, String>) -> Option<String> {
    let rank = |level: &str| ["read", "write", "admin"].iter().position(|known| *known == level);
    let short = PERMISSIONS.iter().filter(|(name, level)| held.get(*name).and_then(|held| rank(held)) < rank(level));
    let names: Vec<_> = short.map(|(name, level)| format!("`{name}: {level}`")).collect();
    (!names.is_empty()).then(|| names.join(", "))
}

fn permissions(profile: &Profile) -> (State, String) {
    match lacking(&profile.permissions) {
        Some(names) => {
            (State::Failed, format!("the App lacks {names}; add them under Permissions & events in its settings"))
        }
        None => (State::Ok, "the App has all that it needs".into()),
    }
}

fn check_installations(findings: &mut Findings, profile: &Profile, installations: &[Installation]) {
    let login = |installation: &Installation| installation.account.clone().unwrap_or_default().login;
    let listed =
        |some: &[&Installation]| text::headline(&Vec::from_iter(some.iter().map(|one| login(one))).join(", "), 300);
    let (served, strangers): (Vec<_>, Vec<_>) = installations.iter().partition(|installation| installation.is_served);
    let mut sound = vec![];
    for installation in &served {
        let (account, page) = (login(installation), "on the App's page under that account's Settings → GitHub Apps");
        let said = match (installation.suspended_at, lacking(&installation.permissions)) {
            (Some(_), _) => format!("`{account}` has suspended the App; unsuspend it {page}"),
            (None, Some(names)) => format!("`{account}` has not granted {names}; accept the App's request {page}"),
            (None, None) => {
                sound.push(*installation);
                continue;
            }
        };
        findings.add("installations", (State::Failed, said));
    }
    if served.is_empty() {
        let said =
            format!("no account that is served has the App; install it at {}/installations/new", profile.html_url);
        findings.add("installations", (State::Failed, said));
    } else if !sound.is_empty() {
        findings.pass("installations", listed(&sound));
    }
    if !strangers.is_empty() {
        let said =
            format!("these have the App and are ignored: {}; to serve one, add it to `accounts`", listed(&strangers));
        findings.add("accounts", (State::Warning, said));
    }
}
