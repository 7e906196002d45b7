//! A model's review of a patch against a rubric. It follows the verdict, never overrules it, and scores without
//! seeing the agent's account of its own work.

mod definitions;
mod listing;
mod rubric;
mod scores;

pub use rubric::Rubric;
pub use scores::{Place, Score, object_with};

use anyhow::Result;
use askama::Template;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::listing::Part;
use crate::{
    adapters::{
        git::{Patch, Repo},
        model::{Answer, Counted, Message, Model, Paid, Request, StopReason},
        store::{Cap, Store},
    },
    base::{Usd, digest, text},
    pipeline::verify::{Verdict, VerdictText},
};

const CONTEXT_LINES: usize = 25;
const PART_BYTES: usize = 80_000;
const MAX_PARTS: usize = 20;
const MAX_ISSUE_BYTES: usize = 100_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Review {
    pub status: ReviewStatus,
    pub scores: Vec<Score>,
    /// Why there are no scores.
    pub problem: Option<String>,
    /// Absent when there was no explanation, or it could not be checked.
    pub explanation: Option<ExplanationCheck>,
    /// The rubric's version.
    pub rubric: String,
    /// How many parts the diff was read in.
    pub parts: usize,
    pub cost_usd: Usd,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReviewStatus {
    Pass,
    Fail,
    #[default]
    Unscored,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ExplanationCheck {
    pub reason: String,
    pub accurate: bool,
}

/// A review as plain text, for a terminal or for the agent.
#[derive(Template)]
#[template(path = "terminal/review.txt")]
pub struct ReviewText<'a> {
    review: &'a Review,
}

#[derive(Template)]
#[template(path = "judge/request.md", escape = "none")]
struct ReviewPrompt<'a> {
    /// A hash of the material, which therefore cannot close its own tags.
    fence: &'a str,
    issue: &'a str,
    diff: &'a str,
    part: usize,
    parts: usize,
    files: &'a str,
    definitions: &'a str,
    verdict: Option<VerdictText<'a>>,
}

#[derive(Template)]
#[template(path = "judge/explanation-request.md", escape = "none")]
struct ExplanationPrompt<'a> {
    fence: &'a str,
    explanation: &'a str,
    diff: &'a str,
    part: usize,
    parts: usize,
}

pub struct Judge<'a> {
    pub model: &'a Model,
    pub store: &'a Store,
    pub caps: &'a [Cap],
    pub rubric: &'a Rubric,
    pub samples: u8,
}

pub struct Case<'a> {
    pub issue: &'a str,
    pub repo: &'a Repo,
    pub patch: &'a Patch,
    pub verdict: Option<&'a Verdict>,
    /// Checked against the diff once the scores are in.
    pub explanation: &'a str,
}

/// What the judge came to, or why it could not.
type Finding<T> = Result<T, String>;

impl Judge<'_> {
    /// Adds the check of the explanation to a review that has its scores.
    pub async fn complete(&self, mut review: Review, case: &Case<'_>) -> Result<Review> {
        let (parts, _) = case.parts().await?;
        review.explanation = self.check(case.explanation, &parts, &mut review.cost_usd).await?;
        Ok(review)
    }

    pub async fn review(&self, case: &Case<'_>) -> Result<Review> {
        let (parts, paths) = case.parts().await?;
        let mut review = Review { rubric: self.rubric.version(), parts: parts.len(), ..Review::default() };
        if !(1..=MAX_PARTS).contains(&parts.len()) {
            let problem = format!("the judge reads diffs of up to {} kB", MAX_PARTS * PART_BYTES / 1000);
            return Ok(Review { problem: Some(problem), ..review });
        }
        match self.score(case, &parts, &paths.join("\n"), &mut review.cost_usd).await? {
            Err(problem) => review.problem = Some(problem),
            Ok(scores) => {
                let passes = scores.iter().all(|score| score.passes);
                (review.status, review.scores) = (if passes { ReviewStatus::Pass } else { ReviewStatus::Fail }, scores);
            }
        }
        review.explanation = self.check(case.explanation, &parts, &mut review.cost_usd).await?;
        Ok(review)
    }

    async fn score(&self, case: &Case<'_>, parts: &[Part], files: &str, cost: &mut Usd) -> Result<Finding<Vec<Score>>> {
        let (system, definitions) = (self.rubric.to_string(), &definitions::near(case.repo, case.patch).await?);
        let (issue, files) = (&*text::clip(case.issue.trim(), MAX_ISSUE_BYTES), &*text::clip(files, 10_000));
        let mut scored = vec![];
        for (number, part) in (1..).zip(parts) {
            let (diff, verdict) = (&part.text[..], case.verdict.map(Verdict::text));
            let fence = &digest([issue, diff, files, definitions])[..12];
            let prompt =
                ReviewPrompt { fence, issue, diff, part: number, parts: parts.len(), files, definitions, verdict };
            let mut samples = vec![];
            for _ in 0..self.samples {
                let reply = self.ask(&system, prompt.render()?, cost).await?;
                samples.push(reply.and_then(|reply| scores::read(&reply, self.rubric, part)));
            }
            match scores::median(samples) {
                Ok(scores) => scored.push(scores),
                Err(problem) => return Ok(Err(problem)),
            }
        }
        Ok(Ok(scores::worst(scored)))
    }

    async fn check(&self, explanation: &str, parts: &[Part], cost: &mut Usd) -> Result<Option<ExplanationCheck>> {
        if explanation.trim().is_empty() {
            return Ok(None);
        }
        let mut check = None;
        for (part, Part { text: diff, .. }) in (1..).zip(parts) {
            let fence = &digest([explanation, diff])[..12];
            let prompt = ExplanationPrompt { fence, explanation, diff, part, parts: parts.len() }.render()?;
            let reply = self.ask(include_str!("../../../templates/judge/explanation-system.md"), prompt, cost).await?;
            let object = reply.ok().and_then(|reply| scores::object_with("accurate", &reply));
            check = object.and_then(|object| serde_json::from_value::<ExplanationCheck>(object).ok());
            if !check.as_ref().is_some_and(|check| check.accurate) {
                break;
            }
        }
        Ok(check.map(|check| ExplanationCheck { reason: text::headline(&check.reason, 1000), ..check }))
    }

    async fn ask(&self, system: &str, prompt: String, spent: &mut Usd) -> Result<Finding<String>> {
        let request = Request { system, tools: &[], messages: &[Message::User(prompt)], counted: Counted::default() };
        Ok(match self.model.ask(&request, self.store, self.caps).await? {
            Answer::OverBudget(cap) => Err(format!("too little is left of {} of {}", cap.title, cap.limit)),
            Answer::ContextFull => Err("the diff does not fit the judge's context window".into()),
            Answer::Given(Paid { turn, cost, reservation }) => {
                let mut transaction = self.store.begin().await?;
                transaction.settle(&reservation, cost).await?;
                transaction.commit().await?;
                *spent = *spent + cost;
                if turn.stop == StopReason::EndTurn {
                    Ok(turn.text)
                } else {
                    Err("the judge's reply was cut short".into())
                }
            }
        })
    }
}

impl Case<'_> {
    /// The diff as the judge reads it, and the paths that it changes.
    async fn parts(&self) -> Result<(Vec<Part>, Vec<String>)> {
        let (diff, paths) = self.repo.diff(self.patch, CONTEXT_LINES).await?;
        Ok((listing::parts(&diff, &paths, PART_BYTES), paths))
    }
}

impl Review {
    pub fn unscored(problem: String) -> Self {
        Self { problem: Some(problem), ..Self::default() }
    }

    pub fn text(&self) -> ReviewText<'_> {
        ReviewText { review: self }
    }
}

crate::base::display_as_serialized!(ReviewStatus);
