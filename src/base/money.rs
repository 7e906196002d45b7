use std::{fmt, iter::Sum, ops};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// US dollars, counted in whole millionths so that sums are exact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(from = "f64", into = "f64")]
pub struct Usd {
    pub micros: i64,
}

impl Usd {
    pub const ZERO: Self = Self { micros: 0 };
}

impl From<f64> for Usd {
    fn from(dollars: f64) -> Self {
        Self { micros: (dollars * 1e6).round() as i64 }
    }
}

impl From<Usd> for f64 {
    fn from(usd: Usd) -> Self {
        usd.micros as f64 / 1e6
    }
}

impl ops::Add for Usd {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self { micros: self.micros.saturating_add(other.micros) }
    }
}

impl ops::Sub for Usd {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self { micros: self.micros.saturating_sub(other.micros) }
    }
}

impl Sum for Usd {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, ops::Add::add)
    }
}

impl fmt::Display for Usd {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let decimals = if (1..10_000).contains(&self.micros) { 4 } else { 2 };
        write!(out, "${:.decimals$}", f64::from(*self))
    }
}
