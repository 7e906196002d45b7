//! Deciding what each step of the history means for one change. Pure.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};

use super::{
    Found,
    edit::{Edit, Spot},
    extent::{Age, Extent},
    text::{Purpose, does_something, is_upgrade},
    trail::{Contact, Fate, Side, Trail},
    undo::{Overlap, Tally, overlap, redo, undo},
    wording::{self, Claim, Match, Names, Target},
};
use crate::{
    adapters::{
        git::history::{Commit, FileDiff},
        store::changes::SignalKind::{self, FollowUp, PartialRevert, Reland, Revert},
    },
    base::text::{count, headline},
};

const SOON: SignedDuration = SignedDuration::from_hours(14 * 24);
pub const YEAR: SignedDuration = SignedDuration::from_hours(365 * 24);

/// One commit on the way to the tip, with all that it brought if it is a merge.
pub struct Step<'a> {
    pub landed: &'a Commit,
    pub claims: Vec<(&'a Commit, Claim<'a>)>,
    /// Loaded, with `merged`, only if the step may be a signal for some change.
    pub whole: Option<Edit>,
    pub merged: Vec<(&'a Commit, Edit)>,
}

impl<'a> Step<'a> {
    /// The commit that did most of something, with its own edit. `edit` is the whole step's.
    fn author<'b>(&'b self, edit: &'b Edit, amount: impl Fn(&Edit) -> usize) -> (&'a Commit, &'b Edit) {
        let amounts = self.merged.iter().rev().map(|(commit, edit)| ((*commit, edit), amount(edit)));
        let most = amounts.filter(|(_, amount)| *amount > 0).max_by_key(|(_, amount)| *amount);
        most.map_or((self.landed, edit), |(author, _)| author)
    }
}

pub struct Watch {
    pub trail: Trail,
    pub found: Vec<Found>,
    pub landed_at: Timestamp,
    names: Names,
    window: SignedDuration,
    /// What the reverts in force go by, for a reland to name.
    reverts: Vec<Names>,
    is_reverted_whole: bool,
}

type Finding<'a> = (SignalKind, &'a Commit, String);

impl Watch {
    pub fn new(trail: Trail, names: Names, landed_at: Timestamp, window: SignedDuration) -> Self {
        Self { trail, found: vec![], names, landed_at, window, reverts: vec![], is_reverted_whole: false }
    }

    /// After the window, lines are followed only while enough of them are left to be reverted, and for a year
    /// after a revert.
    fn retire_if_spent(&mut self, now: Timestamp) {
        let added = |stands| self.trail.count(|line| line.side == Side::Added && (line.fate == Fate::Stands) == stands);
        let is_spent = match self.found.last().filter(|_| !self.reverts.is_empty()) {
            Some(last) => now.duration_since(last.at) > YEAR,
            None => added(false) > 2 * added(true),
        };
        if is_spent && self.age(now) > Age::InWindow {
            self.trail = Trail::default();
        }
    }

    /// Follows a step by the diffs of the change's own files, unless it may be a signal or take lines elsewhere.
    /// Then nothing is followed, and `observe` needs all of the step. `narrow` makes an edit of the same diffs.
    pub fn passes<'a>(&mut self, diffs: &[FileDiff], narrow: impl Fn() -> &'a Edit, now: Timestamp) -> bool {
        if !self.reverts.is_empty() && self.trail.may_return_in(diffs) {
            return false;
        }
        if !diffs.iter().any(|diff| self.trail.is_met_by(diff)) {
            diffs.iter().for_each(|diff| self.trail.shift(diff));
            return true;
        }
        self.retire_if_spent(now);
        let mut trail = self.trail.clone();
        let contact = trail.follow(narrow());
        let is_gone = |diff: &FileDiff| {
            (!diff.after.exists() || diff.before.path != diff.after.path) && self.trail.follows(&diff.before.path)
        };
        let may_be_fix = self.age(now) == Age::InWindow && contact.dropped.len() + contact.split.len() > 0;
        let passes = !may_be_fix && !diffs.iter().any(is_gone) && undo(&mut trail, narrow(), &contact).is_empty();
        if passes {
            self.trail = trail;
        }
        passes
    }

    /// Whether one commit, by its diffs of the change's own files, may be the change's mirror image.
    pub fn suspects<'a>(&self, diffs: &[FileDiff], narrow: impl Fn() -> &'a Edit, now: Timestamp) -> bool {
        self.may_be_mirrored(now)
            && diffs.iter().any(|diff| self.trail.follows(&diff.before.path))
            && overlap(&self.trail, narrow()).is_mostly_against()
    }

    fn may_be_mirrored(&self, now: Timestamp) -> bool {
        self.reverts.is_empty() && self.trail.purpose != Purpose::Record && self.age(now) < Age::Older
    }

    /// `edit` is the step's, if it meets this change.
    pub fn observe(&mut self, step: &Step, edit: Option<&Edit>) {
        let by_content = edit.and_then(|edit| self.by_content(step, edit));
        let mut findings = self.by_message(step, edit.is_some());
        if findings.is_empty() && by_content.as_ref().is_none_or(|(kind, ..)| *kind == FollowUp) {
            findings = self.by_mirror(step);
        }
        match (&mut findings[..], by_content) {
            ([], by_content) => findings.extend(by_content),
            // Messages say "reverts" of a part too, and name the commits of a whole one by one.
            ([(said @ (Revert | PartialRevert), _, evidence)], Some((seen @ (Revert | PartialRevert), _, detail))) => {
                (*said, *evidence) = (seen, format!("{evidence}; {detail}"));
            }
            _ => {}
        }
        for (kind, commit, evidence) in findings {
            match kind {
                Revert | PartialRevert => self.reverts.extend([Names::of(commit), Names::of(step.landed)]),
                Reland => self.reverts.clear(),
                _ => {}
            }
            self.is_reverted_whole = kind == Revert || (self.is_reverted_whole && kind != Reland);
            let (commit, landed, at) = (commit.id.clone(), step.landed.id.clone(), step.landed.at);
            self.found.push(Found { kind, commit, evidence, landed, at });
        }
    }

    fn by_message<'a>(&self, step: &Step<'a>, is_met: bool) -> Vec<Finding<'a>> {
        let (mut findings, mut reverts) = (Vec::<Finding>::new(), vec![]);
        // A squash lists every revert that its branch ever had, also those that were dropped again.
        let is_list = |commit: &Commit| commit.message.matches("This reverts commit").nth(1).is_some();
        let is_intact = || !is_met && self.trail.count(|line| line.fate == Fate::Stands) * 2 > self.trail.lines.len();
        for (commit, Claim { line, target }) in &step.claims {
            let naming = |names: &Names| names.matches(target).filter(|how| is_met || *how > Match::Perhaps);
            let last = findings.last().map(|(kind, ..)| *kind);
            let is_reverted = last.map_or(!self.reverts.is_empty(), |kind| kind != Reland);
            let kind = match (naming(&self.names), target) {
                (Some(_), Target::Again(_)) if is_reverted => Reland,
                (_, Target::Again(_)) => continue,
                (None, _)
                    if is_reverted && self.reverts.iter().chain(&reverts).any(|names| naming(names).is_some()) =>
                {
                    Reland
                }
                (None, _) => continue,
                _ if is_list(commit) && is_intact() => continue,
                _ if last.map_or(self.is_reverted_whole, |kind| kind != Reland) => continue,
                (Some(Match::Part), _) => PartialRevert,
                _ if line.to_lowercase().contains("partially revert") => PartialRevert,
                _ => Revert,
            };
            // A merge repeats the title of what it merges, and a reland may quote the revert that it undoes.
            if last.is_none()
                || (commit.parents.len() == 1 && findings.iter().all(|(_, other, _)| other.id != commit.id))
            {
                reverts.extend((kind != Reland).then(|| Names::of(commit)));
                findings.push((kind, commit, format!("its message says: {}", headline(line, 200))));
            }
        }
        findings
    }

    fn by_content<'a>(&mut self, step: &Step<'a>, edit: &Edit) -> Option<Finding<'a>> {
        self.retire_if_spent(step.landed.at);
        let contact = self.trail.follow(edit);
        if !self.reverts.is_empty()
            && let Some(back) = redo(&mut self.trail, edit)
        {
            let (commit, _) = step.author(edit, |edit| overlap(&self.trail, edit).along);
            return Some((Reland, commit, format!("it brings back {}", self.of_ours(back))));
        }
        let undone = undo(&mut self.trail, edit, &contact);
        if self.is_reverted_whole {
            return None;
        }
        if !undone.is_empty() {
            let (commit, its_edit) = step.author(edit, |edit| overlap(&self.trail, edit).against);
            let is_expected =
                !self.reverts.is_empty() || [commit, step.landed].into_iter().any(wording::speaks_of_revert);
            if let Some(kind) = Extent::of(&self.trail, &undone, its_edit).kind(self.age(step.landed.at), is_expected) {
                return Some((kind, commit, format!("it undoes {}", self.of_ours(undone.len()))));
            }
        }
        self.follow_up(step, edit, &contact)
    }

    /// A commit that is the change's mirror image, wherever its lines are. The trail misses one that puts old code
    /// in a new place, and one on a branch that goes on to do the change again, or differently.
    fn by_mirror<'a>(&self, step: &Step<'a>) -> Vec<Finding<'a>> {
        let direct = step.whole.iter().filter(|_| step.landed.parents.len() == 1).map(|edit| (step.landed, edit));
        let commits = step.merged.iter().map(|(commit, edit)| (*commit, edit)).chain(direct);
        let mut findings = vec![];
        for (commit, edit) in commits.filter(|_| self.may_be_mirrored(step.landed.at)) {
            let overlap = overlap(&self.trail, edit);
            let Overlap { against, along, total } = overlap;
            match findings.len() % 2 {
                0 if overlap.is_mostly_against() && against * 5 >= edit.size * 4 => {
                    let kind = if against * 10 >= total * 9 { Revert } else { PartialRevert };
                    findings.push((kind, commit, format!("it undoes {}", self.of_ours(against))));
                }
                1 if along * 5 >= total * 3 => {
                    findings.push((Reland, commit, format!("it brings back {}", self.of_ours(along))));
                }
                _ => {}
            }
        }
        findings
    }

    fn follow_up<'a>(&self, step: &Step<'a>, edit: &Edit, contact: &Contact) -> Option<Finding<'a>> {
        let split =
            contact.split.iter().filter(|(_, block)| edit.written(*block).any(|(_, line)| does_something(line)));
        let mut touched: Vec<_> = contact.dropped.iter().chain(split).collect();
        touched.retain(|(line, _)| self.trail.lines[*line].is_core);
        touched.dedup_by_key(|(_, block)| *block);
        touched.retain(|(_, block)| !is_upgrade(&edit.block(*block).removed, &edit.block(*block).added));
        let &&(_, first) = touched.first().filter(|_| self.age(step.landed.at) == Age::InWindow)?;
        let blocks: HashSet<Spot> = touched.iter().map(|(_, block)| *block).collect();
        let changed: HashSet<_> = blocks.iter().flat_map(|block| edit.changed(*block)).collect();
        let shared = |edit: &Edit| {
            edit.blocks().flat_map(|block| edit.changed(block)).filter(|line| changed.contains(line)).count()
        };
        let (commit, its_edit) = step.author(edit, shared);

        let speakers = [commit, step.landed];
        // A large fix of something else passes over lines of many changes, and a late one may find an older fault.
        let work = its_edit.work(self.trail.purpose);
        let own_lines = Tally::of(contact.dropped.iter().map(|(_, block)| *block));
        let is_own = |block: &&Spot| own_lines.get(block) * 2 >= edit.dropped(**block).count();
        let here = blocks.iter().filter(is_own).flat_map(|block| edit.changed(*block));
        let is_mostly_here = here.filter(|line| does_something(line)).count() * 2 >= work;
        let is_quick = work <= 12 && step.landed.at.duration_since(self.landed_at) <= SOON;
        // A fix of the code brings its tests and its manual up to date.
        let is_aimed_here =
            (is_quick || is_mostly_here) && (self.trail.purpose == Purpose::Code || its_edit.work(Purpose::Code) == 0);
        let blame = speakers.iter().find_map(|commit| self.names.blamed_in(&commit.message));
        let said = blame.or_else(|| speakers.into_iter().find_map(wording::fault).filter(|_| is_aimed_here))?;
        let place =
            format!("{}:{}", String::from_utf8_lossy(&edit.files[first.0].before.path), edit.block(first).old_start);
        let [place, said] = [&place[..], said].map(|text| headline(text, 200));
        Some((FollowUp, commit, format!("it edits the change's lines at {place}, and its message says: {said}")))
    }

    fn of_ours(&self, lines: usize) -> String {
        format!("{lines} of the change's {}", count(self.trail.lines.len(), "line"))
    }

    fn age(&self, now: Timestamp) -> Age {
        match now.duration_since(self.landed_at) {
            age if age <= self.window => Age::InWindow,
            age if age <= YEAR => Age::InYear,
            _ => Age::Older,
        }
    }
}
