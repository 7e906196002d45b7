//! Walking the history after a commit.

mod diffs;

pub use diffs::{Block, Diffs, FileDiff, Version, parse as parse_diffs};

use std::collections::HashMap;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::{Repo, ask, run};

#[derive(Clone, Debug)]
pub struct Commit {
    pub id: String,
    pub parents: Vec<String>,
    /// When it was committed.
    pub at: Timestamp,
    pub message: String,
}

impl Commit {
    pub fn subject(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }
}

/// Commits in the order in which they reached the tip's branch: a merge comes after its first parent and then
/// after the commits that it brought in.
#[derive(Default)]
pub struct History {
    pub commits: Vec<Commit>,
    positions: HashMap<String, usize>,
    /// The child through which each commit first reached the tip's branch.
    next: Vec<Option<usize>>,
}

impl History {
    fn new(commits: Vec<Commit>, tip: &str) -> Self {
        let mut unseen: HashMap<_, _> = commits.into_iter().map(|commit| (commit.id.clone(), commit)).collect();
        let (mut history, mut children) = (Self::default(), vec![]);
        let mut stack = Vec::from_iter(unseen.remove(tip));
        while let Some(commit) = stack.pop() {
            if let Some(parent) = commit.parents.iter().find_map(|parent| unseen.remove(parent)) {
                stack.extend([commit, parent]);
            } else {
                children.push(stack.last().map(|child| child.id.clone()));
                history.positions.insert(commit.id.clone(), history.commits.len());
                history.commits.push(commit);
            }
        }
        history.next = children.iter().map(|child| history.position(child.as_ref()?)).collect();
        history
    }

    pub fn position(&self, commit: &str) -> Option<usize> {
        self.positions.get(commit).copied()
    }

    pub fn next(&self, position: usize) -> Option<usize> {
        self.next[position]
    }

    /// The way from a commit to the tip, as pairs of a parent and its child.
    pub fn way(&self, from: usize) -> impl Iterator<Item = (usize, usize)> {
        let step = |parent| Some((parent, self.next[parent]?));
        std::iter::successors(step(from), move |&(_, child)| step(child))
    }

    /// Whether `child` merges `parent` into another branch.
    pub fn merges(&self, parent: usize, child: usize) -> bool {
        self.commits[child].parents[0] != self.commits[parent].id
    }
}

impl Repo {
    /// The full id of each commit, where the repository has it.
    pub async fn resolve(&self, commits: &[String]) -> Result<Vec<Option<String>>> {
        let request: String = commits.iter().map(|commit| format!("{}^{{commit}}\n", commit.trim())).collect();
        let reply = ask(self.git().args(["cat-file", "--batch-check=%(objectname)"]), request).await?;
        Ok(reply.lines().map(|id| (!id.contains(' ')).then(|| id.into())).collect())
    }

    /// The history of `tip`, at least as far back as each of `commits`.
    pub async fn history(&self, commits: &[&str], tip: &str) -> Result<History> {
        let mut oldest = Some(tip.to_owned());
        for some in commits.chunks(1000) {
            let Some(known) = oldest else { break };
            // Git fails when they share no ancestor, and then all of the history is needed.
            oldest = ask(self.git().args(["merge-base", "--octopus", &known]).args(some), b"").await.ok();
        }
        let range = [Some(tip.into()), oldest.map(|oldest| format!("^{oldest}^@"))];
        Ok(History::new(self.commits(range.into_iter().flatten()).await?, tip))
    }

    /// The commits that `git log` selects for these arguments, newest first.
    pub async fn commits(&self, arguments: impl IntoIterator<Item = String>) -> Result<Vec<Commit>> {
        let output = run(self.git().args(["log", "-z", "--format=%H %ct %P%n%B"]).args(arguments), b"").await?;
        let commit = |entry: &str| {
            let (header, message) = entry.split_once('\n')?;
            let mut fields = header.split(' ');
            let (id, seconds) = (fields.next()?.into(), fields.next()?.parse().unwrap_or_default());
            let parents = fields.filter(|parent| !parent.is_empty()).map(String::from).collect();
            Some(Commit {
                id,
                parents,
                at: Timestamp::from_second(seconds).unwrap_or_default(),
                message: message.into(),
            })
        };
        let output = String::from_utf8_lossy(&output);
        output.split_terminator('\0').map(|entry| commit(entry).context("git cut a commit short")).collect()
    }
}
