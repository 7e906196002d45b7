//! The list of experiments.

use std::collections::{HashMap, hash_map::Entry};

use askama::Template;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Paging, sources::Sources};
use crate::{
    entry::web::{
        routes::{Page, Visit},
        show::{Moment, link, number, percent},
        site::Answer,
    },
    workflows::{dataset::Resolution, eval::Experiment},
};

/// Experiments, newest first, counted over the tasks that the viewer can read.
#[derive(Serialize, JsonSchema, Template)]
#[template(path = "web/experiments.html")]
pub struct Experiments {
    experiments: Vec<ListedExperiment>,
    #[serde(flatten)]
    paging: Paging,
    /// Of all pages.
    #[serde(skip)]
    names: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Query {
    page: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
struct ListedExperiment {
    name: String,
    /// Absent when the attempts were not our own.
    agent: Option<String>,
    /// Empty for outcomes that were imported.
    dataset: String,
    started_at: Moment,
    scheduled: i64,
    resolved: i64,
}

impl Page for Experiments {
    const PATH: &str = "/experiments";
    const SECTION: &str = "/experiments";
    type Query = Query;

    async fn load(visit: &Visit, Query { page }: Query) -> Answer<Self> {
        let (store, mut known, mut readable) = (&visit.site.store, HashMap::new(), vec![]);
        for experiment in store.experiments::<Experiment>().await? {
            let sources = match known.entry(experiment.dataset.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => unknown.insert(Sources::of(visit, &experiment.dataset).await?),
            };
            if store.has_ledger_rows(&experiment.name, sources.readable().as_deref()).await? {
                readable.push(experiment);
            }
        }
        let names = readable.iter().map(|experiment| experiment.name.clone()).collect();

        // Counting reads a whole ledger, so only this page's are counted.
        let (paging, mut experiments) = (Paging::cut(&mut readable, page), vec![]);
        for Experiment { name, dataset, agent, started_at, .. } in readable {
            let mut counts = store.ledger_counts(&name).await?;
            counts.retain(|(repository, ..)| known[&dataset].can_read(repository));
            let resolved = counts.iter().filter(|(_, outcome, _)| *outcome == Resolution::Resolved.to_string());
            experiments.push(ListedExperiment {
                name,
                agent: agent.map(|agent| agent.name),
                dataset,
                started_at: Moment(started_at),
                scheduled: counts.iter().map(|(.., count)| count).sum(),
                resolved: resolved.map(|(.., count)| count).sum(),
            });
        }
        Ok(Self { paging, experiments, names })
    }

    fn title(&self) -> String {
        "Experiments".into()
    }
}

impl ListedExperiment {
    fn share(&self) -> f64 {
        self.resolved as f64 / self.scheduled as f64
    }

    fn link(&self) -> String {
        link("/comparison", [("candidate", &self.name)])
    }
}
