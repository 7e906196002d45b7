//! `doctor` against the stand-in and a recorded model: sound, and then with each thing broken in turn.

use std::{fs, os::unix::fs::PermissionsExt};

use agent_fix::entry::demo::{
    github::World,
    model::Mishap,
    sample::{FILES, NAME},
};
use aws_lc_rs::{
    encoding::AsDer,
    rsa::{KeyPair, KeySize},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::{SignedDuration, Timestamp};
use tokio::process::Command;

use crate::support::{Checkout, PROGRAM, Ran, SYSTEM_PATH, server::Stage};

/// Each finding as `state check: detail`.
struct Told(Vec<String>);

impl Told {
    async fn by(command: &mut Command) -> Self {
        let ran = Ran::of(command.arg("--json")).await;
        let findings = ran.json().as_array().unwrap().clone();
        assert_eq!(ran.code, i32::from(findings.iter().any(|finding| finding["ok"] == false)), "{}", ran.stdout);
        let parts =
            findings.iter().map(|finding| ["state", "check", "detail"].map(|key| finding[key].as_str().unwrap()));
        Self(parts.map(|[state, check, detail]| format!("{state} {check}: {detail}")).collect())
    }

    #[track_caller]
    fn says(&self, start: &str, words: &[&str]) -> &Self {
        let fits = |line: &String| line.starts_with(start) && words.iter().all(|word| line.contains(word));
        assert!(self.0.iter().any(fits), "no `{start}` with {words:?} in {:#?}", self.0);
        self
    }

    #[track_caller]
    fn fails(&self, times: usize) -> &Self {
        assert_eq!(self.0.iter().filter(|line| line.starts_with("failed")).count(), times, "{:#?}", self.0);
        self
    }
}

async fn doctor(stage: &Stage, env: &[(&str, &str)]) -> Told {
    Told::by(stage.command("doctor").envs(env.iter().copied())).await
}

#[tokio::test]
async fn a_sound_app_passes_every_check_and_nothing_is_written_to_github() {
    let stage = Stage::start(vec![]).await;
    stage.project(|project| project.labels.push("Agent-Fix".into()));
    stage.github.open_issue(NAME, "maintainer", "Another", "").await;
    let told = Told::by(&mut stage.command(&format!("doctor https://github.com/{NAME}.git"))).await;
    let checks = "git sandbox database clock App permissions installations webhook events deliveries model repository label set-up";
    for check in checks.split(' ') {
        told.says(&format!("ok {check}:"), &[]);
    }
    told.fails(0).says("ok tests: 3 pass", &[]);

    let [request] = &stage.requests()[..] else { panic!("the model is asked once") };
    assert_eq!(request["max_tokens"], 16);
    assert!(
        stage.github.world().traffic.iter().all(|call| call.method == "GET" || call.uri.ends_with("/access_tokens"))
    );
    stage.assert_traffic_is_githubs().await;
}

#[tokio::test]
async fn someone_with_no_app_and_no_model_has_failed_nothing() {
    let checkout = Checkout::sample();
    let ran = checkout.run("doctor --repo repo").await;
    for words in ["skip App: none is configured", "skip model:", "ok   tests: 3 pass", "\n\nNothing failed"] {
        assert!(ran.code == 0 && ran.stdout.contains(words), "{}", ran.stdout);
    }
    let told = Told::by(&mut checkout.command("doctor acme/shop")).await;
    told.says("failed App:", &["AGENT_FIX_APP_ID"]).says("skipped set-up and tests:", &[]);

    checkout.run("doctor --repo nowhere").await.complains_of(&["nowhere is not a git repository"]);
    checkout.run("doctor --config issue.md").await.complains_of(&["add --repo"]);
    let ran = checkout.run("doctor ./repo").await;
    assert!(ran.code == 2 && ran.stderr.contains("a folder with --repo"), "{}", ran.stderr);
}

#[tokio::test]
async fn each_fault_of_the_registration_comes_with_its_cure() {
    let stage = Stage::start(vec![]).await;
    doctor(&stage, &[]).await.says("failed deliveries:", &["did not arrive", "start `agent-fix serve`"]);
    stage.github.open_issue(NAME, "maintainer", "Another", "").await;
    type Fault = (fn(&mut World), &'static str, &'static [&'static str]);
    let faults: [Fault; 10] = [
        (
            |world| world.registration.permissions["checks"] = "read".into(),
            "failed permissions:",
            &["lacks `checks: write`; add"],
        ),
        (
            |world| world.registration.granted["issues"] = "read".into(),
            "failed installations:",
            &["`issues: write`; accept"],
        ),
        (|world| world.registration.suspended_at = Some(Timestamp::now()), "failed installations:", &["unsuspend"]),
        (|world| world.registration.events.retain(|event| event != "push"), "failed events:", &["`push`; subscribe"]),
        (|world| world.registration.has_secret = false, "failed webhook:", &["put the server's `webhook_secret`"]),
        (|world| world.registration.checks_certificates = false, "warning webhook:", &["enable SSL verification"]),
        (
            |world| world.registration.clock_lead = SignedDuration::from_secs(40),
            "warning clock:",
            &["behind", "set-ntp"],
        ),
        (|world| world.webhooks.clear(), "warning deliveries:", &["check that the webhook is active"]),
        (|world| world.webhook_url = None, "failed webhook:", &["set it to", "remove `webhook_secret` to poll"]),
        (
            |world| world.project(NAME).installation = None,
            "failed installations:",
            &["/apps/agent-fix/installations/new"],
        ),
    ];
    for (fault, start, words) in faults {
        stage.github.world().webhook_url = Some(format!("{}/webhook", stage.url));
        fault(&mut stage.github.world());
        doctor(&stage, &[]).await.says(start, words).fails(usize::from(start.starts_with("failed")));
        stage.github.world().registration = Default::default();
    }
}

#[tokio::test]
async fn a_delivery_that_the_server_turned_away_is_explained_and_polling_needs_none() {
    let stage = Stage::start_with(vec![], &[], &[("AGENT_FIX_WEBHOOK_SECRET", "another")]).await;
    stage.label().await;
    doctor(&stage, &[]).await.says("failed deliveries:", &["the same `webhook_secret`", "redeliver"]).fails(1);

    stage.github.world().webhook_url = Some(format!("{}/healthz", stage.url));
    stage.label().await;
    let told = doctor(&stage, &[("AGENT_FIX_PUBLIC_URL", "https://fix.example.com/")]).await;
    told.says("warning webhook:", &["set it to https://fix.example.com/webhook"]);
    told.says("failed deliveries:", &["reached another page"]);

    stage.github.world().registration.events.clear();
    doctor(&stage, &[("AGENT_FIX_WEBHOOK_SECRET", "")]).await.says("skipped webhook:", &["polled every 15 s"]).fails(0);
}

fn closed_address() -> std::net::SocketAddr {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap()
}

/// An App that polls, so that nothing is amiss although no server runs.
async fn polling() -> Stage {
    let mut stage = Stage::prepare(vec![], "main", &[]).await;
    stage.env.push(("AGENT_FIX_WEBHOOK_SECRET", String::new()));
    stage
}

#[tokio::test]
async fn a_refused_signature_is_laid_to_the_key_the_id_or_the_clock() {
    let stage = polling().await;
    let other = BASE64_STANDARD.encode(KeyPair::generate(KeySize::Rsa2048).unwrap().as_der().unwrap().as_ref());
    stage.write("other.pem", &format!("-----BEGIN {0}\n{other}\n-----END {0}\n", "PRIVATE KEY-----"));
    let gone = format!("http://{}", closed_address());
    for (name, value, start, cure) in [
        ("AGENT_FIX_PRIVATE_KEY_FILE", "other.pem", "failed App:", "are of one App"),
        ("AGENT_FIX_APP_ID", "2", "failed App:", "are of one App"),
        ("AGENT_FIX_PRIVATE_KEY_FILE", "agent.toml", "failed App:", "generate one"),
        ("AGENT_FIX_GITHUB_URL", &format!("{}/api", stage.github.url()), "failed App:", "root of its REST API"),
        ("AGENT_FIX_GITHUB_URL", &gone, "failed GitHub:", "check `github_url`"),
    ] {
        doctor(&stage, &[(name, value)]).await.says(start, &[cure]).fails(1);
    }
    stage.github.world().registration.clock_lead = SignedDuration::from_mins(-5);
    let told = doctor(&stage, &[]).await;
    told.says("failed clock: 5 min ahead", &["set-ntp"]).says("failed App:", &["set the clock first"]);

    let folder = Checkout::sample();
    folder.write("key.pem", stage.github.private_key());
    for (mode, is_open) in [(0o644, true), (0o600, false)] {
        fs::set_permissions(folder.path("key.pem"), fs::Permissions::from_mode(mode)).unwrap();
        let told = Told::by(stage.command("doctor").env("AGENT_FIX_PRIVATE_KEY_FILE", folder.path("key.pem"))).await;
        assert_eq!(told.0.iter().any(|line| line.contains("chmod 600")), is_open);
    }
}

#[tokio::test]
async fn each_model_in_use_is_asked_once_and_a_refusal_has_its_cure() {
    let stage = polling().await;
    for (status, body, cure) in [
        (401, "", "set ANTHROPIC_API_KEY"),
        (404, "", "check `id`"),
        (400, "Your credit balance is too low", "raise the limit"),
        (529, "", "try again later"),
    ] {
        stage.model.playback().mishaps.push_back(Mishap::Error { status, retry_after: None, body });
        doctor(&stage, &[]).await.says("failed model:", &[cure]).fails(1);
    }
    doctor(&stage, &[("AGENT_FIX_AGENT", "")]).await.says("failed model:", &["set ANTHROPIC_API_KEY"]).fails(1);

    stage.write("judge.toml", &stage.model.agent_file("openai-responses"));
    stage.write("next.toml", &stage.model.agent_file("openai-chat"));
    stage.ask("release promote next.toml --override trial").await;
    let before = stage.requests().len();
    let told = doctor(&stage, &[("AGENT_FIX_JUDGE", "judge.toml")]).await;
    told.says("ok model:", &[]).says("ok judge's model:", &[]).says("ok released model:", &[]);
    doctor(&stage, &[("AGENT_FIX_AGENT", "next.toml"), ("AGENT_FIX_JUDGE", "next.toml")]).await.fails(0);
    assert_eq!(stage.requests().len() - before, 3 + 1);
}

#[tokio::test]
async fn a_repository_that_is_out_of_reach_or_not_served_says_so() {
    let stage = polling().await;
    stage.github.create_repository("stranger/theirs", "main", FILES).await.unwrap();
    stage.github.world().project("stranger/theirs").installation = Some(8);
    let of = async |name: &str| Told::by(&mut stage.command(&format!("doctor {name}"))).await;
    of("example/absent").await.says("failed repository:", &["add it to the installation"]).fails(1);
    of("stranger/theirs").await.says("failed repository:", &["`accounts`"]).says("warning accounts:", &["stranger"]);
    stage.github.commit(NAME, "main", "Configure", &[(".github/agent-fix.toml", "\ntset = 'x'")]).await.unwrap();
    let told = of(NAME).await;
    told.says("warning label:", &["gh label create"])
        .says("failed configuration:", &["line 2", "did you mean `test`?"]);
}

#[tokio::test]
async fn commands_know_an_account_by_its_id_as_the_server_does() {
    let stage = polling().await;
    let install = async |name: &str, installation, founded_as: Option<&str>| {
        stage.github.create_repository(name, "main", FILES).await.unwrap();
        let mut world = stage.github.world();
        let project = world.project(name);
        (project.installation, project.founded_as) = (Some(installation), founded_as.map(String::from));
    };
    install("elsewhere/first", 21, None).await;
    doctor(&stage, &[]).await.says("ok installations:", &["elsewhere"]);

    stage.github.world().project("elsewhere/first").installation = None;
    install("elsewhere/squatted", 22, Some("squatter")).await;
    install("renamed/second", 23, Some("elsewhere")).await;
    doctor(&stage, &[]).await.says("ok installations:", &["renamed"]).says("warning accounts:", &["elsewhere"]);
    Ran::of(&mut stage.command("signals backfill elsewhere/squatted")).await.complains_of(&["is not served"]);
}

#[tokio::test]
async fn commands_that_are_of_no_use_to_a_verdict_come_with_their_cure() {
    let checkout = Checkout::sample();
    let no_pass =
        r#"test = '''echo '<testsuite><testcase name="a"><error/></testcase></testsuite>' > $AGENT_FIX_REPORT'''"#;
    for (config, start, words) in [
        ("setup = 'echo why; false'", "failed set-up:", &["correct `setup`", "\nwhy"][..]),
        ("test = 'echo why; false'", "failed tests:", &["correct `test`", "\nwhy"]),
        (no_pass, "failed tests: 0 pass, 1 fail", &["see that `setup` installs"]),
        ("test = 'sleep 9'\ntest_timeout_seconds = 1", "failed ", &["`test_timeout_seconds`"]),
        ("test = 'true'", "warning tests:", &["$AGENT_FIX_REPORT"]),
        ("test = ''\nlint = 'true'", "failed set-up:", &["commit a `test` command"]),
        ("lint = 'echo a.py:1: untidy; false'", "warning `echo", &["only new findings"]),
    ] {
        checkout.write("repo/.github/agent-fix.toml", config);
        Told::by(&mut checkout.command("doctor --repo repo")).await.says(start, words);
    }
}

/// A path on which these scripts come before the real programs.
fn path_with(checkout: &Checkout, program: &str, script: &str) -> String {
    checkout.write(&format!("{program}-bin/{program}"), format!("#!/bin/sh\n{script}\n"));
    checkout.shell(&format!("chmod 755 ../{program}-bin/{program}"));
    format!("{}:{SYSTEM_PATH}", checkout.path(&format!("{program}-bin")).display())
}

#[tokio::test]
async fn what_the_machine_lacks_comes_with_its_cure() {
    let checkout = Checkout::sample();
    let with = async |env: &[(&str, &str)]| Told::by(checkout.command("doctor").envs(env.iter().copied())).await;
    let bare = with(&[("PATH", "/nonexistent")]).await;
    bare.says("failed git:", &["install it"]).says("failed sandbox:", &["install bubblewrap"]);

    let git = |version| path_with(&checkout, "git", &format!("echo git version {version}"));
    with(&[("PATH", &git("2.25.1"))]).await.says("failed git:", &["install 2.38 or later"]);
    with(&[("PATH", &git("2.34.1"))]).await.says("ok git: 2.34.1", &[]);
    with(&[("PATH", &git("2.34.1")), ("AGENT_FIX_APP_ID", "1")]).await.says("failed git:", &["conflict; install 2.38"]);

    let told = with(&[("AGENT_FIX_DATA", "issue.md/data")]).await;
    told.says("failed disk:", &["set AGENT_FIX_DATA"]).says("skipped sandbox:", &[]).fails(1);
    checkout.write("large.toml", "[sandboxes.limits]\ndisk_megabytes = 4000000000");
    with(&[("AGENT_FIX_SETTINGS", "large.toml")]).await.says("warning disk:", &["lower `disk_megabytes`"]).fails(0);

    let closed = closed_address();
    for (url, cure) in [
        ("mysql://db", "`postgres://`"),
        (&format!("postgres://me:hunter2@{closed}/db"), "check its URL"),
        (&format!("postgres://me:hunter2/x@{closed}/db"), "percent-encoding"),
    ] {
        let told = with(&[("AGENT_FIX_DATABASE_URL", url)]).await;
        assert!(!told.says("failed database:", &[cure]).fails(1).0.concat().contains("hunter2"));
    }
}

/// In namespaces of the test's own, where a small disk and the kernel's settings can be stood in for.
#[tokio::test]
async fn a_full_disk_and_each_bar_on_user_namespaces_are_named() {
    let checkout = Checkout::sample();
    checkout.shell("mkdir ../small");
    for (setting, value, cure) in [
        ("kernel/apparmor_restrict_unprivileged_userns", 1, &format!("profile agent-fix \"{PROGRAM}\"")[..]),
        ("kernel/unprivileged_userns_clone", 0, "sysctl kernel.unprivileged_userns_clone=1"),
        ("user/max_user_namespaces", 0, "sysctl user.max_user_namespaces="),
    ] {
        let script = format!(
            "mount -t tmpfs -o size=20m none small; mount -t tmpfs none /proc/sys; mkdir /proc/sys/kernel /proc/sys/user
             echo {value} > /proc/sys/{setting}; exec \"$0\" doctor \"$@\""
        );
        let mut command = Command::new("unshare");
        command.args([
            "--user",
            "--mount",
            "--map-user=1000",
            "--map-group=1000",
            "--keep-caps",
            "sh",
            "-ec",
            &script,
            PROGRAM,
        ]);
        command.current_dir(checkout.path("")).env_clear().env("AGENT_FIX_DATA", "small/data");
        let told = Told::by(command.env("PATH", path_with(&checkout, "bwrap", "exit 1"))).await;
        told.says("failed sandbox:", &[cure]).says("failed disk: only", &["make room"]);
    }
}
