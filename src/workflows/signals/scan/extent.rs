//! Whether undoing some lines amounts to a revert. Pure.
//!
//! Any line is deleted sooner or later, so less is believed of a commit that comes late, that mostly does something
//! else, or that only deletes. The thresholds come from real histories; `docs/signals.md` says how.

use super::{
    edit::Edit,
    text::Purpose,
    trail::{Fate, Line, Side, Trail},
    undo::rolls_back,
};
use crate::adapters::store::changes::SignalKind;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Age {
    InWindow,
    InYear,
    Older,
}

pub struct Extent {
    /// How much of the change was undone: of all its lines, or of its code if that is more.
    share: f64,
    /// How much of the commit that is, in the same way.
    focus: f64,
    other_lines: usize,
    restores: bool,
    restores_code: bool,
    leaves_nothing: bool,
    is_record: bool,
}

impl Extent {
    pub fn of(trail: &Trail, undone: &[usize], commit: &Edit) -> Self {
        let among = |which: fn(&Line) -> bool| undone.iter().filter(|&&line| which(&trail.lines[line])).count();
        let ratio = |part: usize, whole: usize| part as f64 / whole.max(1) as f64;
        let (all, core) = (undone.len(), among(|line| line.is_core));
        Self {
            share: ratio(all, trail.lines.len()).max(ratio(core, trail.count(|line| line.is_core))),
            focus: ratio(all, commit.size).max(ratio(core, commit.work(trail.purpose))),
            other_lines: commit.size.saturating_sub(all),
            restores: among(|line| matches!(line.side, Side::Removed | Side::Shifted)) > 0
                || among(|line| line.side == Side::File) == all
                || rolls_back(trail, commit),
            restores_code: among(|line| line.side == Side::Removed && line.is_core) > 0,
            leaves_nothing: trail.count(|line| line.fate == Fate::Stands) * 20 <= trail.lines.len(),
            is_record: trail.purpose == Purpose::Record,
        }
    }

    /// `is_expected` when the message speaks of a revert, or a part of the change is reverted already.
    pub fn kind(&self, age: Age, is_expected: bool) -> Option<SignalKind> {
        let Self { share, focus, other_lines, restores, restores_code, leaves_nothing, is_record } = *self;
        let is_all = share >= 0.9;
        let counts = match age {
            _ if is_expected && (share >= 0.2 || (restores_code && age == Age::InWindow)) => true,
            // A release gathers the notes up.
            _ if is_record && !restores => false,
            Age::InWindow if restores => {
                is_all
                    || (share >= 0.5 && (other_lines <= 30 || focus >= 0.4))
                    || (restores_code && share >= 0.2 && focus >= 0.5)
            }
            Age::InWindow => (share >= 0.5 && focus >= 0.6) || (is_all && other_lines <= 30),
            Age::InYear if restores_code => (share >= 0.6 && focus >= 0.4) || (is_all && other_lines <= 30),
            Age::InYear => is_all && focus >= 0.8,
            Age::Older => is_all && restores && focus >= 0.9,
        };
        counts.then_some(if leaves_nothing { SignalKind::Revert } else { SignalKind::PartialRevert })
    }
}
