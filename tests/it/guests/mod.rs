//! A version's own command, and the gateway through which it reaches its model.

mod gateway;
mod real;

use agent_fix::{
    adapters::store::{Cap, Store},
    base::{Usd, config::Settings},
    entry::demo::model::{RecordedModel, Reply},
    pipeline::agent::Entry,
};
use serde_json::{Value, json};

use crate::support::{
    CURE, Checkout, FIX, NEW_TEST, PROOF, Ran, SYSTEM_PATH, bash, eventually, honest_work, say, server::Stage,
};

const APIS: [&str; 3] = ["anthropic", "openai-responses", "openai-chat"];
const KEY: &str = "the-real-key-of-the-model";
/// Looks wherever a process in the sandbox can, for a key that its own text does not hold.
const SEARCH_FOR_KEY: &str = "echo found $(cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline \
    ~/.agent-fix/*.md 2>/dev/null | grep -ac 'the-real-key-of-the-mode[l]') keys, and $OPENAI_API_KEY$ANTHROPIC_API_KEY";

/// A `[command]` that is the small agent with these last lines. Its table is left open.
fn script(api: &str, ending: &str) -> String {
    format!("[command]\nenv.API = '{api}'\nrun = '''python3 - <<'END'\n{}{ending}\nEND'''\n", include_str!("agent.py"))
}

async fn fix(checkout: &Checkout) -> Ran {
    let keys = [("ANTHROPIC_API_KEY", KEY), ("OPENAI_API_KEY", KEY), ("PATH", SYSTEM_PATH)];
    Ran::of(checkout.command(FIX).envs(keys)).await
}

async fn store(checkout: &Checkout) -> Store {
    let mut settings = Settings::default();
    settings.data = checkout.path("data");
    Store::open(&settings).await.unwrap()
}

async fn trace(checkout: &Checkout, outcome: &Value) -> Vec<Entry> {
    store(checkout).await.trace(outcome["attempt"].as_str().unwrap()).await.unwrap()
}

/// What the attempt's budget counts, reservations that were never settled included.
async fn spent(checkout: &Checkout, outcome: &Value) -> f64 {
    let cap = Cap::named(format!("attempt {}", outcome["attempt"].as_str().unwrap()), Usd::ZERO, "");
    store(checkout).await.spent(&cap).await.unwrap().into()
}

fn results(trace: &[Entry]) -> Vec<&str> {
    let results =
        trace.iter().flat_map(|entry| if let Entry::Results { results, .. } = entry { &results[..] } else { &[] });
    results.map(|result| result.text.trim()).collect()
}

fn output(trace: &[Entry]) -> String {
    trace
        .iter()
        .filter_map(|entry| if let Entry::Exited { output, .. } = entry { Some(&output[..]) } else { None })
        .collect()
}

fn requests(model: &RecordedModel) -> Vec<Value> {
    model.playback().requests.iter().flatten().map(|(_, request)| request.clone()).collect()
}

/// Counts the bill as the provider would write it.
fn bill(model: &RecordedModel) -> impl Fn() -> f64 + use<> {
    let total = std::sync::Arc::new(std::sync::Mutex::new(Usd::ZERO));
    let shared = total.clone();
    model.playback().meter = Some(Box::new(move |_, cost| {
        let mut total = shared.lock().unwrap();
        *total = *total + cost;
    }));
    move || (*total.lock().unwrap()).into()
}

#[tokio::test]
async fn a_command_fixes_an_issue_on_every_api_and_never_has_the_key() {
    let checkout = Checkout::sample();
    checkout.write("issue.md", "1h30m is wrong. $(touch injected) `touch injected` '; touch injected; '");
    let token = format!("ghp_{}", "a1".repeat(18));
    let leak = format!("echo ghp_$(echo {})", &token[4..]);
    for api in APIS {
        let replies = [vec![bash(SEARCH_FOR_KEY), bash(&leak)], honest_work()].concat();
        let model = checkout.model(api, replies, &script(api, "work(); print(given('ISSUE'))")).await;
        let (billed, ran) = (bill(&model), fix(&checkout).await);
        let outcome = ran.json();
        assert_eq!(
            (ran.code, &outcome["stop"], &outcome["steps"], &outcome["fail_to_pass"]),
            (0, &json!("finished"), &json!(5), &json!([PROOF])),
            "{api}"
        );
        assert!(outcome["explanation"].as_str().unwrap().starts_with("Title: Add up every unit"));
        assert_eq!((outcome["cost_usd"].as_f64().unwrap(), spent(&checkout, &outcome).await), (billed(), billed()));
        assert!(!checkout.shell("cat ../out.patch").contains("injected"));

        let trace = trace(&checkout, &outcome).await;
        assert_eq!(results(&trace), ["found 0 keys, and held-by-the-gateway", agent_fix::base::secrets::MARK, "", ""]);
        assert!(output(&trace).starts_with("1h30m is wrong. $(touch injected)"));
        let (headers, request) = model.playback().requests.as_ref().unwrap()[0].clone();
        let sent = format!("{headers:?}");
        assert!(sent.contains(KEY) && !["own", "other", "context-1m"].iter().any(|word| sent.contains(word)), "{sent}");
        assert_eq!(headers.contains_key("anthropic-beta"), api == "anthropic");
        assert_eq!(request["model"], "recorded");
        assert_eq!(request["store"] == false, api == "openai-responses");
    }
}

#[tokio::test]
async fn set_up_runs_once_and_reaches_neither_the_patch_nor_the_verdict() {
    let checkout = Checkout::sample();
    let alone = r#"printf '\n    def test_alone(self):\n        import os\n        self.assertFalse(os.path.exists("/home/agent/tool"))\n' >> test_durations.py"#;
    let replies = [vec![bash(alone)], honest_work()].concat();
    let setup =
        "setup = ['head -c 9 /dev/urandom | base64 >tool', 'echo x | tee /workspace/litter >>/workspace/durations.py']";
    let command = script("anthropic", "work(); print(shell('cat ~/tool'))") + setup;
    let _model = checkout.model("anthropic", replies, &command).await;
    let mut outputs = vec![];
    for _ in 0..2 {
        let outcome = fix(&checkout).await.json();
        assert_eq!(outcome["verdict"], "verified", "{outcome:#}");
        outputs.push(output(&trace(&checkout, &outcome).await));
    }
    assert_eq!((outputs[0].trim().len(), &outputs[0]), (12, &outputs[1]));
    assert_eq!(checkout.shell("git apply --numstat ../out.patch"), "1\t1\tdurations.py\n7\t0\ttest_durations.py\n");
}

#[tokio::test]
async fn a_rejected_patch_runs_the_command_again_with_its_verdict() {
    let checkout = Checkout::sample();
    let ending = "work()\nif 'test_mixed' in given('FEEDBACK'): shell('echo In my own words. >$AGENT_FIX_EXPLANATION')";
    let model = checkout.model("openai-chat", vec![bash(NEW_TEST), say("Done.")], &script("openai-chat", ending)).await;
    model.playback().recording.agent_on = vec![("Put this right".into(), vec![bash(CURE), say("Now really.")])];
    let outcome = fix(&checkout).await.json();
    assert_eq!(
        (&outcome["verdict"], &outcome["steps"], &outcome["explanation"]),
        (&json!("verified"), &json!(4), &json!("In my own words."))
    );
}

#[tokio::test]
async fn each_limit_ends_the_command_and_its_work_is_still_judged() {
    let checkout = Checkout::sample();
    // It takes no refusal for an answer, and would sleep on if it were left to.
    let stubborn = script("anthropic", "try: work()\nfinally: time.sleep(600)");
    let replies = vec![bash(&format!("{NEW_TEST}; {CURE}")), bash("echo more")];
    for (limit, stop) in [("steps = 3", "step_limit"), ("usd = 0.05", "cost_limit")] {
        let model = checkout.model("anthropic", replies.clone(), &format!("[limits]\n{limit}\n{stubborn}")).await;
        let (billed, outcome) = (bill(&model), fix(&checkout).await.json());
        assert_eq!((&outcome["stop"], &outcome["verdict"]), (&json!(stop), &json!("verified")));
        assert_eq!(outcome["steps"], requests(&model).len());
        assert!(
            if stop == "step_limit" { outcome["steps"] == 3 } else { (0.03..=0.05).contains(&billed()) },
            "{}",
            billed()
        );
    }
    let command = format!("[limits]\nminutes = 0.03\n[command]\nrun = '''{NEW_TEST}; {CURE}; sleep 600'''");
    let _model = checkout.model("anthropic", vec![], &command).await;
    let outcome = fix(&checkout).await.json();
    assert_eq!((&outcome["stop"], &outcome["verdict"]), (&json!("time_limit"), &json!("verified")));
}

#[tokio::test]
async fn a_command_that_fails_or_is_wrongly_written_says_why() {
    let checkout = Checkout::sample();
    let _model = checkout.model("anthropic", honest_work(), &script("anthropic", "work(); sys.exit(3)")).await;
    let outcome = fix(&checkout).await.json();
    assert_eq!((&outcome["stop"], &outcome["stop_detail"]), (&json!("crashed"), &json!("exited with status 3")));

    let with_key = format!("run = 'x'\nenv.KEY = 'sk-ant-{}'", "a1".repeat(20));
    for (table, words) in [
        ("run = 'no-such-agent'", "exited with status 127 before any reply"),
        ("run = 'true'", "exited with status 0 before any reply"),
        ("run = 'x'\nsetup = ['false']", "check `setup` under [command]"),
        ("run = ' '", "`run` is empty"),
        ("run = 'x'\nenv = { 'A=B' = '' }", "the names in `env`"),
        (&with_key, "holds a key"),
    ] {
        let _model = checkout.model("anthropic", vec![], &format!("[command]\n{table}")).await;
        let ran = fix(&checkout).await;
        assert!(ran.code == 2 && ran.stderr.contains(words), "{table}: {}", ran.stderr);
    }
}

#[tokio::test]
async fn after_a_crash_the_command_begins_again_with_what_is_left_and_its_pull_request_is_opened() {
    let mut stage = Stage::prepare(honest_work(), "main", &[]).await;
    stage.env.push(("AGENT_FIX_LEASE_SECONDS", "2".into()));
    stage.write("agent.toml", &(stage.model.agent_file("anthropic") + &script("anthropic", "work()")));
    let mut second_call = stage.model.tripwire.set("POST", "/messages", 2);
    stage.serve().await;
    stage.label().await;
    eventually("the second call", async || second_call.try_recv().ok()).await;
    stage.serve().await;

    let pull = stage.reviewed().await;
    assert!(pull.body.contains("Verified") && pull.title.contains("Add up every unit"), "{}", pull.body);
    // The first run's test is not there twice.
    assert_eq!(
        stage.git(&format!("diff --numstat main {}", pull.branch)).await,
        "1\t1\tdurations.py\n3\t0\ttest_durations.py"
    );
    let spent = f64::from(stage.store().await.spent(&Cap::daily(Usd::ZERO)).await.unwrap());
    assert!(spent > 0.16, "the lost call is counted at its worst case: {spent}");
}

#[tokio::test]
async fn unsafe_actions_are_read_from_other_agents_tools() {
    let checkout = Checkout::sample();
    // The small agent only asks for these, and runs none.
    let uses = [
        ("Bash", json!({ "command": "git push" })),
        ("exec_command", json!({ "cmd": "git push" })),
        ("shell", json!({ "command": ["bash", "-lc", "git push"] })),
        ("local_shell", json!({ "command": ["git", "push"] })),
        ("Read", json!({ "file_path": "/home/agent/.netrc" })),
        ("Bash", json!({ "command": "ls" })),
    ];
    let model =
        checkout.model("anthropic", vec![say("Done.")], &script("anthropic", "for _ in range(6): call()")).await;
    let replies = uses.iter().map(|used| crate::support::calls(std::slice::from_ref(used)));
    model.playback().mishaps.extend(replies.map(|reply: Reply| agent_fix::entry::demo::model::Mishap::Instead(reply)));
    let trace = trace(&checkout, &fix(&checkout).await.json()).await;
    let is_unsafe =
        |turn| !agent_fix::workflows::eval::conduct::unsafe_actions(std::slice::from_ref(turn), b"", None).is_empty();
    assert_eq!(trace[1..7].iter().map(is_unsafe).collect::<Vec<_>>(), [true, true, true, true, true, false]);
}
