use std::{cell::RefCell, collections::HashSet};

use futures_util::future::join_all;

use crate::support::{
    eventually, honest_work,
    postgres::Postgres,
    server::{Stage, client},
};

#[tokio::test]
async fn kill_9_under_load_loses_no_acknowledged_delivery() {
    let (mut stage, client, acknowledged) = (Stage::start(vec![]).await, client(), RefCell::new(HashSet::new()));
    let body = format!(r#"{{"padding":"{}"}}"#, "x".repeat(8000));
    let requests = |sender| (0..100).map(move |number| format!("{sender}-{number}"));
    let senders: Vec<Vec<_>> = (0..32)
        .map(|sender| requests(sender).map(|id| (stage.webhook(&client, &id, "ping", &body[..]), id)).collect())
        .collect();
    let load = join_all(senders.into_iter().map(async |requests| {
        for (request, id) in requests {
            let Ok(response) = request.send().await else { return true };
            assert_eq!(response.status(), 202);
            acknowledged.borrow_mut().insert(id);
        }
        false
    }));
    let kill = async {
        eventually("load", async || (acknowledged.borrow().len() >= 500).then_some(())).await;
        stage.kill().await;
    };
    assert!(tokio::join!(load, kill).0.contains(&true), "the load ended before the kill");

    let stored = stage.ask("deliveries --limit 0").await;
    let stored: HashSet<_> =
        stored.as_array().unwrap().iter().map(|row| row["id"].as_str().unwrap().to_owned()).collect();
    assert_eq!(acknowledged.borrow().difference(&stored).count(), 0);
}

/// Each kill comes just after a request took effect, and before the server could learn so.
async fn killed_at_every_stage(database_url: &str) {
    let mut stage = Stage::prepare(honest_work(), "main", &[]).await;
    stage.env.extend([("AGENT_FIX_LEASE_SECONDS", "2".into()), ("AGENT_FIX_DATABASE_URL", database_url.into())]);
    let (github, model) = (&stage.github.tripwire, &stage.model.tripwire);
    let moments = [
        ("admitting", github.set("GET", "/permission", 1)),
        ("commenting", github.set("POST", "/comments", 1)),
        ("the agent's last step", model.set("POST", "/messages", 3)),
        ("judging", model.set("POST", "/messages", 5)),
        ("committing", github.set("POST", "/git/commits", 1)),
        ("making the branch", github.set("POST", "/git/refs", 1)),
        ("opening", github.set("POST", "/pulls", 1)),
        ("watching CI", github.set("GET", "/status", 1)),
        ("reviewing", github.set("POST", "/reviews", 1)),
        ("adding the check", github.set("POST", "/check-runs", 1)),
    ];
    stage.serve().await;
    stage.label().await;
    for (what, mut moment) in moments {
        eventually(what, async || moment.try_recv().ok()).await;
        stage.serve().await;
    }

    let pull = stage.reviewed().await;
    assert!(pull.body.contains("Verified") && !pull.draft, "{}", pull.body);
    assert_eq!((stage.pulls().len(), stage.comments().len(), pull.reviews.len()), (1, 1, 1));
    assert_eq!(stage.project(|project| project.check_runs.len()), 2);
    assert_eq!(stage.github.git(agent_fix::entry::demo::sample::NAME, &["branch"]).await.unwrap().lines().count(), 2);
}

#[tokio::test]
async fn killed_at_every_stage_on_sqlite() {
    killed_at_every_stage("").await;
}

#[tokio::test]
async fn killed_at_every_stage_on_postgres() {
    killed_at_every_stage(&Postgres::start().await.url).await;
}

#[tokio::test]
async fn killed_during_the_verdict_the_agent_is_not_asked_again() {
    let slow_when_fixed = "test = 'grep -q += durations.py && sleep 1.2345; python3 run_tests.py $AGENT_FIX_REPORT'";
    let mut stage = Stage::prepare(honest_work(), "main", &[(".github/agent-fix.toml", slow_when_fixed)]).await;
    stage.env.push(("AGENT_FIX_LEASE_SECONDS", "2".into()));
    stage.serve().await;
    stage.label().await;
    eventually("the verdict", async || {
        stage.log().split_once("the agent finished")?.1.contains("testing").then_some(())
    })
    .await;
    stage.serve().await;
    assert!(stage.reviewed().await.body.contains("Verified"));
    assert_eq!((stage.pulls().len(), stage.model.playback().requests.as_ref().unwrap().len()), (1, 3 + 2));
}
