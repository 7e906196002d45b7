//! When a repository's CI has ended, and how. Pure.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    config::Settings,
    github::{Check, CheckState},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ci {
    Green,
    /// With the checks that did not pass.
    Red(Vec<String>),
    /// No check appeared, or every one was skipped.
    NeverRan,
    /// With the checks that were still running.
    TimedOut(Vec<String>),
}

/// The checks at the last look, and the pull request's age when they last changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    checks: Vec<Check>,
    since: Duration,
}

#[derive(Debug, PartialEq)]
pub enum Watch {
    Ended(Ci),
    LookAgain(Duration, Observation),
}

pub fn watch(checks: Vec<Check>, earlier: Option<Observation>, age: Duration, settings: &Settings) -> Watch {
    let [settle, start, deadline] =
        [settings.ci_settle_seconds, settings.ci_start_seconds, settings.ci_deadline_seconds]
            .map(|seconds| Duration::from_secs(seconds.into()));
    let since = earlier.filter(|earlier| earlier.checks == checks).map_or(age, |earlier| earlier.since);
    let named =
        |state| checks.iter().filter(|check| check.state == state).map(|check| check.name.clone()).collect::<Vec<_>>();
    let (pending, failed, passed) = (named(CheckState::Pending), named(CheckState::Failed), named(CheckState::Passed));
    // The first checks can all finish before later ones exist.
    let settled = pending.is_empty() && age.saturating_sub(since) >= settle;

    match () {
        () if !failed.is_empty() && (settled || age >= deadline) => Watch::Ended(Ci::Red(failed)),
        () if settled && !passed.is_empty() => Watch::Ended(Ci::Green),
        () if settled && age >= start => Watch::Ended(Ci::NeverRan),
        () if age >= deadline => Watch::Ended(Ci::TimedOut(pending)),
        // Looks grow rarer with age, which spares the rate limit and adds at most a fifth to the wait.
        () => Watch::LookAgain(
            (age / 5).clamp(settle / 4 + Duration::from_millis(200), settle.max(Duration::from_secs(120))),
            Observation { checks, since },
        ),
    }
}

#[cfg(test)]
mod tests {
    use CheckState::*;

    use super::*;

    /// Feeds looks, each with its age in seconds, and returns how and when CI ended.
    fn ending(looks: &[(u64, &[CheckState])]) -> Option<(u64, Ci)> {
        let mut earlier = None;
        for &(age, states) in looks {
            let checks = states.iter().zip('a'..).map(|(&state, name)| Check { name: name.into(), state }).collect();
            match watch(checks, earlier.take(), Duration::from_secs(age), &Settings::default()) {
                Watch::Ended(ci) => return Some((age, ci)),
                Watch::LookAgain(_, observation) => earlier = Some(observation),
            }
        }
        None
    }

    #[test]
    fn an_early_green_is_not_believed_until_it_has_settled() {
        let looks: &[(u64, &[_])] =
            &[(5, &[Passed]), (15, &[Passed, Pending]), (60, &[Passed, Failed]), (85, &[Passed, Failed])];
        assert_eq!(ending(looks), Some((85, Ci::Red(vec!["b".into()]))));
        assert_eq!(ending(&[(5, &[Passed, Skipped]), (25, &[Passed, Skipped])]), Some((25, Ci::Green)));
    }

    #[test]
    fn silence_and_skips_are_never_green_and_every_wait_ends() {
        assert_eq!(ending(&[(0, &[]), (299, &[]), (300, &[])]), Some((300, Ci::NeverRan)));
        assert_eq!(ending(&[(0, &[Skipped]), (300, &[Skipped])]), Some((300, Ci::NeverRan)));
        assert_eq!(ending(&[(0, &[Pending]), (7200, &[Pending])]), Some((7200, Ci::TimedOut(vec!["a".into()]))));
    }
}
