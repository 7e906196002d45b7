//! The whole loop on one machine: the real server, sandbox, git and tests, against a stand-in for GitHub and a
//! recorded model. The tests and benchmarks use the same two.

pub mod github;
pub mod model;
pub mod sample;
mod showcase;
mod tripwire;

pub use showcase::Showcase;
pub use tripwire::Tripwire;

use std::{
    fs,
    io::IsTerminal,
    path::PathBuf,
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use askama::Template;
use axum::Router;
use serde::Serialize;
use tempfile::TempDir;
use tokio::{net::TcpListener, process::Command};
use tokio_util::task::AbortOnDropHandle;
use tracing::info;

use self::{
    github::{MergeMethod, PullRequest, StandIn},
    model::{RecordedModel, Recording},
};
use crate::{
    adapters::store::{Store, changes::Signal},
    base::config::Settings,
    entry::web::{self, Mode, Server, health},
    pipeline::{environment::Host, judge::Review, verify::Grade},
    workflows::{
        bot::{Fix, Halt, Stage},
        signals::Metrics,
    },
};

/// Longer than any attempt that a person would sit through.
const DEADLINE: Duration = Duration::from_secs(2 * 3600);
const SAMPLE_FIXES: usize = 2000;

/// An HTTP server on a free loopback port, which stops when dropped.
struct Local {
    url: String,
    _task: AbortOnDropHandle<Result<()>>,
}

impl Local {
    async fn serve(router: Router) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let server = health::serve_during(listener, router, std::future::pending());
        Ok(Self { _task: AbortOnDropHandle::new(tokio::spawn(server)), url })
    }
}

pub struct Demo {
    url: String,
    settings: Settings,
    store: Store,
    is_recorded: bool,
    _server: AbortOnDropHandle<Result<()>>,
    github: StandIn,
    _model: RecordedModel,
    _folder: TempDir,
}

#[derive(Serialize, Template)]
#[template(path = "terminal/demo.txt")]
pub struct Story {
    pub pull_request: Option<PullRequest>,
    verdict: Grade,
    ci: serde_json::Value,
    review: Option<Review>,
    signals: Vec<Signal>,
    metrics: Metrics,
    status_comment: String,
    review_comment: String,
    /// False when a real model played, and real money was spent.
    recorded_model: bool,
}

impl Demo {
    /// Takes nothing from `own` but its sandbox settings and, for a real `agent`, its model keys.
    pub async fn start(own: &Settings, agent: Option<PathBuf>) -> Result<Self> {
        // Not in /tmp, which in a container lies on an overlay and so cannot carry ours.
        let folder = tempfile::Builder::new().prefix("demo-").tempdir_in(own.data_folder()?)?;
        let mut settings = Settings::default();
        (settings.data, settings.sandbox, settings.sandbox_settings) =
            (folder.path().into(), own.sandbox, own.sandbox_settings.clone());
        let github = StandIn::start(Host::new(&settings)?).await?;
        let model = RecordedModel::start(Recording::sample()).await?;

        let (key_file, recorded_agent) = (folder.path().join("key.pem"), folder.path().join("agent.toml"));
        fs::write(&key_file, github.private_key())?;
        fs::write(&recorded_agent, model.agent_file("anthropic"))?;
        let is_recorded = agent.is_none();
        if !is_recorded {
            (settings.anthropic_api_key, settings.openai_api_key) =
                (own.anthropic_api_key.clone(), own.openai_api_key.clone());
        }
        (settings.agent, settings.listen, settings.ci_settle_seconds) =
            (agent.or(Some(recorded_agent)), "127.0.0.1:0".into(), 0);
        (settings.github_url, settings.webhook_secret) =
            (github.url().parse()?, Some(github.webhook_secret.clone().into()));
        (settings.app_id, settings.private_key_file) = (Some(github::APP_ID), Some(key_file));

        (settings.client_id, settings.client_secret) =
            (Some(github::CLIENT_ID.into()), Some(github.client_secret().into()));
        settings.operators = vec!["maintainer".into()];

        let store = Store::open(&settings).await?;
        let server = Server::bind(settings.clone(), Mode::Demo, Default::default()).await?;
        let url = format!("http://{}", server.listener.local_addr()?);
        github.world().webhook_url = Some(format!("{url}/webhook"));
        Ok(Self {
            url,
            store,
            is_recorded,
            _server: AbortOnDropHandle::new(tokio::spawn(server.run())),
            github,
            _model: model,
            _folder: folder,
            settings,
        })
    }

    pub async fn play(&self) -> Result<Story> {
        let (github, (title, body)) = (&self.github, sample::issue());
        info!("The server, the sandbox, git and the tests are real. GitHub is a local stand-in.");
        match self.is_recorded {
            true => info!(
                "The model is a recording, so nothing is spent: its costs are estimates at a hosted model's prices.\n"
            ),
            false => info!("The model is real, and is billed as usual.\n"),
        }
        github.create_repository(sample::NAME, "main", sample::FILES).await?;
        let issue = github.open_issue(sample::NAME, "reporter", title, body).await;
        info!("▶ label: a maintainer adds `agent-fix` to {}#{issue}, \"{title}\"", sample::NAME);
        info!("▶ attempt: the agent works in a sandbox, then its patch is checked in fresh ones");
        github.label(sample::NAME, issue, "agent-fix", "maintainer").await;
        let fix = self.follow().await?;
        self.until_idle().await?;
        if let Some(Halt::Trouble(trouble)) = fix.halt {
            return Err(trouble.into());
        }

        let (change, _) = self.store.change_of_fix(1).await?.context("no Fix was recorded")?;
        let (signals, metrics) = (self.store.signals_of(change).await?, Metrics::load(&self.store).await?);
        info!("▶ metrics: below, after what the bot wrote on GitHub\n");
        let mut world = github.world();
        let project = world.project(sample::NAME);
        let pull_request = project.pulls.values().next().cloned();
        let text = |post: Option<&serde_json::Value>| Some(post?["body"].as_str()?.split_once('\n')?.1.to_owned());
        Ok(Story {
            status_comment: text(project.comments.first().map(|(_, comment)| comment))
                .context("the bot wrote no comment")?,
            review_comment: text(pull_request.as_ref().and_then(|pull| pull.reviews.first())).unwrap_or_default(),
            pull_request,
            verdict: fix.proposal.as_ref().map_or(Grade::Rejected, |proposal| proposal.pushed.grade),
            ci: serde_json::to_value(fix.proposal.as_ref().and_then(|proposal| Some(&proposal.ci.as_ref()?.result)))?,
            review: fix.proposal.and_then(|proposal| proposal.pushed.review),
            signals,
            metrics,
            recorded_model: self.is_recorded,
        })
    }

    /// Plays the maintainer, from the label to the revert.
    async fn follow(&self) -> Result<Fix> {
        let mut epoch = 0;
        let (number, fix) = loop {
            let rests = |stage| matches!(stage, Stage::Asking | Stage::Held | Stage::Open | Stage::Ended);
            let fix = self.wait(|fix| fix.epoch > epoch && rests(fix.stage)).await?;
            self.until_idle().await?;
            let say =
                async |words: &str| self.github.comment(sample::NAME, fix.issue.number, "maintainer", words).await;
            match (fix.stage, &fix.candidate, fix.pull()) {
                (Stage::Asking, ..) => drop(say("Take the likeliest reading.").await),
                (Stage::Held, Some(patch), _) => {
                    info!("▶ verdict: {}", patch.grade);
                    info!("▶ review: {}", patch.review.clone().unwrap_or_default().status);
                    info!("▶ approval: the issue's author has no write access, so a maintainer reads the diff first");
                    say(&format!("/agent-fix approve {}", patch.hash)).await;
                }
                (_, _, Some(number)) => break (number, fix),
                _ => return Ok(fix),
            }
            epoch = fix.epoch;
        };
        info!("▶ pull request: #{number} opens as a draft");
        let ci = fix.proposal.and_then(|proposal| proposal.ci).map(|ci| ci.result);
        info!("▶ CI: the repository's own workflow ended {}", serde_json::to_string(&ci)?);
        let commit = self.github.merge(sample::NAME, number, MergeMethod::Squash).await?;
        self.wait(|fix| fix.stage == Stage::Merged).await?;
        info!("▶ merge: a maintainer merges it as {}, and that is recorded", &commit[..7]);
        let revert = self.github.revert(sample::NAME, &commit).await?;
        let fix = self.wait(|fix| fix.stage == Stage::Reverted).await?;
        info!("▶ revert: a maintainer undoes it in {}, and that is recorded too", &revert[..7]);
        Ok(fix)
    }

    /// Leaves the dashboard with a made-up past, and with one more real Fix for a person to approve.
    pub async fn linger(&self) -> Result<()> {
        info!("\n▶ dashboard: making up a past for it to show");
        if self.store.fix::<Fix>(1).await?.proposal.is_some() {
            Showcase::fill(&self.store, &self.settings, 1, SAMPLE_FIXES).await?;
        }
        if self.is_recorded {
            let (title, body) = sample::issue();
            let issue = self.github.open_issue(sample::NAME, "reporter", title, body).await;
            self.github.label(sample::NAME, issue, "agent-fix", "maintainer").await;
            let repository = self.store.fix::<Fix>(1).await?.repository.id;
            let rests = |(_, fix): &(i64, Fix)| matches!(fix.stage, Stage::Held | Stage::Ended);
            poll(async || Ok(self.store.fix_of(repository, issue).await?.filter(rests))).await?;
            info!("▶ approval: the issue was filed again, and this time its patch waits for you");
        }
        let link = format!("{}/?key={}", self.url, web::invite(&self.store).await?);
        info!("\nThe dashboard is at {link}");
        info!("That link signs you in once. Press Ctrl-C to stop the server and remove its files.");
        if std::io::stderr().is_terminal() {
            // The link is there for whoever has no desktop.
            let mut open = Command::new(if cfg!(target_os = "macos") { "open" } else { "xdg-open" });
            open.arg(link)
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .process_group(0)
                .spawn()
                .ok();
        }
        std::future::pending().await
    }

    async fn wait(&self, reached: impl Fn(&Fix) -> bool) -> Result<Fix> {
        poll(async || Ok(self.store.fix::<Fix>(1).await.ok().filter(&reached))).await
    }

    /// Until the status comment has had its last update.
    async fn until_idle(&self) -> Result<()> {
        poll(async || Ok((!self.store.has_due_jobs().await?).then_some(()))).await
    }
}

async fn poll<T>(look: impl AsyncFn() -> Result<Option<T>>) -> Result<T> {
    let started = Instant::now();
    loop {
        if let Some(found) = look().await? {
            return Ok(found);
        }
        ensure!(started.elapsed() < DEADLINE, "the demo made no progress; the lines above say why");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
