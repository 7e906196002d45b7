//! CI as GitHub shows it, in check runs, commit statuses and workflow runs, and the App's own check run.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use axum::http::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Repository,
    api::{self, Call, Refusal},
    repository::escape,
};
use crate::base::text;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub state: CheckState,
    /// The App that reports it; a commit status names none.
    pub app: Option<u64>,
    /// Its job in Actions, which has a log.
    pub job: Option<i64>,
    /// What a failed check says of itself.
    pub summary: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckState {
    #[default]
    Pending,
    Passed,
    /// Neither for nor against.
    Skipped,
    Failed,
    Cancelled,
    NeedsApproval,
}

/// A check without which a branch takes no merge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Required {
    pub context: String,
    #[serde(default, alias = "integration_id")]
    pub app_id: Option<i64>,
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
    id: i64,
    name: String,
    status: String,
    conclusion: Option<String>,
    app: Option<Owner>,
    check_suite: Option<Suite>,
    #[serde(default)]
    output: Value,
}

#[derive(Deserialize)]
struct Owner {
    id: u64,
}

#[derive(Deserialize)]
struct Suite {
    id: i64,
}

#[derive(Deserialize)]
struct WorkflowRun {
    id: i64,
    name: Option<String>,
    workflow_id: i64,
    event: String,
    head_repository: Option<Owner>,
    check_suite_id: Option<i64>,
    status: Option<String>,
    conclusion: Option<String>,
}

#[derive(Deserialize)]
struct Status {
    context: String,
    state: String,
    description: Option<String>,
}

impl WorkflowRun {
    /// Anyone can start other runs on the same commit, from a fork or with a review, and so write in their logs.
    fn is_for_a_commit_of(&self, repository: i64) -> bool {
        let is_from_a_fork = self.head_repository.as_ref().is_some_and(|head| head.id != repository as u64);
        !is_from_a_fork && !self.event.starts_with("pull_request_review") && !self.event.starts_with("issue")
    }
}

impl CheckState {
    fn of(status_or_conclusion: &str) -> Self {
        match status_or_conclusion {
            "queued" | "in_progress" | "requested" | "pending" => Self::Pending,
            "success" => Self::Passed,
            "neutral" | "skipped" => Self::Skipped,
            "cancelled" | "stale" => Self::Cancelled,
            "action_required" | "waiting" => Self::NeedsApproval,
            _ => Self::Failed,
        }
    }
}

impl Repository<'_> {
    /// The latest state of every check on a commit, apart from the App's own.
    pub async fn checks(&self, commit: &str) -> Result<Vec<Check>> {
        let (status, workflows) = (format!("/commits/{commit}/status"), format!("/actions/runs?head_sha={commit}"));
        let (runs, statuses, workflows) = tokio::join!(
            self.check_runs(commit),
            self.list(Call::get(&status), Some("statuses")),
            self.list(Call::get(&workflows), Some("workflow_runs")),
        );
        let mut runs = runs?;
        runs.retain(|run| !self.is_own(run));
        // An Enterprise Server may have no Actions.
        let mut workflows: Vec<WorkflowRun> = api::optional(workflows)?.unwrap_or_default();
        let foreign = workflows.extract_if(.., |run| !run.is_for_a_commit_of(self.id.id));
        let foreign: Vec<_> = foreign.filter_map(|run| run.check_suite_id).collect();
        runs.retain(|run| run.check_suite.as_ref().is_none_or(|suite| !foreign.contains(&suite.id)));
        Ok(latest(runs, statuses?, workflows))
    }

    /// By branch protection and by rulesets. Plans and servers without either refuse the question.
    pub async fn required_checks(&self, branch: &str) -> Result<Vec<Required>> {
        let (protection, rules) =
            (format!("/branches/{}", escape(branch)), format!("/rules/branches/{}", escape(branch)));
        let (branch, rules) = tokio::join!(self.get::<Value>(&protection), self.list::<Value>(Call::get(&rules), None));
        let (branch, rules) = (unless_barred(branch)?, unless_barred(rules)?);
        let by_rules = rules.iter().map(|rule| &rule["parameters"]["required_status_checks"]);
        let lists = by_rules.chain([&branch["protection"]["required_status_checks"]["checks"]]);
        Ok(lists.filter_map(Value::as_array).flatten().map(Required::deserialize).collect::<Result<_, _>>()?)
    }

    /// Empty when there is none, or it has expired.
    pub async fn log_of(&self, check: &Check) -> Result<String> {
        let Some(job) = check.job else { return Ok(String::new()) };
        let log = self.send(Call::get(&format!("/actions/jobs/{job}/logs"))).await;
        unless_barred(log.map(|log| text::decode(&log.body).into_owned()))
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
            self.write::<Value>(Method::POST, "/check-runs", &run).await?;
        }
        Ok(())
    }

    async fn check_runs(&self, commit: &str) -> Result<Vec<CheckRun>> {
        self.list(Call::get(&format!("/commits/{commit}/check-runs")), Some("check_runs")).await
    }

    fn is_own(&self, run: &CheckRun) -> bool {
        run.app.as_ref().is_some_and(|owner| owner.id == self.app.id)
    }
}

fn unless_barred<T: Default>(result: Result<T>) -> Result<T> {
    Ok(if Refusal::of(&result, &[403, 404, 410]).is_some() { T::default() } else { result? })
}

/// A workflow's newest run replaces its earlier ones, and so does a check run those with its name.
fn latest(mut runs: Vec<CheckRun>, statuses: Vec<Status>, mut workflows: Vec<WorkflowRun>) -> Vec<Check> {
    workflows.sort_by_key(|run| run.id);
    let newest: HashMap<_, _> = workflows.iter().map(|run| ((run.workflow_id, &run.event), run)).collect();
    let is_newest = |run: &WorkflowRun| newest[&(run.workflow_id, &run.event)].id == run.id;
    let by_suite: HashMap<_, _> = workflows.iter().filter_map(|run| Some((run.check_suite_id?, run))).collect();

    runs.sort_by_key(|run| run.id);
    let mut checks = BTreeMap::new();
    for CheckRun { id, name, status, conclusion, app, check_suite, output } in runs {
        let workflow = check_suite.and_then(|suite| by_suite.get(&suite.id).copied());
        let (app, state) = (app.map(|app| app.id), CheckState::of(conclusion.as_ref().unwrap_or(&status)));
        let said = ["title", "summary", "text"].into_iter().filter_map(|field| output[field].as_str());
        let summary = said.filter(|_| state == CheckState::Failed).collect::<Vec<_>>().join("\n");
        if workflow.is_none_or(is_newest) {
            let check = Check {
                name: name.clone(),
                state,
                app,
                job: workflow.map(|_| id),
                summary: text::clip(&summary, 4000).into(),
            };
            checks.insert((workflow.map(|run| run.id), app, name), check);
        }
    }
    // A run shows in no check before its jobs exist: while it awaits approval or other jobs, or cannot start.
    let unseen = newest.values().filter_map(|run| {
        let state = CheckState::of(run.conclusion.as_ref().or(run.status.as_ref())?);
        let shows = checks.iter().any(|((workflow, ..), check)| *workflow == Some(run.id) && check.state == state);
        let name = run.name.clone().unwrap_or_else(|| "a workflow".into());
        (!shows && state != CheckState::Passed).then(|| Check { name, state, ..Check::default() })
    });
    let statuses = statuses.into_iter().map(|Status { context, state, description }| {
        let state = CheckState::of(&state);
        let summary = description.filter(|_| state == CheckState::Failed).unwrap_or_default();
        Check { name: context, state, summary, ..Check::default() }
    });
    let mut all: Vec<_> = unseen.chain(statuses).chain(checks.values().cloned()).collect();
    all.sort();
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each run is of one workflow, and has one job named `test` or none.
    fn states(runs: &[(i64, &str, Option<&str>)]) -> Vec<CheckState> {
        let numbered = || (1..).zip(runs);
        let workflows = numbered().map(|(id, (workflow, state, _))| {
            json!({ "id": id, "workflow_id": workflow, "event": "pull_request", "check_suite_id": id, "status": state })
        });
        let jobs = numbered().filter_map(|(id, (_, _, job))| {
            Some(json!({ "id": id, "name": "test", "status": "completed", "conclusion": (*job)?, "check_suite": { "id": id } }))
        });
        let (jobs, workflows) = (serde_json::from_value(jobs.collect()), serde_json::from_value(workflows.collect()));
        latest(jobs.unwrap(), vec![], workflows.unwrap()).iter().map(|check| check.state).collect()
    }

    #[test]
    fn only_a_newer_run_of_the_same_workflow_replaces_a_failure() {
        use CheckState::*;
        let failed = (1, "failure", Some("failure"));
        assert_eq!(states(&[failed, (1, "cancelled", Some("cancelled"))]), [Cancelled]);
        assert_eq!(states(&[failed, (2, "success", Some("success"))]), [Passed, Failed]);
        assert_eq!(states(&[(1, "in_progress", Some("success"))]), [Pending, Passed]);
        assert_eq!(states(&[(1, "action_required", None)]), [NeedsApproval]);
    }
}
