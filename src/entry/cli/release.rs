//! The gate, and the releases that it permits.

use std::path::PathBuf;

use anyhow::Result;

use super::{
    arguments::{Conditions, Signature, policy, version},
    output::{Output, Status},
    place::Place,
    report::Rendering,
};
use crate::{
    base::config::Settings,
    workflows::eval::{self, Gated, Operation, Overview, Promotion, report::Report},
};

#[derive(clap::Args)]
pub struct Gate {
    /// The agent version that is to ship
    #[arg(long, value_name = "FILE")]
    candidate: PathBuf,
    /// The agent version to compare with [default: the version that the bot runs]
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// The margin, repeats, least pass rate and ceilings
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    #[command(flatten)]
    conditions: Conditions,
    #[command(flatten)]
    rendering: Rendering,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Args)]
pub struct Release {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    signature: Signature,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show every promotion, rollback and alarm
    List,
    /// Have the bot run a version whose gate has passed
    Promote {
        /// The agent version
        #[arg(value_name = "FILE")]
        agent: PathBuf,
        /// Give it only this share of new Fixes, such as 0.1
        #[arg(long, value_name = "SHARE")]
        canary: Option<f64>,
        /// Go ahead without a passing gate, for this reason
        #[arg(long = "override", value_name = "WHY")]
        override_reason: Option<String>,
    },
    /// End the canary, or else go back to the version before
    Rollback {
        /// Why, for `release list` to tell
        #[arg(long, value_name = "WHY")]
        reason: Option<String>,
    },
}

impl Gate {
    pub async fn run(self, settings: Settings, output: Output) -> Result<Status> {
        let (terms, policy) = (self.conditions.terms(), policy(self.policy.as_deref())?);
        let (candidate, baseline) = (version(&self.candidate)?, self.baseline.as_deref().map(version).transpose()?);
        self.rendering.check(output)?;
        let operation = Operation::Gate(eval::Gate { terms, candidate, baseline, policy }.into());
        match self.place.ask::<(Gated, Option<Report>)>(&settings, operation).await? {
            (gated, Some(report)) => self.rendering.show(&gated, &report, output, gated.comparison.decision.into()),
            (gated, None) => output.show(&gated.estimate, &"Nothing was run.", Status::Good),
        }
    }
}

impl Release {
    pub async fn run(self, settings: Settings, output: Output) -> Result<Status> {
        let Self { command, signature: Signature { by }, place } = self;
        let operation = match command {
            Command::List => Operation::Releases,
            Command::Promote { agent, canary, override_reason } => Operation::Promote(
                Promotion { agent: version(&agent)?, share: canary.unwrap_or(1.0), by, override_reason }.into(),
            ),
            Command::Rollback { reason } => Operation::RollBack { by, reason },
        };
        let overview: Overview = place.ask(&settings, operation).await?;
        match &overview.refused {
            Some(why) => output.show(
                &overview,
                &format!("Not promoted: {why}. With --override WHY it goes ahead regardless."),
                Status::Negative,
            ),
            None => output.show(&overview, &overview, Status::Good),
        }
    }
}
