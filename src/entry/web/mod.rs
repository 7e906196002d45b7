//! The HTTP server: webhooks, probes, set-up, and the dashboard with its API.

mod access;
mod chart;
mod diff;
pub mod health;
mod openapi;
mod operations;
mod pages;
mod routes;
mod setup;
mod shell;
mod show;
mod site;
mod trace;
mod webhook;

pub use access::session::invite;
pub use operations::Line;
pub use site::Mode;

use std::sync::Arc;

use anyhow::{Context, Result};
use axum::{
    Json, Router,
    extract::DefaultBodyLimit,
    middleware::from_fn_with_state,
    routing::{any, get, post},
};
use secrecy::ExposeSecret;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use self::{
    routes::Routes,
    site::{Refusal, Site},
    webhook::Receiver,
};
use crate::{
    adapters::{
        github::webhook::{MAX_BODY_BYTES, Secret},
        store::{Intake, Store},
    },
    base::config::Settings,
    workflows::bot::Bot,
};

/// Every route and a worker, ready to run.
pub struct Server {
    pub listener: TcpListener,
    router: Router,
    bot: Bot,
    stopping: CancellationToken,
}

impl Server {
    /// With no App yet, this serves the set-up page until that is done.
    pub async fn bind(mut settings: Settings, mode: Mode, stopping: CancellationToken) -> Result<Self> {
        let (store, address) = (Store::open(&settings).await?, &settings.listen);
        let mut listener = (TcpListener::bind(address).await)
            .with_context(|| format!("cannot listen on {address}; set AGENT_FIX_LISTEN to a free host:port"))?;
        let probes = health::routes(&settings, &store, &stopping);
        if settings.app_id.is_none() {
            (settings, listener) =
                setup::serve(Site::new(settings, store.clone(), Mode::SettingUp)?, listener, probes.clone()).await?;
        }

        let secret =
            settings.webhook_secret.as_ref().map(ExposeSecret::expose_secret).filter(|secret| !secret.is_empty());
        store.set_polling(secret.is_none()).await?;
        let webhook = secret.map(Secret::new).map_or_else(Router::new, |secret| {
            let receiver = Receiver { secret, label: settings.label.clone(), intake: Intake::start(store.clone()) };
            let receive = post(webhook::receive).layer(DefaultBodyLimit::max(MAX_BODY_BYTES));
            Router::new().route("/webhook", receive.with_state(Arc::new(receiver)))
        });
        let site = Arc::new(Site::new(settings.clone(), store.clone(), mode)?);
        let router = behind_sign_in(site, dashboard()).merge(webhook).merge(probes);
        Ok(Self { listener, router, bot: Bot::new(settings, store).await?, stopping })
    }

    pub async fn run(self) -> Result<()> {
        health::serve_during(self.listener, self.router, self.bot.work(self.stopping)).await
    }
}

fn dashboard() -> Router<Arc<Site>> {
    let Routes { router, mut describers } = pages::routes();
    describers
        .push(|description| description.post::<operations::AnyOperation, Line>("/api/operations", "application/jsonl"));
    router
        .route("/api/operations", post(operations::operate).layer(DefaultBodyLimit::max(MAX_BODY_BYTES)))
        .route("/api/openapi.json", get(async move || Json(openapi::document(&describers))))
}

/// These routes, and every path under `/api`, let in only whoever has signed in.
fn behind_sign_in(site: Arc<Site>, routes: Router<Arc<Site>>) -> Router {
    let not_found = async || Refusal::not_found();
    let routes =
        ["/api", "/api/", "/api/{*rest}"].into_iter().fold(routes, |all, path| all.route(path, any(not_found)));
    (routes.layer(from_fn_with_state(site.clone(), access::admit)))
        .merge(access::login_routes())
        .merge(shell::assets())
        .fallback(not_found)
        .layer(from_fn_with_state(site.clone(), shell::present))
        .with_state(site)
}
