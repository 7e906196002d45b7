//! `eval report`, and the forms in which any command can show a report.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::{
    arguments::policy,
    output::{Output, Status},
    place::Place,
};
use crate::{
    base::config::Settings,
    workflows::eval::{Operation, report::Report},
};

#[derive(Args)]
pub struct EvalReport {
    /// The experiment
    name: String,
    /// Compare it with this experiment, and say whether to ship or hold
    #[arg(long, value_name = "NAME")]
    baseline: Option<String>,
    /// What the comparison asks of it
    #[arg(long, value_name = "FILE", requires = "baseline")]
    policy: Option<PathBuf>,
    #[command(flatten)]
    rendering: Rendering,
}

#[derive(Args)]
pub struct Rendering {
    /// Print Markdown, for a pull request comment
    #[arg(long, conflicts_with = "html")]
    markdown: bool,
    /// Also write the report here, as one self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl EvalReport {
    pub async fn run(self, place: &Place, settings: Settings, output: Output) -> Result<Status> {
        self.rendering.check(output)?;
        let operation =
            Operation::Report { name: self.name, baseline: self.baseline, policy: policy(self.policy.as_deref())? };
        let report: Report = place.ask(&settings, operation).await?;
        self.rendering.show(&report, &report, output, Status::good_if(!report.holds()))
    }
}

impl Rendering {
    /// For before anything is spent.
    pub fn check(&self, output: Output) -> Result<()> {
        ensure!(!(self.markdown && output.json), "only one form can be printed; drop --markdown or --json");
        if let Some(file) = &self.html {
            ensure!(
                !file.is_dir() && file.with_file_name(".").is_dir(),
                "cannot write {}; give --html a file in a folder that exists",
                file.display()
            );
        }
        Ok(())
    }

    /// `data` is what `--json` prints.
    pub fn show(
        &self,
        data: &impl serde::Serialize,
        report: &Report,
        output: Output,
        status: Status,
    ) -> Result<Status> {
        output.show(data, &if self.markdown { report.markdown() } else { report.text() }, status)?;
        if let Some(file) = &self.html {
            fs::write(file, report.html()).with_context(|| format!("cannot write {}", file.display()))?;
            tracing::info!("wrote {}", file.display());
        }
        Ok(status)
    }
}
