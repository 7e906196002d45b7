//! The agents that the manual gives files for, installed from their registries by those very files.

use agent_fix::entry::demo::model::Reply;
use serde_json::json;

use super::{KEY, SEARCH_FOR_KEY, bill, output, results, trace};
use crate::support::{CURE, Checkout, FIX, NEW_TEST, PROOF, Ran, bash, calls, say};

const LAST_WORDS: &str = "Title: Add up every unit\nEach unit replaced the total.";

/// The `[command]` under a heading of the manual.
fn documented(heading: &str) -> &'static str {
    let (_, section) = include_str!("../../../docs/own-agent.md").split_once(&format!("### {heading}")).unwrap();
    section[section.find("[command]").unwrap()..].split("```").next().unwrap()
}

async fn fixes_and_is_stopped(heading: &str, api: &str, shell: impl Fn(&str) -> Reply, last: Reply) {
    let checkout = Checkout::sample();
    let fix = async || Ran::of(checkout.command(FIX).envs([("ANTHROPIC_API_KEY", KEY), ("OPENAI_API_KEY", KEY)])).await;
    let replies = vec![shell(SEARCH_FOR_KEY), shell(NEW_TEST), shell(CURE), last];
    let model = checkout.model(api, replies, documented(heading)).await;
    let (billed, ran) = (bill(&model), fix().await);
    let outcome = ran.json();
    let trace = trace(&checkout, &outcome).await;
    assert_eq!(
        [
            &outcome["stop"],
            &outcome["verdict"],
            &outcome["fail_to_pass"],
            &outcome["explanation"],
            &outcome["cost_usd"]
        ],
        [&json!("finished"), &json!("verified"), &json!([PROOF]), &json!(LAST_WORDS), &json!(billed())],
        "{}{}",
        ran.stderr,
        output(&trace)
    );
    assert!(results(&trace)[0].contains("found 0 keys"), "{:?}", results(&trace));
    assert!(model.playback().requests.iter().flatten().all(|(headers, _)| format!("{headers:?}").contains(KEY)));

    // Each reply is another, so that no agent takes it for a loop, and costs a cent beside its input.
    let endless = (0..100).map(|step| Reply { text: "word".repeat(1000), ..shell(&format!("echo {step}")) }).collect();
    let model = checkout.model(api, endless, &format!("[limits]\nusd = 0.4\n{}", documented(heading))).await;
    let (billed, outcome) = (bill(&model), fix().await.json());
    assert_eq!((&outcome["stop"], &outcome["cost_usd"]), (&json!("cost_limit"), &json!(billed())));
    assert!((0.2..=0.4).contains(&billed()), "{}", billed());
}

#[tokio::test]
#[ignore = "installs from PyPI"]
async fn mini_swe_agent() {
    let submit = Reply { text: LAST_WORDS.into(), ..bash("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT") };
    fixes_and_is_stopped("mini-swe-agent", "openai-chat", bash, submit).await;
}

#[tokio::test]
#[ignore = "installs from npm"]
async fn claude_code() {
    let shell = |command: &str| calls(&[("Bash", json!({ "command": command }))]);
    fixes_and_is_stopped("Claude Code", "anthropic", shell, say(LAST_WORDS)).await;
}

#[tokio::test]
#[ignore = "installs from npm"]
async fn codex_cli() {
    let shell = |command: &str| calls(&[("exec_command", json!({ "cmd": command }))]);
    fixes_and_is_stopped("Codex CLI", "openai-responses", shell, say(LAST_WORDS)).await;
}
