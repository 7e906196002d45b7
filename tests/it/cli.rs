use agent_fix::demo::model::Mishap;

use crate::support::{CURE, Checkout, FIX, VERIFY, honest_work, say};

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
