//! One task of a comparison, down to the trace of each side.

use askama::Template;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{fix::AttemptResult, sources::Readable};
use crate::{
    base::text,
    entry::web::{
        routes::{Page, Visit},
        show::{Badged, link, or_blank},
        site::{Answer, Refusal},
        trace::Trace,
    },
    pipeline::judge::Review,
    workflows::dataset::Resolution,
};

/// What each side did on one task, in one repeat.
#[derive(Serialize, JsonSchema, Template)]
#[template(path = "web/task.html")]
pub struct TaskPage {
    task: String,
    /// From 1.
    repeat: u32,
    repeats: u32,
    /// The baseline, if there is one, and then the candidate.
    sides: Vec<TaskSide>,
    #[serde(skip)]
    query: Query,
}

#[derive(Deserialize, JsonSchema)]
pub struct Query {
    candidate: String,
    baseline: Option<String>,
    task: String,
    repeat: Option<u32>,
    /// The first entry of the traces to show, from 0.
    from: Option<usize>,
}

#[derive(Default, Serialize, JsonSchema)]
struct TaskSide {
    experiment: String,
    /// Absent when this side did not have the task, or not so many repeats.
    outcome: Option<Resolution>,
    reason: String,
    /// These three are present when the attempt was our own.
    result: Option<AttemptResult>,
    review: Option<Review>,
    trace: Option<Trace>,
}

impl Query {
    fn link(&self, path: &str, repeat: Option<u32>) -> String {
        let (baseline, task) = (or_blank(self.baseline.as_ref()), or_blank(repeat.and(Some(&self.task))));
        let values = [self.candidate.clone(), baseline, task, or_blank(repeat)];
        link(path, ["candidate", "baseline", "task", "repeat"].into_iter().zip(values))
    }
}

impl Page for TaskPage {
    const PATH: &str = "/comparison/task";
    const SECTION: &str = "/experiments";
    type Query = Query;

    async fn load(visit: &Visit, query: Query) -> Answer<Self> {
        let (store, repeat) = (&visit.site.store, query.repeat.unwrap_or(1));
        let (mut sides, mut repeats) = (vec![], 0);
        for name in query.baseline.iter().chain([&query.candidate]) {
            let rows = Readable::load(visit, name, Some(&query.task)).await?.rows;
            repeats = rows.iter().map(|row| row.repeat).fold(repeats, u32::max);
            let mut side = TaskSide { experiment: name.clone(), ..TaskSide::default() };
            if let Some(row) = rows.into_iter().find(|row| row.repeat == repeat) {
                (side.outcome, side.reason) = (Some(row.grading.outcome), row.discreet_reason().into());
                if let Some(attempt) = row.attempt {
                    let link = query.link(Self::PATH, Some(repeat)) + "&from=";
                    side.trace.insert(Trace::load(store, &attempt.id, query.from, false, link).await?).side =
                        sides.len();
                    (side.result, side.review) = (AttemptResult::load(store, &attempt.id).await?, attempt.review);
                }
            }
            sides.push(side);
        }
        if sides.iter().all(|side| side.outcome.is_none()) {
            return Err(Refusal::not_found());
        }
        Ok(Self { task: query.task.clone(), repeat, repeats, sides, query })
    }

    fn title(&self) -> String {
        self.task.clone()
    }
}
