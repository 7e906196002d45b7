//! The starter dataset: a small repository for each language, and tasks on it. The files are under `starter/`.

mod repository;

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result};
use clap::ValueEnum;
use include_dir::{Dir, include_dir};
use serde::Deserialize;

use crate::{
    adapters::git::Repo,
    base::{Trouble, config::Settings, text},
    pipeline::environment::{Environment, Host, Warm},
    workflows::dataset::{Candidate, Dataset, Location, Tally, Task, formats::Row},
};

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/starter");

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Language {
    Python,
    #[value(name = "javascript", aliases = ["js", "typescript"])]
    JavaScript,
    Go,
    Rust,
}

/// A task's file.
#[derive(Deserialize)]
struct Written {
    #[serde(flatten)]
    task: Task,
    /// Text to append to files of the repository, or to start new ones with, for this task alone.
    #[serde(default)]
    planted: BTreeMap<String, String>,
}

impl Language {
    pub const ALL: [Self; 4] = [Self::Python, Self::JavaScript, Self::Go, Self::Rust];

    fn name(self) -> &'static str {
        match self {
            Self::Python => "python",
            Self::JavaScript => "javascript",
            Self::Go => "go",
            Self::Rust => "rust",
        }
    }

    fn folder(self, part: &str) -> &'static Dir<'static> {
        FILES.get_dir(format!("{}/{part}", self.name())).expect("each language has a repository and tasks")
    }

    /// Builds the language's repository in `folder`, and returns its tasks. The commits are the same everywhere.
    pub async fn build(self, folder: &Path) -> Result<Vec<Task>> {
        let (root, mut tasks) = (repository::create(folder, self).await?, vec![]);
        for file in self.folder("tasks").files() {
            let Written { task, planted } = toml::from_slice(file.contents())
                .with_context(|| format!("the starter task {} cannot be read", file.path().display()))?;
            tasks.push(Task {
                id: format!("{}-{}", self.name(), file.path().file_stem().unwrap_or_default().display()),
                repository: format!("starter/{}", self.name()),
                base: repository::plant(folder, self, &root, &planted).await?,
                ..task
            });
        }
        Ok(tasks)
    }
}

/// Builds the repositories in the data folder, and validates their tasks as any import does. Safe to repeat.
pub async fn import(dataset: &Dataset, settings: &Settings, languages: &[Language]) -> Result<Tally> {
    let (host, mut rows) = (Host::new(settings)?, vec![]);
    for language in Language::ALL.into_iter().filter(|language| languages.contains(language)) {
        let folder = settings.data_folder()?.join(format!("starter/{}.git", language.name()));
        let tasks = language.build(&folder).await?;
        dataset.remember(&tasks[0].repository, &Location::Local(folder.canonicalize()?)).await?;
        let lack = toolchain_fault(&host, &folder).await?;
        for mut draft in tasks {
            let (id, known_bad) = (Some(draft.id.clone()), std::mem::take(&mut draft.known_bad).into_bytes());
            let content = lack.clone().map_or(Ok(Candidate { draft, known_bad, ..Candidate::default() }), Err);
            rows.push(Row { place: language.name().into(), line: None, id, content });
        }
    }
    dataset.import(&host, rows, None).await
}

/// Set-up can only fail at asking for the toolchain's version.
/// Validation would notice that too, but not for an ask-first task, which runs nothing.
async fn toolchain_fault(host: &Host, folder: &Path) -> Result<Option<String>> {
    let (repo, root) = Repo::borrow(folder, "HEAD").await?;
    let mut tree = repo.tree(&root).await?;
    let environment = Environment::read(&repo, &mut tree, None).await?;
    let Err(error) = Warm::prepare(host, &repo, &root, tree, environment).await else { return Ok(None) };
    let output = Trouble::of(&error).output.ok_or(error)?;
    Ok(Some(format!(
        "its toolchain is missing from the sandbox; install it, or name it in `toolchains` ({})",
        text::headline(output.trim(), 200)
    )))
}
