//! The agent: a plain loop that asks the model, runs its tool calls in a sandbox, and saves each step.

mod account;
mod briefing;
mod files;
pub mod guest;
mod progress;
mod survey;
mod tools;
mod trace;
mod version;

pub use account::Account;
pub use briefing::{Briefing, Revision};
pub use files::{Edit, serve_errand};
pub use progress::Progress;
pub use tools::Tool;
pub use trace::{Entry, Findings, Stop, TraceText};
pub use version::AgentVersion;

use std::time::{Duration, Instant};

use anyhow::Result;
use askama::Template;
use base64::{Engine, prelude::BASE64_STANDARD};

use self::{
    progress::{Allowance, Conversation, Next},
    tools::Means,
};
use crate::{
    adapters::{
        model::{Answer, Message, Model, Paid, Request, StopReason, ToolCall, ToolResult},
        store::{Cap, Store, Tenure, Transaction},
    },
    base::{Trouble, Usd, secrets, text},
    pipeline::{
        environment::Workspace,
        verify::{Grade, MAX_PATCH_BYTES, Verdict, VerdictText, Verifier},
    },
};

/// A restart repeats the tool calls since the last checkpoint, so steps faster than this need none of their own.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(2);
/// For a model whose file gives none. A smaller one is learned from the first request that it refuses.
const USUAL_WINDOW: usize = 200_000;

#[derive(Template)]
#[template(path = "agent/feedback.md", escape = "none")]
struct FeedbackPrompt<'a> {
    verdict: VerdictText<'a>,
    flagged: bool,
}

#[derive(Template)]
#[template(path = "agent/handover.md", escape = "none")]
struct HandoverPrompt<'a> {
    progress: &'a Progress,
    changed: &'a str,
    /// For the notes, in bytes.
    room: usize,
}

/// What an agent is given, and keeps unchanged.
pub struct Assignment<'a> {
    pub attempt: &'a str,
    pub briefing: &'a Briefing,
    pub version: &'a AgentVersion,
    pub model: &'a Model,
    pub verifier: &'a Verifier<'a>,
    pub store: &'a Store,
    pub caps: &'a [Cap],
}

pub struct Agent<'a> {
    pub workspace: Workspace<'a>,
    pub progress: Progress,
    assignment: Assignment<'a>,
    allowance: Allowance,
    last_checkpoint: Instant,
}

impl Assignment<'_> {
    /// `spent` is what this attempt has cost so far.
    async fn allowance(&self, spent: Usd) -> Result<Allowance> {
        let (model, mut limits) = (&self.version.model, self.version.limits.clone());
        for cap in self.caps {
            limits.usd = limits.usd.min(cap.limit - self.store.spent(cap).await? + spent);
        }
        let window = model.context_tokens.map_or(USUAL_WINDOW, |tokens| tokens.get() as usize);
        Ok(Allowance { limits, price: model.price()?, window })
    }
}

impl<'a> Agent<'a> {
    /// Starts in a fresh workspace, or brings it to where the attempt's trace left off.
    pub async fn start(assignment: Assignment<'a>, workspace: Workspace<'a>) -> Result<Self> {
        let mut progress = Progress::new(&assignment.briefing.images, assignment.briefing.may_ask);
        assignment.store.trace(assignment.attempt).await?.into_iter().for_each(|entry| progress.absorb(entry));
        let allowance = assignment.allowance(progress.cost).await?;
        let mut agent = Self { workspace, progress, assignment, allowance, last_checkpoint: Instant::now() };
        agent.restore_workspace().await?;
        if agent.progress.entries == 0 {
            let Assignment { briefing, verifier, .. } = agent.assignment;
            let text = briefing.prompt(&mut agent.workspace, verifier, agent.allowance.window).await?;
            agent.record(Entry::Task { text }).await?;
        } else {
            tracing::info!("resuming after step {}", agent.progress.steps);
        }
        Ok(agent)
    }

    async fn restore_workspace(&mut self) -> Result<()> {
        let so_far = self.assignment.briefing.revision.as_ref().map(|revision| &revision.patch);
        if let Some(patch) = self.progress.checkpoint.as_ref().or(so_far).filter(|patch| !patch.is_empty()) {
            self.workspace.apply(&BASE64_STANDARD.decode(patch)?).await?;
        }
        let time_left = Duration::from_secs_f64(self.assignment.version.limits.minutes * 60.0);
        // Another agent's calls are for its own tools.
        let calls = self.progress.calls_since_checkpoint.iter().filter(|_| self.assignment.version.command.is_none());
        for call in calls.filter(|call| matches!(Tool::parse(call), Ok(Tool::Bash { .. } | Tool::Edit { .. }))) {
            let verifier = self.assignment.verifier;
            tools::run(call, Means { workspace: &mut self.workspace, verifier, time_left, earlier: &[] }).await?;
        }
        Ok(())
    }

    /// Until the agent stops. Its work is then formatted as the repository has it.
    pub async fn work(&mut self) -> Result<Stop> {
        let stop = match &self.assignment.version.command {
            Some(guest) => self.host(guest).await?,
            None => self.converse().await?,
        };
        let given = self.assignment.briefing.revision.as_ref().map_or("", |revision| &revision.patch);
        if self.workspace.format(&BASE64_STANDARD.decode(given)?).await?
            && let Some(checkpoint) = self.checkpoint().await?
        {
            self.record(checkpoint).await?;
        }
        Ok(stop)
    }

    async fn converse(&mut self) -> Result<Stop> {
        loop {
            match self.progress.next(&self.allowance) {
                Next::Stop(stop) => return Ok(stop),
                Next::Run(calls) => {
                    let results = self.run_tools(&calls, self.progress.steps).await?;
                    self.record(results).await?;
                }
                Next::Tell(notice) => self.record(Entry::Notice { notice, text: notice.render()? }).await?,
                Next::HandOver => self.hand_over(false).await?,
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

    async fn hand_over(&mut self, was_refused: bool) -> Result<()> {
        tracing::info!("the conversation is full; starting a fresh one");
        let changed = Vec::from_iter(self.workspace.changed_paths().await?).join(" ");
        let room = self.progress.conversation.tokens.min(self.allowance.window).min(40_000) / 2;
        let text =
            HandoverPrompt { progress: &self.progress, changed: &text::clip(&changed, room / 4), room }.render()?;
        self.record(Entry::Handover { text, was_refused }).await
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
                Answer::ContextFull if self.progress.can_hand_over() => {
                    return self.hand_over(true).await.map(|()| None);
                }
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
        let Progress { conversation: Conversation { messages, counted, .. }, steps, .. } = &self.progress;
        let request = Request { system: &version.prompt, tools: &version.tools, messages, counted: *counted };
        let answer = model.ask(&request, store, caps).await;
        let is_refusal = match &answer {
            Ok(answer) => matches!(answer, Answer::ContextFull),
            Err(error) => Trouble::of(error).retry_after.is_none(),
        };
        match &messages[..] {
            [Message::Images(_), messages @ ..] if is_refusal && *steps == 0 => {
                let answer = model.ask(&Request { messages, ..request }, store, caps).await?;
                self.record(Entry::ImagesDropped).await.map(|()| answer)
            }
            _ => answer,
        }
    }

    /// In order, because a reply often edits a file and then tests it.
    async fn run_tools(&mut self, calls: &[ToolCall], step: usize) -> Result<Entry> {
        let (started, mut results) = (Instant::now(), Vec::<ToolResult>::new());
        for call in calls {
            let summary = text::headline(&format!("{} {}", call.name, secrets::redact(&call.arguments)), 120);
            tracing::info!("step {step} ({}): {summary}", self.progress.cost);
            let time_left = self.time_left().saturating_sub(started.elapsed());
            let means = Means {
                workspace: &mut self.workspace,
                verifier: self.assignment.verifier,
                time_left,
                earlier: &results,
            };
            results.push(tools::run(call, means).await?);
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
