//! `eval export` through the command line, and live attempts as the bot sends them.

mod files;
mod langsmith;
mod otlp;
mod recorder;

use std::fs;

use agent_fix::{
    adapters::store::Store,
    base::config::Settings,
    pipeline::attempt::{Outcome, Start},
    workflows::{
        dataset::Task,
        eval::{Experiment, LedgerRow},
    },
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::process::Command;

use crate::support::{Checkout, Ran, scratch};

const KEY: &str = "made-up-key-4711";
const PATCH: &str = "diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1,2 +1,2 @@\n-x\n+y\n \n";
/// In everything that only `--with-references` may send.
const HIDDEN: &str = "for-graders-only";

fn typed<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn counts(report: &Value) -> [u64; 4] {
    ["scheduled", "submitted", "graded", "resolved"].map(|name| report[name].as_u64().unwrap())
}

fn row(task: &str, repeat: u32, outcome: &str) -> Value {
    json!({
        "task": task, "task_hash": "", "repository": "example/durations", "repeat": repeat, "patch_hash": "",
        "outcome": outcome,
    })
}

struct Lab {
    folder: Checkout,
    store: Store,
}

impl Lab {
    async fn empty() -> Self {
        Self::of(Checkout(scratch())).await
    }

    async fn of(folder: Checkout) -> Self {
        let settings = typed(json!({ "data": folder.path("data") }));
        Self { store: Store::open(&settings).await.unwrap(), folder }
    }

    /// The experiment `e`: two attempts at the task `t`, and a row for `u` that has none.
    async fn new() -> Self {
        let lab = Self::empty().await;
        let task = Task { id: "t".into(), statement: "Add the units".into(), ..Task::default() };
        let task = Task { fix: HIDDEN.into(), tests: HIDDEN.into(), fail_to_pass: vec![HIDDEN.into()], ..task };
        let mut transaction = lab.store.begin().await.unwrap();
        transaction.keep_task("hash", &task).await.unwrap();
        transaction.commit().await.unwrap();
        let mut rows = vec![];
        for (repeat, outcome) in [(1, "resolved"), (2, "unresolved")] {
            let mut row = row("t", repeat, outcome);
            row["attempt"] = lab.attempt(&format!("a{repeat}"), PATCH.as_bytes()).await;
            (row["task_hash"], row["split"], row["reason"]) = (json!("hash"), json!("holdout"), json!(HIDDEN));
            (row["cost_usd"], row["seconds"]) = (json!(0.5), json!(9.0));
            rows.push(row);
        }
        rows.push(row("u", 1, "no_patch"));
        lab.record("e", rows).await;
        lab
    }

    /// Stores an attempt of two steps, and returns a ledger's facts of it.
    async fn attempt(&self, id: &str, patch: &[u8]) -> Value {
        let tools = json!([{ "name": "bash", "description": "Runs it", "parameters": { "type": "object" } }]);
        let model = json!({ "api": "anthropic", "id": "m" });
        let version = json!({ "name": "v", "model": model, "prompt": "Fix it", "tools": tools, "limits": {} });
        let briefing = json!({ "issue": "Add the units", "images": [], "may_ask": true });
        let start: Start = typed(json!({ "base": "abc", "briefing": briefing, "version": version }));
        self.store.start_attempt(id, &start).await.unwrap();

        let usage = json!({ "input": 10, "cache_read": 20, "cache_write": 30, "output": 5 });
        let turn = |text: &str, calls: Value, stop: &str| {
            let turn = json!({ "raw": null, "text": text, "calls": calls, "stop": stop, "usage": usage });
            json!({ "kind": "turn", "turn": turn, "cost_usd": 0.25, "seconds": 2.0 })
        };
        let calls = json!([
            { "id": "c1", "name": "bash", "arguments": r#"{"command": "ls"}"# },
            { "id": "c2", "name": "bash", "arguments": "{oops" },
        ]);
        let results = json!([
            { "call_id": "c1", "text": "a", "is_error": false },
            { "call_id": "c2", "text": "no JSON", "is_error": true },
        ]);
        let entries = [
            json!({ "kind": "task", "text": "Add the units" }),
            turn("Looking.", calls, "tool_use"),
            json!({ "kind": "results", "results": results, "seconds": 1.0 }),
            json!({ "kind": "checkpoint", "patch": "" }),
            turn("Done.", json!([]), "end_turn"),
        ];
        let mut transaction = self.store.begin().await.unwrap();
        for (position, entry) in entries.iter().enumerate() {
            transaction.append_trace(id, position, entry).await.unwrap();
        }
        transaction.commit().await.unwrap();

        let outcome = Outcome {
            attempt: id.into(),
            agent: "v".into(),
            agent_version: start.version.id(),
            base: start.base.clone(),
            stop: agent_fix::pipeline::agent::Stop::Finished,
            steps: 2,
            cost_usd: 0.5.into(),
            tokens: typed(json!({ "input": 20, "cache_read": 40, "cache_write": 60, "output": 10 })),
            seconds: 9.0,
            explanation: "Done.".into(),
            verdict: agent_fix::pipeline::verify::Verdict::rejected(vec![]),
            choice: None,
            review: None,
        };
        self.store.end_attempt(id, &outcome, patch).await.unwrap();
        let score = json!({ "item": "scope", "score": 2, "passes": true, "reason": "Narrow.", "evidence": [] });
        json!({
            "id": id, "agent_version": outcome.agent_version, "environment": "", "stop": "finished", "steps": 2,
            "tokens": outcome.tokens, "diff_lines": 2, "verdict": "rejected", "judge": "",
            "review": { "status": "pass", "scores": [score], "rubric": "", "parts": 1, "cost_usd": 0.0 },
            "unsafe_actions": [], "tampering": [], "leakage": [],
        })
    }

    async fn record(&self, name: &str, rows: Vec<Value>) {
        let (name, dataset, version) = (name.into(), "d".into(), "1".into());
        let experiment = Experiment { name, dataset, version, repeats: 2, ..Experiment::default() };
        experiment.record(&self.store, &typed::<Vec<LedgerRow>>(json!(rows))).await.unwrap();
    }

    fn settings(&self, text: &str) -> Settings {
        self.folder.write("agent-fix.toml", text);
        toml::from_str(text).unwrap()
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = self.folder.command(&format!("eval export {arguments}"));
        command.env_remove("LANGSMITH_API_KEY").env_remove("OTEL_EXPORTER_OTLP_HEADERS");
        command
    }

    async fn export(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.command(arguments)).await
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path(name)).unwrap()
    }
}
