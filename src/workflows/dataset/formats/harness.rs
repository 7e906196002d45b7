//! What lets another tool set a task up and grade it, where agent-fix is not installed.

use anyhow::Result;
use askama::Template;
use serde_json::{Value, json};

use super::swe_bench::escape_line_breaks;
use crate::{
    adapters::git::{Repo, Tree},
    base::config::{Images, Project},
    pipeline::{
        environment::{Environment, as_script, image_for_language},
        verify::{Role, hidden},
    },
    workflows::dataset::{Task, ids},
};

pub const GRADER: &str = include_str!("grade.py");

#[derive(Default)]
pub struct Harness {
    tree: Tree,
    pub environment: Environment,
    pub image: String,
    /// The grader's input. Null for a task that only agent-fix can grade.
    pub plan: Value,
}

#[derive(Template)]
#[template(path = "dataset/eval-script.txt")]
struct EvalScript {
    plan: Option<String>,
}

impl Harness {
    /// In every script of ours.
    pub const MARK: &str = "# Written by agent-fix.";

    pub async fn of(repo: &Repo, task: &Task) -> Result<Self> {
        let mut tree = repo.tree(&task.base).await?;
        if !task.category.is_fix() {
            return Ok(Self { tree, ..Self::default() });
        }
        let environment = Environment::read(repo, &mut tree, task.repository_config()?).await?;
        let (fix, tests) = tokio::try_join!(
            repo.apply(&task.base, task.fix.as_bytes()),
            repo.apply(&task.base, task.tests.as_bytes())
        )?;
        let projects = hidden::tested_projects(&environment.projects, &fix, &tests);
        // Each language's image has Python too, which the grader needs.
        let image = environment.image.as_ref().map(|image| image.name.clone());
        let image = image.unwrap_or_else(|| image_for_language(&projects, &tree, &Images::default()).into());
        let mut harness = Self { tree, environment, image, plan: Value::Null };
        if projects.iter().any(|project| !project.services.is_empty()) {
            return Ok(harness);
        }

        let source = hidden::source_among_tests(&fix);
        let is_inline = |path: &str| Role::of(path) == Role::Source && path.ends_with(".rs");
        let overwritten = tests.changes.iter().filter(|change| change.is_new || !is_inline(&change.path));
        let (new, old): (Vec<_>, Vec<_>) = overwritten.partition(|change| change.is_new);
        let guarded =
            harness.tree.objects.keys().filter(|path| Role::of(path) != Role::Source && !source.contains(*path));
        let commands = |project: &Project| {
            let lines: Vec<_> =
                project.build.iter().chain(&project.test).map(|line| as_script(project, line)).collect();
            json!({ "folder": project.folder, "commands": lines })
        };
        let expected = task.fail_to_pass.iter().chain(&task.pass_to_pass);
        harness.plan = json!({
            "base": task.base,
            "restore": guarded.chain(old.iter().map(|change| &change.path)).collect::<Vec<_>>(),
            "remove": new.iter().map(|change| &change.path).collect::<Vec<_>>(),
            "test_patch": task.tests,
            "projects": projects.iter().map(commands).collect::<Vec<_>>(),
            "expected": [],
        });
        harness.tree.objects.extend(new.iter().map(|change| (change.path.clone(), change.object.clone())));
        harness.plan["expected"] = expected.map(|id| json!([id, harness.spell(id)])).collect();
        Ok(harness)
    }

    fn spell(&self, id: &str) -> String {
        ids::as_pytest(id, |file| self.tree.has(file)).unwrap_or_else(|| id.into())
    }

    pub fn spelled(&self, ids: &[String]) -> Vec<String> {
        ids.iter().map(|id| self.spell(id)).collect()
    }

    pub fn eval_script(&self) -> Result<String> {
        // The harness looks through the script's lines for its own marks, which start with these signs.
        let plan =
            (!self.plan.is_null()).then(|| escape_line_breaks(self.plan.to_string()).replace(">>>>>", r"\u003e>>>>"));
        Ok(EvalScript { plan }.render()? + "\n")
    }
}
