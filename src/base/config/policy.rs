use std::{num::NonZeroU32, path::Path};

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Source;
use crate::base::{Usd, text};

/// With fewer tasks than this, only a wider margin and more repeats can bring a decision.
const MANY_TASKS: usize = 100;

/// What the gate asks of a candidate. Shares are fractions of 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// How much worse a candidate must be shown not to be: 0.05 when absent, or 0.1 below 100 tasks.
    #[schemars(range(min = 0, max = 1))]
    pub margin: Option<f64>,
    /// Attempts for each task: 1 when absent, or 3 below 100 tasks.
    #[schemars(range(max = 100))]
    pub repeats: Option<NonZeroU32>,
    /// Lets a candidate ship that scores lower but within the margin, as a cheaper model may.
    pub allow_negative: bool,
    /// The share of its attempts that the candidate must resolve.
    #[schemars(range(min = 0, max = 1))]
    pub min_pass_rate: f64,
    /// A ceiling on the mean cost of the candidate's attempts.
    pub max_usd: Option<Usd>,
    /// A ceiling on the mean time of the candidate's attempts.
    pub max_minutes: Option<f64>,
    /// With a larger share of attempts ungraded, the result is inconclusive.
    #[schemars(range(min = 0, max = 1))]
    pub max_ungraded: f64,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            margin: None,
            repeats: None,
            allow_negative: false,
            min_pass_rate: 0.0,
            max_usd: None,
            max_minutes: None,
            max_ungraded: 0.1,
        }
    }
}

impl Policy {
    pub fn load(file: &Path) -> Result<Self> {
        let name = file.display().to_string();
        let source = Source::new(&text::read(file, "policy")?, &name);
        let policy: Self = source.parse()?;
        let is_share = |share: f64| (0.0..1.0).contains(&share);
        let (fraction, positive) = ("a fraction below 1, so 5% is 0.05", "above zero");
        for (key, holds, rule) in [
            ("margin", policy.margin.is_none_or(is_share), fraction),
            ("margin", policy.margin != Some(0.0), positive),
            ("min_pass_rate", is_share(policy.min_pass_rate), fraction),
            ("max_ungraded", is_share(policy.max_ungraded), fraction),
            ("max_usd", policy.max_usd.is_none_or(|usd| usd > Usd::ZERO), positive),
            ("max_minutes", policy.max_minutes.is_none_or(|minutes| minutes > 0.0), positive),
            ("repeats", policy.repeats.is_none_or(|repeats| repeats.get() <= 100), "at most 100"),
        ] {
            ensure!(holds, source.wrong(key, &format!("`{key}` is {rule}")));
        }
        Ok(policy)
    }

    pub fn is_small(tasks: usize) -> bool {
        tasks < MANY_TASKS
    }

    pub fn margin(&self, tasks: usize) -> f64 {
        self.margin.unwrap_or(if Self::is_small(tasks) { 0.1 } else { 0.05 })
    }

    pub fn repeats(&self, tasks: usize) -> u32 {
        self.repeats.map_or(if Self::is_small(tasks) { 3 } else { 1 }, u32::from)
    }
}
