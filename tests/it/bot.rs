//! From a signed webhook to what people read on the stand-in.

use agent_fix::demo::{
    github::MergeMethod,
    model::Mishap,
    sample::{NAME, issue},
};
use insta::assert_snapshot;
use serde_json::json;

use crate::support::{
    CURE, NEW_TEST, bash, eventually, honest_work, say,
    server::{Stage, steady},
};

#[tokio::test]
async fn a_label_becomes_a_proven_and_reviewed_pull_request() {
    let stage = Stage::start(honest_work()).await;
    stage.project(|project| (0..150).for_each(|_| drop(project.add_comment(1, "reporter", "Me too."))));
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
    assert_snapshot!("review", steady(pull.reviews[0]["body"].as_str().unwrap().split_once('\n').unwrap().1));
    assert_eq!(pull.reviews[0]["state"], "COMMENTED");
    let checks = stage.project(|project| {
        project.check_runs.iter().map(|run| json!([run["name"], run["conclusion"]])).collect::<Vec<_>>()
    });
    assert_eq!(checks, [json!(["tests", "success"]), json!(["agent-fix review", "success"])]);

    let judged = stage.model.playback().requests.as_ref().unwrap().last().unwrap().1.to_string();
    assert!(judged.contains("+        total += int") && !judged.contains("Each unit replaced"), "{judged}");
    let traffic = stage.github.world().traffic.clone();
    assert!(
        traffic
            .iter()
            .filter(|call| call.uri.ends_with("access_tokens"))
            .all(|call| call.request["repository_ids"] == json!([100]))
    );
}

#[tokio::test]
async fn merges_and_reverts_of_every_kind_and_closing_reach_the_metrics() {
    let stage = Stage::start(honest_work()).await;
    assert_eq!(stage.ask("metrics").await["acceptance"], json!(null));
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
            }
        }
        stage
            .comment_saying(&format!(
                "#{number} was {}",
                if method.is_some() { "merged, then reverted" } else { "closed" }
            ))
            .await;
    }
    let expected = json!({ "labeled": 4, "pull_requests": 4, "open": 0, "merged": 3, "closed": 1, "reverted": 3, "acceptance": 0.75 });
    assert_eq!(stage.ask("metrics").await, expected);
}

#[tokio::test]
async fn only_a_writer_adding_our_label_starts_a_run() {
    let stage = Stage::start(honest_work()).await;
    for (label, by) in
        [("bug", "maintainer"), ("agent-fix", "other[bot]"), ("agent-fix", "triager"), ("agent-fix", "stranger")]
    {
        stage.github.label(NAME, 1, label, by).await;
    }
    assert_eq!(stage.settled().await, ["ignored", "ignored", "done", "done"]);
    stage.comment_saying("write access").await;
    assert_eq!((stage.comments().len(), &stage.ask("metrics").await["labeled"]), (1, &json!(0)));
    assert!(stage.model.playback().requests.as_ref().unwrap().is_empty());
}

#[tokio::test]
async fn a_model_that_only_claims_success_yields_no_pull_request() {
    let stage = Stage::start(vec![say("I fixed it and all tests pass.")]).await;
    stage.label().await;
    assert_snapshot!("no_pull_request", steady(&stage.comment_saying("No pull request").await));
    assert!(stage.pulls().is_empty());
    assert_eq!(stage.github.git(NAME, &["branch"]).await.unwrap(), "* main");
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
    let second = stage.github.open_issue(NAME, issue().0, issue().1).await;
    stage.github.label(NAME, second, "agent-fix", "maintainer").await;
    assert!(!eventually("a second pull request", async || stage.pulls().get(1).cloned()).await.draft);
}

#[tokio::test]
async fn red_ci_and_a_judge_that_gives_no_scores_are_reported_as_such() {
    let mut stage =
        Stage::prepare(honest_work(), "main", &[(".github/workflows/ci.yml", "steps:\n- run: ! grep += durations.py")])
            .await;
    stage.model.playback().recording.judge = say("Looks great to me!");
    stage.serve().await;
    stage.label().await;
    stage.reviewed().await;
    assert!(stage.comments()[0].contains("- CI: ❌ did not pass: `tests`\n- Review: ⚠️ unscored"));
    assert_eq!(stage.project(|project| project.check_runs[1]["conclusion"].clone()), "failure");
}

#[tokio::test]
async fn an_odd_branch_name_odd_files_and_short_lived_tokens_change_nothing() {
    let odd_files = r"printf '\0\1' > 'é b.bin'; ln -s durations.py link; chmod +x run_tests.py; git mv old.txt new.txt; rm -rf .git";
    let replies = vec![bash(&format!("{CURE}; {NEW_TEST}; {odd_files}")), say("Done.")];
    let mut stage = Stage::prepare(replies, "fix(a)/#1@b+c,d", &[("old.txt", "kept\r\n")]).await;
    // Inside the margin, so that each must be replaced before its next use.
    stage.github.world().token_lifetime = jiff::SignedDuration::from_secs(60);
    stage.serve().await;
    stage.label().await;
    let pull = stage.reviewed().await;

    let summary =
        stage.github.git(NAME, &["-c", "core.quotePath=false", "diff", "--summary", "HEAD", &pull.head]).await.unwrap();
    let expected = "create mode 120000 link\n rename old.txt => new.txt (100%)\n mode change 100644 => 100755 run_tests.py\n create mode 100644 é b.bin";
    assert_eq!((&summary[..], &pull.base[..]), (expected, "fix(a)/#1@b+c,d"));
    let traffic = stage.github.world().traffic.clone();
    assert!(
        traffic.iter().filter(|call| call.uri.ends_with("access_tokens")).count() > 10
            && traffic.iter().all(|call| call.status < 400)
    );
}

#[tokio::test]
async fn a_revoked_token_is_replaced() {
    let stage = Stage::start(honest_work()).await;
    stage.label().await;
    let pull = stage.reviewed().await;
    stage.github.world().revoke_tokens();
    stage.github.close(NAME, pull.number).await;
    stage.comment_saying("was closed").await;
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
