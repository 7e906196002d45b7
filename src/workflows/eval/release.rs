//! Which agent version the bot runs, as a log that is only ever added to.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use askama::Template;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Counts, Decision, Gated, online::Alarm};
use crate::{
    adapters::store::Store,
    base::{config::Settings, digest},
    pipeline::agent::AgentVersion,
};

/// One entry of the log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Release {
    pub action: Action,
    /// The id of the version that is promoted, or rolled back.
    pub version: String,
    pub agent: AgentVersion,
    /// The share of new Fixes that it gets. Below 1 it is a canary.
    pub share: f64,
    pub at: Timestamp,
    pub by: String,
    /// Why it went without a passing gate, or was rolled back.
    pub reason: Option<String>,
    /// How it did in its gate, if it had one.
    pub gated: Option<Counts>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Promote,
    Rollback,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Promotion {
    pub agent: AgentVersion,
    pub share: f64,
    pub by: String,
    /// Why it may go without a passing gate.
    pub override_reason: Option<String>,
}

/// Where the log has led.
pub struct Releases {
    log: Vec<Release>,
    /// Places in the log. The last is in use, and each of the others was before it.
    promoted: Vec<usize>,
    canary: Option<usize>,
}

#[derive(Debug, Serialize, Deserialize, Template)]
#[template(path = "eval/releases.txt")]
pub struct Overview {
    pub stable: Option<String>,
    pub canary: Option<String>,
    pub log: Vec<Release>,
    pub alarms: Vec<Alarm>,
    /// Why a promotion that was just asked for did not happen.
    pub refused: Option<String>,
}

impl Release {
    /// Oldest first.
    pub async fn log(store: &Store) -> Result<Vec<Self>> {
        store.releases().await
    }
}

impl Releases {
    pub async fn load(store: &Store) -> Result<Self> {
        let (log, mut promoted, mut canary) = (Release::log(store).await?, vec![], None);
        for (place, release) in log.iter().enumerate() {
            match (release.action, canary.take()) {
                (Action::Promote, _) if release.share < 1.0 => canary = Some(place),
                (Action::Promote, _) => promoted.push(place),
                (Action::Rollback, Some(_)) => {}
                (Action::Rollback, None) => drop(promoted.pop()),
            }
        }
        Ok(Self { log, promoted, canary })
    }

    pub fn stable(&self) -> Option<&Release> {
        self.promoted.last().map(|place| &self.log[*place])
    }

    pub fn canary(&self) -> Option<&Release> {
        self.canary.map(|place| &self.log[place])
    }

    /// Each version in use, with the one that it is to do as well as.
    pub fn rivals(&self) -> impl Iterator<Item = (&Release, &Release)> {
        let previous = self.promoted.iter().rev().nth(1).map(|place| &self.log[*place]);
        [self.canary().zip(self.stable()), self.stable().zip(previous)].into_iter().flatten()
    }

    /// A Fix is the canary's or not by its key, and so stays on one side.
    pub fn for_fix(&self, key: &str) -> Option<&Release> {
        let lot = f64::from(u16::from_str_radix(&digest([key])[..4], 16).unwrap_or(0)) / 65_536.0;
        self.canary().filter(|canary| lot < canary.share).or(self.stable())
    }

    /// What runs for the Fix with this key, or without one what is stable: a release, or else the settings' agent.
    pub fn version(&self, settings: &Settings, fix: Option<&str>) -> Result<AgentVersion> {
        match fix.map_or(self.stable(), |key| self.for_fix(key)) {
            Some(release) => Ok(release.agent.clone()),
            None => settings.load_agent().map(AgentVersion::freeze),
        }
    }

    /// Returns why not, if the gates do not permit it and nobody overrides them.
    pub async fn promote(
        self,
        store: &Store,
        settings: &Settings,
        Promotion { agent, share, by, override_reason }: &Promotion,
    ) -> Result<Option<String>> {
        let (version, stable) = (agent.id(), self.stable().map(|stable| &stable.version));
        ensure!(*share > 0.0 && *share <= 1.0, "a canary's share is a fraction between 0 and 1, so 10% is 0.1");
        ensure!(*share == 1.0 || stable.is_some(), "a canary runs beside a promoted version; promote one first");
        ensure!(!by.trim().is_empty(), "say who this is, with --by");
        ensure!(
            override_reason.as_ref().is_none_or(|reason| !reason.trim().is_empty()),
            "an override needs its reason"
        );
        if stable == Some(&version) {
            return Ok(None);
        }
        let gates: Vec<Gated> = store.gates(&version).await?;
        let in_use = self.version(settings, None).ok().map(|version| version.id());
        let rolled_back =
            self.log.iter().rfind(|release| release.action == Action::Rollback && release.version == version);
        let (gated, reason) = match (permit(&gates, in_use.as_ref(), *share < 1.0), override_reason) {
            (Ok(gate), _) if rolled_back.is_none() => (Some(gate.comparison.candidate), None),
            (permit, Some(reason)) => (permit.ok().map(|gate| gate.comparison.candidate), Some(reason.clone())),
            (Ok(_), None) => return Ok(Some(format!("{version} was rolled back, which no gate can undo"))),
            (Err(why), None) => return Ok(Some(format!("{version} {why}"))),
        };
        let release = Release {
            action: Action::Promote,
            version,
            agent: agent.clone(),
            share: *share,
            at: Timestamp::now(),
            by: by.clone(),
            reason,
            gated,
        };
        store.append_release(self.log.len(), &release).await.map(|()| None)
    }

    /// Ends the canary if there is one, and otherwise goes back to the version before.
    pub async fn roll_back(self, store: &Store, by: &str, reason: Option<String>) -> Result<()> {
        let latest = self.rivals().next().map(|(latest, _)| latest.clone());
        let Some(latest) = latest else {
            anyhow::bail!("there is no earlier release to go back to; promote another version")
        };
        let entry =
            Release { action: Action::Rollback, at: Timestamp::now(), by: by.into(), reason, gated: None, ..latest };
        store.append_release(self.log.len(), &entry).await
    }

    pub async fn overview(store: &Store, refused: Option<String>) -> Result<Overview> {
        let releases = Self::load(store).await?;
        let [stable, canary] =
            [releases.stable(), releases.canary()].map(|release| release.map(|release| release.version.clone()));
        Ok(Overview { stable, canary, log: releases.log, alarms: store.alarms().await?, refused })
    }
}

/// The gate that permits a version. A block stands, whatever a later gate with other tasks or another policy says.
fn permit<'a>(gates: &'a [Gated], in_use: Option<&String>, is_canary: bool) -> Result<&'a Gated, String> {
    let relevant = || gates.iter().rev().filter(|gate| Some(&gate.baseline_version) == in_use);
    if let Some(block) = relevant().find(|gate| gate.comparison.decision == Decision::Block) {
        return Err(format!("is blocked by its gate on `{}`", block.dataset));
    }
    let mut datasets = HashSet::new();
    let permits = |gate: &&Gated| {
        if is_canary { gate.comparison.permits_canary() } else { gate.comparison.decision == Decision::Ship }
    };
    relevant().filter(|gate| datasets.insert(&gate.dataset)).find(permits).ok_or_else(|| match relevant().next() {
        Some(_) => "has only an inconclusive gate".into(),
        None => "has had no gate against the version in use".into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workflows::eval::{Comparison, Decision::*};

    #[test]
    fn only_the_latest_gates_against_the_version_in_use_permit_and_any_block_stands() {
        let permits = |in_use: Option<&str>, decisions: &[Decision]| {
            let gate = |decision: &Decision| Gated {
                comparison: Comparison { decision: *decision, ..Comparison::default() },
                baseline_version: "old".into(),
                ..Gated::default()
            };
            permit(&Vec::from_iter(decisions.iter().map(gate)), in_use.map(String::from).as_ref(), false).is_ok()
        };
        assert!(permits(Some("old"), &[Inconclusive, Ship]));
        assert!(!permits(Some("old"), &[Ship, Inconclusive]) && !permits(Some("old"), &[Block, Ship]));
        assert!(!permits(Some("other"), &[Ship]) && !permits(None, &[Ship]));
    }
}
