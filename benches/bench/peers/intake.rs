//! Signed webhooks, and the memory that they take, beside Probot.

use std::{fs, net::TcpListener, path::Path, process::Stdio, time::Duration};

use agent_fix::entry::demo::{github::INSTALLATION, sample::NAME};
use serde_json::{Value, json};
use sqlx::{AnyConnection, Connection};
use tokio::net::TcpStream;

use super::{Target, compare, install, installed, node, rounds_of};
use crate::{
    load::{Load, timed_id},
    process::{Service, Usage},
    support::{eventually, scratch, server::Stage},
};

const CONNECTIONS: usize = 64;
/// For a compiler to warm up, and a database's log to reach its size.
const WARM_UP: Duration = Duration::from_secs(2);
const TIMED: Duration = Duration::from_secs(3);

struct Served {
    idle_mebibytes: f64,
    usage: Usage,
    deliveries: f64,
}

pub async fn run() {
    install(&["node", "sqlite"]).await;
    let (body, mut rounds) = (payload(), vec![]);
    for _ in 0..rounds_of(5) {
        let mut stage = Stage::prepare(vec![], "main", &[]).await;
        let (service, database) = (Service::on(&mut stage).await, stage.path("data/agent-fix.db"));
        let ours = serve(service, &stage.url, &stage.github.webhook_secret, &body, Some(&database)).await;
        rounds.push([ours, probot(&stage, &body, false).await, probot(&stage, &body, true).await]);
    }
    let peers = |target| [("Probot, storing nothing", target), ("Probot, storing durably", Target::None)];
    let title = format!("Deliveries a second, of {} bytes, {CONNECTIONS} at once", body.len());
    compare(&title, &peers(Target::AtLeast(2.0)), &rounds, |run| run.deliveries / run.usage.seconds);
    let title = "The server's processor time for a delivery, µs";
    compare(title, &peers(Target::None), &rounds, |run| run.usage.cpu_seconds / run.deliveries * 1e6);
    compare("Server memory when idle, MiB", &peers(Target::AtMost(0.5)), &rounds, |run| run.idle_mebibytes);
    compare("Server memory under that load, MiB", &peers(Target::AtMost(0.5)), &rounds, |run| run.usage.mebibytes);
}

/// Octokit's example of `issues.labeled`, made to be about the stand-in's issue so that each delivery leaves a job.
fn payload() -> String {
    let examples = fs::read(installed("node/node_modules/@octokit/webhooks-examples/api.github.com/index.json"));
    let events: Vec<Value> = serde_json::from_slice(&examples.unwrap()).unwrap();
    let examples = events.iter().find(|event| event["name"] == "issues").unwrap()["examples"].as_array().unwrap();
    let mut payload = examples.iter().find(|example| example["action"] == "labeled").unwrap().clone();
    (payload["repository"]["id"], payload["repository"]["full_name"]) = (100.into(), NAME.into());
    (payload["label"]["name"], payload["sender"]["login"]) = ("agent-fix".into(), "maintainer".into());
    (payload["issue"]["number"], payload["installation"]) = (1.into(), json!({ "id": INSTALLATION }));
    payload.to_string()
}

async fn probot(stage: &Stage, body: &str, is_durable: bool) -> Served {
    let (folder, address) = (scratch(), TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    let (secret, database) = (&stage.github.webhook_secret, is_durable.then(|| folder.path().join("probot.db")));
    let mut probot = node("node_modules/probot/bin/probot.js", folder.path());
    probot.arg("run").arg(installed("node/probot.mjs")).envs(database.iter().map(|file| ("DATABASE", file)));
    probot.envs([("HOST", "127.0.0.1"), ("PORT", &address.port().to_string()), ("WEBHOOK_PATH", "/webhook")]);
    probot.envs([("APP_ID", "1"), ("PRIVATE_KEY", stage.github.private_key()), ("WEBHOOK_SECRET", secret)]);
    probot.envs([("GHE_PROTOCOL", "http"), ("GHE_HOST", stage.github.url().trim_start_matches("http://"))]);
    // It would otherwise log each request.
    let service = Service(probot.env("LOG_LEVEL", "warn").stdout(Stdio::null()).spawn().unwrap());
    eventually("Probot", async || TcpStream::connect(address).await.ok()).await;
    serve(service, &address.to_string(), secret, body, database.as_deref()).await
}

/// The server is then killed, and its database must hold each delivery that it accepted.
async fn serve(mut service: Service, url: &str, secret: &str, body: &str, database: Option<&Path>) -> Served {
    let idle_mebibytes = service.idle_mebibytes().await;
    let mut load = Load::connect(url, CONNECTIONS, secret, body, timed_id).await;
    let warming = load.send_for(WARM_UP).await;
    let (usage, deliveries) = service.during(load.send_for(TIMED)).await;
    service.0.kill().await.unwrap();
    if let Some(database) = database {
        sqlx::any::install_default_drivers();
        let mut connection = AnyConnection::connect(&format!("sqlite://{}", database.display())).await.unwrap();
        let stored = sqlx::query_scalar::<_, i64>("SELECT COUNT(*) FROM deliveries").fetch_one(&mut connection).await;
        assert_eq!(stored.unwrap() as usize, warming + deliveries);
    }
    Served { idle_mebibytes, usage, deliveries: deliveries as f64 }
}
