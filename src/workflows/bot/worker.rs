//! Runs jobs: holds each by a lease, retries it by a fixed rule, and stores what it did in one transaction.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use anyhow::{Result, anyhow};
use prometheus_client::metrics::{counter::Counter, family::Family};
use tokio::{
    sync::Semaphore,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};

use super::{
    Bot,
    done::{fix_span, given_up, store},
    job::Job,
};
use crate::{
    adapters::store::{Ending, Lease, Queue, Tenure, Transaction},
    base::Trouble,
};

const QUICK_JOBS_AT_ONCE: usize = 8;
/// For delayed jobs, and those that other processes queue.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// Nobody waits for an experiment by the second.
const TRIAL_POLL_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_DELAY: Duration = Duration::from_secs(3600);
/// After a failure its slot rests, so that a backlog does not hammer whatever is down.
const REST: Duration = Duration::from_secs(1);
/// How long a process that is stopping tries to hand its jobs back. Their leases end in any case.
const HANDING_BACK: Duration = Duration::from_secs(3);
/// In an upgrade, a newer process may queue a job that this one cannot read. Some hours of tries outlast that.
const MAX_UNREAD_TRIES: i64 = 16;

type ByOutcome = Family<[(&'static str, &'static str); 2], Counter>;

/// Each begins at zero, since Prometheus sees no increase in a series that has just appeared.
pub static TRIES: LazyLock<ByOutcome> = LazyLock::new(|| {
    let tries = ByOutcome::default();
    for (queue, outcome) in Queue::ALL.into_iter().flat_map(|queue| Tried::ALL.map(|outcome| (queue, outcome))) {
        tries.get_or_create_owned(&outcome.labels(queue));
    }
    tries
});

/// How one try of a job ended.
#[derive(Clone, Copy)]
pub(super) enum Tried {
    Done,
    Retried,
    Failed,
    HandedBack,
    Lost,
}

impl Tried {
    const ALL: [Self; 5] = [Self::Done, Self::Retried, Self::Failed, Self::HandedBack, Self::Lost];

    fn labels(self, queue: Queue) -> [(&'static str, &'static str); 2] {
        let outcome = match self {
            Self::Done => "done",
            Self::Retried => "retried",
            Self::Failed => "failed",
            Self::HandedBack => "handed_back",
            Self::Lost => "lost",
        };
        [("queue", queue.name()), ("outcome", outcome)]
    }
}

/// One job in this process's hands.
pub(super) struct Shift {
    pub bot: Arc<Bot>,
    pub lease: Lease,
    stopping: CancellationToken,
}

impl Bot {
    /// Works until `stopping` is cancelled, and then until each job under way is done or handed back.
    pub async fn work(self, stopping: CancellationToken) {
        let bot = Arc::new(self);
        tracing::info!("ready for jobs");
        let queues = async {
            tokio::join!(
                bot.serve(Queue::Quick, QUICK_JOBS_AT_ONCE, &stopping),
                bot.serve(Queue::Slow, bot.settings().attempts_at_once.get(), &stopping),
                bot.serve(Queue::Trial, bot.settings().trials_at_once.get(), &stopping),
            )
        };
        tokio::select! {
            _ = queues => {}
            () = async { stopping.cancelled().await; sleep(bot.grace() + HANDING_BACK).await } => {}
            never = bot.schedule_reconciling() => match never {},
            never = bot.sweep_mirrors() => match never {},
        }
    }

    fn lease_time(&self) -> Duration {
        Duration::from_secs(self.settings().lease_seconds.get().into())
    }

    fn grace(&self) -> Duration {
        Duration::from_secs(self.settings().shutdown_seconds.into())
    }

    async fn serve(self: &Arc<Self>, queue: Queue, at_once: usize, stopping: &CancellationToken) {
        let (slots, mut new_jobs, mut running) =
            (Arc::new(Semaphore::new(at_once)), self.store.job_signal(), JoinSet::new());
        let interval = if queue == Queue::Trial { TRIAL_POLL_INTERVAL } else { POLL_INTERVAL };
        loop {
            while running.try_join_next().is_some() {}
            let slot = slots.clone().acquire_owned().await;
            if queue != Queue::Quick {
                stopping.run_until_cancelled(self.until_sandboxes_start()).await;
            }
            if stopping.is_cancelled() {
                break;
            }
            new_jobs.mark_unchanged();
            match self.store.claim(queue, self.lease_time()).await {
                Ok(Some(lease)) => {
                    let shift = Shift { bot: self.clone(), lease, stopping: stopping.clone() };
                    running.spawn(async move {
                        shift.run(queue).await;
                        drop(slot);
                    });
                }
                Ok(None) => drop(timeout(interval, new_jobs.changed()).await),
                Err(error) => {
                    tracing::error!("cannot take a job: {error:#}");
                    sleep(REST).await;
                }
            }
        }
        while running.join_next().await.is_some() {}
    }
}

impl Shift {
    async fn run(self, queue: Queue) {
        let job = (queue != Queue::Trial).then(|| serde_json::from_str::<Job>(&self.lease.payload));
        let span = job.iter().flatten().find_map(Job::fix).map_or_else(Span::none, fix_span);
        let work = async {
            match job {
                Some(Ok(job)) => self.run_job(job, queue).await,
                Some(Err(error)) => self.pass_over(error).await,
                None => self.run_trial().await,
            }
        };
        let tried = work.instrument(span.clone()).await;
        span.in_scope(|| match &tried {
            Ok(Tried::Lost) => tracing::warn!("the job has passed to another worker"),
            Err(error) => tracing::error!("a job's result was not stored, so it will run again: {error:#}"),
            Ok(_) => {}
        });
        let tried = tried.unwrap_or(Tried::Lost);
        TRIES.get_or_create(&tried.labels(queue)).inc();
        if matches!(tried, Tried::Retried | Tried::Failed) {
            self.stopping.run_until_cancelled(sleep(REST)).await;
        }
    }

    /// Does the work under the lease, unless the job has used up its tries without any being seen to end.
    pub async fn hold<T: Send + 'static>(
        &self,
        max_tries: i64,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Ending<T> {
        let Self { bot, lease, stopping } = self;
        if lease.tries > max_tries {
            return Ending::Finished(Err(anyhow!(Trouble::lasting(
                "the server was interrupted each time that it tried"
            ))));
        }
        Tenure::new(&bot.store, lease, bot.lease_time(), stopping).run(bot.grace(), work).await
    }

    async fn run_job(&self, job: Job, queue: Queue) -> Result<Tried> {
        let (bot, work) = (self.bot.clone(), job.clone());
        let work = async move {
            match bot.perform(work).await {
                Err(_) if queue == Queue::Slow && bot.is_to_blame().await => Ok(None),
                result => result.map(Some),
            }
        };
        let result = match self.hold(job.max_tries(), work).await {
            Ending::Finished(Ok(Some(done))) => Ok(done),
            Ending::Finished(Err(error)) => Err(error),
            Ending::Finished(Ok(None)) | Ending::Interrupted => return self.hand_back(Duration::ZERO).await,
            Ending::Lost => return Ok(Tried::Lost),
        };
        let mut transaction = self.bot.store.begin().await?;
        let (tried, done) = match result {
            Ok(done) => (if transaction.finish(&self.lease).await? { Tried::Done } else { Tried::Lost }, done),
            Err(error) => (self.fail(&mut transaction, &error, job.max_tries()).await?, given_up(&job, &error)?),
        };
        match tried {
            Tried::Lost => return Ok(tried),
            Tried::Done | Tried::Failed => store(&mut transaction, done).await?,
            Tried::Retried | Tried::HandedBack => {}
        }
        transaction.commit().await.map(|()| tried)
    }

    pub async fn pass_over(&self, error: serde_json::Error) -> Result<Tried> {
        let (mut transaction, error) = (self.bot.store.begin().await?, anyhow!(error).context("cannot read the job"));
        let tried = self.fail(&mut transaction, &error, MAX_UNREAD_TRIES).await?;
        transaction.commit().await.map(|()| tried)
    }

    pub async fn hand_back(&self, delay: Duration) -> Result<Tried> {
        let mut transaction = self.bot.store.begin().await?;
        let tried = if transaction.hand_back(&self.lease, delay).await? { Tried::HandedBack } else { Tried::Lost };
        transaction.commit().await.map(|()| tried)
    }

    async fn fail(&self, transaction: &mut Transaction, error: &anyhow::Error, max_tries: i64) -> Result<Tried> {
        let (lease, details) = (&self.lease, format!("{error:#}"));
        tracing::warn!("try {} of at most {max_tries} failed: {details}", lease.tries);
        let (still_held, tried) = match retry_delay(&Trouble::of(error), lease.tries, max_tries) {
            Some(delay) => (transaction.retry(lease, delay, &details).await?, Tried::Retried),
            None => (transaction.give_up(lease, &details).await?, Tried::Failed),
        };
        Ok(if still_held { tried } else { Tried::Lost })
    }
}

fn retry_delay(trouble: &Trouble, tries: i64, max_tries: i64) -> Option<Duration> {
    let doubling = Duration::from_secs(1 << (tries - 1).clamp(0, 20)).min(LONGEST_DELAY);
    trouble.retry_after.filter(|_| tries < max_tries).map(|asked| asked.max(doubling))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_double_obey_a_longer_request_and_end() {
        let delay = |trouble, tries| retry_delay(&trouble, tries, 4).map(|delay| delay.as_secs());
        assert_eq!([1, 2, 3, 4].map(|tries| delay(Trouble::passing(""), tries)), [Some(1), Some(2), Some(4), None]);
        assert_eq!(delay(Trouble::wait("", Duration::from_secs(90)), 1), Some(90));
        assert_eq!(delay(Trouble::lasting(""), 1), None);
    }
}
