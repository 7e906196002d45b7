//! Where each candidate of a dataset stands.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Candidate, Provenance, Split, split::Likeness};

/// ```text
/// Waiting ─▶ Admitted ◀─▶ Quarantined        any ─▶ Retired
///    └─────▶ Refused
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Waiting,
    Admitted,
    Refused,
    Quarantined,
    Retired,
}

crate::base::display_as_serialized!(State);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub id: String,
    /// `owner/name`
    pub repository: String,
    pub state: State,
    pub reason: String,
    /// When it came to this state.
    pub since: Timestamp,
    pub provenance: Provenance,
    /// Present once it has been admitted.
    pub member: Option<Member>,
    /// The hash of what was proposed.
    pub(super) candidate: String,
    pub(super) likeness: Likeness,
}

/// A task as a version lists it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    pub id: String,
    /// Of the task's content.
    pub hash: String,
    pub split: Split,
    pub created_at: Option<Timestamp>,
    /// The related tasks that were admitted before it.
    pub kin: Vec<String>,
}

impl Entry {
    pub(super) fn waiting(candidate: &Candidate) -> Self {
        Self {
            id: candidate.draft.id.clone(),
            repository: candidate.draft.repository.clone(),
            state: State::Waiting,
            reason: String::new(),
            since: Timestamp::now(),
            provenance: candidate.draft.provenance,
            member: None,
            candidate: candidate.hash(),
            likeness: Likeness::default(),
        }
    }

    pub(super) fn now(self, state: State, reason: &str) -> Self {
        let since = if state == self.state { self.since } else { Timestamp::now() };
        Self { state, reason: reason.into(), since, ..self }
    }

    /// Whether it still stands for this very task.
    pub(super) fn holds(&self, member: &Member) -> bool {
        self.state != State::Retired && self.member.as_ref().is_some_and(|own| own.hash == member.hash)
    }
}
