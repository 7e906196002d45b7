use std::time::Duration;

use agent_fix::{
    base::{Trouble, config::Settings},
    workflows::export,
};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{HIDDEN, KEY, Lab, counts, recorder::Recorder, row};
use crate::support::{Checkout, FIX, Ran, honest_work};

const SEND: &str = "e --format langsmith --json";

async fn turned_on(lab: &Lab) -> (Recorder, Settings) {
    let server = Recorder::start().await;
    let settings = lab.settings(&format!("[export.langsmith]\nurl = '{}/api/v1/'\napi_key = '{KEY}'", server.url));
    (server, settings)
}

fn keys(object: &Value) -> String {
    let mut keys: Vec<_> = object.as_object().unwrap().keys().cloned().collect();
    keys.sort();
    keys.join(" ")
}

fn scores(server: &Recorder) -> Value {
    server.kept("feedback").iter().map(|given| (given["key"].as_str().unwrap(), given["score"].clone())).collect()
}

/// The paths, headers and fields are those of the Python SDK, version 0.18.5.
#[tokio::test]
async fn an_experiment_is_sent_as_the_sdk_would_send_it() {
    let lab = Lab::new().await;
    let (server, _) = turned_on(&lab).await;
    assert_eq!(counts(&lab.export(SEND).await.json()), [3, 2, 2, 1]);

    let (requests, session) = (server.take(), server.kept("sessions").remove(0));
    let mut lines: Vec<_> = requests.iter().map(|request| request.line.replace("/api/v1", "")).collect();
    lines.dedup();
    assert_eq!(
        lines.join(", ").replace(session["id"].as_str().unwrap(), "ID"),
        "GET /datasets, POST /datasets, GET /examples, POST /examples/bulk, GET /sessions, POST /sessions, \
        POST /runs/batch, POST /feedback, PATCH /sessions/ID"
    );
    for request in &requests {
        assert!(request.headers["x-api-key"] == KEY && request.headers["accept"] == "application/json");
        assert!(request.body.is_empty() || request.headers["content-type"] == "application/json");
        assert!(!String::from_utf8_lossy(&request.body).contains(HIDDEN), "{}", request.line);
    }
    let (examples, runs, feedback) = (server.kept("examples"), server.kept("runs"), server.kept("feedback"));
    assert_eq!((examples.len(), runs.len(), feedback.len()), (2, 11, 10));
    assert_eq!(keys(&examples[0]), "dataset_id id inputs metadata split");
    assert_eq!(keys(&session), "end_time extra id name num_examples num_repetitions reference_dataset_id");
    assert_eq!(
        keys(&runs[0]),
        "dotted_order end_time extra id inputs name outputs reference_example_id run_type session_id start_time trace_id"
    );
    let judged = feedback.iter().find(|given| given["key"] == "judge.scope").unwrap();
    assert_eq!(keys(judged), "comment feedback_source id key run_id score session_id start_time trace_id");
    assert_eq!((&judged["score"], &judged["feedback_source"]["type"]), (&json!(2.0), &json!("model")));

    let time = |run: &Value| run["start_time"].as_str().unwrap().parse::<Timestamp>().unwrap();
    let segment = |run: &Value| {
        let digits: String = format!("{:.6}", time(run)).replace(['-', ':', '.'], "");
        format!("{digits}{}", run["id"].as_str().unwrap())
    };
    assert_eq!(runs[0]["dotted_order"], segment(&runs[0]));
    assert_eq!(runs[4]["dotted_order"], format!("{}.{}", segment(&runs[0]), segment(&runs[4])));
    assert_eq!(time(&runs[4]).duration_since(time(&runs[0])).as_secs(), 3);
    assert_eq!((&runs[4]["parent_run_id"], &runs[5]["reference_example_id"]), (&runs[0]["id"], &examples[0]["id"]));
    assert_eq!(runs[1]["extra"]["metadata"]["usage_metadata"]["input_tokens"], 60);
    // The row without an attempt dates from 1970.
    assert!((0..24).contains(&Timestamp::now().duration_since(time(&runs[10])).as_hours()));

    lab.export("e --format langsmith --with-references").await;
    assert_eq!(server.kept("examples")[2]["outputs"]["test_patch"], HIDDEN);
    assert_eq!(server.kept("datasets")[1]["name"], "d@1 with references");
}

#[tokio::test]
async fn a_broken_export_is_finished_by_the_next_and_nothing_is_doubled() {
    let lab = Lab::new().await;
    let (server, _) = turned_on(&lab).await;
    let feedback = "POST /api/v1/feedback";
    server.state().mishaps.push_back((feedback, 422, format!("no good, {KEY}").into()));
    let broken = lab.export(SEND).await;
    broken.complains_of(&["LangSmith refuses", "no good, [hidden]"]);
    assert!(!broken.stderr.contains(KEY));

    server.state().mishaps.extend([("POST /api/v1/runs/batch", 503, vec![]), (feedback, 404, vec![])]);
    assert_eq!(lab.export(SEND).await.code, 0);
    let sizes = || ["datasets", "examples", "sessions", "runs", "feedback"].map(|kind| server.kept(kind).len());
    assert_eq!(sizes(), [1, 2, 1, 11, 10]);

    server.take();
    assert_eq!(lab.export(SEND).await.code, 0);
    assert!(server.take().iter().all(|request| request.line.starts_with("GET")));

    lab.record("e", (1..=101).map(|repeat| row("u", repeat, "resolved")).collect()).await;
    assert_eq!(lab.export(SEND).await.code, 0);
    assert_eq!(sizes(), [1, 2, 2, 112, 212]);
}

#[tokio::test]
async fn only_our_own_settings_turn_a_destination_on() {
    let (lab, server) = (Lab::new().await, Recorder::start().await);
    let url = format!("{}/api/v1", server.url);
    let variables = [
        ("LANGSMITH_TRACING", "true"),
        ("LANGSMITH_API_KEY", KEY),
        ("LANGSMITH_ENDPOINT", &url),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &url),
    ];
    for format in ["langsmith", "otlp"] {
        let ran = Ran::of(lab.command(&format!("e --format {format}")).envs(variables)).await;
        ran.complains_of(&["is off", &format!("[export.{format}]")]);
    }
    assert!(!export::is_on(&lab.settings("")));
    let on_request = lab.settings(&format!("[export.langsmith]\nurl = '{url}'\nlive = false"));
    export::send_attempt(&on_request, &lab.store, "a1", &[]).await.unwrap();
    lab.export(SEND).await.complains_of(&["set LANGSMITH_API_KEY"]);
    assert!(!export::is_on(&on_request) && server.take().is_empty());

    assert_eq!(Ran::of(lab.command(SEND).envs(variables)).await.code, 0);
    assert_eq!(server.take()[0].headers["x-api-key"], KEY);
}

#[tokio::test]
async fn a_real_attempt_is_sent_once_and_gathers_feedback() {
    let checkout = Checkout::sample();
    let _model = checkout.model("anthropic", honest_work(), "").await;
    let attempt = checkout.run(FIX).await.json()["attempt"].as_str().unwrap().to_owned();
    let lab = Lab::of(checkout).await;
    let (server, settings) = turned_on(&lab).await;
    for given in [vec![], vec![("judge", 0.123_456)], vec![("judge", 2.0 / 3.0), ("merged", 1.0)]] {
        let given: Vec<_> = given.into_iter().map(|(key, score)| (key.to_owned(), score)).collect();
        let (settings, store, attempt) = (settings.clone(), lab.store.clone(), attempt.clone());
        let job = tokio::spawn(async move { export::send_attempt(&settings, &store, &attempt, &given).await });
        job.await.unwrap().unwrap();
    }
    let kinds: Value = server.kept("runs").iter().map(|run| run["run_type"].clone()).collect();
    assert_eq!(kinds, json!(["chain", "llm", "tool", "llm", "tool", "llm"]));
    assert_eq!(scores(&server), json!({ "verdict": null, "judge": 0.6667, "merged": 1.0 }));
    assert_eq!((server.kept("feedback").len(), &server.kept("feedback")[0]["value"]), (3, &json!("verified")));
}

#[tokio::test]
async fn a_failure_says_whether_a_retry_can_help() {
    let lab = Lab::new().await;
    let (server, settings) = turned_on(&lab).await;
    for (status, wait) in [(401, None), (307, None), (200, None), (429, Some(Duration::from_secs(600)))] {
        server.state().mishaps.push_back(("GET /api/v1/sessions", status, KEY.into()));
        let error = export::send_attempt(&settings, &lab.store, "a1", &[]).await.unwrap_err();
        assert_eq!((Trouble::of(&error).retry_after, server.take().len()), (wait, 1), "{error:#}");
        assert!(!format!("{error:?} {settings:?}").contains(KEY));
    }
    for (attempt, score) in [("unknown", 1.0), ("a1", f64::NAN)] {
        let error = export::send_attempt(&settings, &lab.store, attempt, &[("k".into(), score)]).await.unwrap_err();
        assert_eq!((Trouble::of(&error).retry_after, server.take().len()), (None, 0));
    }
}
