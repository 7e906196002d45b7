//! Where a Fix goes when people speak to it.

use super::{Cause, Effect, Fix, Halt, Heard, Reply, Stage, Wish};
use crate::workflows::bot::command::Command;

impl Fix {
    pub(super) fn hear(&mut self, Heard { id, is_summary, on, command, wish }: Heard) -> Option<Effect> {
        // A review and its comments share an id, and start one revision unless that would lose the review's text.
        let own_id = if is_summary { -id } else { id };
        if self.heard.contains(&own_id) {
            return None;
        }
        self.heard.extend([id, own_id]);
        let reply = match command {
            None if self.stage == Stage::Asking => self.grant(wish),
            None => None,
            Some(Command::Reply(reply)) => Some(reply),
            Some(Command::Mine | Command::Lessons(_)) => None,
            Some(_) if !self.stage.is_active() => Some(Reply::Idle),
            Some(Command::Stop) => {
                self.cancel(Halt::Stopped(wish.by));
                None
            }
            Some(Command::Approve(hash)) => self.approve(&hash),
            Some(Command::Retry(text) | Command::Start(text)) if text.is_empty() => self.retry(),
            Some(Command::Retry(text) | Command::Start(text) | Command::Revise(text)) => {
                self.grant(Wish { text, ..wish })
            }
        };
        reply.map(|reply| Effect::Reply { to: id, on, reply })
    }

    /// At once, unless a step is under way whose result the wish should build on.
    fn grant(&mut self, wish: Wish) -> Option<Reply> {
        self.wishes.push(wish);
        if matches!(self.stage, Stage::Asking | Stage::Held | Stage::AwaitingCi | Stage::Open) {
            self.move_on();
        }
        None
    }

    fn approve(&mut self, hash: &str) -> Option<Reply> {
        match self.candidate.as_ref().filter(|_| self.stage == Stage::Held) {
            None => return Some(Reply::NothingHeld),
            Some(held) if held.hash != hash => return Some(Reply::WrongHash(held.hash.clone())),
            Some(_) => self.is_asked = true,
        }
        self.enter(Stage::Publishing);
        None
    }

    /// Drops what is waiting, and does again what people last asked for.
    pub(super) fn retry(&mut self) -> Option<Reply> {
        if !matches!(self.stage, Stage::Asking | Stage::Held | Stage::Open) {
            return Some(Reply::Busy);
        }
        (self.candidate, self.answers, self.wishes) = (None, vec![], std::mem::take(&mut self.unmet));
        match &mut self.proposal {
            None => self.take_up_wishes(Cause::Start),
            Some(proposal) => {
                (proposal.ci, proposal.tried_ready) = (None, false);
                (self.halt, self.is_asked, self.counted_from) = (None, true, self.rounds.len());
                self.move_on();
            }
        }
        None
    }
}
