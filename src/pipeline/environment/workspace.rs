//! A sandbox with the repository in it, and what can be done there.

use std::time::Duration;

use anyhow::Result;

use super::{
    Warm, quote,
    report::{self, Report},
};
use crate::{
    adapters::sandbox::{Command, Exit, Output, Sandbox, WORKSPACE},
    base::{
        config::{Project, Service},
        random_id, text,
    },
};

const MAX_REPORT_BYTES: usize = 128 << 20;
const MAX_LINT_BYTES: usize = 16 << 20;

pub struct Workspace<'a> {
    pub sandbox: Box<dyn Sandbox>,
    pub warm: &'a Warm,
}

pub struct TestOutput {
    pub exit: Exit,
    pub output: String,
    pub report: Option<Report>,
    /// How many processes the command left running, which were killed before its report was read.
    pub strays: usize,
}

impl TestOutput {
    fn new(output: &Output, report: Option<Report>) -> Self {
        Self {
            exit: output.exit,
            output: report::readable(text::printable(&output.text()), report.as_ref()),
            report,
            strays: output.strays,
        }
    }
}

impl Workspace<'_> {
    pub async fn read_file(&mut self, path: &str, limit: usize) -> Result<Output> {
        self.sandbox.run(&Command::new(["cat", "--", path]).output_limit(limit).timeout(Duration::from_secs(30))).await
    }

    pub async fn write_file(&mut self, path: &str, mut content: &[u8]) -> Result<Output> {
        let write = Command::script(r#"mkdir -p -- "$(dirname -- "$1")"; exec cat >"$1""#, &[path]);
        self.sandbox.run_with(&write.timeout(Duration::from_secs(30)), &mut content).await
    }

    /// Builds a project and runs its tests, or only the `selected` ones where its command allows that.
    pub async fn test(&mut self, project: &Project, selected: &str, timeout: Duration) -> Result<TestOutput> {
        if let Some(failed) = self.build(project, timeout).await? {
            return Ok(failed);
        }
        let (report, test) = (format!("/tmp/{}", random_id()), project.test.as_deref().unwrap_or_default());
        let command = match &project.services[..] {
            [] => in_project(project, test),
            _ => in_project(project, &format!("{} || exit 127\n{test}", Self::services_command(project))),
        };
        let options = pytest_options(project);
        let variables =
            [("AGENT_FIX_REPORT", &report[..]), ("AGENT_FIX_TESTS", selected), ("PYTEST_ADDOPTS", &options)];
        let output = self.sandbox.run(&command.envs(variables).timeout(timeout)).await?;
        let report = self.read_file(&report, MAX_REPORT_BYTES).await?;
        let report = (report.succeeded() && !report.clipped).then(|| report::parse(&report.stdout)).flatten();
        let placed = |report: Report| {
            report.into_iter().map(|(id, result)| (format!("{}: {id}", project.folder), result)).collect()
        };
        let report = if project.folder.is_empty() { report } else { report.map(placed) };
        // Services are meant to be running at the end.
        Ok(TestOutput {
            strays: if project.services.is_empty() { output.strays } else { 0 },
            ..TestOutput::new(&output, report)
        })
    }

    /// Type checkers can need what a build makes. If that fails, the tests will say so.
    pub async fn lint(&mut self, project: &Project, line: &str) -> Result<TestOutput> {
        let timeout = self.warm.environment.test_timeout;
        if line.contains("type") || line.contains("tsc") {
            self.build(project, timeout).await?;
        }
        Ok(TestOutput::new(
            &self.sandbox.run(&in_project(project, line).timeout(timeout).output_limit(MAX_LINT_BYTES)).await?,
            None,
        ))
    }

    /// Returns the step that failed, if any.
    async fn build(&mut self, project: &Project, timeout: Duration) -> Result<Option<TestOutput>> {
        for line in &project.build {
            let output = self.sandbox.run(&in_project(project, line).timeout(timeout)).await?;
            if !output.succeeded() {
                return Ok(Some(TestOutput::new(&output, None)));
            }
        }
        Ok(None)
    }

    /// A command line at the root, with the tools and variables of the projects there.
    pub fn shell(&self, line: &str) -> Command {
        let projects = self.warm.environment.projects.iter().rev();
        let mut root = Project::default();
        for project in projects.clone().chain(projects.filter(|project| project.folder.is_empty())) {
            root.env.extend(project.env.clone());
            root.services.extend(&project.services);
        }
        in_project(&root, line)
    }

    pub fn services_command(project: &Project) -> String {
        let named = [(Service::Postgres, " postgres"), (Service::Redis, " redis")].into_iter();
        let names: String =
            named.filter(|(service, _)| project.services.contains(service)).map(|(_, name)| name).collect();
        format!("sh ~/.agent-fix/services{names}")
    }
}

/// Otherwise one test file that cannot be imported keeps pytest from running any other.
fn pytest_options(project: &Project) -> String {
    format!("--continue-on-collection-errors {}", project.env.get("PYTEST_ADDOPTS").map_or("", String::as_str))
}

fn with_tools(line: &str) -> String {
    format!(
        r#"PATH="${{VIRTUAL_ENV:+$VIRTUAL_ENV/bin:}}$PWD/node_modules/.bin:{WORKSPACE}/node_modules/.bin:$PATH"; {line}"#
    )
}

/// A project's command for a shell that starts at the repository's root, outside our sandboxes.
pub fn as_script(project: &Project, line: &str) -> String {
    let options = pytest_options(project);
    let variables = project.env.iter().map(|(name, value)| (&name[..], value)).chain([("PYTEST_ADDOPTS", &options)]);
    let variables: Vec<_> = variables.map(|(name, value)| quote(&format!("{name}={value}"))).collect();
    format!(
        "cd {} || exit; export {}; {}",
        quote(&format!("./{}", project.folder)),
        variables.join(" "),
        with_tools(line)
    )
}

pub(super) fn in_project(project: &Project, line: &str) -> Command {
    let named =
        |names: [&str; 2]| names.iter().find_map(|name| project.env.get(*name)).map_or("postgres", String::as_str);
    let (user, database) = (named(["PGUSER", "POSTGRES_USER"]), named(["PGDATABASE", "POSTGRES_DB"]));
    let url = format!("postgres://{user}@localhost:5432/{database}");
    let addresses = project.services.iter().flat_map(|service| match service {
        Service::Postgres => {
            vec![("PGHOST", "localhost"), ("PGUSER", user), ("PGDATABASE", database), ("DATABASE_URL", &url)]
        }
        Service::Redis => vec![("REDIS_URL", "redis://localhost:6379")],
    });
    Command::shell(&with_tools(line)).folder(&project.folder).envs(addresses).envs(project.env.clone())
}
