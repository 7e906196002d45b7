//! `make bench` times the release binary through the interfaces that people use. `ONLY=intake` picks one group, and
//! `ONLY=peers/step` one row of a group that has rows.
//!
//! Each figure is the median of its runs, with the lowest and highest beside it.
#![allow(clippy::print_stdout)]

#[expect(dead_code, reason = "the tests' helpers, of which the benchmarks use some")]
#[path = "../../tests/it/support/mod.rs"]
mod support;

mod bot;
mod briefing;
mod dashboard;
mod eval;
mod history;
mod large;
mod load;
mod peers;
mod process;
mod sandboxes;
mod verify;
mod workers;

use std::{
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use agent_fix::{
    adapters::{
        git::Repo,
        sandbox::{Backend, Command, bubblewrap::Bubblewrap},
    },
    base::config::Settings,
    pipeline::environment::{Environment, Host, Warm},
};
use load::{Load, random_id};
use serde_json::json;
use support::{CURE, Checkout, FIX, NEW_TEST, PROGRAM, Ran, SYSTEM_PATH as PATH, bash, say, server::Stage};

const RUNS: usize = 5;
const TEST: &str = "python3 run_tests.py $AGENT_FIX_REPORT";

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let only: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let wanted =
        |row: &str| only.is_empty() || only.iter().any(|name| name == row || row.starts_with(&format!("{name}/")));
    peers::run(&wanted).await;
    if wanted("intake") {
        intake().await;
    }
    if wanted("bot") {
        bot::run().await;
    }
    if wanted("briefing") {
        briefing::run().await;
    }
    if wanted("dashboard") {
        dashboard::run().await;
    }
    if wanted("eval") {
        eval::run().await;
    }
    if wanted("workers") {
        workers::run().await;
    }
    history::run(&wanted).await;
    if wanted("sandboxes") {
        sandboxes::run().await;
    }
    if wanted("step") {
        step().await;
    }
    for files in [0, 50_000].into_iter().filter(|_| ["fix", "workspace", "verify"].into_iter().any(wanted)) {
        let checkout = repository(files);
        if wanted("fix") {
            fix(&checkout, files).await;
        }
        if wanted("workspace") {
            workspace(&checkout, files).await;
        }
        if wanted("verify") {
            verify::run(&checkout, files).await;
        }
    }
    large::run(&wanted).await;
}

struct Spread {
    median: f64,
    lowest: f64,
    highest: f64,
}

impl Spread {
    fn of(mut figures: Vec<f64>) -> Self {
        figures.sort_by(f64::total_cmp);
        let last = figures.len() - 1;
        Self {
            median: figures[last / 2].midpoint(figures[last.div_ceil(2)]),
            lowest: figures[0],
            highest: figures[last],
        }
    }
}

impl fmt::Display for Spread {
    /// To three digits, or all that come before the point.
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (Self { median, lowest, highest }, places) =
            (self, (2.0 - self.median.log10().floor()).clamp(0.0, 3.0) as usize);
        write!(out, "{median:7.places$} {:18}", format!("({lowest:.places$} to {highest:.places$})"))
    }
}

async fn report(name: &str, unit: &str, runs: usize, mut measure: impl AsyncFnMut() -> f64) -> f64 {
    let mut figures = vec![];
    for _ in 0..runs {
        figures.push(measure().await);
    }
    let Spread { median, lowest, highest } = Spread::of(figures);
    println!("{name:62} {median:9.1} {unit:3} ({lowest:.1} to {highest:.1})");
    median
}

async fn milliseconds(work: impl Future) -> f64 {
    let started = Instant::now();
    work.await;
    started.elapsed().as_secs_f64() * 1e3
}

/// Signed `issues.labeled` deliveries with our label, each stored with its job while the worker runs.
async fn intake() {
    for (kilobytes, connections) in [(10, 1), (10, 64), (1000, 8)] {
        let labels: Vec<_> = (0..kilobytes * 10).map(|id| json!({ "id": id, "name": "x".repeat(80) })).collect();
        let payload = json!({
            "action": "labeled",
            "label": { "name": "agent-fix" },
            "issue": { "number": 1, "title": "Title", "body": "Body", "labels": labels },
            "repository": { "id": 100, "full_name": agent_fix::entry::demo::sample::NAME },
            "installation": { "id": agent_fix::entry::demo::github::INSTALLATION },
            "sender": { "login": "maintainer" },
        });
        report(&format!("intake, {kilobytes} kB, {connections} at once"), "/s", RUNS, async || {
            let (stage, body) = (Stage::start(vec![]).await, payload.to_string());
            let mut load = Load::connect(&stage.url, connections, &stage.github.webhook_secret, &body, random_id).await;
            let started = Instant::now();
            load.send_for(Duration::from_secs(2)).await as f64 / started.elapsed().as_secs_f64()
        })
        .await;
    }
}

async fn step() {
    let (folder, mut settings) = (support::scratch(), Settings::default());
    settings.data = folder.path().into();
    let backend = Bubblewrap::with_program(&settings, PROGRAM.into()).unwrap();
    let mut sandbox = backend.start(None).await.unwrap();
    for (name, line, runs) in [("`echo`", "echo step", 200), ("100 MB of output", "head -c 100M /dev/zero", RUNS)] {
        let run = async || {
            milliseconds(async { assert!(sandbox.run(&Command::shell(line)).await.unwrap().succeeded()) }).await
        };
        report(&format!("a sandboxed command, {name}"), "ms", runs, run).await;
    }
}

/// The sample repository, with this many more files.
fn repository(files: usize) -> Checkout {
    let checkout = Checkout::sample_with(&[(".github/agent-fix.toml", &format!("test = '{TEST}'"))]);
    for number in 0..files {
        checkout.write(&format!("repo/data/{}/{number}.txt", number % 500), format!("line {number}\n").repeat(40));
    }
    checkout.shell("git add -A; git -c gc.auto=0 commit -q --allow-empty -m more; git gc -q");
    checkout
}

async fn fix(checkout: &Checkout, files: usize) {
    let mut medians = vec![];
    for steps in [2, 30, 200] {
        let idle = (2..steps).map(|step| bash(&format!("echo {step}")));
        let replies = idle.chain([bash(&format!("{CURE}; {NEW_TEST}")), say("Done.")]).collect();
        let model = checkout.model("openai-chat", replies, "[limits]\nsteps = 500\nusd = 40").await;
        model.playback().requests = None;
        let run = async || until_verified(checkout.command(FIX).env("AGENT_FIX_USD_PER_DAY", "1000")).await.0;
        let name = format!("fix, {} files, {steps} steps", files + 5);
        if medians.is_empty() {
            report(&format!("{name}, first run"), "ms", 1, run).await;
        }
        medians.push(report(&name, "ms", RUNS, run).await);
    }
    println!("{:62} {:9.1} ms", "one whole step: model call, budget, command, trace", (medians[1] - medians[0]) / 28.0);
}

/// How long the command took, and how often it ran tests.
async fn until_verified(command: &mut tokio::process::Command) -> (f64, usize) {
    let started = Instant::now();
    let ran = Ran::of(command.env("PATH", PATH)).await;
    assert_eq!(ran.json()["verdict"], "verified");
    (started.elapsed().as_secs_f64() * 1e3, ran.stderr.lines().filter(|line| line.starts_with("testing")).count())
}

/// The sample's bug as a SWE-bench record, with what `cure` changes as its reference.
fn bug_task(checkout: &Checkout, cure: &str) -> serde_json::Value {
    let [patch, test_patch] = [cure, NEW_TEST].map(|script| {
        checkout.patch(script);
        std::fs::read_to_string(checkout.path("change.patch")).unwrap()
    });
    json!({
        "instance_id": "bug",
        "repo": "example/durations",
        "base_commit": checkout.shell("git rev-parse HEAD").trim(),
        "problem_statement": "1h30m is read as 30 minutes",
        "patch": patch,
        "test_patch": test_patch,
        "FAIL_TO_PASS": [support::PROOF],
    })
}

/// With its repository and its base commit.
async fn warm(checkout: &Checkout) -> (Warm, Repo, String) {
    let mut settings = Settings::default();
    settings.data = checkout.path("data");
    let host = Host::with(Arc::new(Bubblewrap::with_program(&settings, PROGRAM.into()).unwrap()), &settings).unwrap();
    let (repo, base) = Repo::borrow(&checkout.path("repo"), "HEAD").await.unwrap();
    (Warm::prepare(&host, &repo, &base, Default::default(), Environment::default()).await.unwrap(), repo, base)
}

/// From asking for a workspace until its first command has run.
async fn workspace(checkout: &Checkout, files: usize) {
    let (warm, repo, base) = warm(checkout).await;
    checkout.patch(CURE);
    let patch = repo.apply(&base, &std::fs::read(checkout.path("change.patch")).unwrap()).await.unwrap();
    for (what, commit) in [("warm workspace", &base), ("warm workspace with a patch", &patch.commit)] {
        let look = Command::new(["test", "-e", "durations.py"]);
        let open = async || {
            milliseconds(async {
                warm.open(&repo, commit).await.unwrap().sandbox.run(&look).await.unwrap().or_fail().unwrap()
            })
            .await
        };
        report(&format!("{what}, {} files", files + 5), "ms", 31, open).await;
    }
}
