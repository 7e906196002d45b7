use agent_fix::{base::Trouble, workflows::export};
use prost::encoding::{WireType, decode_key, decode_varint};

use super::{KEY, Lab, counts, recorder::Recorder};

/// Protobuf read by the field numbers of `opentelemetry-proto`, without the declarations that wrote it.
fn fields(mut message: &[u8], wanted: u32) -> Vec<&[u8]> {
    let mut found = vec![];
    while !message.is_empty() {
        let (number, kind) = decode_key(&mut message).unwrap();
        let length = match kind {
            WireType::Varint => message.iter().position(|byte| *byte < 0x80).unwrap() + 1,
            WireType::SixtyFourBit => 8,
            _ => decode_varint(&mut message).unwrap() as usize,
        };
        let (value, rest) = message.split_at(length);
        found.extend((number == wanted).then_some(value));
        message = rest;
    }
    found
}

fn spans(request: &[u8]) -> Vec<&[u8]> {
    fields(fields(fields(request, 1)[0], 2)[0], 2)
}

fn attribute<'a>(span: &'a [u8], key: &str, kind: u32) -> &'a [u8] {
    let pair = fields(span, 9).into_iter().find(|pair| fields(pair, 1) == [key.as_bytes()]).unwrap();
    fields(fields(pair, 2)[0], kind)[0]
}

#[tokio::test]
async fn each_row_is_a_trace_with_lasting_ids() {
    let (lab, server) = (Lab::new().await, Recorder::start().await);
    lab.settings(&format!("[export.otlp]\nurl = '{}'\nheaders = 'authorization=Bearer%20{KEY}'", server.url));
    assert_eq!(counts(&lab.export("e --format otlp --json").await.json()), [3, 2, 2, 1]);
    let request = server.take().remove(0);
    assert_eq!(request.line, "POST /v1/traces");
    assert_eq!(request.headers["content-type"], "application/x-protobuf");
    assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));

    let all = spans(&request.body);
    let first: Vec<_> = all.iter().copied().filter(|span| fields(span, 1) == fields(all[0], 1)).collect();
    let names: Vec<_> = first.iter().map(|span| String::from_utf8_lossy(fields(span, 5)[0])).collect();
    assert_eq!(
        names.join(", "),
        "invoke_agent agent-fix, chat m, execute_tool bash, execute_tool bash, chat m, evaluate verdict, \
        evaluate outcome, evaluate resolved, evaluate judge.scope"
    );
    assert_eq!((all.len(), fields(all[0], 1)[0].len(), fields(all[0], 2)[0].len()), (21, 16, 8));
    assert!(fields(all[0], 4).is_empty() && first[1..].iter().all(|span| fields(span, 4) == fields(all[0], 2)));
    let [start, end] = [7, 8].map(|field| u64::from_le_bytes(fields(all[0], field)[0].try_into().unwrap()));
    assert_eq!(end - start, 9_000_000_000);
    assert_eq!(attribute(all[1], "gen_ai.usage.input_tokens", 3), [60]);
    assert_eq!(attribute(all[1], "langsmith.span.kind", 1), b"llm");
    assert_eq!(attribute(all[20], "gen_ai.evaluation.score.value", 4), 0_f64.to_le_bytes());
    assert_eq!(fields(fields(all[3], 15)[0], 3), [[2]]);

    lab.export("e --format otlp").await;
    assert_eq!(server.take()[0].body, request.body);

    server.state().mishaps.push_back(("POST /v1/traces", 200, b"\x0a\x08\x08\x03\x12\x04full".into()));
    lab.export("e --format otlp").await.complains_of(&["rejected 3 of the spans", "full"]);
    lab.settings(&format!("[export.otlp]\nurl = '{}'\nheaders = '{KEY}'", server.url));
    let ran = lab.export("e --format otlp").await;
    ran.complains_of(&["name=value"]);
    assert!(!ran.stderr.contains(KEY));
}

#[tokio::test]
async fn one_destination_failing_costs_the_other_neither_its_trace_nor_its_retry() {
    let (lab, server) = (Lab::new().await, Recorder::start().await);
    let url = &server.url;
    let settings = lab.settings(&format!(
        "[export]\nlangsmith = {{ url = '{url}', api_key = '{KEY}' }}\notlp = {{ url = '{url}/otel/v1/traces', headers = '' }}"
    ));
    server.state().mishaps.extend([("GET /sessions", 403, vec![]), ("POST /otel/v1/traces", 429, vec![])]);
    let error = export::send_attempt(&settings, &lab.store, "a1", &[("merged".into(), 1.0)]).await.unwrap_err();
    assert!(Trouble::of(&error).retry_after.is_some(), "{error:#}");
    let request = server.take().remove(1);
    assert_eq!(fields(spans(&request.body)[6], 5), [b"evaluate merged"]);
    assert!(!request.headers.contains_key("x-api-key"));
}
