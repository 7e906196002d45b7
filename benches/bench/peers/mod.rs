//! agent-fix beside other programs. Each round runs every side once, so a slow spell of the machine falls on all.

mod agent;
mod eval;
mod intake;
mod model;
mod workspace;

use std::{
    env,
    path::{Path, PathBuf},
};

use tokio::process::Command;

use crate::{Spread, process::clean, repository, support::SYSTEM_PATH, verify};

pub async fn run(wanted: &dyn Fn(&str) -> bool) {
    if wanted("peers/intake") || wanted("peers/memory") {
        intake::run().await;
    }
    if wanted("peers/step") || wanted("peers/fix") {
        agent::run().await;
    }
    if wanted("peers/eval") {
        eval::run().await;
    }
    if wanted("peers/workspace") {
        workspace::run().await;
    }
    if wanted("peers/verify") {
        let checkout = repository(0);
        verify::prepare(&checkout, 3000).await;
        let mut rounds = vec![];
        for _ in 0..rounds_of(3) {
            rounds.push(verify::beside_bare_runs(&checkout, "0").await);
        }
        let sides = [("its test runs, bare", Target::AtMost(1.15))];
        compare("`verify` of 3,000 tests on one core, s", &sides, &rounds, |milliseconds| milliseconds / 1e3);
    }
}

/// `ROUNDS` gives another number.
fn rounds_of(usual: usize) -> usize {
    env::var("ROUNDS").map_or(usual, |rounds| rounds.parse().expect("ROUNDS is a number"))
}

/// For our figure over the peer's.
#[derive(Clone, Copy)]
enum Target {
    AtLeast(f64),
    AtMost(f64),
    None,
}

/// Each round holds our result, and then each peer's. A ratio is taken within its round.
fn compare<T>(title: &str, peers: &[(&str, Target)], rounds: &[impl AsRef<[T]>], figure: impl Fn(&T) -> f64) {
    let side = |place: usize| rounds.iter().map(|round| figure(&round.as_ref()[place])).collect::<Vec<_>>();
    println!("\n{title}\n  {:32} {}", "agent-fix", Spread::of(side(0)));
    for (place, (name, target)) in (1..).zip(peers) {
        let ratio = Spread::of(side(0).iter().zip(side(place)).map(|(ours, theirs)| ours / theirs).collect());
        let word = |is_met| if is_met { "met" } else { "MISSED" };
        let target = match *target {
            Target::AtLeast(least) => format!("target at least {least}: {}", word(ratio.median >= least)),
            Target::AtMost(most) => format!("target at most {most}: {}", word(ratio.median <= most)),
            Target::None => String::new(),
        };
        println!("  {name:32} {}  ours over it {ratio}  {target}", Spread::of(side(place)));
    }
}

fn source(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/peers").join(file)
}

fn installed(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("target/peers").join(file)
}

async fn install(peers: &[&str]) {
    assert!(Command::new(source("install.sh")).args(peers).status().await.unwrap().success());
}

/// Runs a file of `target/peers/node`, with the Node.js that installed it.
fn node(file: &str, folder: &Path) -> Command {
    let path = env::var_os("PATH").unwrap_or(SYSTEM_PATH.into());
    let program = env::split_paths(&path).map(|folder| folder.join("node")).find(|program| program.exists());
    let mut command = clean(program.expect("Node.js is installed"), folder);
    command.arg(installed("node").join(file)).env("NODE_ENV", "production");
    command
}
