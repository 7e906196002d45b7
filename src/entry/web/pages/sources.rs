//! Whose a task is. Tasks name their repository, and a dataset remembers which one on GitHub that was.

use std::collections::HashMap;

use anyhow::Result;

use crate::{
    entry::web::{
        access::Viewer,
        routes::Visit,
        site::{Answer, Refusal},
    },
    workflows::{
        dataset::Location,
        eval::{Experiment, LedgerRow},
    },
};

pub struct Sources<'a> {
    viewer: &'a Viewer,
    /// A name can have passed from one repository to another.
    ids: HashMap<String, Vec<i64>>,
}

impl<'a> Sources<'a> {
    pub async fn of(Visit { site, viewer }: &'a Visit, dataset: &str) -> Result<Self> {
        let (mut ids, mut local) = (HashMap::<_, Vec<_>>::new(), vec![]);
        for (name, location) in site.store.dataset_repositories(dataset).await? {
            match location {
                Location::GitHub(repository) => ids.entry(name).or_default().push(repository.id),
                Location::Local(_) => local.push(name),
            }
        }
        // A checkout under the same name may be a private fork.
        ids.retain(|name, _| !local.contains(name));
        Ok(Self { viewer, ids })
    }

    /// By name. Nothing for an operator, who reads them all.
    pub fn readable(&self) -> Option<Vec<&str>> {
        let names = self.ids.keys().map(String::as_str).filter(|name| self.can_read(name));
        (!self.viewer.is_operator).then(|| names.collect())
    }

    pub fn can_read(&self, repository: &str) -> bool {
        self.allows(repository, Viewer::can_read)
    }

    pub fn can_write(&self, repository: &str) -> bool {
        self.allows(repository, Viewer::can_write)
    }

    /// A task from a checkout or a file is the operators'.
    fn allows(&self, repository: &str, has_right: fn(&Viewer, i64) -> bool) -> bool {
        self.ids.get(repository).map_or(self.viewer.is_operator, |ids| ids.iter().all(|id| has_right(self.viewer, *id)))
    }
}

/// The rows of an experiment that the viewer may read.
pub struct Readable {
    pub experiment: Experiment,
    pub rows: Vec<LedgerRow>,
    pub is_whole: bool,
}

impl Readable {
    /// Those of one task, or of all.
    pub async fn load(visit: &Visit, name: &str, task: Option<&str>) -> Answer<Self> {
        let store = &visit.site.store;
        let experiment: Experiment = store.experiment(name).await?.ok_or_else(Refusal::not_found)?;
        let mut rows: Vec<LedgerRow> = match task {
            Some(task) => store.ledger_of_task(name, task).await?,
            None => store.ledger(name).await?,
        };
        let (sources, all) = (Sources::of(visit, &experiment.dataset).await?, rows.len());
        rows.retain(|row| sources.can_read(&row.repository));
        if rows.is_empty() && !visit.viewer.is_operator {
            return Err(Refusal::not_found());
        }
        Ok(Self { experiment, is_whole: rows.len() == all, rows })
    }
}
