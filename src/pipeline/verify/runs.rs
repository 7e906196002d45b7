//! Running one check on one commit in a fresh sandbox, once.

use std::{
    collections::HashMap,
    fs,
    path::Path,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokio::sync::{OnceCell, Semaphore};

use crate::{
    adapters::{git::Repo, sandbox::Exit},
    base::{config::Project, digest, text},
    pipeline::environment::{TestOutput, Warm, report::Report},
};

/// How long a base's results stay on disk.
const CACHE_AGE: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Serialize, Deserialize)]
pub struct Run {
    pub exit: Exit,
    pub output: String,
    pub report: Option<Report>,
    pub strays: usize,
    pub took: Duration,
}

#[derive(Clone, Copy, Debug)]
pub enum Check<'a> {
    /// With what `$AGENT_FIX_TESTS` holds.
    Test(&'a str),
    /// The whole suite once more, whatever is known already. Each has its own number.
    Repeat(usize),
    Lint(&'a str),
}

pub struct Runs<'a> {
    pub repo: &'a Repo,
    /// A verdict's commits often coincide, and an attempt asks again.
    known: Mutex<HashMap<String, Arc<OnceCell<Arc<Run>>>>>,
    cores: Semaphore,
    pub at_once: usize,
}

/// One project in one set-up.
#[derive(Clone, Copy)]
pub struct Bench<'a> {
    pub runs: &'a Runs<'a>,
    pub warm: &'a Warm,
    pub project: &'a Project,
}

impl<'a> Runs<'a> {
    pub fn new(repo: &'a Repo) -> Self {
        let at_once = std::thread::available_parallelism().map_or(1, usize::from).min(4);
        Self { repo, known: Mutex::default(), cores: Semaphore::new(at_once), at_once }
    }
}

impl Bench<'_> {
    /// `what` names the commit for whoever watches.
    pub async fn run(self, what: &str, commit: &str, check: Check<'_>) -> Result<Arc<Run>> {
        let Warm { host, base, snapshot, .. } = self.warm;
        let key = digest([env!("CARGO_PKG_VERSION"), &snapshot.id, commit, &format!("{check:?} {:?}", self.project)]);
        let file = (commit == base && !matches!(check, Check::Repeat(_))).then(|| host.cache.join(&key));
        let cell = self.runs.known.lock().expect("no holder panics").entry(key).or_default().clone();
        let find = async || {
            if let Some(run) = file.as_deref().and_then(recall) {
                return Ok(Arc::new(run));
            }
            let run = self.run_afresh(what, commit, check).await?;
            // A run that met a limit, or lacked a program, may fare better next time.
            if let (Some(file), Exit::Code(..126)) = (&file, run.exit) {
                remember(file, &run).unwrap_or_else(|error| tracing::warn!("cannot cache the base's results: {error}"));
            }
            Ok(Arc::new(run))
        };
        cell.get_or_try_init(find).await.cloned()
    }

    async fn run_afresh(self, what: &str, commit: &str, check: Check<'_>) -> Result<Run> {
        let (_core, project) = (self.runs.cores.acquire().await?, self.project);
        let place = project.place();
        match check {
            Check::Lint(command) => tracing::info!("linting {what}{place}: {}", text::headline(command, 100)),
            Check::Test(_) => tracing::info!("testing {what}{place}"),
            Check::Repeat(number) => tracing::info!("testing {what}{place} ({})", number + 1),
        }
        let (started, timeout) = (Instant::now(), self.warm.environment.test_timeout);
        let mut workspace = self.warm.open(self.runs.repo, commit).await?;
        let TestOutput { exit, output, report, strays } = match check {
            Check::Lint(command) => workspace.lint(project, command).await?,
            Check::Test(selected) => workspace.test(project, selected, timeout).await?,
            Check::Repeat(_) => workspace.test(project, "", timeout).await?,
        };
        Ok(Run { exit, output, report, strays, took: started.elapsed() })
    }
}

fn recall(file: &Path) -> Option<Run> {
    postcard::from_bytes(&fs::read(file).ok()?).ok()
}

fn remember(file: &Path, run: &Run) -> Result<()> {
    let folder = file.with_file_name("");
    fs::create_dir_all(&folder)?;
    for entry in fs::read_dir(&folder)?.flatten() {
        if entry.metadata()?.modified()?.elapsed().is_ok_and(|age| age > CACHE_AGE) {
            fs::remove_file(entry.path()).ok();
        }
    }
    let draft = tempfile::NamedTempFile::new_in(folder)?;
    fs::write(&draft, postcard::to_stdvec(run)?)?;
    Ok(draft.persist(file).map(drop)?)
}
