//! The diffs of many pairs of commits, from one git process.

use std::{ffi::OsStr, ops::Range, os::unix::ffi::OsStrExt, process::Stdio};

use anyhow::{Context, Result, bail};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdout},
    sync::mpsc,
};

use crate::{
    adapters::git::{NO_GIT, Repo},
    base::{random_id, text},
};

/// With more paths than this, matching them costs git more than comparing every file.
const MOST_PATHS: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Version {
    /// Exact even when the name is not UTF-8.
    pub path: Vec<u8>,
    pub mode: String,
    /// Zeros where there is no file.
    pub object: String,
}

impl Version {
    pub fn exists(&self) -> bool {
        self.mode != "000000"
    }
}

/// One changed or renamed file. A binary file, or one of over 2 MiB, has no blocks.
#[derive(Clone, Debug)]
pub struct FileDiff {
    pub before: Version,
    pub after: Version,
    pub blocks: Vec<Block>,
}

/// Neighbouring changed lines. An empty side lies before the line at which it starts.
#[derive(Clone, Debug)]
pub struct Block {
    pub old_start: usize,
    pub new_start: usize,
    pub removed: Vec<String>,
    pub added: Vec<String>,
}

impl Block {
    pub fn old_lines(&self) -> Range<usize> {
        self.old_start..self.old_start + self.removed.len()
    }

    pub fn new_lines(&self) -> Range<usize> {
        self.new_start..self.new_start + self.added.len()
    }
}

/// Git works ahead on what was requested, and the diffs are read in that order.
pub struct Diffs {
    git: Child,
    output: BufReader<ChildStdout>,
    requests: mpsc::UnboundedSender<String>,
    /// Git repeats a line that names no commit, which shows where a diff ends.
    end: String,
}

impl Repo {
    /// Diffs that hold at least these paths, or every path when none is given.
    pub fn diffs<'a>(&self, paths: impl ExactSizeIterator<Item = &'a [u8]>) -> Result<Diffs> {
        let mut git = self.git();
        git.args(["--literal-pathspecs", "-c", "core.bigFileThreshold=2m", "diff-tree", "--stdin", "--no-commit-id"]);
        git.args(["-r", "-z", "--raw", "-p", "-U0", "-M", "--root", "--"]);
        if paths.len() <= MOST_PATHS {
            git.args(paths.map(OsStr::from_bytes));
        }
        let mut git = git.stdin(Stdio::piped()).spawn().context(NO_GIT)?;
        let (mut input, output) = git.stdin.take().zip(git.stdout.take()).context("git has no input")?;
        let (requests, mut queue) = mpsc::unbounded_channel::<String>();
        tokio::spawn(async move {
            while let Some(lines) = queue.recv().await
                && input.write_all(lines.as_bytes()).await.is_ok()
            {}
        });
        Ok(Diffs {
            git,
            output: BufReader::with_capacity(1 << 16, output),
            requests,
            end: format!("#{}\n", random_id()),
        })
    }
}

impl Diffs {
    /// Takes full ids, the older first. Only the first commit of a history has no older one.
    pub fn request<'a>(&self, pairs: impl IntoIterator<Item = (Option<&'a str>, &'a str)>) {
        let line = |(old, new): (Option<&str>, _)| {
            format!("{new}{}\n{}", old.map(|old| format!(" {old}")).unwrap_or_default(), self.end)
        };
        // A git that has gone is noticed when its answer is read.
        self.requests.send(pairs.into_iter().map(line).collect()).ok();
    }

    pub async fn next(&mut self) -> Result<Vec<FileDiff>> {
        let mut diff = vec![];
        while !diff.ends_with(self.end.as_bytes()) {
            if self.output.read_until(b'\n', &mut diff).await? == 0 {
                let mut complaint = vec![];
                self.git.stderr.take().context("git has ended")?.read_to_end(&mut complaint).await?;
                let cause = text::headline(text::decode(&complaint).lines().last().unwrap_or_default(), 300);
                bail!("git cannot read this history; if the clone is partial, use a complete one ({cause})");
            }
        }
        parse(&diff[..diff.len() - self.end.len()]).context("git described a change in an unknown way")
    }

    pub async fn between(&mut self, old: Option<&str>, new: &str) -> Result<Vec<FileDiff>> {
        self.request([(old, new)]);
        self.next().await
    }
}

/// Reads one record per file, an empty field, and then the files' diffs in the same order.
pub fn parse(mut output: &[u8]) -> Option<Vec<FileDiff>> {
    let (mut files, mut owners) = (vec![], vec![]);
    while let Some(record) = field(&mut output).and_then(|record| record.strip_prefix(b":")) {
        let [old_mode, mode, old_object, object, status] =
            str::from_utf8(record).ok()?.split(' ').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let old_path = field(&mut output)?;
        let path = if status.starts_with('R') { field(&mut output)? } else { old_path };
        // A file that becomes a link, or the reverse, is printed as a deletion and an addition.
        owners.extend(std::iter::repeat_n(files.len(), if status == "T" { 2 } else { 1 }));
        let [before, after] = [(old_path, old_mode, old_object), (path, mode, object)]
            .map(|(path, mode, object)| Version { path: path.into(), mode: mode.into(), object: object.into() });
        files.push(FileDiff { before, after, blocks: vec![] });
    }

    let (mut owners, mut owner) = (owners.into_iter(), 0);
    let mut is_in_block = false;
    for line in String::from_utf8_lossy(output).split('\n') {
        if line.starts_with("diff --git ") {
            (owner, is_in_block) = (owners.next()?, false);
        } else if let Some(header) = line.strip_prefix("@@ -") {
            let (old, new) = header.split_once(" @@")?.0.split_once(" +")?;
            let block = Block { old_start: start(old)?, new_start: start(new)?, removed: vec![], added: vec![] };
            files.get_mut(owner)?.blocks.push(block);
            is_in_block = true;
        } else if is_in_block {
            let block = files[owner].blocks.last_mut()?;
            block.removed.extend(line.strip_prefix('-').map(String::from));
            block.added.extend(line.strip_prefix('+').map(String::from));
        }
    }
    Some(files)
}

fn field<'a>(output: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (field, rest) = output.split_at(memchr::memchr(0, output)?);
    *output = &rest[1..];
    Some(field)
}

/// Git numbers an empty range by the line before it.
fn start(range: &str) -> Option<usize> {
    let (first, length) = range.split_once(',').unwrap_or((range, "1"));
    Some(first.parse::<u32>().ok()? as usize + usize::from(length == "0"))
}
