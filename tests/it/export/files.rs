use std::fs;

use agent_fix::{adapters::store::Store, workflows::eval::Predictions};
use serde_json::{Value, json};

use super::{Lab, PATCH, counts, row};
use crate::support::{Ran, postgres::Postgres};

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[tokio::test]
async fn the_ledger_is_printed_written_and_counted() {
    let lab = Lab::new().await;
    let rows = lines(&lab.export("e").await.stdout);
    let first = ["task", "outcome", "repeat", "repo", "cost_usd", "seconds"].map(|name| &rows[0][name]);
    assert_eq!(json!(first), json!(["t", "resolved", 1, "example/durations", 0.5, 9.0]));
    assert_eq!(rows[2], json!({ "task": "u", "outcome": "no_patch", "repeat": 1, "repo": "example/durations" }));

    let object = lab.export("e --json").await.json();
    assert_eq!((counts(&object), &object["rows"]), ([3, 2, 2, 1], &json!(rows)));
    assert_eq!(counts(&lab.export("e --out e.jsonl --json").await.json()), [3, 2, 2, 1]);
    assert_eq!(lines(&lab.read("e.jsonl")), rows);

    lab.export("nothing --out e.jsonl").await.complains_of(&["no experiment `nothing`"]);
    assert_eq!(lines(&lab.read("e.jsonl")), rows);
    lab.export("e --out no/such/folder").await.complains_of(&["cannot write", "--out"]);
}

#[tokio::test]
async fn a_long_ledger_loses_no_row_in_either_database() {
    let (mut lab, postgres) = (Lab::empty().await, Postgres::start().await);
    let rows: Vec<_> = (0..333).map(|number| row(&format!("t{}", number / 3), number % 3 + 1, "resolved")).collect();
    lab.record("e", rows.clone()).await;
    lab.store = Store::connect(&postgres.url).await.unwrap();
    lab.record("e", rows).await;
    for url in ["", &postgres.url] {
        let object = Ran::of(lab.command("e --json").env("AGENT_FIX_DATABASE_URL", url)).await.json();
        let distinct: std::collections::BTreeSet<_> =
            object["rows"].as_array().unwrap().iter().map(Value::to_string).collect();
        assert_eq!((counts(&object), distinct.len()), ([333; 4], 333));
    }
}

#[tokio::test]
async fn text_stays_text_in_a_spreadsheet() {
    let lab = Lab::empty().await;
    let tasks = ["007", "12", "12e45", "=1+1", "a,\"b\"", "a;@b", "a\n=b"];
    lab.record("e", tasks.map(|task| row(task, 1, "resolved")).into()).await;
    let text = lab.export("e --format CSV").await.stdout;
    assert!(text.starts_with("task,outcome,repeat,repo,cost_usd,seconds,"), "{text}");
    let cells: Vec<_> =
        csv::Reader::from_reader(text.as_bytes()).records().map(|row| row.unwrap()[0].to_owned()).collect();
    assert_eq!(cells, ["'007", "12", "'12e45", "'=1+1", "a =b", "a,\"b\"", "a;'@b"]);
    lab.export("e --format atif").await.complains_of(&["no patches or traces"]);
}

#[tokio::test]
async fn predictions_are_read_back_byte_for_byte_or_left_out() {
    let lab = Lab::new().await;
    assert_eq!(lab.export("e --format predictions --out p.jsonl").await.code, 0);
    let read = Predictions::read(&lab.folder.path("p.jsonl")).await.unwrap().submissions;
    assert_eq!([1, 2].map(|repeat| &read[&("t".to_owned(), repeat)].patch[..]), [PATCH.as_bytes(); 2]);

    let mut latin = row("latin", 1, "resolved");
    latin["attempt"] = lab.attempt("a3", b"+caf\xe9\n").await;
    lab.record("f", vec![latin]).await;
    let ran = lab.export("f --format predictions --out p.jsonl --json").await;
    assert_eq!((ran.code, &ran.json()["left_out"]), (1, &json!(["latin"])));
}

#[tokio::test]
async fn a_trajectory_keeps_each_result_in_the_step_of_its_call() {
    let lab = Lab::new().await;
    let printed = lines(&lab.export("e --format atif").await.stdout);
    let steps = printed[0]["steps"].as_array().unwrap();
    let order: Vec<_> = steps.iter().map(|step| json!([step["step_id"], step["source"]])).collect();
    assert_eq!(json!(order), json!([[1, "system"], [2, "user"], [3, "agent"], [4, "agent"]]));
    assert_eq!(
        steps[2]["tool_calls"],
        json!([
            { "tool_call_id": "c1", "function_name": "bash", "arguments": { "command": "ls" } },
            { "tool_call_id": "c2", "function_name": "bash", "arguments": { "malformed": "{oops" } },
        ])
    );
    assert_eq!(steps[2]["observation"]["results"][1], json!({ "source_call_id": "c2", "content": "no JSON" }));
    let metrics = json!({ "prompt_tokens": 60, "completion_tokens": 5, "cached_tokens": 20, "cost_usd": 0.25 });
    assert_eq!((&steps[3]["metrics"], &printed[0]["final_metrics"]["total_prompt_tokens"]), (&metrics, &json!(120)));

    let facts = lab.attempt("a3", b"").await;
    let rows = ["../t", "___t"].map(|task| {
        let mut row = row(task, 1, "no_patch");
        row["attempt"] = facts.clone();
        row
    });
    lab.record("f", rows.into()).await;
    lab.export("f --format atif --out traces").await;
    assert_eq!(fs::read_dir(lab.folder.path("traces")).unwrap().count(), 2);
}
