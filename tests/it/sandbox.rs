mod conformance;
mod containers;

use std::{
    fs,
    os::unix::fs::{PermissionsExt, chown},
};

use agent_fix::adapters::sandbox::{Command, Sandbox};
use axum::{Router, routing::get};

use crate::support::{Checkout, FIX, PROGRAM, Ran, bash, say};

async fn shell(sandbox: &mut dyn Sandbox, line: &str) -> String {
    sandbox.run(&Command::shell(line)).await.unwrap().text()
}

/// A server on the host's loopback that answers every request with a canary, and `/large` with many.
async fn canary_server() -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let router = Router::new().route("/large", get(async || "canary".repeat(500_000)));
    tokio::spawn(axum::serve(listener, router.fallback(get(async || "canary"))).into_future());
    address
}

fn fetch(address: &str) -> String {
    format!(r#"python3 -c 'import urllib.request as r; print(r.urlopen("http://{address}/").read())' 2>&1 | tail -n 1"#)
}

#[tokio::test]
async fn the_agent_sees_no_secret_no_host_file_no_network_and_no_later_commit() {
    let (checkout, address) = (Checkout::sample(), canary_server().await);
    checkout.write("home/.pyenv/version", "system");
    checkout.write("home/.pyenv/credentials", "canary");
    checkout.shell("git checkout -qb future; echo canary > answer; git add -A; git commit -qm canary; git tag v2; git checkout -q -");
    let home = checkout.path("home").display().to_string();
    let probes = [
        "env; cat /proc/*/environ /proc/*/cmdline".to_owned(),
        format!("cat {home}/.pyenv/*; ls {}", checkout.path("data").display()),
        "git log --all; git cat-file --batch-all-objects --batch".into(),
        fetch(&address),
        "id -u; grep CapEff /proc/self/status; touch /usr/x /x; cat /etc/shadow".into(),
    ];
    let model =
        checkout.model("openai-chat", probes.iter().map(|probe| bash(probe)).chain([say("Done.")]).collect(), "").await;
    let mut fix = checkout.command(FIX);
    Ran::of(fix.env("OPENAI_API_KEY", "canary").env("HOME", &home).env_remove("PYENV_ROOT")).await;

    let (headers, request) = model.playback().requests.as_ref().unwrap()[probes.len()].clone();
    assert_eq!(headers["authorization"], "Bearer canary");
    let results = request["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "tool");
    let seen: String = results.map(|message| message["content"].as_str().unwrap()).collect();
    assert!(!seen.contains("canary"), "{seen}");
    for expected in [
        "HOME=/home/agent",
        "system",
        "start",
        "refused",
        "1000\nCapEff:\t0000000000000000",
        "Read-only",
        "shadow: No such",
    ] {
        assert!(seen.contains(expected), "{expected}: {seen}");
    }
}

#[tokio::test]
async fn set_up_alone_reaches_the_operators_mirror_and_runs_once() {
    let address = canary_server().await;
    let download =
        r#"python3 -c 'import os, urllib.request as r; print(r.urlopen(os.environ["PIP_INDEX_URL"]).read())' > ~/got"#;
    let config = format!(
        "setup = '''{download} && ! env | grep hunter2'''\ntest = '''grep canary ~/got && {} | grep refused'''",
        fetch(&address)
    );
    let checkout = Checkout::sample_with(&[(".github/agent-fix.toml", &config)]);
    checkout.patch("echo more >> notes.md");
    for sets_up in [true, false] {
        let ran = Ran::of(
            checkout
                .command(crate::support::VERIFY)
                .env("PIP_INDEX_URL", format!("http://me:hunter2@{address}/simple")),
        )
        .await;
        assert_eq!(
            (&ran.json()["verdict"], ran.stderr.contains("set-up")),
            (&"unproven".into(), sets_up),
            "{}",
            ran.stderr
        );
    }
}

/// Root takes another path into the sandbox than everyone else, so a run as root tries both.
#[tokio::test]
async fn the_demo_works_for_an_ordinary_user() {
    let folder = tempfile::tempdir_in("/var/tmp").unwrap();
    let mut demo = tokio::process::Command::new(folder.path().join("agent-fix"));
    // Copied by another process: a file that this one held open for writing could leak into a fork and be "busy".
    assert!(std::process::Command::new("cp").arg(PROGRAM).arg(folder.path()).status().unwrap().success());
    if rustix::process::geteuid().is_root() {
        fs::set_permissions(folder.path().join("agent-fix"), fs::Permissions::from_mode(0o755)).unwrap();
        chown(&folder, Some(4321), Some(4321)).unwrap();
        demo.uid(4321).gid(4321);
    }
    demo.env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin").env("HOME", folder.path()).current_dir(&folder);
    let story = Ran::of(demo.args(["demo", "--once", "--json"])).await.json();
    assert_eq!(
        (&story["verdict"], &story["ci"], &story["review"]["status"]),
        (&"verified".into(), &"green".into(), &"pass".into())
    );
    assert_eq!((&story["signals"][0]["kind"], &story["signals"][1]["kind"]), (&"merged".into(), &"revert".into()));
    assert!(story["pull_request"]["body"].as_str().unwrap().lines().any(|line| line == "Fixes #1"));
}
