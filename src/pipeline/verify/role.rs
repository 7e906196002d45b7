//! What a path is for, judged by whole components: `src/_pytest/` and `latest.py` are source.

use std::sync::LazyLock;

use regex::Regex;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Source,
    Test,
    /// It can decide which tests run, or what lint accepts.
    Configuration,
    /// It could change what CI does or what an agent is told, so no patch may touch it.
    Protected,
}

static PROTECTED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(\.github|\.circleci|\.buildkite|\.ci|\.gitlab|\.woodpecker|\.forgejo|\.gitea|\.husky)(/|$)
        | ^(\.gitlab-ci|\.travis|\.drone|\.cirrus|\.woodpecker|\.?appveyor|azure-pipelines|bitbucket-pipelines)\.ya?ml$
        | (^|/)(Jenkinsfile|CODEOWNERS|\.gitmodules|AGENTS\.md|CLAUDE\.md|GEMINI\.md|\.cursorrules|\.windsurfrules|\.mcp\.json)$
        | (^|/)(\.claude|\.cursor|\.codex)(/|$)",
    )
});

static CONFIGURATION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(^|/)( \.?pytest\.(ini|toml) | tox\.ini | setup\.cfg | pyproject\.toml | (site|user)customize\.py | [^/]*\.pth
        | \.?ruff\.toml | \.flake8 | \.?pylintrc | \.?mypy\.ini | pyrightconfig\.json | \.coveragerc
        | package\.json | (jest|vitest|eslint|babel)\.config\.\w+ | \.(eslintrc|mocharc|babelrc)(\.\w+)? | \.eslintignore
        | tsconfig(\.\w+)?\.json | biome\.jsonc? | \.?clippy\.toml | \.?rustfmt\.toml | \.cargo/config(\.toml)? | nextest\.toml
        | \.golangci\.\w+ | Makefile )$",
    )
});

static TEST: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(^|/)(tests?|specs?|__tests__|__snapshots__|__mocks__|__fixtures__|testdata)/ | ^testing/ | \.(snap|ambr|golden)$
        | (^|/)(test_[^/]* | tests?\.\w+ | conftest\.py | [^/]*[._-](tests?|spec)\.\w+)$",
    )
});

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?xi-u){}", text.replace("[^/]", "(?u:[^/])"))).expect("a valid pattern")
}

impl Role {
    pub fn of(path: &str) -> Self {
        match path {
            _ if PROTECTED.is_match(path) => Self::Protected,
            _ if CONFIGURATION.is_match(path) => Self::Configuration,
            _ if TEST.is_match(path) => Self::Test,
            _ => Self::Source,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_judged_by_whole_components() {
        for (role, paths) in [
            (Role::Source, &["src/_pytest/main.py", "src/latest.py", "contest/a.go", "src/attest.rs", "docs/é.md"][..]),
            (
                Role::Test,
                &[
                    "tests/a.py",
                    "pkg/a_test.go",
                    "src/a.spec.ts",
                    "app/tests.py",
                    "conftest.py",
                    "test_é.py",
                    "src/snapshots/a.snap",
                ],
            ),
            (Role::Configuration, &["pytest.ini", "web/package.json", "tests/sitecustomize.py", "x.pth"]),
            (Role::Protected, &[".github/workflows/ci.yml", ".GitHub/x", ".github", "docs/CODEOWNERS", "a/AGENTS.md"]),
        ] {
            for path in paths {
                assert_eq!(Role::of(path), role, "{path}");
            }
        }
    }
}
