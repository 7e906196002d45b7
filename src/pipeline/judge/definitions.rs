//! What the repository already defines, so that the judge can see a helper being written twice.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, BinaryHeap, HashSet},
    path::Path,
};

use anyhow::Result;

use crate::{
    adapters::git::{Patch, Repo},
    base::text,
    pipeline::verify::Role,
};

const DEFINITION: &str = r"^\s*((pub(\(\w+\))?|export|default|async|const|static)\s+)*(def|fn|func|function|class)\s|^(export )?const \w+ = (async )?\(";
const MOST_SHOWN: usize = 120;

/// In the patch's languages: first those that share words with what it adds, then those nearest to its files.
pub async fn near(repo: &Repo, patch: &Patch) -> Result<String> {
    let sources = || patch.changes.iter().filter(|change| Role::of(&change.path) == Role::Source);
    let endings: HashSet<_> = sources().filter_map(|change| Path::new(&change.path).extension()?.to_str()).collect();
    let files: Vec<_> = endings.iter().map(|ending| format!("*.{ending}")).collect();
    if files.is_empty() {
        return Ok(String::new());
    }
    let added: HashSet<_> = sources().flat_map(|change| &change.added).flat_map(|(_, line)| words(line)).collect();
    let folders: HashSet<_> = sources().map(|change| Path::new(&change.path).parent()).collect();
    // Only the best so far are kept, since a large repository has millions.
    let mut best = BinaryHeap::new();
    let keep_if_near = |path: &str, line: &str| {
        if Role::of(path) == Role::Source {
            let shared = words(line).collect::<HashSet<_>>().intersection(&added).count();
            let nearness = (shared, folders.contains(&Path::new(path).parent()));
            best.push((Reverse(nearness), path.to_owned(), line.to_owned()));
        }
        if best.len() > MOST_SHOWN {
            best.pop();
        }
    };
    repo.grep(&patch.base, DEFINITION, &files, keep_if_near).await?;
    let found: BTreeSet<_> = best.into_iter().map(|(_, path, line)| (path, line)).collect();
    Ok(found
        .iter()
        .map(|(path, line)| format!("{}: {}\n", text::headline(path, 200), text::headline(line, 160)))
        .collect())
}

/// The words of a line's names, in snake case or camel case. Keywords are mostly too short to count.
fn words(line: &str) -> impl Iterator<Item = String> + use<> {
    let spaced: String = line.chars().flat_map(|c| c.is_uppercase().then_some(' ').into_iter().chain([c])).collect();
    let words = spaced.split(|c: char| !c.is_alphabetic()).filter(|word| word.len() > 3 && *word != "self");
    words.map(str::to_lowercase).collect::<Vec<_>>().into_iter()
}
