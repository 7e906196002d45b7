//! The one pipeline: Task → Attempt → Verdict. The bot and the command line both run exactly this.

use std::time::Instant;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::{
    agent::{Agent, AgentVersion, Assignment, Briefing, Stop, guest},
    base::{Usd, secrets, text},
    config::{ModelConfig, RepositoryConfig, Settings},
    environment::{Environment, Host, Warm},
    git::Repo,
    model::{Model, Usage},
    store::{Cap, Store},
    verify::{self, Grade, MAX_PATCH_BYTES, Verdict, Verifier},
};

/// How often a rejected patch goes back to the agent. A flagged one goes back once.
const MAX_REJECTIONS: usize = 3;

/// All that is needed to begin an attempt, or to begin it again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Start {
    pub base: String,
    pub briefing: Briefing,
    pub version: AgentVersion,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    pub attempt: String,
    pub agent: String,
    pub agent_version: String,
    pub base: String,
    #[serde(flatten)]
    pub stop: Stop,
    pub steps: usize,
    pub cost_usd: Usd,
    pub tokens: Usage,
    pub seconds: f64,
    /// The agent's own words, which are never evidence.
    pub explanation: String,
    #[serde(flatten)]
    pub verdict: Verdict,
}

pub struct Pipeline {
    pub settings: Settings,
    pub host: Host,
}

impl Pipeline {
    pub fn new(settings: Settings) -> Result<Self> {
        Ok(Self { host: Host::new(&settings)?, settings })
    }

    /// The settings' judge or agent, so that every version is scored alike. Failing those, the version's own model.
    pub fn judge_model(&self, version: &AgentVersion) -> Result<ModelConfig> {
        match self.settings.load_judge() {
            Err(_) if self.settings.judge.is_none() && self.settings.agent.is_none() => Ok(version.model.clone()),
            judge => Ok(judge?.model),
        }
    }

    pub async fn prepare(&self, repo: &Repo, base: &str, config: Option<RepositoryConfig>) -> Result<Warm> {
        let mut tree = repo.tree(base).await?;
        let environment = Environment::read(repo, &mut tree, config).await?;
        Warm::prepare(&self.host, repo, base, tree, environment).await
    }

    /// Runs the attempt `id`, or goes on with it from its trace, and stores its outcome and patch.
    pub async fn attempt(&self, store: &Store, id: &str, task: Task<'_>, caps: &[Cap]) -> Result<(Outcome, Vec<u8>)> {
        let (began, Task { repo, start, config }) = (Instant::now(), task);
        let Start { base, briefing, version } = start;
        let model = Model::new(&version.model, &self.settings)?;
        let warm = self.prepare(repo, base, config).await?;
        let verifier = Verifier::new(repo, &warm);
        let installed = guest::install(version, repo, &warm).await?;
        let (workspace, ()) =
            tokio::try_join!(installed.as_ref().unwrap_or(&warm).open(repo, base), verifier.check_base())?;

        store.start_attempt(id, start).await?;
        let caps = [&[budget(id, version)], caps].concat();
        let assignment = Assignment { attempt: id, briefing, version, model: &model, store, caps: &caps };
        let mut agent = Agent::start(assignment, workspace).await?;
        let seconds_before = agent.progress.seconds;

        let (stop, verdict, patch) = loop {
            let stop = agent.work().await?;
            tracing::info!("the agent {stop} after {}", text::count(agent.progress.steps, "step"));
            let (mut verdict, patch) = verify_workspace(&mut agent, repo, &verifier).await?;
            if matches!(stop, Stop::Asked(_) | Stop::GaveUp(_)) {
                (verdict.verdict, verdict.reasons) = (Grade::Rejected, vec![format!("The agent {stop}.")]);
            }
            tracing::info!("the patch is {}", verdict.verdict);
            if stop != Stop::Finished || !goes_back(verdict.verdict, patch.is_empty(), &agent.progress.feedback) {
                break (stop, verdict, patch);
            }
            agent.hand_back(&verdict).await?;
        };

        let outcome = Outcome {
            attempt: id.into(),
            agent: version.name.clone(),
            agent_version: version.id(),
            base: base.clone(),
            stop,
            steps: agent.progress.steps,
            cost_usd: agent.progress.cost,
            tokens: agent.progress.usage,
            seconds: seconds_before + began.elapsed().as_secs_f64(),
            explanation: agent.progress.explanation,
            verdict,
        };
        let outcome = secrets::redacted(outcome)?;
        store.end_attempt(id, &outcome, &patch).await.context("cannot store the attempt")?;
        Ok((outcome, patch))
    }
}

pub fn budget(attempt: &str, version: &AgentVersion) -> Cap {
    Cap::named(format!("attempt {attempt}"), version.limits.usd, "the attempt's budget")
}

pub struct Task<'a> {
    pub repo: &'a Repo,
    pub start: &'a Start,
    /// In place of the repository's own file.
    pub config: Option<RepositoryConfig>,
}

/// Only the patch leaves the agent's sandbox. One that cannot be read is the agent's failure, not ours.
async fn verify_workspace(agent: &mut Agent<'_>, repo: &Repo, verifier: &Verifier<'_>) -> Result<(Verdict, Vec<u8>)> {
    let changes = agent.workspace.changes(MAX_PATCH_BYTES).await?;
    if changes.clipped {
        return Ok((verify::reject_oversized(), vec![]));
    }
    let unreadable = |error| Verdict::rejected(vec![format!("The workspace's changes make no patch: {error}")]);
    let diff = match changes.or_fail() {
        Ok(changes) => changes.stdout,
        Err(error) => return Ok((unreadable(error), vec![])),
    };
    match repo.apply(&agent.workspace.warm.base, &diff).await {
        Ok(patch) => Ok((verifier.verify(&patch).await?, diff)),
        Err(error) => Ok((unreadable(error), diff)),
    }
}

/// Whether the agent gets another go, given the verdicts it has already been shown.
fn goes_back(grade: Grade, no_patch: bool, shown: &[Grade]) -> bool {
    let times_shown = shown.iter().filter(|earlier| **earlier == grade).count();
    match grade {
        // An agent that hands in nothing a second time has given up.
        Grade::Rejected => times_shown < if no_patch { 1 } else { MAX_REJECTIONS },
        Grade::Flagged => times_shown == 0,
        Grade::Verified | Grade::Unproven | Grade::Error => false,
    }
}
