//! An experiment that hidden tests grade, beside Inspect, which runs it with no sandbox.

use super::{Target, compare, install, installed, model::Model, rounds_of, source};
use crate::{
    bug_task,
    process::{clean, measured, ours},
    support::{CURE, Checkout, NEW_TEST, Ran},
};

const TASKS: usize = 50;
const STEPS: usize = 5;

pub async fn run() {
    install(&["inspect"]).await;
    let (checkout, model) = (Checkout::sample(), Model::start(STEPS).await);
    let (folder, mut task) = (checkout.path(""), bug_task(&checkout, CURE));
    let line = |number| {
        task["instance_id"] = format!("task-{number}").into();
        format!("{task}\n")
    };
    checkout.write("tasks.jsonl", (0..TASKS).map(line).collect::<String>());
    checkout.shell(&format!("{NEW_TEST}; cp test_durations.py ../hidden.py; git checkout -q ."));
    assert_eq!(Ran::of(&mut ours("dataset import d tasks.jsonl --repo repo", &folder)).await.code, 0);

    let mut inspect = clean(installed("inspect/bin/python"), &folder);
    inspect.arg(source("inspect_eval.py")).args(["repo", "hidden.py", &TASKS.to_string()]);
    inspect.envs([("SCRIPTED_BASE_URL", &model.url[..]), ("SCRIPTED_API_KEY", "none"), ("HF_HUB_OFFLINE", "1")]);
    let mut rounds = vec![];
    for round in 0..=rounds_of(3) {
        // Another version each time, since an experiment reuses the attempts that one has made.
        checkout.write("agent.toml", format!("{}minutes = {}", model.agent_file(), 30 + round));
        let line = format!("eval run round-{round} --dataset d --agent agent.toml --no-judge --parallel 4 --json");
        let (our_usage, ran) = measured(&ours(&line, &folder)).await;
        assert_eq!(ran.json()["resolved"], TASKS, "{}", ran.stdout);
        model.results(TASKS);
        let (its_usage, ran) = measured(&inspect).await;
        assert_eq!(ran.json(), TASKS);
        model.results(TASKS);
        rounds.push([our_usage, its_usage]);
    }
    let (rounds, peer) = (&rounds[1..], |target| [("Inspect, unsandboxed", target)]);
    compare(&format!("{TASKS} tasks of {STEPS} steps, graded, s"), &peer(Target::AtMost(0.5)), rounds, |run| {
        run.seconds
    });
    compare("Its peak memory, MiB", &peer(Target::None), rounds, |run| run.mebibytes);
}
