//! One experiment, or two side by side.

use std::collections::BTreeMap;

use askama::Template;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Paging, sources::Readable};
use crate::{
    base::{Usd, config::Policy, text},
    entry::web::{
        chart::Interval,
        routes::{Page, Visit},
        show::{Badged, link, number, percent},
        site::Answer,
    },
    pipeline::judge::ReviewStatus,
    workflows::{
        dataset::Resolution,
        eval::{Comparison, Counts, Gated, LedgerRow, pass_share, points, report::PassRate},
        signals::metrics::Rate,
    },
};

/// An experiment beside its baseline, over the tasks that the viewer can read.
#[derive(Serialize, JsonSchema, Template)]
#[template(path = "web/comparison.html")]
pub struct ComparisonPage {
    /// The baseline, if there is one, and then the candidate.
    sides: Vec<Side>,
    comparison: Option<Comparison>,
    /// Whether that is what a gate decided. Otherwise it is worked out now, by the default policy.
    is_gated: bool,
    /// False when some tasks are hidden from the viewer.
    is_whole: bool,
    /// Those on which the candidate does worse come first, then those on which it does better.
    tasks: Vec<PairedTask>,
    #[serde(flatten)]
    paging: Paging,
    #[serde(skip)]
    query: Query,
    #[serde(skip)]
    may_promote: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct Query {
    candidate: String,
    baseline: Option<String>,
    page: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
struct Side {
    name: String,
    agent: Option<String>,
    version: Option<String>,
    #[serde(flatten)]
    counts: Counts,
    pass_rate: Option<PassRate>,
    /// Of the attempts that the judge scored.
    review_passes: Rate,
    mean_cost_usd: Option<Usd>,
    mean_steps: Option<f64>,
    mean_seconds: Option<f64>,
}

#[derive(Serialize, JsonSchema)]
struct PairedTask {
    task: String,
    /// For each side, the outcome of each repeat.
    outcomes: Vec<Vec<Resolution>>,
    /// The candidate's share of passes, less the baseline's.
    difference: Option<f64>,
}

impl Side {
    fn of(Readable { experiment, rows, .. }: &Readable) -> Self {
        let mean = |value: fn(&LedgerRow) -> Option<f64>| {
            let values: Vec<_> = rows.iter().filter_map(value).collect();
            (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
        };
        let reviews = rows.iter().filter_map(|row| Some(row.attempt.as_ref()?.review.as_ref()?.status));
        let [passes, fails] = [ReviewStatus::Pass, ReviewStatus::Fail]
            .map(|wanted| reviews.clone().filter(|status| *status == wanted).count());
        Self {
            name: experiment.name.clone(),
            agent: experiment.agent.as_ref().map(|agent| agent.name.clone()),
            version: experiment.agent.as_ref().map(|agent| agent.id()),
            counts: Counts::of(rows),
            pass_rate: PassRate::of(&Vec::from_iter(rows.iter().filter(|row| row.has_run()).cloned())),
            review_passes: Rate::new(passes, passes + fails),
            mean_cost_usd: mean(|row| row.cost_usd.map(f64::from)).map(Usd::from),
            mean_steps: mean(|row| Some(row.attempt.as_ref()?.steps as f64)),
            mean_seconds: mean(|row| row.seconds),
        }
    }
}

fn paired(ledgers: &[Readable]) -> Vec<PairedTask> {
    let mut tasks = BTreeMap::new();
    for (side, ledger) in ledgers.iter().enumerate() {
        for row in &ledger.rows {
            tasks.entry(&row.task).or_insert_with(|| vec![vec![]; ledgers.len()])[side].push(row);
        }
    }
    let pair = |(task, sides): (&String, Vec<Vec<&LedgerRow>>)| PairedTask {
        task: task.clone(),
        outcomes: sides.iter().map(|rows| rows.iter().map(|row| row.grading.outcome).collect()).collect(),
        difference: sides.get(1).and_then(|new| Some(pass_share(new)? - pass_share(&sides[0])?)),
    };
    let mut tasks: Vec<_> = tasks.into_iter().map(pair).collect();
    tasks.sort_by_key(|task| match task.difference.unwrap_or(0.0) {
        0.0 => (2, 0),
        difference => (u8::from(difference > 0.0), (-difference.abs() * 1e3) as i32),
    });
    tasks
}

impl Page for ComparisonPage {
    const PATH: &str = "/comparison";
    const SECTION: &str = "/experiments";
    type Query = Query;

    async fn load(visit: &Visit, query: Query) -> Answer<Self> {
        let mut ledgers = vec![];
        for name in query.baseline.iter().chain([&query.candidate]) {
            ledgers.push(Readable::load(visit, name, None).await?);
        }
        let (sides, is_whole) =
            (Vec::from_iter(ledgers.iter().map(Side::of)), ledgers.iter().all(|side| side.is_whole));
        let (mut comparison, mut is_gated) = (None, false);
        if let [old, new] = &ledgers[..] {
            let gates: Vec<Gated> = visit.site.store.gates(sides[1].version.as_deref().unwrap_or_default()).await?;
            let names = [old, new].map(|side| &side.experiment.name[..]);
            let is_as_now = |then: &Comparison| [then.baseline, then.candidate] == [sides[0].counts, sides[1].counts];
            let gate =
                gates.into_iter().rfind(|gate| is_whole && gate.experiments == names && is_as_now(&gate.comparison));
            let anew = || Comparison::of(&old.rows, &new.rows, &Policy::default(), None);
            is_gated = gate.is_some();
            comparison = Some(match gate {
                Some(gate) => gate.comparison,
                // What the experiment says of itself can name tasks.
                None if is_whole => anew().minding(&new.experiment),
                None => anew(),
            });
        }
        let mut tasks = paired(&ledgers);
        let paging = Paging::cut(&mut tasks, query.page);
        Ok(Self { sides, comparison, is_gated, is_whole, tasks, paging, query, may_promote: visit.viewer.is_operator })
    }

    fn title(&self) -> String {
        self.sides.iter().rev().map(|side| &side.name[..]).collect::<Vec<_>>().join(" against ")
    }
}

impl ComparisonPage {
    fn link(&self, path: &str, task: &str) -> String {
        let baseline = self.query.baseline.as_deref().unwrap_or_default();
        link(path, [("candidate", &self.query.candidate[..]), ("baseline", baseline), ("task", task)])
    }
}

fn pass_interval(rate: &PassRate) -> Interval {
    Interval::of_share([rate.lower, rate.rate, rate.upper])
}

fn difference_interval(of: &Comparison) -> Interval {
    Interval::of_difference([of.lower, of.difference, of.upper], of.margin)
}
