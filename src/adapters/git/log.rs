//! Listing commits, and what turning one into a task needs of git.

use std::fs;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::{Patch, Repo, ask, run};
use crate::base::{random_id, text};

/// A commit of a branch's own line. A merge stands for all that it brought in.
pub struct Landing {
    pub commit: String,
    pub parents: Vec<String>,
    pub date: Timestamp,
    pub message: String,
    /// What differs from the first parent.
    pub paths: Vec<String>,
}

impl Repo {
    /// At most `count` of the first parents from `tip`, newest first.
    pub async fn landings(&self, tip: &str, count: usize) -> Result<Vec<Landing>> {
        // A message can hold any mark that is known beforehand.
        let mark = random_id();
        let mut log = self.git();
        log.args(["log", "-z", "--first-parent", "-m", "--name-only", "--no-renames", &format!("-{count}")]);
        let output = run(log.args([&format!("--format={mark}%ct %H %P%n%B"), tip, "--"]), b"").await?;
        let landing = |entry: &str| {
            let mut fields = entry.split('\0');
            let (header, message) = fields.next()?.split_once('\n')?;
            let mut header = header.split_whitespace().map(String::from);
            Some(Landing {
                date: Timestamp::from_second(header.next()?.parse().ok()?).ok()?,
                commit: header.next()?,
                parents: header.collect(),
                message: message.trim().into(),
                paths: fields.map(str::trim_start).filter(|path| !path.is_empty()).map(String::from).collect(),
            })
        };
        Ok(String::from_utf8_lossy(&output).split(&mark).filter_map(landing).collect())
    }

    /// The messages of the commits that a merge brought in, oldest first.
    pub async fn merged_messages(&self, merge: &str) -> Result<Vec<String>> {
        let log = ["log", "-z", "--reverse", "--no-merges", "-20", "--format=%B", merge, &format!("^{merge}^"), "--"];
        let output = ask(self.git().args(log), b"").await?;
        Ok(output.split_terminator('\0').map(|message| message.trim().into()).collect())
    }

    /// The full id of a commit, if it is here.
    pub async fn full_commit_id(&self, commit: &str) -> Result<Option<String>> {
        let question = format!("{commit}^{{commit}}\n");
        let reply = ask(self.git().args(["cat-file", "--batch-check=%(objectname)"]), question).await?;
        Ok(Some(reply).filter(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit())))
    }

    /// A patch that applies exactly and is valid UTF-8, whatever the files hold.
    pub async fn portable_diff(&self, base: &str, commit: &str) -> Result<String> {
        let diff = ["diff-tree", "-p", "--binary", "--no-renames", base, commit];
        if let Ok(diff) = String::from_utf8(run(self.git().args(diff), b"").await?) {
            return Ok(diff);
        }
        let all_binary = tempfile::NamedTempFile::new_in(self.path())?;
        fs::write(&all_binary, "* -diff\n")?;
        let setting = format!("core.attributesFile={}", all_binary.path().display());
        Ok(String::from_utf8(run(self.git().args(["-c", &setting]).args(diff), b"").await?)?)
    }

    /// As `apply`, but forgives wrong line counts, spacing and outer context, as SWE-bench's harness does.
    pub async fn apply_loosely(&self, base: &str, diff: &[u8]) -> Result<Patch> {
        let refusal = match self.apply(base, diff).await {
            Ok(patch) => return Ok(patch),
            Err(refusal) => refusal,
        };
        let folder = tempfile::tempdir_in(self.path())?;
        let on_index = |arguments: &[&str]| {
            let mut git = self.git();
            git.env("GIT_INDEX_FILE", folder.path().join("index")).args(arguments);
            git
        };
        run(&mut on_index(&["read-tree", base]), b"").await?;
        let loosely = ["apply", "--cached", "--recount", "-C1", "--unidiff-zero", "--ignore-whitespace"];
        let whole_lines = [diff.strip_suffix(b"\n").unwrap_or(diff), b"\n"].concat();
        run(&mut on_index(&loosely), whole_lines).await.map_err(|_| refusal)?;
        let tree = ask(&mut on_index(&["write-tree"]), b"").await?;
        self.apply(base, self.portable_diff(base, &tree).await?.as_bytes()).await
    }

    /// Each path of a commit that holds one of these whole words, with the word.
    pub async fn find_words(&self, commit: &str, words: &[&str]) -> Result<Vec<(String, String)>> {
        if words.is_empty() {
            return Ok(vec![]);
        }
        let mut grep = self.git();
        grep.args(["grep", "-zIwoF"]).args(words.iter().flat_map(|word| ["-e", word])).args([commit, "--"]);
        let output = grep.output().await?;
        // Status 1 only says that nothing was found.
        anyhow::ensure!(matches!(output.status.code(), Some(0 | 1)), "git: {}", text::decode(&output.stderr));
        let found = |line: &str| {
            let (path, word) = line.split_once(':')?.1.split_once('\0')?;
            Some((path.into(), word.into()))
        };
        Ok(String::from_utf8_lossy(&output.stdout).lines().filter_map(found).collect())
    }

    /// A pack of one commit and its files, with none of its history.
    pub async fn pack_alone(&self, commit: &str) -> Result<Vec<u8>> {
        let objects = run(self.git().args(["rev-list", "--objects", "--no-walk", commit]), b"").await?;
        run(self.git().args(["pack-objects", "--quiet", "--stdout"]), objects).await
    }

    /// `owner/name` by the borrowed repository's remote or, failing that, by its folder.
    pub async fn full_name(&self) -> Result<String> {
        let mut remote = self.git();
        remote.args(["config", "--file"]).arg(self.origin.join("config")).arg("remote.origin.url");
        let url = ask(&mut remote, b"").await.unwrap_or_default();
        let mut parts = url.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']);
        // An owner with `@` in it is a host and its credentials.
        if let (Some(name), Some(owner), true) = (parts.next(), parts.next(), url.contains(':'))
            && !owner.contains('@')
        {
            return Ok(format!("{owner}/{name}"));
        }
        let folder = self.origin.iter().rfind(|part| *part != ".git").context("the repository has no folder")?;
        Ok(format!("local/{}", folder.to_string_lossy().trim_end_matches(".git")))
    }
}
