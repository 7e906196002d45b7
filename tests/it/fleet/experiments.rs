//! Experiments that a server is asked for.

use agent_fix::{
    adapters::{github::RepositoryId, store::Cap},
    base::{Usd, config::Settings},
    entry::demo::sample::NAME,
    workflows::dataset::{Dataset, Location},
};
use serde_json::json;

use crate::support::{
    Checkout, Ran, calls,
    fleet::{Member, Ticket, stage_for},
    postgres::Postgres,
    server::Stage,
};

/// Tasks that are resolved by a question, and so cost one call each. Their checkout is the one returned.
async fn prepare(database_url: &str, tasks: usize) -> (Stage, String, Checkout) {
    let ((mut stage, mut names), checkout) = (stage_for(1, database_url).await, Checkout::sample());
    stage.env.extend([("AGENT_FIX_API_TOKEN", "a-token".into()), ("AGENT_FIX_TRIALS_AT_ONCE", "1".into())]);
    let base = checkout.shell("git rev-parse HEAD");
    let unclear = |number| json!({ "instance_id": format!("t{number}"), "repo": NAME, "base_commit": base.trim(), "problem_statement": format!("Support unit number {number}"), "category": "ask_first", "clarification": "which unit" });
    checkout.write_lines("tasks.jsonl", &Vec::from_iter((0..tasks).map(unclear)));
    let [file, repo] = ["tasks.jsonl", "repo"].map(|name| checkout.path(name).display().to_string());
    stage.ask(&format!("dataset import d {file} --repo {repo}")).await;
    let question = vec![calls(&[("ask", json!({ "question": "Which?" }))])];
    stage.model.playback().recording.agent_on.push(("Support unit".into(), question));
    stage.model.playback().requests = Some(vec![]);
    (stage, names.remove(0), checkout)
}

async fn ask(stage: &Stage, server: &Member, name: &str) -> Ran {
    let line = format!("eval run {name} --dataset d --agent agent.toml --json --server {}", server.ready().await);
    Ran::of(&mut stage.command(&line)).await
}

#[tokio::test]
async fn they_spread_over_processes_share_their_attempts_and_hold_up_no_fix() {
    let postgres = Postgres::start().await;
    let (mut stage, repository, checkout) = prepare(&postgres.url, 5).await;
    // From now on the commit is only at GitHub, and no process has a mirror.
    stage.git(&format!("fetch {} HEAD:refs/heads/old", checkout.path("repo").display())).await;
    drop(checkout);
    let (id, installation) = stage.project(|project| (project.id, project.installation.unwrap()));
    let (store, location) =
        (stage.store().await, Location::GitHub(RepositoryId { id, name: NAME.into(), installation }));
    let (mut settings, folder) = (Settings::default(), crate::support::scratch());
    settings.data = folder.path().into();
    Dataset::new(&store, &settings, "d").unwrap().remember(NAME, &location).await.unwrap();

    let members = ["serve", "serve", "worker"].map(|role| Member::spawn(&stage, role));
    members[0].receive_from(&mut stage).await;
    let begun = [1, 2, 3].map(|nth| stage.model.tripwire.hold("POST", "/messages", nth));
    let meanwhile = async {
        // Three at once, with one slot each, is all three processes.
        let replies = futures_util::future::try_join_all(begun).await.unwrap();
        Ticket::label(&stage, &repository, "").await.until_it_rests(&stage).await;
        drop(replies);
    };
    let (one, other, ()) = tokio::join!(ask(&stage, &members[0], "one"), ask(&stage, &members[1], "other"), meanwhile);
    assert_eq!([&one.json()["resolved"], &other.json()["resolved"]], [5, 5], "{}", one.stderr);
    assert_eq!(stage.requests().len(), 5 + 4);
    let rows = stage.ask("eval export one").await;
    let cost: Usd =
        rows["rows"].as_array().unwrap().iter().map(|row| Usd::from(row["cost_usd"].as_f64().unwrap())).sum();
    assert_eq!(store.spent(&Cap::daily_for_experiments(Usd::ZERO)).await.unwrap(), cost);
}

#[tokio::test]
async fn they_leave_half_of_the_days_budget_and_a_process_with_other_sandboxes_passes_them_on() {
    let postgres = Postgres::start().await;
    let (mut stage, repository, _checkout) = prepare(&postgres.url, 4).await;
    // Half of it covers an attempt's limit of $3, but not on top of what two have cost.
    stage.env.push(("AGENT_FIX_USD_PER_DAY", "6.008".into()));
    stage.write("unlike.toml", "[sandboxes]\nenv = { TZ = 'Asia/Tokyo' }");
    let (server, unlike) =
        (Member::spawn(&stage, "serve"), Member::start(&stage, "worker --settings unlike.toml").await);
    server.receive_from(&mut stage).await;

    let ran = ask(&stage, &server, "one").await;
    let resolved = ran.json()["resolved"].as_f64().unwrap();
    assert!(ran.code == 3 && (1.0..4.0).contains(&resolved), "{}", ran.stdout);
    assert_eq!(server.metric(r#"job_tries_total{queue="trial",outcome="done"}"#).await, Some(resolved));
    assert_eq!(unlike.metric(r#"job_tries_total{queue="trial",outcome="done"}"#).await, Some(0.0));
    Ticket::label(&stage, &repository, "").await.until_it_rests(&stage).await;
}
