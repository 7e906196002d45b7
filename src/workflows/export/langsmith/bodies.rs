//! What LangSmith is sent, in the shapes that its Python SDK sends. Pure.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::workflows::{
    dataset::Task,
    eval::LedgerRow,
    export::{
        spans::{Id, Kind, Span, Trace, clip},
        stored::{present, prompt_tokens},
    },
};

/// The hosted service refuses a run that began more than a day ago.
const WINDOW_HOURS: i64 = 23;

/// How much later a trace must seem to be. It holds still for most of a day, so a repeat sends the same times.
pub fn delay(trace: &Trace, now: Timestamp) -> SignedDuration {
    let windows = now.duration_since(trace.root.start).as_hours().max(0) / WINDOW_HOURS;
    SignedDuration::from_hours(windows * WINDOW_HOURS)
}

pub fn example_id(dataset: &str, row: &LedgerRow) -> Id {
    Id::of(&[dataset, &row.task, &row.task_hash])
}

/// An imported row has no task behind it.
pub fn example(dataset: &str, row: &LedgerRow, task: Option<&Task>, with_references: bool) -> Value {
    let references = task.filter(|_| with_references).map(|task| {
        json!({
            "patch": clip(&task.fix),
            "test_patch": clip(&task.tests),
            "fail_to_pass": task.fail_to_pass,
            "pass_to_pass": task.pass_to_pass,
        })
    });
    present(json!({
        "id": example_id(dataset, row),
        "dataset_id": dataset,
        "inputs": present(json!({
            "task": row.task,
            "statement": task.map(|task| clip(&task.statement)),
            "base": task.map(|task| &task.base),
        })),
        "outputs": references,
        "metadata": present(json!({ "repo": row.repository, "category": row.category, "task_hash": row.task_hash })),
        "split": row.split,
    }))
}

/// A trace in its place at LangSmith.
pub struct Placed<'a> {
    pub trace: &'a Trace,
    /// The id of the project or experiment.
    pub session: &'a str,
    pub example: Option<Id>,
    pub delay: SignedDuration,
}

impl Placed<'_> {
    fn id(&self, part: &str) -> Id {
        Id::of(&[self.session, &self.trace.key, part])
    }

    fn time(&self, time: Timestamp) -> Timestamp {
        time.checked_add(self.delay).unwrap_or(time)
    }

    pub fn runs(&self) -> Vec<Value> {
        let root = self.id("0");
        let segment = |span: &Span, id: Id| format!("{}{id}", self.time(span.start).strftime("%Y%m%dT%H%M%S%6fZ"));
        let above = segment(&self.trace.root, root);
        let run = |(number, span): (usize, &Span)| {
            let (id, is_root) = (self.id(&number.to_string()), number == 0);
            present(json!({
                "id": id,
                "name": span.name,
                "run_type": span.kind.run_type(),
                "session_id": self.session,
                "trace_id": root,
                "parent_run_id": (!is_root).then_some(root),
                "dotted_order": if is_root { above.clone() } else { format!("{above}.{}", segment(span, id)) },
                "reference_example_id": self.example.filter(|_| is_root),
                "start_time": self.time(span.start),
                "end_time": self.time(span.end),
                "inputs": span.inputs,
                "outputs": span.outputs,
                "error": span.error,
                "extra": { "metadata": self.metadata(span) },
            }))
        };
        self.trace.spans().map(run).collect()
    }

    fn metadata(&self, span: &Span) -> Value {
        match &span.kind {
            Kind::Attempt => {
                let mut metadata = self.trace.metadata.clone();
                metadata["started_at"] = json!(span.start);
                metadata
            }
            Kind::Model { usage, cost } => {
                let cached =
                    usage.map(|used| json!({ "cache_read": used.cache_read, "cache_creation": used.cache_write }));
                let used = json!({
                    "input_tokens": usage.as_ref().map(prompt_tokens),
                    "output_tokens": usage.map(|usage| usage.output),
                    "total_tokens": usage.map(|usage| usage.total()),
                    "input_token_details": cached,
                    "total_cost": cost,
                });
                json!({ "ls_model_name": span.name, "usage_metadata": present(used) })
            }
            Kind::Tool { call_id } => json!({ "tool_call_id": call_id }),
        }
    }

    pub fn feedback(&self) -> Vec<Value> {
        let root = self.id("0");
        let bodies = self.trace.feedback.iter().map(|feedback| {
            present(json!({
                "id": self.id(&format!("feedback {}", feedback.key)),
                "run_id": root,
                "trace_id": root,
                "session_id": self.session,
                "start_time": self.time(self.trace.root.start),
                "key": feedback.key,
                "score": feedback.score.map(|score| (score * 1e4).round() / 1e4),
                "value": feedback.value,
                "comment": feedback.reason,
                "feedback_source": { "type": if feedback.reason.is_some() { "model" } else { "api" }, "metadata": {} },
            }))
        });
        bodies.collect()
    }
}
