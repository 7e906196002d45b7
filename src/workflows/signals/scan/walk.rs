//! Taking every change along its way to the tip, with each step read from git once.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet, HashSet},
    iter::once,
};

use anyhow::Result;

use super::{
    edit::Edit,
    watch::{Step, Watch, YEAR},
    wording,
};
use crate::adapters::git::{
    Repo,
    history::{Commit, Diffs, FileDiff, History},
};

/// How many steps one git process compares, before the paths that it is asked for are chosen anew.
const STRETCH: usize = 2000;

pub struct Walk<'a> {
    pub repo: &'a Repo,
    pub history: &'a History,
    /// For the steps that meet a change, whose lines may have gone to any file.
    pub whole: Diffs,
    /// Each change by its index, at the last commit that it has seen.
    pub waiting: BTreeMap<usize, Vec<(usize, Watch)>>,
}

impl Walk<'_> {
    /// Git compares only the files that hold some change's lines, until a line moves to another.
    pub async fn finish(&mut self) -> Result<()> {
        let history = self.history;
        let mut steps = BTreeSet::new();
        for &start in self.waiting.keys() {
            history.way(start).take_while(|step| steps.insert(*step)).count();
        }
        let steps = Vec::from_iter(steps);
        let mut rest = &steps[..];
        while !rest.is_empty() {
            let stretch = &rest[..rest.len().min(STRETCH)];
            let underway = self.waiting.range(..=stretch[stretch.len() - 1].0).flat_map(|(_, watches)| watches);
            let paths: HashSet<_> = underway.clone().flat_map(|(_, watch)| watch.trail.paths().cloned()).collect();
            let horizon = underway.map(|(_, watch)| watch.landed_at).max().unwrap_or_default();
            // A step's own diff comes first, and then those of the commits that it merges.
            let pairs = |&(parent, child): &(usize, usize)| {
                let (base, landed) = (&history.commits[parent], &history.commits[child]);
                let is_recent = landed.at.duration_since(horizon) <= YEAR;
                let merged = merged(history, parent, child).filter(move |_| is_recent);
                let merged = merged.map(|commit| (Some(&commit.parents[0][..]), &commit.id[..]));
                once((Some(&base.id[..]), &landed.id[..])).chain(merged)
            };
            let mut narrow = self.repo.diffs(paths.iter().map(Vec::as_slice))?;
            if !paths.is_empty() {
                narrow.request(stretch.iter().flat_map(pairs));
            }
            for &(parent, child) in stretch {
                let mut diffs = vec![];
                for _ in pairs(&(parent, child)) {
                    diffs.push(if paths.is_empty() { vec![] } else { narrow.next().await? });
                }
                let mut watches = self.waiting.remove(&parent).unwrap_or_default();
                let was_met = self.step(parent, child, &diffs, &mut watches).await?;
                let has_spread =
                    was_met && watches.iter().any(|(_, watch)| watch.trail.paths().any(|path| !paths.contains(path)));
                watches.extend(self.waiting.remove(&child).unwrap_or_default());
                self.waiting.insert(child, watches);
                rest = &rest[1..];
                if has_spread {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Returns whether the step met any of the changes. `diffs` are the narrow ones, the whole step's first.
    async fn step(
        &mut self,
        parent: usize,
        child: usize,
        diffs: &[Vec<FileDiff>],
        watches: &mut [(usize, Watch)],
    ) -> Result<bool> {
        let (history, landed) = (self.history, &self.history.commits[child]);
        // Where the change's own branch is merged, the diff is other people's earlier work.
        let is_arrival = history.merges(parent, child);
        let commits = if is_arrival { &[] } else { &history.commits[parent + 1..=child] };
        let claims = commits
            .iter()
            .flat_map(|commit| wording::claims(&commit.message).into_iter().map(move |claim| (commit, claim)));
        let mut step = Step { landed, claims: claims.collect(), whole: None, merged: vec![] };
        let (are_met, is_suspect): (Vec<_>, _) = {
            let narrow: Vec<_> = diffs.iter().map(|diffs| LazyCell::new(|| Edit::new(diffs.clone()))).collect();
            let suspects = |watch: &Watch| {
                diffs.iter().zip(&narrow).any(|(diffs, edit)| watch.suspects(diffs, || edit, landed.at))
            };
            let is_suspect = !is_arrival && watches.iter().any(|(_, watch)| suspects(watch));
            let is_met = |(_, watch): &mut (_, Watch)| !watch.passes(&diffs[0], || &narrow[0], landed.at);
            (watches.iter_mut().map(is_met).collect(), is_suspect)
        };
        let is_met = are_met.contains(&true);
        if is_met || is_suspect {
            step.whole = Some(Edit::new(self.whole.between(Some(&history.commits[parent].id), &landed.id).await?));
            for commit in merged(history, parent, child) {
                step.merged.push((commit, Edit::new(self.whole.between(Some(&commit.parents[0]), &commit.id).await?)));
            }
        }
        for ((_, watch), is_met) in watches.iter_mut().zip(are_met) {
            let edit = step.whole.as_ref().filter(|_| is_met);
            match edit {
                _ if !is_arrival => watch.observe(&step, edit),
                Some(edit) => drop(watch.trail.follow(edit)),
                None => {}
            }
        }
        Ok(is_met)
    }
}

/// The commits that a step brings in from another branch, less their own merges.
fn merged(history: &History, parent: usize, child: usize) -> impl Iterator<Item = &Commit> {
    let commits = if history.merges(parent, child) { &[] } else { &history.commits[parent + 1..child] };
    commits.iter().filter(|commit| commit.parents.len() == 1)
}
