//! Patches as commits: applying one, listing what it changes, and keeping only part of it.

use std::{borrow::Cow, collections::HashMap, ops::Range};

use anyhow::{Context, Result, bail};
use tokio::process::Command;

use super::{Repo, ask, run};
use crate::base::{digest, random_id, text};

/// A trial verifies, grades and measures one patch, beside its task's fix and tests.
const REMEMBERED: usize = 4;

/// A patch that has been applied to its base.
#[derive(Clone)]
pub struct Patch {
    pub base: String,
    /// The base with the patch applied; the base itself when nothing changes.
    pub commit: String,
    pub changes: Vec<FileChange>,
}

/// One changed path. A rename is a deletion and an addition.
#[derive(Clone, Debug, Default)]
pub struct FileChange {
    pub path: String,
    pub is_new: bool,
    /// Each with its line number in the patched file.
    pub added: Vec<(usize, String)>,
    /// Each with its line number in the base's file.
    pub removed: Vec<(usize, String)>,
    pub hunks: Vec<Hunk>,
    /// Zeros where there is no file.
    pub base_object: String,
    pub object: String,
    pub mode: String,
    /// Exact even when the name is not UTF-8.
    raw_path: Vec<u8>,
}

/// Neighbouring changed lines, by their numbers. An empty range lies before the line at which it starts.
#[derive(Clone, Debug, PartialEq)]
pub struct Hunk {
    pub removed: Range<usize>,
    pub added: Range<usize>,
}

impl FileChange {
    pub fn lines(&self) -> usize {
        self.added.len() + self.removed.len()
    }

    /// The change as a command for `git fast-import`.
    fn as_import(&self) -> Vec<u8> {
        let command = if self.is_deleted() { "D".into() } else { format!("M {} {}", self.mode, self.object) };
        format!("{command} {}\n", quoted(&self.raw_path)).into_bytes()
    }

    /// Whether the added line with this number takes the place of a removed one.
    pub fn replaces(&self, number: usize) -> bool {
        let after = self.hunks.partition_point(|hunk| hunk.added.end <= number);
        self.hunks.get(after).is_some_and(|hunk| hunk.added.contains(&number) && !hunk.removed.is_empty())
    }

    pub fn is_deleted(&self) -> bool {
        self.mode == "000000"
    }

    #[cfg(test)]
    pub fn of(path: &str, removed: &[&str], added: &[&str]) -> Self {
        let numbered = |lines: &[&str]| (1..).zip(lines.iter().map(|line| line.to_string())).collect();
        Self { path: path.into(), added: numbered(added), removed: numbered(removed), ..Self::default() }
    }
}

impl Repo {
    /// `base` is a commit's id.
    pub async fn apply(&self, base: &str, diff: &[u8]) -> Result<Patch> {
        if diff.trim_ascii().is_empty() {
            return Ok(Patch { base: base.into(), commit: base.into(), changes: vec![] });
        }
        let (key, applied) = (digest([base.as_bytes(), diff]), || self.applied.lock().expect("no holder panics"));
        if let Some((_, patch)) = applied().iter().find(|(known, _)| *known == key) {
            return Ok(patch.clone());
        }
        let patch = self.apply_afresh(base, diff).await?;
        let mut applied = applied();
        applied.truncate(REMEMBERED - 1);
        applied.insert(0, (key, patch.clone()));
        Ok(patch)
    }

    async fn apply_afresh(&self, base: &str, diff: &[u8]) -> Result<Patch> {
        let folder = tempfile::tempdir_in(self.path())?;
        let on_index = |arguments: &[&str]| -> Command {
            let mut git = self.git();
            git.env("GIT_INDEX_FILE", folder.path().join("index")).args(["-c", "index.skipHash=true"]).args(arguments);
            git
        };
        run(&mut on_index(&["read-tree", base]), b"").await?;
        run(&mut on_index(&["apply", "--cached", "--whitespace=nowarn"]), as_git_wrote_it(diff)).await?;
        let commit = self.commit(&ask(&mut on_index(&["write-tree"]), b"").await?, base).await?;
        Ok(Patch { base: base.into(), changes: self.changes(base, &commit).await?, commit })
    }

    /// The base with only the chosen changes, and then with the content of some files replaced.
    ///
    /// Equal files make an equal commit. No index is involved, so the size of the repository does not matter.
    pub async fn variant(
        &self,
        patch: &Patch,
        keep: impl Fn(&FileChange) -> bool,
        contents: Vec<(&str, Vec<u8>)>,
    ) -> Result<String> {
        let mut kept: Vec<_> = patch.changes.iter().filter(|change| keep(change)).collect();
        match (kept.len(), contents.len()) {
            (0, 0) => return Ok(patch.base.clone()),
            (all, 0) if all == patch.changes.len() => return Ok(patch.commit.clone()),
            _ => {}
        }
        let committer = "committer agent-fix <agent-fix@users.noreply.github.com> 0 +0000";
        let mut script =
            format!("commit refs/{}\nmark :1\n{committer}\ndata 5\nPatch\nfrom {}\n", random_id(), patch.base)
                .into_bytes();
        // Deletions first, since a file may give way to a folder of its name.
        kept.sort_by_key(|change| !change.is_deleted());
        script.extend(kept.into_iter().flat_map(FileChange::as_import));
        let changed: HashMap<_, _> = patch
            .changes
            .iter()
            .filter(|change| !change.is_deleted())
            .map(|change| (&change.path[..], change))
            .collect();
        for (path, content) in contents {
            let (mode, path) =
                changed.get(path).map_or(("100644", path.as_bytes()), |change| (&change.mode, &change.raw_path));
            script.extend(
                [format!("M {mode} inline {}\ndata {}\n", quoted(path), content.len()).as_bytes(), &content, b"\n"]
                    .concat(),
            );
        }
        script.extend(b"\nget-mark :1\n");
        let commit = ask(self.git().args(["fast-import", "--quiet"]), script).await?;
        let is_base = run(self.git().args(["diff-tree", &patch.base, &commit]), b"").await?.is_empty();
        Ok(if is_base { patch.base.clone() } else { commit })
    }

    /// The patch for reading, with `context` lines around each change, and the path of each of its sections.
    pub async fn diff(&self, patch: &Patch, context: usize) -> Result<(String, Vec<String>)> {
        let print = async |form: &[&str]| {
            let output =
                run(self.git().args(["diff-tree", "-r", "-M"]).args(form).args([&patch.base, &patch.commit]), b"")
                    .await;
            output.map(|output| String::from_utf8_lossy(&output).into_owned())
        };
        let (listing, mut paths) = (print(&["--name-status", "-z"]).await?, vec![]);
        let mut fields = listing.split('\0');
        while let Some(status) = fields.next() {
            let path = fields.nth(usize::from(status.starts_with('R'))).map(String::from);
            paths.extend(std::iter::repeat_n(path, sections(status)).flatten());
        }
        Ok((print(&["-p", &format!("-U{context}")]).await?, paths))
    }

    /// A commit of `tree` on `parent`. The same arguments always give the same commit.
    async fn commit(&self, tree: &str, parent: &str) -> Result<String> {
        let mut commit = self.git();
        for role in ["AUTHOR", "COMMITTER"] {
            commit.env(format!("GIT_{role}_NAME"), "agent-fix");
            commit.env(format!("GIT_{role}_EMAIL"), "agent-fix@users.noreply.github.com");
            commit.env(format!("GIT_{role}_DATE"), "@0 +0000");
        }
        ask(commit.args(["commit-tree", "-p", parent, &format!("{tree}^{{tree}}")]), "Patch").await
    }

    async fn changes(&self, base: &str, commit: &str) -> Result<Vec<FileChange>> {
        let arguments = ["diff-tree", "-r", "-z", "--raw", "-p", "-U0", "--no-renames", base, commit];
        parse_changes(&run(self.git().args(arguments), b"").await?)
    }
}

/// A file that becomes a link, or the reverse, is printed as a deletion and an addition.
fn sections(status: &str) -> usize {
    if status == "T" { 2 } else { 1 }
}

fn quoted(path: &[u8]) -> String {
    format!("\"{}\"", path.iter().map(|byte| format!("\\{byte:03o}")).collect::<String>())
}

/// Undoes what editors do to a patch file: a byte-order mark, CRLF on every line, a lost final newline.
pub fn as_git_wrote_it(diff: &[u8]) -> Cow<'_, [u8]> {
    let mut diff = Cow::from(diff);
    if encoding_rs::Encoding::for_bom(&diff).is_some() {
        diff = text::decode(&diff).into_owned().into_bytes().into();
    }
    let lines = || diff.split_inclusive(|&byte| byte == b'\n');
    // Git ends its own header lines with a bare LF, even in a patch for CRLF files.
    if lines().find(|line| line.starts_with(b"--- ")).is_some_and(|line| line.ends_with(b"\r\n")) {
        let restored = lines().flat_map(|line| line.strip_suffix(b"\r\n").map_or([line, b""], |line| [line, b"\n"]));
        diff = restored.collect::<Vec<_>>().concat().into();
    }
    if !diff.ends_with(b"\n") {
        diff.to_mut().push(b'\n');
    }
    diff
}

/// Reads `diff-tree -z --raw -p`: one record per path, an empty field, then the paths' diffs in the same order.
pub fn parse_changes(mut output: &[u8]) -> Result<Vec<FileChange>> {
    let (mut changes, mut owner_of_diff) = (vec![], vec![]);
    while output.starts_with(b":") {
        let [record, path, rest] = output.splitn(3, |&byte| byte == 0).collect::<Vec<_>>()[..] else {
            bail!("git cut a change short")
        };
        let [_, mode, base_object, object, status] = str::from_utf8(record)?.split(' ').collect::<Vec<_>>()[..] else {
            bail!("git described a change in an unknown way")
        };
        owner_of_diff.extend(std::iter::repeat_n(changes.len(), sections(status)));
        let ([mode, base_object, object], raw_path) = ([mode, base_object, object].map(String::from), path.to_vec());
        let path = String::from_utf8_lossy(path).into_owned();
        changes.push(FileChange {
            path,
            is_new: status == "A",
            mode,
            base_object,
            object,
            raw_path,
            ..FileChange::default()
        });
        output = rest;
    }

    let diffs = String::from_utf8_lossy(output).replacen('\0', "\n", 1);
    for (diff, owner) in diffs.split("\ndiff --git ").skip(1).zip(owner_of_diff) {
        let change = &mut changes[owner];
        for hunk in diff.split("\n@@ -").skip(1) {
            let mut lines = hunk.lines();
            let header = lines.next().and_then(|header| header.split_once(" +")).context("a hunk has no header")?;
            let start = |range: &str| {
                range.split([',', ' ']).next().unwrap_or_default().parse::<u32>().map(|line| line as usize)
            };
            let side = |sign| lines.clone().filter_map(move |line| line.strip_prefix(sign)).map(String::from);
            change.removed.extend((start(header.0)?..).zip(side('-')));
            change.added.extend((start(header.1)?..).zip(side('+')));
            let range = |first: usize, length| if length == 0 { first + 1..first + 1 } else { first..first + length };
            change.hunks.push(Hunk {
                removed: range(start(header.0)?, side('-').count()),
                added: range(start(header.1)?, side('+').count()),
            });
        }
    }
    Ok(changes)
}
