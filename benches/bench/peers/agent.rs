//! One step, and a whole fix, beside mini-swe-agent, which runs its commands with no sandbox.

use std::fs;

use tokio::process::Command;

use super::{Target, compare, install, installed, model::Model, rounds_of};
use crate::{
    process::{Usage, clean, measured, ours},
    support::{Checkout, FIX},
};

const STEPS: usize = 30;

struct Fixed {
    usage: Usage,
    step_seconds: f64,
}

pub async fn run() {
    install(&["mini"]).await;
    // The peer runs no tests. Ours still starts a sandbox for each run, of a command that takes no time.
    let checkout = Checkout::sample_with(&[(".github/agent-fix.toml", "test = 'true'\nlint = []")]);
    let (model, mut rounds) = (Model::start(STEPS).await, vec![]);
    checkout.write("agent.toml", model.agent_file());
    let fix = async |command: Command, cured: &str| {
        let (usage, ran) = measured(&command).await;
        assert!(ran.code == 0, "{}{}", ran.stdout, ran.stderr);
        assert!(fs::read_to_string(checkout.path(cured)).unwrap().contains("total += int"));
        checkout.shell("git checkout -q .; rm -f ../out.patch");
        let results = model.results(1);
        Fixed { usage, step_seconds: (results[STEPS - 1] - results[0]).as_secs_f64() / (STEPS - 1) as f64 }
    };
    for _ in 0..=rounds_of(7) {
        let ours = fix(ours(FIX, &checkout.path("")), "out.patch").await;
        rounds.push([ours, fix(mini(&checkout, &model), "repo/durations.py").await]);
    }
    let (rounds, peer) = (&rounds[1..], |target| [("mini-swe-agent, unsandboxed", Target::AtMost(target))]);
    compare("One agent step, ms", &peer(0.2), rounds, |run| run.step_seconds * 1e3);
    compare(&format!("A fix of {STEPS} steps, test time apart, s"), &peer(0.1), rounds, |run| run.usage.seconds);
    compare("Its peak memory, MiB", &peer(0.1), rounds, |run| run.usage.mebibytes);
}

/// With the agent class that draws nothing on the terminal, and with nothing fetched at its start.
fn mini(checkout: &Checkout, model: &Model) -> Command {
    let mut mini = clean(installed("mini/bin/mini"), &checkout.path(""));
    mini.current_dir(checkout.path("repo")).args(["--task", &fs::read_to_string(checkout.path("issue.md")).unwrap()]);
    mini.args(["--model", "openai/scripted", "--agent-class", "default", "--yolo", "--exit-immediately"]);
    mini.args(["--config", "mini.yaml", "--config", &format!("model.model_kwargs.api_base={}", model.url)]);
    mini.envs([("OPENAI_API_KEY", "none"), ("MSWEA_CONFIGURED", "1"), ("MSWEA_COST_TRACKING", "ignore_errors")]);
    mini.envs(["LITELLM_LOCAL_MODEL_COST_MAP", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"].map(|name| (name, "True")));
    mini.env("HF_HUB_OFFLINE", "1");
    mini
}
