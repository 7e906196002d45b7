//! What cannot be stored is refused quickly, and fetched from GitHub later.

use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, prlimit};
use tokio::process::Command;

use crate::support::{
    PROGRAM,
    fleet::{Member, Ticket, stage_for},
    postgres::Postgres,
    server::{Stage, client},
};

async fn label_in_vain(stage: &Stage, server: &Member, repository: &str) -> Ticket {
    let started = Instant::now();
    assert_eq!(stage.webhook(&client(), "refused", "ping", "{}").send().await.unwrap().status(), 503);
    assert!(started.elapsed() < Duration::from_secs(7));
    let ticket = Ticket::label(stage, repository, "").await;
    assert_eq!(server.metric(r#"webhooks_total{status="503"}"#).await, Some(3.0));
    assert_eq!(server.get("/healthz").await.0, 200);
    ticket
}

#[tokio::test]
async fn without_the_database() {
    let mut postgres = Postgres::start().await;
    let (mut stage, names) = stage_for(1, &postgres.url).await;
    stage.env.extend([("AGENT_FIX_RECONCILE_SECONDS", "1".into()), ("AGENT_FIX_LEASE_SECONDS", "3".into())]);
    let server = Member::spawn(&stage, "serve");
    server.receive_from(&mut stage).await;
    postgres.crash().await;
    let ticket = label_in_vain(&stage, &server, &names[0]).await;
    assert_eq!((server.get("/readyz").await.0, server.metric("database_up").await), (503, Some(0.0)));

    postgres.recover().await;
    ticket.until_it_rests(&stage).await;
    assert_eq!((server.get("/readyz").await.0, server.metric("database_up").await), (200, Some(1.0)));
}

/// A limit of no bytes on the process's files fails every write, the log's included, and needs no privilege.
#[tokio::test]
async fn with_a_disk_that_takes_nothing() {
    let (mut stage, names) = stage_for(1, "").await;
    stage.env.extend([("AGENT_FIX_RECONCILE_SECONDS", "1".into()), ("AGENT_FIX_LEASE_SECONDS", "3".into())]);
    let (serve, mut shell) = (stage.command("serve"), Command::new("/bin/sh"));
    shell.args(["-c", r#"trap '' XFSZ; exec "$0" serve"#, PROGRAM]).env_clear().envs(stage.env.clone());
    shell.current_dir(serve.as_std().get_current_dir().unwrap()).kill_on_drop(true);
    let server = Member::spawn_as(shell);
    server.receive_from(&mut stage).await;
    let usual = prlimit(Some(server.pid()), Resource::Fsize, Rlimit { current: Some(0), maximum: None }).unwrap();
    let ticket = label_in_vain(&stage, &server, &names[0]).await;

    prlimit(Some(server.pid()), Resource::Fsize, usual).unwrap();
    ticket.until_it_rests(&stage).await;
}

#[tokio::test]
async fn while_no_sandbox_starts_a_fix_waits_and_loses_none_of_its_tries() {
    let stage = Stage::start(crate::support::honest_work()).await;
    let (scratch, aside) = (stage.path("data/scratch"), stage.path("data/aside"));
    std::fs::rename(&scratch, &aside).unwrap();
    std::fs::write(&scratch, "").unwrap();
    stage.label().await;
    crate::support::eventually("the outage", async || stage.log().contains("no sandbox starts").then_some(())).await;
    std::fs::remove_file(&scratch).unwrap();
    std::fs::rename(&aside, &scratch).unwrap();
    stage.reviewed().await;
    assert!(stage.log().contains("sandboxes start again") && !stage.log().contains("try 1"), "{}", stage.log());
}
