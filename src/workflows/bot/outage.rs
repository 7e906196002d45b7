//! When this process can start no sandbox, that is no fault of the jobs that it takes. It leaves them to others, or for
//! later, and does not use up their tries.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use super::Bot;

/// After this, jobs fail as from any other fault, so that people hear of it.
const PATIENCE: Duration = Duration::from_secs(3600);
const LOOK_AGAIN: Duration = Duration::from_secs(3);

/// Since when, if there is one.
#[derive(Default)]
pub struct Outage(Mutex<Option<Instant>>);

impl Outage {
    fn since(&self) -> std::sync::MutexGuard<'_, Option<Instant>> {
        self.0.lock().expect("no holder panics")
    }

    fn is_excused(&self) -> bool {
        self.since().is_some_and(|since| since.elapsed() < PATIENCE)
    }
}

impl Bot {
    /// Tries an empty sandbox.
    pub(super) async fn is_to_blame(&self) -> bool {
        let (started, mut since) = (self.pipeline.host.backend.start(None).await, self.outage.since());
        match (started, *since) {
            (Ok(_), _) => since.take().into_iter().for_each(|_| tracing::info!("sandboxes start again")),
            (Err(error), None) => {
                tracing::error!("no sandbox starts, so this process takes no attempts for now: {error:#}");
                *since = Some(Instant::now());
            }
            (Err(_), Some(_)) => {}
        }
        drop(since);
        self.outage.is_excused()
    }

    pub(super) async fn until_sandboxes_start(&self) {
        while self.outage.is_excused() && self.is_to_blame().await {
            tokio::time::sleep(LOOK_AGAIN).await;
        }
    }
}
