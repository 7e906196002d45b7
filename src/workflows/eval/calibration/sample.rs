//! Attempts for people to rate, without the judge's opinion.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use askama::Template;
use serde::Serialize;

use super::{Judged, Reviews, Work, case_name, sheet};
use crate::base::{digest, markdown as md, text};

const SHEET: &str = "ratings.csv";

#[derive(Serialize, Template)]
#[template(path = "report/calibration/sample.txt")]
pub struct Sample {
    pub folder: PathBuf,
    pub sheet: PathBuf,
    pub passing: usize,
    pub failing: usize,
}

#[derive(Template)]
#[template(path = "report/calibration/case.md", escape = "none")]
struct CasePage<'a> {
    name: &'a str,
    issue: String,
    patch: String,
}

/// One from each in turn, and then the rest of the longer.
fn alternate<T>([first, second]: [Vec<T>; 2]) -> Vec<T> {
    let mut turns: Vec<_> = first.into_iter().enumerate().chain(second.into_iter().enumerate()).collect();
    turns.sort_by_key(|(turn, _)| *turn);
    turns.into_iter().map(|(_, item)| item).collect()
}

impl Reviews<'_> {
    /// A seeded order in which any start is as balanced as can be: first by the judge's opinion, then by source.
    pub(super) fn drawn(&self, seed: u64, is_wanted: impl Fn(&Judged) -> bool) -> Vec<&Judged> {
        let mut all: Vec<_> = self.judged.iter().filter(|judged| is_wanted(judged)).collect();
        all.sort_by_cached_key(|judged| digest([&seed.to_string(), &judged.attempt]));
        let stratum = |passes: bool, is_live: bool| {
            Vec::from_iter(all.iter().copied().filter(|one| one.passes() == passes && one.fate().is_some() == is_live))
        };
        alternate([true, false].map(|passes| alternate([true, false].map(|is_live| stratum(passes, is_live)))))
    }

    /// Writes up to `size` attempts that nobody has rated, and a sheet to fill in.
    pub async fn sample(&self, size: usize, seed: u64, folder: &Path) -> Result<Sample> {
        let is_free = !folder.exists() || fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none());
        ensure!(is_free, "{} is in use and may hold ratings; name a new folder with --out", folder.display());
        let rated: BTreeSet<_> = self.store.ratings().await?.into_iter().map(|rating| rating.attempt).collect();
        let mut chosen = vec![];
        for judged in self.drawn(seed, |judged| !rated.contains(&judged.attempt)) {
            if chosen.len() == size {
                break;
            }
            chosen.extend(judged.work(self.store).await?.map(|work| (case_name(&judged.attempt), judged, work)));
        }
        ensure!(!chosen.is_empty(), "no attempt that the judge has scored is left to rate; run an experiment first");
        // The order of the draw would give the opinions away, in the sheet or in the files' times.
        chosen.sort_by(|a, b| a.0.cmp(&b.0));

        let write = |name: &str, content: &str| {
            let written = fs::create_dir_all(folder).and_then(|()| fs::write(folder.join(name), content));
            written.with_context(|| format!("cannot write to {}; name another folder with --out", folder.display()))
        };
        let mut transaction = self.store.begin().await?;
        for (_, judged, _) in &chosen {
            transaction.mark_sampled(&judged.attempt, judged.passes()).await?;
        }
        transaction.commit().await?;
        for (name, _, Work { issue, patch, .. }) in &chosen {
            let [issue, patch] = [("text", &issue[..]), ("diff", &text::decode(patch)[..])]
                .map(|(language, content)| md::verbatim(language, text::printable(content)));
            write(&format!("{name}.md"), &CasePage { name, issue, patch }.render()?)?;
        }
        write("README.md", include_str!("../../../../templates/report/calibration/instructions.md"))?;
        write(SHEET, &sheet::blank(chosen.iter().map(|(name, ..)| &name[..])))?;
        let passing = chosen.iter().filter(|(_, judged, _)| judged.passes()).count();
        Ok(Sample { folder: folder.into(), sheet: folder.join(SHEET), passing, failing: chosen.len() - passing })
    }
}
