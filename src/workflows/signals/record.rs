//! Storing what history and GitHub tell of a repository's changes.

use anyhow::Result;
use jiff::Timestamp;

use super::{Found, Landed, WINDOW, days, scan};
use crate::{
    adapters::{
        git::Repo,
        github::{PastPull, Repository},
        store::{
            Store, Transaction,
            changes::{Author, Change, Signal, SignalKind},
        },
    },
    base::config::Settings,
};

pub const USUAL_BACKFILL: usize = 500;
/// For how long after its merge each push is read for what it does to a change.
const WATCHED_DAYS: u16 = 90;

/// Records what history did to each of `changes`, in the transaction that is returned with it and left to commit.
pub async fn scan_changes(
    store: &Store,
    repo: &Repo,
    tip: &str,
    changes: Vec<(i64, Change)>,
) -> Result<(Vec<(Change, Vec<Found>)>, Transaction)> {
    let (changes, landed): (Vec<_>, Vec<_>) =
        changes.into_iter().filter_map(|(id, change)| Landed::of(&change).map(|landed| ((id, change), landed))).unzip();
    let found = if landed.is_empty() { vec![] } else { scan(repo, tip, &landed, WINDOW).await? };
    let (mut all, mut transaction) = (vec![], store.begin().await?);
    for ((id, change), found) in changes.into_iter().zip(found) {
        let Some(found) = found else { continue };
        for found in &found {
            transaction.add_signal(id, &found.clone().into()).await?;
        }
        transaction.mark_scanned(id, tip).await?;
        all.push((change, found));
    }
    Ok((all, transaction))
}

pub fn watched_since() -> Timestamp {
    Timestamp::now() - days(WATCHED_DAYS)
}

/// Stores the default branch's newest pull requests, and returns their reverts and follow-up fixes, each with its number.
pub async fn backfill(
    store: &Store,
    settings: &Settings,
    github: &Repository<'_>,
    limit: usize,
) -> Result<Vec<(i64, Found)>> {
    // In this order, so that the history holds every merge that is listed.
    let (mut pulls, repository) = (github.past_pulls(limit).await?, github.current().await?);
    let (repo, default_branch, tip) = github.fetch(settings, &[]).await?;
    pulls.retain(|pull| pull.base_ref_name == default_branch);
    tracing::info!("read {} pull requests; looking for what became of them", pulls.len());
    let mut changes = vec![];
    for PastPull { number, title, head_ref_oid, created_at, closed_at, is_bots, merge, .. } in pulls {
        // A rewritten history may have lost the merge.
        let landed = if let Some(merge) = &merge {
            Landed::locate(&repo, &merge.commit, &merge.subjects).await.ok()
        } else {
            None
        };
        let change = Change {
            repository: repository.id,
            repository_name: repository.name.clone(),
            author: if is_bots { Author::OtherBots } else { Author::People },
            pull: Some(number),
            title,
            head_commit: Some(head_ref_oid),
            base_commit: landed.as_ref().and_then(|landed| landed.base.clone()),
            merge_commit: landed.map(|landed| landed.commit),
            opened_at: Some(created_at),
            merged_at: merge.as_ref().map(|merge| merge.at),
            closed_at: closed_at.filter(|_| merge.is_none()),
            ..Change::default()
        };
        let mut transaction = store.begin().await?;
        if let Some(id) = transaction.backfill_change(&change).await? {
            if let Some(at) = change.closed_at {
                transaction
                    .add_signal(id, &Signal::new(SignalKind::Closed, at, "", "it was closed without a merge"))
                    .await?;
            }
            changes.push((id, change));
        }
        transaction.commit().await?;
    }
    let (scanned, transaction) = scan_changes(store, &repo, &tip, changes).await?;
    transaction.commit().await?;
    Ok(scanned
        .into_iter()
        .flat_map(|(change, found)| found.into_iter().map(move |found| (change.pull.unwrap_or(0), found)))
        .collect())
}
