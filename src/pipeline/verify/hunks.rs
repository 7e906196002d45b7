//! Hunk proof: take each source hunk out in turn, and see whether a proving test notices.

use std::time::Instant;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{
    Demand, HunkProof, Proof, Role, inline, inspect,
    runs::{Bench, Check},
    variants::File,
};
use crate::{
    adapters::git::{Hunk, Patch},
    pipeline::environment::report::Status,
};

/// How to run one project's proving tests.
pub struct Provers<'a> {
    pub bench: Bench<'a>,
    pub selected: String,
    pub proofs: Vec<Proof>,
}

pub async fn prove(patch: &Patch, files: &[File<'_>], provers: &[Provers<'_>]) -> Result<Vec<HunkProof>> {
    let Some(Provers { bench, proofs, .. }) = provers.first() else { return Ok(vec![]) };
    let hunks: Vec<_> =
        files.iter().flat_map(|file| source_hunks(file).into_iter().map(move |hunk| (file, hunk))).collect();
    let deadline = Instant::now() + bench.warm.environment.proof_time;
    let demand = async |file, hunk| match hunks.len() {
        // Without its only hunk, the patch is the base that has been run already.
        1 if proofs.iter().any(|proof| proof.ran_on_base) => Ok(Demand::Tested),
        1 => Ok(Demand::NeededToLoad),
        _ if Instant::now() >= deadline => Ok(Demand::Untried),
        _ => tokio::time::timeout_at(deadline.into(), without(patch, file, hunk, provers))
            .await
            .unwrap_or(Ok(Demand::Untried)),
    };
    let mut tries = vec![];
    for (file, hunk) in &hunks {
        let (path, line) = (file.change.path.clone(), hunk.map_or(1, |hunk| hunk.added.start));
        let demand = demand(file, *hunk);
        tries.push(async move { Ok(HunkProof { path, line, demand: demand.await? }) });
    }
    stream::iter(tries).buffered(bench.runs.at_once).try_collect().await
}

/// A file's hunks that could change behaviour. `None` stands for the whole of a new, deleted or binary file.
fn source_hunks<'a>(file: &File<'a>) -> Vec<Option<&'a Hunk>> {
    let change = file.change;
    if file.role != Role::Source || inspect::is_prose(&change.path) {
        return vec![];
    }
    if change.is_new || change.is_deleted() || change.hunks.is_empty() {
        return vec![None];
    }
    let is_test = file.rust().map(|versions| [versions.base, versions.patched].map(|text| inline::test_lines(text, 0)));
    let code = |side: usize, lines: &[(usize, String)]| {
        let code = lines.iter().filter(|(number, line)| {
            !crate::base::syntax::is_remark(line) && !is_test.as_ref().is_some_and(|is_test| is_test[side](*number))
        });
        code.map(|(number, _)| *number).collect::<std::collections::HashSet<_>>()
    };
    let (removed, added) = (code(0, &change.removed), code(1, &change.added));
    let has_code = |hunk: &&Hunk| {
        hunk.removed.clone().any(|line| removed.contains(&line)) || hunk.added.clone().any(|line| added.contains(&line))
    };
    change.hunks.iter().filter(has_code).map(Some).collect()
}

async fn without(patch: &Patch, file: &File<'_>, hunk: Option<&Hunk>, provers: &[Provers<'_>]) -> Result<Demand> {
    let (repo, path) = (provers[0].bench.runs.repo, &file.change.path[..]);
    let commit = match hunk {
        None => repo.variant(patch, |change| change.path != path, vec![]).await?,
        Some(hunk) => {
            let content = inline::mix(&file.base, &file.patched, &file.change.hunks, |other| other != hunk);
            repo.variant(patch, |_| true, vec![(path, content)]).await?
        }
    };
    let (what, mut demand) =
        (format!("the patch without {path}:{}", hunk.map_or(1, |hunk| hunk.added.start)), Demand::Uncovered);
    for Provers { bench, selected, proofs } in provers {
        let run = bench.run(&what, &commit, Check::Test(selected)).await?;
        for proof in proofs {
            match run.status(&proof.test) {
                Some(Status::Passed) => {}
                Some(_) => return Ok(Demand::Tested),
                None => demand = Demand::NeededToLoad,
            }
        }
    }
    Ok(demand)
}
