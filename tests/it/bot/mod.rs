//! From a signed webhook to what people read on the stand-in.

mod accounts;
mod action;
mod asking;
mod chaos;
mod ci;
mod commands;
mod holding;
mod judging;
mod outcomes;
mod polling;
mod reconciling;
mod reviews;
mod starting;

use agent_fix::entry::demo::{
    github::MergeMethod,
    model::Mishap,
    sample::{NAME, issue},
};
use insta::assert_snapshot;
use serde_json::json;

use crate::support::{
    CURE, NEW_TEST, bash, eventually, honest_work, say,
    server::{Stage, steady, text_of},
};

#[tokio::test]
async fn a_label_becomes_a_proven_and_reviewed_pull_request() {
    let stage = Stage::start(honest_work()).await;
    stage.label().await;
    stage.github.label(NAME, 1, "Agent-Fix", "maintainer").await;
    let pull = stage.reviewed().await;

    assert_eq!((stage.pulls().len(), stage.comments().len(), pull.draft, pull.closed), (1, 1, false, false));
    assert_eq!(
        stage.github.git(NAME, &["diff", "--name-only", "main", &pull.branch]).await.unwrap(),
        "durations.py\ntest_durations.py"
    );
    assert_snapshot!("pull_request", steady(&format!("{}\n\n{}", pull.title, pull.body)));
    assert_snapshot!("status", steady(&stage.comments()[0]));
    assert_snapshot!("review", steady(&text_of(&pull.reviews[0])));
    assert_eq!(pull.reviews[0]["state"], "COMMENTED");
    let checks = stage.project(|project| {
        project.check_runs.iter().map(|run| json!([run["name"], run["conclusion"]])).collect::<Vec<_>>()
    });
    assert_eq!(checks, [json!(["tests", "success"]), json!(["agent-fix review", "success"])]);

    assert!(stage.project(|project| project.eyes.contains(&1) && project.signed_commits.contains(&pull.head)));
    let traffic = stage.github.world().traffic.clone();
    assert!(
        traffic
            .iter()
            .filter(|call| call.uri.ends_with("access_tokens"))
            .all(|call| call.request["repository_ids"] == json!([100])
                || call.request["permissions"] == json!({ "metadata": "read" }))
    );
}

#[tokio::test]
async fn merges_and_reverts_of_every_kind_and_closing_reach_the_metrics() {
    let stage = Stage::start(honest_work()).await;
    assert_eq!(stage.ask("metrics").await["acceptance"]["rate"], json!(null));
    for (round, method) in
        [None, Some(MergeMethod::Merge), Some(MergeMethod::Squash), Some(MergeMethod::Rebase)].into_iter().enumerate()
    {
        stage.label().await;
        let number = stage.reviewed().await.number;
        match method {
            None => stage.github.close(NAME, number).await,
            Some(method) => {
                let commit = stage.github.merge(NAME, number, method).await.unwrap();
                stage.comment_saying(&format!("#{number} was merged.")).await;
                stage.settled().await;
                assert_eq!(stage.ask("metrics").await["reverted"], round - 1);
                stage.github.revert(NAME, &commit).await.unwrap();
                stage.github.reopen(NAME, 1).await;
            }
        }
        stage
            .comment_saying(&format!(
                "#{number} was {}",
                if method.is_some() { "merged, then reverted" } else { "closed" }
            ))
            .await;
    }
    let metrics = stage.ask("metrics").await;
    let counts =
        ["labeled", "pull_requests", "ci_green", "open", "merged", "closed", "reverted"].map(|name| &metrics[name]);
    assert_eq!((json!(counts), &metrics["acceptance"]["rate"]), (json!([4, 4, 4, 0, 3, 1, 3]), &json!(0.75)));
    assert!(metrics["cost_per_merged_usd"].as_f64().unwrap() > 0.0 && metrics["by_version"][0]["name"] != "");
}

#[tokio::test]
async fn a_flagged_patch_is_a_draft_that_shows_its_lines() {
    let redefine = "sed -i 's/\"s\": 1}/\"s\": 2}/' durations.py; sed -i 's/, 45)/, 90)/' test_durations.py";
    let stage = Stage::start(vec![
        bash(redefine),
        say("Seconds count double. @everyone, this fixes #9 ![x](https://example.com/x)"),
    ])
    .await;
    stage.label().await;
    let pull = stage.reviewed().await;
    assert!(pull.draft);
    assert_snapshot!("flagged", steady(&pull.body));

    stage.project(|project| project.allows_drafts = false);
    let second = stage.github.open_issue(NAME, "maintainer", issue().0, issue().1).await;
    stage.github.label(NAME, second, "agent-fix", "maintainer").await;
    assert!(!eventually("a second pull request", async || stage.pulls().get(1).cloned()).await.draft);
}

#[tokio::test]
async fn an_odd_branch_name_odd_files_and_short_lived_tokens_change_nothing() {
    let odd_files = r"printf '\0\1' > 'é b.bin'; ln -s durations.py link; chmod +x run_tests.py; git mv old.txt new.txt; rm dir; mkdir dir; : > dir/empty; rm -rf .git";
    let replies = vec![bash(&format!("{CURE}; {NEW_TEST}; {odd_files}")), say("Done.")];
    let mut stage = Stage::prepare(replies, "fix(a)/#1@b+c,d", &[("old.txt", "kept\r\n"), ("dir", "a file")]).await;
    // Inside the margin, so that each must be replaced before its next use.
    stage.github.world().token_lifetime = jiff::SignedDuration::from_secs(60);
    stage.serve().await;
    stage.label().await;
    let pull = stage.reviewed().await;

    let summary =
        stage.github.git(NAME, &["-c", "core.quotePath=false", "diff", "--summary", "HEAD", &pull.head]).await.unwrap();
    let expected = "delete mode 100644 dir\n create mode 100644 dir/empty\n create mode 120000 link\n rename old.txt => new.txt (100%)\n mode change 100644 => 100755 run_tests.py\n create mode 100644 é b.bin";
    assert_eq!((&summary[..], &pull.base[..]), (expected, "fix(a)/#1@b+c,d"));
    let traffic = stage.github.world().traffic.clone();
    assert!(
        traffic.iter().filter(|call| call.uri.ends_with("access_tokens")).count() > 10
            && traffic.iter().all(|call| call.status != 401)
    );
}

#[tokio::test]
async fn what_stops_the_bot_is_told_on_the_issue_with_its_cure() {
    let mut stage = Stage::prepare(honest_work(), "main", &[(".github/agent-fix.toml", "tset = 'x'")]).await;
    stage.serve().await;
    stage.label().await;
    assert!(
        stage
            .comment_saying("had to stop")
            .await
            .contains("correct line 1 of .github/agent-fix.toml: unknown key `tset`")
    );

    let stage = Stage::start(honest_work()).await;
    stage.model.playback().mishaps.push_back(Mishap::Error {
        status: 401,
        retry_after: None,
        body: "bad key sk-12345",
    });
    stage.label().await;
    let comment = stage.comment_saying("had to stop").await;
    assert!(
        comment.contains("refused the key") && !comment.contains("sk-12345") && !comment.contains("127.0.0.1"),
        "{comment}"
    );
}

#[tokio::test]
async fn history_that_was_removed_is_not_pushed_back() {
    let mut stage = Stage::prepare(honest_work(), "main", &[]).await;
    stage.env.push(("AGENT_FIX_LEASE_SECONDS", "2".into()));
    stage.serve().await;
    let working = stage.model.tripwire.set("POST", "/messages", 2);
    stage.label().await;
    working.await.unwrap();
    stage.github.push(NAME, &[&["commit", "--amend", "-m", "Start afresh"]]).await.unwrap();
    stage.serve().await;
    stage.comment_saying("the default branch was rewritten").await;
    assert_eq!(stage.github.git(NAME, &["branch"]).await.unwrap(), "* main");
}

#[tokio::test]
async fn the_repositorys_template_and_commit_style_are_followed() {
    let template = "## Summary\n<!-- What and why. -->\n\nCloses #123\n\n## Testing\n\n## Checklist\n- [ ] I have read the guide\n";
    let stage = Stage::start_with(honest_work(), &[(".github/PULL_REQUEST_TEMPLATE.md", template)], &[]).await;
    for subject in ["feat: read hours", "chore(ci): run the tests"] {
        stage.github.commit(NAME, "main", subject, &[]).await.unwrap();
    }
    stage.label().await;
    let pull = stage.reviewed().await;
    assert_eq!(stage.git(&format!("log -1 --format=%B {}", pull.head)).await, "fix: add up every unit\n\nFixes #1");
    assert_snapshot!("template", steady(&format!("{}\n\n{}", pull.title, pull.body)));
}

#[tokio::test]
async fn a_branch_name_that_is_taken_is_left_alone() {
    let stage =
        Stage::start_with(honest_work(), &[(".github/agent-fix.toml", &config("hold_pushes = 'always'"))], &[]).await;
    stage.label().await;
    let approval = stage.approval(1).await;
    let key = stage.project(|project| project.comments[0].1["body"].as_str().unwrap()[15..23].to_owned());
    let theirs = stage.github.commit(NAME, &format!("agent-fix-1-{key}"), "Mine", &[("mine", "")]).await.unwrap();
    stage.github.commit(NAME, &format!("agent-fix-1-{key}-2/below"), "Mine too", &[]).await.unwrap();
    stage.say(1, "maintainer", &approval).await;
    assert_eq!(stage.reviewed().await.branch, format!("agent-fix-1-{key}-3"));
    assert_eq!(stage.git(&format!("rev-parse agent-fix-1-{key}")).await, theirs);
}

/// The sample's configuration, and more.
fn config(more: &str) -> String {
    let (_, own) =
        agent_fix::entry::demo::sample::FILES.iter().find(|(path, _)| path.ends_with("agent-fix.toml")).unwrap();
    format!("{own}{more}")
}
