//! A trace as OTLP spans, with OpenTelemetry's `gen_ai` attributes and the few that LangSmith reads. Pure.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::wire;
use crate::workflows::export::{
    spans::{Feedback, Id, Kind, Span, Trace},
    stored::prompt_tokens,
};

pub fn request(spans: Vec<wire::Span>) -> wire::Request {
    let service = json!({ "service.name": "agent-fix", "service.version": env!("CARGO_PKG_VERSION") });
    let resource = wire::Resource { attributes: attributes("", &service) };
    let scope_spans = vec![wire::ScopeSpans { scope: wire::Scope { name: "agent-fix".into() }, spans }];
    wire::Request { resource_spans: vec![wire::ResourceSpans { resource, scope_spans }] }
}

pub fn spans(trace: &Trace) -> Vec<wire::Span> {
    let steps = trace.spans().map(|(number, span)| step(trace, &number.to_string(), span));
    steps.chain(trace.feedback.iter().map(|feedback| score(trace, feedback))).collect()
}

fn placed(trace: &Trace, part: &str, start: Timestamp, end: Timestamp) -> wire::Span {
    let span_id = |part: &str| Id::of(&[&trace.key, part]).0[8..].to_vec();
    let nanoseconds = |time: Timestamp| u64::try_from(time.as_nanosecond()).unwrap_or_default();
    wire::Span {
        trace_id: Id::of(&[&trace.key]).0.to_vec(),
        span_id: span_id(part),
        parent_span_id: if part == "0" { vec![] } else { span_id("0") },
        kind: wire::KIND_INTERNAL,
        start_time_unix_nano: nanoseconds(start),
        end_time_unix_nano: nanoseconds(end),
        ..wire::Span::default()
    }
}

fn step(trace: &Trace, part: &str, span: &Span) -> wire::Span {
    let (operation, subject, own) = match &span.kind {
        Kind::Attempt => {
            let mut own = attributes("agent_fix.", &trace.metadata);
            own.extend(attributes("gen_ai.", &json!({ "agent.name": "agent-fix" })));
            ("invoke_agent", "agent-fix", own)
        }
        Kind::Model { usage, cost } => {
            let own = json!({
                "gen_ai.request.model": span.name,
                "gen_ai.usage.input_tokens": usage.as_ref().map(prompt_tokens),
                "gen_ai.usage.output_tokens": usage.map(|usage| usage.output),
                "agent_fix.cost_usd": cost,
            });
            ("chat", &span.name[..], attributes("", &own))
        }
        Kind::Tool { call_id } => {
            let own = json!({ "name": span.name, "call.id": call_id });
            ("execute_tool", &span.name[..], attributes("gen_ai.tool.", &own))
        }
    };
    let common = json!({
        "gen_ai.operation.name": operation,
        "langsmith.span.kind": span.kind.run_type(),
        "input.value": span.inputs.to_string(),
        "output.value": span.outputs.to_string(),
    });
    wire::Span {
        name: format!("{operation} {subject}"),
        kind: if matches!(span.kind, Kind::Model { .. }) { wire::KIND_CLIENT } else { wire::KIND_INTERNAL },
        attributes: own.into_iter().chain(attributes("", &common)).collect(),
        status: span.error.clone().map(|message| wire::Status { message, code: wire::STATUS_ERROR }),
        ..placed(trace, part, span.start, span.end)
    }
}

/// A span cannot be changed once it is sent, so each score is one of its own.
fn score(trace: &Trace, feedback: &Feedback) -> wire::Span {
    let fields = json!({
        "name": feedback.key,
        "score.value": feedback.score,
        "score.label": feedback.value,
        "explanation": feedback.reason,
    });
    wire::Span {
        name: format!("evaluate {}", feedback.key),
        attributes: attributes("gen_ai.evaluation.", &fields),
        ..placed(trace, &fields.to_string(), trace.root.end, trace.root.end)
    }
}

/// From an object's strings and numbers.
fn attributes(prefix: &str, object: &Value) -> Vec<wire::KeyValue> {
    let fields = object.as_object().into_iter().flatten().filter(|(_, value)| value.is_string() || value.is_number());
    let attribute = |(name, value): (&String, &Value)| {
        let (text, whole) = (value.as_str().map(str::to_owned), value.as_i64());
        let value = wire::AnyValue { text, whole, real: value.as_f64().filter(|_| whole.is_none()) };
        wire::KeyValue { key: format!("{prefix}{name}"), value }
    };
    fields.map(attribute).collect()
}
