//! `make bench` times the release binary through the interfaces that people use. `ONLY=intake` picks one group.
//!
//! Each figure is the median of its runs, with the lowest and highest beside it.
#![allow(clippy::print_stdout)]

#[expect(dead_code, reason = "the tests' helpers, of which the benchmarks use some")]
#[path = "../../tests/it/support/mod.rs"]
mod support;

mod bot;
mod eval;
mod history;
mod sandboxes;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use agent_fix::{
    config::Settings,
    environment::{Environment, Host, Warm},
    git::Repo,
    github::webhook::Secret,
    sandbox::{Backend, Command, bubblewrap::Bubblewrap},
};
use futures_util::future::join_all;
use serde_json::json;
use support::{CURE, Checkout, FIX, NEW_TEST, PROGRAM, Ran, SYSTEM_PATH as PATH, VERIFY, bash, say, server::Stage};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

const RUNS: usize = 5;
const TEST: &str = "python3 run_tests.py $AGENT_FIX_REPORT";

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let only: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let wanted = |group: &str| only.is_empty() || only.iter().any(|name| name == group);
    if wanted("intake") {
        intake().await;
    }
    if wanted("bot") {
        bot::run().await;
    }
    if wanted("eval") {
        eval::run().await;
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
            verify(&checkout, files).await;
        }
    }
}

async fn report(name: &str, unit: &str, runs: usize, mut measure: impl AsyncFnMut() -> f64) -> f64 {
    let mut figures = vec![];
    for _ in 0..runs {
        figures.push(measure().await);
    }
    figures.sort_by(f64::total_cmp);
    println!("{name:62} {:9.1} {unit:3} ({:.1} to {:.1})", figures[runs / 2], figures[0], figures[runs - 1]);
    figures[runs / 2]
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
            "repository": { "id": 100, "full_name": agent_fix::demo::sample::NAME },
            "installation": { "id": agent_fix::demo::github::INSTALLATION },
            "sender": { "login": "maintainer" },
        });
        report(&format!("intake, {kilobytes} kB, {connections} at once"), "/s", RUNS, async || {
            let (stage, body) = (Stage::start(vec![]).await, payload.to_string());
            let signature = Secret::new(&stage.github.webhook_secret).sign(body.as_bytes());
            let rest = format!(
                "x-github-event: issues\r\nx-hub-signature-256: {signature}\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            );
            let started = Instant::now();
            let counts =
                join_all((0..connections).map(|sender| send_for_a_while(&stage.url[7..], sender, &rest))).await;
            counts.iter().sum::<f64>() / started.elapsed().as_secs_f64()
        })
        .await;
    }
}

/// Plain writes, since the sender shares the machine's cores with the server.
async fn send_for_a_while(address: &str, sender: usize, rest: &str) -> f64 {
    let (mut connection, started, mut sent) = (TcpStream::connect(address).await.unwrap(), Instant::now(), 0.0);
    connection.set_nodelay(true).unwrap();
    while started.elapsed() < Duration::from_secs(2) {
        let request = format!(
            "POST /webhook HTTP/1.1\r\nhost: bench\r\nx-github-delivery: {:x}{sender}\r\n{rest}",
            fastrand::u128(..)
        );
        connection.write_all(request.as_bytes()).await.unwrap();
        let mut answer = vec![];
        while !answer.ends_with(b"\r\n\r\n") {
            assert!(connection.read_buf(&mut answer).await.unwrap() > 0);
        }
        assert!(answer.starts_with(b"HTTP/1.1 202"));
        sent += 1.0;
    }
    sent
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

/// From asking for a workspace until its first command has run.
async fn workspace(checkout: &Checkout, files: usize) {
    let mut settings = Settings::default();
    settings.data = checkout.path("data");
    let host = Host::with(Arc::new(Bubblewrap::with_program(&settings, PROGRAM.into()).unwrap()), &settings).unwrap();
    let (repo, base) = Repo::borrow(&checkout.path("repo"), "HEAD").await.unwrap();
    let warm = Warm::prepare(&host, &repo, &base, Default::default(), Environment::default()).await.unwrap();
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

/// Against the same number of bare runs, one after another. On one core that shows the overhead alone.
async fn verify(checkout: &Checkout, files: usize) {
    for (suite, tests) in [("a tiny suite", 0), ("3,000 tests", 3000)] {
        let more = format!(
            "import unittest\nclass Many(unittest.TestCase): pass\nfor n in range({tests}): setattr(Many, f'test_{{n}}', lambda self: self.assertTrue(sum(range(50_000))))"
        );
        checkout.write("repo/test_many.py", more);
        checkout.shell("git add -A; git commit -qm suite");
        checkout.patch(&format!("{CURE}; {NEW_TEST}"));
        until_verified(&mut checkout.command(VERIFY)).await;
        for cores in ["0", "0,1"] {
            report(&format!("verify over its bare runs, {} files, {suite}, CPUs {cores}", files + 5), "%", 3, async || {
                std::fs::remove_dir_all(checkout.path("data/results")).unwrap();
                let mut pinned = tokio::process::Command::new("taskset");
                pinned.args(["-c", cores, PROGRAM]).args(VERIFY.split(' ')).current_dir(checkout.path(""));
                let (took, runs) = until_verified(pinned.env("AGENT_FIX_DATA", checkout.path("data"))).await;
                let bare = format!("PATH={PATH} AGENT_FIX_REPORT=../report; export PYTHONDONTWRITEBYTECODE=1; for run in $(seq {runs}); do {TEST}; done");
                100.0 * took / milliseconds(async { checkout.shell(&bare) }).await
            })
            .await;
        }
    }
}
