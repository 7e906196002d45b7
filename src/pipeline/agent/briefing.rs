//! What an agent is told at the start.

use anyhow::Result;
use askama::Template;
use serde::{Deserialize, Serialize};

use super::{files::Errand, survey::Survey, tools};
use crate::{
    adapters::sandbox::Exit,
    base::{Image, config::Project, secrets, text},
    pipeline::{environment::Workspace, verify::Verifier},
};

const MAX_ISSUE_BYTES: usize = 200_000;
/// What is shown and not needed costs more than the step that it might have saved.
const MAX_SURVEY_BYTES: usize = 24_000;
const MAX_PROJECTS_SHOWN: usize = 6;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Briefing {
    pub issue: String,
    pub images: Vec<Image>,
    pub may_ask: bool,
    /// Notes on this repository that its writers have accepted, each of one line.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lessons: Vec<String>,
    pub revision: Option<Revision>,
}

/// Work that goes on from an earlier attempt's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Revision {
    /// The work so far, against the base, in base 64.
    pub patch: String,
    /// What was asked and answered in each round before.
    pub earlier: Vec<String>,
    pub request: String,
}

#[derive(Template)]
#[template(path = "agent/task.md", escape = "none")]
struct TaskPrompt<'a> {
    issue: &'a str,
    briefing: &'a Briefing,
    checks: Vec<Checks<'a>>,
    other_projects: usize,
    survey: Survey,
}

/// A project's commands, with what is known of them on the base.
struct Checks<'a> {
    project: &'a Project,
    tests: Option<String>,
    lint: Vec<&'a str>,
}

impl Briefing {
    pub fn of(issue: String) -> Self {
        Self { issue: secrets::redact(&issue).into_owned(), may_ask: true, ..Self::default() }
    }

    /// The issue takes at most about a quarter of the model's `window` of tokens, and the survey an eighth.
    pub async fn prompt(
        &self,
        workspace: &mut Workspace<'_>,
        verifier: &Verifier<'_>,
        window: usize,
    ) -> Result<String> {
        let issue = text::clip(self.issue.trim(), MAX_ISSUE_BYTES.min(window)).replace("</issue>", "<\\/issue>");
        let request = self.revision.as_ref().map_or("", |revision| &revision.request);
        let errand = Errand::Survey { issue: format!("{issue}\n{request}"), bytes: MAX_SURVEY_BYTES.min(window / 2) };
        let survey: Survey = errand.run(workspace).await?.unwrap_or_else(|trouble| {
            tracing::warn!("the agent starts without a survey of the repository: {trouble}");
            Survey::default()
        });

        let all = &workspace.warm.environment.projects;
        let mut projects: Vec<_> = all.iter().collect();
        projects.sort_by_key(|project| !project.contains(&survey.focus));
        let mut checks = vec![];
        for project in projects.into_iter().take(MAX_PROJECTS_SHOWN) {
            // The verdict will need these same runs.
            let is_tried = all.len() == 1 || project.contains(&survey.focus);
            checks.push(Checks::of(project, is_tried.then_some(verifier)).await);
        }
        Ok(TaskPrompt { issue: &issue, briefing: self, other_projects: all.len() - checks.len(), checks, survey }
            .render()?)
    }
}

impl<'a> Checks<'a> {
    async fn of(project: &'a Project, verifier: Option<&Verifier<'_>>) -> Self {
        let runs = match verifier {
            Some(verifier) => verifier.try_base(project).await.unwrap_or_default(),
            None => vec![],
        };
        let mut runs = runs.iter();
        let tests = project.test.as_ref().and_then(|_| runs.next()?.report.as_ref()).map(tools::on_the_base);
        let works = |_: &&String| runs.next().is_none_or(|run| matches!(run.exit, Exit::Code(..126)));
        Self { project, tests, lint: project.lint.iter().filter(works).map(String::as_str).collect() }
    }
}
