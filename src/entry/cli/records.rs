//! Commands that read the database.

use std::fmt;

use anyhow::{Context, Result, ensure};

use super::output::{self, Output, Status};
use crate::{
    adapters::store::Store,
    base::text,
    pipeline::{agent::Entry, attempt::trace_text},
};

pub async fn deliveries(store: &Store, limit: u32, output: Output) -> Result<Status> {
    let deliveries = store.deliveries(Some(limit).filter(|limit| *limit > 0)).await?;
    let table = fmt::from_fn(|out| {
        if deliveries.is_empty() {
            return write!(out, "No deliveries are stored.");
        }
        write!(out, "{:36}  {:20}  {:16}  STATE", "ID", "RECEIVED", "EVENT")?;
        deliveries.iter().try_for_each(|row| {
            let error = row.error.as_ref().map(|error| format!(": {}", text::headline(error, 200))).unwrap_or_default();
            write!(out, "\n{:36}  {:.0}  {:16}  {}{error}", row.id, row.received_at, row.event, row.state)
        })
    });
    output.show(&deliveries, &table, Status::Good)
}

pub async fn payload(store: &Store, id: &str) -> Result<Status> {
    let payload = store.delivery_payload(id).await?;
    let payload = payload.with_context(|| format!("there is no delivery `{id}`; `agent-fix deliveries` lists them"))?;
    output::write(|out| out.write_all(&payload)).map(|()| Status::Good)
}

pub async fn trace(store: &Store, attempt: &str, output: Output) -> Result<Status> {
    let entries: Vec<Entry> = store.whole_trace(attempt).await?;
    ensure!(!entries.is_empty() || !store.has_attempt(attempt).await?, "its trace has expired, or has not begun");
    ensure!(!entries.is_empty(), "there is no attempt `{attempt}`; check the id and AGENT_FIX_DATA");
    output.show(&entries, &trace_text(store, attempt).await?.trim(), Status::Good)
}
