//! `judge calibrate`.

use std::{num::NonZeroUsize, path::PathBuf};

use anyhow::Result;
use clap::Args;

use super::output::{Output, Status};
use crate::{
    adapters::store::Store,
    base::{
        config::{AgentFile, Settings},
        text,
    },
    workflows::eval::calibration::Reviews,
};

#[derive(Args)]
pub struct Calibrate {
    /// Write this many attempts for people to rate, half of them passed by the judge and half failed
    #[arg(long, value_name = "N", conflicts_with_all = ["ratings", "rerun"])]
    sample: Option<NonZeroUsize>,
    /// A new folder for the sample
    #[arg(long, value_name = "DIR", default_value = "judge-sample", requires = "sample")]
    out: PathBuf,
    /// First store the ratings in this sheet of a sample
    #[arg(long, value_name = "FILE")]
    ratings: Option<PathBuf>,
    /// Have the judge score this many stored attempts again, which costs money
    #[arg(long, value_name = "N")]
    rerun: Option<NonZeroUsize>,
    /// Rerun with the model of this agent version [default: the judge in the settings]
    #[arg(long, value_name = "FILE", requires = "rerun")]
    agent: Option<PathBuf>,
    /// Decides which attempts are sampled or rerun
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

impl Calibrate {
    pub async fn run(self, settings: Settings, output: Output) -> Result<Status> {
        let store = Store::open(&settings).await?;
        let reviews = Reviews::load(&store).await?;
        if let Some(size) = self.sample {
            let sample = reviews.sample(size.get(), self.seed, &self.out).await?;
            return output.show(&sample, &sample, Status::Good);
        }
        if let Some(file) = &self.ratings {
            let stored = reviews.take_ratings(file).await?;
            tracing::info!("stored {}", text::count(stored, "rating"));
        }
        let mut stability = None;
        if let Some(size) = self.rerun {
            let judge = self.agent.as_deref().map_or_else(|| settings.load_judge(), AgentFile::load)?;
            stability = Some(reviews.rerun(&settings, &judge.model, size.get(), self.seed).await?);
        }
        let status = Status::good_if(stability.as_ref().is_none_or(|stability| stability.agreement.is_some()));
        let calibration = reviews.calibration(stability).await?;
        output.show(&calibration, &calibration, status)
    }
}
