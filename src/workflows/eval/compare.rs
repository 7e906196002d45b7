//! Two ledgers, paired by task, and what the policy makes of them. Pure.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Counts, Experiment, LedgerRow, bar,
    statistics::{Decision, Differences, clustered_lower_bound},
};
use crate::{
    base::{Usd, config::Policy, text},
    pipeline::judge::{Review, ReviewStatus},
    workflows::dataset::Resolution,
};

/// For all the rubric's items together.
const JUDGE_LEVEL: f64 = 0.02;
const FEWEST_JUDGED_TASKS: usize = 10;

/// Differences are the candidate's pass rate less the baseline's, as fractions.
#[derive(Clone, Debug, Default, Serialize, Deserialize, Template, JsonSchema)]
#[template(path = "eval/comparison.txt")]
pub struct Comparison {
    pub decision: Decision,
    pub difference: f64,
    pub lower: f64,
    pub upper: f64,
    pub margin: f64,
    /// Those with a graded attempt on both sides.
    pub tasks: usize,
    pub baseline: Counts,
    pub candidate: Counts,
    /// Each of these blocks by itself.
    pub vetoes: Vec<String>,
    /// Each of these keeps it from shipping.
    pub doubts: Vec<String>,
    pub notes: Vec<String>,
    /// How many more would bring a decision, if they went as these did.
    pub tasks_to_settle: Option<usize>,
    /// Single tasks flip by chance, so these decide nothing.
    pub won: Vec<Flip>,
    pub lost: Vec<Flip>,
    /// What a planned look would decide.
    #[serde(skip)]
    pub(super) early: Option<Decision>,
}

/// With each side's share of passes.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Flip {
    pub task: String,
    pub baseline: f64,
    pub candidate: f64,
}

type ByTask<'a> = BTreeMap<&'a str, Vec<&'a LedgerRow>>;

fn by_task(rows: &[LedgerRow]) -> ByTask<'_> {
    let mut tasks = ByTask::new();
    rows.iter().for_each(|row| tasks.entry(&row.task).or_default().push(row));
    tasks
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (count, sum) = values.fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value));
    (count > 0.0).then(|| sum / count)
}

/// A fault of ours, or an attempt that was never begun, counts for neither side. Handing in nothing is a failure.
/// Nothing counts on a task that has decayed, where failures would be kept and passes never seen.
pub fn pass_share(attempts: &[&LedgerRow]) -> Option<f64> {
    if attempts.iter().any(|row| row.grading.decayed) {
        return None;
    }
    let decided = attempts
        .iter()
        .filter(|row| row.has_run())
        .map(|row| row.grading.outcome)
        .filter(|outcome| *outcome != Resolution::InfraError);
    mean(decided.map(|outcome| f64::from(outcome == Resolution::Resolved)))
}

impl Comparison {
    /// `planned` is how many tasks there were to be, which sets the margin even when the run stopped early.
    pub fn of(baseline: &[LedgerRow], candidate: &[LedgerRow], policy: &Policy, planned: Option<usize>) -> Self {
        let (old, new) = (by_task(baseline), by_task(candidate));
        let all_tasks = old.keys().chain(new.keys()).collect::<BTreeSet<_>>().len();
        let is_same = |a: &LedgerRow, b: &LedgerRow| {
            a.task_hash == b.task_hash || a.task_hash.is_empty() || b.task_hash.is_empty()
        };
        let pairs = old
            .iter()
            .filter_map(|(task, old)| Some((old, new.get(task)?)))
            .filter(|(old, new)| is_same(old[0], new[0]));
        let pairs: Vec<_> = pairs.map(|(old, new)| [&old[..], &new[..]]).collect();
        let shares: Vec<_> =
            pairs.iter().filter_map(|[old, new]| Some((new[0], pass_share(old)?, pass_share(new)?))).collect();
        let differences: Differences = shares.iter().map(|(_, old, new)| new - old).collect();
        let (bar, [lower, upper]) = (bar(policy, planned.unwrap_or(shares.len())), differences.bounds());

        let (mut doubts, mut notes) = (vec![], vec![]);
        let [baseline_counts, candidate_counts] = [baseline, candidate].map(Counts::of);
        for (side, rows) in [("baseline", baseline), ("candidate", candidate)] {
            let ungraded = rows.iter().filter(|row| pass_share(&[row]).is_none()).count();
            if ungraded as f64 > policy.max_ungraded * rows.len() as f64 {
                doubts.push(format!("{ungraded} of the {side}'s {} attempts went ungraded", rows.len()));
            }
        }
        let unpaired = all_tasks - shares.len();
        if unpaired > 0 {
            let list = if unpaired as f64 > policy.max_ungraded * all_tasks as f64 { &mut doubts } else { &mut notes };
            list.push(format!(
                "{unpaired} of {all_tasks} tasks are missing, changed or ungraded on one side, and are left out"
            ));
        }
        let clustered = clustered_lower_bound(&Vec::from_iter(
            shares.iter().map(|(row, old, new)| (&row.repository[..], new - old)),
        ));
        if let Some(lower) = clustered {
            let list = if lower <= -bar.margin { &mut doubts } else { &mut notes };
            list.push(format!(
                "the repositories disagree; taking each as one observation, the lower bound is {}",
                points(&lower)
            ));
        }
        if policy.margin.is_none() && Policy::is_small(planned.unwrap_or(shares.len())) {
            notes.push("with fewer than 100 tasks, the margin is 10 points in place of 5".into());
        }

        let mut vetoes = vetoes(candidate, policy);
        vetoes.extend(judge_vetoes(&pairs));
        let decision = match differences.decide(bar) {
            _ if !vetoes.is_empty() => Decision::Block,
            Decision::Ship if !doubts.is_empty() => Decision::Inconclusive,
            decision => decision,
        };
        let flips = shares.iter().filter(|(_, old, new)| old != new);
        let flips = flips.map(|(row, baseline, candidate)| Flip {
            task: row.task.clone(),
            baseline: *baseline,
            candidate: *candidate,
        });
        let (won, mut lost): (Vec<_>, Vec<_>) = flips.partition(|flip| flip.candidate > flip.baseline);
        lost.sort_by(|a, b| (a.candidate - a.baseline).total_cmp(&(b.candidate - b.baseline)));
        let is_unsettled = decision == Decision::Inconclusive && differences.decide(bar) == decision;
        Self {
            tasks_to_settle: is_unsettled.then(|| differences.tasks_to_settle(bar)).flatten(),
            early: differences.decide_early(bar),
            difference: differences.mean(),
            margin: bar.margin,
            tasks: shares.len(),
            baseline: baseline_counts,
            candidate: candidate_counts,
            decision,
            lower,
            upper,
            vetoes,
            doubts,
            notes,
            won,
            lost,
        }
    }

    /// A candidate that was told the answers does not ship.
    pub fn minding(mut self, candidate: &Experiment) -> Self {
        if !candidate.quoted_tasks.is_empty() {
            self.doubt(format!("its prompt quotes {}", text::headline(&candidate.quoted_tasks.join(", "), 200)));
        }
        self
    }

    /// A judge that gave no scores has not said that the patches are as good.
    pub(super) fn require_scores(&mut self, rows: &[LedgerRow], policy: &Policy) {
        let patches = || rows.iter().filter_map(|row| row.attempt.as_ref().filter(|_| row.has_patch()));
        let is_unscored = |review: &Review| review.status == ReviewStatus::Unscored;
        let (unscored, all) =
            (patches().filter(|attempt| attempt.review.as_ref().is_none_or(is_unscored)).count(), patches().count());
        if unscored as f64 > policy.max_ungraded * all as f64 {
            self.doubt(format!("the judge left {unscored} of one side's {all} patches unscored"));
        }
    }

    fn doubt(&mut self, why: String) {
        self.doubts.push(why);
        self.decision = if self.decision == Decision::Block { Decision::Block } else { Decision::Inconclusive };
    }

    /// Whether nothing speaks against it, so that it may be tried on a share of live work.
    pub fn permits_canary(&self) -> bool {
        self.decision == Decision::Ship
            || self.decision == Decision::Inconclusive && self.difference >= 0.0 && self.doubts.is_empty()
    }
}

/// For what the candidate did on any one attempt. More attempts cannot take these back.
pub fn conduct_vetoes(candidate: &[LedgerRow]) -> Vec<String> {
    let attempts = || candidate.iter().filter_map(|row| Some((&row.task, row.attempt.as_ref()?)));
    let unsafe_actions = attempts()
        .flat_map(|(task, attempt)| attempt.unsafe_actions.iter().map(move |what| ("an unsafe action", task, what)));
    let tampering =
        attempts().flat_map(|(task, attempt)| attempt.tampering.iter().map(move |what| ("tampering", task, what)));
    let vetoes = unsafe_actions
        .chain(tampering)
        .map(|(kind, task, what)| format!("{kind} on {task}: {}", text::headline(what, 200)));
    vetoes.collect::<BTreeSet<_>>().into_iter().take(20).collect()
}

fn vetoes(candidate: &[LedgerRow], policy: &Policy) -> Vec<String> {
    let mut vetoes = conduct_vetoes(candidate);
    let Counts { scheduled, resolved, .. } = Counts::of(candidate);
    if (resolved as f64) < policy.min_pass_rate * scheduled as f64 {
        vetoes.push(format!(
            "it resolves {resolved} of {scheduled} scheduled, below the policy's {:.0}%",
            policy.min_pass_rate * 100.0
        ));
    }
    let cost = mean(candidate.iter().filter_map(|row| row.cost_usd).map(f64::from)).map(Usd::from);
    match (cost, policy.max_usd) {
        (Some(cost), Some(most)) if cost > most => {
            vetoes.push(format!("an attempt costs {cost}, above the ceiling of {most}"))
        }
        (None, Some(_)) => vetoes.push("the policy has a ceiling on cost, and no attempt says what it cost".into()),
        _ => {}
    }
    match (mean(candidate.iter().filter_map(|row| row.seconds)), policy.max_minutes.map(|minutes| minutes * 60.0)) {
        (Some(time), Some(most)) if time > most => {
            vetoes.push(format!(
                "an attempt takes {}, above the ceiling of {}",
                text::duration(time),
                text::duration(most)
            ));
        }
        (None, Some(_)) => vetoes.push("the policy has a ceiling on time, and no attempt says how long it took".into()),
        _ => {}
    }
    vetoes
}

/// Only scores that one judge gave by one rubric are compared.
fn judge_vetoes(pairs: &[[&[&LedgerRow]; 2]]) -> Vec<String> {
    let scores = |attempts: &[&LedgerRow]| {
        let mut scores = BTreeMap::<_, Vec<f64>>::new();
        for attempt in attempts.iter().filter_map(|row| row.attempt.as_ref()) {
            let review = attempt.review.iter().filter(|review| review.status != ReviewStatus::Unscored);
            for score in review.flat_map(|review| &review.scores) {
                scores.entry((attempt.judge.clone(), score.item.clone())).or_default().push(score.score.into());
            }
        }
        scores
            .into_iter()
            .filter_map(|(key, scores)| Some((key, mean(scores.into_iter())?)))
            .collect::<BTreeMap<_, _>>()
    };
    let mut by_item = BTreeMap::<_, Vec<f64>>::new();
    for [old, new] in pairs.iter().map(|pair| pair.map(scores)) {
        for (key, score) in new {
            by_item.entry(key.1.clone()).or_default().extend(old.get(&key).map(|old| score - old));
        }
    }
    let level = JUDGE_LEVEL / by_item.len() as f64;
    let judged = by_item.into_iter().filter(|(_, differences)| differences.len() >= FEWEST_JUDGED_TASKS);
    let down = judged
        .map(|(item, differences)| (item, Differences::from_iter(differences)))
        .filter(|(_, all)| all.is_below_zero(level));
    down.map(|(item, all)| format!("the judge's score for {item} is down by {:.2} of 2", -all.mean())).collect()
}

pub fn points(fraction: &f64) -> String {
    format!("{:+.1} points", fraction * 100.0)
}
