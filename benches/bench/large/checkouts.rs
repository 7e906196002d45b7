//! All that reads a repository, a test report or a patch.

use std::time::Duration;

use agent_fix::{entry::demo::model::Reply, workflows::bot::Fix};

use super::{Sheet, serve, word};
use crate::{
    TEST, bug_task,
    process::{measured, ours},
    support::{CURE, Checkout, FIX, NEW_TEST, VERIFY, bash, say, server::Stage},
};

type Files = Vec<(String, String)>;

pub async fn repository(sheet: &mut Sheet, files: usize) {
    run(sheet, source_files(files), CURE).await;
}

pub async fn report(sheet: &mut Sheet, tests: usize) {
    let mut random = fastrand::Rng::with_seed(2);
    let file = |first: usize| {
        let test = |number| {
            format!("    def test_{}_{number}(self):\n        self.assertTrue({number} + 1)\n", word(&mut random))
        };
        let tests: String = (first..tests.min(first + 100)).map(test).collect();
        (format!("test_part_{first}.py"), format!("import unittest\n\nclass Part(unittest.TestCase):\n{tests}"))
    };
    run(sheet, (0..tests).step_by(100).map(file).collect(), CURE).await;
}

pub async fn diff(sheet: &mut Sheet, files: usize) {
    let everywhere = "find lib -type f -exec sed -i '1s/value/amount/; 2s/value/amount/' {} +";
    run(sheet, source_files(files), &format!("{CURE}; {everywhere}")).await;
}

/// Python files of 1 to 30 functions, 1 to 4 folders deep.
fn source_files(count: usize) -> Files {
    let mut random = fastrand::Rng::with_seed(1);
    let file = |number| {
        let folders: String = (0..random.usize(1..5)).map(|_| format!("part{}/", random.usize(..9))).collect();
        let (functions, name) = (random.usize(1..30), word(&mut random));
        let function =
            |_| format!("def get_{}(value):\n    return value * {}\n\n\n", word(&mut random), random.u32(..));
        (format!("lib/{folders}{name}_{number}.py"), (0..functions).map(function).collect())
    };
    (0..count).map(file).collect()
}

async fn run(sheet: &mut Sheet, mut files: Files, change: &str) {
    files.push((".github/agent-fix.toml".into(), format!("test = '{TEST} $AGENT_FIX_TESTS'\nlint = []")));
    let files: Vec<_> = files.iter().map(|(path, content)| (&path[..], &content[..])).collect();
    let replies = || vec![bash(NEW_TEST), bash(change), say("Title: Add up every unit\nEach replaced the total.")];
    commands(sheet, &Checkout::sample_with(&files), replies(), change).await;
    server(sheet, Stage::prepare(replies(), "main", &files).await).await;
}

async fn commands(sheet: &mut Sheet, checkout: &Checkout, replies: Vec<Reply>, change: &str) {
    let (folder, model) = (&checkout.path(""), checkout.model("openai-chat", replies, "").await);
    model.playback().requests = None;
    checkout.write("tasks.jsonl", bug_task(checkout, change).to_string());
    checkout.patch(&format!("{change}; {NEW_TEST}"));

    let (usage, ran) = measured(ours("init --print", folder).current_dir(folder.join("repo"))).await;
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    sheet.note("init --print", usage);
    sheet.command(folder, "doctor --repo repo").await;
    assert_eq!(sheet.command(folder, VERIFY).await.json()["verdict"], "verified");
    assert_eq!(sheet.command(folder, FIX).await.json()["verdict"], "verified");
    sheet
        .command(folder, "judge --repo repo --patch change.patch --issue issue.md --agent agent.toml --no-verify")
        .await;
    assert_eq!(sheet.command(folder, "dataset import d tasks.jsonl --repo repo").await.code, 0);
    for line in
        ["eval grade gold --dataset d --predictions gold --json", "eval run run --dataset d --agent agent.toml --json"]
    {
        assert_eq!(sheet.command(folder, line).await.json()["resolved"], 1);
    }
    let lines = ["dataset validate d", "dataset show d bug", "dataset export d --format swe-bench"];
    sheet.commands(folder, &lines).await;
    sheet.commands(folder, &["dataset export d --format harbor", "eval report run"]).await;

    checkout.shell("git apply --index ../change.patch; git commit -qm 'Fix the total'");
    checkout.shell("git revert --no-commit HEAD; git commit -qm Tidy");
    let found = sheet.command(folder, "signals scan --repo repo --commit HEAD~ --json").await;
    assert_eq!(found.json()[0]["kind"], "revert");
    sheet.command(folder, "dataset mine mined --repo repo --from HEAD~").await;
}

async fn server(sheet: &mut Sheet, mut stage: Stage) {
    let service = serve(&mut stage).await;
    let store = stage.store().await;
    let until_published = async {
        stage.label().await;
        while stage.pulls().is_empty() {
            let fix = store.find_fix::<Fix>(1).await.unwrap();
            assert!(fix.is_none_or(|fix| fix.halt.is_none()), "the Fix stopped short");
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    };
    sheet.note("serve, from label to pull request", service.during(until_published).await.0);
    sheet.pages((&stage, &service), &["/fixes/1"]).await;
}
