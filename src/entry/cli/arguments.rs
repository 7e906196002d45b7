//! Arguments that several commands take.

use std::{num::NonZeroUsize, path::Path};

use anyhow::Result;
use clap::Args;
use jiff::Timestamp;

use crate::{
    adapters::store::Store,
    base::{
        Usd,
        config::{AgentFile, Policy, Settings},
    },
    pipeline::agent::AgentVersion,
    workflows::{
        dataset::{Dataset, Selection, Split, Version, formats::swe_bench},
        eval::Terms,
    },
};

#[derive(Args)]
pub struct Signature {
    /// Who to record as doing this
    #[arg(long, global = true, value_name = "NAME", env = "USER", default_value = "the operator")]
    pub by: String,
}

#[derive(Args)]
pub struct Subset {
    /// Only this side [default: both]
    #[arg(long, ignore_case = true)]
    split: Option<Split>,
    /// Split by date instead: tasks from this day on are the holdout
    #[arg(long, value_name = "DATE", value_parser = swe_bench::date)]
    holdout_from: Option<Timestamp>,
}

impl Subset {
    /// Takes `NAME` or `NAME@VERSION` apart.
    pub fn select(self, name: &str) -> (&str, Selection) {
        let (name, version) = name.split_once('@').map_or((name, None), |(name, version)| (name, Some(version.into())));
        (name, Selection { version, split: self.split, holdout_from: self.holdout_from })
    }

    pub async fn of(self, store: &Store, settings: &Settings, name: &str) -> Result<(Dataset, Version)> {
        let (name, selection) = self.select(name);
        let dataset = Dataset::existing(store, settings, name).await?;
        dataset.version(&selection).await.map(|version| (dataset, version))
    }
}

/// What `eval run` and `gate` both take.
#[derive(Args)]
pub struct Conditions {
    /// The golden tasks
    #[arg(long, value_name = "NAME[@VERSION]")]
    dataset: String,
    #[command(flatten)]
    subset: Subset,
    /// Spend no more than this, within the day's budget
    #[arg(long, value_name = "USD", value_parser = dollars)]
    budget: Option<Usd>,
    /// How many attempts at once [default: attempts_at_once]
    #[arg(long, value_name = "N")]
    parallel: Option<NonZeroUsize>,
    /// Leave out the judge's reviews
    #[arg(long)]
    no_judge: bool,
    /// Say what it would cost, and stop
    #[arg(long)]
    estimate: bool,
}

fn dollars(text: &str) -> Result<Usd, &'static str> {
    let dollars =
        text.trim_start_matches('$').parse::<f64>().ok().filter(|dollars| dollars.is_finite() && *dollars > 0.0);
    dollars.map(Usd::from).ok_or("give dollars, such as 25 or 2.50")
}

impl Conditions {
    pub fn terms(self) -> Terms {
        let (dataset, selection) = self.subset.select(&self.dataset);
        let (budget, parallel) = (self.budget, self.parallel);
        Terms {
            dataset: dataset.into(),
            selection,
            budget,
            parallel,
            is_judged: !self.no_judge,
            only_estimates: self.estimate,
        }
    }
}

pub fn version(file: &Path) -> Result<AgentVersion> {
    AgentFile::load(file).map(AgentVersion::freeze)
}

pub fn policy(file: Option<&Path>) -> Result<Policy> {
    file.map_or_else(|| Ok(Policy::default()), Policy::load)
}
