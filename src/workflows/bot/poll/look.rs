//! One look at one repository.

use std::{collections::HashMap, time::Duration};

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};
use tokio::time::{Instant, Interval, MissedTickBehavior};

use crate::{
    adapters::{
        github::{Happening, Listed, Repository, RepositoryId, Tags, Update},
        store::{NewJob, polling::OVERLAP},
    },
    base::Trouble,
    workflows::bot::{
        Bot,
        command::Command,
        fix::{Fix, Reply, Stage},
        job::{self, Job},
    },
};

/// GitHub allows 900 reads a minute, unchanged ones included, and the jobs need some.
const CALL_SPACING: Duration = Duration::from_millis(125);
/// The bookmark is written no more often.
const BOOKMARK_STEP: SignedDuration = SignedDuration::from_mins(1);
/// What was updated longer ago than this is taken to be all there at the first reading.
const SETTLED: SignedDuration = SignedDuration::from_mins(2);

/// Only `since` is stored. Losing the rest costs a second reading of the last few minutes.
pub struct Watched {
    pub listed: Listed,
    pub rests_until: Instant,
    pub complaint: Option<String>,
    since: Timestamp,
    /// When the last look began that went through.
    looked_at: Option<Timestamp>,
    tags: Tags,
    /// By commit.
    check_tags: HashMap<String, Tags>,
    /// Each with how many more times it is to be read.
    updates: Vec<(Update, u8)>,
}

impl Watched {
    pub fn new(listed: Listed, since: Timestamp) -> Self {
        let (tags, check_tags, updates) = Default::default();
        Self { listed, rests_until: Instant::now(), complaint: None, since, looked_at: None, tags, check_tags, updates }
    }

    /// A fresh update is read twice, since more can happen within the second that names it.
    fn take_in(&mut self, updates: Vec<Update>, now: Timestamp) {
        let known: HashMap<_, _> = self.updates.drain(..).collect();
        let readings = |update: &Update| if now.duration_since(update.updated_at) < SETTLED { 2 } else { 1 };
        let counted = |update| (update, known.get(&update).copied().unwrap_or(readings(&update)));
        self.updates = updates.into_iter().rev().map(counted).collect();
    }
}

/// Spaces the poller's calls.
pub struct Turns(Interval);

impl Turns {
    pub fn new() -> Self {
        let mut interval = tokio::time::interval(CALL_SPACING);
        interval.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self(interval)
    }

    async fn take(&mut self, calls: usize, github: &Repository<'_>) -> Result<()> {
        let short = Trouble::passing("what is left of GitHub's rate limit is kept for the work in hand");
        ensure!(!github.is_short_of_calls().await?, short);
        for _ in 0..calls {
            self.0.tick().await;
        }
        Ok(())
    }
}

impl Bot {
    pub(super) async fn look(&self, watched: &mut Watched, turns: &mut Turns) -> Result<()> {
        let (repository, began) = (watched.listed.repository.clone(), Timestamp::now());
        let github = self.app.repository(&repository);
        turns.take(1, &github).await?;
        if let Some(updates) = github.updates(watched.since, &mut watched.tags).await? {
            watched.take_in(updates, began);
        }
        // One issue that cannot be read holds up no other, but the bookmark waits for it.
        let mut whole = Ok(());
        for (update, readings) in watched.updates.iter_mut().filter(|(_, readings)| *readings > 0) {
            turns.take(1, &github).await?;
            match self.read_topic(&repository, update.number, watched.since).await {
                Ok(()) => *readings -= 1,
                Err(error) => whole = Err(error),
            }
        }
        self.look_at_commits(watched, turns).await?;
        whole?;

        // It trails by one look: an issue that jumped to the first page while later ones were read is found by the next.
        let since = watched.looked_at.replace(began).map(|looked_at| looked_at - OVERLAP);
        if let Some(since) = since.filter(|since| since.duration_since(watched.since) >= BOOKMARK_STEP) {
            self.store.mark_polled(repository.id, since).await?;
            watched.since = since;
        }
        Ok(())
    }

    async fn read_topic(&self, repository: &RepositoryId, number: i64, since: Timestamp) -> Result<()> {
        for happening in self.app.repository(repository).activity(number, since).await? {
            if self.store.has_delivery(&happening.id).await? {
                continue;
            }
            let payload = serde_json::to_vec(&happening.payload)?.into();
            let mut delivery = job::delivery(&happening.id, happening.kind, payload, &self.settings().label)?;
            if let Some(job) = delivery.job.as_mut().filter(|_| !happening.has_its_text) {
                self.refuse_if_it_starts(job, &happening).await?;
            }
            self.intake.store(delivery).await?;
        }
        // Whatever else changed, the Fix asks GitHub how things stand.
        if self.store.fix_of::<Fix>(repository.id, number).await?.is_some() {
            self.store.enqueue(Job::Notice { repository: repository.clone(), number: Some(number) }.now()).await?;
        }
        Ok(())
    }

    /// No Fix may begin on a text that whoever asked for it may not have seen.
    async fn refuse_if_it_starts(&self, job: &mut NewJob, happening: &Happening) -> Result<()> {
        let starts = |text: &str| matches!(Command::parse(text), Some(Command::Start(_) | Command::Retry(_)));
        let (repository, on, by, to) = match serde_json::from_str(&job.payload)? {
            Job::Admit { repository, issue, sender } => (repository, issue.number, sender, happening.at.as_second()),
            Job::Hear { repository, remark } if starts(&remark.text) => {
                (repository, remark.on.number, remark.by, remark.id)
            }
            _ => return Ok(()),
        };
        let can_write = self.app.repository(&repository).can_write(&by).await?;
        let (to, reply) = if can_write { (Some(to), Reply::Edited) } else { (None, Reply::Declined) };
        *job = Job::Reply { repository, on, to, reply }.now();
        Ok(())
    }

    /// Neither a push to the default branch nor a check that runs again shows among the issues.
    async fn look_at_commits(&self, watched: &mut Watched, turns: &mut Turns) -> Result<()> {
        let Listed { repository, default_branch } = &watched.listed;
        if !self.store.has_changes(repository.id).await? {
            return Ok(());
        }
        let github = self.app.repository(repository);
        let notice = |number| self.store.enqueue(Job::Notice { repository: repository.clone(), number }.now());
        turns.take(1, &github).await?;
        if github.branch_has_moved(default_branch, &mut watched.tags).await? {
            notice(None).await?;
        }

        let fixes = self.store.active_fixes::<Fix>(Some(repository.id)).await?;
        let is_recent = |fix: &Fix| fix.stage == Stage::Open && !fix.has_rested_long(Timestamp::now());
        let proposals = fixes.into_iter().filter(|(_, fix)| is_recent(fix)).filter_map(|(_, fix)| fix.proposal);
        let proposals: Vec<_> = proposals.filter(|proposal| proposal.awaits_another_run()).collect();
        watched.check_tags.retain(|commit, _| proposals.iter().any(|proposal| proposal.head == *commit));
        for proposal in proposals {
            turns.take(3, &github).await?;
            let tags = watched.check_tags.entry(proposal.head.clone()).or_default();
            if github.checks_have_changed(&proposal.head, tags).await? {
                notice(Some(proposal.number)).await?;
            }
        }
        Ok(())
    }
}
