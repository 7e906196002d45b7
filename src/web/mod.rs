//! The HTTP server.

mod api;
pub mod health;
mod webhook;

pub use api::Line;

use std::sync::Arc;

use anyhow::{Context, Result};
use axum::{Router, extract::DefaultBodyLimit, routing::post, serve::ListenerExt};
use secrecy::ExposeSecret;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use self::webhook::Receiver;
use crate::{
    bot::Bot,
    config::Settings,
    github::webhook::{MAX_BODY_BYTES, Secret},
    store::{Intake, Store},
};

/// The webhook route and a worker, ready to run.
pub struct Server {
    pub listener: TcpListener,
    router: Router,
    bot: Bot,
    stopping: CancellationToken,
}

impl Server {
    pub async fn bind(settings: Settings, stopping: CancellationToken) -> Result<Self> {
        let secret =
            settings.webhook_secret.as_ref().map(ExposeSecret::expose_secret).filter(|secret| !secret.is_empty());
        let secret = Secret::new(
            secret.context("webhooks cannot be checked; set AGENT_FIX_WEBHOOK_SECRET to the App's secret")?,
        );
        let store = Store::open(&settings).await?;
        let receiver = Receiver { secret, label: settings.label.clone(), intake: Intake::start(store.clone()) };
        let router = Router::new()
            .route("/webhook", post(webhook::receive).with_state(Arc::new(receiver)))
            .merge(health::routes(&settings, &store, &stopping))
            .nest_service("/api", api::routes(settings.clone(), store.clone()))
            .layer(DefaultBodyLimit::max(MAX_BODY_BYTES));
        let address = settings.listen.clone();
        let bot = Bot::new(settings, store).await?;
        let listener = TcpListener::bind(&address).await;
        let listener = listener
            .with_context(|| format!("cannot listen on {address}; set AGENT_FIX_LISTEN to a free host:port"))?;
        Ok(Self { listener, router, bot, stopping })
    }

    pub async fn run(self) -> Result<()> {
        health::serve_during(self.listener, self.router, self.bot.work(self.stopping)).await
    }
}

pub async fn serve(listener: TcpListener, router: Router) -> std::io::Result<()> {
    axum::serve(listener.tap_io(|connection| drop(connection.set_nodelay(true))), router).await
}
