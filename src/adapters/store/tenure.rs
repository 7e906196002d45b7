//! Working under a lease. All that a job's task commits is fenced by it, wherever in the program that happens, so a
//! worker that was paused past its lease writes nothing late.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use sqlx::{Any, any::AnyArguments, query::Query};
use tokio::time::sleep;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::Instrument;

use super::{Lease, Store, Transaction};

/// A process that is paused in mid-transaction would otherwise keep its locks, the day's budget among them, from all.
pub(super) const BEGIN_ON_POSTGRES: &str = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '5s'";
const LOST: &str = "the job has passed to another worker";

tokio::task_local! {
    static CURRENT: Tenure;
}

#[derive(Clone)]
pub struct Tenure {
    store: Store,
    lease: Lease,
    length: Duration,
    stopping: CancellationToken,
    parked: CancellationToken,
}

pub enum Ending<T> {
    Finished(Result<T>),
    /// Another worker has the job.
    Lost,
    /// This process is stopping, and the job is for another to go on with.
    Interrupted,
}

impl Tenure {
    pub fn new(store: &Store, lease: &Lease, length: Duration, stopping: &CancellationToken) -> Self {
        let (store, lease, stopping) = (store.clone(), lease.clone(), stopping.clone());
        Self { store, lease, length, stopping, parked: CancellationToken::new() }
    }

    /// Renews the lease while `work` runs. Once the process is stopping, `work` has `grace` left.
    pub async fn run<T: Send + 'static>(
        self,
        grace: Duration,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Ending<T> {
        // In a task of its own, a panic is just another failure.
        let mut work = AbortOnDropHandle::new(tokio::spawn(CURRENT.scope(self.clone(), work).in_current_span()));
        let ending = tokio::select! {
            result = &mut work => return Ending::Finished(result.unwrap_or_else(|panic| Err(panic.into()))),
            () = self.keep() => Ending::Lost,
            () = self.parked.cancelled() => Ending::Interrupted,
            () = async { self.stopping.cancelled().await; sleep(grace).await } => Ending::Interrupted,
        };
        // The work must be over before its job is handed back.
        work.abort();
        match work.await {
            Ok(result) => Ending::Finished(result),
            Err(_) => ending,
        }
    }

    /// Returns only when the lease has passed to another worker.
    async fn keep(&self) {
        loop {
            sleep(self.length / 3).await;
            if let Ok(false) = self.store.renew(&self.lease, self.length).await {
                return;
            }
        }
    }

    /// For an effect outside the database, which cannot be fenced: succeeds when most of a lease lies ahead.
    pub async fn confirm() -> Result<()> {
        let Ok(Self { store, lease, length, .. }) = CURRENT.try_with(Self::clone) else { return Ok(()) };
        let asked = Instant::now();
        ensure!(store.renew(&lease, length).await?, LOST);
        ensure!(asked.elapsed() < length / 2, "the lease was confirmed too slowly to be relied on");
        Ok(())
    }

    pub fn is_stopping() -> bool {
        CURRENT.try_with(|tenure| tenure.stopping.is_cancelled()).unwrap_or(false)
    }

    /// Ends the job's work here, where all of it is stored.
    pub async fn park<T>() -> T {
        CURRENT.with(|tenure| tenure.parked.cancel());
        std::future::pending().await
    }
}

impl Transaction {
    /// The job's row stays locked until the commit, so nobody can claim it in between.
    pub(super) async fn fence(&mut self) -> Result<()> {
        if let Ok(lease) = CURRENT.try_with(|tenure| tenure.lease.clone()) {
            ensure!(self.holds(&lease).await?, LOST);
        }
        Ok(())
    }
}

impl Store {
    /// One statement, fenced like any transaction. Returns how many rows it changed.
    pub(super) async fn write(&self, statement: Query<'_, Any, AnyArguments>) -> Result<u64> {
        let mut transaction = self.begin().await?;
        let changed = statement.execute(&mut *transaction.sql).await?.rows_affected();
        transaction.commit().await.map(|()| changed)
    }
}
