//! The agent: a plain loop that asks the model, runs its tool calls in a sandbox, and saves each step.

mod account;
mod briefing;
pub mod guest;
mod tools;
mod trace;
mod version;

pub use account::Account;
pub use briefing::{Briefing, Revision};
pub use trace::{Entry, Findings, Progress, Stop, TraceText};
pub use version::AgentVersion;

use std::time::{Duration, Instant};

use anyhow::Result;
use askama::Template;
use base64::{Engine, prelude::BASE64_STANDARD};

use self::trace::Next;
use crate::{
    base::{secrets, text},
    environment::Workspace,
    model::{Answer, Message, Model, Paid, Request, StopReason, ToolCall},
    store::{Cap, Store, Tenure, Transaction},
    verify::{Grade, MAX_PATCH_BYTES, Verdict, VerdictText},
};

/// A restart repeats the tool calls since the last checkpoint, so steps faster than this need none of their own.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Template)]
#[template(path = "agent/feedback.md", escape = "none")]
struct FeedbackPrompt<'a> {
    verdict: VerdictText<'a>,
    flagged: bool,
}

/// What an agent is given, and keeps unchanged.
pub struct Assignment<'a> {
    pub attempt: &'a str,
    pub briefing: &'a Briefing,
    pub version: &'a AgentVersion,
    pub model: &'a Model,
    pub store: &'a Store,
    pub caps: &'a [Cap],
}

pub struct Agent<'a> {
    pub workspace: Workspace<'a>,
    pub progress: Progress,
    assignment: Assignment<'a>,
    last_checkpoint: Instant,
}

impl<'a> Agent<'a> {
    /// Starts in a fresh workspace, or brings it to where the attempt's trace left off.
    pub async fn start(assignment: Assignment<'a>, workspace: Workspace<'a>) -> Result<Self> {
        let mut progress = Progress::new(&assignment.briefing.images, assignment.briefing.may_ask);
        assignment.store.trace(assignment.attempt).await?.into_iter().for_each(|entry| progress.absorb(entry));
        let mut agent = Self { workspace, progress, assignment, last_checkpoint: Instant::now() };
        if agent.progress.entries == 0 {
            let text = agent.assignment.briefing.prompt(&agent.workspace.warm.environment)?;
            agent.record(Entry::Task { text }).await?;
        } else {
            tracing::info!("resuming after step {}", agent.progress.steps);
        }
        agent.restore_workspace().await?;
        Ok(agent)
    }

    async fn restore_workspace(&mut self) -> Result<()> {
        let so_far = self.assignment.briefing.revision.as_ref().map(|revision| &revision.patch);
        if let Some(patch) = self.progress.checkpoint.as_ref().or(so_far).filter(|patch| !patch.is_empty()) {
            self.workspace.apply(&BASE64_STANDARD.decode(patch)?).await?;
        }
        let whole_time = Duration::from_secs_f64(self.assignment.version.limits.minutes * 60.0);
        for call in self.progress.calls_since_checkpoint.iter().filter(|_| self.assignment.version.command.is_none()) {
            tools::run(&mut self.workspace, call, whole_time).await?;
        }
        Ok(())
    }

    pub async fn work(&mut self) -> Result<Stop> {
        if let Some(guest) = &self.assignment.version.command {
            return self.host(guest).await;
        }
        loop {
            match self.progress.next(&self.assignment.version.limits) {
                Next::Stop(stop) => return Ok(stop),
                Next::Run(calls) => {
                    let results = self.run_tools(&calls, self.progress.steps).await?;
                    self.record(results).await?;
                }
                Next::Ask => {
                    if let Some(stop) = self.ask().await? {
                        return Ok(stop);
                    }
                }
            }
        }
    }

    pub async fn hand_back(&mut self, verdict: &Verdict) -> Result<()> {
        let text = FeedbackPrompt { verdict: verdict.text(), flagged: verdict.verdict == Grade::Flagged }.render()?;
        self.record(Entry::Feedback { verdict: verdict.verdict, text }).await
    }

    fn time_left(&self) -> Duration {
        Duration::from_secs_f64((self.assignment.version.limits.minutes * 60.0 - self.progress.seconds).max(0.0))
    }

    async fn ask(&mut self) -> Result<Option<Stop>> {
        let is_stopping = Tenure::is_stopping();
        if !self.progress.calls_since_checkpoint.is_empty()
            && (is_stopping || self.last_checkpoint.elapsed() >= CHECKPOINT_INTERVAL)
            && let Some(checkpoint) = self.checkpoint().await?
        {
            self.record(checkpoint).await?;
        }
        // A call that was cut off by the end of the process would be paid for twice.
        if is_stopping {
            return Tenure::park().await;
        }
        let started = Instant::now();
        let Paid { turn, cost, reservation } = match tokio::time::timeout(self.time_left(), self.next_turn()).await {
            Err(_) => return Ok(Some(Stop::TimeLimit)),
            Ok(answer) => match answer? {
                Answer::Given(paid) => paid,
                Answer::ContextFull => return Ok(Some(Stop::ContextFull)),
                Answer::OverBudget(cap) => {
                    return Ok(Some(Stop::CostLimit(format!("{} of {}", cap.title, cap.limit))));
                }
            },
        };
        let (seconds, calls) = (started.elapsed().as_secs_f64(), turn.calls.clone());
        let turn = secrets::redacted(turn)?;
        let is_altered = turn.stop == StopReason::ToolUse && turn.calls != calls;
        let mut entries = vec![Entry::Turn { turn, cost_usd: cost, seconds }];
        // The stored calls would write other bytes, so a restart must find them run and their effect saved.
        if is_altered {
            entries.push(self.run_tools(&calls, self.progress.steps + 1).await?);
            entries.extend(self.checkpoint().await?);
        }
        let mut transaction = self.assignment.store.begin().await?;
        transaction.settle(&reservation, cost).await?;
        self.commit(transaction, entries).await.map(|()| None)
    }

    /// Some models take no images, and any may refuse a damaged one. The work then goes on without them.
    async fn next_turn(&mut self) -> Result<Answer> {
        let Assignment { version, model, store, caps, .. } = self.assignment;
        let Progress { messages, counted, steps, .. } = &self.progress;
        let request = Request { system: &version.prompt, tools: &version.tools, messages, counted: *counted };
        match (model.ask(&request, store, caps).await, &messages[..]) {
            (Err(_) | Ok(Answer::ContextFull), [Message::Images(_), messages @ ..]) if *steps == 0 => {
                let answer = model.ask(&Request { messages, ..request }, store, caps).await?;
                self.record(Entry::ImagesDropped).await.map(|()| answer)
            }
            (answer, _) => answer,
        }
    }

    /// In order, because a reply often edits a file and then tests it.
    async fn run_tools(&mut self, calls: &[ToolCall], step: usize) -> Result<Entry> {
        let (started, mut results) = (Instant::now(), vec![]);
        for call in calls {
            let summary = text::headline(&format!("{} {}", call.name, secrets::redact(&call.arguments)), 120);
            tracing::info!("step {step} ({}): {summary}", self.progress.cost);
            let time_left = self.time_left().saturating_sub(started.elapsed());
            results.push(tools::run(&mut self.workspace, call, time_left).await?);
        }
        Ok(Entry::Results { results, seconds: started.elapsed().as_secs_f64() })
    }

    async fn checkpoint(&mut self) -> Result<Option<Entry>> {
        self.last_checkpoint = Instant::now();
        let changes = self.workspace.changes(MAX_PATCH_BYTES).await?;
        let is_whole = changes.succeeded() && !changes.clipped;
        Ok(is_whole.then(|| Entry::Checkpoint { patch: BASE64_STANDARD.encode(changes.stdout) }))
    }

    async fn record(&mut self, entry: Entry) -> Result<()> {
        self.commit(self.assignment.store.begin().await?, vec![entry]).await
    }

    async fn commit(&mut self, transaction: Transaction, entries: Vec<Entry>) -> Result<()> {
        self.progress.commit(self.assignment.attempt, transaction, entries).await
    }
}

impl Progress {
    /// The conversation goes on from what was stored, so the model never reads a secret, and a restart changes nothing.
    async fn commit(&mut self, attempt: &str, mut transaction: Transaction, entries: Vec<Entry>) -> Result<()> {
        let mut stored = vec![];
        for (position, entry) in (self.entries..).zip(entries) {
            let entry = match entry {
                Entry::Turn { .. } | Entry::Checkpoint { .. } => entry,
                told => secrets::redacted(told)?,
            };
            transaction.append_trace(attempt, position, &entry).await?;
            stored.push(entry);
        }
        transaction.commit().await?;
        stored.into_iter().for_each(|entry| self.absorb(entry));
        Ok(())
    }
}
