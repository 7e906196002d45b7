//! One process takes over from another that is stopping, or paused.

use agent_fix::{pipeline::agent::Entry, workflows::bot::Fix};
use rustix::process::Signal;
use serde_json::Value;

use crate::support::{
    bash, eventually,
    fleet::{Member, Ticket, pause, stage_for},
    postgres::Postgres,
    server::client,
};

#[tokio::test]
async fn a_stopping_server_keeps_the_reply_that_it_waits_for_and_hands_the_attempt_on() {
    let postgres = Postgres::start().await;
    let (mut stage, names) = stage_for(1, &postgres.url).await;
    // With such a lease, only a job that was handed back can go on.
    stage.env.extend([("AGENT_FIX_LEASE_SECONDS", "600".into()), ("AGENT_FIX_LOG_FORMAT", "JSON".into())]);
    stage.model.playback().requests = Some(vec![]);
    let (mut server, asked) = (Member::spawn(&stage, "serve"), stage.model.tripwire.hold("POST", "/messages", 1));
    server.receive_from(&mut stage).await;
    assert_eq!(server.get("/readyz").await.0, 200);
    let ticket = Ticket::label(&stage, &names[0], "").await;
    let reply = asked.await.unwrap();

    server.signal(Signal::TERM);
    server.logs("stopping").await;
    let webhook = stage.webhook(&client(), "late", "ping", "{}").send().await.unwrap().status().as_u16();
    assert_eq!([server.get("/readyz").await.0, server.get("/healthz").await.0, webhook], [503, 200, 202]);
    assert_eq!(server.metric(r#"jobs{queue="slow",state="running"}"#).await, Some(1.0));
    let metrics = server.get("/metrics").await.1;
    assert!(!metrics.contains("durations") && !metrics.contains("example"), "{metrics}");
    drop(reply);
    assert!(server.child.wait().await.unwrap().success());
    assert_eq!(stage.requests().len(), 1);

    let worker = Member::start(&stage, "worker").await;
    ticket.until_it_rests(&stage).await;
    assert_eq!((stage.requests().len(), ticket.pulls(&stage).len()), (2 + 2, 1));
    assert!(worker.metric("spent_today_usd").await.unwrap() < 0.05, "no call stays counted at its worst case");
    let log = server.log() + &worker.log();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    for words in ["fix 1 begins", "step 1 ", "resuming after step 1", "fix 1 is open"] {
        let line = lines.iter().find(|line| line["message"].as_str().unwrap().starts_with(words)).expect(words);
        assert_eq!(line["span"]["id"], 1, "{line}");
    }
}

#[tokio::test]
async fn a_long_command_does_not_hold_up_a_stop_or_cost_the_job_a_try() {
    let folder = crate::support::scratch();
    let (mut stage, names) = stage_for(1, &format!("sqlite://{}/db", folder.path().display())).await;
    stage.env.extend([("AGENT_FIX_LEASE_SECONDS", "600".into()), ("AGENT_FIX_SHUTDOWN_SECONDS", "1".into())]);
    stage.model.playback().recording.agent = vec![bash("sleep 600")];
    let mut server = Member::spawn(&stage, "serve");
    server.receive_from(&mut stage).await;
    Ticket::label(&stage, &names[0], "").await;
    server.logs("sleep 600").await;
    server.signal(Signal::INT);
    assert!(eventually("the exit", async || server.child.try_wait().unwrap()).await.success());

    let lease = stage.store().await.claim(agent_fix::adapters::store::Queue::Slow, Default::default()).await.unwrap();
    assert_eq!(lease.unwrap().tries, 1);
    assert_eq!(std::fs::read_dir(server.path("data/scratch")).unwrap().count(), 0);
}

/// It is paused with two answers on their way: the model's, which it would store, and GitHub's word that the issue has
/// no comment yet, on which it would write one.
#[tokio::test]
async fn a_worker_that_was_paused_writes_nothing_late() {
    let postgres = Postgres::start().await;
    let (mut stage, names) = stage_for(1, &postgres.url).await;
    stage.env.push(("AGENT_FIX_LEASE_SECONDS", "3".into()));
    let asked = stage.model.tripwire.hold("POST", "/messages", 1);
    let paused = Member::spawn(&stage, "serve");
    paused.receive_from(&mut stage).await;
    // The attempt reads the comments too, and only its list is rendered.
    let looked = stage.github.tripwire.hold_when(|request| {
        request.uri().path().ends_with("/comments") && request.headers()["accept"] == "application/vnd.github+json"
    });
    let ticket = Ticket::label(&stage, &names[0], "").await;
    let answers = (asked.await.unwrap(), looked.await.unwrap());
    paused.signal(Signal::STOP);
    drop(answers);

    // The successor is kept waiting at the same step, so that the place in the trace is still free.
    let asked = stage.model.tripwire.hold("POST", "/messages", 1);
    let successor = Member::spawn(&stage, "serve");
    successor.receive_from(&mut stage).await;
    let reply = asked.await.unwrap();
    eventually("the comment", async || ticket.comments(&stage).pop()).await;
    paused.signal(Signal::CONT);
    eventually("both jobs to be lost", async || {
        (paused.log().matches("WARN fix{id=1}: the job has passed to another worker").count() >= 2).then_some(())
    })
    .await;
    pause(0.3).await;
    let store = stage.store().await;
    let trace: Vec<Entry> = store.trace(&store.fix::<Fix>(1).await.unwrap().latest_attempt()).await.unwrap();
    assert!(matches!(trace[..], [Entry::Task { .. }]), "{trace:?}");

    drop(reply);
    ticket.until_it_rests(&stage).await;
    assert_eq!((ticket.comments(&stage).len(), ticket.pulls(&stage).len()), (1, 1));
}
