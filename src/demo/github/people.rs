//! What people do on the stand-in. Each action sends the webhooks that GitHub would.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::Result;
use serde_json::json;

use super::{StandIn, git_http::PRE_RECEIVE_HOOK, world::Project};
use crate::git::{ask, git};

#[derive(Clone, Copy)]
pub enum MergeMethod {
    Merge,
    Squash,
    Rebase,
}

impl StandIn {
    /// Creates a repository, with the App installed on it.
    pub async fn create_repository(&self, name: &str, default_branch: &str, files: &[(&str, &str)]) -> Result<()> {
        let bare = self.hub.git_dir(name);
        fs::create_dir_all(bare.join("hooks"))?;
        as_maintainer(&bare, &["init", "--bare", "--template=", "--initial-branch", default_branch]).await?;
        fs::write(bare.join("hooks/pre-receive"), PRE_RECEIVE_HOOK)?;
        fs::set_permissions(bare.join("hooks/pre-receive"), Permissions::from_mode(0o755))?;

        let checkout = tempfile::tempdir()?;
        for (path, content) in files {
            let path = checkout.path().join(path);
            fs::create_dir_all(path.with_file_name(""))?;
            fs::write(path, content)?;
        }
        let push = ["push", &bare.to_string_lossy(), &format!("HEAD:refs/heads/{default_branch}")];
        for command in [&["init"][..], &["add", "--all"], &["commit", "-m", "Start"], &push] {
            as_maintainer(checkout.path(), command).await?;
        }
        let mut world = self.world();
        let (id, default_branch) = (world.projects.len() as i64 + 100, default_branch.into());
        world.projects.insert(
            name.into(),
            Project { id, name: name.into(), default_branch, allows_drafts: true, ..Project::default() },
        );
        Ok(())
    }

    pub async fn open_issue(&self, repository: &str, title: &str, body: &str) -> i64 {
        let number = self.world().project(repository).next_number();
        let issue = json!({ "number": number, "title": title, "body": body, "state": "open" });
        self.world().project(repository).issues.insert(number, issue.clone());
        self.hub.deliver("issues", repository, "reporter", json!({ "action": "opened", "issue": issue })).await;
        number
    }

    /// `by` is `maintainer`, `triager`, or anyone else for a stranger.
    pub async fn label(&self, repository: &str, number: i64, label: &str, by: &str) {
        let issue = self.world().project(repository).issues[&number].clone();
        self.hub
            .deliver(
                "issues",
                repository,
                by,
                json!({ "action": "labeled", "issue": issue, "label": { "name": label } }),
            )
            .await;
    }

    /// Returns the commit that the default branch then points at.
    pub async fn merge(&self, repository: &str, number: i64, method: MergeMethod) -> Result<String> {
        let pull = self.world().project(repository).pulls[&number].clone();
        let (head, subject) = (&pull.head[..], format!("{} (#{number})", pull.title));
        let commands: &[&[&str]] = match method {
            MergeMethod::Merge => &[&["merge", "--no-ff", "-m", &subject, head]],
            MergeMethod::Squash => &[&["merge", "--squash", head], &["commit", "-m", &subject]],
            MergeMethod::Rebase => &[&["cherry-pick", head]],
        };
        let commit = self.push(repository, commands).await?;
        self.end_pull(repository, number, Some(commit.clone())).await;
        Ok(commit)
    }

    pub async fn close(&self, repository: &str, number: i64) {
        self.end_pull(repository, number, None).await;
    }

    pub async fn revert(&self, repository: &str, commit: &str) -> Result<String> {
        self.push(repository, &[&["revert", "--no-edit", "--mainline=1", commit]]).await
    }

    /// Runs git commands in a fresh clone, pushes the default branch, and returns its new commit.
    pub async fn push(&self, repository: &str, commands: &[&[&str]]) -> Result<String> {
        let checkout = tempfile::tempdir()?;
        let clone = ["clone", &self.hub.git_dir(repository).to_string_lossy(), "."].map(String::from);
        as_maintainer(checkout.path(), &clone.each_ref().map(String::as_str)).await?;
        for command in commands.iter().chain(&[&["push", "--force", "origin", "HEAD"][..]]) {
            as_maintainer(checkout.path(), command).await?;
        }
        let commit = as_maintainer(checkout.path(), &["rev-parse", "HEAD"]).await?;
        let branch = format!("refs/heads/{}", self.world().project(repository).default_branch);
        self.hub.deliver("push", repository, "maintainer", json!({ "ref": branch, "after": commit })).await;
        Ok(commit)
    }

    /// Asks git about a repository as the stand-in holds it.
    pub async fn git(&self, repository: &str, arguments: &[&str]) -> Result<String> {
        as_maintainer(&self.hub.git_dir(repository), arguments).await
    }

    async fn end_pull(&self, repository: &str, number: i64, merge_commit: Option<String>) {
        let pull = {
            let mut world = self.world();
            let project = world.project(repository);
            project.pulls.entry(number).and_modify(|pull| (pull.closed, pull.merge_commit) = (true, merge_commit));
            project.pull_json(&project.pulls[&number], self.url())
        };
        let payload = json!({ "action": "closed", "number": number, "pull_request": pull });
        self.hub.deliver("pull_request", repository, "maintainer", payload).await;
    }
}

async fn as_maintainer(folder: &Path, arguments: &[&str]) -> Result<String> {
    ask(
        git(folder).args(["-c", "user.name=maintainer", "-c", "user.email=maintainer@example.com"]).args(arguments),
        b"",
    )
    .await
}
