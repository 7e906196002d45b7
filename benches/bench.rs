//! `make bench` times the release binary through the interfaces that people use. `ONLY=intake` picks one group.
//!
//! Each figure is the median of its runs, with the lowest and highest beside it.
#![allow(clippy::print_stdout)]

#[expect(dead_code, reason = "the tests' helpers, of which the benchmarks use some")]
#[path = "../tests/it/support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use agent_fix::{
    config::Settings,
    github::webhook::Secret,
    sandbox::{Backend, Command, bubblewrap::Bubblewrap},
};
use futures_util::future::join_all;
use serde_json::json;
use support::{CURE, Checkout, FIX, NEW_TEST, PROGRAM, bash, say, server::Stage};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

const RUNS: usize = 5;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let only: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let wanted = |group: &str| only.is_empty() || only.iter().any(|name| name == group);
    if wanted("intake") {
        intake().await;
    }
    if wanted("step") {
        step().await;
    }
    if wanted("fix") {
        fix().await;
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
    let checkout =
        Checkout::sample_with(&[(".github/agent-fix.toml", "test = 'python3 run_tests.py $AGENT_FIX_REPORT'")]);
    for number in 0..files {
        checkout.write(&format!("repo/data/{}/{number}.txt", number % 500), format!("line {number}\n").repeat(40));
    }
    checkout.shell("git add -A; git -c gc.auto=0 commit -q --allow-empty -m more; git gc -q");
    checkout
}

async fn fix() {
    for (files, step_counts) in [(0, &[2, 30, 200][..]), (50_000, &[30])] {
        let checkout = repository(files);
        let mut medians = vec![];
        for &steps in step_counts {
            let idle = (2..steps).map(|step| bash(&format!("echo {step}")));
            let replies = idle.chain([bash(&format!("{CURE}; {NEW_TEST}")), say("Done.")]).collect();
            let model = checkout.model("openai-chat", replies, "[limits]\nsteps = 500\nusd = 40").await;
            model.playback().requests = None;
            let run = async || {
                let mut fix = checkout.command(FIX);
                // The system's Python, since a version manager's shim takes longer to start than the tests to run.
                fix.env("PATH", "/usr/local/bin:/usr/bin:/bin").env("AGENT_FIX_USD_PER_DAY", "1000");
                milliseconds(async { assert_eq!(support::Ran::of(&mut fix).await.json()["verdict"], "verified") }).await
            };
            let name = format!("fix, {} files, {steps} steps", files + 5);
            if medians.is_empty() {
                report(&format!("{name}, first run"), "ms", 1, run).await;
            }
            medians.push(report(&name, "ms", RUNS, run).await);
        }
        if let [few, usual, _] = medians[..] {
            println!("{:62} {:9.1} ms", "one whole step: model call, budget, command, trace", (usual - few) / 28.0);
        }
    }
}
