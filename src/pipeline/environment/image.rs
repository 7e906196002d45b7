//! Which image a container sandbox starts from. Pure.

use super::{Environment, detect::LANGUAGES};
use crate::{
    adapters::{git::Tree, sandbox::Image},
    base::config::{Images, Project},
};

/// Where SWE-bench's images keep the packages that a task needs.
const TASKS_PYTHON: &str = "/opt/miniconda3/envs/testbed";

/// By the programs that the commands run or else, for a `make test`, by the manifests at the root.
pub fn for_language<'a>(projects: &[Project], tree: &Tree, images: &'a Images) -> &'a str {
    let lines = projects.iter().flat_map(|project| project.setup.iter().chain(&project.build).chain(&project.test));
    let words: Vec<_> = lines.flat_map(|line| line.split([' ', ';', '&', '|', '(', '\n'])).map(program).collect();
    let by_program = LANGUAGES.iter().filter(|language| language.programs.iter().any(|name| words.contains(name)));
    let by_manifest = LANGUAGES.iter().filter(|language| language.markers.iter().any(|name| tree.has(name)));
    let first = by_program.min_by_key(|it| it.image_rank).or_else(|| by_manifest.min_by_key(|it| it.image_rank));
    first.map_or(&images.other, |language| (language.image)(images))
}

/// `~/env/bin/pytest` is pytest, and `./cmd/go` is a folder.
fn program(word: &str) -> &str {
    word.rsplit_once("bin/").map_or(word, |(_, name)| name)
}

impl Environment {
    pub fn image(&self, tree: &Tree, images: &Images) -> Image {
        let name = || for_language(&self.projects, tree, images).into();
        self.image.clone().unwrap_or_else(|| Image { name: name(), checkouts: vec![] })
    }

    /// An image that was built for one task holds its Python packages, at the versions of the task's day. A set-up
    /// that was only detected would put today's in their place.
    pub(super) fn rely_on_image(&mut self) {
        if !self.set_up_is_detected || self.image.as_ref().is_none_or(|image| image.checkouts.is_empty()) {
            return;
        }
        for project in &mut self.projects {
            let Some(test) = project.test.as_ref().filter(|test| test.starts_with("python")) else { continue };
            let pytest = "python -c 'import pytest' 2>/dev/null || python -m pip install --quiet --user pytest";
            project.setup = Vec::from_iter(test.contains("pytest").then(|| pytest.into()));
            // The detected build installs, which only root can do there.
            project.build.clear();
            project.env.insert("VIRTUAL_ENV".into(), TASKS_PYTHON.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_image_suits_what_the_commands_run() {
        let images = Images { other: "other".into(), ..Images::default() };
        for (tests, manifest, expected) in [
            (&["~/env/bin/pytest ./cmd/go"][..], "package.json", &images.python),
            (&["set -o pipefail; go test ./..."], "", &images.go),
            (&["python -m pytest", "cd web&&npx vitest"], "", &images.node),
            (&["make test"], "Cargo.toml", &images.rust),
            (&["make cargo-cult"], "", &images.other),
        ] {
            let projects: Vec<_> =
                tests.iter().map(|test| Project { test: Some(test.to_string()), ..Project::default() }).collect();
            let mut tree = Tree::default();
            tree.objects.insert(manifest.into(), Default::default());
            assert_eq!(for_language(&projects, &tree, &images), expected, "{tests:?}");
        }
    }
}
