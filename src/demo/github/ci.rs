//! The stand-in's Actions: it runs the `run:` lines of a repository's `ci.yml` on each new pull request.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::Hub;
use crate::{
    base::text,
    environment::{Environment, Warm},
    git::{Repo, Tree},
    sandbox::Command,
};

const ACTIONS_APP_ID: u64 = 15368;

pub fn check_run(id: i64, app: u64, name: &str, commit: &str, conclusion: Option<&str>) -> Value {
    let status = if conclusion.is_some() { "completed" } else { "in_progress" };
    json!({ "id": id, "app": { "id": app }, "name": name, "head_sha": commit, "status": status, "conclusion": conclusion })
}

pub async fn run(hub: Arc<Hub>, repository: String, commit: String) -> Result<()> {
    let (repo, _) = Repo::borrow(&hub.git_dir(&repository), &commit).await?;
    let Some(workflow) = repo.read(&commit, ".github/workflows/ci.yml").await? else { return Ok(()) };
    let workflow = text::decode(&workflow);
    let steps: Vec<_> =
        workflow.lines().filter_map(|line| line.trim_start_matches([' ', '-']).strip_prefix("run: ")).collect();

    let id = hub.world().project(&repository).next_id();
    let show = |conclusion| {
        let mut world = hub.world();
        let runs = &mut world.project(&repository).check_runs;
        runs.retain(|run| run["id"] != id);
        runs.push(check_run(id, ACTIONS_APP_ID, "tests", &commit, conclusion));
    };
    show(None);
    let passed = async {
        let warm = Warm::prepare(&hub.ci_runner, &repo, &commit, Tree::default(), Environment::default()).await?;
        let script = Command::shell(&format!("set -e; {}", steps.join("\n")));
        warm.open(&repo, &commit).await?.sandbox.run(&script).await.map(|output| output.succeeded())
    };
    show(Some(if passed.await.unwrap_or(false) { "success" } else { "failure" }));
    Ok(())
}
