//! A Fix as a state machine: an event goes in, jobs and signals come out. No I/O.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    ci::Ci,
    job::{Job, Step},
};
use crate::{
    base::Trouble,
    github::{Issue, RepositoryId},
    judge::Review,
    store::{FixRow, Signal, SignalKind},
    verify::Grade,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fix {
    /// Names its attempt and marks its comment, so it is unique beyond this database.
    pub key: String,
    pub repository: RepositoryId,
    /// As it stood when it was labeled.
    pub issue: Issue,
    pub labeled_by: String,
    pub labeled_at: Timestamp,
    pub stage: Stage,
    pub proposal: Option<Proposal>,
    pub ci: Option<Ci>,
    pub review: Option<Review>,
    pub merge_commit: Option<String>,
    /// What kept the bot from going on.
    pub trouble: Option<Trouble>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Proposal {
    pub number: i64,
    pub url: String,
    pub title: String,
    pub base: String,
    pub head: String,
    pub opened_at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Attempting,
    Publishing,
    AwaitingCi,
    Judging,
    PostingReview,
    /// The rest is up to people.
    Open,
    /// Ended with no pull request.
    Failed,
    Merged,
    Closed,
    Reverted,
}

#[derive(Clone, Debug)]
pub enum Event {
    Attempted(Grade),
    Opened(Proposal),
    CiEnded(Ci),
    Judged(Review),
    ReviewPosted,
    GaveUp(Step, Trouble),
    Merged { commit: String },
    Closed,
    Reverted { commit: String, evidence: String },
}

#[derive(Debug, Default)]
pub struct Effects {
    pub jobs: Vec<Job>,
    pub signal: Option<Signal>,
}

impl Stage {
    /// The step that moves a Fix on from here.
    fn step(self) -> Option<Step> {
        match self {
            Self::Attempting => Some(Step::Attempt),
            Self::Publishing => Some(Step::Publish),
            Self::AwaitingCi => Some(Step::WatchCi(None)),
            Self::Judging => Some(Step::Judge),
            Self::PostingReview => Some(Step::PostReview),
            Self::Open | Self::Failed | Self::Merged | Self::Closed | Self::Reverted => None,
        }
    }

    pub fn is_active(self) -> bool {
        self == Self::Open || self.step().is_some()
    }

    fn awaits(self, step: &Step) -> bool {
        self.step().is_some_and(|own| std::mem::discriminant(&own) == std::mem::discriminant(step))
    }
}

impl Fix {
    pub fn new(key: String, repository: RepositoryId, issue: Issue, labeled_by: String, labeled_at: Timestamp) -> Self {
        let stage = Stage::Attempting;
        Self {
            key,
            repository,
            issue,
            labeled_by,
            labeled_at,
            stage,
            proposal: None,
            ci: None,
            review: None,
            merge_commit: None,
            trouble: None,
        }
    }

    /// False for a step that events have overtaken.
    pub fn needs(&self, step: &Step) -> bool {
        match step {
            Step::Report => true,
            Step::FollowPull => self.stage.is_active(),
            _ => self.stage.awaits(step),
        }
    }

    /// What to do on entering the present stage.
    pub fn jobs(&self, id: i64) -> Vec<Job> {
        let follow = (self.stage == Stage::AwaitingCi).then_some(Step::FollowPull);
        let report = (!matches!(self.stage, Stage::Publishing | Stage::PostingReview)).then_some(Step::Report);
        let steps = [report, self.stage.step(), follow].into_iter().flatten().map(|step| Job::Work { fix: id, step });
        // The revert's own push may have been seen before the merge was.
        steps
            .chain((self.stage == Stage::Merged).then(|| Job::FindReverts { repository: self.repository.clone() }))
            .collect()
    }

    /// An event that comes late or twice changes nothing.
    pub fn advance(&mut self, id: i64, event: Event) -> Effects {
        use Stage::*;
        let mut signal = None;
        let mut note = |kind, commit, evidence| signal = Some(Signal { kind, commit, evidence });
        let url = self.proposal.as_ref().map(|proposal| proposal.url.clone());
        self.stage = match (self.stage, event, url) {
            (Attempting, Event::Attempted(Grade::Rejected | Grade::Error), _) => Failed,
            (Attempting, Event::Attempted(_), _) => Publishing,
            (Publishing, Event::Opened(proposal), _) => {
                self.proposal = Some(proposal);
                AwaitingCi
            }
            (AwaitingCi, Event::CiEnded(ci), _) => {
                self.ci = Some(ci);
                Judging
            }
            (Judging, Event::Judged(review), _) => {
                self.review = Some(review);
                PostingReview
            }
            (Judging, Event::GaveUp(Step::Judge, trouble), _) => {
                self.review = Some(Review::unscored(trouble.message));
                PostingReview
            }
            (PostingReview, Event::ReviewPosted, _) => Open,
            (stage, Event::GaveUp(step, trouble), url) if stage.awaits(&step) => {
                self.trouble = Some(trouble);
                if url.is_some() { Open } else { Failed }
            }
            (stage, Event::Merged { commit }, Some(url)) if stage.is_active() || stage == Closed => {
                self.merge_commit = Some(commit.clone());
                note(SignalKind::Merged, commit, url);
                Merged
            }
            (stage, Event::Closed, Some(url)) if stage.is_active() => {
                note(SignalKind::Closed, String::new(), url);
                Closed
            }
            (Merged, Event::Reverted { commit, evidence }, _) => {
                note(SignalKind::Revert, commit, evidence);
                Reverted
            }
            _ => return Effects::default(),
        };
        Effects { jobs: self.jobs(id), signal }
    }

    pub fn row(&self) -> FixRow {
        FixRow {
            repository: self.repository.id,
            issue: self.issue.number,
            active: self.stage.is_active(),
            stage: self.stage.name(),
            pull: self.proposal.as_ref().map(|proposal| proposal.number),
            data: serde_json::to_string(self).expect("a Fix is plain data"),
        }
    }
}

impl Stage {
    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn any_event(random: &mut fastrand::Rng) -> Event {
        let text = || "x".to_owned();
        let proposal = Proposal {
            number: 2,
            url: text(),
            title: text(),
            base: text(),
            head: text(),
            opened_at: Timestamp::UNIX_EPOCH,
        };
        let step = random.choice([
            Step::Attempt,
            Step::Publish,
            Step::WatchCi(None),
            Step::Judge,
            Step::PostReview,
            Step::Report,
        ]);
        let events = [
            Event::Attempted(random.choice([Grade::Verified, Grade::Flagged, Grade::Rejected]).unwrap()),
            Event::Opened(proposal),
            Event::CiEnded(Ci::Green),
            Event::Judged(Review::unscored(text())),
            Event::ReviewPosted,
            Event::GaveUp(step.unwrap(), Trouble::lasting("x")),
            Event::Merged { commit: text() },
            Event::Closed,
            Event::Reverted { commit: text(), evidence: text() },
        ];
        random.choice(events).unwrap()
    }

    #[test]
    fn in_any_order_of_events_nothing_happens_twice_and_no_ending_is_silent() {
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let repository = RepositoryId { id: 1, name: "o/r".into(), installation: 1 };
            let issue = Issue { number: 1, title: "t".into(), body: None };
            let mut fix = Fix::new("k".into(), repository, issue, "maintainer".into(), Timestamp::UNIX_EPOCH);
            let (mut jobs, mut signals) = (vec![], vec![]);
            for _ in 0..60 {
                let (before, effects) = (fix.stage, fix.advance(1, any_event(&mut random)));
                let report = Job::Work { fix: 1, step: Step::Report };
                assert!(
                    fix.stage == before || fix.stage.step().is_some() || effects.jobs.contains(&report),
                    "seed {seed}"
                );
                assert!(before.is_active() || !fix.stage.is_active(), "seed {seed}");
                for job in effects.jobs.into_iter().filter(|job| *job != report) {
                    assert!(!jobs.contains(&job), "seed {seed}");
                    jobs.push(job);
                }
                if let Some(signal) = effects.signal {
                    assert!(fix.proposal.is_some() && !signals.contains(&signal.kind), "seed {seed}");
                    signals.push(signal.kind);
                }
            }
        }
    }
}
