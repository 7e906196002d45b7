use std::process::Stdio;

use agent_fix::entry::demo::model::{Mishap, Reply};
use serde_json::json;
use tokio::process::Command;

use crate::support::{CURE, Checkout, FIX, NEW_TEST, PROGRAM, PROOF, Ran, SYSTEM_PATH, VERIFY, bash, honest_work, say};

#[tokio::test]
async fn bad_input_gets_one_sentence_with_its_cure_before_anything_is_spent() {
    let checkout = Checkout::sample();
    let model = checkout.model("anthropic", honest_work(), "").await;
    for (name, content) in [
        ("blank.md", "\u{FEFF} \r\n"),
        ("change.patch", "--- a/nothing\n+++ b/nothing\n@@ -1 +1 @@\n-a\n+b\n"),
        ("typo.toml", "[model]\napi = 'anthropic'\nid = 'x'\n[limits]\nstep = 3"),
        ("unpriced.toml", "[model]\napi = 'anthropic'\nid = 'x'"),
        ("keyless.toml", "[model]\napi = 'anthropic'\nid = 'claude-sonnet-5-6'"),
        ("setup.toml", "setup = 'echo why; false'\ntest = 'true'"),
        ("runner.toml", "test = 'no-such-runner'"),
        ("settings.toml", "lisen = 'x'"),
    ] {
        checkout.write(name, content);
    }
    for (line, words) in [
        (FIX.replace("repo repo", "repo nowhere"), &["nowhere is not a git repository", "give the path"][..]),
        (FIX.replace("issue.md", "blank.md"), &["blank.md is empty", "describe"]),
        (FIX.replace("issue.md", "absent.md"), &["absent.md", "check the path"]),
        (FIX.replace("agent.toml", "typo.toml"), &["line 5 of typo.toml", "unknown key `step`", "`steps`"]),
        (FIX.replace("agent.toml", "unpriced.toml"), &["price of the model `x`", "add `price"]),
        (FIX.replace("agent.toml", "keyless.toml"), &["set ANTHROPIC_API_KEY"]),
        (FIX.replace(" --agent agent.toml", ""), &["no model is configured"]),
        (FIX.replace("out.patch", "absent/out.patch"), &["cannot write absent/out.patch"]),
        (format!("{FIX} --base v9"), &["no commit `v9`"]),
        (
            format!("{FIX} --config setup.toml"),
            &["set-up command `echo why; false` exited with status 1", "correct `setup`"],
        ),
        (format!("{FIX} --config runner.toml"), &["`no-such-runner` cannot be run"]),
        (VERIFY.into(), &["change.patch does not apply to HEAD"]),
        ("metrics --settings settings.toml".into(), &["unknown key `lisen`", "`listen`"]),
    ] {
        checkout.run(&line).await.complains_of(words);
    }
    assert!(model.playback().requests.as_ref().unwrap().is_empty());

    model.playback().mishaps.push_back(Mishap::Error { status: 401, retry_after: None, body: "" });
    checkout.run(FIX).await.complains_of(&["refused the key", "set ANTHROPIC_API_KEY"]);
    drop(model);
    checkout.run(FIX).await.complains_of(&["cannot be reached", "check `base_url`"]);
}

#[tokio::test]
async fn without_out_the_printed_result_is_itself_a_patch() {
    let checkout = Checkout::sample();
    let _model = checkout.model("anthropic", honest_work(), "").await;
    let ran = checkout.run("fix --repo repo --issue issue.md --agent agent.toml").await;
    assert!(
        ran.stdout.starts_with("Verdict: verified") && ran.stderr.contains("step 2"),
        "{}{}",
        ran.stdout,
        ran.stderr
    );
    checkout.write("printed", ran.stdout);
    checkout.shell("git apply ../printed && grep -q 'total +=' durations.py");
}

#[tokio::test]
async fn judge_exits_by_its_status() {
    let checkout = Checkout::sample();
    checkout.patch(CURE);
    let model = checkout.model("openai-responses", vec![], "").await;
    for (status, code) in [("pass", 0), ("unscored", 1)] {
        let ran =
            checkout.run("judge --repo repo --patch change.patch --issue issue.md --agent agent.toml --json").await;
        assert_eq!((&ran.json()["status"], ran.code), (&status.into(), code));
        model.playback().recording.judge = say("Ten out of ten.");
    }
}

/// What a terminal is sent, on both streams.
async fn on_a_terminal(checkout: &Checkout, line: &str, env: &[(&str, &str)]) -> String {
    let mut script = Command::new("script");
    script.args(["--quiet", "--command", &format!("stty cols 100 rows 40; '{PROGRAM}' {line}"), "/dev/null"]);
    script.current_dir(checkout.path("")).env_clear().stdin(Stdio::null());
    script.envs([("PATH", SYSTEM_PATH), ("TERM", "xterm"), ("AGENT_FIX_DATA", "data")]).envs(env.iter().copied());
    Ran::of(&mut script).await.stdout
}

#[tokio::test]
async fn colour_and_the_spinner_are_for_a_terminal_alone() {
    let checkout = Checkout::sample();
    checkout.write("slow.toml", "setup = 'sleep 1'\ntest = 'true'");
    checkout.patch(CURE);
    let verify = "verify --repo repo --patch change.patch --config slow.toml";
    let shown = on_a_terminal(&checkout, verify, &[]).await;
    let (before, result) = shown.split_once("\x1b[1m\x1b[33mVerdict: unproven\x1b[0m").expect(&shown);
    assert!(before.contains(" 1s") && before.ends_with("\x1b[2K") && !result.contains('\x1b'), "{shown:?}");

    let colour = regex::Regex::new(r"\x1b\[[0-9;]*m").unwrap();
    for line in [verify, "verify --help", "trace absent"] {
        assert!(colour.is_match(&on_a_terminal(&checkout, line, &[]).await), "{line}");
        assert!(!colour.is_match(&on_a_terminal(&checkout, line, &[("NO_COLOR", "1")]).await), "{line}");
        let piped = checkout.run(line).await;
        assert!(!(piped.stdout + &piped.stderr).contains(['\x1b', '\r']), "{line}");
    }
}

#[tokio::test]
async fn work_that_is_counted_gets_a_bar() {
    let checkout = Checkout::sample();
    checkout.write("slow.toml", "setup = 'sleep 1; false'");
    let base = checkout.shell("git rev-parse HEAD");
    checkout.patch(CURE);
    let patch = std::fs::read_to_string(checkout.path("change.patch")).unwrap();
    checkout.patch(NEW_TEST);
    let tests = std::fs::read_to_string(checkout.path("change.patch")).unwrap();
    let task = json!({ "instance_id": "a", "repo": "a/b", "base_commit": base.trim(), "problem_statement": "It is wrong.", "patch": patch, "test_patch": tests, "FAIL_TO_PASS": [PROOF] });
    checkout.write("tasks.jsonl", task.to_string());
    let shown = on_a_terminal(&checkout, "dataset import d tasks.jsonl --repo repo --config slow.toml", &[]).await;
    assert!(shown.contains("[1/1] a\r\n") && shown.contains("━] 1/1"), "{shown:?}");
}

#[tokio::test]
async fn other_peoples_text_sends_a_terminal_nothing_and_a_pipe_gets_the_patch_whole() {
    let checkout = Checkout::sample();
    let work = [vec![bash(r"printf '# \033]0;title\007 \302\233 \033[45m\n' >> durations.py")], honest_work()];
    let _model = checkout
        .model("anthropic", [vec![Reply { text: "\x1b[45m\u{9b}".into(), ..bash("true") }], work.concat()].concat(), "")
        .await;
    let fix = "fix --repo repo --issue issue.md --agent agent.toml";
    for line in [fix, &format!("{fix} --json")] {
        let shown = on_a_terminal(&checkout, line, &[]).await;
        assert!(
            shown.contains("0;title")
                && !["\x1b]", "\x07", "\u{9b}", "\x1b[45m"].iter().any(|code| shown.contains(code)),
            "{shown:?}"
        );
    }
    assert!(checkout.run(fix).await.stdout.contains("+# \x1b]0;title\x07"));
}

#[tokio::test]
async fn bash_completes_commands_and_options_whatever_is_wrong_with_the_settings() {
    let checkout = Checkout::sample();
    checkout.write("agent-fix.toml", "broken");
    checkout.write("completions", checkout.run("completions bash").await.stdout);
    let complete = |words: &str| {
        checkout.shell(&format!(
            r#"source ../completions; COMP_WORDS=(agent-fix {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
               $(complete -p agent-fix | grep -oP -- '-F \K\S+') agent-fix "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
               echo "${{COMPREPLY[@]}}""#
        ))
    };
    assert_eq!([complete("doc"), complete("dataset mi"), complete("verify --pa")], ["doctor\n", "mine\n", "--patch\n"]);
    assert!(checkout.run("completions ZSH").await.stdout.starts_with("#compdef agent-fix"));
}

#[tokio::test]
async fn a_damaged_database_is_named_and_left_as_it_is() {
    let checkout = Checkout::sample();
    assert_eq!(checkout.run("deliveries").await.code, 0);
    let header = std::fs::read(checkout.path("data/agent-fix.db")).unwrap()[..100].to_vec();
    for (data, start) in [("foreign", vec![]), ("torn", header)] {
        let (file, content) = (format!("{data}/agent-fix.db"), [start, vec![b'x'; 20_000]].concat());
        checkout.write(&file, &content);
        Ran::of(checkout.command("deliveries").env("AGENT_FIX_DATA", data)).await.complains_of(&["damaged", "backup"]);
        assert!(std::fs::read(checkout.path(&file)).unwrap() == content);
    }
}
