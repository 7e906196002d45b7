//! What people did with a pull request, and the rates that follow from it.

pub mod metrics;
mod record;
mod scan;
mod survival;

pub use metrics::Metrics;
pub use record::{USUAL_BACKFILL, backfill, scan_changes, watched_since};
pub use scan::{Found, Landed, Pull, scan};
pub use survival::{Survival, survival};

use jiff::SignedDuration;

use crate::adapters::store::changes::{Change, Signal};

/// How long a fix counts as a follow-up, and how long a change must stand to have held.
pub const WINDOW_DAYS: u16 = 30;
pub const WINDOW: SignedDuration = days(WINDOW_DAYS);

pub const fn days(days: u16) -> SignedDuration {
    SignedDuration::from_hours(24 * days as i64)
}

impl Landed {
    /// A stored change, if it was merged.
    pub fn of(change: &Change) -> Option<Self> {
        let pull = |number| Pull {
            repository: change.repository_name.clone(),
            number,
            title: change.title.clone(),
            head: change.head_commit.clone().unwrap_or_default(),
        };
        Some(Self {
            commit: change.merge_commit.clone()?,
            base: change.base_commit.clone(),
            pull: change.pull.map(pull),
        })
    }
}

impl From<Found> for Signal {
    fn from(found: Found) -> Self {
        Self::new(found.kind, found.at, found.commit, found.evidence)
    }
}
