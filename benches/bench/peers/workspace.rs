//! A fresh isolated workspace, from asking for it until its first command has spoken. Clearing up is not timed.

use std::{env, process::Stdio};

use agent_fix::adapters::sandbox;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::Command,
};

use super::{Target, compare, install, node, rounds_of};
use crate::{milliseconds, process::clean, repository, warm};

const LOOK: &str = "ls durations.py";
const SEEN: &str = "durations.py";

pub async fn run() {
    install(&["node"]).await;
    let checkout = repository(0);
    let ((warm, repo, base), folder) = (warm(&checkout).await, checkout.path("repo"));
    let mut commands = vec![node("node_modules/.bin/srt", &folder)];
    commands[0].args(["-c", LOOK]);
    let mut peers = vec![("sandbox-runtime, as a library", Target::None), ("sandbox-runtime", Target::AtMost(0.2))];
    if let Ok(engines) = env::var("ENGINES") {
        let mut docker = clean("docker", &folder);
        docker.arg(format!("--host=unix://{engines}/docker.sock")).args(["run", "--rm", "--network=none"]);
        docker.arg(format!("--volume={}:/workspace", folder.display())).arg("--workdir=/workspace");
        docker.args(["localhost/tools:1", "sh", "-c", LOOK]);
        commands.push(docker);
        peers.push(("docker run", Target::AtMost(0.2)));
    } else {
        eprintln!("`make bench-engines` has `docker run` in this comparison too.");
    }

    let mut library = node("sandbox.mjs", &folder).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut said, mut rounds) = (BufReader::new(library.stdout.take().unwrap()).lines(), vec![]);
    for _ in 0..=rounds_of(21) {
        let mut workspace = None;
        let ours = milliseconds(async {
            let opened = workspace.insert(warm.open(&repo, &base).await.unwrap());
            opened.sandbox.run(&sandbox::Command::shell(LOOK)).await.unwrap().or_fail().unwrap();
        });
        let mut round = vec![ours.await];
        drop(workspace);
        let as_library = milliseconds(async {
            library.stdin.as_mut().unwrap().write_all(format!("{LOOK}\n").as_bytes()).await.unwrap();
            assert_eq!(said.next_line().await.unwrap().unwrap(), SEEN);
        });
        round.push(as_library.await);
        assert_eq!(said.next_line().await.unwrap().unwrap(), "status 0");
        for command in &mut commands {
            round.push(until_it_speaks(command).await);
        }
        rounds.push(round);
    }
    assert!(library.wait().await.unwrap().success());
    compare("A fresh isolated workspace, ms", &peers, &rounds[1..], |milliseconds| *milliseconds);
}

async fn until_it_speaks(command: &mut Command) -> f64 {
    let mut child = None;
    let took = milliseconds(async {
        let child = child.insert(command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap());
        assert_eq!(BufReader::new(child.stdout.as_mut().unwrap()).lines().next_line().await.unwrap().unwrap(), SEEN);
    });
    let took = took.await;
    assert!(child.unwrap().wait().await.unwrap().success());
    took
}
