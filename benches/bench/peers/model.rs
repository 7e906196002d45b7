//! One scripted model for every agent: Chat Completions, streamed or whole, that notes when each step came back.

use std::{
    mem,
    sync::{Arc, Mutex},
    time::Instant,
};

use axum::{
    Json, Router,
    extract::State,
    response::{IntoResponse, Response},
    routing::post,
};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::support::CURE;

pub struct Model {
    pub url: String,
    script: Arc<Script>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

struct Script {
    steps: usize,
    results: Mutex<Vec<Instant>>,
}

impl Model {
    /// Each step echoes its number, and the last also cures the sample's bug.
    pub async fn start(steps: usize) -> Self {
        let (script, listener) =
            (Arc::new(Script { steps, results: Mutex::default() }), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let router = Router::new().route("/v1/chat/completions", post(answer)).with_state(script.clone());
        Self {
            url,
            script,
            _server: AbortOnDropHandle::new(tokio::spawn(
                axum::serve(
                    axum::serve::ListenerExt::tap_io(listener, |client| drop(client.set_nodelay(true))),
                    router,
                )
                .into_future(),
            )),
        }
    }

    pub fn agent_file(&self) -> String {
        let model = format!("api = 'openai-chat'\nid = 'scripted'\nbase_url = '{}'", self.url);
        format!(
            "name = 'scripted'\n[model]\n{model}\nprice = {{ input = 2.0, output = 10.0 }}\n[limits]\nsteps = 100\n"
        )
    }

    /// When each step's right output arrived, since this was last asked. All of so many conversations must be there.
    #[track_caller]
    pub fn results(&self, conversations: usize) -> Vec<Instant> {
        let results = mem::take(&mut *self.script.results.lock().unwrap());
        assert_eq!(results.len(), conversations * self.script.steps);
        results
    }
}

async fn answer(State(script): State<Arc<Script>>, Json(request): Json<Value>) -> Response {
    /// mini-swe-agent ends with a command, where the others end with words.
    const SUBMIT: &str = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT";
    let messages = request["messages"].as_array().unwrap();
    let done = messages.iter().filter(|message| message["role"] == "assistant").count();
    let is_result = |last: &Value| last["role"] == "tool" && last.to_string().contains(&format!("step-{done}."));
    if messages.last().is_some_and(is_result) {
        script.results.lock().unwrap().push(Instant::now());
    }
    let echo = format!("echo step-{}.", done + 1);
    let command = match script.steps.saturating_sub(done) {
        0 => messages.iter().any(|message| message.to_string().contains(SUBMIT)).then(|| SUBMIT.into()),
        // No two patches are the same, so no grading can be reused.
        1 => Some(format!("{CURE}; echo '# {}' >> durations.py; {echo}", fastrand::u64(..))),
        _ => Some(echo),
    };
    let mut message = json!({ "role": "assistant", "content": "Add up every unit." });
    if let Some(command) = &command {
        let function = json!({ "name": "bash", "arguments": json!({ "command": command }).to_string() });
        message["tool_calls"] =
            json!([{ "index": 0, "id": format!("call_{done}"), "type": "function", "function": function }]);
    }
    let completion = |object: &str, part: &str| {
        let choice = json!({ "index": 0, part: message, "finish_reason": if command.is_some() { "tool_calls" } else { "stop" } });
        let usage = json!({ "prompt_tokens": 1000, "completion_tokens": 20, "total_tokens": 1020 });
        json!({ "id": "scripted", "object": object, "created": 1, "model": "scripted", "choices": [choice], "usage": usage })
    };
    if request["stream"] != true {
        return Json(completion("chat.completion", "message")).into_response();
    }
    let events = format!("data: {}\n\ndata: [DONE]\n\n", completion("chat.completion.chunk", "delta"));
    ([("content-type", "text/event-stream")], events).into_response()
}
