//! `doctor`: tries each thing that agent-fix depends on. Whatever falls short is told with its cure.

mod app;
mod machine;
mod models;
mod repository;
mod webhook;

use std::path::PathBuf;

use anyhow::Result;
use askama::Template;
use serde::Serialize;

use crate::{
    adapters::git::Repo,
    base::{
        Trouble,
        config::{RepositoryConfig, Settings},
        sentence, text,
    },
};

/// A repository whose set-up, tests and lint are to be tried.
pub enum Subject {
    Checkout(PathBuf),
    /// `owner/name`
    OnGitHub(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Ok,
    /// It is not in use here, or an earlier failure is in the way.
    Skipped,
    /// It works, and may not go on doing so.
    Warning,
    Failed,
}

#[derive(Serialize)]
struct Finding {
    check: String,
    /// False only for a failure.
    ok: bool,
    state: State,
    /// What was seen. Of a warning or a failure, the cause and then the cure.
    detail: String,
}

#[derive(Default, Serialize, Template)]
#[template(path = "terminal/doctor.txt")]
#[serde(transparent)]
pub struct Findings {
    all: Vec<Finding>,
}

/// Fails only on bad input. `config` takes the place of the repository's own file.
pub async fn examine(settings: &Settings, subject: Option<Subject>, config: Option<PathBuf>) -> Result<Findings> {
    let config = config.as_deref().map(RepositoryConfig::load).transpose()?;
    // Someone who only uses the local commands needs no App, and for some of them no model.
    let needs_app = settings.app_id.is_some()
        || settings.private_key_file.is_some()
        || matches!(subject, Some(Subject::OnGitHub(_)));
    let mut findings = Findings::default();

    let has_git = machine::git(&mut findings, needs_app).await;
    let checkout = match &subject {
        Some(Subject::Checkout(folder)) if has_git => Some(Repo::borrow(folder, "HEAD").await?),
        _ => None,
    };
    let (pipeline, store) = match machine::disk(&mut findings, settings) {
        true => (machine::sandbox(&mut findings, settings).await, machine::database(&mut findings, settings).await),
        false => (findings.blocked("sandbox"), findings.blocked("database")),
    };
    let app = match needs_app {
        true => app::check(&mut findings, settings, store.as_ref()).await,
        false => findings.skip("App", "none is configured, and only `serve` and `worker` need one"),
    };
    models::check(&mut findings, settings, store.as_ref(), needs_app).await;

    let Some(subject) = subject else { return Ok(findings) };
    let opened = match (&subject, &app) {
        (Subject::OnGitHub(name), Some(app)) if has_git => repository::fetch(&mut findings, settings, app, name).await,
        _ => checkout,
    };
    match pipeline.zip(opened) {
        Some((pipeline, (repo, base))) => {
            repository::check(&mut findings, &pipeline, &subject, &repo, &base, config).await
        }
        None => drop(findings.blocked::<()>("set-up and tests")),
    }
    Ok(findings)
}

impl Findings {
    pub fn failures(&self) -> usize {
        self.count(State::Failed)
    }

    fn count(&self, state: State) -> usize {
        self.all.iter().filter(|finding| finding.state == state).count()
    }

    fn add(&mut self, check: &str, (state, detail): (State, String)) {
        self.all.push(Finding { check: check.into(), ok: state != State::Failed, state, detail });
    }

    fn pass(&mut self, check: &str, detail: impl Into<String>) {
        self.add(check, (State::Ok, detail.into()));
    }

    /// Nothing comes of a check that is skipped.
    fn skip<T>(&mut self, check: &str, why: &str) -> Option<T> {
        self.add(check, (State::Skipped, why.into()));
        None
    }

    fn blocked<T>(&mut self, check: &str) -> Option<T> {
        self.skip(check, "a failure above is in the way")
    }

    /// Notes an error as a failure. Its outermost message must hold the cure.
    fn need<T>(&mut self, check: &str, result: Result<T>) -> Option<T> {
        let noted = result.map_err(|error| {
            let output = Trouble::of(&error).output.filter(|output| !output.is_empty());
            self.add(
                check,
                (State::Failed, sentence(&error) + &output.map(|text| format!("\n{text}")).unwrap_or_default()),
            );
        });
        noted.ok()
    }
}
