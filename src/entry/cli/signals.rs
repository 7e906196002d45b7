//! Commands on what became of changes.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use askama::Template;

use super::output::{self, Output, Status};
use crate::{
    adapters::{git::Repo, github::App, store::Store},
    base::config::Settings,
    workflows::signals::{self, Found, Landed, Metrics, metrics::By},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show how our changes fare, beside people's
    Metrics {
        /// Break the table or the CSV down only in these ways
        #[arg(long, value_delimiter = ',', ignore_case = true, value_enum, default_values_t = By::ALL)]
        by: Vec<By>,
        /// Print the result as CSV
        #[arg(long)]
        csv: bool,
    },
    /// Find out what became of merged changes
    #[command(subcommand)]
    Signals(Signals),
}

#[derive(clap::Subcommand)]
pub enum Signals {
    /// List the reverts, relands and follow-up fixes of a change in a local repository
    Scan(Scan),
    /// Read a repository's past pull requests, for rates to compare with
    Backfill {
        /// A repository that the App is installed on
        #[arg(value_name = "OWNER/REPO")]
        repository: String,
        /// How many of the newest to read
        #[arg(long, value_name = "N", default_value_t = signals::USUAL_BACKFILL)]
        limit: usize,
    },
}

#[derive(clap::Args)]
pub struct Scan {
    /// A checkout or a bare repository, which is never changed
    #[arg(long, value_name = "DIR")]
    repo: PathBuf,
    /// The change: a commit, a merge commit, or BASE..LAST for several commits
    #[arg(long, value_name = "REV")]
    commit: String,
    /// Read the history up to here
    #[arg(long, value_name = "REV", default_value = "HEAD")]
    tip: String,
    /// For how many days a fix counts as a follow-up
    #[arg(long, value_name = "DAYS", default_value_t = signals::WINDOW_DAYS)]
    window: u16,
}

impl Command {
    pub async fn run(self, settings: Settings, output: Output) -> Result<Status> {
        match self {
            Self::Metrics { by, csv } => metrics(&settings, &by, csv, output).await,
            Self::Signals(Signals::Scan(scan)) => scan.run(output).await,
            Self::Signals(Signals::Backfill { repository, limit }) => {
                backfill(&settings, &repository, limit, output).await
            }
        }
    }
}

async fn metrics(settings: &Settings, by: &[By], csv: bool, output: Output) -> Result<Status> {
    ensure!(!(csv && output.json), "choose either --csv or --json");
    let metrics = Metrics::load(&Store::open(settings).await?).await?;
    if csv {
        let csv = metrics.csv(by)?;
        return output::write(|out| out.write_all(&csv)).map(|()| Status::Good);
    }
    output.show(&metrics, &std::fmt::from_fn(|out| out.write_str(&metrics.table(by))), Status::Good)
}

async fn backfill(settings: &Settings, name: &str, limit: usize, output: Output) -> Result<Status> {
    #[derive(serde::Serialize)]
    struct OnPull {
        pull: i64,
        #[serde(flatten)]
        found: Found,
    }
    let store = Store::open(settings).await?;
    let app = App::new(settings)?.remembering(store.clone());
    let repository =
        app.find(name).await?.with_context(|| format!("the App is not installed on `{name}`; give OWNER/REPO"))?;
    let found = signals::backfill(&store, settings, &app.repository(&repository), limit).await?;
    let found: Vec<_> = found.into_iter().map(|(pull, found)| OnPull { pull, found }).collect();
    let line =
        |OnPull { pull, found }: &OnPull| format!("#{pull} {} {:.10} {}\n", found.kind, found.commit, found.evidence);
    let said = found.iter().map(line).collect::<String>() + "`agent-fix metrics` has the rates.";
    output.show(&found, &said, Status::Good)
}

#[derive(Template)]
#[template(path = "terminal/signals.txt")]
struct FoundText<'a> {
    found: &'a [Found],
}

impl Scan {
    async fn run(self, output: Output) -> Result<Status> {
        let Self { repo: source, commit, tip, window } = &self;
        let resolve = async |revision| anyhow::Ok(Repo::borrow(source, revision).await?.1);
        let change = match commit.split_once("..") {
            Some((base, last)) => Landed { base: Some(resolve(base).await?), commit: resolve(last).await?, pull: None },
            None => Landed { commit: resolve(commit).await?, ..Landed::default() },
        };
        let (repo, tip_id) = Repo::borrow(source, tip).await?;
        if let Some(base) = &change.base {
            let is_range = *base != change.commit && repo.is_ancestor(base, &change.commit).await?;
            ensure!(is_range, "`{commit}` is no run of commits; give the one before the first, then the last");
        }
        let found = signals::scan(&repo, &tip_id, &[change], signals::days(*window)).await?.remove(0);
        let found = found.with_context(|| {
            format!(
                "`{commit}` is not a change in the history of `{tip}`; name it as it was merged, choose another --tip, \
                or deepen a shallow clone"
            )
        })?;
        output.show(&found, &FoundText { found: &found }, Status::Good)
    }
}
