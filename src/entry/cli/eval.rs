//! Commands on experiments.

use std::{
    num::{NonZeroU32, NonZeroUsize},
    path::PathBuf,
};

use anyhow::Result;

use super::{
    arguments::{Conditions, policy, version},
    export::Export,
    grade::Grade,
    output::{Output, Status},
    place::Place,
    report::EvalReport,
};
use crate::{
    base::config::Settings,
    workflows::eval::{self, Comparison, Operation, Ran, Run},
};

#[derive(clap::Args)]
pub struct Eval {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run agent versions on a dataset's tasks; run it again to resume
    Run {
        /// The results are stored under this name, or with several agents under NAME/AGENT
        name: String,
        /// An agent version; repeat for more
        #[arg(long, value_name = "FILE", required = true)]
        agent: Vec<PathBuf>,
        /// How many attempts at each task
        #[arg(long, value_name = "N", default_value = "1")]
        repeats: NonZeroU32,
        /// Only a few tasks, always the same
        #[arg(long, value_name = "N", num_args = 0..=1, default_missing_value = "5")]
        smoke: Option<NonZeroUsize>,
        #[command(flatten)]
        conditions: Conditions,
    },
    /// Grade SWE-bench predictions against the hidden tests, each in a fresh sandbox
    Grade(Grade),
    /// Store outcomes from elsewhere, from JSON Lines or CSV
    Import {
        /// The outcomes are stored under this name
        name: String,
        /// With the columns `task` and `outcome`, and optionally `repeat`, `repo`, `cost_usd` and `seconds`
        file: PathBuf,
    },
    /// Show how an experiment went, and against a baseline whether to ship or hold
    Report(EvalReport),
    /// Write out an experiment's ledger, patches or traces, or send it to LangSmith or an OTLP receiver
    Export(Export),
    /// Say whether one experiment does as well as another, task by task
    Compare {
        /// The experiment to compare with
        baseline: String,
        /// The experiment in question
        candidate: String,
        /// The margin, least pass rate and ceilings
        #[arg(long, value_name = "FILE")]
        policy: Option<PathBuf>,
    },
}

impl Eval {
    pub async fn run(self, settings: Settings, output: Output) -> Result<Status> {
        let place = self.place;
        match self.command {
            Command::Run { name, agent, repeats, smoke, conditions } => {
                let versions = agent.iter().map(|file| version(file)).collect::<Result<_>>()?;
                let ran: Ran = place
                    .ask(&settings, Operation::Run(Run { name, terms: conditions.terms(), versions, repeats, smoke }))
                    .await?;
                let status = match () {
                    () if ran.counts.graded < ran.counts.submitted => Status::Fault,
                    () if ran.stopped.is_some() => Status::Inconclusive,
                    () => Status::Good,
                };
                output.show(&ran, &ran, status)
            }
            Command::Grade(grade) => {
                place.must_be_here("eval grade")?;
                grade.run(settings, output).await
            }
            Command::Export(export) => {
                place.must_be_here("eval export")?;
                export.run(settings, output).await
            }
            Command::Report(report) => report.run(&place, settings, output).await,
            Command::Import { name, file } => {
                let ran: Ran =
                    place.ask(&settings, Operation::Import { name, rows: eval::import::read(&file).await? }).await?;
                output.show(&ran, &ran, Status::Good)
            }
            Command::Compare { baseline, candidate, policy: file } => {
                let operation = Operation::Compare { baseline, candidate, policy: policy(file.as_deref())? };
                let comparison: Comparison = place.ask(&settings, operation).await?;
                output.show(&comparison, &comparison, comparison.decision.into())
            }
        }
    }
}
