//! A made-up past for the dashboard to show. Each Fix in it is a copy of one that really ran.

use anyhow::{Context, Result};
use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::{
    adapters::{
        github::RepositoryId,
        store::{
            AttemptRow, Store,
            changes::{Signal, SignalKind},
            ratings::Rating,
        },
    },
    base::{Usd, config::Settings, digest},
    pipeline::{
        agent::{AgentVersion, Stop},
        judge::ReviewStatus,
        verify::Grade,
    },
    workflows::{
        bot::{Ci, Fix, Halt, Passage, Stage},
        dataset::{Dataset, Entry, Grading, Member, Offer, Provenance, Resolution, Split, State},
        eval::{
            Action, AttemptFacts, Experiment, LedgerRow, Release,
            online::{Alarm, Measure},
        },
    },
};

const DAY: SignedDuration = SignedDuration::from_hours(24);
const DAYS: i32 = 182;
const DATASET: &str = "sample";
/// Only the latest have a diff and a trace.
const TRACED_FIXES: usize = 100;
const TASKS: usize = 60;
const REPOSITORIES: [&str; 3] = ["sample/api", "sample/billing", "sample/web"];
const PARTS: [&str; 8] = [
    "CSV export",
    "Search",
    "The retry timer",
    "Pagination",
    "The invoice total",
    "Sign-up",
    "The date picker",
    "Upload",
];
const FAULTS: [&str; 7] = [
    "drops the last row",
    "fails on an empty list",
    "ignores the time zone",
    "is off by one at a month's end",
    "breaks on non-ASCII names",
    "rounds the wrong way",
    "hangs when the input is missing",
];
/// Each version's name, how many days ago it was tried, and how good it is.
const VERSIONS: [(&str, i32, f64); 4] =
    [("first", 170, 0.45), ("tests-first", 110, 0.64), ("terse-prompt", 62, 0.46), ("reads-callers", 24, 0.76)];

pub struct Showcase<'a> {
    store: &'a Store,
    settings: &'a Settings,
    real: Fix,
    random: Rng,
}

impl<'a> Showcase<'a> {
    /// `real` is the id of a Fix that has a pull request.
    pub async fn fill(store: &'a Store, settings: &'a Settings, real: i64, fixes: usize) -> Result<()> {
        let mut showcase = Self { store, settings, real: store.fix(real).await?, random: Rng::with_seed(7) };
        showcase.fixes(fixes).await?;
        showcase.tasks().await?;
        showcase.versions().await
    }

    fn chance(&mut self, of: f64) -> bool {
        self.random.f64() < of
    }

    fn title(&mut self) -> String {
        format!("{} {}", PARTS[self.random.usize(..PARTS.len())], FAULTS[self.random.usize(..FAULTS.len())])
    }

    async fn fixes(&mut self, count: usize) -> Result<()> {
        let (mut transaction, start, mut attempts) = (self.store.begin().await?, ago(DAYS + 1), vec![]);
        for number in 0..count {
            let progress = number as f64 / count as f64;
            let fix = self.fix(number, start + (DAY * DAYS).mul_f64(progress), progress)?;
            let id = transaction.insert_fix(&fix.row()).await?.context("a sample Fix exists")?;
            transaction.update_fix(id, &fix.row()).await?;
            attempts.extend((number + TRACED_FIXES >= count).then(|| fix.latest_attempt()));
            let cost = Usd::from((0.2 + self.random.f64()) * (1.0 - progress / 3.0));
            let change = transaction.save_change(&fix.change(id, cost)).await?;
            transaction.mark_scanned(change, "").await?;
            let kinds = [
                (SignalKind::Revert, fix.stage == Stage::Reverted),
                (SignalKind::FollowUp, fix.stage == Stage::Merged && self.chance(0.16 - progress / 10.0)),
                (SignalKind::ThumbsUp, fix.stage == Stage::Merged && self.chance(0.1)),
                (SignalKind::ThumbsDown, fix.stage == Stage::Closed && self.chance(0.1)),
            ];
            for (kind, _) in kinds.into_iter().filter(|(_, happened)| *happened) {
                transaction.add_signal(change, &Signal::new(kind, fix.since, "", "This is sample data")).await?;
            }
        }
        transaction.commit().await?;
        self.copy_attempt(&attempts).await
    }

    async fn copy_attempt(&self, ids: &[String]) -> Result<()> {
        let (store, real) = (self.store, self.real.latest_attempt());
        let attempt: AttemptRow<Value, Value> = store.attempt(&real).await?.context("the real Fix has no attempt")?;
        let (outcome, patch) = attempt.ended.context("the real attempt has not ended")?;
        for id in ids {
            store.start_attempt(id, &attempt.start).await?;
            store.end_attempt(id, &outcome, &patch).await?;
        }
        let (trace, mut transaction) = (store.trace::<Value>(&real).await?, store.begin().await?);
        for id in ids {
            for (position, entry) in trace.iter().enumerate() {
                transaction.append_trace(id, position, entry).await?;
            }
        }
        transaction.commit().await
    }

    fn fix(&mut self, number: usize, at: Timestamp, progress: f64) -> Result<Fix> {
        let stage =
            match [0.26 - progress / 8.0, 0.38 - progress / 4.0, 0.05 - progress / 30.0].map(|of| self.chance(of)) {
                [true, ..] => Stage::Ended,
                [_, true, _] => Stage::Closed,
                [.., true] => Stage::Reverted,
                _ => Stage::Merged,
            };
        let (mut fix, since) = (self.real.clone(), at + DAY / 2);
        (fix.repository, fix.asked_at, fix.since, fix.stage) = (repository(self.random.usize(..)), at, since, stage);
        (fix.issue.number, fix.issue.title, fix.issue_is_open) = (2 * number as i64 + 101, self.title(), false);
        fix.issue.body = Some("This Fix is made up. Any diff and trace are those of the demo's first one.".into());
        fix.history =
            [(Stage::Attempting, at), (stage, since)].map(|(stage, at)| Passage { stage, at, by: None }).into();

        fix.key = format!("sample{number}");
        let attempt = fix.latest_attempt();
        let proposal = fix.proposal.as_mut().context("the real Fix has no pull request")?;
        let is_merged = matches!(stage, Stage::Merged | Stage::Reverted);
        (proposal.number, proposal.title, proposal.opened_at) = (fix.issue.number + 1, fix.issue.title.clone(), at);
        (proposal.merged_at, proposal.merged_onto) = (is_merged.then_some(since), None);
        proposal.green_at = (is_merged || self.chance(0.6)).then_some(at);
        proposal.ci.take_if(|ci| ci.result == Ci::Green && proposal.green_at.is_none());
        proposal.pushed.attempt = attempt;
        proposal.pushed.grade = if self.chance(0.15) { Grade::Unproven } else { Grade::Verified };
        if let Some(review) =
            proposal.pushed.review.as_mut().filter(|_| self.chance(if is_merged { 0.05 } else { 0.6 }))
        {
            review.status = ReviewStatus::Fail;
        }
        if stage == Stage::Ended {
            (fix.proposal, fix.halt) = (None, Some(Halt::Unanswered));
        }
        Ok(fix)
    }

    async fn tasks(&mut self) -> Result<()> {
        let dataset = Dataset::new(self.store, self.settings, DATASET)?;
        for number in 0..TASKS + 5 {
            let (id, date) = (task(number), ago(DAYS - 2 * number as i32));
            let proposal = Offer {
                id: id.clone(),
                repository: repository(number),
                statement: format!("# {}\n\nThis task is made up.", self.title()),
                base: String::new(),
                reference: String::new(),
                completes: None,
                known_bad: None,
                provenance: [Provenance::Merged, Provenance::Mined, Provenance::FollowUp, Provenance::Reverted]
                    [number % 4],
                date,
                related: id.clone(),
            };
            dataset.propose(proposal).await?;
            let mut entry: Entry = dataset.entry(&id).await?.context("a sample task is lost")?;
            let split = if number % 3 == 0 { Split::Holdout } else { Split::Development };
            let member = Member { id: id.clone(), hash: digest([&id]), split, created_at: Some(date), kin: vec![] };
            (entry.state, entry.member, entry.reason) = match number.checked_sub(TASKS) {
                None => (State::Admitted, Some(member), String::new()),
                Some(..2) => (State::Refused, None, "its tests pass on the base too".into()),
                Some(_) => (State::Waiting, None, String::new()),
            };
            entry.since = date;
            let mut transaction = self.store.begin().await?;
            transaction.update_dataset_entry(DATASET, &id, &entry).await?;
            transaction.commit().await?;
        }
        Ok(())
    }

    /// An experiment and a release for each, and an alarm and a rollback for the worst.
    async fn versions(&mut self) -> Result<()> {
        let (agent, mut log) = (AgentVersion::freeze(self.settings.load_agent()?), Vec::<Release>::new());
        let ease: Vec<_> = (0..TASKS).map(|_| self.random.f64() - 0.5).collect();
        for (name, days, skill) in VERSIONS {
            let agent =
                AgentVersion { name: name.into(), prompt: format!("{}\n{name}", agent.prompt), ..agent.clone() };
            let attempts = (0..TASKS).flat_map(|number| (1..=3).map(move |repeat| (number, repeat)));
            let rows: Vec<_> =
                attempts.map(|(number, repeat)| self.row(number, repeat, skill + 1.6 * ease[number])).collect();
            let experiment = Experiment {
                name: name.into(),
                dataset: DATASET.into(),
                repeats: 3,
                started_at: ago(days + 1),
                agent: Some(agent.clone()),
                ..Experiment::default()
            };
            experiment.record(self.store, &rows).await?;
            let (version, by, gated) =
                (agent.id(), "maintainer".into(), Some(crate::workflows::eval::Counts::of(&rows)));
            let release =
                Release { action: Action::Promote, version, agent, share: 1.0, at: ago(days), by, reason: None, gated };
            let Some(before) = log.last().filter(|_| skill < 0.5).map(|before| before.version.clone()) else {
                log.push(release);
                continue;
            };
            let (version, at, counts) = (release.version.clone(), ago(days - 7), [(19, 41), (44, 212)]);
            let alarm = Alarm { version, against: before, measure: Measure::Refused, counts, at };
            self.store.raise_alarm(&alarm.version, &alarm.measure.to_string(), &alarm).await?;
            log.push(Release { reason: Some("it is cheaper".into()), ..release.clone() });
            log.push(Release {
                action: Action::Rollback,
                at,
                reason: Some("its alarm".into()),
                gated: None,
                ..release
            });
        }
        for (number, release) in log.iter().enumerate() {
            self.store.append_release(number, release).await?;
        }
        self.ratings().await
    }

    fn row(&mut self, number: usize, repeat: u32, chance: f64) -> LedgerRow {
        let (outcome, reason) = match self.chance(chance) {
            true => (Resolution::Resolved, ""),
            false => (Resolution::Unresolved, "it misses a target test"),
        };
        let pushed = self.real.proposal.clone().unwrap_or_default().pushed;
        let attempt = AttemptFacts {
            id: pushed.attempt,
            agent_version: self.real.agent_version.clone(),
            environment: String::new(),
            stop: Stop::Finished,
            steps: self.random.usize(6..30),
            tokens: Default::default(),
            diff_lines: 8,
            verdict: pushed.grade,
            judge: String::new(),
            review: pushed.review,
            unsafe_actions: vec![],
            tampering: vec![],
            leakage: vec![],
            choice: None,
        };
        LedgerRow {
            task: task(number),
            repository: repository(number).name,
            repeat,
            grading: Grading { outcome, reason: reason.into(), ..Grading::default() },
            cost_usd: Some((0.2 + self.random.f64() / 2.0).into()),
            seconds: Some(self.random.f64().mul_add(200.0, 60.0)),
            attempt: Some(attempt),
            ..LedgerRow::default()
        }
    }

    async fn ratings(&mut self) -> Result<()> {
        let mut transaction = self.store.begin().await?;
        for number in 0..40 {
            let (attempt, judge_passes) = (format!("sample-{number}"), number % 2 == 0);
            let passes = judge_passes != self.chance(0.15);
            transaction.mark_sampled(&attempt, judge_passes).await?;
            transaction.put_rating(&Rating { attempt, rater: String::new(), passes, note: String::new() }).await?;
        }
        transaction.commit().await
    }
}

fn ago(days: i32) -> Timestamp {
    Timestamp::now() - DAY * days
}

/// Its id is none that the stand-in gives out.
fn repository(number: usize) -> RepositoryId {
    let number = number % REPOSITORIES.len();
    RepositoryId { id: 1_000_000 + number as i64, name: REPOSITORIES[number].into(), installation: 0 }
}

fn task(number: usize) -> String {
    format!("{}-{}", repository(number).name.replace('/', "__"), 101 + 14 * number)
}
