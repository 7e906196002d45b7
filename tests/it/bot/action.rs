//! `agent-fix action`, as a workflow runs it: once for each event, with nothing kept on the runner.

use std::ffi::OsString;

use agent_fix::entry::demo::{github::APP_ID, sample::NAME};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::support::{PROGRAM, Ran, SYSTEM_PATH, honest_work, say, scratch, server::Stage};

/// What a runner tells a step of the last thing that a person did.
fn event(stage: &Stage) -> [(&'static str, OsString); 3] {
    let webhooks = stage.github.world().webhooks.clone();
    let mut event = webhooks.into_iter().rfind(|sent| sent.payload["sender"]["type"] == "User").unwrap();
    event.payload.as_object_mut().unwrap().remove("installation");
    stage.write("event.json", &event.payload.to_string());
    let [payload, outputs] = ["event.json", "outputs"].map(|name| stage.path(name).into());
    [("GITHUB_EVENT_NAME", event.event.into()), ("GITHUB_EVENT_PATH", payload), ("GITHUB_OUTPUT", outputs)]
}

async fn run(stage: &Stage) -> Ran {
    let (mut command, runner) = (stage.command("action --json"), scratch());
    Ran::of(command.envs(event(stage)).env("AGENT_FIX_DATA", runner.path()).env_remove("AGENT_FIX_WEBHOOK_SECRET"))
        .await
}

fn scripts() -> Vec<String> {
    let action: Value = serde_yaml_ng::from_str(include_str!("../../../action.yml")).unwrap();
    action["runs"]["steps"].as_array().unwrap().iter().filter_map(|step| Some(step["run"].as_str()?.into())).collect()
}

/// The script in `action.yml` itself.
async fn last_step(stage: &Stage) -> Ran {
    let (mut bash, runner) = (Command::new("bash"), scratch());
    bash.args(["-eo", "pipefail", "-c", &scripts().pop().unwrap()]).env_clear().kill_on_drop(true).envs([
        ("PATH", &format!("{}:{SYSTEM_PATH}", PROGRAM.trim_end_matches("/agent-fix"))[..]),
        ("GITHUB_API_URL", stage.github.url()),
        ("AGENT_FIX_APP_ID", &APP_ID.to_string()),
        ("PRIVATE_KEY", stage.github.private_key()),
        ("SETTINGS", "ci_settle_seconds = 0"),
        ("AGENT", &stage.model.agent_file("anthropic")),
    ]);
    Ran::of(bash.envs(event(stage)).env("RUNNER_TEMP", runner.path())).await
}

async fn after(stage: &Stage, number: i64, by: &str, words: &str) -> Value {
    stage.say(number, by, words).await;
    let ran = run(stage).await;
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    ran.json()["stage"].clone()
}

async fn held() -> (Stage, String) {
    let stage = Stage::prepare(honest_work(), "main", &[]).await;
    stage.say(1, "reporter", "It happens with `2h5s` too.").await;
    stage.label().await;
    assert_eq!(run(&stage).await.json(), json!({ "stage": "held", "pull_request": null, "verdict": "verified" }));
    let approval = stage.approval(1).await;
    (stage, approval)
}

#[tokio::test]
async fn a_label_becomes_a_reviewed_pull_request_and_a_later_run_revises_it() {
    let stage = Stage::prepare(honest_work(), "main", &[]).await;
    stage.label().await;
    let (ran, pull) = (last_step(&stage).await, stage.pulls().pop().unwrap());
    assert!(ran.code == 0 && ran.stdout.starts_with("::stop-commands::"), "{}", ran.stdout);
    let outputs = std::fs::read_to_string(stage.path("outputs")).unwrap();
    assert_eq!(outputs, format!("stage=open\npull-request={}/{NAME}/pull/2\n", stage.github.url()));
    assert!(!stage.comments()[0].contains("/agent-fix mine"));
    assert!(!pull.draft && pull.reviews.len() == 1 && stage.comments()[0].contains("- CI: ✅ passed"));

    stage.on("Add a note", "echo note > NOTES", "Done.");
    assert_eq!(after(&stage, 2, "maintainer", "/agent-fix revise Add a note.").await, "open");
    assert_eq!(stage.git(&format!("diff --name-only {} {}", pull.head, stage.pulls()[0].head)).await, "NOTES");
    assert!(stage.comments().len() == 1 && stage.comments()[0].contains("2 attempts"));
    assert!(stage.github.world().traffic.iter().all(|call| !call.uri.starts_with("/app/hook")));
    stage.assert_traffic_is_githubs().await;
}

#[tokio::test]
async fn a_held_patch_is_pushed_by_a_writers_approval_in_a_later_run_with_no_model_call() {
    let (stage, approval) = held().await;
    let (paid, spent) = (stage.requests().len(), |comment: &str| comment.split_once("<sub>").unwrap().1.to_owned());
    let before = spent(&stage.comments()[0]);
    assert_eq!(after(&stage, 1, "reporter", &approval).await, "held");
    assert_eq!(after(&stage, 1, "maintainer", &approval[..approval.len() - 1]).await, "held");
    assert_eq!(stage.git("branch").await, "* main");
    assert!(!stage.git("show refs/agent-fix/1:sealed").await.contains("durations"));

    assert_eq!(after(&stage, 1, "maintainer", &approval).await, "open");
    assert!(stage.git(&format!("show {}:durations.py", stage.pulls()[0].head)).await.contains("total += int"));
    assert_eq!((stage.requests().len(), spent(&stage.comments()[0])), (paid, before));
}

#[tokio::test]
async fn an_approval_is_void_for_state_from_another_place_and_after_the_label_has_gone() {
    let (stage, approval) = held().await;
    let other = stage.github.open_issue(NAME, "maintainer", "Another", "").await;
    stage.git(&format!("update-ref refs/agent-fix/{other} refs/agent-fix/1")).await;
    assert_eq!(after(&stage, other, "maintainer", &approval).await, json!(null));
    stage.github.unlabel(NAME, 1, "agent-fix").await;
    assert_eq!(after(&stage, 1, "maintainer", &approval).await, "ended");
    assert_eq!(stage.git("branch").await, "* main");
}

#[tokio::test]
async fn the_exit_status_tells_nothing_to_do_from_no_fix_and_from_bad_input() {
    let stage = Stage::prepare(vec![say("No idea.")], "main", &[]).await;
    for (label, by) in [("bug", "maintainer"), ("agent-fix", "triager")] {
        stage.github.label(NAME, 1, label, by).await;
        let ran = run(&stage).await;
        assert_eq!((ran.code, &ran.json()["stage"], stage.requests().len()), (0, &json!(null), 0));
    }
    after(&stage, 1, "maintainer", "/agent-fix mine").await;
    assert!(stage.comments()[1].contains("needs an agent-fix server"));
    stage.label().await;
    let ran = run(&stage).await;
    assert_eq!((ran.code, &ran.json()["stage"]), (1, &json!("ended")));

    stage.github.rename(NAME, "stranger/durations").await;
    stage.label().await;
    run(&stage).await.complains_of(&["`stranger` is not served"]);
    Ran::of(&mut stage.command("action --event-name issues --event agent.toml")).await.complains_of(&["not an event"]);
}

#[test]
fn no_expression_is_written_into_a_script() {
    assert!(scripts().iter().all(|script| !script.contains("${{")));
}
