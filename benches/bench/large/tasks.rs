//! All that reads a dataset or a ledger. The tasks are answered by asking, so no test suite's time is in it.

use serde_json::json;

use super::{Sheet, TOKEN, serve, word};
use crate::{
    process::{measured, ours},
    support::{Checkout, calls, server::Stage},
};

const COMMANDS: &[&str] = &[
    "dataset list",
    "dataset show d",
    "dataset show d task-0",
    "dataset export d --format swe-bench --out tasks.parquet",
    "dataset validate d",
    "eval report run",
    "eval export run --format csv",
    "eval export run --format predictions",
    "eval export run --format atif --out traces.jsonl",
    "gate --candidate agent.toml --baseline other.toml --dataset d --estimate",
    "eval import before before.csv",
    "eval import after after.csv",
    "eval compare before after",
    "eval report after --baseline before --html report.html",
    "release promote agent.toml --override trial",
    "dataset retire d task-1",
];
const PAGES: &[&str] = &[
    "/datasets",
    "/dataset?name=d",
    "/experiments",
    "/comparison?baseline=before&candidate=after",
    "/comparison?baseline=gold&candidate=run",
    "/comparison/task?baseline=gold&candidate=run&task=task-0",
    "/releases",
];

pub async fn run(sheet: &mut Sheet, count: usize) {
    let (checkout, mut random) = (Checkout::sample(), fastrand::Rng::with_seed(4));
    let (folder, base) = (&checkout.path(""), checkout.shell("git rev-parse HEAD"));
    let task = |number| {
        let words: String = (0..random.usize(30..300)).map(|_| word(&mut random) + " ").collect();
        let statement =
            format!("## Describe the bug\n\n{words}\n\n## I have searched the open issues and read the docs");
        let task = json!({ "instance_id": format!("task-{number}"), "repo": "example/durations", "base_commit": base.trim(), "problem_statement": statement, "category": "ask_first", "clarification": "which unit?" });
        format!("{task}\n")
    };
    checkout.write("tasks.jsonl", (0..count).map(task).collect::<String>());
    for file in ["before.csv", "after.csv"] {
        let row = |number| {
            let outcome = if random.usize(..10) < number % 10 { "resolved" } else { "unresolved" };
            format!("task-{number},{outcome},owner/{},{}\n", number % 40, random.f32())
        };
        checkout.write(file, format!("task,outcome,repo,cost_usd\n{}", (0..count).map(row).collect::<String>()));
    }
    let model = checkout.model("openai-chat", vec![calls(&[("ask", json!({ "question": "Which?" }))])], "").await;
    model.playback().requests = None;
    checkout.write("other.toml", model.agent_file("anthropic"));

    assert_eq!(sheet.command(folder, "dataset import d tasks.jsonl --repo repo").await.code, 0);
    for line in [
        "eval grade gold --dataset d --predictions gold --json",
        "eval run run --dataset d --agent agent.toml --parallel 4 --json",
    ] {
        assert_eq!(sheet.command(folder, line).await.json()["resolved"], count);
    }
    sheet.commands(folder, COMMANDS).await;

    let mut stage = Stage::prepare(vec![], "main", &[]).await;
    stage.env.push(("AGENT_FIX_DATA", folder.join("data").display().to_string()));
    let service = serve(&mut stage).await;
    sheet.pages((&stage, &service), PAGES).await;
    let mut remote = ours("eval compare before after", folder);
    remote.envs([("AGENT_FIX_SERVER", &stage.url[..]), ("AGENT_FIX_API_TOKEN", TOKEN)]);
    let (usage, (_, ran)) = service.during(measured(&remote)).await;
    assert_ne!(ran.code, 2, "{}", ran.stderr);
    sheet.note("POST /api/operations, a comparison", usage);
}
