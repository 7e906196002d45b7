//! When webhooks fail, GitHub says no, or the repository moves.

use std::time::Duration;

use agent_fix::entry::demo::{github::MergeMethod, sample::NAME};
use serde_json::json;

use crate::support::{bash, eventually, honest_work, server::Stage};

#[tokio::test]
async fn what_was_missed_while_down_is_fetched_at_start_however_far_back() {
    let mut stage = Stage::prepare(honest_work(), "main", &[]).await;
    stage.say(1, "maintainer", "/agent-fix Be brief.").await;
    for _ in 0..120 {
        stage.github.open_issue(NAME, "reporter", "Another", "").await;
    }
    stage.serve().await;
    stage.reviewed().await;
    stage.serve().await;
    stage.idle().await;
    assert!(stage.tasks().len() == 1 && stage.tasks()[0].contains("Be brief."));
}

#[tokio::test]
async fn a_merge_is_found_with_no_webhook_and_no_log_of_one() {
    let stage = Stage::start_with(honest_work(), &[], &[("AGENT_FIX_RECONCILE_SECONDS", "1")]).await;
    stage.label().await;
    let number = stage.reviewed().await.number;
    let installation = stage.project(|project| project.installation.take());
    stage.github.merge(NAME, number, MergeMethod::Squash).await.unwrap();
    stage.project(|project| project.installation = installation);
    stage.comment_saying("was merged").await;
}

#[tokio::test]
async fn a_closed_pull_request_that_is_reopened_is_taken_up_again() {
    let stage = Stage::start(honest_work()).await;
    stage.label().await;
    let number = stage.reviewed().await.number;
    stage.github.world().revoke_tokens();
    stage.github.close(NAME, number).await;
    stage.comment_saying("was closed").await;
    stage.github.reopen(NAME, number).await;
    assert_eq!(stage.reviewed().await.reviews.len(), 1);
}

#[tokio::test]
async fn both_rate_limits_are_sat_out_by_every_job() {
    let stage = Stage::start(honest_work()).await;
    let reset = (jiff::Timestamp::now().as_second() + 6).to_string();
    stage.github.world().refusals.extend([
        (403, vec![("retry-after", "2".into())], "You have exceeded a secondary rate limit"),
        (429, vec![("x-ratelimit-remaining", "0".into()), ("x-ratelimit-reset", reset)], "API rate limit exceeded"),
    ]);
    let calls =
        || Vec::from_iter(stage.github.world().traffic.iter().filter(|call| call.uri.starts_with("/repos")).cloned());
    stage.label().await;
    eventually("the refusal", async || calls().pop()).await;
    tokio::time::sleep(Duration::from_millis(500)).await;
    stage.say(1, "maintainer", "/agent-fix help").await;
    stage.reviewed().await;

    let calls = calls();
    assert!(calls[1].at - calls[0].at >= Duration::from_secs(2) && calls[1].status == 429);
    // One call may have been on its way when the second refusal came.
    assert!(calls[3].at - calls[0].at >= Duration::from_secs(4));
}

#[tokio::test]
async fn a_fix_follows_its_repository_through_a_rename_and_a_transfer_on_enterprise_server() {
    let mut stage = Stage::prepare([vec![bash("sleep 1")], honest_work()].concat(), "main", &[]).await;
    stage.github.world().is_enterprise = true;
    stage.env.push(("AGENT_FIX_GITHUB_URL", format!("{}/api/v3", stage.github.url())));
    stage.serve().await;
    stage.label().await;
    eventually("the agent", async || stage.tasks().pop()).await;
    stage.github.rename(NAME, "example/times").await;
    let number = stage.reviewed().await.number;

    // With no webhook, only GitHub's redirects tell of the move.
    let url = stage.github.world().webhook_url.take();
    stage.github.rename("example/times", "elsewhere/times").await;
    stage.github.close("elsewhere/times", number).await;
    stage.github.world().webhooks.clear();
    stage.github.world().webhook_url = url;
    stage.serve().await;
    stage.comment_saying("was closed").await;
}

#[tokio::test]
async fn an_uninstall_ends_the_work() {
    let stage = Stage::start(vec![bash("sleep 600")]).await;
    stage.label().await;
    eventually("the agent", async || stage.tasks().pop()).await;
    stage.github.uninstall(NAME).await;
    eventually("the end", async || stage.log().contains("fix 1 is ended").then_some(())).await;
    stage.idle().await;
    assert_eq!(stage.ask("metrics").await["labeled"], json!(1));
}
