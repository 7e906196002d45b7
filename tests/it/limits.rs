//! Bounded loads against low limits.

use std::{fs, path::PathBuf};

use agent_fix::base::random_id;

use crate::support::{CURE, Checkout, NEW_TEST};

const LIMITS: &str =
    "[sandboxes.limits]\nmemory_megabytes = 100\nprocesses = 40\ndisk_megabytes = 30\noutput_megabytes = 5\n";
const TOO_MUCH_MEMORY: &str = "hoard = b'x' * (300 << 20); time.sleep(5)";

async fn with_load(checkout: &Checkout, load: &str) -> serde_json::Value {
    checkout.write("load.py", format!("import os, subprocess, time\n{load}\n"));
    checkout.verify(&format!("{CURE}; {NEW_TEST}; cat ../load.py >> durations.py")).await
}

#[tokio::test]
async fn each_excess_has_a_name_and_leaves_nothing_behind() {
    let (checkout, mark) = (Checkout::sample(), format!("30.{}", fastrand::u32(..)));
    checkout.write("agent-fix.toml", LIMITS);
    for (load, limit) in [
        (TOO_MUCH_MEMORY, "memory"),
        ("[open(f'/dev/shm/{n}', 'wb').write(bytes(20 << 20)) for n in range(8)]; time.sleep(5)", "memory"),
        (&format!("[subprocess.Popen(['sleep', '{mark}']) for _ in range(200)]; time.sleep(5)"), "processes"),
        ("[open(f'/tmp/{n}', 'wb').write(bytes(1 << 20)) for n in range(90)]; time.sleep(5)", "disk"),
        ("open('one', 'wb').write(bytes(60 << 20)); time.sleep(5)", "disk"),
        ("[print('x' * 1000) for _ in range(20000)]; time.sleep(5)", "output"),
    ] {
        let verdict = with_load(&checkout, load).await;
        assert_eq!(
            verdict["reasons"][0],
            format!("With the patch, the tests passed the sandbox's limit on {limit}."),
            "{load}"
        );
    }
    let daemon = with_load(&checkout, &format!("subprocess.Popen(['sleep', '{mark}'], start_new_session=True)")).await;
    assert_eq!(daemon["notes"][0], "The tests left 1 background job running, ended before the report was read.");

    let command_lines =
        fs::read_dir("/proc").unwrap().flatten().filter_map(|process| fs::read(process.path().join("cmdline")).ok());
    assert!(!command_lines.into_iter().any(|line| String::from_utf8_lossy(&line).contains(&mark)));
    assert_eq!(fs::read_dir(checkout.path("data/scratch")).unwrap().count(), 0);
}

#[tokio::test]
async fn dangerous_system_calls_are_refused() {
    let config =
        "test = '''grep -q 'Seccomp:.2' /proc/self/status && unshare --user true 2>&1 | grep 'not implemented' '''";
    let verdict = Checkout::sample_with(&[(".github/agent-fix.toml", config)]).verify(CURE).await;
    assert_eq!(verdict["verdict"], "unproven");
}

/// A new group inside this process's own, where the machine lets us make one that limits memory.
fn own_memory_cgroup() -> Option<PathBuf> {
    let own = fs::read_to_string("/proc/self/cgroup").ok()?;
    let group = PathBuf::from(format!(
        "/sys/fs/cgroup/memory{}/test-{}",
        own.lines().find_map(|line| line.split_once(":memory:"))?.1,
        random_id()
    ));
    fs::create_dir(&group).ok().map(|()| group)
}

#[tokio::test]
async fn doctor_says_which_limits_are_hard_and_a_delegated_cgroup_makes_memory_so() {
    let checkout = Checkout::sample();
    checkout.write("agent-fix.toml", LIMITS);
    assert!(checkout.run("doctor").await.stdout.contains("memory 100 MiB: watched"));
    let Some(group) = own_memory_cgroup() else { return };
    checkout.write("agent-fix.toml", format!("[sandboxes]\ncgroups = [{group:?}]\n{LIMITS}"));
    let said = checkout.run("doctor").await.stdout;
    // Memory that belongs to no process, which watching cannot see.
    let hidden = with_load(&checkout, "[os.write(os.memfd_create('x'), bytes(20 << 20)) for _ in range(15)]").await;
    fs::remove_dir(&group).expect("no group is left inside");
    assert!(said.contains("memory 100 MiB: hard"), "{said}");
    assert_eq!(hidden["reasons"][0], "With the patch, the tests passed the sandbox's limit on memory.");
}
