//! People's reviews.

use agent_fix::entry::demo::sample::NAME;
use insta::assert_snapshot;

use crate::support::{
    eventually, honest_work,
    server::{Stage, steady, text_of},
};

#[tokio::test]
async fn requested_changes_start_one_revision_that_answers_each_thread() {
    let stage = Stage::start(honest_work()).await;
    stage.label().await;
    let first = stage.reviewed().await;
    let (github, number) = (&stage.github, first.number);
    let settled = github
        .review(NAME, number, "maintainer", "COMMENTED", "", &[("durations.py", 14, "Settled long ago."); 120])
        .await;
    stage.project(|project| {
        project.pull(number).resolved_threads = settled;
        project.pull(number).body += "\n\nA maintainer's own line.";
    });
    github
        .review(NAME, number, "stranger", "CHANGES_REQUESTED", "Rewrite it.", &[("durations.py", 14, "All of it.")])
        .await;
    stage.on(
        "Call it seconds",
        "sed -i s/total/seconds/ durations.py",
        "It adds up `seconds`.\n\nReply 1: Renamed, @maintainer.",
    );
    let lines =
        [("durations.py", 14, "Call it seconds."), ("test_durations.py", 17, "/agent-fix revise And a second case?")];
    let threads = github.review(NAME, number, "maintainer", "CHANGES_REQUESTED", "Two things.", &lines).await;
    let pull = stage.resting(2).await;

    assert_snapshot!("revision_task", stage.tasks()[1]);
    let replies: Vec<_> = pull.line_comments.iter().filter(|comment| comment["user"]["type"] == "Bot").collect();
    assert_eq!(replies.iter().map(|reply| reply["in_reply_to_id"].as_i64().unwrap()).collect::<Vec<_>>(), threads);
    assert_snapshot!("answers", steady(&replies.into_iter().map(text_of).collect::<Vec<_>>().join("\n\n---\n\n")));
    assert_eq!(stage.git(&format!("rev-parse {}^", pull.head)).await, first.head);
    let judged =
        pull.reviews.iter().filter(|review| review["user"]["type"] == "Bot").map(|review| &review["commit_id"]);
    assert_eq!(judged.collect::<Vec<_>>(), [&first.head, &pull.head]);
    assert!(
        pull.body.contains("It adds up `seconds`.") && pull.body.ends_with("A maintainer's own line."),
        "{}",
        pull.body
    );

    stage.on("Once more", "true", "Nothing to do.");
    stage.say(number, "maintainer", "/agent-fix revise Once more.").await;
    assert_eq!(stage.resting(3).await.head, pull.head);
    let (earlier, now) =
        stage.tasks()[2].split_once("What is needed now").map(|(a, b)| (a.to_owned(), b.to_owned())).unwrap();
    assert!(earlier.contains("Call it seconds.") && earlier.contains("Renamed") && !now.contains("<thread"));
    assert_snapshot!("no_change", steady(stage.comments().last().unwrap()));
}

#[tokio::test]
async fn a_revision_that_is_rejected_pushes_nothing_and_says_so() {
    let stage = Stage::start(honest_work()).await;
    stage.label().await;
    let first = stage.reviewed().await;
    stage.on("Drop hours", "sed -i 's/\"h\": 3600, //' durations.py", "Reply 1: Dropped.");
    stage
        .github
        .review(NAME, first.number, "maintainer", "CHANGES_REQUESTED", "", &[("durations.py", 14, "Drop hours.")])
        .await;
    let pull = stage.resting(2).await;
    assert_eq!((&pull.head, pull.draft), (&first.head, false));
    assert_snapshot!(
        "rejected_revision",
        steady(&[text_of(&pull.line_comments[1]), stage.comments().pop().unwrap()].join("\n\n---\n\n"))
    );
}

#[tokio::test]
async fn a_commit_that_a_person_pushes_during_a_revision_is_built_on() {
    let stage = Stage::start(honest_work()).await;
    stage.label().await;
    let first = stage.reviewed().await;
    stage.on("Add a changelog", "test -e NOTES || sleep 2; echo fixed > CHANGES", "Added.");
    stage.say(first.number, "maintainer", "/agent-fix revise Add a changelog.").await;
    eventually("the revision", async || stage.tasks().get(1).cloned()).await;
    let theirs = stage.github.commit(NAME, &first.branch, "Add a note", &[("NOTES", "mine")]).await.unwrap();
    let head = stage.resting(3).await.head;
    assert_eq!(stage.git(&format!("log -1 --format=%P --name-only {head}")).await, format!("{theirs}\n\nCHANGES"));
}

#[tokio::test]
async fn a_retry_takes_up_the_threads_that_went_unmet_and_keeps_every_file_of_a_persons() {
    let stage = Stage::start(honest_work()).await;
    stage.label().await;
    let first = stage.reviewed().await;
    stage.github.commit(NAME, &first.branch, "Keep my script", &[("repro.py", "")]).await.unwrap();
    stage.on("Add a note", "echo '<<<<<<< ours' > NOTES", "Done.");
    stage
        .github
        .review(NAME, first.number, "maintainer", "CHANGES_REQUESTED", "", &[("durations.py", 14, "Add a note.")])
        .await;
    stage.resting(2).await;
    assert!(stage.comments()[0].contains("`NOTES` still holds a conflict marker"));

    stage.model.playback().recording.agent_on.clear();
    stage.on("Add a note", "echo note > NOTES", "Reply 1: Added.");
    stage.say(first.number, "maintainer", "/agent-fix retry").await;
    let pull = stage.resting(3).await;
    assert!(text_of(pull.line_comments.last().unwrap()).ends_with("> Added."));
    assert_eq!(stage.git(&format!("diff --name-status {0}^ {0}", pull.head)).await, "A\tNOTES");
    let judged =
        stage.requests().into_iter().rfind(|request| request.to_string().contains("<issue-")).unwrap().to_string();
    assert!(judged.contains("Add a note.") && !judged.contains("agent-fix wrote"));
}

#[tokio::test]
async fn once_stopped_it_leaves_the_pull_request_to_people() {
    let stage = Stage::start(honest_work()).await;
    stage.label().await;
    let first = stage.reviewed().await;
    stage.project(|project| project.pull(first.number).draft = true);
    stage.github.commit(NAME, &first.branch, "Half of more", &[("NOTES", "")]).await.unwrap();
    stage.comment_saying("people have pushed since\n- CI: ✅").await;
    stage.say(first.number, "maintainer", "/agent-fix stop").await;
    stage.comment_saying("stopped the work").await;
    stage.github.review(NAME, first.number, "maintainer", "CHANGES_REQUESTED", "More.", &[]).await;
    assert!(stage.resting(1).await.draft && stage.tasks().len() == 1);
}
