//! What it takes to add to a branch that others work on too.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{NO_GIT, Repo, ask, run};
use crate::base::text;

/// The result of merging two commits. Where they conflict, the files hold git's markers.
pub struct Merge {
    pub tree: String,
    pub conflicts: Vec<String>,
}

impl Repo {
    pub async fn tree_id(&self, commit: &str) -> Result<String> {
        ask(self.git().args(["rev-parse", "--verify", &format!("{commit}^{{tree}}")]), b"").await
    }

    pub async fn merge_base(&self, one: &str, other: &str) -> Result<String> {
        ask(self.git().args(["merge-base", one, other]), b"").await
    }

    pub async fn merge(&self, ours: &str, theirs: &str) -> Result<Merge> {
        let arguments = ["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs];
        let output = self.git().args(arguments).output().await.context(NO_GIT)?;
        let listing = text::decode(&output.stdout);
        let mut fields = listing.split_terminator('\0').map(String::from);
        let tree = fields.next().unwrap_or_default();
        ensure!(!tree.is_empty(), "git: {}", text::headline(&text::decode(&output.stderr), 500));
        Ok(Merge { tree, conflicts: fields.collect() })
    }

    /// The patch that turns one tree or commit into another.
    pub async fn patch_between(&self, from: &str, to: &str) -> Result<Vec<u8>> {
        run(self.git().args(["diff-tree", "-p", "-M", "--binary", from, to]), b"").await
    }

    /// The same for a person to read, with nothing passed over as binary. Only `paths`, if any are given.
    pub async fn every_line_between(&self, from: &str, to: &str, paths: &[&str]) -> Result<String> {
        let arguments = ["--literal-pathspecs", "diff-tree", "-p", "-M", "--text", from, to, "--"];
        let diff = run(self.git().args(arguments).args(paths), b"").await?;
        let spelled = |bytes: &[u8]| bytes.iter().map(|byte| format!("⟦0x{byte:02X}⟧")).collect::<String>();
        Ok(diff.utf8_chunks().map(|chunk| chunk.valid().to_owned() + &spelled(chunk.invalid())).collect())
    }

    pub async fn recent_subjects(&self, commit: &str, count: usize) -> Result<Vec<String>> {
        let subjects =
            ask(self.git().args(["log", "--no-merges", "--format=%s", &format!("-{count}"), commit]), b"").await?;
        Ok(subjects.lines().map(String::from).collect())
    }

    /// Shows `see` the path and text of each line in a commit that matches an extended regular expression.
    pub async fn grep(
        &self,
        commit: &str,
        pattern: &str,
        files: &[String],
        mut see: impl FnMut(&str, &str),
    ) -> Result<()> {
        let mut grep = self.git();
        grep.args(["grep", "-I", "-z", "-E", "-e", pattern, commit, "--"]).args(files);
        // Its status is not read, since finding nothing is a failure to git.
        let mut grep = grep.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().context(NO_GIT)?;
        let mut found = BufReader::new(grep.stdout.take().context("git has no output")?).split(b'\n');
        while let Some(line) = found.next_segment().await? {
            let line = String::from_utf8_lossy(&line);
            if let Some((path, line)) = line.split_once(':').and_then(|(_, rest)| rest.split_once('\0')) {
                see(path, line);
            }
        }
        Ok(())
    }
}
