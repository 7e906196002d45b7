//! A stand-in for GitHub: stateful, over HTTP, with real git. It checks credentials, signs its webhooks, runs CI,
//! and refuses what GitHub refuses. Its answers hold only some of the fields that GitHub's do.

mod activity;
mod auth;
mod browser;
mod ci;
mod commits;
mod front;
mod git_http;
mod graphql;
mod past;
mod people;
mod rest;
mod webhooks;
mod world;

pub use commits::MergeMethod;
pub use world::{Elsewhere, Exchange, Project, PullRequest, World};

use std::{
    path::PathBuf,
    sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock},
};

use anyhow::Result;
use axum::{Router, extract::DefaultBodyLimit, middleware};
use jiff::SignedDuration;
use tempfile::TempDir;

use self::{auth::AppKey, browser::Browsing};
use super::{Local, Tripwire};
use crate::{adapters::github::webhook::Secret, base::random_id, pipeline::environment::Host};

pub const APP_ID: u64 = 1;
pub const INSTALLATION: i64 = 7;
pub const CLIENT_ID: &str = "Iv1.stand-in";
const APP_OWNER: &str = "example";
const APP_SLUG: &str = "agent-fix";
const APP_LOGIN: &str = "agent-fix[bot]";

/// One for the process, since making it takes longer than all the rest of a start.
static KEY: LazyLock<AppKey> = LazyLock::new(|| AppKey::generate().expect("the system has randomness"));

pub struct StandIn {
    pub webhook_secret: String,
    pub tripwire: Tripwire,
    hub: Arc<Hub>,
    server: Local,
}

/// What the stand-in's request handlers share.
struct Hub {
    url: OnceLock<String>,
    folder: TempDir,
    key: &'static AppKey,
    secret: Secret,
    webhook_secret: String,
    client_secret: String,
    browsing: Mutex<Browsing>,
    http: reqwest::Client,
    /// CI runs the agent's code, so it runs in a sandbox too.
    ci_runner: Host,
    world: Mutex<World>,
}

impl StandIn {
    pub async fn start(ci_runner: Host) -> Result<Self> {
        let (webhook_secret, tripwire) = (random_id(), Tripwire::default());
        let hub = Arc::new(Hub {
            url: OnceLock::new(),
            folder: tempfile::Builder::new().prefix("agent-fix-github-").tempdir()?,
            key: &KEY,
            secret: Secret::new(&webhook_secret),
            webhook_secret: webhook_secret.clone(),
            client_secret: random_id(),
            browsing: Mutex::default(),
            http: reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?,
            ci_runner,
            world: Mutex::new(World { token_lifetime: SignedDuration::from_hours(1), ..World::default() }),
        });
        let paging = middleware::from_fn_with_state(hub.clone(), rest::cut);
        let router = rest::routes()
            .layer(paging.clone())
            .layer(middleware::from_fn_with_state(hub.clone(), rest::tag))
            .merge(git_http::routes())
            .merge(browser::routes().layer(paging))
            .with_state(hub.clone())
            .layer(DefaultBodyLimit::disable());
        let router =
            Router::new().fallback_service(router).layer(middleware::from_fn_with_state(hub.clone(), front::receive));
        let router = router.layer(middleware::from_fn_with_state(hub.clone(), rest::diagnosis::keep_time));
        let router = router.layer(middleware::from_fn_with_state(tripwire.clone(), Tripwire::watch));
        let server = Local::serve(router).await?;
        hub.url.get_or_init(|| server.url.clone());
        Ok(Self { webhook_secret, tripwire, server, hub })
    }

    pub fn url(&self) -> &str {
        &self.server.url
    }

    pub fn private_key(&self) -> &str {
        &self.hub.key.private_pem
    }

    pub fn client_secret(&self) -> &str {
        &self.hub.client_secret
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.hub.world()
    }
}

impl Hub {
    fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().expect("no holder panics")
    }

    fn url(&self) -> &str {
        self.url.get().expect("set before the first request")
    }

    fn git_dir(&self, repository: &str) -> PathBuf {
        self.folder.path().join(format!("{}.git", self.world().project(repository).id))
    }
}
