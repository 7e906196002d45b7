//! A repository's own set-up, tests and lint, without any patch.

use anyhow::Context;

use super::{Findings, State, Subject};
use crate::{
    adapters::{git::Repo, github::App, sandbox::Exit},
    base::{
        config::{REPOSITORY_FILE, RepositoryConfig, Settings},
        text,
    },
    pipeline::{
        attempt::Pipeline,
        environment::report::Status,
        verify::{Run, Verifier},
    },
};

/// The default branch and its tip, as the bot would get them.
pub async fn fetch(findings: &mut Findings, settings: &Settings, app: &App, name: &str) -> Option<(Repo, String)> {
    let absent = || format!("the App is not installed on `{name}`; check the name, or add it to the installation");
    let id = findings.need("repository", app.find(name).await.and_then(|id| id.with_context(absent)))?;
    let github = app.repository(&id);
    let (repo, branch, tip) = findings.need("repository", github.fetch(settings, &[]).await)?;
    findings.pass("repository", format!("fetched `{branch}` of {} at {tip:.10}", id.name));

    let label = &settings.label;
    match findings.need("label", github.has_label(label).await.context("GitHub would not say; try again later")) {
        Some(true) => findings.pass("label", format!("`{label}` exists")),
        Some(false) => {
            let cure = format!("create it with `gh label create '{label}' --repo {}`", id.name);
            findings.add("label", (State::Warning, format!("there is no `{label}` to put on an issue; {cure}")));
        }
        None => {}
    }
    Some((repo, tip))
}

pub async fn check(
    findings: &mut Findings,
    pipeline: &Pipeline,
    subject: &Subject,
    repo: &Repo,
    base: &str,
    config: Option<RepositoryConfig>,
) {
    let config = match (config, subject) {
        (Some(config), _) => Ok(config),
        (None, Subject::Checkout(folder)) if folder.join(REPOSITORY_FILE).exists() => {
            RepositoryConfig::load(&folder.join(REPOSITORY_FILE))
        }
        (None, _) => repo.config(base).await,
    };
    let Some(config) = findings.need("configuration", config) else { return };
    let Some(warm) = findings.need("set-up", pipeline.prepare(repo, base, Some(config)).await) else { return };
    findings.pass("set-up", "works");

    let verifier = Verifier::new(repo, &warm);
    for project in &warm.environment.projects {
        let place = project.place();
        let tests = project.test.iter().map(|_| (format!("tests{place}"), "test"));
        let commands = tests.chain(project.lint.iter().map(|line| (format!("`{line}`{place}"), "lint")));
        let runs = findings.need(&format!("checks{place}"), verifier.try_base(project).await);
        for ((name, key), run) in commands.zip(runs.into_iter().flatten()) {
            findings.add(&name, describe(&run, key));
        }
    }
}

/// Whether a run on the base is of use to a verdict, and what it showed. `key` names its command in the file.
fn describe(run: &Run, key: &str) -> (State, String) {
    let (took, correct) = (text::duration(run.took.as_secs_f64()), format!("correct `{key}` in {REPOSITORY_FILE}"));
    let with = |status| run.report.iter().flatten().filter(|(_, result)| result.status == status).count();
    let [passed, failed, skipped] = [Status::Passed, Status::Failed, Status::Skipped].map(with);
    let tally = format!("{passed} pass, {failed} fail and {skipped} are skipped, in {took}");
    let (exit, output) = (run.exit, text::clip(run.output.trim(), 600));
    let ended = |cure: &str| format!("{exit} without any patch; {cure}\n{output}").trim_end().to_owned();
    match (&run.report, exit) {
        (_, Exit::TimedOut) => (State::Failed, ended(&format!("raise `test_timeout_seconds` in {REPOSITORY_FILE}"))),
        (_, Exit::Exceeded(_)) => (State::Failed, ended("raise that limit in the server's [sandboxes.limits]")),
        (Some(_), _) if passed > 0 => (State::Ok, tally),
        (Some(_), _) => (State::Failed, format!("{tally}; see that `setup` installs all they need, or {correct}")),
        (None, Exit::Code(0)) if key == "test" => (
            State::Warning,
            "they pass and write no report, so no patch can be `verified`; have them write JUnit XML to $AGENT_FIX_REPORT".into(),
        ),
        (None, Exit::Code(0)) => (State::Ok, format!("passes in {took}")),
        (None, Exit::Code(..126)) if key == "lint" => (State::Warning, ended("only new findings will count, or you can fix these")),
        (None, Exit::Code(_)) => (State::Failed, ended(&correct)),
    }
}
