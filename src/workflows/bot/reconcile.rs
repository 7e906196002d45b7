//! Webhooks come twice, late, out of order or never. So they only say when to look, and the bot also looks by itself.

use std::{convert::Infallible, time::Duration};

use anyhow::Result;
use jiff::Timestamp;

use super::{
    Bot, Done, ci,
    fix::{Event, Fix, Proposal, Stage},
    job::{self, Job},
};
use crate::adapters::{
    github::{PullState, RepositoryId, webhook},
    store::{NewJob, polling::OVERLAP},
};

/// A Fix that has rested for a day is compared only every so many times.
const RESTING_STRIDE: i64 = 6;

impl Bot {
    /// All the looking that the bot does unasked.
    pub(super) async fn schedule_reconciling(&self) -> Infallible {
        tokio::select! {
            never = self.reconcile_periodically() => never,
            never = self.poll() => never,
        }
    }

    /// At start, and then once in each period however many processes there are.
    async fn reconcile_periodically(&self) -> Infallible {
        let mut job = Job::Reconcile.now();
        loop {
            if let Err(error) = self.store.enqueue(job).await {
                tracing::error!("cannot schedule the reconcile: {error:#}");
            }
            tokio::time::sleep(Duration::from_secs(self.settings().reconcile_seconds.get().into())).await;
            job = NewJob {
                once_key: Some(crate::adapters::store::keys::reconcile(self.period())),
                ..Job::Reconcile.now()
            };
        }
    }

    fn period(&self) -> i64 {
        Timestamp::now().as_second() / i64::from(self.settings().reconcile_seconds.get())
    }

    pub(super) async fn reconcile(&self) -> Result<Done> {
        // The bookmark stays where it was, so the next time makes up for this one.
        if let Err(error) = self.fetch_missed_deliveries().await {
            tracing::warn!("missed deliveries could not be fetched: {error:#}");
        }
        self.expire_old_records().await;
        let is_due = |(id, fix): &(i64, Fix)| {
            !fix.has_rested_long(Timestamp::now()) || (self.period() + id) % RESTING_STRIDE == 0
        };
        let fixes = self.store.active_fixes(None).await?.into_iter().filter(is_due);
        Ok(Done {
            jobs: fixes.map(|(id, fix)| Job::sync(id, &fix, &fix.repository).now()).collect(),
            ..Done::default()
        })
    }

    async fn fetch_missed_deliveries(&self) -> Result<()> {
        if !self.store.has_webhooks().await? {
            return Ok(());
        }
        let since = (self.store.deliveries_read_until().await? - OVERLAP).max(self.store.polled_until().await?);
        let logged = self.app.deliveries_since(since).await?;
        for delivery in logged.iter().filter(|delivery| webhook::is_wanted(&delivery.event, delivery.action.as_deref()))
        {
            if !self.store.has_delivery(&delivery.guid).await?
                && let Some(payload) = self.app.payload_of(delivery).await?
            {
                self.intake
                    .store(job::delivery(&delivery.guid, &delivery.event, payload.into(), &self.settings().label)?)
                    .await?;
            }
        }
        match logged.last() {
            Some(newest) => self.store.mark_deliveries_read(newest.delivered_at).await,
            None => Ok(()),
        }
    }

    pub(super) async fn notice(&self, repository: &RepositoryId, number: Option<i64>) -> Result<Done> {
        let fixes: Vec<(i64, Fix)> = match number {
            Some(number) => self.store.fix_of(repository.id, number).await?.into_iter().collect(),
            None => self.store.active_fixes(Some(repository.id)).await?,
        };
        let syncs = fixes.iter().map(|(id, fix)| Job::sync(*id, fix, repository));
        let follows = fixes.iter().filter(|(_, fix)| number.is_some() && !fix.stage.is_active() && fix.has_attempted());
        let follows = follows.map(|(id, _)| Job::Follow { fix: *id });
        let scan = number.is_none().then(|| Job::Scan { repository: repository.clone() });
        Ok(Done { jobs: syncs.chain(follows).chain(scan).map(|job| job.now()).collect(), ..Done::default() })
    }

    pub(super) async fn sync(&self, id: i64, repository: RepositoryId, looks_left: u8) -> Result<Done> {
        let fix = Fix { repository, ..self.store.fix(id).await? };
        if !fix.stage.is_active() && fix.stage != Stage::Closed {
            return Ok(Done::default());
        }
        let (github, mut standing) = (self.app.repository(&fix.repository), self.standing(&fix).await?);
        // A reopened pull request is taken up again only while its issue has no other Fix.
        let has_successor =
            self.store.fix_of::<Fix>(fix.repository.id, fix.issue.number).await?.is_some_and(|(other, _)| other != id);
        standing.pull.take_if(|pull| has_successor && fix.stage == Stage::Closed && pull.state == PullState::Open);

        let resting = standing.pull.as_ref().filter(|pull| fix.stage == Stage::Open && pull.state == PullState::Open);
        let checks = match resting.filter(|_| fix.proposal.as_ref().is_some_and(Proposal::awaits_another_run)) {
            Some(pull) => Some(ci::fingerprint(&github.checks(&pull.head).await?)),
            None => None,
        };
        let again = (looks_left > 0 && resting.is_some_and(|pull| pull.conflicts.is_none())).then(|| {
            let job = Job::Sync {
                fix: id,
                repository: fix.repository.clone(),
                issue: fix.issue.number,
                looks_left: looks_left - 1,
            };
            job.after(Duration::from_secs(32 >> (2 * looks_left - 2).min(5)))
        });
        // The issue was closed over the bot's open pull request, perhaps by a person's fix.
        let is_overtaken = fix.issue_is_open && !standing.issue.is_open && fix.proposal.is_some();
        let follow = is_overtaken.then(|| Job::Follow { fix: id }.now());
        let observed = Event::Observed { epoch: fix.epoch, repository: github.current().await?, standing, checks };
        Ok(Done { jobs: again.into_iter().chain(follow).collect(), ..Done::event(id, observed) })
    }
}
