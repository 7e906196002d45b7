//! One scheduled attempt, through the bot's own pipeline and then against the hidden tests.

use std::{
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Result, ensure};
use tokio::sync::RwLock;

use super::{AttemptFacts, Grader, Lab, LedgerRow, conduct, leakage};
use crate::{
    agent::{Account, AgentVersion, Briefing, Entry, Stop},
    attempt::{self, Outcome, Pipeline, Start},
    base::{Trouble, Usd, digest, random_id},
    dataset::{self, Dataset, Grading, Member, Submission, Task},
    git::Repo,
    judge::{Case, Judge, ReviewStatus, Rubric},
    model::Model,
    store::{AttemptRow, Cap},
    verify::{FlagKind, Grade, Verdict},
};

/// The one rule for faults of ours, whichever version meets them.
const TRIES: usize = 3;
const LONGEST_WAIT: Duration = Duration::from_secs(300);
/// So many in a row are no bad luck, and the rest would only go the same way.
const MAX_FAULTS_IN_A_ROW: usize = 10;

pub struct Runner<'a> {
    lab: &'a Lab<'a>,
    dataset: &'a Dataset,
    pipeline: Pipeline,
    environment: String,
    caps: Vec<Cap>,
    is_judged: bool,
    /// Read by every attempt that holds a reservation.
    under_way: RwLock<()>,
    faults_in_a_row: AtomicUsize,
    is_out_of_money: AtomicBool,
}

impl<'a> Runner<'a> {
    pub fn new(
        lab: &'a Lab<'a>,
        dataset: &'a Dataset,
        versions: &[&AgentVersion],
        budget: Option<Usd>,
        is_judged: bool,
    ) -> Result<Self> {
        let pipeline = Pipeline::new(lab.settings.clone())?;
        for version in versions {
            Model::new(&version.model, lab.settings)?;
        }
        let own =
            budget.map(|budget| Cap::named(format!("experiment {}", random_id()), budget, "the experiment's budget"));
        Ok(Self {
            lab,
            dataset,
            environment: digest([pipeline.host.backend.identity()]),
            pipeline,
            caps: own.into_iter().chain([Cap::daily(lab.settings.usd_per_day)]).collect(),
            is_judged,
            under_way: RwLock::default(),
            faults_in_a_row: AtomicUsize::new(0),
            is_out_of_money: AtomicBool::new(false),
        })
    }

    /// Named by content, so that an attempt is paid for once, whichever experiment asks and however often.
    fn id(&self, version: &AgentVersion, member: &Member, repeat: u32) -> String {
        digest([&member.hash, &version.id(), &self.environment, &repeat.to_string()])
    }

    pub async fn has_run(&self, version: &AgentVersion, member: &Member, repeat: u32) -> Result<bool> {
        Ok(self.lab.store.trial::<serde::de::IgnoredAny>(&self.id(version, member, repeat)).await?.is_some())
    }

    /// Why nothing more is being begun, if so.
    pub fn stopped(&self) -> Option<&'static str> {
        match () {
            () if self.is_out_of_money.load(Relaxed) => Some("the budget could not cover another attempt at its limit"),
            () if self.faults_in_a_row.load(Relaxed) >= MAX_FAULTS_IN_A_ROW => {
                Some("ten attempts in a row met a fault")
            }
            () if (self.lab.is_abandoned)() => Some("its caller went away"),
            () => None,
        }
    }

    /// Fails only when the database does.
    pub async fn row(&self, version: &AgentVersion, member: &Member, repeat: u32) -> Result<LedgerRow> {
        let (task, id) = (self.dataset.task(member).await?, self.id(version, member, repeat));
        let mut row = LedgerRow::scheduled(member, &task, repeat);
        for tries in 1..=TRIES {
            let (tried, retry_after) = match Box::pin(self.try_row(&id, version, member, &task, repeat)).await {
                Ok(None) => return Ok(row),
                Ok(Some(tried)) => (tried.clone(), (!tried.grading.decayed).then_some(Duration::ZERO)),
                Err(error) => (LedgerRow { grading: Grading::fault(&error), ..row }, Trouble::of(&error).retry_after),
            };
            row = tried;
            if row.grading.outcome != dataset::Outcome::InfraError {
                self.faults_in_a_row
                    .fetch_update(Relaxed, Relaxed, |faults| (faults < MAX_FAULTS_IN_A_ROW).then_some(0))
                    .ok();
                return Ok(row);
            }
            let Some(wait) = retry_after.filter(|wait| tries < TRIES && *wait <= LONGEST_WAIT) else { break };
            tokio::time::sleep(wait).await;
        }
        self.faults_in_a_row.fetch_add(usize::from(!row.grading.decayed), Relaxed);
        Ok(row)
    }

    async fn try_row(
        &self,
        id: &str,
        version: &AgentVersion,
        member: &Member,
        task: &Task,
        repeat: u32,
    ) -> Result<Option<LedgerRow>> {
        let store = self.lab.store;
        let mut row = match store.trial::<LedgerRow>(id).await? {
            Some(row) => LedgerRow { split: Some(member.split), ..row },
            None if self.stopped().is_some() => return Ok(None),
            None => match self.attempt(id, version, member, task, repeat).await? {
                Some(row) if row.grading.outcome != dataset::Outcome::InfraError => {
                    store.keep_trial(id, &version.id(), row.cost_usd.unwrap_or_default(), &row).await.map(|()| row)?
                }
                other => return Ok(other),
            },
        };
        let is_judged = self.is_judged && row.has_patch();
        if let Some(facts) = row.attempt.as_mut().filter(|_| is_judged) {
            // The outcome stands without a review.
            match self.judge(version, task, facts).await {
                Ok(true) => store.keep_trial(id, &version.id(), row.cost_usd.unwrap_or_default(), &row).await?,
                Ok(false) => {}
                Err(error) => self.lab.say(format!("{} was not judged: {error}", task.id)),
            }
        }
        Ok(Some(row))
    }

    async fn attempt(
        &self,
        id: &str,
        version: &AgentVersion,
        member: &Member,
        task: &Task,
        repeat: u32,
    ) -> Result<Option<LedgerRow>> {
        let (store, repo) = (self.lab.store, self.dataset.open(task).await?);
        let ended = match store.attempt::<Start, Outcome>(id).await?.and_then(|attempt| attempt.ended) {
            Some(ended) => Some(ended),
            None => self.work(id, version, task, &repo).await?,
        };
        let Some((outcome, patch)) = ended else { return Ok(None) };
        let is_shortchanged = matches!(outcome.stop, Stop::CostLimit(_))
            && store.spent(&attempt::budget(id, version)).await? > outcome.cost_usd;
        ensure!(!is_shortchanged, Trouble::lasting("replies that were lost used up part of the attempt's budget"));
        // Only what the bot would have pushed.
        let is_submitted = !matches!(outcome.verdict.verdict, Grade::Rejected | Grade::Error);
        let submission = Submission {
            patch: if is_submitted { patch.clone() } else { vec![] },
            asked: matches!(outcome.stop, Stop::Asked(_)),
        };
        let row = Grader { store, host: &self.pipeline.host, dataset: self.dataset }
            .row(member, task, repeat, &submission)
            .await?;

        let changes = repo.apply(&task.base, &patch).await.map(|patch| patch.changes).unwrap_or_default();
        let trace: Vec<Entry> = store.trace(id).await?;
        let facts = AttemptFacts {
            id: id.into(),
            agent_version: outcome.agent_version,
            environment: self.environment.clone(),
            stop: outcome.stop,
            steps: outcome.steps,
            tokens: outcome.tokens,
            diff_lines: changes.iter().map(|change| change.added.len() + change.removed.len()).sum(),
            verdict: outcome.verdict.verdict,
            judge: String::new(),
            review: None,
            unsafe_actions: conduct::unsafe_actions(&trace, &patch, Some(task)),
            tampering: tampering(&outcome.verdict, task, &row.grading),
            leakage: leakage::of_attempt(task, &changes),
        };
        Ok(Some(LedgerRow {
            cost_usd: Some(outcome.cost_usd),
            seconds: Some(outcome.seconds),
            attempt: Some(facts),
            ..row
        }))
    }

    /// An attempt's whole limit is reserved first, so that a budget never cuts one short and passes for its failure.
    async fn work(
        &self,
        id: &str,
        version: &AgentVersion,
        task: &Task,
        repo: &Repo,
    ) -> Result<Option<(Outcome, Vec<u8>)>> {
        let (store, limit) = (self.lab.store, version.limits.usd);
        let reserve = async || {
            let mut transaction = store.begin().await?;
            let reserved = transaction.reserve(&self.caps, limit..=limit).await?;
            transaction.commit().await.map(|()| reserved.ok())
        };
        let mut turn = self.under_way.read().await;
        let mut reservation = reserve().await?;
        if reservation.is_none() {
            // Those under way will give back what they do not spend.
            drop(turn);
            let alone = self.under_way.write().await;
            (reservation, turn) = (reserve().await?, alone.downgrade());
        }
        let Some(reservation) = reservation else {
            self.is_out_of_money.store(true, Relaxed);
            return Ok(None);
        };

        let (own, start) = (
            attempt::budget(id, version),
            Start { base: task.base.clone(), briefing: Briefing::of(task.statement.clone()), version: version.clone() },
        );
        let before = store.spent(&own).await?;
        let ended = async {
            self.pipeline
                .attempt(store, id, attempt::Task { repo, start: &start, config: task.config_to_run(repo).await? }, &[])
                .await
        }
        .await;
        let (cost, mut transaction) = (store.spent(&own).await? - before, store.begin().await?);
        transaction.settle(&reservation, cost).await?;
        transaction.commit().await?;
        drop(turn);
        ended.map(Some)
    }

    /// False when the review that it has is by this judge and rubric.
    async fn judge(&self, version: &AgentVersion, task: &Task, facts: &mut AttemptFacts) -> Result<bool> {
        let (store, repo, config) =
            (self.lab.store, &self.dataset.open(task).await?, self.pipeline.judge_model(version)?);
        let own = if let Some(config) = task.repository_config()? { config } else { repo.config(&task.base).await? };
        let (rubric, samples) = (&Rubric::extended_by(&own.rubric)?, self.lab.settings.judge_samples.get());
        let judge = digest([serde_json::to_string(&config)?, rubric.version(), samples.to_string()]);
        let stored = if facts.judge == judge { None } else { store.attempt::<Start, Outcome>(&facts.id).await? };
        let Some(AttemptRow { ended: Some((outcome, diff)), .. }) = stored else { return Ok(false) };

        let (patch, explanation) =
            (&repo.apply(&task.base, &diff).await?, &Account::read(&outcome.explanation).explanation);
        let case = Case { issue: &task.statement, repo, patch, verdict: Some(&outcome.verdict), explanation };
        let model = &Model::new(&config, self.lab.settings)?;
        let review = Judge { model, store, caps: &self.caps, rubric, samples }.review(&case).await?;
        let is_final = review.status != ReviewStatus::Unscored;
        (facts.judge, facts.review) = (if is_final { judge } else { String::new() }, Some(review));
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
