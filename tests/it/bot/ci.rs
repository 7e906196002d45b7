//! The same CI as people.

use agent_fix::entry::demo::{github::PullRequest, sample::NAME};
use insta::assert_snapshot;
use serde_json::json;

use crate::support::{
    eventually, honest_work,
    server::{Stage, steady},
};

const WORKFLOW: &str = ".github/workflows/ci.yml";
const NEEDS_A_CHANGELOG: &str = "- run: test -e CHANGES || { echo 'the changelog is missing'; exit 1; }";
const IMPATIENT: [(&str, &str); 2] = [("AGENT_FIX_CI_START_SECONDS", "1"), ("AGENT_FIX_CI_DEADLINE_SECONDS", "3")];

async fn labeled(workflow: &str, env: &[(&'static str, &str)]) -> Stage {
    let stage = Stage::start_with(honest_work(), &[(WORKFLOW, workflow)], env).await;
    stage.on("the changelog is missing", "echo fixed > CHANGES", "With a changelog.");
    stage.label().await;
    stage
}

async fn opened(stage: &Stage) -> PullRequest {
    eventually("a pull request", async || stage.pulls().pop()).await
}

async fn ci_says(stage: &Stage, words: &str) -> PullRequest {
    let says =
        || stage.comments()[0].contains(&format!("- CI: {words}")) && stage.comments()[0].contains("for a maintainer");
    eventually(words, async || says().then_some(())).await;
    stage.idle().await;
    stage.pulls().pop().unwrap()
}

#[tokio::test]
async fn red_ci_goes_to_the_agent_with_its_log_and_the_draft_ends_only_on_green() {
    let stage = labeled(NEEDS_A_CHANGELOG, &[]).await;
    assert!(opened(&stage).await.draft);
    let pull = stage.resting(2).await;
    assert_eq!(
        stage.git(&format!("log --format=%s main..{}", pull.head)).await,
        "Repair what CI found\nAdd up every unit"
    );
    assert!(
        !pull.draft
            && pull.reviews.len() == 1
            && pull.body.contains("With a changelog.")
            && !pull.body.contains("Each unit")
    );
    assert_snapshot!("repair_task", stage.tasks()[1]);
}

#[tokio::test]
async fn repairs_are_capped() {
    let stage = Stage::start_with(honest_work(), &[(WORKFLOW, "- run: false")], &[]).await;
    stage.on("CI fails", "echo again >> NOTES", "Tried.");
    stage.label().await;
    let pull = stage.resting(3).await;
    assert!(pull.draft && stage.tasks().len() == 3);
    let (on, note) = stage.project(|project| project.comments[1].clone());
    assert_eq!(on, pull.number);
    assert_snapshot!("still_red", steady(note["body"].as_str().unwrap()));
}

#[tokio::test]
async fn a_check_that_is_red_on_the_base_too_is_reported_and_not_chased() {
    let stage = Stage::start_with(honest_work(), &[(WORKFLOW, NEEDS_A_CHANGELOG)], &[]).await;
    let base = stage.git("rev-parse main").await;
    stage.project(|project| project.show_run(None, &base, Some("failure")));
    stage.label().await;
    stage.reviewed().await;
    assert!(ci_says(&stage, "❌ failed on the base too, and so not chased: `tests`").await.draft);
    assert_eq!(stage.tasks().len(), 1);
}

#[tokio::test]
async fn ci_that_skips_drafts_is_started_by_leaving_draft() {
    let stage = labeled(&format!("types: [ready_for_review]\nif: draft == false\n{NEEDS_A_CHANGELOG}"), &[]).await;
    let pull = stage.resting(2).await;
    let runs =
        stage.project(|project| project.workflow_runs.iter().map(|run| run["conclusion"].clone()).collect::<Vec<_>>());
    assert_eq!((pull.draft, json!(runs)), (false, json!(["skipped", "failure", "success"])));
}

#[tokio::test]
async fn ci_that_is_silent_skipped_unapproved_or_cancelled_is_not_green_and_says_why() {
    let stage = labeled("", &IMPATIENT).await;
    let number = opened(&stage).await.number;
    assert!(ci_says(&stage, "⚠️ no check ran").await.draft);
    for (conclusion, words) in [
        ("action_required", "⚠️ waits for a maintainer to approve its run: `CI`"),
        ("skipped", "⚠️ every check was skipped"),
        ("cancelled", "⚠️ was cancelled: `tests`"),
    ] {
        if conclusion == "cancelled" {
            let head = stage.pulls()[0].head.clone();
            stage.project(|project| project.show_run(None, &head, Some("failure")));
        }
        stage.github.rerun(NAME, number, conclusion).await;
        assert!(ci_says(&stage, words).await.draft);
    }
    stage.github.rerun(NAME, number, "success").await;
    assert!(!ci_says(&stage, "✅ passed").await.draft && stage.tasks().len() == 1);
}

#[tokio::test]
async fn required_checks_and_commit_statuses_are_waited_for() {
    let stage = Stage::start_with(honest_work(), &[], &IMPATIENT).await;
    stage.project(|project| {
        project.required_checks =
            [vec!["tests".into(), "docs".into()], vec!["deploy".into(), "agent-fix review".into()]]
    });
    stage.label().await;
    let head = opened(&stage).await.head;
    assert!(ci_says(&stage, "⚠️ required, and never reported: `deploy`, `docs`\n").await.draft);

    for (deploy, words) in [("pending", "⚠️ did not finish in time: `deploy`"), ("success", "✅ passed")] {
        let statuses = [("docs", "success"), ("deploy", deploy)]
            .map(|(name, state)| (head.clone(), json!({ "context": name, "state": state })));
        stage.project(|project| project.statuses = statuses.into());
        stage.github.rerun(NAME, 2, "success").await;
        assert_eq!(ci_says(&stage, words).await.draft, deploy == "pending");
    }
}

/// The default branch changes the very line that the pull request does.
async fn conflict(stage: &Stage) {
    let source = stage.git("show main:durations.py").await.replace("int(amount)", "int(amount, 10)");
    stage.github.commit(NAME, "main", "Name the base", &[("durations.py", &(source + "\n"))]).await.unwrap();
}

const RESOLVE: &str = "sed -i '/^<<<<<<</,/^=======/d; /^>>>>>>>/d; s/total = int/total += int/' durations.py";

#[tokio::test]
async fn a_conflict_is_resolved_by_a_merge_that_keeps_a_persons_commit() {
    let stage = Stage::start(honest_work()).await;
    stage.on("conflict markers", RESOLVE, "Merged.");
    stage.label().await;
    let pull = stage.reviewed().await;
    let theirs = stage.github.commit(NAME, &pull.branch, "Add a note", &[("NOTES", "mine")]).await.unwrap();
    stage.comment_saying("people have pushed since").await;
    conflict(&stage).await;

    let head = stage.resting(2).await.head;
    assert_eq!(
        stage.git(&format!("log -1 --format=%s:%P {head}")).await,
        format!("Merge main:{theirs} {}", stage.git("rev-parse main").await)
    );
    assert_eq!(stage.git(&format!("diff --name-only main {head}")).await, "NOTES\ndurations.py\ntest_durations.py");
    assert!(stage.git(&format!("show {head}:durations.py")).await.contains("total += int(amount, 10)"));
}

#[tokio::test]
async fn nothing_is_pushed_unasked_after_an_approval_and_nothing_at_all_in_a_merge_queue() {
    let stage = Stage::start(honest_work()).await;
    stage.on("conflict markers", RESOLVE, "Merged.");
    stage.label().await;
    let pull = stage.reviewed().await;
    stage.github.review(NAME, pull.number, "maintainer", "APPROVED", "/agent-fix revise", &[]).await;
    conflict(&stage).await;
    stage.comment_saying("nothing is pushed unasked").await;
    // The status says so too, and either may come first.
    stage.idle().await;
    assert_snapshot!("approved", steady(stage.comments().last().unwrap()));

    stage.project(|project| project.pull(pull.number).is_queued = true);
    stage.say(pull.number, "maintainer", "/agent-fix revise").await;
    assert_eq!((stage.resting(2).await.head, stage.tasks().len()), (pull.head.clone(), 1));

    stage.project(|project| project.pull(pull.number).is_queued = false);
    stage.on("Bring it up to date", RESOLVE, "Merged.");
    stage.say(pull.number, "maintainer", "/agent-fix revise Bring it up to date.").await;
    assert_eq!(
        stage.git(&format!("rev-parse {}^2", stage.resting(3).await.head)).await,
        stage.git("rev-parse main").await
    );
}

#[tokio::test]
async fn a_forks_run_on_the_same_commit_is_neither_counted_nor_read() {
    let stage = labeled("- run: sleep 1", &[]).await;
    let head = opened(&stage).await.head;
    stage.project(|project| {
        project.show_run(Some(i64::MAX), &head, Some("failure"));
        project.workflow_runs.last_mut().unwrap()["head_repository"] = json!({ "id": 1 });
    });
    assert!(!stage.reviewed().await.draft && stage.tasks().len() == 1);
}
