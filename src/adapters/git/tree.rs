use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::{Repo, run};
use crate::base::text;

/// The files of a commit, with the text of the few that were asked for.
#[derive(Default)]
pub struct Tree {
    /// Each path's object id.
    pub objects: BTreeMap<String, String>,
    texts: BTreeMap<String, String>,
}

impl Tree {
    pub fn has(&self, path: &str) -> bool {
        self.objects.contains_key(path)
    }

    /// Empty for a file that is absent, or was not loaded.
    pub fn text(&self, path: &str) -> &str {
        self.texts.get(path).map_or("", String::as_str)
    }

    /// The paths that start with `prefix`.
    pub fn under<'a>(&'a self, prefix: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let prefix = prefix.to_owned();
        self.objects
            .range(prefix.clone()..)
            .map(|(path, _)| &path[..])
            .take_while(move |path| path.starts_with(&prefix))
    }

    #[cfg(test)]
    pub fn of(files: &[(&str, &str)]) -> Self {
        let texts: BTreeMap<_, _> = files.iter().map(|(path, text)| (path.to_string(), text.to_string())).collect();
        Self { objects: texts.clone(), texts }
    }
}

impl Repo {
    pub async fn tree(&self, commit: &str) -> Result<Tree> {
        let listing = run(self.git().args(["ls-tree", "-r", "-z", commit]), b"").await?;
        let listing = String::from_utf8_lossy(&listing);
        let files = listing.split('\0').filter_map(|entry| entry.split_once(" blob ")?.1.split_once('\t'));
        Ok(Tree { objects: files.map(|(object, path)| (path.into(), object.into())).collect(), ..Tree::default() })
    }

    /// Reads the wanted files' text, all with one process.
    pub async fn load(&self, tree: &mut Tree, wanted: impl Fn(&str) -> bool) -> Result<()> {
        let files: Vec<_> = tree.objects.iter().filter(|(path, _)| wanted(path)).collect();
        let contents = self.blobs(files.iter().map(|(_, object)| object.to_string()).collect()).await?;
        tree.texts.extend(
            files
                .into_iter()
                .zip(contents)
                .map(|((path, _), content)| (path.clone(), text::decode(&content).into_owned())),
        );
        Ok(())
    }

    /// The content of each object, by its id. Empty where there is none.
    pub async fn blobs(&self, names: Vec<String>) -> Result<Vec<Vec<u8>>> {
        if names.is_empty() {
            return Ok(vec![]);
        }
        let request: String = names.iter().map(|name| format!("{name}\n")).collect();
        let output = run(self.git().args(["cat-file", "--batch=%(objectsize)"]), request).await?;
        let mut rest = &output[..];
        let mut next = || {
            let (header, after) = rest.split_at(memchr::memchr(b'\n', rest)? + 1);
            let size = str::from_utf8(header).ok().and_then(|size| size.trim().parse::<usize>().ok());
            rest = after.get(size.map_or(0, |size| size + 1)..)?;
            Some(after[..size.unwrap_or(0)].to_vec())
        };
        names.iter().map(|_| next().context("git's answer was cut short")).collect()
    }
}
