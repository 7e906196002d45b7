use agent_fix::entry::demo::sample::NAME;
use insta::assert_snapshot;

use crate::support::{
    bash, eventually, honest_work,
    server::{Stage, steady},
};

#[tokio::test]
async fn commands_that_start_nothing_are_each_answered_once() {
    let stage = Stage::start(honest_work()).await;
    for command in ["/Agent-Fix HELP", "/agent-fix aprove", "/agent-fix status", "/agent-fix revise it"] {
        stage.say(1, "maintainer", command).await;
        stage.idle().await;
    }
    assert_snapshot!("replies", stage.comments().join("\n\n---\n\n"));
    assert!(stage.requests().is_empty());
}

#[tokio::test]
async fn a_command_starts_stops_and_retries_a_run_with_its_instructions() {
    let stage = Stage::start(honest_work()).await;
    stage.model.playback().recording.agent_on.push(("Take your time".into(), vec![bash("sleep 600")]));
    let start = stage.say(1, "maintainer", "/agent-fix Take your time.").await;
    let task = eventually("the agent", async || stage.tasks().pop()).await;
    assert!(task.contains("from=\"maintainer\" access=\"write\">\nTake your time.\n</post>"), "{task}");
    assert!(stage.project(|project| project.eyes.contains(&start)));

    for (by, command, answer) in [
        ("maintainer", "/agent-fix retry", "already working"),
        ("maintainer", "/agent-fix approve abc", "No patch is waiting"),
        ("triager", "/agent-fix stop", "write access"),
        ("maintainer", "/agent-fix Stop", "`maintainer` stopped the work"),
    ] {
        stage.say(1, by, command).await;
        stage.comment_saying(answer).await;
    }
    stage.model.playback().recording.agent_on.clear();
    stage.say(1, "maintainer", "/agent-fix RETRY").await;
    let pull = stage.reviewed().await;
    assert!(stage.tasks()[1].contains("Take your time."));
    stage.say(pull.number, "maintainer", "/agent-fix status").await;
    stage.idle().await;
    let (on, status) = stage.project(|project| project.comments.last().cloned().unwrap());
    assert!(on == pull.number && steady(status["body"].as_str().unwrap()).contains("- CI: ✅ passed"));
}

#[tokio::test]
async fn instructions_that_come_during_a_run_are_met_before_anything_is_pushed() {
    let stage = Stage::start([vec![bash("sleep 1.5")], honest_work()].concat()).await;
    stage.on("Add a note", "echo note > NOTES", "Done.");
    stage.label().await;
    eventually("the agent", async || stage.tasks().pop()).await;
    stage.say(1, "maintainer", "/agent-fix Add a note as well.").await;
    let pull = stage.resting(2).await;
    assert_eq!(
        stage.git(&format!("log --format= --name-only main..{}", pull.head)).await,
        "NOTES\ndurations.py\ntest_durations.py"
    );

    // With a pull request open, the label's return starts no second one.
    stage.github.unlabel(NAME, 1, "agent-fix").await;
    stage.comment_saying("label was removed").await;
    stage.label().await;
    eventually("the work to go on", async || (!stage.comments()[0].contains("label was removed")).then_some(())).await;
    assert_eq!((stage.resting(2).await.head, stage.pulls().len()), (pull.head, 1));
}
