//! An experiment's ledger, read a page at a time so that its length costs no memory.

use anyhow::{Context, Result};

use crate::{
    adapters::store::Store,
    base::{digest, text},
    workflows::eval::{Counts, Experiment, LedgerRow},
};

/// LangSmith looks up no more examples than this at once.
pub(super) const PAGE_ROWS: u32 = 100;

pub struct Ledger<'a> {
    pub store: &'a Store,
    pub experiment: Experiment,
    pub counts: Counts,
    /// How many rows have an attempt of our own, and so a patch and a trace.
    pub attempts: usize,
    /// Of the experiment and all its rows.
    pub(super) digest: String,
}

pub struct Pages<'a> {
    store: &'a Store,
    experiment: String,
    after: (String, u32),
}

impl<'a> Ledger<'a> {
    pub async fn open(store: &'a Store, name: &str) -> Result<Self> {
        let unknown =
            || format!("there is no experiment `{}`; check the name and AGENT_FIX_DATA", text::headline(name, 200));
        let experiment: Experiment = store.experiment(name).await?.with_context(unknown)?;
        let so_far = digest([serde_json::to_vec(&experiment)?]);
        let mut ledger = Self { store, experiment, counts: Counts::default(), attempts: 0, digest: so_far };
        let mut pages = ledger.pages();
        while let Some(rows) = pages.read().await? {
            let (all, page) = (&mut ledger.counts, Counts::of(&rows));
            all.scheduled += page.scheduled;
            all.submitted += page.submitted;
            all.graded += page.graded;
            all.resolved += page.resolved;
            ledger.attempts += rows.iter().filter(|row| row.attempt.is_some()).count();
            ledger.digest = digest([&ledger.digest, &serde_json::to_string(&rows)?]);
        }
        Ok(ledger)
    }

    /// By task, then by repeat.
    pub fn pages(&self) -> Pages<'a> {
        Pages { store: self.store, experiment: self.experiment.name.clone(), after: (String::new(), 0) }
    }
}

impl Pages<'_> {
    pub async fn read(&mut self) -> Result<Option<Vec<LedgerRow>>> {
        let (task, repeat) = &self.after;
        let rows: Vec<LedgerRow> = self.store.ledger_after(&self.experiment, task, *repeat, PAGE_ROWS).await?;
        let Some(last) = rows.last() else { return Ok(None) };
        self.after = (last.task.clone(), last.repeat);
        Ok(Some(rows))
    }
}
