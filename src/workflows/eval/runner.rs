//! Getting each scheduled attempt carried out, here or by the workers, within the budgets.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use tokio::{
    sync::{Mutex, RwLock, RwLockReadGuard, Semaphore, SemaphorePermit},
    time::sleep,
};

use super::{
    Finding, Lab, LedgerRow, Trial,
    trial::{self, Budgets},
};
use crate::{
    adapters::{
        model::Model,
        store::{Cap, JobState, NewJob, Queue, keys},
    },
    base::{Usd, digest, random_id},
    pipeline::{agent::AgentVersion, attempt::Pipeline},
    workflows::{
        dataset::{Dataset, Grading, Member, Resolution, Task},
        lessons::ForTrials,
    },
};

/// The one rule for faults of ours, whichever version meets them.
const TRIES: usize = 3;
const LONGEST_WAIT: Duration = Duration::from_secs(300);
/// So many in a row are no bad luck, and the rest would only go the same way.
const MAX_FAULTS_IN_A_ROW: usize = 10;
/// Few, so that experiments take turns, and little is left in the queue if this process dies.
const MAX_QUEUED: usize = 4;
const FIRST_POLL: Duration = Duration::from_millis(50);
const LONGEST_POLL: Duration = Duration::from_secs(1);
/// An image's tag may be moved during a long experiment, and workers refuse a trial that names what it was before.
const ENVIRONMENT_AGE: Duration = Duration::from_secs(60);

/// A task's environment, with when it was looked up.
type Known = Arc<Mutex<Option<(Instant, String)>>>;

pub struct Runner<'a> {
    lab: &'a Lab<'a>,
    dataset: &'a Dataset,
    pipeline: Pipeline,
    budgets: Budgets,
    is_judged: bool,
    lessons: ForTrials,
    /// By the task's hash.
    environments: Mutex<HashMap<String, Known>>,
    /// Read by every attempt that holds a reservation.
    under_way: RwLock<()>,
    queued: Semaphore,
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
        for model in versions.iter().flat_map(|version| version.models()) {
            Model::new(model, lab.settings)?;
        }
        let day = lab.settings.usd_per_day;
        let share = lab.settings.usd_per_experiment_day.unwrap_or(Usd { micros: day.micros / 2 });
        let own = budget.map(|budget| (format!("experiment {}", random_id()), budget));
        Ok(Self {
            lab,
            dataset,
            pipeline,
            budgets: Budgets { own, experiments_day: lab.has_workers.then_some(share), day },
            is_judged,
            lessons: ForTrials::default(),
            environments: Mutex::default(),
            under_way: RwLock::default(),
            queued: Semaphore::new(MAX_QUEUED),
            faults_in_a_row: AtomicUsize::new(0),
            is_out_of_money: AtomicBool::new(false),
        })
    }

    /// Named by content, so that an attempt is paid for once, whichever experiment asks and however often.
    /// A judge that chooses among tries shapes the patch, so it is then part of the name.
    fn id(
        &self,
        version: &AgentVersion,
        member: &Member,
        environment: &str,
        lessons: &[String],
        repeat: u32,
    ) -> Result<String> {
        let judge = version.has_tries().then(|| self.pipeline.reviewer(version, &[])).transpose()?;
        let parts = [member.hash.clone(), version.id(), environment.into(), repeat.to_string()];
        Ok(digest(parts.into_iter().chain(judge.map(|judge| judge.id)).chain(lessons.iter().cloned())))
    }

    /// A task's environment, and the lessons that cannot give its answer away.
    async fn setting(&self, member: &Member, task: &Task) -> Result<(String, Vec<String>)> {
        let mut lessons = self.lessons.of(self.lab.store, self.dataset, task).await?;
        lessons.retain(|lesson| !super::leakage::quotes(lesson, task));
        Ok((self.environment(member, task).await?, lessons))
    }

    /// Versions and repeats share one look-up, which on containers opens the repository and asks for the image.
    async fn environment(&self, member: &Member, task: &Task) -> Result<String> {
        let known = self.environments.lock().await.entry(member.hash.clone()).or_default().clone();
        let mut known = known.lock().await;
        if let Some((_, environment)) = known.as_ref().filter(|(since, _)| since.elapsed() < ENVIRONMENT_AGE) {
            return Ok(environment.clone());
        }
        let environment = trial::environment(&self.pipeline, self.dataset, task).await?;
        *known = Some((Instant::now(), environment.clone()));
        Ok(environment)
    }

    pub async fn has_run(&self, version: &AgentVersion, member: &Member, repeat: u32) -> Result<bool> {
        let task = self.dataset.task(member).await?;
        let Ok((environment, lessons)) = self.setting(member, &task).await else { return Ok(false) };
        let id = self.id(version, member, &environment, &lessons, repeat)?;
        Ok(self.lab.store.trial::<serde::de::IgnoredAny>(&id).await?.is_some())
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

    /// Fails only when the database does, or the judge's file cannot be read.
    pub async fn row(&self, version: &AgentVersion, member: &Member, repeat: u32) -> Result<LedgerRow> {
        let task = self.dataset.task(member).await?;
        let mut row = LedgerRow::scheduled(member, &task, repeat);
        let (environment, lessons) = match self.setting(member, &task).await {
            Ok(setting) => setting,
            Err(error) => return Ok(LedgerRow { grading: Grading::fault(&error), ..row }),
        };
        let trial = Trial {
            id: self.id(version, member, &environment, &lessons, repeat)?,
            dataset: self.dataset.name.clone(),
            member: member.clone(),
            repeat,
            version: version.clone(),
            environment,
            lessons,
            is_judged: self.is_judged,
            budgets: self.budgets.clone(),
            reservation: None,
            asked_at: Timestamp::now(),
        };
        for tries in 1..=TRIES {
            let retry_after;
            (row, retry_after) = match self.find(trial.clone(), &task).await? {
                None => return Ok(row),
                Some(Finding::Fault { grading, retry_after }) => (LedgerRow { grading, ..row }, retry_after),
                Some(Finding::Graded { row, unjudged }) => {
                    unjudged.inspect(|why| self.lab.say(format!("{} was not judged: {why}", task.id)));
                    let retry_after = (!row.grading.decayed).then_some(Duration::ZERO);
                    (*row, retry_after)
                }
            };
            if row.grading.outcome != Resolution::InfraError {
                self.faults_in_a_row
                    .fetch_update(Relaxed, Relaxed, |faults| (faults < MAX_FAULTS_IN_A_ROW).then_some(0))
                    .ok();
                return Ok(row);
            }
            let Some(wait) = retry_after.filter(|wait| tries < TRIES && *wait <= LONGEST_WAIT) else { break };
            sleep(wait).await;
        }
        self.faults_in_a_row.fetch_add(usize::from(!row.grading.decayed), Relaxed);
        Ok(row)
    }

    /// Nothing when the attempt was never begun.
    async fn find(&self, mut trial: Trial, task: &Task) -> Result<Option<Finding>> {
        let kept = self.lab.store.trial::<LedgerRow>(&trial.id).await?.filter(|row| !row.grading.provisional);
        let needs_review = kept.as_ref().is_some_and(|row| self.is_judged && row.has_patch());
        let split = Some(trial.member.split);
        let kept = kept.map(|row| Finding::Graded { row: LedgerRow { split, ..row }.into(), unjudged: None });
        if kept.is_some() && !needs_review {
            return Ok(kept);
        }
        let (place, mut _turn) = (self.queued.acquire().await?, None);
        if kept.is_none() && self.stopped().is_some() {
            return Ok(None);
        }
        // The workers would pass it round for a long time if none of them had the repository.
        let lack = if self.lab.has_workers { self.dataset.open(task).await.err() } else { None };
        if kept.is_none() && lack.is_none() {
            let Some(turn) = self.reserve(&mut trial).await? else { return Ok(None) };
            _turn = Some(turn);
        }
        let found = match lack {
            Some(error) => Some(Finding::fault(&error)),
            None if self.lab.has_workers => self.hand_out(Trial { asked_at: Timestamp::now(), ..trial }, place).await?,
            None => {
                drop(place);
                Some(self.carry_out(&trial).await?)
            }
        };
        Ok(match (found, kept) {
            (Some(Finding::Fault { grading, .. }), Some(Finding::Graded { row, .. })) => {
                Some(Finding::Graded { row, unjudged: Some(grading.reason) })
            }
            (found, kept) => found.or(kept),
        })
    }

    /// An attempt's whole limit is reserved first, so that a budget never cuts one short and passes for its failure.
    async fn reserve(&self, trial: &mut Trial) -> Result<Option<RwLockReadGuard<'_, ()>>> {
        let (store, limit) = (self.lab.store, trial.version.limits.usd);
        let reserve = async || {
            let mut transaction = store.begin().await?;
            let reserved = transaction.reserve(&self.budgets.caps(), limit..=limit).await?;
            transaction.commit().await.map(|()| reserved)
        };
        let mut turn = self.under_way.read().await;
        let mut reserved = reserve().await?;
        if reserved.is_err() {
            // Those under way will give back what they do not spend, and so will other experiments'.
            drop(turn);
            let alone = self.under_way.write().await;
            loop {
                let has_company = self.has_company().await?;
                reserved = reserve().await?;
                if !has_company || !matches!(reserved, Err(Cap { is_daily: true, .. })) || self.stopped().is_some() {
                    break;
                }
                sleep(LONGEST_POLL).await;
            }
            turn = alone.downgrade();
        }
        trial.reservation = reserved.ok();
        self.is_out_of_money.fetch_or(trial.reservation.is_none(), Relaxed);
        Ok(trial.reservation.is_some().then_some(turn))
    }

    async fn has_company(&self) -> Result<bool> {
        Ok(self.lab.has_workers && self.lab.store.backlog(Queue::Trial).await? != Default::default())
    }

    async fn carry_out(&self, trial: &Trial) -> Result<Finding> {
        let finding = match trial.prepare(self.lab.store, &self.pipeline).await {
            Ok(finding) => finding.await,
            Err(error) => Finding::fault(&error),
        };
        let mut transaction = self.lab.store.begin().await?;
        trial.settle(&mut transaction).await?;
        transaction.commit().await.map(|()| finding)
    }

    /// The worker settles the reservation, so none is left over if this process stops. The lane keeps two experiments
    /// from making the same attempt at once.
    async fn hand_out(&self, trial: Trial, place: SemaphorePermit<'_>) -> Result<Option<Finding>> {
        let (store, key) = (self.lab.store, keys::trial());
        let (payload, lane) = (serde_json::to_string(&trial)?, Some(format!("trial {}", trial.id)));
        let once_key = Some(key.clone());
        store
            .enqueue(NewJob { queue: Queue::Trial, payload, once_key, lane, owner: None, delay: Duration::ZERO })
            .await?;
        let (mut place, mut poll) = (Some(place), FIRST_POLL);
        loop {
            sleep(poll).await;
            poll = (poll * 5 / 4).min(LONGEST_POLL);
            match store.fate(&key).await {
                Ok(JobState::Answered(finding)) => return Ok(Some(serde_json::from_str(&finding)?)),
                Ok(JobState::Failed(error)) => return Ok(Some(Finding::fault(&anyhow!(error)))),
                Ok(JobState::Running) => drop(place.take()),
                Ok(JobState::Waiting) if self.stopped().is_some() => {
                    let mut transaction = store.begin().await?;
                    if transaction.withdraw(&key).await? {
                        trial.settle(&mut transaction).await?;
                        return transaction.commit().await.map(|()| None);
                    }
                }
                Err(error) if (self.lab.is_abandoned)() => return Err(error),
                // The work outlasts a restart of the database, so the wait should too.
                Ok(JobState::Waiting) | Err(_) => {}
            }
        }
    }
}
