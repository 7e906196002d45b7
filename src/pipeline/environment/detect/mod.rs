//! Commands for a repository that names none, from its manifests and its own workflows. Pure.
//!
//! Each language is a module, whose `LANGUAGE` is named in `LANGUAGES`.

mod go;
mod javascript;
mod python;
mod rust;
mod workflows;

use self::workflows::Workflows;
use crate::{
    adapters::git::Tree,
    base::config::{Images, Project},
};

pub(super) struct Language {
    /// A folder with one of these is a project.
    pub markers: &'static [&'static str],
    /// Set-up depends on both, but detection never reads a lock, which can be large.
    settings: &'static [&'static str],
    locks: &'static [&'static str],
    /// Whether a project's commands also cover the projects in folders beneath it.
    covers_subfolders: bool,
    detect: fn(&Folder) -> Vec<Project>,
    /// Commands that run one of these need the image.
    pub programs: &'static [&'static str],
    pub image: fn(&Images) -> &String,
    /// Of several images that a repository needs, it gets the one of the lowest rank.
    pub image_rank: u8,
}

pub(super) const LANGUAGES: &[Language] = &[python::LANGUAGE, rust::LANGUAGE, javascript::LANGUAGE, go::LANGUAGE];

/// Of languages whose commands are not detected.
const OTHER_MANIFESTS: &[&str] = &["Gemfile", "Gemfile.lock", "pom.xml"];

/// Manifests in these belong to samples and tools, not to the product.
const ASIDE: &[&str] = &[
    "test",
    "tests",
    "testdata",
    "fixtures",
    "example",
    "examples",
    "_examples",
    "samples",
    "doc",
    "docs",
    "website",
    "vendor",
    "third_party",
    "node_modules",
    "fuzz",
    "bench",
    "benches",
    "benchmark",
    "benchmarks",
    "playground",
    "scripts",
    "tools",
    "templates",
];
const MAX_DEPTH: usize = 3;

/// One folder of the repository, as a detector sees it.
struct Folder<'a> {
    tree: &'a Tree,
    path: &'a str,
    workflows: &'a Workflows,
}

impl Folder<'_> {
    fn has(&self, name: &str) -> bool {
        self.tree.has(&join(self.path, name))
    }

    fn text(&self, name: &str) -> &str {
        self.tree.text(&join(self.path, name))
    }

    /// Paths from this folder.
    fn files(&self) -> impl Iterator<Item = &str> {
        let prefix = join(self.path, "");
        self.tree.under(&prefix).map(move |path| &path[prefix.len()..])
    }

    /// What the workflows run in this folder.
    fn ci_commands(&self) -> impl Iterator<Item = &str> {
        self.workflows.commands.iter().filter(|(folder, _)| folder == self.path).map(|(_, command)| &command[..])
    }

    fn project(&self) -> Project {
        Project {
            folder: self.path.into(),
            services: self.workflows.services.clone(),
            env: self.workflows.env.clone(),
            ..Project::default()
        }
    }
}

pub fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.into() } else { format!("{folder}/{name}") }
}

fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// A word for a shell, whatever it holds.
pub fn quote(word: &str) -> String {
    let plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=@".contains(c));
    if plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// For a formatter that would take any file that it is given for its own language.
fn on_changed_files(ending: &str, command: &str) -> String {
    format!(r"printf '%s\n' $AGENT_FIX_FILES | grep '\.{ending}$' | xargs -r {command}")
}

/// Each once, in order.
fn distinct(items: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    items.into_iter().filter(|item| seen.insert(item.clone())).collect()
}

pub fn is_manifest(path: &str) -> bool {
    let name = split(path).1;
    let requirements = name.ends_with(".txt") && path.contains("requirements");
    requirements
        || OTHER_MANIFESTS.contains(&name)
        || LANGUAGES.iter().flat_map(|it| [it.markers, it.settings, it.locks]).any(|names| names.contains(&name))
}

/// Whether detection needs this file's text.
pub fn reads(path: &str) -> bool {
    let (folder, name) = split(path);
    let is_lock = LANGUAGES.iter().any(|language| language.locks.contains(&name));
    folder == ".github/workflows"
        || path == ".pre-commit-config.yaml"
        || (path.matches('/').count() <= MAX_DEPTH + 1
            && (name == "tox.ini" || name.starts_with("jest.config.") || is_manifest(path) && !is_lock))
}

pub fn projects(tree: &Tree) -> Vec<Project> {
    let workflows = Workflows::read(tree);
    let mut projects: Vec<Project> = vec![];
    for language in LANGUAGES {
        let marked = tree.objects.keys().map(|path| split(path)).filter(|(_, name)| language.markers.contains(name));
        let is_product = |folder: &&str| {
            folder.split('/').count() <= MAX_DEPTH
                && !folder.split('/').any(|part| part.starts_with('.') || ASIDE.contains(&part))
        };
        let folders: std::collections::BTreeSet<_> = marked.map(|(folder, _)| folder).filter(is_product).collect();
        let mut covered: Vec<String> = vec![];
        for path in folders {
            if !covered.iter().any(|outer| path.starts_with(outer)) {
                let found = (language.detect)(&Folder { tree, path, workflows: &workflows });
                // A manifest with no tests only holds tools, which would cost a set-up and prove nothing.
                if found.iter().any(|project| project.test.is_some()) {
                    covered.extend(language.covers_subfolders.then(|| join(path, "")));
                    projects.extend(found);
                }
            }
        }
    }
    // Python is the one language here that needs no manifest.
    if projects.is_empty() { python::detect(&Folder { tree, path: "", workflows: &workflows }) } else { projects }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn detected(files: &[(&str, &str)]) -> String {
        toml::to_string_pretty(&std::collections::BTreeMap::from([("projects", projects(&Tree::of(files)))])).unwrap()
    }

    const WORKFLOW: &str = "on: [pull_request]\njobs:\n  ci:\n    services:\n      db: { image: 'postgres:16', env: { POSTGRES_DB: app } }\n    \
        env: { TZ: UTC, KEY: '${{ secrets.KEY }}' }\n    steps:\n    - run: |\n        pip install -e '.[cli]' freezegun\n        \
        uv run mypy src\n        ruff check --fix .\n    - { if: matrix.rust == 'nightly', run: cargo clippy --features unstable, working-directory: engine }\n    - run: cargo clippy --all-targets -- -D warnings && cargo test --all-features\n      working-directory: engine";

    #[test]
    fn several_languages_with_a_workflow() {
        let projects = detected(&[
            (".github/workflows/ci.yml", WORKFLOW),
            (
                "pyproject.toml",
                "[project]\nname = 'a'\n[tool.ruff]\n[dependency-groups]\nbase = ['x>=1']\ntest = ['pytest', { include-group = 'base' }]",
            ),
            ("tests/test_a.py", ""),
            (".pre-commit-config.yaml", "repos:\n- repo: https://github.com/astral-sh/ruff-pre-commit\n  rev: v0.9.1"),
            ("src/a/_fast.c", ""),
            ("engine/Cargo.toml", "[workspace]"),
            ("engine/core/Cargo.toml", ""),
            ("cli/go.mod", ""),
            ("cli/a_test.go", ""),
            ("examples/go.mod", ""),
            ("package.json", r#"{"devDependencies": {"prettier": "3"}}"#),
        ]);
        insta::assert_snapshot!(projects);
    }

    #[test]
    fn uv_installs_the_test_group_beside_all_extras() {
        let projects = detected(&[
            (".github/workflows/ci.yml", "on: [pull_request]\njobs: { ci: { steps: [run: uv sync --all-extras] } }"),
            ("pyproject.toml", "[dependency-groups]\ntest = ['pytest-cov']"),
            ("uv.lock", ""),
            ("tests/test_a.py", ""),
        ]);
        assert!(projects.contains("--all-extras --group test"), "{projects}");
    }

    #[test]
    fn a_workspaces_members_are_globs() {
        let member = r#"{"scripts": {"test": "vitest"}}"#;
        let root = r#"{"workspaces": ["./packages/{core,cli}", "lib-?", "!packages/cli"]}"#;
        let folders =
            ["packages/core", "packages/cli", "packages/other", "lib-a"].map(|it| format!("{it}/package.json"));
        let files: Vec<_> = folders.iter().map(|path| (&path[..], member)).chain([("package.json", root)]).collect();
        let tested = projects(&Tree::of(&files)).into_iter().filter(|project| project.test.is_some());
        assert_eq!(tested.map(|project| project.folder).collect::<Vec<_>>(), ["lib-a", "packages/core"]);
    }

    #[test]
    fn a_pnpm_workspace() {
        let projects = detected(&[
            (
                "package.json",
                r#"{"packageManager": "pnpm@9.1.0+sha512.abc", "scripts": {"test": "pnpm -r test", "lint": "eslint ."}}"#,
            ),
            ("pnpm-workspace.yaml", "packages: ['packages/*']"),
            (
                "packages/core/package.json",
                r#"{"name": "core", "main": "dist/index.js", "scripts": {"build": "tsc", "test": "vitest --coverage"}}"#,
            ),
            (
                "packages/api/package.json",
                r#"{"name": "api", "dependencies": {"core": "workspace:*"}, "scripts": {"test": "npm run lint && npm run unit", "unit": "TZ=UTC c8 node --test test/"}}"#,
            ),
            (
                "packages/web/package.json",
                r#"{"name": "web", "scripts": {"test": "node --experimental-vm-modules node_modules/jest/bin/jest.js --coverage && mocha -R dot e2e"}}"#,
            ),
        ]);
        insta::assert_snapshot!(projects);
    }
}
