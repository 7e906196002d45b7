//! The life of a labeled issue. `fix` decides, jobs act, and `worker` makes sure that each job runs.

mod brief;
mod ci;
mod command;
mod done;
mod fix;
mod job;
mod learning;
mod listen;
mod mining;
mod mirrors;
mod once;
pub mod orders;
mod outage;
mod outcomes;
mod poll;
mod reconcile;
mod retention;
mod scoring;
mod steps;
mod texts;
mod trials;
mod worker;

pub use ci::Ci;
pub use command::Command;
pub use fix::{Cause, Fix, Halt, Passage, Stage};
pub use job::delivery;
pub use once::run_once;
pub use worker::TRIES;

use anyhow::{Context, Result};

use self::{
    brief::{Attempt, Brief},
    fix::Event,
    job::Job,
};
use crate::{
    adapters::{
        git::Repo,
        github::{App, PullStanding, RepositoryId, Standing},
        store::{Cap, Intake, NewJob, Store},
    },
    base::{Trouble, config::Settings},
    pipeline::{
        agent::AgentVersion,
        attempt::{Outcome, Pipeline},
    },
    workflows::{dataset::Dataset, eval::Releases},
};

pub struct Bot {
    app: App,
    store: Store,
    intake: Intake,
    pipeline: Pipeline,
    outage: outage::Outage,
}

/// What a job leaves to be stored, in the transaction that ends it.
#[derive(Default)]
struct Done {
    new_fix: Option<Fix>,
    events: Vec<(i64, Event)>,
    jobs: Vec<NewJob>,
}

impl Done {
    fn event(fix: i64, event: Event) -> Self {
        Self { events: vec![(fix, event)], ..Self::default() }
    }

    fn then(job: NewJob) -> Self {
        Self::default().and(job)
    }

    fn and(mut self, job: NewJob) -> Self {
        self.jobs.push(job);
        self
    }
}

/// A repository, just fetched.
struct Fetched {
    repo: Repo,
    default_branch: String,
    tip: String,
    /// The tip of the branch that the pull request is for. People can change that.
    target: String,
}

impl Bot {
    /// Refuses to start on settings that could never work, or where nothing can be isolated.
    pub async fn new(settings: Settings, store: Store) -> Result<Self> {
        let app = App::new(&settings)?.remembering(store.clone());
        for file in [&settings.agent, &settings.judge].into_iter().flatten() {
            crate::base::config::AgentFile::load(file)?;
        }
        if let Err(error) =
            settings.load_agent().and_then(|agent| crate::adapters::model::Model::new(&agent.model, &settings))
        {
            tracing::warn!("{error:#}");
        }
        Dataset::new(&store, &settings, &settings.dataset)?;
        if store.dataset_names().await?.is_empty() {
            tracing::info!(
                "there are no golden tasks yet; comment `/agent-fix mine` on any issue to build them from history"
            );
        }
        let pipeline = Pipeline::new(settings)?;
        pipeline.host.backend.start(None).await?;
        Ok(Self { app, intake: Intake::start(store.clone()), store, pipeline, outage: Default::default() })
    }

    /// Every job is safe to repeat.
    async fn perform(&self, job: Job) -> Result<Done> {
        match job {
            Job::Admit { repository, issue, sender } => self.admit(repository, issue, sender).await,
            Job::Hear { repository, remark } => self.hear(repository, remark, false).await,
            Job::Order { repository, remark } => self.hear(repository, remark, true).await,
            Job::Accept { dataset, task } => self.validate_accepted(&dataset, &task).await,
            Job::Label { repository } => {
                self.app.repository(&repository).create_label(&self.settings().label).await.map(|()| Done::default())
            }
            Job::Reply { repository, on, to, reply } => self.reply(&repository, on, to, &reply).await,
            Job::React { repository, on, comment } => {
                self.app.repository(&repository).react(on, comment).await.map(|()| Done::default())
            }
            Job::Notice { repository, number } => self.notice(&repository, number).await,
            Job::Reconcile => self.reconcile().await,
            Job::Scan { repository } => self.scan(&repository).await,
            Job::Follow { fix } => self.follow(fix).await,
            Job::Learn { fix, waits, .. } => self.learn(fix, waits).await,
            Job::ShowLessons { fix, batch } => self.show_lessons(fix, &batch).await,
            Job::Score { fix } => self.score(fix).await,
            Job::Export { fix } => self.export(fix).await,
            Job::Validate { repository, task } => self.validate(&repository, &task).await,
            Job::Mine { repository, on, to, wanted } => self.mine(repository, on, to, wanted).await,
            Job::Step { fix, epoch, watch, .. } => self.step(fix, epoch, watch).await,
            Job::Report { fix, .. } => self.report(fix).await,
            Job::Sync { fix, repository, looks_left, .. } => self.sync(fix, repository, looks_left).await,
        }
    }

    fn settings(&self) -> &Settings {
        &self.pipeline.settings
    }

    fn dataset(&self) -> Result<Dataset> {
        Dataset::new(&self.store, self.settings(), &self.settings().dataset)
    }

    async fn standing(&self, fix: &Fix) -> Result<Standing> {
        self.app.repository(&fix.repository).standing(fix.issue.number, fix.pull(), &self.settings().label).await
    }

    /// The default branch, and with it a pull request's head and base.
    async fn fetch(&self, repository: &RepositoryId, pull: Option<&PullStanding>) -> Result<Fetched> {
        let github = self.app.repository(repository);
        let (repo, default_branch, tip) =
            github.fetch(self.settings(), pull.map(|pull| &pull.head[..]).as_slice()).await?;
        let Some(pull) = pull.filter(|pull| pull.base_branch != default_branch) else {
            return Ok(Fetched { repo, default_branch, target: tip.clone(), tip });
        };
        let target = github
            .branch_head(&pull.base_branch)
            .await?
            .context(Trouble::lasting("the pull request's base is gone"))?;
        github.fetch(self.settings(), &[&target]).await?;
        Ok(Fetched { repo, default_branch, tip, target })
    }

    /// This machine's mirror lacks a commit that only another has fetched, once no branch leads to it.
    async fn bring(&self, repository: &RepositoryId, repo: &Repo, commit: &str) -> Result<()> {
        if repo.tree_id(commit).await.is_err() {
            self.app.repository(repository).fetch(self.settings(), &[commit]).await?;
        }
        Ok(())
    }

    async fn version_for(&self, fix: &Fix) -> Result<AgentVersion> {
        Releases::load(&self.store).await?.version(self.settings(), Some(&fix.key))
    }

    /// An attempt that has ended, with its patch.
    async fn ended(&self, attempt: &str) -> Result<(Brief, Outcome, Vec<u8>)> {
        let Attempt { start, ended } = self.store.attempt(attempt).await?.context("the attempt has not begun")?;
        ended.map(|(outcome, patch)| (start, outcome, patch)).context("the attempt has not ended")
    }

    /// From the narrowest to the widest.
    fn caps(&self, fix: &Fix) -> [Cap; 3] {
        let Settings { usd_per_fix, usd_per_repository_day, usd_per_day, .. } = *self.settings();
        [fix.budget(usd_per_fix), Cap::daily_for(fix.repository.id, usd_per_repository_day), Cap::daily(usd_per_day)]
    }
}
