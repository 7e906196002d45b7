//! A guest's calls to its model: checked, paid for and recorded.
//!
//! They are served one at a time. So the trace has one order, a call's worst case is never held against another's
//! budget, and a turn is stored before the next one is asked for.

use std::time::Duration;

use anyhow::Result;
use axum::{
    body::{self, Body},
    http::{Method, Request, StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use tokio::{
    sync::mpsc::Receiver,
    time::{Instant, timeout_at},
};

use super::server::{Call, refusal};
use crate::{
    adapters::{
        model::{Answer, Echo, Foreign, Paid, Sizes, StopReason, TRIES},
        store::Tenure,
    },
    base::{Trouble, secrets, text},
    pipeline::agent::{Assignment, Entry, Progress, Stop},
};

/// Anthropic's own limit.
const MAX_REQUEST_BYTES: usize = 32 << 20;
const MAX_RESULT_BYTES: usize = 100_000;

/// Why the command has to be ended.
pub enum Halt {
    Limit(Stop),
    /// This process is stopping.
    Handover,
}

/// What became of the latest call, which explains a command that then fails.
#[derive(Default)]
pub enum Latest {
    /// Or none was made.
    #[default]
    Answered,
    Stopped(Stop),
    Failed(anyhow::Error),
}

pub struct Gateway<'a> {
    assignment: &'a Assignment<'a>,
    progress: &'a mut Progress,
    sizes: Sizes,
    last_entry: Instant,
    deadline: Instant,
    /// A request that is repeated brings its results again, and they are recorded once.
    awaits_results: bool,
    failures_in_a_row: u32,
    pub latest: Latest,
    /// The model's latest words.
    pub said: String,
}

impl<'a> Gateway<'a> {
    pub fn new(assignment: &'a Assignment<'a>, progress: &'a mut Progress, time_left: Duration) -> Self {
        Self {
            assignment,
            progress,
            sizes: Sizes::default(),
            last_entry: Instant::now(),
            deadline: Instant::now() + time_left,
            awaits_results: false,
            failures_in_a_row: 0,
            latest: Latest::default(),
            said: String::new(),
        }
    }

    /// The seconds since this was last asked, so that the entries' times add up to the command's.
    pub fn lap(&mut self) -> f64 {
        std::mem::replace(&mut self.last_entry, Instant::now()).elapsed().as_secs_f64()
    }

    /// Until no more calls can come, or the command must not go on.
    pub async fn serve(&mut self, calls: &mut Receiver<Call>) -> Result<Option<Halt>> {
        while let Some(Call { request, stream, whole }) = calls.recv().await {
            let reply = match self.admit(request).await {
                Err(refusal) => {
                    drop(stream);
                    refusal
                }
                // Its caller gave up while it waited.
                Ok(_) if whole.is_closed() => continue,
                Ok(request) => match self.answer(&request, Echo::new(stream)).await? {
                    Ok(reply) => reply,
                    Err(halt) => return Ok(Some(halt)),
                },
            };
            whole.send(reply).ok();
        }
        Ok(None)
    }

    async fn admit(&mut self, request: Request<Body>) -> Result<Foreign, Response> {
        let ((head, body), model) = (request.into_parts(), self.assignment.model);
        // Read in any case, since a client that is still writing would miss the refusal.
        let body = body::to_bytes(body, MAX_REQUEST_BYTES).await;
        if head.method != Method::POST || head.uri.path() != model.route() {
            let asked = text::headline(&format!("{} {}", head.method, head.uri.path()), 100);
            return Err(refusal(StatusCode::NOT_FOUND, &format!("only POST {} is served, not {asked}", model.route())));
        }
        let too_large = format!("a request must come whole, in at most {} MiB", MAX_REQUEST_BYTES >> 20);
        let body = body.map_err(|_| refusal(StatusCode::PAYLOAD_TOO_LARGE, &too_large))?;
        model.admit(&body, &head.headers).map_err(|why| refusal(StatusCode::BAD_REQUEST, &why))
    }

    async fn answer(&mut self, request: &Foreign, echo: Echo) -> Result<Result<Response, Halt>> {
        let Assignment { version, model, store, caps, .. } = *self.assignment;
        self.record_results(request).await?;
        if self.progress.steps >= version.limits.steps {
            return Ok(Err(Halt::Limit(Stop::StepLimit)));
        }
        if Tenure::is_stopping() {
            return Ok(Err(Halt::Handover));
        }
        // A call that outlives the command is heard out, so that it is settled at its real cost.
        let answer = model.relay(request, &mut self.sizes, &echo, store, caps);
        let Ok(answer) = timeout_at(self.deadline, answer).await else { return Ok(Err(Halt::Limit(Stop::TimeLimit))) };
        let has_begun = echo.has_begun();
        let (status, body) = echo.end().unwrap_or_default();
        self.latest = match answer {
            Ok(Answer::Given(paid)) => self.record_turn(paid).await?,
            Ok(Answer::OverBudget(cap)) => {
                return Ok(Err(Halt::Limit(Stop::CostLimit(format!("{} of {}", cap.title, cap.limit)))));
            }
            // The command can shorten its conversation, ask again for a reply that broke off, or drop what was refused.
            Ok(Answer::ContextFull) => Latest::Stopped(Stop::ContextFull),
            Err(error) => {
                self.failures_in_a_row += 1;
                let is_passing = Trouble::of(&error).retry_after.is_some();
                let is_commands = if is_passing { has_begun } else { matches!(status.as_u16(), 400 | 422) };
                if !is_commands || self.failures_in_a_row >= TRIES {
                    return Err(error);
                }
                Latest::Failed(error)
            }
        };
        // An error can quote the key.
        let body = if matches!(self.latest, Latest::Answered) { body } else { secrets::redact(&body).into_owned() };
        Ok(Ok((status, [(CONTENT_TYPE, "application/json")], body).into_response()))
    }

    async fn record_results(&mut self, request: &Foreign) -> Result<()> {
        let mut results = request.results();
        if results.is_empty() || !std::mem::take(&mut self.awaits_results) {
            return Ok(());
        }
        for result in &mut results {
            // Redacted before it is cut, since half a key would not be recognised.
            result.text = text::clip(&secrets::redact(&result.text), MAX_RESULT_BYTES).into_owned();
        }
        let entry = Entry::Results { results, seconds: self.lap() };
        self.progress.commit(self.assignment.attempt, self.assignment.store.begin().await?, vec![entry]).await
    }

    async fn record_turn(&mut self, Paid { turn, cost, reservation }: Paid) -> Result<Latest> {
        let turn = secrets::redacted(turn)?;
        let summary = turn.calls.first().map_or(turn.text.clone(), |call| format!("{} {}", call.name, call.arguments));
        tracing::info!(
            "step {} ({}): {}",
            self.progress.steps + 1,
            self.progress.cost + cost,
            text::headline(&summary, 120)
        );
        if !turn.text.trim().is_empty() {
            self.said.clone_from(&turn.text);
        }
        let latest = match turn.stop {
            StopReason::Refusal => Latest::Stopped(Stop::Refusal),
            StopReason::ContextFull => Latest::Stopped(Stop::ContextFull),
            _ => Latest::Answered,
        };
        (self.awaits_results, self.failures_in_a_row) = (true, 0);
        let entry = Entry::Turn { turn, cost_usd: cost, seconds: self.lap() };
        let mut transaction = self.assignment.store.begin().await?;
        transaction.settle(&reservation, cost).await?;
        self.progress.commit(self.assignment.attempt, transaction, vec![entry]).await.map(|()| latest)
    }
}
