//! How often the gate ships or blocks a version whose true difference is known. Pure, and seeded.

use fastrand::Rng;
use serde::Serialize;

use super::statistics::{Bar, Decision, Differences, TASKS_BETWEEN_LOOKS};

/// The shares of tasks that the baseline always passes, and that it passes by a chance of their own. It then passes
/// 60% in all, and a tenth of the tasks flip between two of its runs, as they do for real agents.
const SURE: f64 = 0.45;
const CHANCY: f64 = 0.3;
const PASS_RATE: f64 = SURE + CHANCY / 2.0;

#[derive(Clone, Copy)]
pub struct Simulation {
    pub tasks: usize,
    pub repeats: u32,
    pub bar: Bar,
    /// Whether the candidate gains or loses whole tasks, or else a little on each.
    pub is_lumpy: bool,
}

/// As shares of the runs.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Power {
    pub difference: f64,
    pub ship: f64,
    pub block: f64,
    pub inconclusive: f64,
    /// Of the attempts, given early stopping.
    pub spent: f64,
}

impl Simulation {
    pub fn power(self, difference: f64, runs: usize) -> Power {
        let (mut random, mut power, weight) =
            (Rng::with_seed(1), Power { difference, ..Power::default() }, 1.0 / runs as f64);
        for _ in 0..runs {
            let (decision, tasks) = self.run(difference, &mut random);
            power.spent += weight * tasks as f64 / self.tasks as f64;
            *match decision {
                Decision::Ship => &mut power.ship,
                Decision::Block => &mut power.block,
                Decision::Inconclusive => &mut power.inconclusive,
            } += weight;
        }
        power
    }

    /// The decision, and how many tasks it took.
    fn run(self, difference: f64, random: &mut Rng) -> (Decision, usize) {
        let mut differences = Differences::default();
        for task in 1..=self.tasks {
            let baseline = match random.f64() {
                kind if kind < SURE => 1.0,
                kind if kind < SURE + CHANCY => random.f64(),
                _ => 0.0,
            };
            let (end, pull) =
                if difference < 0.0 { (0.0, -difference / PASS_RATE) } else { (1.0, difference / (1.0 - PASS_RATE)) };
            let pull = if self.is_lumpy { f64::from(random.f64() < pull) } else { pull };
            let mut share = |chance: f64| {
                (0..self.repeats).filter(|_| random.f64() < chance).count() as f64 / f64::from(self.repeats)
            };
            differences = differences.and(share(baseline + pull * (end - baseline)) - share(baseline));
            if let Some(decision) =
                (task % TASKS_BETWEEN_LOOKS == 0).then(|| differences.decide_early(self.bar)).flatten()
            {
                return (decision, task);
            }
        }
        (differences.decide(self.bar), self.tasks)
    }
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;

    use super::*;
    use crate::base::config::Policy;

    fn trial(tasks: usize, repeats: u32, is_lumpy: bool) -> Simulation {
        Simulation { tasks, repeats, bar: super::super::bar(&Policy::default(), tasks), is_lumpy }
    }

    #[test]
    fn the_gate_keeps_its_rates_of_error_and_the_manual_has_its_power() {
        let mut table = String::new();
        for (tasks, repeats) in
            [20, 50, 200, 500].into_iter().flat_map(|tasks| [1, 3, 5].map(|repeats| (tasks, repeats)))
        {
            let (trial, lumpy) = (trial(tasks, repeats, false), trial(tasks, repeats, true));
            let [worse, equal, better] = [-1.0, 0.0, 1.0].map(|sign| trial.power(sign * trial.bar.margin, 2000));
            let worse_in_lumps = lumpy.power(-trial.bar.margin, 2000);
            assert!(
                worse.ship.max(worse_in_lumps.ship) <= 0.06 && equal.block <= 0.07,
                "{tasks} × {repeats}: {worse_in_lumps:?} {equal:?}"
            );
            let cell = |power: Power| {
                format!("{:.0} / {:.0} / {:.0}", power.ship * 100.0, power.inconclusive * 100.0, power.block * 100.0)
            };
            let cells = [worse, worse_in_lumps, equal, better].map(cell).join(" | ");
            writeln!(table, "| {tasks} | {repeats} | {:.0} | {cells} |", trial.bar.margin * 100.0).unwrap();
        }
        assert!(include_str!("../../../docs/gate.md").contains(&table), "docs/gate.md should hold:\n{table}");
    }

    #[test]
    fn stopping_early_spares_most_attempts_when_versions_really_differ() {
        let spent =
            (-50..=50).map(|step| trial(500, 1, false).power(f64::from(step) / 200.0, 50).spent).sum::<f64>() / 101.0;
        assert!(
            spent <= 0.4
                && include_str!("../../../docs/gate.md").contains(&format!("{:.0}% of the attempts", spent * 100.0)),
            "{spent}"
        );
    }
}
