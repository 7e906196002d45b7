//! From what people do with a pull request to signals, metrics and golden tasks.

use agent_fix::entry::demo::{github::MergeMethod, sample::NAME};
use serde_json::{Value, json};

use crate::support::{NEW_TEST, Ran, SPECIAL_CASE, bash, eventually, honest_work, say, server::Stage};

async fn signals(stage: &Stage, last: &str) -> Vec<Value> {
    let store = stage.store().await;
    eventually(last, async || {
        let signals = store.signals_of(store.change_of_fix(1).await.unwrap()?.0).await.unwrap();
        let signals: Vec<_> = signals.iter().map(|signal| json!(signal)).collect();
        signals.iter().any(|signal| signal["kind"] == last).then_some(signals)
    })
    .await
}

fn kinds(signals: &[Value]) -> Vec<&str> {
    let mut kinds: Vec<_> = signals.iter().map(|signal| signal["kind"].as_str().unwrap()).collect();
    kinds.sort();
    kinds
}

/// A person's pull request with the right fix and a test for it, on top of whatever is there.
async fn persons_fix(stage: &Stage, title: &str, body: &str, method: MergeMethod) -> String {
    let source = stage
        .git("show main:durations.py")
        .await
        .replace("total = int", "total += int")
        .replace(r#"5400 if text == "1h30m" else "#, "");
    persons_change(stage, source, title, body, method).await
}

async fn persons_change(stage: &Stage, source: String, title: &str, body: &str, method: MergeMethod) -> String {
    let tests = stage.git("show main:test_durations.py").await
        + "\n\n    def test_three(self):\n        self.assertEqual(parse('2h3m4s'), 7384)\n";
    stage.github.commit(NAME, "theirs", title, &[("durations.py", &(source + "\n"))]).await.unwrap();
    stage.github.commit(NAME, "theirs", "Test it", &[("test_durations.py", &tests)]).await.unwrap();
    let number = stage.github.open_pull(NAME, "maintainer", "theirs", title, body).await.unwrap();
    stage.github.merge(NAME, number, method).await.unwrap()
}

/// The dataset's one task, once it is the one that has this reference.
async fn task_for(stage: &Stage, reference: &str) -> Value {
    let id = format!("example__durations-1-{reference:.7}");
    let store = stage.store().await;
    eventually(&id, async || {
        let entry: Value = store.dataset_entry("outcomes", &id).await.unwrap()?;
        assert_ne!(entry["state"], "refused", "{entry}");
        (entry["state"] == "admitted").then_some(())
    })
    .await;
    assert_eq!(stage.ask("dataset list").await[0]["tasks"], 1);
    stage.ask(&format!("dataset show outcomes {id}")).await
}

#[tokio::test]
async fn a_reverted_fix_becomes_a_task_that_the_bots_patch_fails_and_the_persons_passes() {
    let stage = Stage::start(vec![bash(&format!("{NEW_TEST}; {SPECIAL_CASE}")), say("Done.")]).await;
    stage.label().await;
    let pull = stage.reviewed().await;
    let bots_patch = stage.git(&format!("diff main {}", pull.head)).await + "\n";
    stage.project(|project| {
        project.pull(pull.number).reactions = vec![("maintainer", "THUMBS_DOWN"), ("stranger", "THUMBS_UP")]
    });
    let merge = stage.github.merge(NAME, pull.number, MergeMethod::Squash).await.unwrap();
    assert_eq!(task_for(&stage, &merge).await["provenance"], "merged");

    // With no word of a revert, so that only its content tells.
    stage.github.push(NAME, &[&["revert", "--no-commit", &merge], &["commit", "-m", "Tidy up"]]).await.unwrap();
    stage.comment_saying("then reverted").await;
    // It lands while the issue is closed, so that only its link tells.
    let theirs = persons_fix(&stage, "Add the units up", "Fixes #1", MergeMethod::Rebase).await;
    stage.github.reopen(NAME, 1).await;
    let task = task_for(&stage, &theirs).await;
    assert_eq!(task["provenance"], "reverted");
    assert_eq!(kinds(&signals(&stage, "reopened").await), ["merged", "reopened", "revert", "thumbs_down"]);

    for (patch, resolved) in [(json!(bots_patch), 0), (task["fix"].clone(), 1)] {
        stage.write("predictions.jsonl", &json!({ "instance_id": task["id"], "model_patch": patch }).to_string());
        let graded = stage.ask("eval grade check --dataset outcomes --predictions predictions.jsonl").await;
        assert_eq!((&graded["graded"], &graded["resolved"]), (&json!(1), &json!(resolved)), "{graded}");
    }
    stage.assert_traffic_is_githubs().await;
}

#[tokio::test]
async fn peoples_edits_and_a_follow_up_fix_are_recorded_and_make_the_reference() {
    let stage = Stage::start(vec![bash(&format!("{NEW_TEST}; {SPECIAL_CASE}")), say("Done.")]).await;
    stage.label().await;
    let (pull, base) = (stage.reviewed().await, stage.git("rev-parse main").await);
    let tests =
        stage.git(&format!("show {}:test_durations.py", pull.head)).await.replace("test_mixed", "test_two_units");
    stage
        .github
        .commit(NAME, &pull.branch, "Rename the test", &[("test_durations.py", &(tests + "\n"))])
        .await
        .unwrap();
    stage.github.merge(NAME, pull.number, MergeMethod::Merge).await.unwrap();
    let share = signals(&stage, "merged_with_edits").await[0]["share"].as_f64().unwrap();
    assert!(0.5 < share && share < 1.0, "{share}");

    let task = task_for(&stage, &persons_fix(&stage, "Fix sums of other units", "", MergeMethod::Squash).await).await;
    assert_eq!(
        (&task["provenance"], &task["base"], task["fail_to_pass"].as_array().unwrap().len()),
        (&json!("follow_up"), &json!(base), 2)
    );
}

#[tokio::test]
async fn a_reopened_issue_takes_the_fix_that_closes_it_again() {
    let stage = Stage::start(vec![bash(&format!("{NEW_TEST}; {SPECIAL_CASE}")), say("Done.")]).await;
    stage.label().await;
    let merge = stage.github.merge(NAME, stage.reviewed().await.number, MergeMethod::Squash).await.unwrap();
    task_for(&stage, &merge).await;
    stage.github.reopen(NAME, 1).await;
    let beside_ours = stage.git("show main:durations.py").await.replace("total = int", "total += int");
    let theirs = persons_change(&stage, beside_ours, "Add the units up", "Fixes #1", MergeMethod::Squash).await;
    let task = task_for(&stage, &theirs).await;
    assert_eq!(json!([task["provenance"], task["base"]]), json!(["follow_up", merge]));
}

#[tokio::test]
async fn a_persons_fix_after_a_failure_or_in_place_of_ours_becomes_a_task() {
    for (work, words, provenance) in
        [(vec![say("No idea.")], "No pull request", "failed"), (honest_work(), "for a maintainer", "superseded")]
    {
        let stage = Stage::start(work).await;
        stage.label().await;
        stage.comment_saying(words).await;
        let task =
            task_for(&stage, &persons_fix(&stage, "Add the units up", "Closes #1", MergeMethod::Merge).await).await;
        assert!(task["provenance"] == provenance && task["statement"].as_str().unwrap().contains("returns 1800"));
        if provenance == "superseded" {
            assert_eq!(kinds(&signals(&stage, "superseded").await), ["superseded"]);
        }
    }
}

#[tokio::test]
async fn the_past_gives_a_baseline_and_tasks_with_their_issues_text() {
    let mut stage = Stage::prepare(vec![], "main", &[]).await;
    persons_fix(&stage, "Add the units up", "Fixes #1", MergeMethod::Squash).await;
    stage.github.commit(NAME, "bump", "Pin a version", &[("pins.txt", "parser==2\n")]).await.unwrap();
    let bots = stage.github.open_pull(NAME, "updater[bot]", "bump", "Pin a version", "").await.unwrap();
    let revert =
        stage.github.revert(NAME, &stage.github.merge(NAME, bots, MergeMethod::Squash).await.unwrap()).await.unwrap();
    for _ in 0..60 {
        stage.github.close(NAME, stage.github.open_pull(NAME, "stranger", "bump", "Spam", "").await.unwrap()).await;
    }
    for _ in 0..2 {
        let found = stage.ask(&format!("signals backfill {NAME}")).await;
        assert_eq!(
            json!([found[0]["pull"], found[0]["kind"], found[0]["commit"], found[1]]),
            json!([bots, "revert", revert, null])
        );
    }
    let metrics = stage.ask("metrics").await;
    assert_eq!(
        json!([
            metrics["people"]["merged"],
            metrics["people"]["closed"],
            metrics["other_bots"]["reverted"],
            metrics["labeled"]
        ]),
        json!([1, 60, 1, 0])
    );
    Ran::of(&mut stage.command("signals backfill example/unknown")).await.complains_of(&["not installed"]);

    stage.serve().await;
    stage.say(1, "maintainer", "/agent-fix mine").await;
    stage.comment_saying("gave 1 golden task").await;
    assert!(
        stage.ask("dataset export outcomes --format swe-bench").await["problem_statement"]
            .as_str()
            .unwrap()
            .contains("returns 1800")
    );
    stage.assert_traffic_is_githubs().await;
}
