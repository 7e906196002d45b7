//! A person's say over a candidate. They can have it tried again, but only validation admits it.

use anyhow::Result;

use super::{Dataset, Entry, State, Task};

impl Entry {
    pub fn can_be_accepted(&self) -> bool {
        self.member.is_none() && matches!(self.state, State::Waiting | State::Refused)
    }
}

impl Dataset {
    /// As it was proposed.
    pub async fn draft(&self, id: &str) -> Result<Task> {
        Ok(self.candidate(id).await?.draft)
    }

    /// Has it wait for validation. Returns whether there is such a candidate.
    pub async fn accept(&self, id: &str, by: &str) -> Result<bool> {
        self.shift(id, Entry::can_be_accepted, State::Waiting, &format!("{by} accepted it")).await
    }
}
