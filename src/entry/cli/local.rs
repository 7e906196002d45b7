//! Commands on a local repository. They need no GitHub and no server, and never change the checkout.

use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use askama::Template;
use clap::{Args, Subcommand};
use serde::Serialize;

use super::{
    calibrate::Calibrate,
    output::{self, Output, Status},
};
use crate::{
    adapters::{
        git::{Patch, Repo},
        model::Model,
        store::{AttemptRow, Cap, Store},
    },
    base::{
        Trouble,
        config::{AgentFile, REPOSITORY_FILE, RepositoryConfig, Settings},
        random_id, sentence, text,
    },
    pipeline::{
        agent::{AgentVersion, Briefing, Stop},
        attempt::{Inputs, Outcome, Pipeline, Start},
        judge::{self, Case, ReviewStatus, Rubric},
        verify::{self, MAX_PATCH_BYTES, Verdict, Verifier},
    },
};

#[derive(Args)]
struct Checkout {
    /// A git repository; only what is committed counts
    #[arg(long, value_name = "DIR")]
    repo: PathBuf,
    /// The commit to start from
    #[arg(long, value_name = "REV", default_value = "HEAD")]
    base: String,
    /// Use this in place of the repository's .github/agent-fix.toml
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(Args)]
pub struct Fix {
    #[command(flatten)]
    checkout: Checkout,
    /// The issue's text
    #[arg(long, value_name = "FILE")]
    issue: PathBuf,
    /// The agent version [default: the one in the settings]
    #[arg(long, value_name = "FILE")]
    agent: Option<PathBuf>,
    /// Write the patch here [default: print it after the verdict]
    #[arg(long, value_name = "PATCH")]
    out: Option<PathBuf>,
    /// Go on with an interrupted attempt, without paying for its steps again
    #[arg(long, value_name = "ATTEMPT")]
    resume: Option<String>,
}

#[derive(Args)]
pub struct Verify {
    #[command(flatten)]
    checkout: Checkout,
    /// A patch as `git diff` writes it
    #[arg(long, value_name = "FILE")]
    patch: PathBuf,
}

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Judge {
    #[command(subcommand)]
    command: Option<JudgeCommand>,
    // This and the next two are absent only beside a subcommand.
    #[command(flatten)]
    checkout: Option<Checkout>,
    /// A patch as `git diff` writes it
    #[arg(long, value_name = "FILE", required = true)]
    patch: Option<PathBuf>,
    /// The issue's text
    #[arg(long, value_name = "FILE", required = true)]
    issue: Option<PathBuf>,
    /// Take the model from this agent version [default: the judge in the settings]
    #[arg(long, value_name = "FILE")]
    agent: Option<PathBuf>,
    /// Also check this description of the patch against it
    #[arg(long, value_name = "FILE")]
    explanation: Option<PathBuf>,
    /// Do not run the tests and lint first
    #[arg(long)]
    no_verify: bool,
}

#[derive(Subcommand)]
enum JudgeCommand {
    /// Measure the judge against people's ratings, merge outcomes and itself
    Calibrate(Calibrate),
}

#[derive(Serialize, Template)]
#[template(path = "terminal/outcome.txt")]
struct Fixed {
    #[serde(flatten)]
    outcome: Outcome,
    patch: String,
}

impl Checkout {
    async fn open(&self) -> Result<(Repo, String, Option<RepositoryConfig>)> {
        let (repo, base) = Repo::borrow(&self.repo, &self.base).await?;
        let config = self.config.as_deref().map(RepositoryConfig::load).transpose()?;
        if let (None, Ok(in_checkout)) = (&config, fs::read(self.repo.join(REPOSITORY_FILE)))
            && repo.read(&base, REPOSITORY_FILE).await? != Some(in_checkout)
        {
            tracing::warn!(
                "{REPOSITORY_FILE} is read from the base commit, not the checkout; commit it or pass --config"
            );
        }
        Ok((repo, base, config))
    }
}

impl Fix {
    pub async fn run(self, settings: Settings, output: Output) -> Result<Status> {
        let issue = read_issue(&self.issue)?;
        let (repo, base, config) = self.checkout.open().await?;
        if let Some(out) = &self.out {
            let writable = !out.is_dir() && (out.exists() || tempfile::tempfile_in(out.with_file_name(".")).is_ok());
            ensure!(writable, "cannot write {}; give --out a file in a folder that exists", out.display());
        }
        let store = Store::open(&settings).await?;
        let (id, AttemptRow { start, ended }) = match self.resume {
            Some(id) => (
                id.clone(),
                store.attempt(&id).await?.with_context(|| format!("there is no attempt `{id}` to resume"))?,
            ),
            None => {
                let agent = self.agent.as_deref().map_or_else(|| settings.load_agent(), AgentFile::load)?;
                let lessons = crate::workflows::lessons::in_use_by_name(&store, &repo.full_name().await?).await?;
                let briefing = Briefing { lessons, ..Briefing::of(issue) };
                (
                    random_id(),
                    AttemptRow { start: Start { base, briefing, version: AgentVersion::freeze(agent) }, ended: None },
                )
            }
        };

        tracing::info!("attempt {id}");
        let (caps, pipeline) = ([Cap::daily(settings.usd_per_day)], Pipeline::new(settings)?);
        let ended = match ended {
            Some(ended) => Ok(ended),
            None => {
                pipeline
                    .attempt(
                        &store,
                        &id,
                        Inputs { repo: &repo, start: &start, config, rubric_at: &start.base, requests: &[] },
                        &caps,
                    )
                    .await
            }
        };
        if ended.is_err() && store.whole_trace_layout(&id).await?.1 > 1 {
            tracing::info!("the steps so far are saved; add `--resume {id}` to go on from them");
        }
        let (outcome, patch) = ended.inspect_err(|error| show_fault(error, output))?;

        let fixed = Fixed { outcome, patch: String::from_utf8_lossy(&patch).into_owned() };
        let status = output.show(&fixed, &fixed, Status::of(fixed.outcome.verdict.verdict))?;
        match &self.out {
            Some(out) => fs::write(out, patch)
                .with_context(|| format!("cannot write {}; try another with `--resume {id}`", out.display()))?,
            None if output.json || patch.is_empty() => {}
            None => output::write(|out| out.write_all(&[b"\n", &patch[..]].concat()))?,
        }
        Ok(status)
    }
}

impl Verify {
    pub async fn run(self, settings: Settings, output: Output) -> Result<Status> {
        let (repo, base, config) = self.checkout.open().await?;
        let verdict = match self.apply(&repo, &base).await? {
            None => verify::reject_oversized(),
            Some(patch) => {
                verdict(settings, &repo, &patch, config).await.inspect_err(|error| show_fault(error, output))?
            }
        };
        output.show(&verdict, &verdict.text(), Status::of(verdict.verdict))
    }

    /// Nothing when the patch is past the size limit.
    async fn apply(&self, repo: &Repo, base: &str) -> Result<Option<Patch>> {
        let (file, mut diff) = (self.patch.display(), vec![]);
        let read =
            File::open(&self.patch).and_then(|file| file.take(MAX_PATCH_BYTES as u64 + 1).read_to_end(&mut diff));
        if read.with_context(|| format!("cannot read the patch {file}; check the path"))? > MAX_PATCH_BYTES {
            return Ok(None);
        }
        let mismatch = || {
            format!(
                "{file} does not apply to {}; make it with `git diff --binary`, or name its --base",
                self.checkout.base
            )
        };
        repo.apply(base, &diff).await.map(Some).with_context(mismatch)
    }
}

impl Judge {
    pub async fn run(self, settings: Settings, output: Output) -> Result<Status> {
        if let Some(JudgeCommand::Calibrate(calibrate)) = self.command {
            return calibrate.run(settings, output).await;
        }
        let (Some(checkout), Some(patch), Some(issue)) = (self.checkout, self.patch, self.issue) else {
            bail!("name what to review with --repo, --patch and --issue")
        };
        let (subject, issue) = (Verify { checkout, patch }, read_issue(&issue)?);
        let explanation =
            self.explanation.map(|file| text::read(&file, "explanation")).transpose()?.unwrap_or_default();
        let (repo, base, config) = subject.checkout.open().await?;
        let Some(patch) = subject.apply(&repo, &base).await?.filter(|patch| !patch.changes.is_empty()) else {
            bail!("the patch is empty or larger than {} MiB, so there is nothing to review", MAX_PATCH_BYTES >> 20)
        };
        let config = if let Some(config) = config { config } else { repo.config(&base).await? };
        let rubric = Rubric::extended_by(&config.rubric)?;
        let agent = self.agent.as_deref().map_or_else(|| settings.load_judge(), AgentFile::load)?;
        let (model, store) = (Model::new(&agent.model, &settings)?, Store::open(&settings).await?);
        let (caps, samples) = (&[Cap::daily(settings.usd_per_day)], settings.judge_samples.get());

        let verdict =
            if self.no_verify { Ok(None) } else { verdict(settings, &repo, &patch, Some(config)).await.map(Some) };
        let verdict = verdict.unwrap_or_else(|error| {
            tracing::warn!("the judge sees no test results: {}", sentence(&error));
            None
        });
        let case =
            Case { issue: &issue, repo: &repo, patch: &patch, verdict: verdict.as_ref(), explanation: &explanation };
        let review =
            judge::Judge { model: &model, store: &store, caps, rubric: &rubric, samples }.review(&case).await?;
        output.show(&review, &review.text(), Status::good_if(review.status == ReviewStatus::Pass))
    }
}

async fn verdict(settings: Settings, repo: &Repo, patch: &Patch, config: Option<RepositoryConfig>) -> Result<Verdict> {
    if let Some(verdict) = verify::reject_unrun(patch) {
        return Ok(verdict);
    }
    let warm = Pipeline::new(settings)?.prepare(repo, &patch.base, config).await?;
    Verifier::new(repo, &warm).verify(patch).await
}

fn read_issue(file: &Path) -> Result<String> {
    let issue = text::read(file, "issue file")?;
    ensure!(!issue.trim().is_empty(), "the issue file {} is empty; describe the problem in it", file.display());
    Ok(issue)
}

/// A program that asked for JSON gets the verdict `error`, beside the sentence on stderr.
fn show_fault(error: &anyhow::Error, output: Output) {
    if output.json {
        let verdict =
            Verdict { reasons: vec![sentence(error)], output: Trouble::of(error).output, ..Verdict::default() };
        output.show(&verdict, &"", Status::Fault).ok();
    }
}
