//! Commands on datasets of golden tasks.

use std::{
    fmt::{self},
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use askama::Template;
use clap::{Args, ValueEnum};
use futures_util::FutureExt;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::{
    arguments::Subset,
    output::{self, Output, Status},
};
use crate::{
    adapters::{git::Repo, github::App, store::Store},
    base::{
        config::{RepositoryConfig, Settings},
        text,
    },
    pipeline::environment::Host,
    workflows::{
        dataset::{
            Dataset, Entry, IssueLookup, Location, Mining, Selection, State, Tally, Task, Version,
            formats::{self, harbor, swe_bench},
        },
        starter::{self, Language},
    },
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Build tasks from a repository's history; run it again to resume
    Mine(Mine),
    /// Validate and add the tasks of a SWE-bench file (JSON, JSON Lines, Parquet) or a Harbor folder
    Import(Import),
    /// Validate and add the tasks that come with agent-fix
    Starter {
        /// The dataset to add them to
        #[arg(default_value = "starter")]
        name: String,
        /// Only this language's tasks; repeat for more [default: all]
        #[arg(long, ignore_case = true)]
        language: Vec<Language>,
    },
    /// Write the tasks out, hidden tests included
    Export(Export),
    /// List the datasets
    List,
    /// Show a dataset's tasks, candidates and refusals, or one task in full
    Show {
        /// The dataset
        #[arg(value_name = "NAME[@VERSION]")]
        name: String,
        /// The id of a task to show in full
        task: Option<String>,
        #[command(flatten)]
        subset: Subset,
    },
    /// Take up waiting candidates, and quarantine the tasks that have decayed
    Validate {
        /// The dataset
        name: String,
        /// Try the refused candidates again too
        #[arg(long)]
        retry: bool,
        /// Another place to look for the tasks' commits, such as a checkout that has moved
        #[arg(long, value_name = "DIR")]
        repo: Option<PathBuf>,
    },
    /// Take a task out of all later versions
    Retire {
        /// The dataset
        name: String,
        /// The task's id
        task: String,
        /// Why, for `dataset show` to tell
        #[arg(long, default_value = "no reason was given")]
        reason: String,
    },
}

/// What each new task is given.
#[derive(Args)]
struct Terms {
    /// Use this in place of the repository's .github/agent-fix.toml; the tasks keep a copy
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A folder, file or glob that submissions may change besides tests; repeat for more [default: any]
    #[arg(long, value_name = "PATH")]
    allow: Vec<String>,
}

#[derive(Args)]
pub struct Mine {
    /// The dataset, which is created if it is new
    name: String,
    /// A git repository, which is never changed
    #[arg(long, value_name = "DIR")]
    repo: PathBuf,
    /// The commit to work back from
    #[arg(long, value_name = "REV", default_value = "HEAD")]
    from: String,
    /// Stop at this many tasks; 0 for all
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,
    /// Leave out older commits
    #[arg(long, value_name = "DATE", value_parser = swe_bench::date)]
    since: Option<Timestamp>,
    /// Make each fix a task of writing the tests for it
    #[arg(long)]
    write_tests: bool,
    /// Try the commits again that were refused before
    #[arg(long)]
    retry: bool,
    #[command(flatten)]
    terms: Terms,
}

#[derive(Args)]
pub struct Import {
    /// The dataset, which is created if it is new
    name: String,
    /// The file or folder to read
    file: PathBuf,
    /// A git repository that has the tasks' base commits [default: those that the dataset remembers]
    #[arg(long, value_name = "DIR")]
    repo: Option<PathBuf>,
    #[command(flatten)]
    terms: Terms,
}

#[derive(Args)]
pub struct Export {
    /// The dataset
    #[arg(value_name = "NAME[@VERSION]")]
    name: String,
    /// The form to write them in
    #[arg(long, ignore_case = true)]
    format: Format,
    /// A .jsonl, .json or .parquet file [default: print JSON Lines], or a new folder for Harbor [default: NAME-VERSION]
    #[arg(long, value_name = "PATH")]
    out: Option<PathBuf>,
    /// How SWE-bench's lists are written
    #[arg(long, default_value = "string")]
    lists: swe_bench::Lists,
    #[command(flatten)]
    subset: Subset,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    #[value(alias = "swebench")]
    SweBench,
    Harbor,
}

#[derive(Template)]
#[template(path = "dataset/tally.txt")]
struct TallyText<'a> {
    tally: &'a Tally,
}

#[derive(Template)]
#[template(path = "dataset/task.txt")]
struct TaskText<'a> {
    task: &'a Task,
}

impl Command {
    pub async fn run(self, settings: Settings, output: Output) -> Result<Status> {
        let (settings, store) = (&settings, &Store::open(&settings).await?);
        let (is_good, tally) = match self {
            Self::Mine(mine) => mine.run(store, settings).await.map(|tally| (!tally.admitted.is_empty(), tally))?,
            Self::Import(import) => import.run(store, settings).await.map(|tally| (tally.refused.is_empty(), tally))?,
            Self::Starter { name, language } => {
                let languages = if language.is_empty() { &Language::ALL[..] } else { &language[..] };
                let tally = starter::import(&Dataset::new(store, settings, &name)?, settings, languages).await?;
                (tally.refused.is_empty(), tally)
            }
            Self::Validate { name, retry, repo } => {
                let dataset = Dataset::existing(store, settings, &name).await?;
                let tally = dataset.validate(&Host::new(settings)?, checked(&repo).await?, retry).await?;
                (tally.quarantined.is_empty() && tally.refused.is_empty(), tally)
            }
            Self::Export(export) => return export.run(store, settings, output).await,
            Self::List => return list(store, settings, output).await,
            Self::Show { name, task, subset } => {
                let (dataset, version) = subset.of(store, settings, &name).await?;
                let Some(id) = task else {
                    let overview = dataset.overview(version).await?;
                    return output.show(&overview, &overview, Status::Good);
                };
                let member = version.members.into_iter().find(|member| member.id == id);
                let member = match (member, dataset.entry(&id).await?) {
                    (Some(member), _) | (_, Some(Entry { member: Some(member), .. })) => member,
                    (_, Some(Entry { state, reason, .. })) => {
                        bail!("`{id}` is {state}: {}", text::headline(&reason, 500))
                    }
                    _ => bail!(no_task(&name, &id)),
                };
                let task = dataset.task(&member).await?;
                return output.show(&task, &TaskText { task: &task }, Status::Good);
            }
            Self::Retire { name, task, reason } => {
                let dataset = Dataset::existing(store, settings, &name).await?;
                ensure!(dataset.retire(&task, &reason).await?, no_task(&name, &task));
                let version = dataset.version(&Selection::default()).await?.name;
                let said = format!("Retired {task}. The dataset is now {name}@{version}.");
                return output.show(&json!({ "retired": task, "version": version }), &said, Status::Good);
            }
        };
        let status = if tally.unchecked.is_empty() { Status::good_if(is_good) } else { Status::Fault };
        output.show(&tally, &TallyText { tally: &tally }, status)
    }
}

fn no_task(dataset: &str, id: &str) -> String {
    format!("`{dataset}` has no task `{id}`; `agent-fix dataset show {dataset}` lists them")
}

/// A folder that is no repository is bad input, and no fault of each task.
async fn checked(checkout: &Option<PathBuf>) -> Result<Option<&Path>> {
    if let Some(folder) = checkout {
        Repo::borrow(folder, "HEAD").await?;
    }
    Ok(checkout.as_deref())
}

impl Terms {
    /// Checks the terms, and returns the configuration's text.
    fn check(&self) -> Result<Option<String>> {
        Task { allowed_paths: self.allow.clone(), ..Task::default() }.allowed()?;
        let Some(file) = &self.config else { return Ok(None) };
        let config = text::read(file, "configuration")?;
        RepositoryConfig::parse(&config, &file.display().to_string()).map(|_| Some(config))
    }
}

impl Mine {
    async fn run(self, store: &Store, settings: &Settings) -> Result<Tally> {
        let (repo, tip) = Repo::borrow(&self.repo, &self.from).await?;
        let location = Location::Local(self.repo.canonicalize()?);
        let (repository, limit) = (repo.full_name().await?, if self.limit == 0 { usize::MAX } else { self.limit });
        let app = settings.app_id.map(|_| App::new(settings)).transpose()?.map(|app| app.remembering(store.clone()));
        let installed = if let Some(app) = &app { app.find(&repository).await? } else { None };
        let github = app.as_ref().zip(installed.as_ref()).map(|(app, id)| app.repository(id));
        let issues = github.as_ref().map(|github| move |number| github.issue_behind(number).boxed());
        let mining = Mining {
            issues: issues.as_ref().map(|issues| issues as &IssueLookup),
            since: self.since,
            config: self.terms.check()?,
            allowed_paths: self.terms.allow,
            write_tests: self.write_tests,
            retry_refused: self.retry,
            ..Mining::new(&repo, &tip, &repository, location, limit)
        };
        Dataset::new(store, settings, &self.name)?.mine(&Host::new(settings)?, &mining).await
    }
}

impl Import {
    async fn run(self, store: &Store, settings: &Settings) -> Result<Tally> {
        let (dataset, config) = (Dataset::new(store, settings, &self.name)?, self.terms.check()?);
        let mut rows = formats::candidates(&self.file).await?;
        for draft in rows.iter_mut().filter_map(|row| Some(&mut row.content.as_mut().ok()?.draft)) {
            draft.config = config.clone().or(draft.config.take());
            draft.allowed_paths.extend(self.terms.allow.clone());
        }
        dataset.import(&Host::new(settings)?, rows, checked(&self.repo).await?).await
    }
}

impl Export {
    async fn run(self, store: &Store, settings: &Settings, output: Output) -> Result<Status> {
        let (dataset, Version { name: version, members }) = self.subset.of(store, settings, &self.name).await?;
        let (out, left_out) = match (self.format, self.out) {
            (Format::Harbor, out) => {
                let out = out.unwrap_or_else(|| format!("{}-{version}", dataset.name.replace('/', "-")).into());
                let left_out = harbor::export(&dataset, &members, &out).await?;
                (out, left_out)
            }
            (Format::SweBench, out) => {
                let extension = out.as_deref().and_then(Path::extension).unwrap_or_default().to_ascii_lowercase();
                let content = swe_bench::export(&dataset, &members, self.lists, &extension.to_string_lossy()).await?;
                let Some(out) = out else { return output::write(|out| out.write_all(&content)).map(|()| Status::Good) };
                fs::write(&out, content).with_context(|| format!("cannot write {}; check --out", out.display()))?;
                (out, vec![])
            }
        };
        let exported: Vec<_> = members.iter().map(|member| &member.id).filter(|id| !left_out.contains(id)).collect();
        let said = format!("Wrote {} to {}.", text::count(exported.len(), "task"), out.display());
        let data = json!({ "path": out, "version": version, "exported": exported, "left_out": left_out });
        output.show(&data, &said, Status::Good)
    }
}

async fn list(store: &Store, settings: &Settings, output: Output) -> Result<Status> {
    #[derive(Serialize)]
    struct Listed {
        name: String,
        version: String,
        tasks: usize,
        candidates: usize,
        quarantined: usize,
    }
    let mut rows = vec![];
    for name in store.dataset_names().await? {
        let dataset = Dataset::new(store, settings, &name)?;
        let (version, entries) = (dataset.version(&Selection::default()).await?, dataset.entries().await?);
        let [candidates, quarantined] = [State::Waiting, State::Quarantined]
            .map(|state| entries.iter().filter(|entry| entry.state == state).count());
        rows.push(Listed { name, version: version.name, tasks: version.members.len(), candidates, quarantined });
    }
    let table = fmt::from_fn(|out| {
        if rows.is_empty() {
            return write!(out, "There is no dataset yet. `agent-fix dataset mine NAME --repo DIR` builds one.");
        }
        write!(out, "VERSION       TASKS  CANDIDATES  QUARANTINED  NAME")?;
        rows.iter().try_for_each(|Listed { name, version, tasks, candidates, quarantined }| {
            write!(out, "\n{version}  {tasks:5}  {candidates:10}  {quarantined:11}  {name}")
        })
    });
    output.show(&rows, &table, Status::Good)
}
