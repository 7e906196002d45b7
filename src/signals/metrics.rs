use std::collections::HashSet;

use anyhow::Result;
use askama::Template;
use serde::Serialize;

use crate::store::{Signal, SignalKind, Store};

#[derive(Debug, PartialEq, Serialize, Template)]
#[template(path = "terminal/metrics.txt")]
pub struct Metrics {
    pub labeled: usize,
    pub pull_requests: usize,
    pub open: usize,
    pub merged: usize,
    /// Without being merged.
    pub closed: usize,
    pub reverted: usize,
    /// Merged, of those merged or closed. Absent until one has been.
    pub acceptance: Option<f64>,
}

impl Metrics {
    pub async fn load(store: &Store) -> Result<Self> {
        let signals = store.signals().await?;
        let (labeled, pull_requests) = store.fix_counts().await?;
        Ok(Self::count(labeled as usize, pull_requests as usize, &signals))
    }

    fn count(labeled: usize, pull_requests: usize, signals: &[(i64, Signal)]) -> Self {
        let with =
            |kind| signals.iter().filter(|(_, signal)| signal.kind == kind).map(|(fix, _)| fix).collect::<HashSet<_>>();
        let (merged, reverted) = (with(SignalKind::Merged), with(SignalKind::Revert).len());
        // One that was closed, reopened and then merged counts as merged.
        let (closed, merged) = (with(SignalKind::Closed).difference(&merged).count(), merged.len());
        let acceptance = (merged + closed > 0).then(|| merged as f64 / (merged + closed) as f64);
        Self { labeled, pull_requests, open: pull_requests - merged - closed, merged, closed, reverted, acceptance }
    }
}
