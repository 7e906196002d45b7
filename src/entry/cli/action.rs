//! The GitHub Action's entry point.

use std::{fmt, fs::File, io::Write, num::NonZeroU32, path::PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use serde::Serialize;

use super::output::{Output, Status};
use crate::{
    adapters::store::Store,
    base::{config::Settings, text},
    pipeline::verify::Grade,
    workflows::bot::{self, Fix, Halt, Stage},
};

/// No webhook reaches a run, so this is how soon it sees that the label was removed or the issue closed.
const RECONCILE_SECONDS: NonZeroU32 = NonZeroU32::new(30).unwrap();

#[derive(Args)]
pub struct Action {
    /// The kind of event, such as `issues` or `issue_comment`
    #[arg(long, value_name = "NAME", env = "GITHUB_EVENT_NAME")]
    event_name: String,
    /// The event, as JSON
    #[arg(long, value_name = "FILE", env = "GITHUB_EVENT_PATH")]
    event: PathBuf,
    /// Append the step's outputs to this file
    #[arg(long, value_name = "FILE", env = "GITHUB_OUTPUT")]
    outputs: Option<PathBuf>,
}

/// All empty when the event concerned no Fix.
#[derive(Default, Serialize)]
struct Report {
    stage: Option<Stage>,
    pull_request: Option<String>,
    verdict: Option<Grade>,
}

impl Action {
    pub async fn run(self, mut settings: Settings, output: Output) -> Result<Status> {
        let payload = serde_json::from_str(&text::read(&self.event, "event")?)
            .with_context(|| format!("{} is not an event in JSON", self.event.display()))?;
        settings.reconcile_seconds = settings.reconcile_seconds.min(RECONCILE_SECONDS);
        // Never the settings' database: a runner may keep it from run to run, or share it with a server.
        let folder = tempfile::tempdir_in(settings.data_folder()?)?;
        let mut own = Settings::default();
        own.data = folder.path().into();
        let fix = bot::run_once(settings, Store::open(&own).await?, &self.event_name, payload).await?;
        let is_fruitless =
            |fix: &Fix| fix.stage == Stage::Ended && !fix.halt.as_ref().is_some_and(Halt::is_cancellation);
        let report = fix.as_ref().map(Report::of).unwrap_or_default();
        if let Some(file) = &self.outputs {
            let (stage, url) =
                (report.stage.map(|stage| stage.to_string()).unwrap_or_default(), report.pull_request.as_deref());
            let append = File::options().create(true).append(true).open(file);
            append
                .and_then(|mut out| writeln!(out, "stage={stage}\npull-request={}", url.unwrap_or_default()))
                .with_context(|| format!("cannot write to {}", file.display()))?;
        }
        output.show(&report, &report, Status::good_if(!fix.as_ref().is_some_and(is_fruitless)))
    }
}

impl Report {
    fn of(Fix { stage, candidate, proposal, .. }: &Fix) -> Self {
        let patch = candidate.as_ref().or(proposal.as_ref().map(|proposal| &proposal.pushed));
        let pull_request = proposal.as_ref().map(|proposal| proposal.url.clone());
        Self { stage: Some(*stage), pull_request, verdict: patch.map(|patch| patch.grade) }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Some(stage) = self.stage else { return out.write_str("The event concerns no Fix.") };
        write!(out, "The Fix is {stage}. {}", self.pull_request.as_deref().unwrap_or("Its issue says more."))
    }
}
