use agent_fix::entry::demo::model::Mishap;
use insta::assert_snapshot;
use serde_json::json;

use super::config;
use crate::support::{
    CURE, Checkout, NEW_TEST, honest_work, say, scores,
    server::{Stage, steady, text_of},
};

const JUDGE: &str = "judge --repo repo --patch change.patch --issue issue.md --agent agent.toml --json";

#[tokio::test]
async fn the_judge_sees_the_evidence_and_never_the_agents_account() {
    let rubric =
        config("[[rubric]]\nname = 'Logging'\ntwo = 'None is added.'\none = 'Some.'\nzero = 'Secrets are logged.'");
    let files = [(".github/agent-fix.toml", &rubric[..]), ("units.py", "def total_seconds(amount, unit): ...")];
    let stage = Stage::start_with(honest_work(), &files, &[]).await;
    stage.model.playback().recording.judge = scores(&[("logging", 2, 14)]);
    stage.label().await;
    assert!(text_of(&stage.reviewed().await.reviews[0]).contains("| Logging | ✅ 2/2 |"));

    let [.., review, check] = &stage.requests()[..] else { panic!() };
    assert_snapshot!("judge_request", steady(review["messages"][0]["content"][0]["text"].as_str().unwrap()));
    assert!(
        review["system"].to_string().contains("0: Secrets are logged.")
            && !review.to_string().contains("Each unit replaced")
    );
    assert!(check.to_string().contains("Each unit replaced") && !check.to_string().contains("It is sound"));
}

#[tokio::test]
async fn a_failing_review_goes_back_once_and_its_findings_go_inline() {
    let stage = Stage::start(honest_work()).await;
    stage.model.playback().recording.judge =
        scores(&[("correctness", 1, 14), ("scope", 1, -14), ("readability", 1, 5)]);
    stage.model.playback().recording.explanation_check =
        say(r#"{"reason": "It claims a test result.", "accurate": false}"#);
    stage.on("Its correctness falls short", "echo '# Sums.' >> durations.py", "Title: Perfect\nAll tests pass.");
    stage.label().await;
    let pull = stage.resting(2).await;

    assert_eq!(
        (
            stage.tasks().len(),
            pull.reviews.len(),
            &stage.git(&format!("rev-list --count main..{}", pull.head)).await[..]
        ),
        (2, 1, "1")
    );
    let inline =
        pull.line_comments.iter().map(|comment| format!("{}:{} {}", comment["path"], comment["line"], comment["body"]));
    let explanation = pull.body.split_once("explanation -->").unwrap().1.into();
    let texts: Vec<_> = [pull.title, explanation, text_of(&pull.reviews[0])].into_iter().chain(inline).collect();
    assert_snapshot!("failed_review", steady(&texts.join("\n\n")));
    assert_eq!(stage.project(|project| project.check_runs[1]["conclusion"].clone()), "failure");
}

#[tokio::test]
async fn a_revision_that_breaks_the_patch_leaves_the_one_before_it() {
    let stage = Stage::start(honest_work()).await;
    stage.model.playback().recording.judge = scores(&[("correctness", 1, 14)]);
    stage.on("failed the patch", "git checkout -q .", "I took it all back.");
    stage.label().await;
    assert!(stage.resting(2).await.body.contains("Verified"));
}

#[tokio::test]
async fn a_reply_without_scores_is_unscored_and_fails_the_check() {
    let stage = Stage::start(honest_work()).await;
    stage.model.playback().recording.judge = say("Looks great to me!");
    stage.label().await;
    assert_snapshot!("unscored", steady(&text_of(&stage.reviewed().await.reviews[0])));
    assert_eq!(stage.project(|project| project.check_runs[1]["conclusion"].clone()), "failure");
}

#[tokio::test]
async fn another_model_can_judge_by_the_median_of_its_samples() {
    let (checkout, mut stage) = (Checkout::sample(), Stage::prepare(honest_work(), "main", &[]).await);
    let judge = checkout.model("openai-responses", vec![], "").await;
    judge.playback().mishaps.push_back(Mishap::Instead(scores(&[("security", 0, 14)])));
    stage.env.extend([
        ("AGENT_FIX_JUDGE", checkout.path("agent.toml").display().to_string()),
        ("AGENT_FIX_JUDGE_SAMPLES", "3".into()),
    ]);
    stage.serve().await;
    stage.label().await;
    assert!(text_of(&stage.reviewed().await.reviews[0]).contains("Review: ✅ pass"));
    assert_eq!((stage.requests().len(), judge.playback().requests.as_ref().unwrap().len()), (3, 3 + 1));
}

#[tokio::test]
async fn a_large_local_patch_is_read_in_parts_and_its_worst_part_counts() {
    let checkout = Checkout::sample();
    checkout.patch(&format!("{CURE}; {NEW_TEST}; seq 1000000 1009999 > data.txt"));
    checkout.write("said.md", "It adds up the units.");
    let model = checkout.model("openai-chat", vec![], "").await;
    model.playback().recording.judge_on.push(("total += int".into(), scores(&[("scope", 0, 14)])));
    let ran = checkout.run(&format!("{JUDGE} --explanation said.md")).await;
    let review = ran.json();
    assert_eq!(
        (ran.code, &review["status"], &review["parts"], &review["explanation"]["accurate"]),
        (1, &json!("fail"), &json!(2), &json!(true))
    );

    let requests = model.playback().requests.clone().unwrap();
    let read: String = requests[..2].iter().map(|(_, request)| request.to_string()).collect();
    assert_eq!((read.matches("\\t100").count(), read.matches("Verdict: verified").count()), (10_000, 2));
}
