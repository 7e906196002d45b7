//! Where a Fix goes when a step ends, or when GitHub shows something new.

use jiff::{SignedDuration, Timestamp};

use super::{Attempted, Cause, Effect, Event, Fix, Halt, Passage, Progress, Round, Stage, Yield};
use crate::{
    adapters::{
        github::{PullStanding, PullState, Standing},
        store::changes::{Signal, SignalKind},
    },
    base::{Trouble, config::Hold},
    pipeline::{
        judge::{Review, ReviewStatus},
        verify::Grade,
    },
    workflows::bot::ci::{Ci, CiReport},
};

pub(super) const MAX_ROUNDS: usize = 20;
const MAX_HISTORY: usize = 200;
const MAX_CONFLICT_ROUNDS: usize = 3;
/// For an answer, an approval or a budget.
const PATIENCE: SignedDuration = SignedDuration::from_hours(14 * 24);

impl Fix {
    pub fn begin(&mut self) -> Vec<Effect> {
        self.take_up_wishes(Cause::Start);
        self.note_passage(self.asked_at, Some(self.asked_by.clone()));
        vec![Effect::Report, Effect::Step]
    }

    /// An event that comes late or twice changes nothing.
    pub fn advance(&mut self, event: Event, now: Timestamp) -> Vec<Effect> {
        let (epoch, was_shown) = (self.epoch, (self.awaits_budget.clone(), self.is_cancelled()));
        let by = if let Event::Heard(heard) = &event { Some(heard.wish.by.clone()) } else { None };
        let mut effects = vec![];
        match event {
            Event::Stepped(of, progress) if of == epoch => self.step_ended(progress, now),
            Event::Observed { epoch: of, repository, standing, checks } => {
                self.repository = repository;
                effects.extend(self.follow_pull(&standing, of == epoch, now).map(Effect::Record));
                self.follow_issue(&standing, now);
                if let Some(pull) = standing.pull.filter(|_| of == self.epoch) {
                    self.follow_branch(&pull, checks);
                }
            }
            Event::Heard(heard) => effects.extend(self.hear(heard)),
            Event::Relabeled if self.stage == Stage::Open && self.halt.is_some() => {
                self.has_label = true;
                self.retry();
            }
            Event::Relabeled => self.has_label = true,
            Event::Uninstalled if self.stage.is_active() => {
                self.halt = Some(Halt::Uninstalled);
                self.enter(Stage::Ended);
            }
            Event::Reported(comment) => self.status_comment = Some(comment),
            Event::Landed { onto, at } => {
                self.proposal
                    .iter_mut()
                    .for_each(|proposal| (proposal.merged_onto, proposal.merged_at) = (Some(onto.clone()), Some(at)));
            }
            Event::Reverted if self.stage == Stage::Merged => self.enter(Stage::Reverted),
            Event::Stepped(..) | Event::Uninstalled | Event::Reverted => {}
        }

        if self.epoch != epoch {
            self.note_passage(now, by);
            effects.extend(match self.stage {
                // What happened on GitHub while the bot was busy has not been acted on.
                Stage::Open => Some(Effect::Sync),
                stage if stage.is_active() => Some(Effect::Step),
                _ => self.has_attempted().then_some(Effect::Follow),
            });
            let has_result = self.stage.is_at_rest() && self.stage != Stage::Asking && self.has_attempted();
            effects.extend(has_result.then_some(Effect::Score));
        }
        let is_brief = matches!(self.stage, Stage::Judging | Stage::Publishing | Stage::Readying | Stage::Concluding);
        if self.epoch != epoch && !is_brief || was_shown != (self.awaits_budget.clone(), self.is_cancelled()) {
            effects.insert(0, Effect::Report);
        }
        effects
    }

    fn note_passage(&mut self, at: Timestamp, by: Option<String>) {
        self.since = at;
        self.history.push(Passage { stage: self.stage, at, by });
        self.history.drain(..self.history.len().saturating_sub(MAX_HISTORY));
    }

    pub(super) fn enter(&mut self, stage: Stage) {
        (self.stage, self.epoch, self.awaits_budget) = (stage, self.epoch + 1, None);
    }

    fn step_ended(&mut self, progress: Progress, now: Timestamp) {
        match progress {
            Progress::Deferred(budget) if now.duration_since(self.since) > PATIENCE => {
                self.stop_short(Halt::Trouble(Trouble::lasting(format!("{budget} stayed too low for two weeks"))));
            }
            Progress::Deferred(budget) => self.awaits_budget = Some(budget),
            Progress::Attempted(attempted) => self.attempted(attempted),
            Progress::Judged(review) => {
                self.first_review.get_or_insert(review.status);
                let goes_back = review.status == ReviewStatus::Fail && self.count(Cause::Judge) == 0;
                self.candidate.iter_mut().for_each(|candidate| candidate.review = Some(review.clone()));
                if goes_back && self.wishes.is_empty() { self.start_round(Cause::Judge) } else { self.move_on() }
            }
            Progress::Published(proposal) => {
                (self.proposal, self.candidate, self.is_asked) = (Some(*proposal), None, false);
                (self.answers, self.unmet) = (vec![], vec![]);
                self.move_on();
            }
            Progress::Overtaken(head) => {
                self.head_moved(head);
                (self.candidate, self.answers) = (None, vec![]);
                self.wishes.splice(..0, self.unmet.drain(..).filter(|_| self.halt.is_none()));
                self.move_on();
            }
            Progress::CiEnded(report, pull) => self.ci_ended(report, &pull, now),
            Progress::Readied => {
                self.proposal
                    .iter_mut()
                    .for_each(|proposal| (proposal.readied, proposal.tried_ready, proposal.ci) = (true, true, None));
                self.move_on();
            }
            Progress::Concluded { readied } => {
                self.proposal.iter_mut().for_each(|proposal| proposal.readied = readied);
                (self.answers, self.is_asked) = (vec![], false);
                if self.wishes.is_empty() { self.enter(Stage::Open) } else { self.move_on() }
            }
            Progress::Halted(halt) => self.stop_short(halt),
            // A patch that is already proven is worth more to people than a review of it.
            Progress::Failed(trouble) if self.stage == Stage::Judging => {
                self.step_ended(Progress::Judged(Review::unscored(trouble.message)), now);
            }
            Progress::Failed(_) if self.stage == Stage::Attempting && self.is_for(Cause::Judge) => self.move_on(),
            Progress::Failed(trouble) => self.stop_short(Halt::Trouble(trouble)),
        }
    }

    fn attempted(&mut self, Attempted { agent_version, mut reading, answers, result }: Attempted) {
        if !self.has_attempted() {
            self.agent_version = agent_version;
        }
        reading.outsiders.append(&mut self.reading.outsiders);
        self.reading = reading;
        self.answers.retain(|(thread, _)| answers.iter().all(|(again, _)| again != thread));
        self.answers.extend(answers);
        let has_more_to_do = self.candidate.is_some() || !self.wishes.is_empty();
        match result {
            // An agent that stands by its patch leaves the review as it is.
            Yield::Patch(same) if self.candidate.as_ref().is_some_and(|candidate| candidate.hash == same.hash) => {
                self.move_on()
            }
            Yield::Patch(candidate) => {
                self.candidate = Some(*candidate);
                self.move_on();
            }
            Yield::Unchanged if self.wishes.is_empty() => {
                self.unmet.clear();
                self.stop_short(Halt::NoChange(self.latest_attempt()));
            }
            // What people asked for was not done, so the patch from before they asked will not do either.
            Yield::Nothing if self.candidate.is_some() && self.wishes.is_empty() && !self.is_for(Cause::Judge) => {
                self.stop_short(Halt::NoPatch(self.latest_attempt()));
            }
            _ if has_more_to_do => self.move_on(),
            Yield::Question => self.enter(Stage::Asking),
            Yield::Nothing | Yield::Unchanged => self.stop_short(Halt::NoPatch(self.latest_attempt())),
        }
    }

    /// To whatever is most pressing.
    pub(super) fn move_on(&mut self) {
        let must_hold = match self.reading.hold {
            Hold::Outsiders => !self.reading.outsiders.is_empty(),
            always_or_never => always_or_never == Hold::Always,
        };
        match (&self.candidate, &self.proposal) {
            _ if !self.wishes.is_empty() => self.take_up_wishes(Cause::People),
            (Some(candidate), _) if candidate.review.is_none() => self.enter(Stage::Judging),
            (Some(_), _) => self.enter(if must_hold { Stage::Held } else { Stage::Publishing }),
            (None, Some(proposal)) if proposal.ci.is_none() && !self.is_cancelled() => self.enter(Stage::AwaitingCi),
            (None, Some(_)) => self.enter(Stage::Concluding),
            (None, None) => self.enter(Stage::Ended),
        }
    }

    pub(super) fn take_up_wishes(&mut self, cause: Cause) {
        (self.halt, self.is_asked, self.counted_from) = (None, true, self.rounds.len());
        self.start_round(cause);
    }

    fn start_round(&mut self, cause: Cause) {
        if self.rounds.len() == MAX_ROUNDS {
            return self.stop_short(Halt::TooManyRounds);
        }
        self.unmet.extend_from_slice(&self.wishes);
        self.rounds.push(Round { cause, wishes: std::mem::take(&mut self.wishes) });
        self.enter(Stage::Attempting);
    }

    fn count(&self, cause: Cause) -> usize {
        self.rounds[self.counted_from..].iter().filter(|round| round.cause == cause).count()
    }

    pub(super) fn stop_short(&mut self, halt: Halt) {
        self.unmet.append(&mut self.wishes);
        if !matches!(halt, Halt::NoChange(_)) {
            // They speak of changes that will not be pushed.
            self.answers.iter_mut().for_each(|(_, words)| words.clear());
        }
        (self.halt, self.candidate) = (Some(halt), None);
        match self.stage {
            Stage::Concluding => self.enter(Stage::Open),
            Stage::AwaitingCi | Stage::Readying => self.enter(Stage::Concluding),
            _ => self.move_on(),
        }
    }

    /// A step that may be opening a pull request, or posting on one, is left to end: it must not be lost track of.
    pub(super) fn cancel(&mut self, halt: Halt) {
        match self.stage {
            Stage::Publishing | Stage::Concluding | Stage::Open => (self.halt, self.wishes) = (Some(halt), vec![]),
            stage if stage.is_active() => self.stop_short(halt),
            _ => {}
        }
    }

    fn ci_ended(&mut self, report: CiReport, pull: &PullStanding, now: Timestamp) {
        let (repairs, updates) = (self.count(Cause::RedCi), self.count(Cause::Conflict));
        let Some(proposal) = &mut self.proposal else { return };
        let is_ours_to_ready = !proposal.tried_ready && !proposal.readied && proposal.head == proposal.commit;
        let may_leave_draft = pull.is_draft && is_ours_to_ready && proposal.pushed.grade != Grade::Flagged;
        proposal.green_at = proposal.green_at.or((report.result == Ci::Green).then_some(now));
        let waits_for_ready = may_leave_draft && report.may_be_waiting_for_ready();
        let cause = match (&report.result, &self.halt) {
            (Ci::Conflicted, None | Some(Halt::NoChange(_))) if updates < MAX_CONFLICT_ROUNDS => Some(Cause::Conflict),
            // A failure on a person's commit is theirs to look at.
            (Ci::Red { failed, .. }, None) if !failed.is_empty() && proposal.head == proposal.commit => {
                (repairs < self.reading.ci_repairs).then_some(Cause::RedCi)
            }
            _ => None,
        };
        proposal.ci = Some(report);
        match cause {
            Some(_) if !self.may_push(pull) => self.stop_short(Halt::Approved),
            Some(cause) => {
                self.halt = None;
                self.start_round(cause);
            }
            None => self.enter(if waits_for_ready { Stage::Readying } else { Stage::Concluding }),
        }
    }

    pub fn may_push(&self, pull: &PullStanding) -> bool {
        !pull.is_queued && (self.is_asked || !pull.is_approved)
    }

    fn follow_pull(&mut self, standing: &Standing, is_current: bool, now: Timestamp) -> Option<Signal> {
        let (proposal, pull) = self.proposal.as_mut().zip(standing.pull.as_ref())?;
        let evidence = proposal.url.clone();
        match &pull.state {
            PullState::Merged(commit) if proposal.merge_commit.is_none() => {
                (proposal.merge_commit, proposal.head) = (Some(commit.clone()), pull.head.clone());
                proposal.merged_at = Some(now);
                self.enter(Stage::Merged);
                None
            }
            PullState::Closed if self.stage.is_active() => {
                (self.candidate, self.wishes) = (None, vec![]);
                self.enter(Stage::Closed);
                Some(Signal::new(SignalKind::Closed, now, "", evidence))
            }
            PullState::Open if self.stage == Stage::Closed && is_current => {
                self.halt.take_if(|halt| matches!(halt, Halt::PullEnded));
                self.move_on();
                None
            }
            _ => None,
        }
    }

    fn follow_issue(&mut self, Standing { issue, .. }: &Standing, now: Timestamp) {
        let was_open = std::mem::replace(&mut self.issue_is_open, issue.is_open);
        let had_label = std::mem::replace(&mut self.has_label, issue.has_label);
        match self.stage {
            _ if was_open && !issue.is_open => self.cancel(Halt::IssueClosed),
            _ if had_label && !issue.has_label => self.cancel(Halt::Unlabeled),
            Stage::Asking | Stage::Held if now.duration_since(self.since) > PATIENCE => {
                self.stop_short(Halt::Unanswered)
            }
            _ => {}
        }
    }

    /// A person's push, a new conflict or a check that ran again all call for another look at CI.
    fn follow_branch(&mut self, pull: &PullStanding, checks: Option<String>) {
        let (Stage::Open | Stage::AwaitingCi, Some(proposal)) = (self.stage, &self.proposal) else { return };
        let is_outdated = proposal.ci.as_ref().is_some_and(|ci| {
            let conflicted = ci.result == Ci::Conflicted;
            pull.conflicts.is_some_and(|conflicts| conflicts != conflicted)
                || checks.is_some_and(|checks| checks != ci.fingerprint)
        });
        if is_outdated || pull.head != proposal.head {
            self.head_moved(pull.head.clone());
            if !self.is_cancelled() {
                self.enter(Stage::AwaitingCi);
            }
        }
    }

    fn head_moved(&mut self, head: String) {
        if let Some(proposal) = &mut self.proposal {
            (proposal.is_shared, proposal.head, proposal.ci) =
                (proposal.is_shared || head != proposal.commit, head, None);
        }
    }
}
