//! The starter's git repositories. Nothing of the machine or the hour goes into a commit.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result};
use include_dir::{Dir, File};

use super::Language;
use crate::{
    adapters::git::{ask, git, run},
    base::digest,
    pipeline::environment::UNITTEST_RUNNER,
};

type Files = BTreeMap<String, Vec<u8>>;

/// Makes a bare repository whose HEAD holds the language's files, and returns that commit.
pub async fn create(folder: &Path, language: Language) -> Result<String> {
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let init = ["init", "--quiet", "--bare", "--template=", "--object-format=sha1", "--initial-branch=main"];
    run(git(folder).args(init), b"").await?;
    let root = commit(folder, "Start the project", None, &files(language)).await?;
    run(git(folder).args(["update-ref", "HEAD", &root]), b"").await?;
    Ok(root)
}

/// A commit on top of `root`, so that it shares the root's set-up.
pub async fn plant(folder: &Path, language: Language, root: &str, texts: &BTreeMap<String, String>) -> Result<String> {
    if texts.is_empty() {
        return Ok(root.into());
    }
    let mut files = files(language);
    for (path, text) in texts {
        files.entry(path.clone()).or_default().extend(text.bytes());
    }
    commit(folder, "Bring in recent work", Some(root), &files).await
}

fn files(language: Language) -> Files {
    let top = language.folder("repo");
    let mut files = Files::new();
    for file in all_in(top) {
        let path = file.path().strip_prefix(top.path()).expect("a file is in its folder").to_string_lossy();
        // Under their real names, Cargo's and git's files would act on agent-fix's own package.
        files.insert(path.trim_end_matches(".in").into(), file.contents().into());
    }
    if language == Language::Python {
        files.insert("run_tests.py".into(), UNITTEST_RUNNER.into());
    }
    files
}

fn all_in<'a>(folder: &'a Dir<'a>) -> Vec<&'a File<'a>> {
    folder.files().chain(folder.dirs().flat_map(all_in)).collect()
}

/// Each commit has a ref of its own, since a dataset's older versions need it after the starter has changed.
async fn commit(folder: &Path, message: &str, parent: Option<&str>, files: &Files) -> Result<String> {
    let committer = "committer agent-fix <agent-fix@users.noreply.github.com> 1704067200 +0000";
    let from = parent.map(|parent| format!("from {parent}\n")).unwrap_or_default();
    let mut body = format!("mark :1\n{committer}\ndata {}\n{message}\n{from}", message.len()).into_bytes();
    for (path, content) in files {
        body.extend(format!("M 100644 inline {path}\ndata {}\n", content.len()).bytes());
        body.extend(content);
    }
    let head = format!("commit refs/bases/{}\n", digest([&body]));
    ask(git(folder).args(["fast-import", "--quiet"]), [head.as_bytes(), &body[..], b"\nget-mark :1\n"].concat()).await
}
