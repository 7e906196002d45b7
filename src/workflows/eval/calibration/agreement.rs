//! Agreement between two opinions that each pass or fail. Pure.

use askama::Template;
use schemars::JsonSchema;
use serde::Serialize;

use super::share;
use crate::workflows::signals::metrics::Rate;

/// Both kinds of error are counted among the judge's own opinions, so a sample that is balanced on those skews neither.
#[derive(Clone, Copy, Debug, Serialize, Template, JsonSchema)]
#[template(path = "report/calibration/agreement.txt")]
pub struct Agreement {
    pub agreed: Rate,
    /// Absent when both always say the same one thing, which chance alone explains.
    pub kappa: Option<Kappa>,
    /// Of those that the judge passed.
    pub false_passes: Rate,
    /// Of those that it failed.
    pub false_fails: Rate,
}

/// Cohen's. Its bounds are Wilson's for the share of agreement, rescaled as that share is. Unlike those from a
/// standard error, they keep their width when a few cases all agree.
#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct Kappa {
    pub value: f64,
    pub lower: f64,
    pub upper: f64,
}

impl Agreement {
    /// The judge's opinion comes first in each pair. Nothing without a pair.
    pub fn of(pairs: impl IntoIterator<Item = (bool, bool)>) -> Option<Self> {
        let mut table = [[0; 2]; 2];
        pairs.into_iter().for_each(|(judge, other)| table[usize::from(judge)][usize::from(other)] += 1);
        let [[both_fail, false_fails], [false_passes, both_pass]]: [[usize; 2]; 2] = table;
        let (passes, fails) = (both_pass + false_passes, both_fail + false_fails);
        let all = passes + fails;
        let agreed = Rate::new(both_pass + both_fail, all);
        let matching = passes * (both_pass + false_fails) + fails * (both_fail + false_passes);
        let chance = matching as f64 / (all * all) as f64;
        let scaled = |share: f64| ((share - chance) / (1.0 - chance)).max(-1.0);
        let [value, lower, upper] = [agreed.rate?, agreed.lower?, agreed.upper?].map(scaled);
        Some(Self {
            agreed,
            kappa: (matching < all * all).then_some(Kappa { value, lower, upper }),
            false_passes: Rate::new(false_passes, passes),
            false_fails: Rate::new(false_fails, fails),
        })
    }

    pub(super) fn summary(&self) -> String {
        let kappa = match self.kappa {
            Some(Kappa { value, lower, upper }) => format!("kappa {value:.2} ({lower:.2} to {upper:.2})"),
            None => "no kappa, since every opinion is the same".into(),
        };
        format!("{}; {kappa}", share(&self.agreed))
    }
}
