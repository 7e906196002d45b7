//! Test results as an agent needs them: only the failures, told apart from the base's own.

use std::time::Duration;

use anyhow::Result;

use super::{Reply, fit};
use crate::{
    adapters::sandbox::Exit,
    base::{config::Project, text},
    pipeline::{
        environment::{
            TestOutput, Workspace,
            report::{Report, Status, with_status},
        },
        verify::{self, Verifier},
    },
};

const FAILURES_SHOWN: usize = 10;
/// Runners print tracebacks there, which reports often lack.
const FAILING_OUTPUT_BYTES: usize = 4_000;

pub async fn run(
    workspace: &mut Workspace<'_>,
    verifier: &Verifier<'_>,
    selected: &str,
    time_left: Duration,
) -> Result<Reply> {
    let (environment, mut passed) = (&workspace.warm.environment, vec![]);
    for project in wanted(workspace, selected).await? {
        let folder = format!("{}/", project.folder);
        let own: Vec<_> = selected
            .split_whitespace()
            .filter(|path| !is_anothers(&environment.projects, project, path))
            .map(|path| path.strip_prefix(&folder).unwrap_or(path))
            .collect();
        let TestOutput { exit, output, report, .. } =
            workspace.test(project, &own.join(" "), environment.test_timeout.min(time_left)).await?;
        let base = verifier.base_tests(project).await.ok();
        match compare(report.as_ref(), exit, base.as_ref().and_then(|base| base.report.as_ref())) {
            Ok(summary) => passed.push(format!("{summary}{}.", project.place())),
            Err(summary) => {
                return Ok(Err(format!("{}\n{summary}", fit(workspace, output, FAILING_OUTPUT_BYTES).await?)));
            }
        }
    }
    Ok(if passed.is_empty() { Err("No project with tests is affected.".into()) } else { Ok(passed.join("\n")) })
}

/// Of several projects, those that the selection names, or else those that the changes so far can affect.
async fn wanted<'a>(workspace: &mut Workspace<'a>, selected: &str) -> Result<Vec<&'a Project>> {
    let projects = &workspace.warm.environment.projects;
    let mut is_wanted: Vec<_> = projects
        .iter()
        .map(|project| {
            selected.split_whitespace().any(|path| project.contains(path) && !is_anothers(projects, project, path))
        })
        .collect();
    if projects.len() > 1 && !is_wanted.contains(&true) {
        is_wanted = verify::affected(projects, workspace.changed_paths().await?.iter().map(String::as_str));
    }
    let is_any = is_wanted.contains(&true);
    let wanted = projects.iter().zip(is_wanted).filter(|(project, is)| project.test.is_some() && (*is || !is_any));
    Ok(wanted.map(|(project, _)| project).collect())
}

/// A path belongs to the innermost project with tests that holds it.
fn is_anothers(projects: &[Project], project: &Project, path: &str) -> bool {
    let mut holders = projects.iter().filter(|other| other.test.is_some() && other.contains(path));
    holders.any(|other| !project.contains(path) || other.folder.len() > project.folder.len())
}

fn compare(report: Option<&Report>, exit: Exit, base: Option<&Report>) -> Reply {
    let Some(report) = report else {
        return if exit == Exit::Code(0) { Ok("The tests pass".into()) } else { Err(format!("[the command {exit}]")) };
    };
    let on_base = |id: &str| Some(base?.get(id)?.status);
    let (old, new): (Vec<_>, Vec<_>) =
        with_status(report, Status::Failed).partition(|id| on_base(id) == Some(Status::Failed));
    let mut counts = format!("{} passed", with_status(report, Status::Passed).count());
    counts.extend((!old.is_empty()).then(|| format!(", and {} failed as on the base", old.len())));
    let failure = |id: &&str| {
        let before = if on_base(id) == Some(Status::Passed) { " (passed on the base)" } else { "" };
        format!("\nFAILED {}{before}: {}", text::headline(id, 200), text::headline(&report[*id].message, 300))
    };
    match exit {
        _ if !new.is_empty() => Err(format!(
            "{} failed, {counts}.{}",
            new.len(),
            new.iter().take(FAILURES_SHOWN).map(failure).collect::<String>()
        )),
        _ if report.is_empty() => Err("No test ran.".into()),
        Exit::Code(code) if code == 0 || !old.is_empty() => Ok(counts),
        _ => Err(format!("{counts}, but the command {exit}.")),
    }
}

/// What a project's tests come to before any change.
pub fn on_the_base(report: &Report) -> String {
    let failing: Vec<_> = with_status(report, Status::Failed).map(|id| text::headline(id, 150)).collect();
    let passing = with_status(report, Status::Passed).count();
    match failing.len() {
        0 => format!("{passing} pass"),
        count => format!(
            "{passing} pass; {count} fail already, and do not count: {}",
            failing[..count.min(FAILURES_SHOWN)].join(", ")
        ),
    }
}
