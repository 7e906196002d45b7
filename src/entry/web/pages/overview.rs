//! The first page: what needs a person, and how changes fare.

use std::iter::repeat_n;

use askama::Template;
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fixes::{self, Choice, Filter, Listed};
use crate::{
    adapters::store::listing::{Alike, monday_of},
    base::Usd,
    entry::web::{
        chart::{Chart, Figure},
        routes::{Page, Visit},
        show::{Badged, Moment, number, percent},
        site::{Answer, Refusal},
    },
    workflows::{
        eval::{Action, Release},
        signals::{
            WINDOW, WINDOW_DAYS,
            metrics::{Rate, Summary},
        },
    },
};

const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);
const USUAL_WEEKS: i32 = 26;
const PERIODS: [i32; 4] = [4, 13, USUAL_WEEKS, 52];
const MOST_WEEKS: i32 = 260;
const MOST_LATEST: usize = 3;
const MOST_WAITING: usize = 5;

/// The funnel, rates and cost of the Fixes that were labeled in the latest weeks.
#[derive(Serialize, JsonSchema, Template)]
#[template(path = "web/overview.html")]
pub struct Overview {
    total: Figures,
    /// Oldest first.
    weeks: Vec<Week>,
    releases: Vec<Mark>,
    /// The latest Fixes that need an approval or an answer.
    waiting: Vec<Listed>,
    /// The latest few of the others.
    latest: Vec<Listed>,
    repositories: Vec<Choice>,
    /// Whether there is no Fix at all, in any week.
    is_empty: bool,
    #[serde(skip)]
    repository: Option<i64>,
    #[serde(skip)]
    label: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Query {
    /// A repository's id.
    repository: Option<i64>,
    /// How many, with this one. 26 unless given.
    weeks: Option<i32>,
}

#[derive(Serialize, JsonSchema)]
struct Week {
    /// In UTC.
    monday: Moment,
    #[serde(flatten)]
    figures: Figures,
}

/// As `agent-fix metrics` counts them.
#[derive(Serialize, JsonSchema)]
struct Figures {
    labeled: usize,
    pull_requests: usize,
    ci_green: usize,
    merged: usize,
    reverted: usize,
    too_young: usize,
    acceptance: Rate,
    revert_rate: Rate,
    follow_up_rate: Rate,
    cost_usd: Usd,
    cost_per_merged_usd: Option<Usd>,
}

#[derive(Serialize, JsonSchema)]
struct Mark {
    at: Moment,
    text: String,
}

impl Figures {
    fn of<'a>(groups: impl Iterator<Item = &'a Alike> + Clone) -> Self {
        let lives = groups.clone().flat_map(|group| repeat_n(&group.life, group.count));
        let Summary {
            labeled,
            pull_requests,
            ci_green,
            merged,
            reverted,
            too_young,
            acceptance,
            revert_rate,
            follow_up_rate,
            ..
        } = Summary::of(lives, Timestamp::now().as_millisecond());
        let cost_usd: Usd = groups.map(|group| group.cost).sum();
        let cost_per_merged_usd = cost_usd.micros.checked_div(merged as i64).map(|micros| Usd { micros });
        Self {
            labeled,
            pull_requests,
            ci_green,
            merged,
            reverted,
            too_young,
            acceptance,
            revert_rate,
            follow_up_rate,
            cost_usd,
            cost_per_merged_usd,
        }
    }

    fn rates(&self) -> [(&'static str, Rate); 3] {
        [("Accepted", self.acceptance), ("Reverted", self.revert_rate), ("Fixed again", self.follow_up_rate)]
    }

    /// Each step with its count, and its share of the first.
    fn funnel(&self) -> [(&'static str, usize, f64); 5] {
        let steps = [
            ("Labeled", self.labeled),
            ("Pull request", self.pull_requests),
            ("CI passed", self.ci_green),
            ("Merged", self.merged),
            ("Not reverted", self.merged - self.reverted),
        ];
        steps.map(|(name, count)| (name, count, count as f64 / self.labeled.max(1) as f64))
    }
}

impl Page for Overview {
    const PATH: &str = "/";
    const SECTION: &str = "/";
    type Query = Query;

    async fn load(visit: &Visit, Query { repository, weeks }: Query) -> Answer<Self> {
        let (Visit { site, viewer }, weeks) = (visit, weeks.unwrap_or(USUAL_WEEKS));
        if !(1..=MOST_WEEKS).contains(&weeks) {
            return Err(Refusal::bad(format!("`weeks` is between 1 and {MOST_WEEKS}.")));
        }
        let (first, scope) = (monday_of(Timestamp::now()) - WEEK * (weeks - 1), viewer.scope(repository));
        let those = |state| fixes::Query { repository, state, ..fixes::Query::default() };
        let (waiting, any) = (those(Some(Filter::Waiting)), those(None));
        let (groups, waiting, any) = tokio::join!(
            site.store.fixes_by_week(&scope, first, WINDOW),
            fixes::find(visit, &waiting, MOST_WAITING),
            fixes::find(visit, &any, MOST_LATEST),
        );
        let (groups, waiting, mut latest) = (groups?, waiting?, any?);
        let is_empty = latest.is_empty();
        latest.retain(|fix| waiting.iter().all(|other| other.id != fix.id));
        let week = |monday| Week {
            monday: Moment(monday),
            figures: Figures::of(groups.iter().filter(|group| group.monday == monday)),
        };
        let releases = Release::log(&site.store).await?.into_iter().filter(|release| release.at >= first);
        Ok(Self {
            total: Figures::of(groups.iter()),
            weeks: (0..weeks).map(|number| week(first + WEEK * number)).collect(),
            releases: releases.map(mark).collect(),
            waiting,
            latest,
            repositories: fixes::repositories(visit).await?,
            is_empty,
            repository,
            label: site.settings.label.clone(),
        })
    }

    fn title(&self) -> String {
        "Overview".into()
    }
}

fn mark(Release { action, agent, share, at, .. }: Release) -> Mark {
    let what = match action {
        Action::Promote if share < 1.0 => "began as a canary",
        Action::Promote => "was released",
        Action::Rollback => "was rolled back",
    };
    Mark { at: Moment(at), text: format!("{} {what}", agent.name) }
}

impl Overview {
    fn charts(&self) -> [Chart<'_>; 4] {
        let chart = |title, figure: fn(&Figures) -> Option<Figure>, label| {
            let weeks = self.weeks.iter().map(|week| (week.monday, figure(&week.figures))).collect();
            Chart::new(title, weeks, self.releases.iter().map(|mark| (mark.at, &mark.text[..])), label)
        };
        let cost = |figures: &Figures| {
            let each = figures.cost_per_merged_usd?;
            Some(Figure {
                value: each.into(),
                interval: None,
                detail: format!("{each}, and {} in all", figures.cost_usd),
            })
        };
        [
            chart("Accepted", |figures| Figure::of(&figures.acceptance), percent),
            chart("Reverted", |figures| Figure::of(&figures.revert_rate), percent),
            chart("Fixed again", |figures| Figure::of(&figures.follow_up_rate), percent),
            chart("Cost per merge", cost, |dollars| Usd::from(dollars).to_string()),
        ]
    }
}
