//! An attempt by a version that makes several tries. Each try is a plain attempt, stored with its review, so a restart
//! finds here all that has been paid for.

use std::{collections::HashMap, time::Instant};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};

use super::{
    Inputs, Outcome, Pipeline, Start, budget,
    choice::{self, Choice, Next, Reason, Try},
    peers::{self, PeerTests},
    review::{Reviewer, Scored, demands},
};
use crate::{
    adapters::{
        git::Patch,
        model::{Model, Usage},
        store::{AttemptRow, Cap, Store, Tenure, try_id},
    },
    base::{Usd, secrets},
    pipeline::{
        agent::Stop,
        judge::{Case, Review},
    },
};

struct Ladder<'a> {
    pipeline: &'a Pipeline,
    store: &'a Store,
    id: &'a str,
    inputs: Inputs<'a>,
    /// The whole attempt's, and then the caller's.
    caps: Vec<Cap>,
    reviewer: Reviewer<'a>,
    /// The rung of each try that may be made.
    plan: Vec<usize>,
    made: Vec<Made>,
    /// By the place of the try whose tests they are.
    exams: HashMap<usize, PeerTests<'a>>,
}

struct Made {
    model: String,
    outcome: Outcome,
    diff: Vec<u8>,
    /// Absent when the verdict is against it.
    patch: Option<Patch>,
    is_idle: bool,
    fails_tests_of: Option<Vec<usize>>,
}

pub async fn climb(
    pipeline: &Pipeline,
    store: &Store,
    id: &str,
    inputs: Inputs<'_>,
    caps: &[Cap],
) -> Result<(Outcome, Vec<u8>)> {
    let version = &inputs.start.version;
    let config =
        if let Some(config) = &inputs.config { config.clone() } else { inputs.repo.config(inputs.rubric_at).await? };
    let reviewer = pipeline.reviewer(version, &config.rubric)?;
    // A missing key should show before the first model is paid.
    reviewer.model()?;
    for model in version.models() {
        Model::new(model, &pipeline.settings)?;
    }
    store.start_attempt(id, inputs.start).await?;
    let (caps, plan) = ([&[budget(id, version)], caps].concat(), version.plan());
    let mut ladder = Ladder { pipeline, store, id, inputs, caps, reviewer, plan, made: vec![], exams: HashMap::new() };

    // Tests may fall out otherwise a second time. A try that was begun is finished and counted all the same.
    for _ in store.tries(id).await? {
        ladder.make_try().await?;
    }
    let mut seconds_choosing = 0.0;
    let (chosen, reason) = loop {
        let (next, began) = (choice::next(&ladder.plan, &ladder.tries()), Instant::now());
        match next {
            Next::Try => {
                ladder.make_try().await?;
                continue;
            }
            Next::CrossTest(place) => ladder.cross_test(place).await?,
            Next::Judge(place) => ladder.judge(place).await?,
            Next::Choose(place, reason) => break (place, reason),
        }
        seconds_choosing += began.elapsed().as_secs_f64();
    };
    let (outcome, diff) = ladder.conclude(chosen, reason, seconds_choosing);
    store.end_attempt(id, &outcome, &diff).await.context("cannot store the attempt")?;
    Ok((outcome, diff))
}

impl Ladder<'_> {
    fn tries(&self) -> Vec<Try> {
        self.made.iter().map(Made::summary).collect()
    }

    fn judge_cost(&self) -> Usd {
        self.made.iter().filter_map(Made::review).map(|review| review.cost_usd).sum()
    }

    fn cost(&self) -> Usd {
        self.judge_cost() + self.made.iter().map(|made| made.outcome.cost_usd).sum()
    }

    async fn make_try(&mut self) -> Result<()> {
        let (place, Inputs { repo, start: whole, .. }) = (self.made.len(), &self.inputs);
        let id = try_id(self.id, place + 1);
        let AttemptRow { start, ended } = match self.store.attempt::<Start, Outcome>(&id).await? {
            Some(stored) => stored,
            None => {
                let version = whole.version.for_try(place, self.cost());
                AttemptRow { start: Start { version, ..Start::clone(whole) }, ended: None }
            }
        };
        let (model, limit) = (start.version.model.id.clone(), start.version.limits.usd);
        let (outcome, diff) = match ended {
            Some(ended) => ended,
            None => {
                tracing::info!("try {} of at most {}: {model}, with {limit}", place + 1, self.plan.len());
                let inputs = Inputs { start: &start, ..self.inputs.clone() };
                Box::pin(self.pipeline.single(self.store, &id, inputs, &self.caps)).await?
            }
        };
        let patch = match outcome.verdict.verdict.can_be_pushed() {
            false => None,
            true => Some(repo.apply(&start.base, &diff).await?),
        };
        let is_idle = match (&patch, &start.briefing.revision) {
            (Some(patch), Some(given)) if outcome.stop != Stop::Finished => {
                repo.apply(&start.base, &BASE64_STANDARD.decode(&given.patch)?).await?.commit == patch.commit
            }
            _ => false,
        };
        // The others have yet to meet this one's tests.
        if patch.is_some() {
            self.made.iter_mut().for_each(|made| made.fails_tests_of = None);
        }
        self.made.push(Made { model, outcome, diff, patch, is_idle, fails_tests_of: None });
        Ok(())
    }

    async fn cross_test(&mut self, place: usize) -> Result<()> {
        let (repo, start, mut failed) = (self.inputs.repo, self.inputs.start, vec![]);
        let source = self.made[place].patch.as_ref().context("a try with no patch cannot be tested")?;
        for other in 0..self.made.len() {
            let Made { patch: Some(patch), outcome, .. } = &self.made[other] else { continue };
            let tests = peers::fair_tests(&outcome.verdict);
            if tests.is_empty() || patch.commit == source.commit {
                continue;
            }
            if !self.exams.contains_key(&other) {
                let warm = self.pipeline.prepare(repo, &start.base, self.inputs.config.clone()).await?;
                self.exams.insert(other, PeerTests::new(repo, warm, patch, tests).await?);
            }
            if self.exams[&other].is_failed_by(source).await? {
                failed.push(other + 1);
            }
        }
        self.made[place].fails_tests_of = Some(failed);
        Ok(())
    }

    async fn judge(&mut self, place: usize) -> Result<()> {
        let (Inputs { repo, start, requests, .. }, made) = (&self.inputs, &self.made[place]);
        let patch = made.patch.as_ref().context("a try with no patch cannot be judged")?;
        let is_same = |other: &&Made| other.patch.as_ref().is_some_and(|other| other.commit == patch.commit);
        let known = self.made.iter().filter(is_same).find_map(|other| other.outcome.review.clone());
        let scored = match known {
            Some(Scored { terms, review }) => Scored { terms, review: Review { cost_usd: Usd::ZERO, ..review } },
            // A call that was cut off by the end of the process would be paid for twice.
            None if Tenure::is_stopping() => Tenure::park().await,
            None => {
                let issue = &demands(&start.briefing.issue, requests);
                let case = Case { issue, repo, patch, verdict: Some(&made.outcome.verdict), explanation: "" };
                let review = self.reviewer.review(self.store, &self.caps, &case, None).await?;
                Scored { terms: self.reviewer.terms(issue), review: secrets::redacted(review)? }
            }
        };
        tracing::info!("the review of try {}: {}", place + 1, scored.review.status);
        let outcome = &mut self.made[place].outcome;
        outcome.review = Some(scored);
        self.store.amend_attempt(&outcome.attempt, &*outcome).await
    }

    /// The chosen try's outcome, with the totals of all.
    fn conclude(mut self, chosen: usize, reason: Reason, seconds_choosing: f64) -> (Outcome, Vec<u8>) {
        let (tries, cost_usd, judge_cost_usd) = (self.tries(), self.cost(), self.judge_cost());
        let seconds = seconds_choosing + self.made.iter().map(|made| made.outcome.seconds).sum::<f64>();
        let Made { model, outcome, diff, .. } = self.made.swap_remove(chosen);
        let outcome = Outcome {
            attempt: self.id.into(),
            agent_version: self.inputs.start.version.id(),
            steps: tries.iter().map(|one| one.steps).sum(),
            tokens: tries.iter().map(|one| one.tokens).fold(Usage::default(), Usage::plus),
            cost_usd,
            seconds,
            choice: Some(Choice { chosen: chosen + 1, model, reason, judge_cost_usd, tries }),
            ..outcome
        };
        (outcome, diff)
    }
}

impl Made {
    fn review(&self) -> Option<&Review> {
        self.outcome.review.as_ref().map(|scored| &scored.review)
    }

    fn summary(&self) -> Try {
        let changes = self.patch.iter().flat_map(|patch| &patch.changes);
        Try {
            attempt: self.outcome.attempt.clone(),
            model: self.model.clone(),
            stop: self.outcome.stop.clone(),
            verdict: self.outcome.verdict.verdict,
            steps: self.outcome.steps,
            tokens: self.outcome.tokens,
            cost_usd: self.outcome.cost_usd,
            diff_lines: changes.map(|change| change.lines()).sum(),
            is_idle: self.is_idle,
            fails_tests_of: self.fails_tests_of.clone(),
            review: self.review().map(|review| review.status),
            points: self.review().iter().flat_map(|review| &review.scores).map(|score| u32::from(score.score)).sum(),
        }
    }
}
