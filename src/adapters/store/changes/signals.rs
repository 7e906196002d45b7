//! What people did next.

use anyhow::Result;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    adapters::store::{Store, Transaction, storable},
    base::named,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SignalKind {
    /// As we wrote it.
    Merged,
    MergedWithEdits,
    Closed,
    Superseded,
    /// Its issue was.
    Reopened,
    ThumbsUp,
    ThumbsDown,
    Revert,
    PartialRevert,
    Reland,
    FollowUp,
}

crate::base::display_as_serialized!(SignalKind);

/// How a change did not hold.
#[derive(Clone, Copy, PartialEq)]
pub enum Setback {
    Undone,
    Mended,
    Reopened,
}

impl SignalKind {
    pub fn setback(self) -> Option<Setback> {
        match self {
            Self::Revert | Self::PartialRevert => Some(Setback::Undone),
            Self::FollowUp => Some(Setback::Mended),
            Self::Reopened => Some(Setback::Reopened),
            Self::Merged
            | Self::MergedWithEdits
            | Self::Closed
            | Self::Superseded
            | Self::ThumbsUp
            | Self::ThumbsDown
            | Self::Reland => None,
        }
    }
}

/// Two signals on a change are the same if their kind, commit and actor are.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Signal {
    pub kind: SignalKind,
    /// Empty where no commit is involved.
    pub commit: String,
    /// Whose doing it was, where that tells two signals apart, as with thumbs. Otherwise empty.
    pub actor: String,
    pub at: Timestamp,
    pub evidence: String,
    /// How much of our patch survived people's edits, from 0 to 1.
    pub share: Option<f64>,
}

impl Signal {
    pub fn new(kind: SignalKind, at: Timestamp, commit: impl Into<String>, evidence: impl Into<String>) -> Self {
        Self { kind, commit: commit.into(), actor: String::new(), at, evidence: evidence.into(), share: None }
    }
}

impl Transaction {
    /// Safe to repeat. Returns whether the signal is new.
    pub async fn add_signal(&mut self, change: i64, signal: &Signal) -> Result<bool> {
        let at = signal.at.as_millisecond();
        let insert = sqlx::query(
            "INSERT INTO change_signals (change, kind, commit_id, actor, happened_at, evidence, share)
            VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING",
        );
        let insert =
            insert.bind(change).bind(signal.kind.to_string()).bind(&signal.commit).bind(&signal.actor).bind(at);
        let insert = insert.bind(storable(&signal.evidence)).bind(signal.share);
        let is_new = insert.execute(&mut *self.sql).await?.rows_affected() > 0;
        let earliest = match signal.kind.setback() {
            Some(Setback::Undone) if is_new => {
                "UPDATE changes SET reverted_at = $2 WHERE id = $1 AND (reverted_at IS NULL OR reverted_at > $2)"
            }
            Some(Setback::Mended) if is_new => {
                "UPDATE changes SET followed_up_at = $2 WHERE id = $1 AND (followed_up_at IS NULL OR followed_up_at > $2)"
            }
            _ => return Ok(is_new),
        };
        sqlx::query(earliest).bind(change).bind(at).execute(&mut *self.sql).await?;
        Ok(true)
    }

    pub async fn remove_thumbs(&mut self, change: i64, actor: &str) -> Result<()> {
        let sql =
            "DELETE FROM change_signals WHERE change = $1 AND actor = $2 AND kind IN ('thumbs_up', 'thumbs_down')";
        Ok(sqlx::query(sql).bind(change).bind(actor).execute(&mut *self.sql).await.map(drop)?)
    }
}

impl Store {
    /// Oldest first.
    pub async fn signals_of(&self, change: i64) -> Result<Vec<Signal>> {
        let rows = sqlx::query_as(
            "SELECT kind, commit_id, actor, happened_at, evidence, share FROM change_signals WHERE change = $1
            ORDER BY happened_at, id",
        );
        let signal = |(kind, commit, actor, at, evidence, share)| {
            Ok(Signal { kind: named(kind)?, commit, actor, at: Timestamp::from_millisecond(at)?, evidence, share })
        };
        rows.bind(change).fetch_all(&self.reader).await?.into_iter().map(signal).collect()
    }
}
