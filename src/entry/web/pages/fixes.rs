//! The list of Fixes.

use anyhow::Result;
use askama::Template;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ROWS_A_PAGE;
use crate::{
    adapters::store::listing::Search,
    base::Usd,
    entry::web::{
        routes::{Page, Visit},
        show::{Badged, Moment, link, or_blank, words},
        site::{Answer, Refusal},
    },
    pipeline::{judge::ReviewStatus, verify::Grade},
    workflows::bot::{Fix, Stage},
};

const MOST_WORDS: usize = 12;
const MOST_CHOICES: usize = 1000;

/// Fixes, newest first.
#[derive(Serialize, JsonSchema, Template)]
#[template(path = "web/fixes.html")]
pub struct Fixes {
    fixes: Vec<Listed>,
    /// The `before` of the next page, if there is one.
    next: Option<i64>,
    repositories: Vec<Choice>,
    #[serde(skip)]
    query: Query,
    #[serde(skip)]
    label: String,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct Query {
    /// Words of the title or the repository's name, or `#12` for an issue or pull request.
    pub q: Option<String>,
    /// A repository's id.
    pub repository: Option<i64>,
    pub state: Option<Filter>,
    /// Only Fixes with a lower id.
    pub before: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Filter {
    Waiting,
    Working,
    Open,
    Merged,
    Reverted,
    Closed,
    Ended,
}

const FILTERS: [(Filter, &str, &[Stage]); 7] = {
    use Stage::*;
    [
        (Filter::Waiting, "Needs a person", &[Asking, Held]),
        (Filter::Working, "In progress", &[Attempting, Judging, Publishing, AwaitingCi, Readying, Concluding]),
        (Filter::Open, "Pull request open", &[Open]),
        (Filter::Merged, "Merged", &[Merged]),
        (Filter::Reverted, "Reverted", &[Reverted]),
        (Filter::Closed, "Closed", &[Closed]),
        (Filter::Ended, "No pull request", &[Ended]),
    ]
};

#[derive(Serialize, JsonSchema)]
pub struct Listed {
    pub id: i64,
    pub repository: String,
    pub issue: i64,
    pub title: String,
    pub stage: Stage,
    /// Of the patch that is waiting, or else of the one that was pushed.
    pub verdict: Option<Grade>,
    pub review: Option<ReviewStatus>,
    pub cost_usd: Usd,
    pub labeled_at: Moment,
}

#[derive(Serialize, JsonSchema)]
pub struct Choice {
    pub id: i64,
    pub name: String,
}

impl Page for Fixes {
    const PATH: &str = "/fixes";
    const SECTION: &str = "/fixes";
    type Query = Query;

    async fn load(visit: &Visit, query: Query) -> Answer<Self> {
        let mut fixes = find(visit, &query, ROWS_A_PAGE + 1).await?;
        let next = (fixes.len() > ROWS_A_PAGE).then(|| fixes[ROWS_A_PAGE - 1].id);
        fixes.truncate(ROWS_A_PAGE);
        Ok(Self {
            fixes,
            next,
            repositories: repositories(visit).await?,
            query,
            label: visit.site.settings.label.clone(),
        })
    }

    fn title(&self) -> String {
        "Fixes".into()
    }
}

impl Fixes {
    fn link_from(&self, before: Option<i64>) -> String {
        let Query { q, repository, state, .. } = &self.query;
        let values = [or_blank(q.as_ref()), or_blank(*repository), or_blank(state.map(words)), or_blank(before)];
        link(Self::PATH, ["q", "repository", "state", "before"].into_iter().zip(values))
    }
}

pub async fn find(Visit { site, viewer }: &Visit, query: &Query, limit: usize) -> Answer<Vec<Listed>> {
    // The space that ends a number keeps `#1` from finding `#12`.
    let whole = |word: &str| {
        format!("{word}{}", if word.starts_with('#') && word[1..].parse::<u64>().is_ok() { " " } else { "" })
    };
    let words: Vec<_> = query.q.iter().flat_map(|q| q.split_whitespace()).map(whole).collect();
    if words.len() > MOST_WORDS || words.iter().any(|word| word.len() > 500) {
        return Err(Refusal::bad(format!("A search takes up to {MOST_WORDS} words of ordinary length.")));
    }
    let stages = FILTERS.iter().filter(|(filter, ..)| Some(*filter) == query.state).flat_map(|(.., stages)| *stages);
    let search = Search { words, stages: stages.map(|stage| stage.to_string()).collect(), before: query.before, limit };
    let listed = |(id, fix, cost_usd): (i64, Fix, Usd)| {
        let patch = fix.candidate.or(fix.proposal.map(|proposal| proposal.pushed));
        Listed {
            id,
            repository: fix.repository.name,
            issue: fix.issue.number,
            title: fix.issue.title,
            stage: fix.stage,
            verdict: patch.as_ref().map(|patch| patch.grade),
            review: patch.and_then(|patch| Some(patch.review?.status)),
            cost_usd,
            labeled_at: Moment(fix.asked_at),
        }
    };
    Ok(site.store.find_fixes(&viewer.scope(query.repository), &search).await?.into_iter().map(listed).collect())
}

/// Those that a viewer can choose among, by name.
pub async fn repositories(Visit { site, viewer }: &Visit) -> Result<Vec<Choice>> {
    let all = match viewer.own_repositories() {
        Some(rights) => rights.iter().map(|(id, right)| (*id, right.name.clone())).collect(),
        None => site.store.repositories_with_fixes(MOST_CHOICES).await?,
    };
    let mut choices: Vec<_> = all.into_iter().map(|(id, name)| Choice { id, name }).collect();
    choices.sort_by_cached_key(|choice| choice.name.to_lowercase());
    Ok(choices)
}
