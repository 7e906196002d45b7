//! A model's review of a patch against a rubric. It follows the verdict, never overrules it, and never sees the
//! agent's account of its own work.

use anyhow::Result;
use askama::Template;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    base::{Usd, digest, text},
    git::{Patch, Repo},
    model::{Answer, Counted, Message, Model, Paid, Request, StopReason},
    store::{Cap, Store},
    verify::{Verdict, VerdictText},
};

const RUBRIC: &str = include_str!("../templates/judge/rubric.md");
/// Each item, with the least score that passes.
const ITEMS: [(&str, u8); 3] = [("correctness", 2), ("scope", 1), ("readability", 1)];
const CONTEXT_LINES: usize = 25;
const MAX_DIFF_BYTES: usize = 300_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Review {
    pub status: ReviewStatus,
    pub scores: Vec<Score>,
    /// Why there are no scores.
    pub problem: Option<String>,
    pub cost_usd: Usd,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReviewStatus {
    Pass,
    Fail,
    Unscored,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Score {
    pub item: String,
    pub score: u8,
    pub reason: String,
}

#[derive(Template)]
#[template(path = "judge/request.md", escape = "none")]
struct Prompt<'a> {
    /// A hash of the material, which therefore cannot close its own tags.
    fence: &'a str,
    issue: &'a str,
    diff: &'a str,
    verdict: Option<VerdictText<'a>>,
}

pub struct Judge<'a> {
    pub model: &'a Model,
    pub store: &'a Store,
    pub caps: &'a [Cap],
}

impl Judge<'_> {
    pub async fn review(&self, issue: &str, repo: &Repo, patch: &Patch, verdict: Option<&Verdict>) -> Result<Review> {
        let diff = repo.diff(patch, CONTEXT_LINES).await?;
        if diff.len() > MAX_DIFF_BYTES {
            return Ok(Review::unscored(format!(
                "the diff is larger than the {} kB that the judge reads",
                MAX_DIFF_BYTES / 1000
            )));
        }
        let (issue, verdict) = (text::clip(issue.trim(), 100_000), verdict.map(Verdict::text));
        let prompt = Prompt { fence: &digest([&*issue, &diff])[..8], issue: &issue, diff: &diff, verdict }.render()?;
        let request =
            Request { system: RUBRIC, tools: &[], messages: &[Message::User(prompt)], counted: Counted::default() };
        Ok(match self.model.ask(&request, self.store, self.caps).await? {
            Answer::OverBudget(cap) => {
                Review::unscored(format!("too little is left of {} of {}", cap.title, cap.limit))
            }
            Answer::ContextFull => Review::unscored("the diff does not fit the judge's context window".into()),
            Answer::Given(Paid { turn, cost, reservation }) => {
                let mut transaction = self.store.begin().await?;
                transaction.settle(&reservation, cost).await?;
                transaction.commit().await?;
                let reply = if turn.stop == StopReason::EndTurn { &turn.text[..] } else { "" };
                Review { cost_usd: cost, ..Review::of_reply(reply) }
            }
        })
    }
}

impl Review {
    pub fn unscored(problem: String) -> Self {
        Self { status: ReviewStatus::Unscored, scores: vec![], problem: Some(problem), cost_usd: Usd::ZERO }
    }

    fn of_reply(reply: &str) -> Self {
        let Some(scores) = scores_in(reply) else {
            return Self::unscored("the judge's reply did not score every item".into());
        };
        let passes = scores.iter().zip(ITEMS).all(|(score, (_, least))| score.score >= least);
        Self {
            status: if passes { ReviewStatus::Pass } else { ReviewStatus::Fail },
            scores,
            problem: None,
            cost_usd: Usd::ZERO,
        }
    }
}

/// Models put prose or a code fence around JSON. The last object that scores every item is the answer.
fn scores_in(reply: &str) -> Option<Vec<Score>> {
    reply.rmatch_indices('{').find_map(|(start, _)| {
        let object: Map<String, Value> =
            serde_json::Deserializer::from_str(&reply[start..]).into_iter().next()?.ok()?;
        let score = |(item, _): &(&str, u8)| {
            let given = object.get(*item)?;
            let score = given["score"].as_u64().filter(|score| *score <= 2)? as u8;
            Some(Score { item: item.to_string(), score, reason: text::headline(given["reason"].as_str()?, 1000) })
        };
        ITEMS.iter().map(score).collect()
    })
}

impl std::fmt::Display for ReviewStatus {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(correctness: &str) -> ReviewStatus {
        let rest = r#""scope": {"reason": "r", "score": 1}, "readability": {"reason": "r", "score": 2}"#;
        Review::of_reply(&format!("Here {{it}} is:\n```json\n{{{correctness} {rest}}}\n```")).status
    }

    #[test]
    fn passing_needs_full_marks_for_correctness() {
        assert_eq!(status(r#""correctness": {"reason": "r", "score": 2},"#), ReviewStatus::Pass);
        assert_eq!(status(r#""correctness": {"reason": "r", "score": 1},"#), ReviewStatus::Fail);
    }

    #[test]
    fn a_missing_or_impossible_score_is_never_a_pass() {
        for correctness in ["", r#""correctness": {"reason": "r", "score": 5},"#, r#""correctness": {"score": 2},"#] {
            assert_eq!(status(correctness), ReviewStatus::Unscored);
        }
    }
}
