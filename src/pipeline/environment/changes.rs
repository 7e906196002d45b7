//! What has changed in a workspace. It is read through a repository of our own, so whatever was done to the
//! workspace's repository or settings makes no difference.

use std::collections::BTreeSet;

use anyhow::Result;

use super::Workspace;
use crate::{
    adapters::sandbox::{Command, Output},
    base::text,
};

/// In the sandbox.
pub const OWN_GIT: &str = "/home/agent/.agent-fix/git";
const MAX_LISTING_BYTES: usize = 16 << 20;

impl Workspace<'_> {
    /// The changes since the base as a patch, of which at most `limit` bytes are kept.
    pub async fn changes(&mut self, limit: usize) -> Result<Output> {
        let diff = own_git(r#"git add --all; git diff-index --cached --binary --patch -M "$1""#, &[&self.warm.base]);
        self.sandbox.run(&diff.output_limit(limit)).await
    }

    pub async fn changed_paths(&mut self) -> Result<BTreeSet<String>> {
        let Some(work) = self.save().await? else { return Ok(BTreeSet::new()) };
        self.differences(&self.warm.base, &work, "AMDRT").await
    }

    /// Through our index too, so that a file which it would ignore stays part of the work.
    pub async fn apply(&mut self, mut patch: &[u8]) -> Result<()> {
        let script = r#"patch=$(mktemp); cat >"$patch"
            git apply --whitespace=nowarn "$patch" && git apply --cached --whitespace=nowarn "$patch" && rm "$patch""#;
        self.sandbox.run_with(&own_git(script, &[]), &mut patch).await?.or_fail().map(drop)
    }

    /// The files as a tree, unless git cannot read them.
    pub(super) async fn save(&mut self) -> Result<Option<String>> {
        let saved = self.sandbox.run(&own_git("git add --all; git write-tree", &[])).await?;
        Ok(saved.succeeded().then(|| text::decode(&saved.stdout).trim().into()))
    }

    pub(super) async fn base_with(&mut self, mut patch: &[u8]) -> Result<String> {
        if patch.is_empty() {
            return Ok(self.warm.base.clone());
        }
        let script = r#"export GIT_INDEX_FILE="$GIT_DIR/given"; git read-tree "$1"; git apply --cached --whitespace=nowarn; git write-tree"#;
        let tree = self.sandbox.run_with(&own_git(script, &[&self.warm.base]), &mut patch).await?.or_fail()?;
        Ok(text::decode(&tree.stdout).trim().into())
    }

    /// Goes from the tree that was last saved to this one.
    pub(super) async fn restore(&mut self, tree: &str) -> Result<()> {
        self.sandbox.run(&own_git(r#"git read-tree --reset -u "$1""#, &[tree])).await?.or_fail().map(drop)
    }

    pub(super) async fn take_from(&mut self, tree: &str, paths: &BTreeSet<String>) -> Result<()> {
        let take = own_git(
            r#"git --literal-pathspecs restore --source "$1" --pathspec-from-file=- --pathspec-file-nul"#,
            &[tree],
        );
        let paths: String = paths.iter().flat_map(|path| [path, "\0"]).collect();
        self.sandbox.run_with(&take, &mut paths.as_bytes()).await?.or_fail().map(drop)
    }

    /// `kinds` holds git's letters for the changes that count.
    pub(super) async fn differences(&mut self, from: &str, to: &str, kinds: &str) -> Result<BTreeSet<String>> {
        let list = own_git(r#"git diff-tree -r -M -z --name-only --diff-filter="$1" "$2" "$3""#, &[kinds, from, to]);
        let listed = self.sandbox.run(&list.output_limit(MAX_LISTING_BYTES)).await?;
        Ok(str::from_utf8(&listed.stdout).unwrap_or_default().split_terminator('\0').map(String::from).collect())
    }
}

fn own_git(script: &str, values: &[&str]) -> Command {
    let git = r#"git() { command git -c core.checkStat=minimal -c core.trustctime=false -c core.looseCompression=0 -c index.skipHash=true "$@"; }"#;
    let variables = [
        ("GIT_DIR", OWN_GIT),
        ("GIT_WORK_TREE", crate::adapters::sandbox::WORKSPACE),
        ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ];
    Command::script(&format!("{git}\n{script}"), values).envs(variables)
}
