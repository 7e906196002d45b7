//! The stand-in's Actions: it runs the `run:` lines of a repository's `ci.yml` on each pull request. Of the rest of
//! that file it knows only `ready_for_review` and `draft == false`.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::{Hub, Project, PullRequest};
use crate::{
    adapters::{
        git::{Repo, Tree},
        sandbox::Command,
    },
    base::text,
    pipeline::environment::{Environment, Warm},
};

const ACTIONS_APP_ID: u64 = 15368;

fn status(conclusion: Option<&str>) -> &'static str {
    if conclusion.is_some() { "completed" } else { "in_progress" }
}

pub fn check_run(id: i64, app: u64, name: &str, commit: &str, conclusion: Option<&str>) -> Value {
    json!({ "id": id, "app": { "id": app }, "name": name, "head_sha": commit, "status": status(conclusion), "conclusion": conclusion })
}

impl Project {
    /// Shows a new run of the workflow, or with an `id` the progress of one. Its job exists unless it awaits approval.
    pub fn show_run(&mut self, id: Option<i64>, commit: &str, conclusion: Option<&str>) -> i64 {
        let id = id.unwrap_or_else(|| self.next_id());
        let mut job = check_run(id, ACTIONS_APP_ID, "tests", commit, conclusion);
        job["check_suite"] = json!({ "id": id });
        self.check_runs.retain(|run| run["id"] != id);
        self.check_runs.extend((conclusion != Some("action_required")).then_some(job));
        self.workflow_runs.retain(|run| run["id"] != id);
        self.workflow_runs.push(json!({
            "id": id, "name": "CI", "workflow_id": 1, "event": "pull_request", "check_suite_id": id,
            "head_sha": commit, "status": status(conclusion), "conclusion": conclusion,
        }));
        id
    }
}

pub fn trigger(hub: &Arc<Hub>, repository: &str, pull: i64, action: &'static str) {
    let pull = hub.world().project(repository).pull(pull).clone();
    tokio::spawn(run(hub.clone(), repository.into(), pull, action));
}

async fn run(hub: Arc<Hub>, repository: String, pull: PullRequest, action: &str) -> Result<()> {
    let (repo, commit) = Repo::borrow(&hub.git_dir(&repository), &pull.head).await?;
    let workflow = repo.read(&commit, ".github/workflows/ci.yml").await?.unwrap_or_default();
    let workflow = text::decode(&workflow);
    let steps: Vec<_> =
        workflow.lines().filter_map(|line| line.trim_start_matches([' ', '-']).strip_prefix("run: ")).collect();
    if steps.is_empty()
        || action == "ready_for_review" && !workflow.contains(action)
        || hub.conflicts(&repository, &pull).await
    {
        return Ok(());
    }

    let id = hub.world().project(&repository).show_run(None, &commit, None);
    let (conclusion, log) = if pull.draft && workflow.contains("draft == false") {
        ("skipped", String::new())
    } else {
        let warm = Warm::prepare(&hub.ci_runner, &repo, &commit, Tree::default(), Environment::default()).await?;
        let output = warm
            .open(&repo, &commit)
            .await?
            .sandbox
            .run(&Command::shell(&format!("set -e; {}", steps.join("\n"))))
            .await?;
        (if output.succeeded() { "success" } else { "failure" }, output.text())
    };
    hub.world().project(&repository).logs.insert(id, log);
    hub.end_run(&repository, &pull, Some(id), conclusion).await;
    Ok(())
}

impl Hub {
    pub(super) async fn end_run(&self, repository: &str, pull: &PullRequest, id: Option<i64>, conclusion: &str) {
        self.world().project(repository).show_run(id, &pull.head, Some(conclusion));
        let suite = json!({ "head_branch": pull.branch, "head_sha": pull.head });
        self.deliver("check_suite", repository, "maintainer", json!({ "action": "completed", "check_suite": suite }))
            .await;
    }

    pub(super) async fn conflicts(&self, repository: &str, pull: &PullRequest) -> bool {
        self.git(repository, &["merge-tree", "--write-tree", &pull.head, &format!("refs/heads/{}", pull.base)])
            .await
            .is_err()
    }
}
