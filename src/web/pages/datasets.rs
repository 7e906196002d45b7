//! Datasets, their tasks, and the candidates that people accept or refuse. No page shows a reference or a hidden test.

use anyhow::Result;
use askama::Template;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{NoQuery, Paging, sources::Sources};
use crate::{
    base::text,
    bot::orders,
    dataset::{Dataset, Entry, Provenance, Split, State},
    web::{
        routes::{Action, Page, Visit},
        show::{Badged, Moment, link, number, or_blank, words},
        site::{Answer, Refusal},
    },
};

/// In the order in which they want attention.
const STATES: [State; 5] = [State::Waiting, State::Admitted, State::Quarantined, State::Refused, State::Retired];
const STATEMENT_BYTES: usize = 4000;

/// The datasets that hold a task which the viewer can read.
#[derive(Serialize, JsonSchema, Template)]
#[template(path = "web/datasets.html")]
pub struct Datasets {
    datasets: Vec<DatasetCounts>,
}

#[derive(Serialize, JsonSchema)]
struct DatasetCounts {
    name: String,
    states: Vec<StateCount>,
}

#[derive(Serialize, JsonSchema)]
struct StateCount {
    state: State,
    count: usize,
}

/// One dataset's tasks and candidates.
#[derive(Serialize, JsonSchema, Template)]
#[template(path = "web/dataset.html")]
pub struct DatasetPage {
    #[serde(flatten)]
    dataset: DatasetCounts,
    tasks: Vec<ListedTask>,
    #[serde(flatten)]
    paging: Paging,
    #[serde(skip)]
    state: Option<State>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Query {
    name: String,
    state: Option<State>,
    page: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
struct ListedTask {
    id: String,
    repository: String,
    statement: String,
    state: State,
    reason: String,
    since: Moment,
    provenance: Provenance,
    split: Option<Split>,
    may_accept: bool,
    may_refuse: bool,
}

/// Has a waiting or refused candidate validated. It is admitted only if it passes.
#[derive(Deserialize, JsonSchema)]
pub struct Accept {
    name: String,
    task: String,
}

/// Takes a candidate or task out of a dataset for good.
#[derive(Deserialize, JsonSchema)]
pub struct Refuse {
    name: String,
    task: String,
}

impl DatasetCounts {
    fn new(name: String, entries: &[Entry]) -> Self {
        let count = |state| StateCount { state, count: entries.iter().filter(|entry| entry.state == state).count() };
        Self { name, states: STATES.map(count).into() }
    }

    fn link(&self, state: Option<State>) -> String {
        link(DatasetPage::PATH, [("name", self.name.clone()), ("state", or_blank(state))])
    }
}

async fn readable_entries(visit: &Visit, name: &str, sources: &Sources<'_>) -> Result<Vec<Entry>> {
    let entries: Vec<Entry> = visit.site.store.dataset_entries(name).await?;
    Ok(entries.into_iter().filter(|entry| sources.can_read(&entry.repository)).collect())
}

impl Page for Datasets {
    const PATH: &str = "/datasets";
    const SECTION: &str = "/datasets";
    type Query = NoQuery;

    async fn load(visit: &Visit, _: NoQuery) -> Answer<Self> {
        let mut datasets = vec![];
        for name in visit.site.store.dataset_names().await? {
            let entries = readable_entries(visit, &name, &Sources::of(visit, &name).await?).await?;
            datasets.extend((!entries.is_empty()).then(|| DatasetCounts::new(name, &entries)));
        }
        Ok(Self { datasets })
    }

    fn title(&self) -> String {
        "Datasets".into()
    }
}

impl Page for DatasetPage {
    const PATH: &str = "/dataset";
    const SECTION: &str = "/datasets";
    type Query = Query;

    async fn load(visit: &Visit, Query { name, state, page }: Query) -> Answer<Self> {
        let sources = Sources::of(visit, &name).await?;
        let mut entries = readable_entries(visit, &name, &sources).await?;
        if entries.is_empty() {
            return Err(Refusal::not_found());
        }
        let (dataset, counts) =
            (Dataset::new(&visit.site.store, &visit.site.settings, &name)?, DatasetCounts::new(name, &entries));
        entries.retain(|entry| state.is_none_or(|state| entry.state == state));
        entries.sort_by_key(|entry| (entry.state != State::Waiting, std::cmp::Reverse(entry.since)));
        let (paging, mut tasks) = (Paging::cut(&mut entries, page), vec![]);
        for entry in entries {
            let may_write = sources.can_write(&entry.repository);
            tasks.push(ListedTask {
                statement: text::clip(&dataset.draft(&entry.id).await?.statement, STATEMENT_BYTES).into(),
                may_accept: may_write && entry.can_be_accepted(),
                may_refuse: may_write && entry.state != State::Retired,
                id: entry.id,
                repository: entry.repository,
                state: entry.state,
                reason: entry.reason,
                since: Moment(entry.since),
                provenance: entry.provenance,
                split: entry.member.map(|member| member.split),
            });
        }
        Ok(Self { dataset: counts, tasks, paging, state })
    }

    fn title(&self) -> String {
        self.dataset.name.clone()
    }
}

impl ListedTask {
    fn headline(&self) -> String {
        text::headline(self.statement.trim_start_matches(['#', ' ', '\n']).lines().next().unwrap_or(&self.id), 140)
    }
}

async fn writable(visit: &Visit, name: &str, task: &str) -> Answer<Dataset> {
    let (sources, entry) =
        (Sources::of(visit, name).await?, visit.site.store.dataset_entry::<Entry>(name, task).await?);
    let entry = entry.filter(|entry| sources.can_read(&entry.repository)).ok_or_else(Refusal::not_found)?;
    if !sources.can_write(&entry.repository) {
        return Err(Refusal::forbidden("This takes write access to the task's repository."));
    }
    Ok(Dataset::new(&visit.site.store, &visit.site.settings, name)?)
}

impl Action for Accept {
    const PATH: &str = "/dataset/accept";

    async fn perform(self, visit: &Visit) -> Answer<String> {
        let dataset = writable(visit, &self.name, &self.task).await?;
        match orders::accept(&visit.site.store, &dataset, &self.task, &visit.viewer.name).await? {
            true => Ok(link(DatasetPage::PATH, [("name", self.name)])),
            false => {
                Err(Refusal::conflict("Only a candidate that waits, or that validation refused, can be accepted."))
            }
        }
    }
}

impl Action for Refuse {
    const PATH: &str = "/dataset/refuse";

    async fn perform(self, visit: &Visit) -> Answer<String> {
        let dataset = writable(visit, &self.name, &self.task).await?;
        dataset.retire(&self.task, &format!("{} refused it", visit.viewer.name)).await?;
        Ok(link(DatasetPage::PATH, [("name", self.name)]))
    }
}
