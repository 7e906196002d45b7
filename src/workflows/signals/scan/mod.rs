//! Reverts, relands and follow-up fixes, from one walk of the history for any number of changes.
//!
//! `walk` talks to git. `trail` follows a change's lines through each `edit`, `undo` reads content, `wording` reads
//! messages, and `watch` decides.

mod edit;
mod extent;
mod text;
mod trail;
mod undo;
mod walk;
mod watch;
mod wording;

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use self::{edit::Edit, trail::Trail, walk::Walk, watch::Watch, wording::Names};
use crate::adapters::{
    git::{
        Repo,
        history::{Commit, History, Version},
    },
    store::changes::SignalKind,
};

/// How many commits before a change are searched for the versions that a revert may take its files back to.
const LOOK_BACK: usize = 50;

/// A change as it was merged.
#[derive(Clone, Debug, Default)]
pub struct Landed {
    /// The merge commit, the only commit, or the last of several.
    pub commit: String,
    /// The commit before the first of several. Without it, the change is `commit` against its first parent.
    pub base: Option<String>,
    pub pull: Option<Pull>,
}

impl Landed {
    /// A pull request that GitHub merged as `commit`. GitHub does not say whether it rebased, but a rebase keeps
    /// the `subjects` of the pull request's commits, given oldest first and without its merge commits.
    pub async fn locate(repo: &Repo, commit: &str, subjects: &[String]) -> Result<Self> {
        let most = format!("--max-count={}", subjects.len().max(1));
        let newest = repo.commits(["--first-parent".into(), most, "--end-of-options".into(), commit.into()]).await?;
        // A rebase drops the commits that have become empty.
        let mut subjects = subjects.iter().rev();
        let is_rebased = |own: &&Commit| own.parents.len() == 1 && subjects.any(|subject| subject == own.subject());
        let first = newest.iter().take_while(is_rebased).last().or(newest.first());
        Ok(Self { commit: commit.into(), base: first.and_then(|first| first.parents.first().cloned()), pull: None })
    }

    /// Where it starts and where it ends, as revisions.
    pub(super) fn ends(&self) -> [String; 2] {
        [self.base.clone().unwrap_or(format!("{}^", self.commit)), self.commit.clone()]
    }
}

/// What a revert's message may call a change, besides its commits.
#[derive(Clone, Debug, Default)]
pub struct Pull {
    /// As `owner/name`.
    pub repository: String,
    pub number: i64,
    pub title: String,
    /// The branch's last commit, which the repository need not have.
    pub head: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Found {
    pub kind: SignalKind,
    pub commit: String,
    pub evidence: String,
    /// The merge that brought `commit`, or else `commit` itself.
    pub landed: String,
    /// When `landed` was committed.
    pub at: Timestamp,
}

/// For each change, what happened to it up to `tip`, oldest first. Nothing for one that is not in that history.
pub async fn scan(
    repo: &Repo,
    tip: &str,
    changes: &[Landed],
    window: SignedDuration,
) -> Result<Vec<Option<Vec<Found>>>> {
    let ends: Vec<_> = changes.iter().flat_map(Landed::ends).collect();
    let ends = repo.resolve(&ends).await?;
    let history = repo.history(&ends.iter().flatten().map(String::as_str).collect::<Vec<_>>(), tip).await?;

    let mut walk = Walk { repo, history: &history, whole: repo.diffs([].into_iter())?, waiting: BTreeMap::new() };
    for (index, (change, ends)) in changes.iter().zip(ends.chunks(2)).enumerate() {
        let Some(position) = ends[1].as_ref().and_then(|commit| history.position(commit)) else { continue };
        let (commit, base) = (&history.commits[position], ends[0].as_deref());
        let base_position = base.and_then(|base| history.position(base));
        let is_cut_off = base.is_none() && repo.shallow_boundary().contains(&commit.id);
        if is_cut_off || (change.base.is_some() && base_position.is_none_or(|base| base >= position)) {
            continue;
        }
        let edit = Edit::new(walk.whole.between(base, &commit.id).await?);
        let landing = history.way(position).filter(|&(parent, child)| history.merges(parent, child)).last();
        let landed_at = history.commits[landing.map_or(position, |(_, merge)| merge)].at;
        let trail = Trail::new(&edit, &earlier_versions(repo, base, &edit).await?);
        let watch = Watch::new(trail, names(change, &history, base_position, position), landed_at, window);
        walk.waiting.entry(position).or_default().push((index, watch));
    }
    walk.finish().await?;
    let mut found = vec![None; changes.len()];
    walk.waiting.into_values().flatten().for_each(|(index, watch)| found[index] = Some(watch.found));
    Ok(found)
}

async fn earlier_versions(repo: &Repo, base: Option<&str>, change: &Edit) -> Result<Vec<Version>> {
    let Some(base) = base.filter(|_| !change.files.is_empty()) else { return Ok(vec![]) };
    let commits = repo.commits(["--first-parent".into(), format!("--max-count={LOOK_BACK}"), base.into()]).await?;
    let mut diffs = repo.diffs(change.files.iter().map(|diff| &diff.before.path[..]))?;
    diffs.request(commits.windows(2).map(|pair| (Some(&pair[1].id[..]), &pair[0].id[..])));
    let mut versions = vec![];
    for _ in commits.windows(2) {
        versions.extend(diffs.next().await?.into_iter().map(|diff| diff.before));
    }
    Ok(versions)
}

fn names(change: &Landed, history: &History, base: Option<usize>, position: usize) -> Names {
    let mut names = Names::of(&history.commits[position]);
    let is_within = |earlier: &usize| history.next(*earlier).is_some_and(|next| next <= position);
    let earlier = (base.map_or(position, |base| base + 1)..position).rev().take_while(is_within);
    let mut parts: Vec<_> = earlier.map(|part| history.commits[part].id.clone()).collect();
    if history.commits[position].parents.len() == 1 && !parts.is_empty() {
        parts.append(&mut names.whole);
        names.subjects.clear();
    }
    if let Some(Pull { repository, number, title, head }) = &change.pull {
        (names.repository, names.number) = (Some(repository.clone()), Some(number.to_string()));
        names.subjects.extend([title.clone(), format!("{title} (#{number})")]);
        if parts.len() > 1 { &mut parts } else { &mut names.whole }.push(head.clone());
    }
    if parts.len() > 1 { &mut names.parts } else { &mut names.whole }.extend(parts);
    names
}
