//! Lessons, and a writer's decisions on them.

use askama::Template;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Paging,
    fixes::{Choice, repositories},
};
use crate::{
    entry::web::{
        routes::{Action, Page, Visit},
        show::{Badged, Moment, link, number, or_blank, prose},
        site::{Answer, Refusal},
    },
    workflows::{
        bot::orders,
        lessons::{Decision, Lesson, MAX_ACCEPTED, MAX_CHARS, Objection, State},
    },
};

const STATES: [State; 5] = [State::Proposed, State::Accepted, State::Refused, State::Withdrawn, State::Lapsed];

/// Notes for the agent: first those that wait for a decision, and then those in use.
#[derive(Serialize, JsonSchema, Template)]
#[template(path = "web/lessons.html")]
pub struct Lessons {
    lessons: Vec<ListedLesson>,
    states: Vec<LessonCount>,
    #[serde(flatten)]
    paging: Paging,
    repositories: Vec<Choice>,
    #[serde(skip)]
    query: Query,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct Query {
    /// A repository's id.
    repository: Option<i64>,
    state: Option<State>,
    page: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
struct LessonCount {
    state: State,
    count: usize,
}

#[derive(Serialize, JsonSchema)]
struct ListedLesson {
    id: i64,
    repository: String,
    text: String,
    /// Why the model proposed it.
    reason: String,
    state: State,
    since: Moment,
    /// Empty until a person has decided.
    decided_by: String,
    /// The Fix that it came from.
    fix: i64,
    pull: i64,
    may_decide: bool,
}

/// Has the agent read a lesson from now on. It also rewords one that is in use.
#[derive(Deserialize, JsonSchema)]
pub struct AcceptLesson {
    id: i64,
    /// In place of its present words.
    text: Option<String>,
}

/// Turns a proposal down, so that it is not made again.
#[derive(Deserialize, JsonSchema)]
pub struct RefuseLesson {
    id: i64,
}

/// Takes back a lesson that was accepted.
#[derive(Deserialize, JsonSchema)]
pub struct WithdrawLesson {
    id: i64,
}

impl Page for Lessons {
    const PATH: &str = "/lessons";
    const SECTION: &str = "/lessons";
    type Query = Query;

    async fn load(visit: &Visit, query: Query) -> Answer<Self> {
        let (store, scope) = (&visit.site.store, visit.viewer.scope(query.repository));
        let counts = store.lesson_counts(&scope).await?;
        let count = |wanted: Option<State>| -> usize {
            counts.iter().filter(|(state, _)| wanted.is_none_or(|wanted| wanted == *state)).map(|found| found.1).sum()
        };
        let paging = Paging::new(count(query.state), query.page);
        let listed = |Lesson { id, repository, state, since, decided_by, text, origin, .. }| ListedLesson {
            id,
            repository: origin.repository,
            text,
            reason: origin.reason,
            state,
            since: Moment(since),
            decided_by,
            fix: origin.fix,
            pull: origin.pull,
            may_decide: visit.viewer.can_write(repository),
        };
        Ok(Self {
            lessons: store.find_lessons(&scope, query.state, paging.places()).await?.into_iter().map(listed).collect(),
            states: STATES.map(|state| LessonCount { state, count: count(Some(state)) }).into(),
            paging,
            repositories: repositories(visit).await?,
            query,
        })
    }

    fn title(&self) -> String {
        "Lessons".into()
    }
}

impl Lessons {
    fn link(&self, state: Option<State>) -> String {
        link(Self::PATH, [("repository", or_blank(self.query.repository)), ("state", or_blank(state))])
    }
}

async fn decide(Visit { site, viewer }: &Visit, id: i64, decision: Decision) -> Answer<String> {
    let lesson = site.store.lesson(id).await?.filter(|lesson| viewer.can_read(lesson.repository));
    let repository = lesson.ok_or_else(Refusal::not_found)?.repository;
    if !viewer.can_write(repository) {
        return Err(Refusal::forbidden("This takes write access to the repository."));
    }
    let Err(objection) = orders::decide_lesson(&site.store, repository, id, &decision, &viewer.name).await? else {
        return Ok(link(Lessons::PATH, [("repository", repository)]));
    };
    let message = format!("Lesson {id} is unchanged: {objection}.");
    Err(match objection {
        Objection::Blank | Objection::TooLong(_) => Refusal::bad(message),
        _ => Refusal::conflict(message),
    })
}

impl Action for AcceptLesson {
    const PATH: &str = "/lessons/{id}/accept";

    async fn perform(self, visit: &Visit) -> Answer<String> {
        decide(visit, self.id, Decision::Accept(self.text)).await
    }
}

impl Action for RefuseLesson {
    const PATH: &str = "/lessons/{id}/refuse";

    async fn perform(self, visit: &Visit) -> Answer<String> {
        decide(visit, self.id, Decision::Refuse).await
    }
}

impl Action for WithdrawLesson {
    const PATH: &str = "/lessons/{id}/withdraw";

    async fn perform(self, visit: &Visit) -> Answer<String> {
        decide(visit, self.id, Decision::Withdraw).await
    }
}
