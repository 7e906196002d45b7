//! What only container sandboxes do: images, and the engine's own guards.

use std::time::Duration;

use agent_fix::{
    adapters::sandbox::{Command, Exit, Image, Limit, backend_with},
    base::{Trouble, config::Settings, random_id},
};
use axum::Router;
use serde_json::{Value, json};

use super::shell;
use crate::support::{
    CURE, Checkout, NEW_TEST, PROGRAM, VERIFY, bash, engines::Engine, eventually, honest_work, scratch,
};

macro_rules! on_each {
    ($($test:ident: $($module:ident $engine:ident),*;)*) => {$(
        mod $test {$(
            #[tokio::test]
            #[ignore = "make test-engines"]
            async fn $module() {
                super::$test(super::Engine::$engine).await
            }
        )*}
    )*};
}

on_each! {
    an_image_is_known_by_its_content: docker Docker, podman Podman, kubernetes Kubernetes;
    an_unfit_image_gets_a_plain_error: docker Docker, podman Podman, kubernetes Kubernetes;
    an_imported_task_runs_in_its_own_image: docker Docker, podman Podman, kubernetes Kubernetes;
    memory_that_no_process_maps_is_limited: docker Docker, podman Podman, kubernetes Kubernetes;
    a_private_snapshot_is_removed_and_no_repository_can_name_one: docker Docker, podman Podman;
}

fn image(name: &str) -> Image {
    Image { name: name.into(), checkouts: vec![] }
}

fn new_name() -> String {
    format!("localhost/{}:1", random_id())
}

/// The cure that a backend with these settings gives for not starting.
async fn cure(settings: &str) -> String {
    let (folder, mut settings) = (scratch(), toml::from_str::<Settings>(settings).unwrap());
    settings.data = folder.path().into();
    let started = async { backend_with(&settings, PROGRAM.into())?.start(None).await };
    Trouble::of(&started.await.err().expect("a refusal")).message
}

#[track_caller]
fn assert_says(message: &str, words: &str) {
    assert!(message.contains(words), "{words}: {message}");
}

async fn an_image_is_known_by_its_content(engine: Engine) {
    let (name, mut identities) = (new_name(), vec![]);
    for edition in ["first", "second"] {
        engine.build(&name, &format!("echo {edition} > edition; mkdir -p workspace home/agent; touch workspace/old"));
        let (backend, _folder) = engine.backend("");
        let bound = backend.on_image(&image(&name)).await.unwrap().unwrap();
        assert_eq!(shell(&mut *bound.start(None).await.unwrap(), "cat /edition; ls").await.trim(), edition);
        assert_eq!(bound.identity(), backend.on_image(&image(&name)).await.unwrap().unwrap().identity());
        identities.push(bound.identity());
    }
    assert_ne!(identities[0], identities[1]);
}

async fn an_unfit_image_gets_a_plain_error(engine: Engine) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let absent = format!("{}/absent", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new()).into_future());
    let (backend, _folder) = engine.backend("");
    for (name, expected) in [
        // The runner found this out from inside, where there is no C library.
        ("localhost/bare:1", "the image `localhost/bare:1` lacks bash, git;"),
        ("localhost/runner:1", "the image `localhost/runner:1` lacks /bin/sh;"),
        (&absent, "cannot be pulled"),
        ("python 3", "is no image's name"),
    ] {
        let started = async { backend.on_image(&image(name)).await?.unwrap().start(None).await };
        let error = started.await.err().expect("a refusal");
        assert!(Trouble::of(&error).message.contains(expected), "{error:#}");
    }
}

/// The image is laid out as SWE-bench's are. Its checkout has a later commit, and a file that only a build makes.
async fn an_imported_task_runs_in_its_own_image(engine: Engine) {
    let [source, tests] = [0, 1].map(|index| agent_fix::entry::demo::sample::FILES[index].1);
    let checkout = Checkout::new(&[
        ("src/durations.py", &format!("{source}\n\nimport built, only_in_image\n")),
        ("tests/__init__.py", ""),
        ("tests/test_durations.py", tests),
        ("setup.py", "raise SystemExit('this must not be installed again')"),
        ("tox.ini", "[testenv]\ncommands = python -m unittest"),
        (".gitignore", "built.py"),
    ]);
    let name = new_name();
    let build = format!(
        "git clone -q {} testbed; touch testbed/src/built.py
        git -C testbed -c user.name=a -c user.email=a commit -q --allow-empty -m 'the answer'
        /usr/bin/python3 -m venv --without-pip opt/miniconda3/envs/testbed
        (cd opt/miniconda3/envs/testbed/lib/*/site-packages; touch only_in_image.py; echo /testbed/src > it.pth)",
        checkout.path("repo").display()
    );
    engine.build(&name, &build);
    checkout.write("agent-fix.toml", engine.settings());
    let (cure, test) = (format!("(cd src; {CURE})"), format!("(cd tests; {NEW_TEST})"));
    let record = json!({
        "instance_id": "task",
        "repo": "example/durations",
        "base_commit": checkout.shell("git rev-parse HEAD").trim(),
        "problem_statement": "1h30m is read as 30 minutes",
        "patch": checkout.diff(&cure),
        "test_patch": checkout.diff(&test),
        "FAIL_TO_PASS": ["tests/test_durations.py::ParseTest::test_mixed"],
    });
    checkout.write("harbor/tests/config.json", record.to_string());
    checkout.write("harbor/instruction.md", "1h30m is read as 30 minutes");
    checkout.write("harbor/task.toml", format!("[environment]\ndocker_image = '{name}'"));
    let tally = checkout.run("dataset import d harbor --repo repo --json").await.json();
    assert_eq!(tally["admitted"][0]["id"], "task", "{tally:#}");

    let look = bash("git -C /testbed log --format=%s; git status --short; python -c 'import durations; print(6 * 7)'");
    let model = checkout.model("anthropic", vec![look, bash(&cure), honest_work().remove(2)], "").await;
    let run = checkout.run("eval run run --dataset d --agent agent.toml --repeats 1 --no-judge --json").await;
    assert_eq!(run.json()["resolved"], 1, "{}", run.stderr);
    let seen = model.playback().requests.as_ref().unwrap()[1].1["messages"].to_string();
    assert!(seen.contains(r"start\n42") && !seen.contains("the answer"), "{seen}");
}

async fn memory_that_no_process_maps_is_limited(engine: Engine) {
    let (backend, _folder) = engine.backend("limits.memory_megabytes = 50");
    let hoard = "import os; [os.write(os.memfd_create('x'), bytes(10 << 20)) for _ in range(50)]";
    let output = backend.start(None).await.unwrap().run(&Command::new(["python3", "-c", hoard])).await.unwrap();
    assert_eq!(output.exit, Exit::Exceeded(Limit::Memory));
}

async fn a_private_snapshot_is_removed_and_no_repository_can_name_one(engine: Engine) {
    let (backend, _folder) = engine.backend("");
    let snapshot = backend.start(None).await.unwrap().snapshot(None).await.unwrap();
    let id = snapshot.id.trim_start_matches("sha256:").to_owned();
    let refusal = backend.on_image(&image(&id[..12])).await.err().expect("a refusal");
    assert_says(&refusal.to_string(), "is a sandbox's own image");

    let is_kept = || engine.ask("images --quiet --no-trunc").contains(&id);
    assert!(is_kept());
    drop(snapshot);
    eventually("the snapshot to go", async || {
        tokio::time::sleep(Duration::from_millis(500)).await;
        (!is_kept()).then_some(())
    })
    .await;
}

#[tokio::test]
#[ignore = "make test-engines"]
async fn a_repository_is_told_what_its_image_lacks() {
    for (config, expected) in [
        ("setup = 'cmake .'", "the image `localhost/tools:1` lacks a program"),
        ("services = ['redis']", "the image `localhost/tools:1` cannot run the `services`"),
        ("image = 'localhost/bare:1'", "the image `localhost/bare:1` lacks bash"),
    ] {
        let checkout = Checkout::sample_with(&[(".github/agent-fix.toml", &format!("test = 'true'\n{config}"))]);
        checkout.write("agent-fix.toml", Engine::Docker.settings());
        checkout.patch(CURE);
        let ran = checkout.run(VERIFY).await;
        assert_eq!(ran.code, 2);
        assert_says(&(ran.stdout + &ran.stderr), expected);
    }
}

#[tokio::test]
#[ignore = "make test-engines"]
async fn docker_is_asked_for_no_network_and_no_mount_and_says_what_it_cannot_do() {
    let (engine, mark) = (Engine::Docker, fastrand::u32(1 << 29..1 << 30).to_string());
    let (backend, _folder) = engine.backend(&format!("limits.output_megabytes = {mark}"));
    let _sandbox = backend.start(None).await.unwrap();
    let listed = engine.ask("ps --no-trunc");
    let id = listed.lines().find(|line| line.contains(&mark)).unwrap().split(' ').next().unwrap();
    let found = &serde_json::from_str::<Value>(&engine.ask(&format!("inspect {id}"))).unwrap()[0];
    let host = &found["HostConfig"];
    assert_eq!(
        json!([found["Mounts"], host["NetworkMode"], host["PidsLimit"], found["LogPath"]]),
        json!([[], "none", 2080, ""])
    );

    let settings = engine.settings();
    assert_says(&cure(&format!("{settings}docker.runtime = 'absent'")).await, "check that `runtime`");
    assert_says(&cure(&format!("{settings}runner_image = 'localhost/tools:1'")).await, "set `runner_image`");
}

#[tokio::test]
#[ignore = "make test-engines"]
async fn kubernetes_is_refused_where_it_cannot_be_shown_to_isolate() {
    let settings = Engine::Kubernetes.settings();
    let refusals = [
        ("'isolated'", "'unenforced'", "does not enforce the sandboxes' network policy"),
        ("'isolated'", "'open'", "no network policy cuts sandboxes off"),
        ("'isolated'", "'default'", "give its account the Role"),
        ("runner:1", "tools:1", "set `runner_image`"),
        ("reserved_percent = 1", "runtime_class = 'absent'", "`runtime_class`"),
        ("reserved_percent = 1", "start_seconds = 1, node_selector.pool = 'none'", "did not start in time"),
    ];
    for (usual, instead, expected) in refusals {
        assert_says(&cure(&settings.replace(usual, instead)).await, expected);
    }
}

#[tokio::test]
async fn a_missing_engine_or_setting_is_named_with_its_cure() {
    let folder = scratch();
    let without_engine = format!("sandbox = 'docker'\nsandboxes.docker.host = '{}/absent'", folder.path().display());
    assert_says(&cure(&without_engine).await, "start Docker or Podman");
    assert_says(&cure("sandbox = 'kubernetes'").await, "need `runner_image`");
}

#[tokio::test]
async fn a_tasks_image_is_ignored_by_bubblewrap_and_survives_an_export() {
    let checkout = Checkout::sample();
    let tally = checkout.import(&[checkout.record("task", json!({ "image_name": "team/task:1" }))]).await;
    assert_eq!(tally["admitted"][0]["id"], "task", "{tally:#}");
    let exported = checkout.run("dataset export d --format swe-bench").await.json();
    assert_eq!(exported["task_image"], "team/task:1");
    assert_eq!(checkout.import(&[exported]).await["version"], tally["version"]);
}
