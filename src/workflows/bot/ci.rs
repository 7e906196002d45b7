//! When a repository's CI has ended, and how. Pure.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    adapters::github::{Check, CheckState, Required},
    base::{config::Settings, digest},
};

/// The App's own check, which a branch may require but which is no part of CI.
pub const REVIEW_CHECK: &str = "agent-fix review";

/// Each list names the checks that it is about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ci {
    Green,
    Red {
        failed: Vec<Check>,
        /// They fail without the patch too.
        on_base: Vec<String>,
    },
    NeedsApproval(Vec<String>),
    Cancelled(Vec<String>),
    /// Required, and never reported.
    Missing(Vec<String>),
    TimedOut(Vec<String>),
    AllSkipped,
    NeverRan,
    /// GitHub runs no workflow on a pull request that cannot be merged.
    Conflicted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CiReport {
    pub result: Ci,
    pub has_skips: bool,
    pub fingerprint: String,
}

impl CiReport {
    pub fn new(result: Ci, checks: &[Check]) -> Self {
        let has_skips = checks.iter().any(|check| check.state == CheckState::Skipped);
        Self { result, has_skips, fingerprint: fingerprint(checks) }
    }

    /// Some workflows leave jobs out on a draft, or do not start on one.
    pub fn may_be_waiting_for_ready(&self) -> bool {
        matches!(self.result, Ci::NeverRan | Ci::AllSkipped | Ci::Missing(_))
            || self.result == Ci::Green && self.has_skips
    }
}

pub fn fingerprint(checks: &[Check]) -> String {
    digest([serde_json::json!(checks).to_string()])
}

/// What one look at CI hands to the next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    pub required: Vec<Required>,
    /// Whether leaving draft is still to be tried, so that waiting for more checks is pointless.
    pub is_draft: bool,
    pub fingerprint: String,
    /// The watch's age when the checks last changed.
    pub changed_at: Duration,
}

impl Watch {
    /// How CI ended, or else how long until the next look.
    pub fn look(&mut self, checks: &[Check], age: Duration, settings: &Settings) -> Result<Ci, Duration> {
        let [settle, start, deadline] =
            [settings.ci_settle_seconds, settings.ci_start_seconds, settings.ci_deadline_seconds]
                .map(|seconds| Duration::from_secs(seconds.into()));
        if std::mem::replace(&mut self.fingerprint, fingerprint(checks)) != self.fingerprint {
            self.changed_at = age;
        }
        let with = |state| checks.iter().filter(move |check| check.state == state);
        let named = |state| with(state).map(|check| check.name.clone()).collect::<Vec<_>>();
        let [pending, passed, cancelled, unapproved] =
            [CheckState::Pending, CheckState::Passed, CheckState::Cancelled, CheckState::NeedsApproval].map(named);
        let (failed, missing) = (with(CheckState::Failed).cloned().collect::<Vec<_>>(), self.missing(checks));
        // The first checks can all finish before later ones exist.
        let settled = pending.is_empty() && age.saturating_sub(self.changed_at) >= settle;
        let (is_late, is_over) = (age >= start, age >= deadline);

        Ok(match () {
            () if !settled && !is_over => return Err(pause(age, settle)),
            () if !failed.is_empty() => Ci::Red { failed, on_base: vec![] },
            () if !unapproved.is_empty() => Ci::NeedsApproval(unapproved),
            () if !cancelled.is_empty() => Ci::Cancelled(cancelled),
            () if !pending.is_empty() => Ci::TimedOut(pending),
            () if !missing.is_empty() && (is_over || is_late && self.is_draft) => Ci::Missing(missing),
            () if !missing.is_empty() => return Err(pause(age, settle)),
            () if !passed.is_empty() => Ci::Green,
            () if !checks.is_empty() && (is_over || is_late || self.is_draft) => Ci::AllSkipped,
            () if is_over || is_late => Ci::NeverRan,
            () => return Err(pause(age, settle)),
        })
    }

    fn missing(&self, checks: &[Check]) -> Vec<String> {
        let reports = |required: &Required, check: &Check| {
            let wanted = required.app_id.and_then(|app| u64::try_from(app).ok());
            check.name == required.context && wanted.zip(check.app).is_none_or(|(wanted, app)| wanted == app)
        };
        let absent = self.required.iter().filter(|required| !checks.iter().any(|check| reports(required, check)));
        absent.map(|required| required.context.clone()).filter(|name| name != REVIEW_CHECK).collect()
    }
}

/// Looks grow rarer with age, which spares the rate limit and adds at most a fifth to the wait.
fn pause(age: Duration, settle: Duration) -> Duration {
    (age / 5).clamp(settle / 2 + Duration::from_millis(200), settle.max(Duration::from_secs(120)))
}

/// Sets apart the failures that the base has too.
pub fn against_base(failed: Vec<Check>, base: &[Check]) -> Ci {
    let fails_on_base =
        |check: &Check| base.iter().any(|old| old.name == check.name && old.state == CheckState::Failed);
    let (old, failed): (Vec<_>, _) = failed.into_iter().partition(fails_on_base);
    Ci::Red { failed, on_base: old.into_iter().map(|check| check.name).collect() }
}

#[cfg(test)]
mod tests {
    use CheckState::*;

    use super::*;

    /// Feeds looks, each with its age in seconds, and returns how and when CI ended.
    fn ending(required: &[&str], looks: &[(u64, &[CheckState])]) -> Option<(u64, Ci)> {
        let required = required.iter().map(|name| Required { context: name.to_string(), app_id: None }).collect();
        let mut watch = Watch { required, ..Watch::default() };
        looks.iter().find_map(|&(age, states)| {
            let checks =
                states.iter().zip('a'..).map(|(&state, name)| Check { name: name.into(), state, ..Check::default() });
            Some((age, watch.look(&checks.collect::<Vec<_>>(), Duration::from_secs(age), &Settings::default()).ok()?))
        })
    }

    #[test]
    fn an_early_green_is_not_believed_until_it_has_settled() {
        let looks: &[(u64, &[_])] =
            &[(5, &[Passed]), (15, &[Passed, Pending]), (60, &[Passed, Failed]), (85, &[Passed, Failed])];
        assert!(matches!(ending(&[], looks), Some((85, Ci::Red { .. }))));
        assert_eq!(
            ending(&["b", REVIEW_CHECK], &[(5, &[Passed, Skipped]), (25, &[Passed, Skipped])]),
            Some((25, Ci::Green))
        );
    }

    #[test]
    fn silence_and_skips_are_never_green_and_every_wait_ends() {
        assert_eq!(ending(&[], &[(0, &[]), (299, &[]), (300, &[])]), Some((300, Ci::NeverRan)));
        assert_eq!(ending(&[], &[(0, &[Skipped]), (299, &[Skipped]), (300, &[Skipped])]), Some((300, Ci::AllSkipped)));
        assert_eq!(ending(&[], &[(0, &[Pending]), (7200, &[Pending])]), Some((7200, Ci::TimedOut(vec!["a".into()]))));
        let looks: &[(u64, &[_])] = &[(0, &[Passed]), (7199, &[Passed]), (7200, &[Passed])];
        assert_eq!(ending(&["slow"], looks), Some((7200, Ci::Missing(vec!["slow".into()]))));
    }
}
