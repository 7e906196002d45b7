//! What follows from an attempt's history. Pure. The loop holds no other state, so it can restart from its trace.

use std::collections::{HashSet, VecDeque};

use super::{Entry, Stop, tools::Tool, trace::Notice};
use crate::{
    adapters::model::{Counted, Message, StopReason, ToolCall, ToolResult, Turn, Usage},
    base::{
        Image, Usd,
        config::{Limits, Price},
        digest, text,
    },
    pipeline::verify::Grade,
};

const MAX_CUT_OFF_IN_A_ROW: usize = 3;
/// Steps in a row whose calls and results have all been seen before: so many bring a notice, and twice as many the end.
const STALE_STEPS: usize = 2;
/// The agent is warned when its budget holds about so many more steps.
const LAST_STEPS: usize = 3;
/// The rest of the window is for the notes, and for a guess at the size that was too low.
const FULL_SHARE: f64 = 0.7;
const BYTES_A_TOKEN: usize = 3;
const RECENT_CALLS: usize = 12;

/// What an attempt may use.
pub struct Allowance {
    /// Its `usd` is what the tightest budget leaves.
    pub limits: Limits,
    pub price: Price,
    /// The model's context, in tokens.
    pub window: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Next {
    #[default]
    Ask,
    Run(Vec<ToolCall>),
    Tell(Notice),
    HandOver,
    Stop(Stop),
}

#[derive(Default)]
pub struct Progress {
    pub entries: usize,
    pub conversation: Conversation,
    pub steps: usize,
    pub cost: Usd,
    pub usage: Usage,
    /// The agent's own time, without verdicts or downtime.
    pub seconds: f64,
    /// The verdicts that were handed back.
    pub feedback: Vec<Grade>,
    /// What the agent said when it last handed in its work, unless it has worked on since.
    pub explanation: String,
    pub checkpoint: Option<String>,
    pub calls_since_checkpoint: Vec<ToolCall>,
    /// What the agent wrote for its next conversation.
    pub notes: String,
    pub last_feedback: String,
    pub recent_calls: VecDeque<String>,
    opening: Vec<Message>,
    may_ask: bool,
    last_message: String,
    next: Next,
    last_cost: Usd,
    cut_off_in_a_row: usize,
    /// The size of a request that the model refused, which says more of its window than any setting.
    refused_tokens: Option<usize>,
}

/// It is only ever added to, apart from its last results, until the model has read them.
#[derive(Default)]
pub struct Conversation {
    pub messages: Vec<Message>,
    pub counted: Counted,
    /// As last reported, with a guess for what came since.
    pub tokens: usize,
    steps: usize,
    is_full: bool,
    told: Vec<Notice>,
    seen: HashSet<String>,
    last_step: String,
    stale_steps: usize,
}

impl Progress {
    pub fn new(images: &[Image], may_ask: bool) -> Self {
        let opening = (!images.is_empty()).then(|| Message::Images(images.into())).into_iter().collect();
        Self { opening, may_ask, ..Self::default() }
    }

    pub fn next(&self, allowance: &Allowance) -> Next {
        match &self.next {
            Next::Ask if self.steps >= allowance.limits.steps => Next::Stop(Stop::StepLimit),
            Next::Ask | Next::Run(_) if self.seconds >= allowance.limits.minutes * 60.0 => Next::Stop(Stop::TimeLimit),
            Next::Ask if self.conversation.is_full => Next::HandOver,
            Next::Ask => self.notice(allowance).map_or(Next::Ask, Next::Tell),
            next => next.clone(),
        }
    }

    /// Each is said once, and only where there is a tool result to carry it.
    fn notice(&self, Allowance { limits, price, window }: &Allowance) -> Option<Notice> {
        let Conversation { messages, tokens, steps, told, stale_steps, .. } = &self.conversation;
        // A call is made only if the budget covers it with nothing read from a cache.
        let needed = *tokens as f64 * price.cache_write()
            + 2_000.0 * price.output
            + LAST_STEPS as f64 * self.last_cost.micros as f64;
        let is_low = self.steps + LAST_STEPS >= limits.steps
            || self.seconds >= limits.minutes * 60.0 * 0.85
            || needed >= (limits.usd - self.cost).micros as f64;
        let window = self.refused_tokens.map_or(*window, |refused| refused.min(*window));
        let due = [
            (Notice::Repeating, *stale_steps >= STALE_STEPS),
            (Notice::BudgetLow, is_low),
            (Notice::ContextLow, !is_low && *steps > 1 && *tokens as f64 > window as f64 * FULL_SHARE),
        ];
        let unsaid = due.into_iter().find(|(notice, is_due)| *is_due && !told.contains(notice));
        unsaid.map(|(notice, _)| notice).filter(|_| matches!(messages.last(), Some(Message::Results(_))))
    }

    /// Whether a fresh conversation would be any shorter.
    pub fn can_hand_over(&self) -> bool {
        self.conversation.steps > 0
    }

    /// What the model has been told and has not answered.
    pub fn unread(&self) -> Option<String> {
        match self.conversation.messages.last()? {
            Message::User(text) => Some(text.clone()),
            Message::Results(results) => {
                Some(results.iter().map(|result| &result.text[..]).collect::<Vec<_>>().join("\n"))
            }
            _ => None,
        }
    }

    pub fn absorb(&mut self, entry: Entry) {
        self.entries += 1;
        match entry {
            Entry::Task { text } => {
                self.opening.push(Message::User(text));
                self.conversation = Conversation::of(self.opening.clone());
            }
            Entry::ImagesDropped => {
                self.opening.retain(|message| !matches!(message, Message::Images(_)));
                self.conversation = Conversation::of(self.opening.clone());
            }
            Entry::Turn { turn, cost_usd, seconds } => {
                self.steps += 1;
                (self.cost, self.last_cost) = (self.cost + cost_usd, cost_usd);
                self.seconds += seconds;
                self.usage = self.usage.plus(turn.usage.unwrap_or_default());
                self.next = self.after_turn(turn);
            }
            Entry::Results { results, seconds } => {
                self.seconds += seconds;
                self.next = self.after_results(results);
            }
            Entry::Exited { explanation, seconds, .. } => {
                (self.explanation, self.seconds) = (explanation, self.seconds + seconds);
            }
            Entry::Checkpoint { patch } => {
                self.checkpoint = Some(patch);
                self.calls_since_checkpoint.clear();
            }
            Entry::Feedback { verdict, text } => {
                self.feedback.push(verdict);
                self.conversation.tell(&text);
                (self.last_feedback, self.next) = (text, Next::Ask);
            }
            Entry::Notice { notice, text } => {
                self.conversation.told.push(notice);
                self.conversation.tell(&text);
            }
            Entry::Handover { text, was_refused } => {
                self.refused_tokens = was_refused.then_some(self.conversation.tokens).or(self.refused_tokens);
                // Reading again what was read before is now no repeat, but a loop that was under way still is.
                let Conversation { last_step, stale_steps, .. } = std::mem::take(&mut self.conversation);
                let seen = [last_step.clone()].into();
                self.conversation =
                    Conversation { last_step, seen, stale_steps, ..Conversation::of(self.opening.clone()) };
                self.conversation.tell(&text);
            }
        }
    }

    fn after_turn(&mut self, turn: Turn) -> Next {
        self.cut_off_in_a_row = if turn.stop == StopReason::CutOff { self.cut_off_in_a_row + 1 } else { 0 };
        let gives_notes = self.conversation.told.contains(&Notice::ContextLow) && !self.conversation.is_full;
        if gives_notes {
            self.conversation.is_full = true;
            // A model that calls tools instead has written no notes, so the last ones still hold.
            self.notes = if turn.calls.is_empty() {
                turn.text.clone()
            } else {
                format!("{}\n{}", self.notes, turn.text).trim().into()
            };
        }
        let next = match turn.stop {
            StopReason::ToolUse => {
                self.explanation.clear();
                Next::Run(turn.calls)
            }
            StopReason::Pause => Next::Ask,
            StopReason::EndTurn if gives_notes => Next::Ask,
            StopReason::EndTurn => self.hand_in(turn.text),
            StopReason::CutOff if self.cut_off_in_a_row < MAX_CUT_OFF_IN_A_ROW => {
                // Half a tool call can be neither run nor answered, so the turn stays out of the conversation.
                self.conversation.push(Message::User(include_str!("../../../templates/agent/cut-off.md").into()));
                return Next::Ask;
            }
            StopReason::CutOff => Next::Stop(Stop::CutOff),
            StopReason::ContextFull if self.can_hand_over() => {
                (self.conversation.is_full, self.refused_tokens) = (true, Some(self.conversation.tokens));
                return Next::Ask;
            }
            StopReason::ContextFull => Next::Stop(Stop::ContextFull),
            StopReason::Refusal => Next::Stop(Stop::Refusal),
            StopReason::Unknown(reason) => Next::Stop(Stop::UnknownReason(reason)),
        };
        let conversation = &mut self.conversation;
        conversation.steps += 1;
        conversation.push(Message::Assistant(turn.raw));
        if let Some(usage) = turn.usage {
            conversation.counted = Counted { messages: conversation.messages.len(), tokens: usage.total() };
            conversation.tokens = usage.total() as usize;
        }
        next
    }

    fn hand_in(&mut self, message: String) -> Next {
        (self.explanation, self.last_message) = (message.clone(), message);
        Next::Stop(Stop::Finished)
    }

    fn after_results(&mut self, results: Vec<ToolResult>) -> Next {
        let calls = if let Next::Run(calls) = std::mem::take(&mut self.next) { calls } else { vec![] };
        let pairs = || calls.iter().zip(&results);
        let ending = pairs().find_map(|(call, result)| Tool::parse(call).ok()?.ending(result, self.may_ask));
        let step = digest(pairs().flat_map(|(call, result)| [&call.name, &call.arguments, &result.text]));
        let conversation = &mut self.conversation;
        conversation.last_step.clone_from(&step);
        conversation.stale_steps = if conversation.seen.insert(step) { 0 } else { conversation.stale_steps + 1 };
        conversation.push(Message::Results(results));

        self.recent_calls
            .extend(calls.iter().map(|call| text::headline(&format!("{} {}", call.name, call.arguments), 120)));
        self.recent_calls.drain(..self.recent_calls.len().saturating_sub(RECENT_CALLS));
        self.calls_since_checkpoint.extend(calls);
        match ending {
            Some((Stop::Finished, message)) => self.hand_in(message.unwrap_or_else(|| self.last_message.clone())),
            Some((stop, _)) => Next::Stop(stop),
            None if self.conversation.stale_steps >= 2 * STALE_STEPS => Next::Stop(Stop::Looping),
            None => Next::Ask,
        }
    }
}

impl Conversation {
    fn of(opening: Vec<Message>) -> Self {
        let mut conversation = Self::default();
        opening.into_iter().for_each(|message| conversation.push(message));
        conversation
    }

    fn push(&mut self, message: Message) {
        self.tokens =
            self.tokens.saturating_add(serde_json::to_vec(&message).map_or(0, |json| json.len() / BYTES_A_TOKEN));
        self.messages.push(message);
    }

    /// Inside the unread message if there is one, since some servers refuse two in a row from our side.
    fn tell(&mut self, text: &str) {
        let unread = match self.messages.last_mut() {
            Some(Message::Results(results)) => results.last_mut().map(|result| &mut result.text),
            Some(Message::User(earlier)) => Some(earlier),
            _ => None,
        };
        let Some(unread) = unread else { return self.push(Message::User(text.into())) };
        unread.extend(["\n\n", text]);
        self.tokens = self.tokens.saturating_add(text.len() / BYTES_A_TOKEN);
    }
}
