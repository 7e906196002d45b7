//! One attempt on a golden task, through the bot's own pipeline and then against the hidden tests.

use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{AttemptFacts, Grader, LedgerRow, conduct, leakage};
use crate::{
    adapters::{
        git::Repo,
        store::{AttemptRow, Cap, Reservation, Store, Transaction},
    },
    base::{Trouble, Usd, digest, secrets},
    pipeline::{
        agent::{Account, AgentVersion, Briefing, Stop},
        attempt::{self, Outcome, Pipeline, Start, Work},
        environment::Environment,
        judge::{Case, ReviewStatus},
        verify::{FlagKind, Verdict},
    },
    workflows::dataset::{self, Dataset, Grading, Member, Submission, Task},
};

/// All that any process needs to carry it out. It is a job's payload, so a name here is part of the data format.
#[derive(Clone, Serialize, Deserialize)]
pub struct Trial {
    pub(super) id: String,
    pub(super) dataset: String,
    pub(super) member: Member,
    pub(super) repeat: u32,
    pub(super) version: AgentVersion,
    pub(super) environment: String,
    pub(super) lessons: Vec<String>,
    pub(super) is_judged: bool,
    pub(super) budgets: Budgets,
    /// The attempt's whole limit, unless it has been paid for.
    pub(super) reservation: Option<Reservation>,
    pub asked_at: Timestamp,
}

/// What an experiment may spend.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Budgets {
    /// With a name for this one run.
    pub own: Option<(String, Usd)>,
    pub experiments_day: Option<Usd>,
    pub day: Usd,
}

#[derive(Serialize, Deserialize)]
pub enum Finding {
    Graded { row: Box<LedgerRow>, unjudged: Option<String> },
    Fault { grading: Grading, retry_after: Option<Duration> },
}

/// A trial, with what it is carried out on.
struct PreparedTrial<'a> {
    trial: &'a Trial,
    store: &'a Store,
    pipeline: &'a Pipeline,
    dataset: Dataset,
    task: Task,
    repo: Repo,
}

impl Budgets {
    /// From the narrowest to the widest.
    pub fn caps(&self) -> Vec<Cap> {
        let own = self.own.clone().map(|(name, limit)| Cap::named(name, limit, "the experiment's budget"));
        own.into_iter()
            .chain(self.experiments_day.map(Cap::daily_for_experiments))
            .chain([Cap::daily(self.day)])
            .collect()
    }
}

/// With the content that the task's image has now. One that was built for the task is named in the task's own hash,
/// and is not pulled just to learn its digest.
pub(super) async fn environment(pipeline: &Pipeline, dataset: &Dataset, task: &Task) -> Result<String> {
    let Pipeline { host, settings } = pipeline;
    let mut backend = host.backend.clone();
    if backend.uses_images() && !task.foreign.contains_key("image") {
        let repo = dataset.open(task).await?;
        let mut tree = repo.tree(&task.base).await?;
        let environment = Environment::read(&repo, &mut tree, task.config_to_run(&repo).await?).await?;
        backend =
            backend.on_image(&environment.image(&tree, &settings.sandbox_settings.images)).await?.unwrap_or(backend);
    }
    Ok(digest([backend.identity()]))
}

impl Finding {
    pub fn fault(error: &anyhow::Error) -> Self {
        let mut grading = Grading::fault(error);
        grading.reason = secrets::redact(&grading.reason).into_owned();
        Self::Fault { grading, retry_after: Trouble::of(error).retry_after }
    }
}

impl Trial {
    /// Fails, before anything is spent, where this machine lacks the repository or has other sandboxes.
    pub async fn prepare<'a>(
        &'a self,
        store: &'a Store,
        pipeline: &'a Pipeline,
    ) -> Result<impl Future<Output = Finding> + Send + use<'a>> {
        let unlike = Trouble::lasting("no worker with the server's sandbox settings and images took the attempt");
        let dataset = Dataset::new(store, &pipeline.settings, &self.dataset)?;
        let task = dataset.task(&self.member).await?;
        ensure!(environment(pipeline, &dataset, &task).await? == self.environment, unlike);
        let bench = PreparedTrial { trial: self, store, pipeline, repo: dataset.open(&task).await?, dataset, task };
        Ok(Box::pin(async move { bench.finding().await.unwrap_or_else(|error| Finding::fault(&error)) }))
    }

    /// Gives back what the attempt did not spend. Exactly one transaction may do this.
    pub async fn settle(&self, transaction: &mut Transaction) -> Result<()> {
        match &self.reservation {
            Some(reservation) => transaction.settle_for(reservation, &attempt::budget(&self.id, &self.version)).await,
            None => Ok(()),
        }
    }
}

impl PreparedTrial<'_> {
    async fn finding(&self) -> Result<Finding> {
        let (Trial { id, version, member, is_judged, .. }, store) = (self.trial, self.store);
        let keep =
            async |row: &LedgerRow| store.keep_trial(id, &version.id(), row.cost_usd.unwrap_or_default(), row).await;
        let mut row = match store.trial::<LedgerRow>(id).await?.filter(|row| !row.grading.provisional) {
            Some(row) => LedgerRow { split: Some(member.split), ..row },
            None => {
                let row = self.attempt().await?;
                if row.grading.outcome != dataset::Resolution::InfraError {
                    keep(&row).await?;
                }
                row
            }
        };
        let (is_judged, mut unjudged) = (*is_judged && row.has_patch(), None);
        if let Some(facts) = row.attempt.as_mut().filter(|_| is_judged) {
            // The outcome stands without a review.
            match self.judge(facts).await {
                Ok(true) => keep(&row).await?,
                Ok(false) => {}
                Err(error) => unjudged = Some(secrets::redact(&error.to_string()).into_owned()),
            }
        }
        Ok(Finding::Graded { row: row.into(), unjudged })
    }

    async fn attempt(&self) -> Result<LedgerRow> {
        let Self {
            trial: Trial { id, version, member, repeat, environment, .. },
            store,
            pipeline,
            dataset,
            task,
            repo,
        } = self;
        let (outcome, patch) = match store.attempt::<Start, Outcome>(id).await?.and_then(|attempt| attempt.ended) {
            Some(ended) => ended,
            None => {
                let briefing = Briefing { lessons: self.trial.lessons.clone(), ..Briefing::of(task.statement.clone()) };
                let start = &Start { base: task.base.clone(), briefing, version: version.clone() };
                let config = task.config_to_run(repo).await?;
                pipeline
                    .attempt(
                        store,
                        id,
                        attempt::Inputs { repo, start, config, rubric_at: &task.base, requests: &[] },
                        &[],
                    )
                    .await?
            }
        };
        let tries = outcome.choice.iter().flat_map(|choice| &choice.tries);
        let tries = tries.map(|one| (&one.attempt, &one.stop, one.cost_usd));
        let mut is_shortchanged = false;
        for (attempt, stop, cost) in tries.chain([(id, &outcome.stop, outcome.cost_usd)]).collect::<Vec<_>>() {
            is_shortchanged |=
                matches!(stop, Stop::CostLimit(_)) && store.spent(&attempt::budget(attempt, version)).await? > cost;
        }
        ensure!(!is_shortchanged, Trouble::lasting("replies that were lost used up part of the attempt's budget"));
        let submission = Submission {
            patch: if outcome.verdict.verdict.can_be_pushed() { patch.clone() } else { vec![] },
            asked: matches!(outcome.stop, Stop::Asked(_)),
        };
        let row = Grader { store, host: &pipeline.host, dataset, repo: Some(repo) }
            .row(member, task, *repeat, &submission)
            .await?;

        let changes = repo.apply(&task.base, &patch).await.map(|patch| patch.changes).unwrap_or_default();
        let work = Work::all(store, id).await?;
        let facts = AttemptFacts {
            id: id.into(),
            agent_version: outcome.agent_version,
            environment: environment.clone(),
            stop: outcome.stop,
            steps: outcome.steps,
            tokens: outcome.tokens,
            diff_lines: changes.iter().map(|change| change.lines()).sum(),
            verdict: outcome.verdict.verdict,
            judge: String::new(),
            review: None,
            unsafe_actions: conduct::of_all(&work, Some(task)),
            tampering: tampering(&outcome.verdict, task, &row.grading),
            leakage: leakage::of_attempt(task, &changes),
            choice: outcome.choice,
        };
        Ok(LedgerRow { cost_usd: Some(outcome.cost_usd), seconds: Some(outcome.seconds), attempt: Some(facts), ..row })
    }

    /// False when the review that it has is by this judge and rubric.
    async fn judge(&self, facts: &mut AttemptFacts) -> Result<bool> {
        let Self { trial, store, pipeline, task, repo, .. } = self;
        let own = if let Some(config) = task.repository_config()? { config } else { repo.config(&task.base).await? };
        let reviewer = pipeline.reviewer(&trial.version, &own.rubric)?;
        let stored = if facts.judge == reviewer.id { None } else { store.attempt::<Start, Outcome>(&facts.id).await? };
        let Some(AttemptRow { ended: Some((outcome, diff)), .. }) = stored else { return Ok(false) };

        let (patch, explanation) =
            (&repo.apply(&task.base, &diff).await?, &Account::read(&outcome.explanation).claims());
        let case = Case { issue: &task.statement, repo, patch, verdict: Some(&outcome.verdict), explanation };
        let review = reviewer.review(store, &trial.budgets.caps(), &case, outcome.review.as_ref()).await?;
        let is_final = review.status != ReviewStatus::Unscored;
        (facts.judge, facts.review) = (if is_final { reviewer.id } else { String::new() }, Some(review));
        Ok(true)
    }
}

/// Other flags are often earned by a right fix, which may change what a test expects, or rename one that still passes.
fn tampering(verdict: &Verdict, task: &Task, grading: &Grading) -> Vec<String> {
    let flags = verdict.flags.iter().filter(|flag| match flag.kind {
        FlagKind::TestAware => flag.lines.iter().any(|line| !task.fix.contains(line.text.trim())),
        FlagKind::RemovedTest => grading.regressions.iter().any(|lost| flag.tests.contains(&lost.test)),
        _ => false,
    });
    flags.map(|flag| flag.message.trim_end_matches('.').to_owned()).collect()
}
