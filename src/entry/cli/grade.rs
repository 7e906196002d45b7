//! `eval grade`: anyone's predictions against the hidden tests.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Result, bail, ensure};
use askama::Template;
use serde::Serialize;

use super::{
    arguments::Subset,
    output::{Output, Status},
};
use crate::{
    adapters::store::Store,
    base::{config::Settings, text},
    pipeline::environment::Host,
    workflows::{
        dataset::{Decision, Submission, Task, check_name},
        eval::{Counts, Experiment, Grader, LedgerRow, Predictions},
    },
};

#[derive(clap::Args)]
pub struct Grade {
    /// The results are stored under this name, in place of any that had it
    name: String,
    /// The golden tasks
    #[arg(long, value_name = "NAME[@VERSION]")]
    dataset: String,
    /// JSON or JSON Lines, or the word `gold` for each task's own reference
    #[arg(long, value_name = "FILE")]
    predictions: PathBuf,
    #[command(flatten)]
    subset: Subset,
}

#[derive(Serialize, Template)]
#[template(path = "dataset/graded.txt")]
struct Graded {
    #[serde(flatten)]
    experiment: Experiment,
    #[serde(flatten)]
    counts: Counts,
    results: Vec<LedgerRow>,
    /// Rows of the file that could not be read.
    refused: Vec<Decision>,
    /// Ids that are not among the tasks.
    ignored: BTreeSet<String>,
}

impl Grade {
    pub async fn run(self, settings: Settings, output: Output) -> Result<Status> {
        let Self { name, dataset, predictions, subset } = self;
        check_name(&name, "an experiment's name")?;
        let is_gold = predictions.as_os_str() == "gold";
        let Predictions { mut submissions, refused } =
            if is_gold { Predictions::default() } else { Predictions::read(&predictions).await? };
        let store = Store::open(&settings).await?;
        let (dataset, version) = subset.of(&store, &settings, &dataset).await?;
        ensure!(
            !version.members.is_empty(),
            "`{}` has no such tasks to grade on; `dataset show` tells why",
            dataset.name
        );

        let ids: BTreeSet<_> = version.members.iter().map(|member| &member.id).collect();
        let strays = submissions.extract_if(.., |(task, _), _| !ids.contains(task));
        let ignored: BTreeSet<_> = strays.map(|((task, _), _)| task).collect();
        if let Some(first) = ignored.first().map(|id| text::headline(id, 200)) {
            if submissions.is_empty() {
                bail!("no prediction is for one of these tasks of `{}`; the first is for `{first}`", dataset.name);
            }
            tracing::warn!("ignoring {} outside the tasks, such as `{first}`", text::count(ignored.len(), "id"));
        }
        let repeats = submissions.keys().map(|(_, repeat)| *repeat).max().unwrap_or(1);
        let submitted = |task: &Task, repeat| match is_gold {
            true => Submission::reference(task),
            false => submissions.get(&(task.id.clone(), repeat)).cloned().unwrap_or_default(),
        };
        let grader = Grader { store: &store, host: &Host::new(&settings)?, dataset: &dataset, repo: None };
        let results = grader.ledger(&version.members, repeats, submitted).await?;
        let experiment = Experiment {
            name,
            dataset: dataset.name,
            version: version.name,
            repeats,
            started_at: jiff::Timestamp::now(),
            ..Experiment::default()
        };
        experiment.record(&store, &results).await?;

        let counts = Counts::of(&results);
        let status = if counts.graded < counts.submitted { Status::Fault } else { Status::good_if(refused.is_empty()) };
        let graded = Graded { experiment, counts, results, refused, ignored };
        output.show(&graded, &graded, status)
    }
}
