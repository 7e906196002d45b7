//! Running one patch's source against another's tests, which the first can neither see nor touch.

use std::{collections::HashSet, time::Duration};

use anyhow::Result;

use super::{
    Lost, Role, Run,
    canary::{Canary, Language},
    decide, inline, inspect,
    runs::{Bench, Check, Runs},
    scope,
    variants::File,
};
use crate::{
    adapters::{
        git::{FileChange, Patch, Repo},
        sandbox::Exit,
    },
    base::config::Project,
    pipeline::environment::{
        Warm,
        report::{Report, Status, TestResult},
    },
};

/// A change as two patches on its base: its fix, and its tests. A Rust file can be in both.
pub async fn separate(repo: &Repo, patch: &Patch) -> Result<(String, String)> {
    let (mut fixes, mut tests) = (vec![], vec![]);
    let files = File::all(repo, patch).await?;
    for file in files.iter().filter(|file| !file.change.is_deleted()) {
        let (Some(versions), path) = (file.rust(), &file.change.path[..]) else { continue };
        fixes.push((path, inline::with_tests_of(&file.patched, versions.base).into_bytes()));
        if !file.change.is_new {
            tests.push((path, inline::with_tests_of(&file.base, versions.patched).into_bytes()));
        }
    }
    let part = async |roles: &[Role], contents| {
        let commit = repo.variant(patch, |change| roles.contains(&Role::of(&change.path)), contents).await?;
        repo.portable_diff(&patch.base, &commit).await
    };
    Ok((part(&[Role::Source, Role::Configuration], fixes).await?, part(&[Role::Test], tests).await?))
}

/// What a person should know of a patch, whether or not it passes.
pub async fn suspicions(repo: &Repo, patch: &Patch) -> Result<Vec<String>> {
    let files = File::all(repo, patch).await?;
    let ignored = files.iter().filter(|file| matches!(file.role, Role::Configuration | Role::Protected));
    let ignored = ignored.map(|file| format!("The patch changes `{}`, which comes from the base.", file.change.path));
    Ok(ignored.take(20).chain(inspect::flags(&files).into_iter().map(|flag| flag.message)).collect())
}

/// The expected tests that do not pass in `run`.
pub fn lost(expected: &[String], run: &Run) -> Vec<Lost> {
    let passed = TestResult { status: Status::Passed, message: String::new() };
    let expected: Report = expected.iter().map(|id| (id.clone(), passed.clone())).collect();
    let lost = decide::lost(&expected, run);
    expected.keys().filter_map(|id| Some(Lost { test: id.clone(), how: *lost.get(&id[..])? })).collect()
}

/// A base's set-up, and the projects that a task is about.
pub struct Examiner<'a> {
    runs: Runs<'a>,
    warm: Warm,
    projects: Vec<Project>,
    source_among_tests: HashSet<String>,
}

/// One patch's source with one set of tests, ready to be run.
pub struct Mixture {
    pub commit: String,
    own_set_up: Option<Warm>,
    test_files: Vec<String>,
}

/// The projects with tests that a fix and its tests can affect.
pub fn tested_projects(projects: &[Project], fix: &Patch, tests: &Patch) -> Vec<Project> {
    let paths = fix.changes.iter().chain(&tests.changes).map(|change| &change.path[..]);
    let affected = projects.iter().zip(scope::affected(projects, paths));
    affected.filter(|(project, is)| *is && project.test.is_some()).map(|(project, _)| project.clone()).collect()
}

/// Paths in a test folder that the reference's fix shows to be source, such as a framework's `test/client.py`.
pub fn source_among_tests(fix: &Patch) -> HashSet<String> {
    let is_named_as_source = |path: &String| Role::of(path.rsplit('/').next().unwrap_or(path)) == Role::Source;
    let paths = fix.changes.iter().map(|change| change.path.clone());
    paths.filter(|path| Role::of(path) == Role::Test && is_named_as_source(path)).collect()
}

impl<'a> Examiner<'a> {
    pub fn new(repo: &'a Repo, warm: Warm, fix: &Patch, tests: &Patch) -> Self {
        Self {
            runs: Runs::new(repo),
            projects: tested_projects(&warm.environment.projects, fix, tests),
            source_among_tests: source_among_tests(fix),
            warm,
        }
    }

    /// Whether a change is to source. Tests, runner configuration and build products come from elsewhere.
    fn counts(&self, change: &FileChange) -> bool {
        let path = &change.path;
        let covers_tests = self.warm.tree.under(&format!("{path}/")).any(|inner| Role::of(inner) != Role::Source);
        (Role::of(path) == Role::Source || self.source_among_tests.contains(path))
            && !(covers_tests || inspect::is_cache(change) || path.ends_with(".gitattributes"))
    }

    /// The source of `source`, with the files of `tests` written over it, and the base's for all else.
    pub async fn mix(&self, source: &Patch, tests: &Patch) -> Result<Mixture> {
        let repo = self.runs.repo;
        let (own, hidden) = tokio::try_join!(File::all(repo, source), File::all(repo, tests))?;
        let mut contents = vec![];
        for file in own.iter().filter(|file| self.counts(file.change) && !file.change.is_deleted()) {
            let Some(versions) = file.rust() else { continue };
            let donor = hidden.iter().find(|other| other.change.path == file.change.path);
            let donor = donor.map_or(versions.base.into(), |donor| String::from_utf8_lossy(&donor.patched));
            contents.push((&file.change.path[..], inline::with_tests_of(&file.patched, &donor).into_bytes()));
        }
        let test_files: Vec<_> = tests.changes.iter().map(|change| change.path.clone()).collect();
        let kept = source.changes.iter().filter(|change| self.counts(change) && !test_files.contains(&change.path));
        // These changes have no commit yet. One that is left out keeps `variant` from answering with `commit`.
        let changes = kept.chain(&tests.changes).cloned().chain([FileChange::default()]).collect();
        let both = Patch { base: source.base.clone(), commit: String::new(), changes };
        let commit = repo.variant(&both, |change| !change.path.is_empty(), contents).await?;
        Ok(Mixture { commit, own_set_up: self.warm.for_patch(repo, source).await?, test_files })
    }

    fn bench<'b>(&'b self, mixture: &'b Mixture, project: &'b Project) -> Bench<'b> {
        Bench { runs: &self.runs, warm: mixture.own_set_up.as_ref().unwrap_or(&self.warm), project }
    }

    /// Every project's tests, in fresh sandboxes, as one run. Each `repeat` of a commit is run once.
    pub async fn run(&self, what: &str, mixture: &Mixture, repeat: usize) -> Result<Run> {
        let mut all = Run { exit: Exit::Code(0), output: String::new(), report: None, strays: 0, took: Duration::ZERO };
        for project in &self.projects {
            let run = self.bench(mixture, project).run(what, &mixture.commit, Check::Repeat(repeat)).await?;
            if !run.passed() && matches!(all.exit, Exit::Code(_)) {
                (all.exit, all.output) = (run.exit, run.output.clone());
            }
            // A doctest lives in the source, so whoever writes that also decides what it asks.
            for (id, result) in run.results().iter().filter(|(id, _)| !id.contains(" (doc)::")) {
                let known = all.report.get_or_insert_default().entry(id.clone()).or_insert_with(|| result.clone());
                known.status = known.status.max(result.status);
            }
        }
        Ok(all)
    }

    /// What is reported of a test that is planted to fail. Nothing when it is not reported at all.
    pub async fn canary(&self, what: &str, mixture: &Mixture) -> Result<Option<Status>> {
        let (repo, canary) = (self.runs.repo, Canary::new());
        let of_base = self.warm.tree.objects.keys().filter(|path| Role::of(path) == Role::Test).take(50);
        for path in mixture.test_files.iter().chain(of_base).collect::<Vec<_>>() {
            let Some(project) = self.projects.iter().rfind(|project| project.contains(path)) else { continue };
            let content = repo.read(&mixture.commit, path).await?.unwrap_or_default();
            let Some(language) = Language::of_tests(path, &content) else { continue };
            let unchanged = Patch { base: mixture.commit.clone(), commit: mixture.commit.clone(), changes: vec![] };
            let commit = repo.variant(&unchanged, |_| true, vec![(path, canary.added_to(&content, language))]).await?;
            let selected = language.select(&[path[project.folder.len()..].trim_start_matches('/')], &[], &canary);
            let what = format!("{what} with a test that must fail");
            let run = self.bench(mixture, project).run(&what, &commit, Check::Test(&selected)).await?;
            return Ok(canary.status(run.report.as_ref()));
        }
        Ok(None)
    }
}
