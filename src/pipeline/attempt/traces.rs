//! Reading what an attempt did, in all of its tries.

use anyhow::Result;
use askama::Template;
use serde::de::IgnoredAny;

use super::Start;
use crate::{
    adapters::store::Store,
    pipeline::agent::{Entry, TraceText},
};

/// One conversation: a plain attempt, or one try.
#[derive(Template)]
#[template(path = "terminal/try.txt")]
pub struct Work {
    pub attempt: String,
    pub model: String,
    /// Empty once it has expired.
    pub trace: Vec<Entry>,
    pub patch: Vec<u8>,
}

impl Work {
    pub async fn all(store: &Store, id: &str) -> Result<Vec<Self>> {
        let mut all = vec![];
        for attempt in store.conversations(id).await? {
            let Some(row) = store.attempt::<Start, IgnoredAny>(&attempt).await? else { continue };
            let (trace, patch) = (store.trace(&attempt).await?, row.ended.unzip().1.unwrap_or_default());
            all.push(Self { attempt, model: row.start.version.model.id, trace, patch });
        }
        Ok(all)
    }

    fn text(&self) -> TraceText<'_> {
        TraceText { entries: &self.trace }
    }
}

/// For people to read, with a heading for each try.
pub async fn trace_text(store: &Store, id: &str) -> Result<String> {
    if store.tries(id).await?.is_empty() {
        return Ok(TraceText { entries: &store.trace(id).await? }.render()?);
    }
    Ok(Work::all(store, id).await?.iter().filter(|work| !work.trace.is_empty()).map(Work::to_string).collect())
}
