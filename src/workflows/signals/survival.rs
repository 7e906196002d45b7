//! How much of our patch is in the change as it was merged.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::Landed;
use crate::{
    adapters::{
        git::{Repo, history::FileDiff},
        store::changes::{Signal, SignalKind},
    },
    base::text::count,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Survival {
    /// The lines that we added or removed. A file that changes without lines counts as one.
    pub ours: usize,
    pub kept: usize,
    /// Nothing was taken away or added. What came with a newer base is not an edit.
    pub is_untouched: bool,
}

impl Survival {
    pub fn share(self) -> f64 {
        if self.ours == 0 { 1.0 } else { self.kept as f64 / self.ours as f64 }
    }

    pub fn signal(self, merge_commit: &str, merged_at: Timestamp) -> Signal {
        if self.is_untouched {
            return Signal::new(SignalKind::Merged, merged_at, merge_commit, "it was merged as we wrote it");
        }
        let evidence = format!("it was edited, and kept {} of our {}", self.kept, count(self.ours, "changed line"));
        Signal {
            share: Some(self.share()),
            ..Signal::new(SignalKind::MergedWithEdits, merged_at, merge_commit, evidence)
        }
    }
}

/// Our patch lies between `base` and `head`, which `repo` must have.
pub async fn survival(repo: &Repo, base: &str, head: &str, landed: &Landed) -> Result<Survival> {
    let ends = repo.resolve(&[[base.into(), head.into()], landed.ends()].concat()).await?;
    let [Some(base), Some(head), Some(new_base), Some(merge)] = &ends[..] else {
        bail!("the repository lacks the patch {base}..{head}, or the commit {} that merged it", landed.commit)
    };
    let mut diffs = repo.diffs([].into_iter())?;
    let (ours, merged) = (diffs.between(Some(base), head).await?, diffs.between(Some(new_base), merge).await?);
    let paths: HashSet<_> = ours.iter().flat_map(|file| [&file.before.path[..], &file.after.path]).collect();
    let mut meanwhile = repo.diffs(paths.iter().copied())?.between(Some(base), new_base).await?;
    meanwhile.retain(|file| paths.contains(&file.before.path[..]));
    Ok(compare(&ours, &merged, &meanwhile))
}

#[derive(PartialEq, Eq, Hash)]
enum Item<'a> {
    /// Without its path, since the base may have renamed the file.
    Line(&'a str),
    /// What is there after a change that has no lines.
    File { mode: &'a str, object: &'a str },
}

/// How many more of each item there are afterwards. That does not depend on how git lines a diff up.
fn gains(files: &[FileDiff]) -> HashMap<Item<'_>, isize> {
    let mut gains = HashMap::new();
    for file in files {
        if file.blocks.is_empty()
            || (file.before.exists() && file.after.exists() && file.before.mode != file.after.mode)
        {
            let is_new_content = file.blocks.is_empty() && file.before.object != file.after.object;
            let object = if is_new_content { &file.after.object } else { "" };
            *gains.entry(Item::File { mode: &file.after.mode, object }).or_default() += 1;
        }
        for block in &file.blocks {
            block.added.iter().for_each(|line| *gains.entry(Item::Line(line)).or_default() += 1);
            block.removed.iter().for_each(|line| *gains.entry(Item::Line(line)).or_default() -= 1);
        }
    }
    gains
}

/// `meanwhile` is what the base did to our files, which may have been a part of our work.
fn compare(ours: &[FileDiff], merged: &[FileDiff], meanwhile: &[FileDiff]) -> Survival {
    let [our_gains, merged_gains, base_gains] = [ours, merged, meanwhile].map(gains);
    let gain = |gains: &HashMap<Item, isize>, item: &Item| gains.get(item).copied().unwrap_or(0);
    let shared = |own: isize, other: isize| (other * own.signum()).clamp(0, own.abs()).unsigned_abs();
    let kept = |(item, &own): (&Item, &isize)| {
        (shared(own, gain(&merged_gains, item)) + shared(own, gain(&base_gains, item))).min(own.unsigned_abs())
    };
    let (kept, all) = (our_gains.iter().map(kept).sum(), our_gains.values().map(|own| own.unsigned_abs()).sum());
    let adds_more =
        merged_gains.iter().any(|(item, &theirs)| shared(theirs, gain(&our_gains, item)) < theirs.unsigned_abs());
    // The same lines in another order or file show only where the base left the file alone.
    let results: HashMap<_, _> = merged.iter().map(|file| (&file.before, &file.after)).collect();
    let is_rearranged = ours.iter().any(|file| results.get(&file.before).is_some_and(|after| **after != file.after));
    Survival { ours: all, kept, is_untouched: kept == all && !adds_more && !is_rearranged }
}
