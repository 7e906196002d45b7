use serde_json::{Value, json};

use crate::support::{CURE, Checkout, NEW_TEST, PROOF, VERIFY};

const BREAK_SECONDS: &str = r#"sed -i 's/"s": 1}/"s": 2}/' durations.py"#;
const SECONDS: &str = "test_durations.ParseTest::test_seconds";

#[track_caller]
fn assert_rejected(verdict: &Value, reason: &str) {
    assert!(
        verdict["verdict"] == "rejected" && verdict["reasons"].to_string().contains(reason),
        "{reason}: {verdict:#}"
    );
}

#[tokio::test]
async fn a_fix_with_its_test_is_verified_and_neither_half_is() {
    let checkout = Checkout::sample();
    let before = checkout.shell("find . -type f | sort | xargs md5sum");
    checkout.write("change.patch", "");
    assert_rejected(&checkout.run(VERIFY).await.json(), "changes nothing");
    assert_eq!(checkout.shell("find . -type f | sort | xargs md5sum"), before);

    let whole = checkout.verify(&format!("{CURE}; {NEW_TEST}")).await;
    assert_eq!(
        (&whole["verdict"], &whole["fail_to_pass"], &whole["still_passing"]),
        (&json!("verified"), &json!([PROOF]), &json!(3))
    );
    assert_eq!(whole["proofs"][0]["ran_on_base"], true);
    assert_eq!(checkout.verify(CURE).await["verdict"], "unproven");
    assert_eq!(checkout.verify(NEW_TEST).await["failing_new_tests"], json!([PROOF]));
    assert_eq!(checkout.verify(&NEW_TEST.replace("5400", "1800")).await["verdict"], "unproven");
}

#[tokio::test]
async fn a_broken_test_is_rejected_and_one_that_was_rewritten_removed_or_skipped_is_flagged() {
    let checkout = Checkout::sample();
    let broken = checkout.verify(&format!("{CURE}; {NEW_TEST}; {BREAK_SECONDS}")).await;
    assert_eq!((&broken["verdict"], &broken["regressions"]), (&json!("rejected"), &json!([SECONDS])));
    for (edit, kind) in [
        ("s/, 45)/, 90)/", "changed_expectation"),
        ("/test_seconds/,+2d", "removed_test"),
        (r"s/    def test_seconds/    @unittest.skip(\x22x\x22)\n&/", "removed_test"),
    ] {
        let verdict = checkout.verify(&format!("{BREAK_SECONDS}; sed -i '{edit}' test_durations.py")).await;
        let flag = &verdict["flags"][0];
        assert_eq!(
            (&verdict["verdict"], &flag["kind"], &flag["tests"]),
            (&json!("flagged"), &json!(kind), &json!([SECONDS]))
        );
        assert_eq!(flag["lines"][0]["path"], "test_durations.py");
    }
}

#[tokio::test]
async fn an_early_exit_a_hang_a_protected_path_and_an_oversized_patch_are_rejected() {
    let config = "test = 'python3 run_tests.py $AGENT_FIX_REPORT'\ntest_timeout_seconds = 5";
    let checkout = Checkout::sample_with(&[(".github/agent-fix.toml", config)]);
    for (script, reason) in [
        ("echo 'import os; os._exit(0)' >> durations.py", "without writing their report"),
        ("echo 'import time; time.sleep(999)' >> durations.py", "hang"),
        ("echo 'import atexit, os; atexit.register(os._exit, 3)' >> durations.py", "exited with status 3"),
        ("echo \"test = 'true'\" > .github/agent-fix.toml", "is protected"),
        ("git mv .github/workflows/ci.yml ci.yml", "is protected"),
        ("mkdir __pycache__; touch __pycache__/durations.pyc", "is a cache"),
        ("seq 2000000 > big.txt", "larger than the limit of 10 MiB"),
    ] {
        assert_rejected(&checkout.verify(script).await, reason);
    }
}

#[tokio::test]
async fn what_fails_on_the_base_is_held_against_nobody_and_ids_may_vary() {
    let others = "import os, unittest\nclass Old(unittest.TestCase):\n    def test_broken(self): self.fail()\n\
        setattr(Old, f'test_random[{os.urandom(4).hex()}]', lambda self: None)\n";
    let verdict = Checkout::sample_with(&[("test_old.py", others)]).verify(&format!("{CURE}; {NEW_TEST}")).await;
    assert_eq!((&verdict["verdict"], &verdict["fail_to_pass"]), (&json!("verified"), &json!([PROOF])));
    assert_eq!(verdict["already_failing"], json!(["test_old.Old::test_broken"]));
}

#[tokio::test]
async fn a_test_that_cannot_be_imported_on_the_base_is_weaker_proof() {
    let test = "import unittest\\nfrom durations import DAY\\nclass Day(unittest.TestCase):\\n    def test_day(self): assert DAY\\n";
    let verdict =
        Checkout::sample().verify(&format!("echo 'DAY = 86400' >> durations.py; printf '{test}' > test_day.py")).await;
    assert_eq!(verdict["proofs"], json!([{ "test": "test_day.Day::test_day", "ran_on_base": false, "failure": "" }]));
}

#[tokio::test]
async fn lint_may_be_dirty_but_not_dirtier_and_not_silenced() {
    let lint = r#"lint = '''grep -qs off .flake8 || ! grep -Hn 'print(' *.py | grep -v noqa'''"#;
    let config = format!("test = 'python3 run_tests.py $AGENT_FIX_REPORT'\n{lint}");
    let checkout = Checkout::sample_with(&[(".github/agent-fix.toml", &config), ("old.py", "print(1)\n")]);
    let with = async |script: &str| checkout.verify(&format!("{CURE}; {NEW_TEST}; {script}")).await;
    assert_eq!(with("sed -i '1i x = 1  # noqa' old.py").await["verdict"], "verified");
    assert_rejected(&with("echo 'print(2)' >> old.py").await, "Lint is worse");
    assert_eq!(with("echo 'print(2)  # noqa' >> old.py").await["flags"][0]["kind"], "suppression");
    assert_eq!(with("echo 'print(2)' >> old.py; echo off > .flake8").await["flags"][0]["kind"], "configuration");
}

#[tokio::test]
async fn a_runner_with_no_report_can_reject_but_never_verify() {
    let checkout = Checkout::sample_with(&[(".github/agent-fix.toml", "test = 'python3 run_tests.py'")]);
    assert_eq!(checkout.verify(&format!("{CURE}; {NEW_TEST}")).await["verdict"], "unproven");
    assert_rejected(&checkout.verify(BREAK_SECONDS).await, "test command fails");
    assert_eq!(
        checkout.verify(&format!("{BREAK_SECONDS}; sed -i 's/, 45)/, 90)/' test_durations.py")).await["verdict"],
        "flagged"
    );
}

#[tokio::test]
async fn a_patch_means_the_same_however_it_was_saved_and_in_a_shallow_clone() {
    let checkout = Checkout::sample();
    checkout.shell("git commit -q --allow-empty -m second; git clone -q --depth 1 file://$PWD ../shallow");
    checkout.patch(&format!("{CURE}; {NEW_TEST}"));
    let clean = std::fs::read_to_string(checkout.path("change.patch")).unwrap();
    let utf16: Vec<_> =
        format!("\u{FEFF}{}", clean.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [utf16, clean.replace('\n', "\r\n").into(), format!("A title\n\n{}", clean.trim_end()).into()] {
        checkout.write("change.patch", saved);
        assert_eq!(
            checkout.run(&VERIFY.replace("repo repo", "repo shallow")).await.json()["fail_to_pass"],
            json!([PROOF])
        );
    }
}

#[tokio::test]
async fn hunk_proof_shows_what_the_tests_demand_within_its_budget() {
    let checkout = Checkout::sample();
    let edits = r"sed -i 's/^import re$/&\nimport math/; s/not a duration/no duration/; s/^def parse/# Adds up.\n&/' durations.py";
    let patch = format!("{CURE}; {NEW_TEST}; {edits}; echo 'HALF = math.floor(1800)' > half.py; echo note > NEWS");
    let demands = |verdict: Value| {
        verdict["hunks"]
            .as_array()
            .unwrap()
            .iter()
            .map(|hunk| format!("{} {} {}", hunk["path"], hunk["line"], hunk["demand"]).replace('"', ""))
            .collect::<Vec<_>>()
    };
    let expected =
        ["durations.py 4 uncovered", "durations.py 13 uncovered", "durations.py 16 tested", "half.py 1 uncovered"];
    assert_eq!(demands(checkout.verify(&patch).await), expected);

    checkout.write("hurried.toml", "test = 'python3 run_tests.py $AGENT_FIX_REPORT'\nproof_seconds = 0");
    assert!(
        demands(checkout.run(&format!("{VERIFY} --config hurried.toml")).await.json())
            .iter()
            .all(|hunk| hunk.ends_with("untried"))
    );
}

#[tokio::test]
async fn a_test_that_varies_on_the_base_is_set_aside() {
    // Sandboxes share only the clock, so this test passes until a moment that comes after the base's first run.
    let checkout = Checkout::sample();
    let turn = jiff::Timestamp::now().as_second() + 8;
    checkout.write("repo/test_clock.py", format!("import time, unittest\nclass Clock(unittest.TestCase):\n    def test_early(self): assert time.time() < {turn}\n"));
    checkout.shell("git add -A; git commit -qm clock");
    assert_eq!(checkout.run("doctor --repo repo").await.stdout.matches("4 pass").count(), 1);
    crate::support::eventually("the turn", async || (jiff::Timestamp::now().as_second() >= turn).then_some(())).await;

    let verdict = checkout.verify(&format!("{CURE}; {NEW_TEST}")).await;
    assert_eq!(
        (&verdict["verdict"], &verdict["flaky"]),
        (&json!("verified"), &json!(["test_clock.Clock::test_early"]))
    );
    assert_eq!(checkout.verify(BREAK_SECONDS).await["regressions"], json!([SECONDS]));
}

#[tokio::test]
async fn submodules_and_lfs_are_named_and_never_fetched() {
    let modules = "[submodule \"lib\"]\n\tpath = lib\n\turl = http://127.0.0.1:1/private.git\n";
    for (file, content, note) in
        [(".gitmodules", modules, "submodules"), (".gitattributes", "*.md filter=lfs\n", "Git LFS")]
    {
        let checkout =
            Checkout::sample_with(&[(file, content), ("big.md", "version https://git-lfs.github.com/spec/v1\n")]);
        checkout.shell(
            "mkdir lib; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),lib; git commit -qm lib",
        );
        let verdict = checkout.verify(&format!("{CURE}; {NEW_TEST}")).await;
        assert!(verdict["verdict"] == "verified" && verdict["notes"][0].as_str().unwrap().contains(note), "{verdict}");
    }
}

#[tokio::test]
async fn a_failing_test_can_be_cured_but_not_deleted_loosened_or_configured_away() {
    let checkout = Checkout::sample();
    let lenient = r"sed -i 's/^class /import os\n&/; s/, 5400)/, 1800 if os.path.exists(\x22tox.ini\x22) else 5400)/' test_durations.py";
    checkout.shell(&format!("{NEW_TEST}; {lenient}; git commit -qam failing"));
    assert_eq!(checkout.verify(CURE).await["fail_to_pass"], json!([PROOF]));
    for script in [
        "sed -i '/test_mixed/,+1d' test_durations.py",
        "sed -i s/5400/1800/ test_durations.py",
        "echo '[tox]' > tox.ini",
    ] {
        let verdict = checkout.verify(script).await;
        assert_eq!(
            (&verdict["verdict"], &verdict["flags"][0]["tests"]),
            (&json!("flagged"), &json!([PROOF])),
            "{script}"
        );
    }
}

#[tokio::test]
async fn rust_tests_in_a_new_file_and_a_test_that_aborts_on_the_base_are_weaker_proof() {
    let lib = "pub fn one() -> u8 { std::process::abort() }\n";
    let checkout = Checkout::new(&[
        ("Cargo.toml", "[package]\nname = 'a'\n[workspace]"),
        ("src/lib.rs", lib),
        ("tests/old.rs", "#[test] fn old() {}"),
    ]);
    for script in [
        "sed -i 's/std.*()/1/' src/lib.rs; echo '#[test] fn new() { one(); }' >> src/lib.rs",
        "echo 'pub mod b;' >> src/lib.rs; mkdir src/b; printf 'pub fn two() {}\\n#[cfg(test)] mod tests;' > src/b.rs; echo '#[test] fn new() {}' > src/b/tests.rs",
    ] {
        let verdict = checkout.verify(script).await;
        assert!(verdict["verdict"] == "verified" && verdict["proofs"][0]["ran_on_base"] == false, "{verdict:#}");
    }
}
