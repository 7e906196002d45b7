//! What the gateway lets through, and what that costs.

use std::time::Duration;

use agent_fix::entry::demo::model::Mishap;
use axum::{Router, body::Body};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::{APIS, KEY, bill, fix, output, requests, results, script, spent, trace};
use crate::support::{CURE, Checkout, FIX, NEW_TEST, bash, say};

/// The command does nothing when the verdict comes back.
fn once(api: &str, lines: &str) -> String {
    script(api, &format!("if given('FEEDBACK'): sys.exit()\n{lines}"))
}

fn forbidden(api: &str) -> Vec<Value> {
    let holding = |part: Value| {
        let field = if api == "openai-responses" { "input" } else { "messages" };
        json!({ field: [{ "role": "user", "content": [part] }] })
    };
    let tool = |kind: &str| json!({ "tools": [{ "name": "bash" }, { "type": kind }] });
    let url = "https://example.invalid/a.png";
    let own = match api {
        "anthropic" => vec![
            tool("web_search_20250305"),
            tool("web_fetch_20250910"),
            tool("code_execution_20250825"),
            json!({ "mcp_servers": [{ "type": "url", "url": url }] }),
            holding(json!({ "type": "tool_addition", "tool": { "definition": { "type": "web_search_20250305" } } })),
            json!({ "speed": "fast" }),
            json!({ "fallbacks": [{ "model": "dearer" }] }),
            json!({ "context_management": { "edits": [{ "type": "compact_20260112" }] } }),
            json!({ "system": [{ "type": "text", "text": "x", "cache_control": { "type": "ephemeral", "ttl": "1h" } }] }),
            holding(
                json!({ "type": "tool_result", "content": [{ "type": "image", "source": { "type": "url", "url": url } }] }),
            ),
            holding(
                json!({ "type": "document", "source": { "type": "base64", "media_type": "application/pdf", "data": "" } }),
            ),
        ],
        "openai-responses" => vec![
            tool("web_search"),
            tool("mcp"),
            json!({ "tools": [{ "type": "namespace", "tools": [{ "type": "web_search" }] }] }),
            json!({ "input": [{ "type": "additional_tools", "tools": [{ "type": "mcp" }] }] }),
            json!({ "input": [{ "id": "msg_of_another" }] }),
            json!({ "background": true }),
            json!({ "previous_response_id": "resp_1" }),
            json!({ "reasoning": { "mode": "pro" } }),
            holding(json!({ "type": "input_image", "image_url": url })),
            holding(json!({ "type": "input_file", "file_url": url })),
        ],
        _ => vec![
            json!({ "n": 2 }),
            json!({ "web_search_options": {} }),
            json!({ "plugins": [{ "id": "web" }] }),
            holding(json!({ "type": "image_url", "image_url": { "url": url } })),
            holding(json!({ "type": "text", "text": "", "video_url": url })),
        ],
    };
    [own, vec![json!({ "store": true }), json!({ "service_tier": "priority" })]].concat()
}

#[tokio::test]
async fn only_a_plain_call_of_the_model_reaches_the_provider() {
    let checkout = Checkout::sample();
    for api in APIS {
        let cases = forbidden(api);
        let lines = format!(
            "for fields in json.loads(r\"\"\"{} \"\"\"): print(call(**fields)[0])\n\
            print(call(route='/files')[0], call(method='GET')[0], call(route=ROUTE + '/../batches')[0])\n\
            print(call(stream=True, max_tokens=10**9, service_tier='auto', effort='max')[1][:5])",
            json!(cases)
        );
        let model =
            checkout.model(api, vec![say("Hello.")], &format!("extra.effort = 'low'\n{}", once(api, &lines))).await;
        let (billed, outcome) = (bill(&model), fix(&checkout).await.json());
        let stream = if api == "openai-chat" { "data:" } else { "event" };
        let expected = format!("{}404 404 404\n{stream}", "400\n".repeat(cases.len()));
        assert_eq!(output(&trace(&checkout, &outcome).await).trim(), expected, "{api}");

        let [request] = &requests(&model)[..] else { panic!("{api}: {:#?}", requests(&model)) };
        let limit = if api == "openai-responses" { "max_output_tokens" } else { "max_tokens" };
        assert_eq!((&request[limit], &request["effort"]), (&json!(16_000), &json!("low")));
        assert_eq!(request["stream_options"]["include_usage"] == true, api == "openai-chat");
        assert_eq!(outcome["cost_usd"], billed());
    }
}

#[tokio::test]
async fn calls_made_at_once_pass_neither_the_steps_nor_the_budget() {
    let checkout = Checkout::sample();
    let lines = "calls = [send(stream=True) for _ in range(30)]\nfor made in calls: made.getresponse().read()";
    for (limit, stop, steps) in [("steps = 7", "step_limit", 7), ("usd = 0.05", "cost_limit", 4)] {
        let settings = format!("[limits]\n{limit}\n{}", once("openai-chat", lines));
        // A cent a reply.
        let model = checkout.model("openai-chat", vec![say(&"word".repeat(1000))], &settings).await;
        model.playback().delay = Duration::from_millis(30);
        let (billed, outcome) = (bill(&model), fix(&checkout).await.json());
        assert_eq!((&outcome["stop"], &outcome["steps"], requests(&model).len()), (&json!(stop), &json!(steps), steps));
        assert_eq!(spent(&checkout, &outcome).await, billed());
        let last_limit = requests(&model)[steps - 1]["max_tokens"].as_u64().unwrap();
        assert!(stop == "step_limit" || last_limit < 2000, "it may write only what is left to pay for: {last_limit}");
    }
}

#[tokio::test]
async fn a_stream_is_passed_on_as_it_comes_and_paid_in_full_after_a_hang_up() {
    let first = json!({ "choices": [{ "delta": { "content": "Early" } }] });
    let last = json!({ "choices": [{ "delta": { "content": " and late." }, "finish_reason": "stop" }],
        "usage": { "prompt_tokens": 100, "completion_tokens": 500 } });
    let slowly = move || async move {
        let events = stream::iter([(0, first), (2, last)]).then(async |(seconds, event)| {
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            Ok::<_, std::io::Error>(format!("data: {event}\n\n"))
        });
        ([("content-type", "text/event-stream")], Body::from_stream(events))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async { axum::serve(listener, Router::new().fallback(slowly)).await });

    let checkout = Checkout::sample();
    let model = format!(
        "[model]\napi = 'openai-chat'\nid = 'slow'\nbase_url = 'http://{address}/v1'\nprice = {{ input = 2.0, output = 10.0 }}\n"
    );
    checkout.write("agent.toml", model + &once("openai-chat", "print(send(stream=True).getresponse().read1())"));
    let outcome = fix(&checkout).await.json();
    let heard = output(&trace(&checkout, &outcome).await);
    assert!(heard.contains("Early") && !heard.contains("late"), "{heard}");
    assert_eq!((&outcome["cost_usd"], spent(&checkout, &outcome).await), (&json!(0.0052), 0.0052));
}

#[tokio::test]
async fn the_providers_failures_are_retried_passed_on_or_fatal() {
    let checkout = Checkout::sample();
    let error = |status, body| Mishap::Error { status, retry_after: Some("0"), body };
    let lines = "for _ in range(4):\n  status, body = call(stream=True)\n  print(status, 'message_stop' in body if status == 200 else body)";
    let model = checkout.model("anthropic", vec![say("Hello.")], &once("anthropic", lines)).await;
    let quoting = format!("no such setting for {KEY}").leak();
    model.playback().mishaps.extend([
        error(400, "prompt is too long"),
        error(400, quoting),
        Mishap::CutStream,
        error(529, ""),
    ]);
    let outcome = fix(&checkout).await.json();
    assert_eq!(
        output(&trace(&checkout, &outcome).await).trim(),
        format!(
            "400 prompt is too long\n400 no such setting for {}\n200 False\n200 True",
            agent_fix::base::secrets::MARK
        )
    );
    assert_eq!((&outcome["steps"], requests(&model).len()), (&json!(1), 5));
    assert!(spent(&checkout, &outcome).await > 0.16, "the reply that broke off stays counted at its worst case");

    let model = checkout.model("anthropic", vec![], &once("anthropic", "try: call()\nfinally: time.sleep(600)")).await;
    model.playback().mishaps.push_back(error(401, ""));
    fix(&checkout).await.complains_of(&["refused the key"]);

    let model = checkout.model("anthropic", vec![], &once("anthropic", "call(); sys.exit(1)")).await;
    model.playback().mishaps.push_back(error(400, "prompt is too long"));
    assert_eq!(fix(&checkout).await.json()["stop"], "context_full");
}

#[tokio::test]
async fn the_trace_grows_with_the_steps_and_not_with_each_requests_history() {
    let checkout = Checkout::sample();
    let settings = format!("[limits]\nsteps = 60\nusd = 50\n{}", once("openai-responses", "work()"));
    let _model = checkout.model("openai-responses", vec![bash("printf %01000d 7")], &settings).await;
    let trace = trace(&checkout, &fix(&checkout).await.json()).await;
    assert_eq!(results(&trace), vec![format!("{:01000}", 7); 60]);
    assert!(json!(trace).to_string().len() < 60 * 2000);
}

#[tokio::test]
async fn work_outlasts_a_fault_of_the_provider() {
    let checkout = Checkout::sample();
    let model = checkout.model("anthropic", vec![bash(CURE), say("Done.")], &once("anthropic", "work()")).await;
    let refusal = Mishap::Error { status: 401, retry_after: None, body: "" };
    model.playback().mishaps.extend([Mishap::Instead(bash(NEW_TEST)), refusal]);
    let failed = fix(&checkout).await;
    failed.complains_of(&["refused the key"]);
    let attempt = failed.stderr.lines().find_map(|line| line.strip_prefix("attempt ")).unwrap();
    assert_eq!(checkout.run(&format!("{FIX} --resume {attempt}")).await.json()["verdict"], "verified");
}
