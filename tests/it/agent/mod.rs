//! The loop and the model adapters, through `agent-fix fix`.

mod briefing;
mod context;
mod tools;

use agent_fix::entry::demo::model::{Mishap, RecordedModel, Reply};
use serde_json::{Value, json};

use crate::support::{CURE, Checkout, FIX, NEW_TEST, PROOF, bash, calls, honest_work, say};

const APIS: [&str; 3] = ["anthropic", "openai-responses", "openai-chat"];

fn requests(model: &RecordedModel) -> Vec<Value> {
    model.playback().requests.iter().flatten().map(|(_, request)| request.clone()).collect()
}

/// What the model was told of its calls, in order, on the chat API.
fn results(model: &RecordedModel) -> Vec<String> {
    let last = requests(model).pop().unwrap();
    let results = last["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "tool");
    results.map(|result| result["content"].as_str().unwrap().into()).collect()
}

fn edit(path: &str, old_text: &str, new_text: &str) -> Value {
    json!({ "path": path, "old_text": old_text, "new_text": new_text })
}

fn stopping(reason: &str, reply: Reply) -> Reply {
    Reply { stop_reason: Some(reason.into()), ..reply }
}

#[tokio::test]
async fn every_api_carries_an_issue_to_verified() {
    let replies = vec![
        calls(&[
            ("view", json!({ "targets": ["durations.py:13-14"] })),
            ("bash", json!({ "command": NEW_TEST })),
            ("run_tests", json!({})),
        ]),
        calls(&[
            ("edit", json!({ "edits": [edit("durations.py", "total = int", "total += int")] })),
            ("run_tests", json!({})),
            ("fly", json!({})),
            ("edit", json!({ "edits": [edit(".github/x", "", "x")] })),
        ]),
        say("The total was overwritten."),
    ];
    let checkout = Checkout::sample();
    for api in APIS {
        let model = checkout.model(api, replies.clone(), "").await;
        let ran = checkout.run(FIX).await;
        let outcome = ran.json();
        assert_eq!(
            (ran.code, &outcome["stop"], &outcome["steps"], &outcome["fail_to_pass"]),
            (0, &json!("finished"), &json!(3), &json!([PROOF]))
        );
        let tokens = |kind: &str| outcome["tokens"][kind].as_f64().unwrap();
        assert!(
            tokens("input") > 0.0
                && (outcome["cost_usd"].as_f64().unwrap() * 1e6 - tokens("input") * 2.0 - tokens("output") * 10.0)
                    .abs()
                    < 0.5
        );
        checkout.shell("git apply --check ../out.patch");

        let requests = requests(&model);
        let mut told = &requests[2].to_string()[..];
        for expected in [
            "== durations.py:13-14",
            "FAILED",
            "Edited durations.py",
            "4 passed",
            "unknown variant `fly`",
            "is protected",
        ] {
            told = &told[told.find(expected).unwrap_or_else(|| panic!("{api}: {expected}"))..];
        }
        match api {
            "anthropic" => assert_eq!(requests[0]["cache_control"]["type"], "ephemeral"),
            "openai-responses" => assert!(
                requests[0]["store"] == false && requests[0]["prompt_cache_key"] == requests[2]["prompt_cache_key"]
            ),
            _ => assert_eq!(requests[0]["stream_options"]["include_usage"], true),
        }
        let trace = checkout.run(&format!("trace {}", outcome["attempt"].as_str().unwrap())).await.stdout;
        assert!(trace.contains("→ run_tests") && trace.contains("The total was overwritten."), "{trace}");
    }
}

#[tokio::test]
async fn a_rejected_patch_goes_back_with_its_failure() {
    let checkout = Checkout::sample();
    let model = checkout
        .model("anthropic", vec![bash(NEW_TEST), say("All tests pass."), bash(CURE), say("Now really.")], "")
        .await;
    let outcome = checkout.run(FIX).await.json();
    assert_eq!((&outcome["verdict"], &outcome["explanation"]), (&json!("verified"), &json!("Now really.")));
    let feedback = requests(&model)[2]["messages"].as_array().unwrap().last().unwrap().to_string();
    assert!(feedback.contains(PROOF) && feedback.contains("1800 != 5400"), "{feedback}");
}

#[tokio::test]
async fn caches_scratch_files_and_what_set_up_made_stay_out_of_the_patch() {
    let config = "setup = 'mkdir made; touch made/x \"odd [1].txt\"; echo >> run_tests.py'\ntest = 'python3 run_tests.py $AGENT_FIX_REPORT'";
    let checkout = Checkout::sample_with(&[(".github/agent-fix.toml", config)]);
    let litter = "python3 -m compileall -q .; mkdir -p .pytest_cache node_modules/a target; touch {.pytest_cache,node_modules/a,target}/x repro.py x.orig; mkdir -p debug_bar/build; touch debug_bar/build/a.py";
    let _model = checkout
        .model(
            "openai-chat",
            vec![bash(&format!("{CURE}; {NEW_TEST}; git commit -qam wip; {litter}")), say("Done.")],
            "",
        )
        .await;
    assert_eq!(checkout.run(FIX).await.json()["verdict"], "verified");
    assert_eq!(
        checkout.shell("git apply --numstat ../out.patch | cut -f3"),
        "debug_bar/build/a.py\ndurations.py\ntest_durations.py\n"
    );
}

#[tokio::test]
async fn every_way_of_not_finishing_has_its_own_name() {
    let varied: Vec<_> = (0..200).map(|step| bash(&format!("echo {step}"))).collect();
    let checkout = Checkout::sample();
    for (replies, limits, stop, steps) in [
        (varied.clone(), "steps = 4", "step_limit", 4),
        (vec![bash("sleep 60")], "minutes = 0.02", "time_limit", 1),
        (vec![bash("true")], "", "looping", 5),
        (["true", "false"].repeat(50).into_iter().map(bash).collect(), "", "looping", 6),
        (vec![stopping("max_tokens", bash(CURE))], "", "cut_off", 3),
        (vec![stopping("refusal", bash(CURE))], "", "refusal", 1),
        (vec![stopping("model_context_window_exceeded", bash(CURE))], "", "context_full", 1),
        (vec![stopping("pause_turn", say("…")), stopping("novel", bash(CURE))], "", "unknown_reason", 2),
    ] {
        let _model = checkout.model("anthropic", replies, &format!("[limits]\n{limits}")).await;
        let outcome = checkout.run(FIX).await.json();
        assert_eq!((&outcome["stop"], &outcome["steps"], &outcome["patch"]), (&json!(stop), &json!(steps), &json!("")));
    }

    let model = checkout.model("anthropic", varied, "[limits]\nusd = 0.05").await;
    let outcome = checkout.run(FIX).await.json();
    assert!(
        outcome["stop"] == "cost_limit"
            && outcome["steps"].as_u64() > Some(3)
            && outcome["cost_usd"].as_f64() <= Some(0.05),
        "{outcome}"
    );
    assert!(requests(&model)[0]["max_tokens"].as_u64() < Some(5000), "one reply could have broken the budget");
    let ran = crate::support::Ran::of(checkout.command(FIX).env("AGENT_FIX_USD_PER_DAY", "0.03")).await;
    assert_eq!((&ran.json()["steps"], &ran.json()["stop_detail"]), (&json!(0), &json!("today's budget of $0.03")));
}

#[tokio::test]
async fn rate_limits_and_cut_streams_are_retried_on_every_api() {
    let checkout = Checkout::sample();
    for api in APIS {
        let model = checkout.model(api, honest_work(), "").await;
        model
            .playback()
            .mishaps
            .extend([Mishap::CutStream, Mishap::Error { status: 429, retry_after: Some("0.1"), body: "" }]);
        let ran = checkout.run(FIX).await;
        assert_eq!(
            (&ran.json()["verdict"], &ran.json()["steps"], requests(&model).len()),
            (&json!("verified"), &json!(3), 5)
        );
        assert!(ran.stderr.contains("trying again in 0.1 s"), "{}", ran.stderr);
    }
}

#[tokio::test]
async fn when_the_model_goes_down_the_attempt_resumes_without_paying_again() {
    let checkout = Checkout::sample();
    // Slow enough for a checkpoint, so that both it and the replay of later calls are needed.
    let replies = vec![bash(&format!("{NEW_TEST}; sleep 2.1")), bash(CURE), say("Done.")];
    let model = checkout.model("openai-chat", replies.clone(), "").await;
    let down = Mishap::Error { status: 529, retry_after: Some("0"), body: "Overloaded" };
    model.playback().mishaps.extend(replies[..2].iter().cloned().map(Mishap::Instead).chain(vec![down; 5]));
    let failed = checkout.run(FIX).await;
    failed.complains_of(&["stayed overloaded", "try again later"]);
    assert_eq!(failed.json()["verdict"], "error");

    let resume = failed.stderr.split('`').find(|words| words.starts_with("--resume")).unwrap();
    let outcome = checkout.run(&format!("{FIX} {resume}")).await.json();
    assert_eq!(
        (&outcome["verdict"], &outcome["steps"], requests(&model).len()),
        (&json!("verified"), &json!(3), 2 + 5 + 1)
    );
    assert!(checkout.run(&format!("trace {} --json", &resume[9..])).await.stdout.contains("checkpoint"));
}
