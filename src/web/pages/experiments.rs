//! The list of experiments.

use std::collections::{HashMap, hash_map::Entry};

use askama::Template;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Paging, sources::Sources};
use crate::{
    dataset::Outcome,
    eval::Experiment,
    web::{
        routes::{Page, Visit},
        show::{Moment, link, number, percent},
        site::Answer,
    },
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
        let (store, mut known, mut experiments) = (&visit.site.store, HashMap::new(), vec![]);
        for Experiment { name, dataset, agent, started_at, .. } in store.experiments().await? {
            let sources = match known.entry(dataset.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => unknown.insert(Sources::of(visit, &dataset).await?),
            };
            let mut counts = store.ledger_counts(&name).await?;
            counts.retain(|(repository, ..)| sources.can_read(repository));
            let resolved = counts.iter().filter(|(_, outcome, _)| *outcome == Outcome::Resolved.to_string());
            experiments.extend((!counts.is_empty()).then(|| ListedExperiment {
                name,
                agent: agent.map(|agent| agent.name),
                dataset,
                started_at: Moment(started_at),
                scheduled: counts.iter().map(|(.., count)| count).sum(),
                resolved: resolved.map(|(.., count)| count).sum(),
            }));
        }
        let names = experiments.iter().map(|experiment| experiment.name.clone()).collect();
        Ok(Self { paging: Paging::cut(&mut experiments, page), experiments, names })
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
