//! All that reads deliveries and Fixes, on SQLite.

use std::{path::Path, time::Duration};

use agent_fix::{
    adapters::store::Queue,
    entry::demo::{github::INSTALLATION, sample::NAME},
    workflows::bot::{self, Fix},
};
use serde_json::{Value, json};
use sqlx::{AnyConnection, AssertSqlSafe, Connection};

use super::{Sheet, serve, word};
use crate::{
    dashboard,
    process::{measured, ours},
    support::{
        honest_work,
        server::{Stage, client},
    },
};

const JOBS: i64 = 50;

/// Each has a job. The newest tenth still wait, all for one issue, as after a flood.
pub async fn deliveries(sheet: &mut Sheet, count: usize) {
    let mut stage = Stage::prepare(vec![], "main", &[]).await;
    let (store, folder, mut random) = (stage.store().await, &stage.path(""), fastrand::Rng::with_seed(3));
    let payload = json!({
        "action": "labeled",
        "label": { "name": "agent-fix" },
        "issue": { "number": 1, "title": "Title" },
        "repository": { "id": 100, "full_name": NAME, "description": (0..100).map(|_| word(&mut random) + " ").collect::<String>() },
        "installation": { "id": INSTALLATION },
        "sender": { "login": "maintainer" },
    });
    let job = bot::delivery("", "issues", payload.to_string().into(), "agent-fix").unwrap().job.unwrap();
    let fill = format!(
        "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})
        INSERT INTO deliveries (id, event, received_at, payload)
        SELECT printf('%08x-0000-11f1-8000-000000000000', n * 2654435761 % 4294967296), 'issues', {now} - {count} + n, X'{}'
        FROM numbers;

        INSERT INTO jobs (queue, once_key, lane, state, due_at, payload)
        SELECT 'quick', 'delivery ' || id, '{}', CASE WHEN number > {done} THEN 'waiting' ELSE 'done' END, received_at, '{}'
        FROM deliveries ORDER BY number",
        hex::encode(lz4_flex::block::compress_prepend_size(payload.to_string().as_bytes())),
        job.lane.unwrap(),
        job.payload,
        now = jiff::Timestamp::now().as_millisecond(),
        done = count - count / 10,
    );
    let url = format!("sqlite://{}", stage.path("data/agent-fix.db").display());
    let mut connection = AnyConnection::connect(&url).await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(format!("PRAGMA cache_size = -500000; {fill}")))
        .execute(&mut connection)
        .await
        .unwrap();

    let first = "deliveries --payload 9e3779b1-0000-11f1-8000-000000000000";
    sheet.commands(folder, &["deliveries", first, "deliveries --limit 0", "deliveries --limit 0 --json"]).await;
    copy(sheet, folder).await;

    let service = serve(&mut stage).await;
    let last = format!("SELECT state FROM jobs WHERE id = {}", (count as i64 * 9 / 10 + JOBS).min(count as i64));
    let mut state = async || sqlx::query_scalar::<_, String>(AssertSqlSafe(&last[..])).fetch_one(&mut connection).await;
    let working = async {
        while state().await.unwrap() != "done" {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    sheet.note(&format!("serve, {JOBS} jobs of the backlog"), service.during(working).await.0);
    assert!(store.backlog(Queue::Quick).await.unwrap().due < count as i64 / 10);
    sheet.request(&service, "POST /webhook", stage.webhook(&client(), "new", "issues", payload.to_string())).await;
    for path in ["/healthz", "/readyz", "/metrics"] {
        sheet.get((&stage, &service), path).await;
    }
}

async fn copy(sheet: &mut Sheet, folder: &Path) {
    sheet.commands(folder, &["backup copy", "restore copy --check"]).await;
    let (usage, ran) = measured(ours("restore copy", folder).env("AGENT_FIX_DATA", folder.join("restored"))).await;
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    sheet.note("restore copy", usage);
}

pub async fn fixes(sheet: &mut Sheet, count: usize) {
    let mut stage = Stage::prepare(honest_work(), "main", &[]).await;
    let (service, folder) = (serve(&mut stage).await, &stage.path(""));
    stage.label().await;
    stage.reviewed().await;
    dashboard::fill(&stage, count).await;
    let (store, site) = (stage.store().await, (&stage, &service));

    let (usage, ran) =
        measured(&ours(&format!("trace {}", store.fix::<Fix>(1).await.unwrap().latest_attempt()), folder)).await;
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    sheet.note("trace", usage);
    sheet.commands(folder, &["metrics", "metrics --csv", "release list"]).await;
    sheet.commands(folder, &["judge calibrate", "judge calibrate --sample 10"]).await;
    copy(sheet, folder).await;

    sheet.pages(site, &dashboard::PAGES).await;
    for path in ["/api/openapi.json", "/metrics"] {
        sheet.get(site, path).await;
    }
    let waiting: Vec<Value> = store.dataset_part("sample", None, "waiting", 0..1).await.unwrap();
    for path in ["/api/dataset/accept", "/api/dataset/refuse"] {
        sheet.post(site, path, json!({ "name": "sample", "task": waiting[0]["id"] })).await;
    }
    sheet.post(site, "/api/fixes/1/rate", json!({ "good": true })).await;
    for path in ["/api/fixes/1/retry", "/api/fixes/1/stop"] {
        sheet.post(site, path, json!({})).await;
    }
    let experiment: Option<agent_fix::workflows::eval::Experiment> = store.experiment("first").await.unwrap();
    let version = experiment.unwrap().agent.unwrap().id();
    sheet.post(site, "/api/releases/promote", json!({ "version": version, "override_reason": "a trial" })).await;
    sheet.post(site, "/api/releases/rollback", json!({ "version": version })).await;
}
