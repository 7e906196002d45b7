use std::sync::{Arc, Mutex};

use axum::{Router, http::StatusCode, response::IntoResponse};
use serde_json::{Value, json};

use super::{APIS, results, stopping};
use crate::support::{CURE, Checkout, FIX, NEW_TEST, bash, calls, say};

const WINDOW: usize = 6_000;

#[tokio::test]
async fn each_request_extends_the_one_before_it_byte_for_byte() {
    let (checkout, submit) = (Checkout::sample(), ("submit", json!({ "message": "Done é." })));
    for (api, cut_off) in APIS.into_iter().zip(["max_tokens", "max_output_tokens", "length"]) {
        // With two notices, a reply that is dropped, and a verdict after each way of handing in.
        let replies = vec![
            bash(r"printf '\xff \u00e9 \033[1m\r\n'"),
            bash("true"),
            bash("true"),
            bash("true"),
            calls(&[("bash", json!({ "command": NEW_TEST })), submit.clone()]),
            say("It is done."),
            calls(&[("view", json!({ "targets": ["parse"] })), ("fly", json!({}))]),
            calls(&[("bash", json!({ "command": CURE })), submit.clone()]),
        ];
        let model = checkout.model(api, replies, "[limits]\nsteps = 11").await;
        let bodies = Arc::new(Mutex::new(Vec::<String>::new()));
        let kept = bodies.clone();
        model.playback().meter = Some(Box::new(move |body, _| kept.lock().unwrap().push(body.into())));
        model
            .playback()
            .mishaps
            .push_back(agent_fix::entry::demo::model::Mishap::Instead(stopping(cut_off, bash("rm *"))));
        assert_eq!(checkout.run(FIX).await.json()["verdict"], "verified", "{api}");

        let bodies = bodies.lock().unwrap();
        assert_eq!(bodies.len(), 9);
        for pair in bodies.windows(2) {
            let open = pair[0].strip_suffix("]}").unwrap();
            assert!(pair[1].starts_with(open) && pair[1].len() > pair[0].len(), "{api}:\n{}\n{}", pair[0], pair[1]);
        }
        for told in ["cut off", "made these calls before", "only a few more replies"] {
            assert_eq!(bodies[8].matches(told).count(), 1, "{api}: {told}");
        }
    }
}

#[tokio::test]
async fn a_looping_model_is_told_once_then_stopped_for_good() {
    let checkout = Checkout::sample();
    let model = checkout.model("openai-chat", vec![bash(NEW_TEST), bash("ls")], "").await;
    let outcome = checkout.run(FIX).await.json();
    assert_eq!(
        (&outcome["stop"], &outcome["steps"], &outcome["verdict"]),
        (&json!("looping"), &json!(1 + 5), &json!("rejected"))
    );
    let told: Vec<_> = results(&model).iter().map(|result| result.contains("made these calls before")).collect();
    assert_eq!(told, [false, false, false, true, false]);

    let again = checkout.run(&format!("{FIX} --resume {}", outcome["attempt"].as_str().unwrap())).await.json();
    assert_eq!((&again["stop"], super::requests(&model).len()), (&json!("looping"), 6));
}

#[tokio::test]
async fn fresh_conversations_do_not_hide_a_loop() {
    let checkout = Checkout::sample();
    let _model = checkout.model("openai-chat", vec![bash("seq 2000")], &format!("context_tokens = {WINDOW}")).await;
    let ran = checkout.run(FIX).await;
    assert!(ran.stderr.contains("starting a fresh one"), "{}", ran.stderr);
    assert_eq!((&ran.json()["stop"], &ran.json()["steps"]), (&json!("looping"), &json!(5)));
}

#[tokio::test]
async fn the_agent_is_warned_in_time_whichever_budget_runs_out() {
    let (checkout, work): (_, Vec<_>) =
        (Checkout::sample(), (0..100).map(|step| bash(&format!("echo {step}"))).collect());
    for (limits, day, stop) in
        [("steps = 8", "50", "step_limit"), ("usd = 0.1", "50", "cost_limit"), ("", "0.25", "cost_limit")]
    {
        let model = checkout.model("openai-chat", work.clone(), &format!("[limits]\n{limits}")).await;
        let ran = crate::support::Ran::of(checkout.command(FIX).env("AGENT_FIX_USD_PER_DAY", day)).await;
        assert_eq!(ran.json()["stop"], stop);
        let replies_after = results(&model).iter().rev().position(|result| result.contains("only a few more replies"));
        assert!(replies_after.is_some_and(|replies| (1..8).contains(&replies)), "{limits}: {replies_after:?}");
    }
}

/// A model that refuses what exceeds `WINDOW`, and knows how far it has counted only from what it is sent.
/// Returns how often it has refused.
async fn counting_model(checkout: &Checkout, up_to: usize, more_settings: &str) -> Arc<Mutex<usize>> {
    let refusals = Arc::new(Mutex::new(0));
    let counted = refusals.clone();
    let answer = async move |body: String| {
        if body.len() / 4 > WINDOW {
            *counted.lock().unwrap() += 1;
            return (StatusCode::BAD_REQUEST, r#"{"error":{"code":"context_length_exceeded"}}"#).into_response();
        }
        let counts = body.split("count=").skip(1).filter_map(|rest| rest.split(';').next()?.parse::<usize>().ok());
        let count = counts.max().unwrap_or(0);
        let run = |command: String| {
            let function = json!({ "name": "bash", "arguments": json!({ "command": command }).to_string() });
            json!({ "tool_calls": [{ "index": 0, "id": format!("call{count}"), "function": function }] })
        };
        let delta: Value = match count {
            _ if body.contains("nearly full") => json!({ "content": format!("I was at count={count};") }),
            _ if count < up_to => run(format!("echo >> /tmp/n; echo \"count=$(wc -l < /tmp/n);\"; seq 100; : {count}")),
            _ if count == up_to => run(format!("{NEW_TEST}; {CURE}; echo 'count={};'", count + 1)),
            _ => json!({ "content": "Done." }),
        };
        let usage = json!({ "prompt_tokens": body.len() / 4, "completion_tokens": 30 });
        let event = json!({ "choices": [{ "delta": delta, "finish_reason": "stop" }], "usage": usage });
        ([("content-type", "text/event-stream")], format!("data: {event}\n\n")).into_response()
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let model = format!("api = 'openai-chat'\nid = 'small'\nbase_url = 'http://{}/v1'", listener.local_addr().unwrap());
    checkout.write(
        "agent.toml",
        format!("[model]\n{model}\nprice = {{ input = 0, output = 0 }}\n{more_settings}\n[limits]\nsteps = 700"),
    );
    tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
    refusals
}

#[tokio::test]
async fn five_hundred_steps_survive_a_small_window_whether_or_not_it_is_stated() {
    let checkout = Checkout::sample();
    for (count, stated, refused) in [(500, format!("context_tokens = {WINDOW}"), 0), (80, String::new(), 1)] {
        let refusals = counting_model(&checkout, count, &stated).await;
        let outcome = checkout.run(FIX).await.json();
        assert_eq!((&outcome["stop"], &outcome["verdict"]), (&json!("finished"), &json!("verified")));
        assert!(outcome["steps"].as_u64() > Some(count as u64) && *refusals.lock().unwrap() == refused, "{outcome}");
        let trace = checkout.run(&format!("trace {}", outcome["attempt"].as_str().unwrap())).await.stdout;
        assert!(trace.contains("Your notes:\nI was at count="), "{trace}");
    }
}
