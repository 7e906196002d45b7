//! What every kind of sandbox must do alike. `make test` runs it on bubblewrap, and `make test-engines` on the rest.

use std::{fs, process::Stdio, time::Duration};

use agent_fix::{
    adapters::sandbox::{Command, Exit, Limit, Proxy, backend_with},
    base::{config::Settings, random_id},
};
use futures_util::future::join_all;
use serde_json::Value;

use super::{canary_server, fetch, shell};
use crate::support::{
    CURE, Checkout, FIX, NEW_TEST, PROGRAM, PROOF, Ran, SYSTEM_PATH, bash, engines::Engine, eventually, honest_work,
    server::Stage,
};

macro_rules! suite {
    ($($module:ident: $engine:ident $(#[$ignore:meta])?),* $(,)?) => {$(
        mod $module {
            suite!(@tests $engine [$($ignore)?]
                unruly_commands_are_bounded_and_leave_no_process
                a_command_has_no_privilege_and_no_view_of_the_host
                copies_of_a_snapshot_are_exact_and_share_nothing
                the_proxy_reaches_allowed_hosts_and_no_others
                each_excess_has_a_name
                verdicts_are_those_of_bubblewrap
                a_label_becomes_a_pull_request
                a_crash_leaves_nothing_behind
            );
        }
    )*};
    (@tests $engine:ident $ignore:tt $($test:ident)*) => { $(suite!(@test $engine $ignore $test);)* };
    (@test $engine:ident [$($ignore:meta)?] $test:ident) => {
        #[tokio::test]
        $(#[$ignore])?
        async fn $test() {
            super::$test(super::Engine::$engine).await
        }
    };
}

suite! {
    bubblewrap: Bubblewrap,
    docker: Docker #[ignore = "make test-engines"],
    podman: Podman #[ignore = "make test-engines"],
    kubernetes: Kubernetes #[ignore = "make test-engines"],
}

/// Debian's gVisor is too old for the rest: `stat` and `ls` fail in it.
mod gvisor {
    suite!(@tests Gvisor [ignore = "make test-engines"]
        a_command_has_no_privilege_and_no_view_of_the_host
        unruly_commands_are_bounded_and_leave_no_process
        verdicts_are_those_of_bubblewrap
    );
}

async fn unruly_commands_are_bounded_and_leave_no_process(engine: Engine) {
    let (backend, _folder) = engine.backend("");
    let mut sandbox = backend.start(None).await.unwrap();
    let waiting = Command::shell("echo begun; sleep 999 & wait").timeout(Duration::from_secs(2));
    let waited = sandbox.run(&waiting).await.unwrap();
    assert_eq!((waited.exit, &waited.text()[..]), (Exit::TimedOut, "begun\n"));

    let interruption = tokio_util::sync::CancellationToken::new();
    interruption.cancel();
    let endless = Command::shell("sleep 999").until(interruption.clone());
    assert_eq!(sandbox.run(&endless).await.unwrap().exit, Exit::TimedOut);
    // Too late, it must not end the next command.
    sandbox.run(&Command::new(["true"]).until(interruption)).await.unwrap();

    let flood = Command::shell("echo first; head -c 50M /dev/zero; echo last").output_limit(100);
    let flood = sandbox.run(&flood).await.unwrap();
    let text = flood.text();
    assert!(flood.clipped && text.len() < 150 && text.starts_with("first") && text.ends_with("last\n"), "{text}");

    // With every pair of bytes, so also those that detach a terminal.
    let bytes: Vec<_> = (0..=u16::MAX).flat_map(u16::to_be_bytes).cycle().take(3 << 20).collect();
    let echo = Command::new(["cat"]).output_limit(2 * bytes.len());
    assert!(sandbox.run_with(&echo, &mut &bytes[..]).await.unwrap().stdout == bytes);
    assert!(sandbox.run_with(&Command::new(["true"]), &mut &bytes[..]).await.unwrap().succeeded());

    assert_eq!(shell(&mut *sandbox, r"cat; printf '\xff'").await, "\u{FFFD}");
    assert_eq!(sandbox.run(&Command::new(["no-such-program"])).await.unwrap().exit, Exit::Code(127));
    shell(&mut *sandbox, "sleep 999 & kill -9 1").await;
    // gVisor lets a process open its user's other processes' files, as docs/sandboxes.md says.
    if engine != Engine::Gvisor {
        assert!(shell(&mut *sandbox, "echo x > /proc/1/fd/0").await.contains("Permission denied"));
    }
    assert_eq!(shell(&mut *sandbox, "set -- /proc/[0-9]*; echo $#").await, "2\n");
}

async fn a_command_has_no_privilege_and_no_view_of_the_host(engine: Engine) {
    let ((backend, folder), address) = (engine.backend("env = { GIVEN = '$(HOME)' }"), canary_server().await);
    let mut sandbox = backend.start(None).await.unwrap();
    let unshare =
        "python3 -c 'import ctypes; c = ctypes.CDLL(None, use_errno=True); c.unshare(0); print(ctypes.get_errno())'";
    for (line, expected) in [
        (
            "echo $(id -un) $(($(id -u) > 0)) $(uname -n) $PWD ~ $GIVEN",
            "agent 1 sandbox /workspace /home/agent $(HOME)",
        ),
        ("grep -E '^Cap(Prm|Eff|Bnd)' /proc/self/status | cut -f2 | sort -u", "0000000000000000"),
        (
            "for it in / /usr /etc/passwd /.agent-fix /.agent-fix/* . ~ /tmp; do [ -w $it ] && echo $it; done",
            ".\n/home/agent\n/tmp",
        ),
        (&format!("ls -d {} {{/var,}}/run/secrets/* 2>/dev/null; echo none", folder.path().display()), "none"),
        (&format!("{} | grep -o refused", fetch(&address)), "refused"),
        (unshare, &libc::ENOSYS.to_string()),
    ] {
        assert_eq!(shell(&mut *sandbox, line).await.trim(), expected, "{line}");
    }
}

async fn copies_of_a_snapshot_are_exact_and_share_nothing(engine: Engine) {
    let ((backend, folder), name) = (engine.backend("limits.disk_megabytes = 10"), random_id());
    let mut origin = backend.start(None).await.unwrap();
    let fill = "set -e; mkdir d ~/locked; echo kept > 'd/é a'; chmod 751 d/*; ln -s /nowhere d/link; echo home > ~/b
        touch -d @1000000000 ~/b ~/locked/c /tmp/gone; ln ~/b ~/same; chmod 555 ~/locked; head -c 6M /dev/urandom > big";
    assert_eq!(shell(&mut *origin, fill).await, "");
    let look =
        "cat d/é* ~/b; stat -c '%N %a %U' d/* ~/locked; stat -c '%Y %h' ~/b; cksum big; ls -A /tmp | grep -v gone";
    let before = shell(&mut *origin, look).await;
    assert!(before.starts_with("kept\nhome\n"), "{before}");

    assert!(backend.find_snapshot(&name).await.unwrap().is_none());
    let id = origin.snapshot(Some(&name)).await.unwrap().id;
    assert!(backend.snapshots().await.unwrap().contains(&name));
    let snapshot = backend.find_snapshot(&name).await.unwrap().unwrap();
    assert_eq!(snapshot.id, id);
    for _ in 0..2 {
        let mut copy = backend.start(Some(&snapshot)).await.unwrap();
        assert_eq!(shell(&mut *copy, &format!("{look}; ls /tmp")).await, before);
        // With the snapshot's own files, this would pass the limit on disk.
        let litter = "rm -r d ~/b; mkdir -p x/y; chmod 0 x; head -c 6M /dev/urandom > /tmp/z; exit 3";
        assert_eq!(copy.run(&Command::shell(litter)).await.unwrap().exit, Exit::Code(3));
    }
    let scratch = folder.path().join("scratch");
    eventually("the scratch folders to go", async || is_empty(&scratch).then_some(())).await;
}

async fn the_proxy_reaches_allowed_hosts_and_no_others(engine: Engine) {
    let ((backend, _folder), allowed, other) = (engine.backend(""), canary_server().await, canary_server().await);
    let mut sandbox = backend.start(None).await.unwrap();
    let settings = toml::from_str(&format!("allow_hosts = ['{allowed}']")).unwrap();
    let proxy = Proxy::open(&mut *sandbox, &settings).await.unwrap();
    let tunnel = |address: &str| {
        let connect = "c = h.HTTPConnection(os.environ['https_proxy'][7:])";
        format!(
            r#"python3 -c "import os, http.client as h; {connect}; c.set_tunnel('{address}'); c.request('GET', '/'); print(c.getresponse().read())" 2>&1 | tail -n 1"#
        )
    };
    let crowd = format!(
        r#"python3 -c "import urllib.request as r; opened = [r.urlopen('http://{allowed}/large') for _ in range(12)]
print(sum(it.read() == b'canary' * 500_000 for it in reversed(opened)), 'whole')""#
    );
    let variables = proxy.env.clone();
    let mut see = async |line: &str| sandbox.run(&Command::shell(line).envs(variables.clone())).await.unwrap().text();
    for (line, expected) in [
        (fetch(&allowed), "canary"),
        (tunnel(&allowed), "canary"),
        (crowd, "12 whole"),
        (fetch(&other), "403"),
        (tunnel(&other), "403"),
    ] {
        let seen = see(&line).await;
        assert!(seen.contains(expected), "{line}: {seen}");
    }
    assert_eq!(proxy.refused(), [other]);
    drop(proxy);
    eventually("the port to close", async || see(&fetch(&allowed)).await.contains("refused").then_some(())).await;
}

async fn each_excess_has_a_name(engine: Engine) {
    let limits = "limits = { memory_megabytes = 100, processes = 40, disk_megabytes = 30, output_megabytes = 5 }";
    let (backend, _folder) = engine.backend(limits);
    let mut sandbox = backend.start(None).await.unwrap();
    for (load, limit) in [
        ("hoard = b'x' * (200 << 20)", Limit::Memory),
        ("[open(f'/dev/shm/{n}', 'wb').write(bytes(20 << 20)) for n in range(8)]", Limit::Memory),
        ("[subprocess.Popen(['sleep', '30']) for _ in range(60)]", Limit::Processes),
        ("[open(f'/tmp/{n}', 'wb').write(bytes(1 << 20)) for n in range(90)]", Limit::Disk),
        ("open('one', 'wb').write(bytes(60 << 20))", Limit::Disk),
        ("[print('x' * 1000) for _ in range(20000)]", Limit::Output),
    ] {
        let script = format!("import subprocess, time\n{load}\ntime.sleep(30)");
        let output = sandbox.run(&Command::new(["python3", "-c", &script])).await.unwrap();
        assert_eq!(output.exit, Exit::Exceeded(limit), "{load}");
        // The sandbox goes on, and can be cleared. On a busy machine, the excess may end a slow `rm` too.
        let clear = Command::shell("rm -f /dev/shm/* /tmp/* one");
        eventually("clearing", async || sandbox.run(&clear).await.unwrap().succeeded().then_some(())).await;
        assert_eq!(shell(&mut *sandbox, "sleep 0.2; ls /dev/shm /tmp . | wc -w").await, "3\n", "{load}");
    }
}

async fn verdicts_are_those_of_bubblewrap(engine: Engine) {
    let address = canary_server().await;
    let download = format!("{} > ~/got", fetch(&address));
    let config = format!(
        "setup = '''{download}; cat requirements.txt >> ~/got'''\nlint = 'python3 -W error -m compileall -q .'
        test = 'grep -q canary ~/got && python3 run_tests.py $AGENT_FIX_REPORT $AGENT_FIX_TESTS'"
    );
    let checkout = Checkout::sample_with(&[(".github/agent-fix.toml", &config), ("requirements.txt", "")]);
    let verify = async |engine: Engine, case: &str| {
        let settings = format!("{engine:?}-{case}.toml");
        checkout.write(&settings, format!("{}allow_hosts = ['{address}']", engine.settings()));
        let mut verify = checkout.command(&format!("--settings {settings} verify --repo repo --patch {case} --json"));
        let ran = Ran::of(verify.env("PATH", SYSTEM_PATH)).await;
        (steady(ran.json()), ran.stderr.contains("set-up:"))
    };
    let broken = "sed -i 's/total = int/total = 1 + int/' durations.py";
    let cases = [
        ("verified", format!("{CURE}; {NEW_TEST}")),
        ("rejected", broken.into()),
        ("flagged", format!("{broken}; sed -i 's/self.assertEqual(/self.assertNotEqual(/' test_durations.py")),
        ("unproven", "echo '# This needs a set-up of its own.' > requirements.txt".into()),
    ];
    cases.iter().for_each(|(case, script)| checkout.write(case, checkout.diff(script)));

    let first = verify(engine, "verified").await;
    assert_eq!(first.0["fail_to_pass"][0], PROOF, "{:#}", first.0);
    let rest = join_all(cases[1..].iter().map(|(case, _)| verify(engine, case))).await;
    for ((case, _), (verdict, was_set_up)) in cases.iter().zip([first].into_iter().chain(rest)) {
        assert_eq!(verdict["verdict"], *case, "{verdict:#}");
        assert_eq!(was_set_up, ["verified", "unproven"].contains(case), "{case}");
        if engine != Engine::Bubblewrap {
            assert_eq!(verdict, verify(Engine::Bubblewrap, case).await.0);
        }
    }
}

/// Without the times that tests took.
fn steady(verdict: Value) -> Value {
    let times = regex::Regex::new(r#"in \d+\.\d+s|"seconds":[\d.e-]+"#).unwrap();
    let text = verdict.to_string();
    let text =
        times.replace_all(&text, |time: &regex::Captures| if time[0].starts_with('"') { r#""seconds":0"# } else { "" });
    serde_json::from_str(&text).unwrap()
}

async fn a_label_becomes_a_pull_request(engine: Engine) {
    let mut stage = Stage::prepare(honest_work(), "main", &[]).await;
    stage.write("agent-fix.toml", &engine.settings());
    stage.serve().await;
    stage.label().await;
    patiently("the pull request", async || stage.pulls().pop()).await;
    let pull = stage.reviewed().await;
    assert!(!pull.draft && pull.body.contains("test_mixed"), "{}", pull.body);
    let change = stage.github.git(agent_fix::entry::demo::sample::NAME, &["diff", "main", &pull.branch]).await.unwrap();
    assert!(change.contains("+        total += int("), "{change}");
    assert!(stage.tasks()[0].contains("== durations.py"), "this binary surveys the repository from inside");
}

async fn a_crash_leaves_nothing_behind(engine: Engine) {
    // The limit is on the runner's command line, and so tells this test's sandboxes from those of the others.
    let (checkout, mark) = (Checkout::sample(), fastrand::u32(1 << 29..1 << 30).to_string());
    checkout.write("agent-fix.toml", format!("{}limits.output_megabytes = {mark}", engine.settings()));
    let model = checkout.model("anthropic", vec![bash("sleep 600")], "").await;
    let mut fix = checkout.command(FIX).stderr(Stdio::null()).spawn().unwrap();
    let is_left = || match engine {
        Engine::Bubblewrap => !is_empty(&checkout.path("data/scratch")),
        Engine::Kubernetes => engine.ask("get pods --output=json").contains(&mark),
        _ => engine.ask("ps --all --no-trunc").contains(&mark),
    };
    let is_running = || {
        let lines = fs::read_dir("/proc").unwrap().flatten().filter_map(|it| fs::read(it.path().join("cmdline")).ok());
        lines.into_iter().any(|line| String::from_utf8_lossy(&line).contains(&mark))
    };
    patiently("the agent", async || model.playback().requests.as_ref()?.first().map(drop)).await;
    tokio::time::sleep(Duration::from_millis(500)).await;
    assert!(is_left() && is_running());

    fix.kill().await.unwrap();
    eventually("the processes to end", async || (!is_running()).then_some(())).await;
    let mut next: Settings = toml::from_str(&engine.settings()).unwrap();
    next.data = checkout.path("data");
    patiently("the next process to clear up", async || {
        backend_with(&next, PROGRAM.into()).unwrap().start(None).await.unwrap();
        (!is_left()).then_some(())
    })
    .await;
}

/// For what takes several pods, each of which is slow to start on a busy machine.
async fn patiently<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) {
    let looking = async {
        while look().await.is_none() {
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(400), looking).await.expect(what);
}

fn is_empty(folder: &std::path::Path) -> bool {
    fs::read_dir(folder).into_iter().flatten().next().is_none()
}
