//! Whether to try again, and whose patch to keep. Pure.
//!
//! Evidence is asked for only when it could change the answer: the verdict first, then the tries' own tests, and
//! last the judge, which costs money. No hidden test is among it.

#[cfg(test)]
mod tests;

use std::{cmp::Reverse, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    adapters::model::Usage,
    base::Usd,
    pipeline::{agent::Stop, judge::ReviewStatus, verify::Grade},
};

/// One model's attempt, among those of a version that makes several.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Try {
    /// Its trace, patch and verdict are stored under this id.
    pub attempt: String,
    pub model: String,
    #[serde(flatten)]
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    pub stop: Stop,
    pub verdict: Grade,
    pub steps: usize,
    #[schemars(with = "serde_json::Value")]
    pub tokens: Usage,
    /// Without the judge's.
    pub cost_usd: Usd,
    /// Added and removed.
    pub diff_lines: usize,
    /// Whether it was cut short before it had changed the work that it was given.
    pub is_idle: bool,
    /// The tries, from 1, whose proving tests its patch fails. Absent when nothing depended on it.
    pub fails_tests_of: Option<Vec<usize>>,
    /// Absent when nothing depended on it.
    pub review: Option<ReviewStatus>,
    /// The sum of the judge's scores.
    pub points: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Choice {
    /// From 1.
    pub chosen: usize,
    pub model: String,
    pub reason: Reason,
    pub judge_cost_usd: Usd,
    pub tries: Vec<Try>,
}

/// What set the chosen try apart.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    First,
    Verdict,
    Tests,
    Judge,
    Tie,
    Question,
    NoPatch,
    Fault,
}

/// Tries are named by their place, from 0.
#[derive(Debug, PartialEq)]
pub enum Next {
    Try,
    /// Run the other tries' tests on this one's patch.
    CrossTest(usize),
    Judge(usize),
    Choose(usize, Reason),
}

/// From the worst to the best. A patch stands as if the judge had passed it until the judge fails it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    /// It could not pay for one step.
    Unbegun,
    Nothing,
    Fault,
    /// With its verdict's merit.
    Failed(u8),
    Flagged,
    Question,
    Accepted(u8),
}

impl Try {
    /// Whether the bot could push it.
    pub fn has_patch(&self) -> bool {
        self.merit() > 0
    }

    fn merit(&self) -> u8 {
        match self.verdict {
            _ if self.is_idle => 0,
            Grade::Rejected | Grade::Error => 0,
            Grade::Flagged => 1,
            Grade::Unproven => 2,
            Grade::Verified => 3,
        }
    }

    fn standing(&self) -> Standing {
        match self.verdict {
            _ if matches!(self.stop, Stop::Asked(_)) => Standing::Question,
            Grade::Error => Standing::Fault,
            _ if !self.has_patch() && self.steps == 0 => Standing::Unbegun,
            _ if !self.has_patch() => Standing::Nothing,
            _ if self.review == Some(ReviewStatus::Fail) => Standing::Failed(self.merit()),
            Grade::Flagged => Standing::Flagged,
            _ => Standing::Accepted(self.merit()),
        }
    }

    /// As in "finished, verified, review: pass".
    pub fn result(&self) -> String {
        let mut parts = vec![self.stop.to_string()];
        parts.push(if self.is_idle { "changed nothing".into() } else { self.verdict.to_string() });
        parts.extend(self.fails_tests_of.iter().flatten().map(|other| format!("fails a test of try {other}")));
        parts.extend(self.review.map(|status| format!("review: {status}")));
        parts.join(", ")
    }
}

/// `plan` has the rung of each try that the version may make, and `tries` are those that it has made.
pub fn next(plan: &[usize], tries: &[Try]) -> Next {
    let Some(last) = tries.len().checked_sub(1) else { return Next::Try };
    // A fault of ours says nothing of a model, so it is no reason to pay for another.
    let following = plan.get(last + 1).filter(|_| tries.iter().all(|one| one.verdict != Grade::Error));
    let mut leaders = Vec::from_iter(0..tries.len());
    keep_best(&mut leaders, |place| tries[place].standing());
    let (latest, best) = (leaders[leaders.len() - 1], &tries[leaders[0]]);
    if following.is_some_and(|rung| *rung == plan[last] || best.standing() < Standing::Question) {
        return Next::Try;
    }
    let mut reason = match best.standing() {
        Standing::Unbegun | Standing::Nothing => return Next::Choose(latest, Reason::NoPatch),
        Standing::Fault => return Next::Choose(latest, Reason::Fault),
        Standing::Question => return Next::Choose(latest, Reason::Question),
        _ if leaders.len() > 1 => Reason::Tests,
        _ if tries.len() == 1 => Reason::First,
        _ if tries.iter().filter(|one| one.merit() >= best.merit()).count() > 1 => Reason::Judge,
        _ => Reason::Verdict,
    };

    if leaders.len() > 1 {
        if let Some(untested) = leaders.iter().find(|place| tries[**place].fails_tests_of.is_none()) {
            return Next::CrossTest(*untested);
        }
        keep_best(&mut leaders, |place| Reverse(tries[place].fails_tests_of.as_ref().map(Vec::len)));
    }
    let has_rival = tries.iter().filter(|one| one.standing() > Standing::Fault).count() > 1;
    if let Some(unjudged) = leaders.iter().find(|place| tries[**place].review.is_none())
        && (has_rival || following.is_some())
    {
        return Next::Judge(*unjudged);
    }
    if leaders.len() > 1 {
        keep_best(&mut leaders, |place| tries[place].points);
        reason = if leaders.len() > 1 { Reason::Tie } else { Reason::Judge };
        keep_best(&mut leaders, |place| (plan.get(place), Reverse(tries[place].diff_lines)));
    }
    Next::Choose(leaders[0], reason)
}

fn keep_best<K: Ord>(places: &mut Vec<usize>, key: impl Fn(usize) -> K) {
    let best = places.iter().map(|place| key(*place)).max();
    places.retain(|place| Some(key(*place)) == best);
}

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::First => "neither the verdict nor the judge refused it",
            Self::Verdict => "it has the best verdict",
            Self::Tests => "it does best on the other tries' tests",
            Self::Judge => "the judge scores it above its rivals",
            Self::Tie => "nothing told the best apart, and it is the latest model's smallest patch",
            Self::Question => "it asks a question, and no try made a patch that stands",
            Self::NoPatch => "no try made a patch that could be pushed",
            Self::Fault => "its patch could not be checked, and no other could be pushed",
        })
    }
}
