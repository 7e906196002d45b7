//! CI as GitHub shows it, in check runs and in commit statuses, and the App's own check run.

use anyhow::Result;
use axum::http::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Repository;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub state: CheckState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckState {
    Pending,
    Passed,
    /// Neither for nor against.
    Skipped,
    Failed,
}

pub struct NewCheck<'a> {
    pub name: &'a str,
    pub commit: &'a str,
    pub passed: bool,
    pub title: &'a str,
    pub summary: &'a str,
}

#[derive(Deserialize)]
struct CheckRun {
    name: String,
    conclusion: Option<String>,
    app: Option<Owner>,
}

#[derive(Deserialize)]
struct Owner {
    id: u64,
}

#[derive(Deserialize)]
struct Status {
    context: String,
    state: String,
}

impl Repository<'_> {
    /// The latest state of every check on a commit, apart from the App's own.
    pub async fn checks(&self, commit: &str) -> Result<Vec<Check>> {
        let path = format!("/commits/{commit}/status");
        let (runs, statuses) = tokio::try_join!(self.check_runs(commit), self.list::<Status>(&path, Some("statuses")))?;
        let runs = runs.into_iter().filter(|run| !self.is_own(run)).map(|run| (run.name, run.conclusion));
        let statuses = statuses.into_iter().map(|status| (status.context, Some(status.state)));
        let state = |result: Option<&str>| match result {
            None | Some("pending") => CheckState::Pending,
            Some("success") => CheckState::Passed,
            Some("neutral" | "skipped") => CheckState::Skipped,
            Some(_) => CheckState::Failed,
        };
        let mut checks: Vec<_> =
            runs.chain(statuses).map(|(name, result)| Check { name, state: state(result.as_deref()) }).collect();
        checks.sort();
        Ok(checks)
    }

    pub async fn check_once(&self, check: &NewCheck<'_>) -> Result<()> {
        if !self.check_runs(check.commit).await?.iter().any(|run| self.is_own(run) && run.name == check.name) {
            let run = json!({
                "name": check.name,
                "head_sha": check.commit,
                "status": "completed",
                // Never `neutral`, which would satisfy a required check.
                "conclusion": if check.passed { "success" } else { "failure" },
                "output": { "title": check.title, "summary": check.summary },
            });
            self.call::<Value>(Method::POST, "/check-runs", Some(&run)).await?;
        }
        Ok(())
    }

    async fn check_runs(&self, commit: &str) -> Result<Vec<CheckRun>> {
        self.list(&format!("/commits/{commit}/check-runs"), Some("check_runs")).await
    }

    fn is_own(&self, run: &CheckRun) -> bool {
        run.app.as_ref().is_some_and(|owner| owner.id == self.app.id)
    }
}
