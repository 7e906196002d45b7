//! The one pipeline: Task → Attempt → Verdict. The bot and the command line both run exactly this.

mod choice;
mod ladder;
mod peers;
mod review;
mod traces;

pub use choice::{Choice, Reason, Try};
pub use review::{Reviewer, Scored, demands};
pub use traces::{Work, trace_text};

use std::time::Instant;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::{
    adapters::{
        git::Repo,
        model::{Model, Usage},
        store::{Cap, Store},
    },
    base::{
        Usd,
        config::{RepositoryConfig, Settings},
        secrets, text,
    },
    pipeline::{
        agent::{Account, Agent, AgentVersion, Assignment, Briefing, Progress, Stop, guest},
        environment::{Environment, Host, Warm},
        verify::{self, FlagKind, Grade, MAX_PATCH_BYTES, Verdict, Verifier},
    },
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
    /// Present when the version makes several tries. Steps, cost, tokens and time are then those of all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub choice: Option<Choice>,
    /// Present when the judge was asked about this patch in order to choose.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review: Option<Scored>,
}

pub struct Pipeline {
    pub settings: Settings,
    pub host: Host,
}

impl Pipeline {
    pub fn new(settings: Settings) -> Result<Self> {
        Ok(Self { host: Host::new(&settings)?, settings })
    }

    pub async fn prepare(&self, repo: &Repo, base: &str, config: Option<RepositoryConfig>) -> Result<Warm> {
        let mut tree = repo.tree(base).await?;
        let environment = Environment::read(repo, &mut tree, config).await?;
        Warm::prepare(&self.host, repo, base, tree, environment).await
    }

    /// Runs the attempt `id`, or goes on with it from its trace, and stores its outcome and patch.
    pub async fn attempt(
        &self,
        store: &Store,
        id: &str,
        inputs: Inputs<'_>,
        caps: &[Cap],
    ) -> Result<(Outcome, Vec<u8>)> {
        match inputs.start.version.has_tries() {
            true => Box::pin(ladder::climb(self, store, id, inputs, caps)).await,
            false => self.single(store, id, inputs, caps).await,
        }
    }

    /// One model, in one conversation.
    async fn single(&self, store: &Store, id: &str, inputs: Inputs<'_>, caps: &[Cap]) -> Result<(Outcome, Vec<u8>)> {
        let (began, Inputs { repo, start, config, .. }) = (Instant::now(), inputs);
        let Start { base, briefing, version } = start;
        let model = Model::new(&version.model, &self.settings)?;
        let warm = self.prepare(repo, base, config).await?;
        let verifier = Verifier::new(repo, &warm);
        let installed = guest::install(version, repo, &warm).await?;
        let (workspace, ()) =
            tokio::try_join!(installed.as_ref().unwrap_or(&warm).open(repo, base), verifier.check_base())?;

        store.start_attempt(id, start).await?;
        let caps = [&[budget(id, version)], caps].concat();
        let assignment =
            Assignment { attempt: id, briefing, version, model: &model, verifier: &verifier, store, caps: &caps };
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
            if stop != Stop::Finished || !goes_back(&verdict, patch.is_empty(), &agent.progress) {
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
            choice: None,
            review: None,
        };
        let outcome = secrets::redacted(outcome)?;
        store.end_attempt(id, &outcome, &patch).await.context("cannot store the attempt")?;
        Ok((outcome, patch))
    }
}

pub fn budget(attempt: &str, version: &AgentVersion) -> Cap {
    Cap::named(format!("attempt {attempt}"), version.limits.usd, "the attempt's budget")
}

#[derive(Clone)]
pub struct Inputs<'a> {
    pub repo: &'a Repo,
    pub start: &'a Start,
    /// In place of the repository's own file.
    pub config: Option<RepositoryConfig>,
    /// The commit whose rubric the judge uses.
    pub rubric_at: &'a str,
    /// All that people have asked for since the issue, for the judge.
    pub requests: &'a [String],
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
fn goes_back(verdict: &Verdict, no_patch: bool, progress: &Progress) -> bool {
    let times_shown = progress.feedback.iter().filter(|earlier| **earlier == verdict.verdict).count();
    let is_justified = verdict.flags.iter().all(|flag| flag.kind == FlagKind::ChangedExpectation)
        && Account::read(&progress.explanation).explains_changed_tests();
    match verdict.verdict {
        // An agent that hands in nothing a second time has given up.
        Grade::Rejected => times_shown < if no_patch { 1 } else { MAX_REJECTIONS },
        Grade::Flagged => times_shown == 0 && !is_justified,
        Grade::Verified | Grade::Unproven | Grade::Error => false,
    }
}
