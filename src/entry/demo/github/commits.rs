//! What a maintainer does with git on the stand-in.

use std::{fs, path::Path, sync::Arc};

use anyhow::Result;
use serde_json::json;

use super::{Hub, INSTALLATION, Project, PullRequest, StandIn, ci};
use crate::adapters::git::{ask, git};

#[derive(Clone, Copy)]
pub enum MergeMethod {
    Merge,
    Squash,
    Rebase,
}

impl StandIn {
    /// Creates a repository, with the App installed on it.
    pub async fn create_repository(&self, name: &str, default_branch: &str, files: &[(&str, &str)]) -> Result<()> {
        let id = self.world().projects.len() as i64 + 100;
        let project = Project {
            id,
            name: name.into(),
            default_branch: default_branch.into(),
            allows_drafts: true,
            ..Project::default()
        };
        self.world().projects.insert(name.into(), project);
        fs::create_dir_all(self.hub.git_dir(name))?;
        self.git(name, &["init", "--bare", "--template=", "--initial-branch", default_branch]).await?;
        self.commit(name, default_branch, "Start", files).await?;
        self.world().project(name).installation = Some(INSTALLATION);
        Ok(())
    }

    /// Writes files on a branch, which starts from the default branch if it is new.
    pub async fn commit(
        &self,
        repository: &str,
        branch: &str,
        message: &str,
        files: &[(&str, &str)],
    ) -> Result<String> {
        self.push_to(repository, branch, files, &[&["add", "--all"], &["commit", "--allow-empty", "-m", message]]).await
    }

    pub async fn open_pull(&self, repository: &str, by: &str, branch: &str, title: &str, body: &str) -> Result<i64> {
        let head = self.git(repository, &["rev-parse", &format!("refs/heads/{branch}")]).await?;
        let mut world = self.world();
        let project = world.project(repository);
        let (number, base) = (project.next_number(), project.default_branch.clone());
        let [author, branch, title, body] = [by, branch, title, body].map(String::from);
        project
            .pulls
            .insert(number, PullRequest { number, author, title, body, branch, head, base, ..PullRequest::default() });
        Ok(number)
    }

    /// Returns the commit that the default branch then points at.
    pub async fn merge(&self, repository: &str, number: i64, method: MergeMethod) -> Result<String> {
        let pull = self.world().project(repository).pull(number).clone();
        let (head, subject, own) =
            (&pull.head[..], format!("{} (#{number})", pull.title), format!("HEAD..{}", pull.head));
        let commands: &[&[&str]] = match method {
            MergeMethod::Merge => &[&["merge", "--no-ff", "-m", &subject, head]],
            MergeMethod::Squash => &[&["merge", "--squash", head], &["commit", "-m", &subject]],
            MergeMethod::Rebase => &[&["cherry-pick", &own]],
        };
        let subjects = self.git(repository, &["log", "--reverse", "--format=%s", &own]).await?;
        self.world().project(repository).pull(number).subjects = subjects.lines().map(String::from).collect();
        let commit = self.push(repository, commands).await?;
        self.world().project(repository).pull(number).merge_commit = Some(commit.clone());
        let closes = |(number, issue): (&i64, &serde_json::Value)| {
            (pull.closes(*number) && issue["state"] != "closed").then_some(*number)
        };
        let issues: Vec<_> = self.world().project(repository).issues.iter().filter_map(closes).collect();
        for closed in [number].into_iter().chain(issues) {
            self.hub.set_closed(repository, closed, true, Some(number)).await;
        }
        Ok(commit)
    }

    pub async fn revert(&self, repository: &str, commit: &str) -> Result<String> {
        self.push(repository, &[&["revert", "--no-edit", "--mainline=1", commit]]).await
    }

    /// Runs git commands in a fresh clone, pushes the default branch, and returns its new commit.
    pub async fn push(&self, repository: &str, commands: &[&[&str]]) -> Result<String> {
        let branch = self.world().project(repository).default_branch.clone();
        self.push_to(repository, &branch, &[], commands).await
    }

    async fn push_to(
        &self,
        repository: &str,
        branch: &str,
        files: &[(&str, &str)],
        commands: &[&[&str]],
    ) -> Result<String> {
        let (checkout, reference) = (tempfile::tempdir()?, format!("refs/heads/{branch}"));
        as_maintainer(checkout.path(), &["clone", &self.hub.git_dir(repository).to_string_lossy(), "."]).await?;
        if let Ok(head) = self.git(repository, &["rev-parse", "--verify", &reference]).await {
            as_maintainer(checkout.path(), &["reset", "--hard", &head]).await?;
        }
        for (path, content) in files {
            let path = checkout.path().join(path);
            fs::create_dir_all(path.with_file_name(""))?;
            fs::write(path, content)?;
        }
        for command in commands.iter().chain(&[&["push", "--force", "origin", &format!("HEAD:{reference}")][..]]) {
            as_maintainer(checkout.path(), command).await?;
        }
        let commit = as_maintainer(checkout.path(), &["rev-parse", "HEAD"]).await?;
        self.hub.branch_moved(repository, branch, &commit, "maintainer").await;
        Ok(commit)
    }

    /// Asks git about a repository as the stand-in holds it.
    pub async fn git(&self, repository: &str, arguments: &[&str]) -> Result<String> {
        self.hub.git(repository, arguments).await
    }
}

impl Hub {
    pub(super) async fn git(&self, repository: &str, arguments: &[&str]) -> Result<String> {
        as_maintainer(&self.git_dir(repository), arguments).await
    }

    pub(super) async fn branch_moved(self: &Arc<Self>, repository: &str, branch: &str, commit: &str, by: &str) {
        let pull =
            self.world().project(repository).pulls.values_mut().find(|pull| pull.branch == branch && !pull.closed).map(
                |pull| {
                    pull.head = commit.into();
                    pull.number
                },
            );
        self.deliver("push", repository, by, json!({ "ref": format!("refs/heads/{branch}"), "after": commit })).await;
        if let Some(number) = pull {
            ci::trigger(self, repository, number, "synchronize");
            self.tell_of_pull("pull_request", repository, number, by, json!({ "action": "synchronize" })).await;
        }
    }
}

async fn as_maintainer(folder: &Path, arguments: &[&str]) -> Result<String> {
    ask(
        git(folder).args(["-c", "user.name=maintainer", "-c", "user.email=maintainer@example.com"]).args(arguments),
        b"",
    )
    .await
}
