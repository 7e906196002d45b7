//! `init` writes down what was detected, and `doctor` tries it and all else that is needed.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::output::{self, Output, Status};
use crate::{
    adapters::git::Repo,
    base::config::{REPOSITORY_FILE, Settings},
    pipeline::environment::Environment,
    workflows::doctor::{self, Subject},
};

pub async fn init(print: bool) -> Result<Status> {
    let root = std::env::current_dir()?.ancestors().find(|folder| folder.join(".git").exists()).map(Path::to_owned);
    let root = root.context("this is not a git repository; run `agent-fix init` inside one")?;
    let (repo, commit) = Repo::borrow(&root, "HEAD").await?;
    let (text, file) = (Environment::detected_file(&repo, &commit).await?, root.join(REPOSITORY_FILE));
    if !print {
        ensure!(
            !file.exists(),
            "{REPOSITORY_FILE} exists; remove it first, or see what is detected with `init --print`"
        );
        fs::create_dir_all(root.join(".github"))
            .and_then(|()| fs::write(&file, &text))
            .with_context(|| format!("cannot write {}", file.display()))?;
        tracing::info!("wrote {REPOSITORY_FILE}; try it with `agent-fix doctor`, then commit it");
    }
    output::write(|out| out.write_all(text.as_bytes())).map(|()| Status::Good)
}

#[derive(Args)]
pub struct Doctor {
    /// Also try the default branch of this repository, fetched as the App
    #[arg(value_name = "OWNER/REPO", value_parser = full_name, conflicts_with = "repo")]
    repository: Option<String>,
    /// Also try this git repository [default: the current folder, if it is one]
    #[arg(long, value_name = "DIR")]
    repo: Option<PathBuf>,
    /// The configuration to try [default: the repository's .github/agent-fix.toml; in a checkout, committed or not]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

/// Also from the address of a repository's page, or the one that it is cloned by.
fn full_name(written: &str) -> Result<String, &'static str> {
    let path = match written.split_once("://") {
        Some((_, address)) => address.split_once('/').unwrap_or_default().1,
        None => written.split_once(':').map_or(written, |(_, path)| path),
    };
    let name = path.trim().trim_end_matches('/').trim_end_matches(".git");
    let is_plain = |part: &str| !part.is_empty() && !part.contains('/');
    let is_name = name.split_once('/').is_some_and(|(owner, bare)| is_plain(owner) && is_plain(bare));
    (is_name && !name.starts_with(['.', '~'])).then(|| name.into()).ok_or("give OWNER/REPO, or a folder with --repo")
}

impl Doctor {
    pub async fn run(self, settings: Settings, output: Output) -> Result<Status> {
        let checkout = self.repo.or(Some(PathBuf::from(".")).filter(|here| here.join(".git").exists()));
        let subject = self.repository.map(Subject::OnGitHub).or(checkout.map(Subject::Checkout));
        ensure!(
            subject.is_some() || self.config.is_none(),
            "--config needs a repository; add --repo DIR or OWNER/REPO"
        );
        let findings = doctor::examine(&settings, subject, self.config).await?;
        output.show(&findings, &findings, Status::good_if(findings.failures() == 0))
    }
}
