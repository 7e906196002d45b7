//! Without webhooks: one process asks GitHub what is new, and stores that as the deliveries that would have come.
//! This file says who polls, and which repositories. `look` reads one.

mod look;

use std::{collections::BTreeMap, convert::Infallible, time::Duration};

use anyhow::Result;
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use self::look::{Turns, Watched};
use super::{Bot, job::Job};
use crate::{
    adapters::{github::Listed, store::polling::OVERLAP},
    base::{Trouble, random_id, text},
};

/// Listing repositories counts against the rate limit, so it is done only once in so many rounds.
const LISTING_STRIDE: u64 = 4;
/// For a repository whose trouble only a person can cure.
const LONG_REST: Duration = Duration::from_secs(300);

/// By id.
type Repositories = BTreeMap<i64, Watched>;

impl Bot {
    /// Polls whenever this process has the lease. Should two ever overlap, what both find is stored once.
    pub(super) async fn poll(&self) -> Infallible {
        let (holder, lease) = (random_id(), Duration::from_secs(self.settings().lease_seconds.get().into()));
        let until = async |is_held: bool| {
            while self.store.hold_polling(&holder, lease).await.ok() != Some(is_held) {
                sleep(lease / 3).await;
            }
        };
        loop {
            until(true).await;
            tokio::select! {
                never = self.poll_in_rounds() => match never {},
                () = until(false) => {}
            }
        }
    }

    async fn poll_in_rounds(&self) -> Infallible {
        let pause = Duration::from_secs(self.settings().poll_seconds.get().into());
        tracing::info!("polling GitHub every {}", text::duration(pause.as_secs_f64()));
        let (mut repositories, mut turns, mut complaint, mut round) = (Repositories::new(), Turns::new(), None, 0);
        loop {
            if round % LISTING_STRIDE == 0 || repositories.is_empty() {
                complain(&mut complaint, "the App's repositories", &self.list(&mut repositories).await);
            }
            for watched in repositories.values_mut().filter(|watched| watched.rests_until <= Instant::now()) {
                let looked = self.look(watched, &mut turns).await;
                complain(&mut watched.complaint, &watched.listed.repository.name, &looked);
                if let Err(error) = looked {
                    watched.rests_until = Instant::now() + Trouble::of(&error).retry_after.unwrap_or(LONG_REST);
                }
            }
            round += 1;
            sleep(pause).await;
        }
    }

    /// An installation that cannot be read holds up no other, and nothing is taken for gone while one cannot.
    async fn list(&self, repositories: &mut Repositories) -> Result<()> {
        let (began, mut found, mut whole) = (Timestamp::now(), BTreeMap::new(), Ok(()));
        for installation in self.app.installations().await? {
            match self.app.repositories_of(&installation).await {
                Ok(listed) => {
                    found.extend(listed.into_iter().map(|one| (one.repository.id, (one, installation.created_at))))
                }
                Err(error) => whole = Err(error),
            }
        }
        let earliest: Vec<_> = found.iter().map(|(id, (_, installed_at))| (*id, *installed_at)).collect();
        let bookmarks = self.store.begin_polling(&earliest).await?;
        let gone: Vec<_> = bookmarks.keys().copied().filter(|id| !found.contains_key(id)).collect();
        let notice = |Listed { repository, .. }| self.store.enqueue(Job::Notice { repository, number: None }.now());
        for (id, (listed, _)) in found {
            match (repositories.get_mut(&id), bookmarks.get(&id)) {
                (Some(watched), _) if watched.listed != listed => {
                    notice(listed.clone()).await?;
                    (watched.listed, watched.rests_until) = (listed, Instant::now());
                }
                (None, Some(since)) => drop(repositories.insert(id, Watched::new(listed, *since))),
                _ => {}
            }
        }
        whole?;
        for watched in gone.iter().filter_map(|id| repositories.remove(id)) {
            notice(watched.listed).await?;
        }
        self.store.mark_listed(began - OVERLAP, &gone).await
    }
}

/// Once for each trouble, since a laptop can be offline for days.
fn complain(last: &mut Option<String>, subject: &str, result: &Result<()>) {
    let trouble = result.as_ref().err().map(ToString::to_string);
    match result {
        _ if trouble == *last => {}
        Ok(()) => tracing::info!("{subject} can be polled again"),
        Err(error) => tracing::warn!("{subject} cannot be polled for now: {error:#}"),
    }
    *last = trouble;
}
