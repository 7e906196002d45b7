//! Releases, their alarms, and how far the judge can be believed. All of it is for operators.

use anyhow::Result;
use askama::Template;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::NoQuery;
use crate::{
    base::sentence,
    entry::web::{
        chart::Interval,
        routes::{Action, Page, Visit},
        show::{Moment, number, percent},
        site::{Answer, Refusal},
    },
    workflows::eval::{
        self, Counts, Experiment, Lab, Operation, Promotion, Release, Releases,
        calibration::{Agreement, Reviews},
        online::Alarm,
    },
};

const CALIBRATED_PULL_REQUESTS: u32 = 1000;

/// The versions in use, the log of releases, alarms, and the judge's calibration.
#[derive(Serialize, JsonSchema, Template)]
#[template(path = "web/releases.html")]
pub struct ReleasesPage {
    stable: Option<ListedRelease>,
    canary: Option<ListedRelease>,
    /// The version that a rollback would take out.
    revocable: Option<String>,
    /// Newest first, as are the alarms.
    log: Vec<ListedRelease>,
    alarms: Vec<ListedAlarm>,
    /// The judge against blind ratings, and against the fate and thumbs of the latest 1,000 pull requests.
    calibration: Vec<Yardstick>,
}

#[derive(Serialize, JsonSchema)]
struct ListedRelease {
    action: eval::Action,
    name: String,
    version: String,
    model: String,
    share: f64,
    at: Moment,
    by: String,
    reason: Option<String>,
    gated: Option<Counts>,
}

#[derive(Serialize, JsonSchema)]
struct ListedAlarm {
    version: String,
    is_in_use: bool,
    text: String,
    at: Moment,
}

#[derive(Serialize, JsonSchema)]
struct Yardstick {
    against: &'static str,
    agreement: Option<Agreement>,
}

/// Releases a version that an experiment or an earlier release ran, if its gate permits that.
#[derive(Deserialize, JsonSchema)]
pub struct Promote {
    version: String,
    /// Of new Fixes. Below 1 it is a canary.
    share: Option<f64>,
    /// Why it may go without a passing gate.
    override_reason: Option<String>,
}

/// Ends the canary, or else goes back to the version before.
#[derive(Deserialize, JsonSchema)]
pub struct RollBack {
    /// The one to take out, so that asking twice does not go back two.
    version: String,
    reason: Option<String>,
}

fn listed(release: &Release) -> ListedRelease {
    let Release { action, version, agent, share, at, by, reason, gated } = release.clone();
    ListedRelease {
        action,
        model: agent.model_names(),
        name: agent.name,
        version,
        share,
        at: Moment(at),
        by,
        reason,
        gated,
    }
}

fn revocable(releases: &Releases) -> Option<String> {
    releases.rivals().next().map(|(latest, _)| latest.version.clone())
}

fn agreement_interval(agreement: &Agreement) -> Interval {
    let rate = agreement.agreed;
    Interval::of_share([rate.lower, rate.rate, rate.upper].map(Option::unwrap_or_default))
}

impl Page for ReleasesPage {
    const PATH: &str = "/releases";
    const SECTION: &str = "/releases";
    type Query = NoQuery;

    async fn load(Visit { site, viewer }: &Visit, _: NoQuery) -> Answer<Self> {
        viewer.must_operate()?;
        let (releases, overview) = (Releases::load(&site.store).await?, Releases::overview(&site.store, None).await?);
        let judge = Reviews::latest(&site.store, CALIBRATED_PULL_REQUESTS).await?.calibration(None).await?;
        let name_of = |version: &String| {
            overview
                .log
                .iter()
                .rfind(|release| release.version == *version)
                .map_or(version, |release| &release.agent.name)
                .clone()
        };
        let alarms = overview.alarms.iter().rev().map(|alarm| ListedAlarm {
            is_in_use: overview.stable.iter().chain(&overview.canary).any(|version| *version == alarm.version),
            version: alarm.version.clone(),
            text: Alarm { version: name_of(&alarm.version), against: name_of(&alarm.against), ..alarm.clone() }
                .to_string(),
            at: Moment(alarm.at),
        });
        let yardsticks = [("blind ratings", judge.ratings), ("merges", judge.merges), ("thumbs", judge.thumbs)];
        Ok(Self {
            stable: releases.stable().map(listed),
            canary: releases.canary().map(listed),
            revocable: revocable(&releases),
            log: overview.log.iter().rev().map(listed).collect(),
            alarms: alarms.collect(),
            calibration: yardsticks.map(|(against, agreement)| Yardstick { against, agreement }).into(),
        })
    }

    fn title(&self) -> String {
        "Releases".into()
    }
}

/// As the command line would ask for it. Its errors are for operators to read.
async fn operate(Visit { site, .. }: &Visit, operation: Operation) -> Answer<String> {
    let lab = Lab {
        settings: &site.settings,
        store: &site.store,
        progress: &drop,
        is_abandoned: &|| false,
        has_workers: true,
    };
    let overview: Result<eval::Overview> = async {
        lab.check_models(&operation).await?;
        Ok(serde_json::from_value(lab.perform(&operation).await?)?)
    }
    .await;
    match overview.map_or_else(|error| Some(sentence(&error)), |overview| overview.refused) {
        Some(why) => Err(Refusal::conflict(format!("Nothing changed: {why}."))),
        None => Ok(ReleasesPage::PATH.into()),
    }
}

impl Action for Promote {
    const PATH: &str = "/releases/promote";

    async fn perform(self, visit: &Visit) -> Answer<String> {
        let (Visit { site, viewer }, Self { version, share, override_reason }) = (visit, self);
        viewer.must_operate()?;
        let released = Release::log(&site.store).await?.into_iter().map(|release| release.agent);
        let tried = site.store.experiments().await?.into_iter().filter_map(|experiment: Experiment| experiment.agent);
        let agent = tried.chain(released).find(|agent| agent.id() == version).ok_or_else(Refusal::not_found)?;
        let promotion = Promotion { agent, share: share.unwrap_or(1.0), by: viewer.name.clone(), override_reason };
        operate(visit, Operation::Promote(promotion.into())).await
    }
}

impl Action for RollBack {
    const PATH: &str = "/releases/rollback";

    async fn perform(self, visit: &Visit) -> Answer<String> {
        visit.viewer.must_operate()?;
        if revocable(&Releases::load(&visit.site.store).await?) != Some(self.version) {
            return Err(Refusal::conflict("That version is not the one that a rollback would take out."));
        }
        operate(visit, Operation::RollBack { by: visit.viewer.name.clone(), reason: self.reason }).await
    }
}
