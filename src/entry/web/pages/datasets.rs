//! Datasets, their tasks, and the candidates that people accept or refuse. No page shows a reference or a hidden test.

use anyhow::Result;
use askama::Template;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{NoQuery, Paging, sources::Sources};
use crate::{
    base::text,
    entry::web::{
        routes::{Action, Page, Visit},
        show::{Badged, Moment, link, number, or_blank, words},
        site::{Answer, Refusal},
    },
    workflows::{
        bot::orders,
        dataset::{Dataset, Entry, Provenance, Split, State},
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
    /// Nothing when the viewer can read none of it.
    async fn load(visit: &Visit, name: String, sources: &Sources<'_>) -> Result<Option<Self>> {
        let counts = visit.site.store.dataset_counts(&name, sources.readable().as_deref()).await?;
        let count = |state: State| {
            let found = counts.iter().find(|(name, _)| *name == state.to_string());
            StateCount { state, count: found.map_or(0, |(_, count)| *count as usize) }
        };
        Ok((!counts.is_empty()).then(|| Self { name, states: STATES.map(count).into() }))
    }

    fn link(&self, state: Option<State>) -> String {
        link(DatasetPage::PATH, [("name", self.name.clone()), ("state", or_blank(state))])
    }
}

impl Page for Datasets {
    const PATH: &str = "/datasets";
    const SECTION: &str = "/datasets";
    type Query = NoQuery;

    async fn load(visit: &Visit, _: NoQuery) -> Answer<Self> {
        let mut datasets = vec![];
        for name in visit.site.store.dataset_names().await? {
            let sources = Sources::of(visit, &name).await?;
            datasets.extend(DatasetCounts::load(visit, name, &sources).await?);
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
        let (store, sources) = (&visit.site.store, Sources::of(visit, &name).await?);
        let counts = DatasetCounts::load(visit, name, &sources).await?.ok_or_else(Refusal::not_found)?;
        let dataset = Dataset::new(store, &visit.site.settings, &counts.name)?;
        let shown = || counts.states.iter().filter(|tally| state.is_none_or(|state| tally.state == state));
        let paging = Paging::new(shown().map(|tally| tally.count).sum(), page);

        // State after state, each with the stretch of it that falls on this page.
        let (mut entries, mut places) = (vec![], paging.places());
        for StateCount { state, count } in shown() {
            let (own, readable) = (places.start.min(*count)..places.end.min(*count), sources.readable());
            let mut part: Vec<Entry> =
                store.dataset_part(&dataset.name, readable.as_deref(), &state.to_string(), own).await?;
            part.sort_by_key(|entry| std::cmp::Reverse(entry.since));
            entries.extend(part);
            places = places.start.saturating_sub(*count)..places.end.saturating_sub(*count);
        }
        let mut tasks = vec![];
        for entry in entries {
            let may_write = sources.can_write(&entry.repository);
            tasks.push(ListedTask {
                statement: text::clip(&dataset.draft(&entry.id).await?.statement, STATEMENT_BYTES).into(),
                may_accept: may_write && entry.can_be_accepted(),
                may_refuse: may_write && entry.state != State::Retired,
                reason: discreet_reason(&entry, visit.viewer.is_operator),
                id: entry.id,
                repository: entry.repository,
                state: entry.state,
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

/// What a reason quotes can be another repository's task, or a test that the holdout hides.
fn discreet_reason(entry: &Entry, is_operator: bool) -> String {
    let is_held_out = entry.member.as_ref().is_some_and(|member| member.split == Split::Holdout);
    match entry.reason.split_once(['`', '(']) {
        Some((start, _)) if is_held_out || !is_operator => format!("{start}…"),
        _ => entry.reason.clone(),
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
