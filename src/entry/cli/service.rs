//! `serve` and `worker`: starting, logging, and stopping on a signal.

use std::io::{self, Write};

use anyhow::{Context, Result};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;
use tracing::Level;
use tracing_subscriber::{Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use crate::{
    adapters::store::Store,
    base::{
        config::{LogFormat, Settings},
        secrets,
    },
    entry::web::{Mode, Server, health},
    workflows::bot::Bot,
};

pub async fn serve(settings: Settings) -> Result<()> {
    until_stopped(settings.log_format, async |stopping| {
        match stopping.run_until_cancelled(Server::bind(settings, Mode::Serving, stopping.clone())).await.transpose()? {
            Some(server) => server.run().await,
            None => Ok(()),
        }
    })
    .await
}

pub async fn worker(settings: Settings) -> Result<()> {
    until_stopped(settings.log_format, async |stopping| {
        let start = async {
            let store = Store::open(&settings).await?;
            anyhow::Ok((health::routes(&settings, &store, &stopping), Bot::new(settings.clone(), store).await?))
        };
        let Some((probes, bot)) = stopping.run_until_cancelled(start).await.transpose()? else { return Ok(()) };
        let Some(address) = &settings.worker_listen else {
            bot.work(stopping).await;
            return Ok(());
        };
        let listener = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}; set AGENT_FIX_WORKER_LISTEN to a free host:port"))?;
        health::serve_during(listener, probes, bot.work(stopping)).await
    })
    .await
}

/// The first signal asks the service to stop. A second drops it, and its jobs wait for their leases to end.
async fn until_stopped(format: LogFormat, service: impl AsyncFnOnce(CancellationToken) -> Result<()>) -> Result<()> {
    log_as(format);
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut next_signal = async || tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} };
    let stopping = CancellationToken::new();
    let signals = async {
        next_signal().await;
        tracing::info!("stopping once the jobs under way are done or handed back; a second signal stops at once");
        stopping.cancel();
        next_signal().await;
    };
    tokio::select! {
        result = service(stopping.clone()) => result,
        () = signals => Ok(()),
    }
}

fn log_as(format: LogFormat) {
    let lines = tracing_subscriber::fmt::layer().with_writer(|| RedactedStderr).with_target(false);
    let lines = match format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
    };
    tracing_subscriber::registry().with(lines.with_filter(Targets::new().with_target("agent_fix", Level::INFO))).init();
}

/// For a log, which writes each entry in one piece.
pub struct RedactedStderr;

impl Write for RedactedStderr {
    fn write(&mut self, entry: &[u8]) -> io::Result<usize> {
        io::stderr().write_all(secrets::redact(&String::from_utf8_lossy(entry)).as_bytes()).map(|()| entry.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
