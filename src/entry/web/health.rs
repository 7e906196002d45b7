//! `/healthz`, `/readyz` and `/metrics`. They share the webhook's public port, so they name no repository.

use std::{sync::atomic::AtomicU64, time::Duration};

use anyhow::Result;
use axum::{Router, extract::State, http::StatusCode, response::IntoResponse, routing::get, serve::ListenerExt};
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        family::Family,
        gauge::{ConstGauge, Gauge},
    },
    registry::Registry,
};
use tokio::{net::TcpListener, time::timeout};
use tokio_util::sync::CancellationToken;

use super::webhook;
use crate::{
    adapters::store::{Cap, Queue, Store},
    base::{Usd, config::Settings},
    workflows::{bot, eval::Releases},
};

const PATIENCE: Duration = Duration::from_secs(2);
/// For requests that are under way when the work has ended. An experiment's would never end by itself.
const LAST_REQUESTS: Duration = Duration::from_secs(3);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Clone)]
struct Health {
    store: Store,
    daily_budget: Usd,
    stopping: CancellationToken,
}

pub fn routes(settings: &Settings, store: &Store, stopping: &CancellationToken) -> Router {
    let health = Health { store: store.clone(), daily_budget: settings.usd_per_day, stopping: stopping.clone() };
    Router::new()
        // It asks nothing of the database, since a restart would not bring that back.
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
        .with_state(health)
}

/// Answers for as long as `work` goes on, so that a process that is stopping still stores webhooks and shows itself.
pub async fn serve_during(listener: TcpListener, router: Router, work: impl Future<Output = ()>) -> Result<()> {
    tracing::info!("listening on http://{}", listener.local_addr()?);
    let worked = CancellationToken::new();
    let server = axum::serve(listener.tap_io(|connection| drop(connection.set_nodelay(true))), router);
    let work = async {
        work.await;
        worked.cancel();
        tokio::time::sleep(LAST_REQUESTS).await;
    };
    tokio::select! {
        served = server.with_graceful_shutdown(worked.clone().cancelled_owned()) => Ok(served?),
        () = work => Ok(()),
    }
}

async fn readiness(State(health): State<Health>) -> (StatusCode, &'static str) {
    if health.stopping.is_cancelled() {
        return (StatusCode::SERVICE_UNAVAILABLE, "stopping\n");
    }
    match timeout(PATIENCE, health.store.ping()).await {
        Ok(Ok(())) => (StatusCode::OK, "ok\n"),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "the database does not answer\n"),
    }
}

/// The process's own counters are served without the database too, when they matter most.
async fn metrics(State(health): State<Health>) -> impl IntoResponse {
    let mut registry = Registry::with_prefix("agent_fix");
    let is_up = matches!(timeout(PATIENCE, health.read_database(&mut registry)).await, Ok(Ok(())));
    registry.register("database_up", "Whether the database answered this scrape", ConstGauge::new(i64::from(is_up)));
    registry.register("daily_budget_usd", "What a day may cost", ConstGauge::new(f64::from(health.daily_budget)));
    registry.register("job_tries", "Tries of jobs in this process, by how they ended", bot::TRIES.clone());
    registry.register("webhooks", "Webhooks that this process answered, by status", webhook::ANSWERS.clone());
    let mut text = String::new();
    encode(&mut text, &registry).expect("a string takes any text");
    ([("content-type", OPEN_METRICS)], text)
}

impl Health {
    async fn read_database(&self, registry: &mut Registry) -> Result<()> {
        let (store, jobs) = (&self.store, Family::<_, Gauge>::default());
        let waits = Family::<_, Gauge<f64, AtomicU64>>::default();
        for queue in Queue::ALL {
            let (backlog, queue) = (store.backlog(queue).await?, ("queue", queue.name()));
            for (state, count) in [("due", backlog.due), ("delayed", backlog.delayed), ("running", backlog.running)] {
                jobs.get_or_create(&[queue, ("state", state)]).set(count);
            }
            waits.get_or_create(&[queue]).set(backlog.longest_wait.as_secs_f64());
        }
        registry.register("jobs", "Unfinished jobs", jobs);
        registry.register("oldest_due_job_seconds", "How long the oldest due job has waited", waits);

        let failed = store.failed_within(Duration::from_secs(3600)).await?;
        registry.register("jobs_failed_last_hour", "Jobs that were given up on", ConstGauge::new(failed));
        let spent = f64::from(store.spent(&Cap::daily(self.daily_budget)).await?);
        registry.register("spent_today_usd", "Spent or reserved since midnight UTC", ConstGauge::new(spent));
        let overview = Releases::overview(store, None).await?;
        let alarms = overview.alarms.iter().filter(|alarm| overview.stable.as_ref() == Some(&alarm.version)).count();
        registry.register("alarms", "Alarms on the version in use", ConstGauge::new(alarms as i64));
        Ok(())
    }
}
