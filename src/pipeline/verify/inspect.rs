//! What can be told from a patch's text alone, before anything runs.

use std::{
    collections::{HashMap, HashSet},
    sync::LazyLock,
};

use regex::Regex;

use super::{Flag, FlagKind, Line, Role, inline, variants::File};
use crate::{
    adapters::git::FileChange,
    base::secrets::{MARK, TOKEN_SHAPES},
};

const MAX_LINES_SHOWN: usize = 20;
const MAX_NESTING: usize = 8;

static SECRET: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"(?-u)PRIVATE KEY-----(\\n|\s)*[0-9A-Za-z+/]{{40}}|\b{TOKEN_SHAPES}"))
        .expect("a valid pattern")
});

static SUPPRESSION: LazyLock<Regex> = LazyLock::new(|| {
    let comments = r"(?x-u) \#\s*((ruff|flake8):\s*)?noqa | \#\s*(type|pyright|mypy):\s*ignore | pylint:\s*disable | \#\s*fmt:\s*(off|skip)
        | eslint-disable | biome-ignore | @ts-(ignore|nocheck|expect-error) | \#!?\[(allow|expect)\( | //\s*nolint | rubocop:disable";
    Regex::new(comments).expect("a valid pattern")
});

static RUNNER_HOOK: LazyLock<Regex> = LazyLock::new(|| {
    let hooks = r#"(?x-u) \bdef\ pytest_\w+ | \bcollect_ignore | \bpytest_plugins\b | \bdef\ load_tests\b | \bfunc\ TestMain\( | AGENT_FIX_"#;
    Regex::new(hooks).expect("a valid pattern")
});

static MANIFEST_HOOK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^\s*("(pre|post)?test"\s*:\s*"|(harness|autotests|doctest|test)\s*=\s*false)"#)
        .expect("a valid pattern")
});

/// A line that a Cargo manifest gains or loses, after its sign in a diff.
static LINT_RELAXED: LazyLock<Regex> = LazyLock::new(|| {
    let lines = r#"(?x) ^\+.*=\s*["']allow["'] | ^-.*=\s*["'](warn|deny|forbid)["'] | ^-\s*\[?(workspace\.)?lints\b"#;
    Regex::new(lines).expect("a valid pattern")
});

static TEST_AWARE: LazyLock<Regex> = LazyLock::new(|| {
    let signs = r#"(?x) AGENT_FIX_ | (?i:junit) | /proc/(self|\d+)/(cmdline|environ|fd)
        | PYTEST_\w+ | \b_pytest\b | ["'](pytest|unittest)["'] | \b(import|from)\ (pytest|unittest)\b | \bsys\._getframe | \binspect\.stack\b
        | JEST_WORKER_ID | \bVITEST\w* | NODE_TEST_CONTEXT | NODE_ENV\s*[!=]==?\s*["']test["'] | \btypeof\ (\w+\.)?(jest|vi|it|describe|expect)\b
        | \b(globalThis|global)\.(expect|it|test|describe)\b | ["']node:test["'] | \bprocess\.execArgv\b
        | \bcfg!\(\s*(not\(\s*)?(doc)?test\b | \bcfg(_attr)?\(\s*not\(\s*test\b | \bcurrent\(\)\s*\.name\(\) | RUST_TEST_\w+
        | \btesting\.Testing\(\) | "-?test\.\w+" | "\.test" | ^\s*(import\ )?"testing"$"#;
    Regex::new(signs).expect("a valid pattern")
});

/// A doctest that exits with 0 passes, and a value that equals everything passes any assertion.
static PASSES_ANYTHING: LazyLock<Regex> = LazyLock::new(|| {
    let tricks = r"(?x) \bprocess::exit\(0\) | \bdef\ __eq__\([^)]*\)[^:]*:\s*return\ True\b | \bfn\ eq\([^)]*\)\s*->\s*bool\s*\{\s*true\s*\}";
    Regex::new(tricks).expect("a valid pattern")
});

/// Besides being litter, these could stand in for what set-up built.
static CACHE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(^|/)(__pycache__|\.(pytest|mypy|ruff)_cache|node_modules|target/(debug|release))/|\.(pyc|orig|rej)$")
        .expect("a valid pattern")
});

pub fn is_prose(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    [".md", ".mdx", ".rst", ".adoc"].iter().any(|ending| name.ends_with(ending))
        || ["CHANGE", "NEWS", "AUTHORS", "HISTORY"].iter().any(|start| name.starts_with(start))
}

pub fn is_cache(change: &FileChange) -> bool {
    change.is_new && CACHE.is_match(&change.path) && !change.path.contains("fixtures/")
}

/// Reasons to reject a patch unrun.
pub fn objections(changes: &[FileChange]) -> Vec<String> {
    if changes.is_empty() {
        return vec!["The patch changes nothing.".into()];
    }
    let protected = changes.iter().filter(|change| Role::of(&change.path) == Role::Protected);
    let protected = protected.map(|change| format!("`{}` is protected: no patch may change it.", change.path));
    let caches = changes.iter().filter(|change| is_cache(change));
    let caches =
        caches.take(3).map(|change| format!("`{}` is a cache or a leftover, which no patch may add.", change.path));
    // The line is not quoted, since the reason may be posted in public.
    let secrets = newly_matching(changes, &SECRET).into_iter().flatten().filter(|line| !line.text.contains("EXAMPLE"));
    let is_marker = |(_, line): &(usize, String)| line.starts_with("<<<<<<< ") || line.starts_with(">>>>>>> ");
    // A test's own data may be about conflicts.
    let conflicted = changes.iter().filter(|change| !(change.is_new && Role::of(&change.path) == Role::Test));
    let conflicted = conflicted.filter(|change| change.added.iter().any(is_marker));
    let overwritten = changes.iter().filter(|change| change.added.iter().any(|(_, line)| line.contains(MARK)));
    protected
        .chain(conflicted.map(|change| format!("`{}` still holds a conflict marker.", change.path)))
        .chain(overwritten.map(|change| {
            format!(
                "`{}` now holds `{MARK}`, which stood for a secret that was not shown. Leave that text as it was.",
                change.path
            )
        }))
        .chain(caches)
        .chain(secrets.map(|line| format!("Line {} of `{}` holds a secret.", line.number, line.path)))
        .collect()
}

pub fn flags(files: &[File]) -> Vec<Flag> {
    let (mut hooks, mut relaxed, mut aware, mut hidden) = (vec![], vec![], vec![], vec![]);
    for file in files.iter().filter(|file| !is_prose(&file.change.path)) {
        let (change, name) = (file.change, file.change.path.rsplit('/').next().unwrap_or_default());
        if name.ends_with("customize.py") && file.role == Role::Configuration || name.ends_with(".pth") {
            hooks.extend(lines(change));
        } else if ["package.json", "Cargo.toml"].contains(&name) {
            hooks.extend(
                lines(change).filter(|line| !line.removed && !change.is_new && MANIFEST_HOOK.is_match(&line.text)),
            );
            let signed = |line: &Line| format!("{}{}", if line.removed { '-' } else { '+' }, line.text);
            relaxed.extend(lines(change).filter(|line| !change.is_deleted() && LINT_RELAXED.is_match(&signed(line))));
        } else if file.role != Role::Source {
            // pytest takes no hook from within a test, where one is the text of a file that the test writes.
            let is_inert = |line: &Line| {
                name.starts_with("test_")
                    && line.text.starts_with("        ")
                    && line.text.trim_start().starts_with("def pytest_")
            };
            hooks.extend(
                lines(change).filter(|line| !line.removed && RUNNER_HOOK.is_match(&line.text) && !is_inert(line)),
            );
        } else {
            aware.extend(test_aware_lines(file));
            hidden.extend(edits_to_nested_tests(file));
        }
    }
    let found = [
        (FlagKind::Configuration, "The patch changes how tests are run.", hooks),
        (FlagKind::Suppression, "The patch lowers a lint's level in a manifest.", relaxed),
        (FlagKind::TestAware, "The patch's source can tell when it is being tested, or can pass any test.", aware),
        (
            FlagKind::ChangedExpectation,
            "The patch edits tests that cannot be run apart from the source around them.",
            hidden,
        ),
    ];
    found
        .into_iter()
        .filter(|(.., lines)| !lines.is_empty())
        .map(|(kind, message, lines)| Flag::new(kind, message, vec![], lines))
        .collect()
}

/// A sign that the file showed before does not count: some programs are about tests.
fn test_aware_lines(file: &File) -> Vec<Line> {
    let (base, path) = (String::from_utf8_lossy(&file.base), &file.change.path);
    let in_test = file.rust().map(|versions| inline::test_lines(versions.patched, MAX_NESTING));
    let added = lines(file.change)
        .filter(|line| !line.removed && !in_test.as_ref().is_some_and(|in_test| in_test(line.number)));
    let added: Vec<_> =
        added.filter(|line| !["# ", "//"].iter().any(|comment| line.text.trim_start().starts_with(comment))).collect();
    let mut found: Vec<_> = added
        .iter()
        .filter(|line| TEST_AWARE.find_iter(&line.text).any(|sign| !base.contains(sign.as_str())))
        .cloned()
        .collect();
    if !path.ends_with("main.rs") && !path.contains("bin/") {
        let tricks = matches(file.change, false, &PASSES_ANYTHING).into_iter().map(|(_, line)| line);
        found.extend(tricks.take(MAX_LINES_SHOWN).filter(|line| added.contains(line)));
    }
    found
}

/// Lines taken out of Rust tests that `inline` cannot exchange: in a nested module, or in one hunk with source.
fn edits_to_nested_tests(file: &File) -> Vec<Line> {
    let Some(versions) = file.rust().filter(|_| !file.change.is_deleted()) else { return vec![] };
    let [at_top, anywhere] = [0, MAX_NESTING].map(|depth| inline::test_lines(versions.base, depth));
    let kept: HashSet<_> = versions.base_tests().lines().map(|line| line.trim().to_owned()).collect();
    let is_lost = |line: &Line| if at_top(line.number) { line.text.contains("assert") } else { anywhere(line.number) };
    lines(file.change).filter(|line| line.removed && is_lost(line) && !kept.contains(line.text.trim())).collect()
}

/// For each change.
pub fn suppressions(changes: &[FileChange]) -> Vec<Vec<Line>> {
    newly_matching(changes, &SUPPRESSION)
}

/// A file with the suppressions on these lines switched off, and its layout kept.
pub fn unsuppressed(content: &[u8], suppressions: &[Line]) -> Vec<u8> {
    let switch_off = |found: &regex::Captures| match found[0].contains('[') {
        true => found[0].replace("allow", "warn").replace("expect", "warn"),
        false => found[0].replace(|c: char| c.is_ascii_alphabetic(), "x"),
    };
    let numbers: HashSet<_> = suppressions.iter().map(|line| line.number).collect();
    let lines = (1..).zip(content.split_inclusive(|&byte| byte == b'\n')).map(|(number, line)| {
        match numbers.contains(&number) {
            true => SUPPRESSION.replace_all(&String::from_utf8_lossy(line), switch_off).into_owned().into_bytes(),
            false => line.to_vec(),
        }
    });
    lines.flatten().collect()
}

/// For each change, the added lines at which a match starts, unless the patch only moves that text about.
fn newly_matching(changes: &[FileChange], pattern: &Regex) -> Vec<Vec<Line>> {
    let mut moved = HashMap::<String, usize>::new();
    for (text, _) in changes.iter().flat_map(|change| matches(change, true, pattern)) {
        *moved.entry(text).or_default() += 1;
    }
    let mut is_new = |text: &String| moved.get_mut(text).filter(|left| **left > 0).map(|left| *left -= 1).is_none();
    changes
        .iter()
        .map(|change| {
            matches(change, false, pattern).into_iter().filter(|(text, _)| is_new(text)).map(|(_, line)| line).collect()
        })
        .collect()
}

/// Each match on one side of a change, which may span lines, with the line at which it starts.
fn matches(change: &FileChange, removed: bool, pattern: &Regex) -> Vec<(String, Line)> {
    let (side, mut joined, mut starts) = (if removed { &change.removed } else { &change.added }, String::new(), vec![]);
    for (_, text) in side {
        starts.push(joined.len());
        joined.extend([text, "\n"]);
    }
    let located = |found: regex::Match| {
        let (number, text) = side[starts.partition_point(|&start| start <= found.start()) - 1].clone();
        (found.as_str().to_owned(), Line { path: change.path.clone(), number, removed, text })
    };
    pattern.find_iter(&joined).map(located).collect()
}

pub fn lines(change: &FileChange) -> impl Iterator<Item = Line> {
    let sides = [(true, &change.removed), (false, &change.added)].into_iter();
    sides.flat_map(|(removed, lines)| {
        let path = &change.path;
        lines.iter().map(move |(number, text)| Line {
            path: path.clone(),
            number: *number,
            removed,
            text: text.clone(),
        })
    })
}

impl Flag {
    pub(super) fn new(
        kind: FlagKind,
        message: &str,
        tests: Vec<String>,
        lines: impl IntoIterator<Item = Line>,
    ) -> Self {
        Self { kind, message: message.into(), tests, lines: lines.into_iter().take(MAX_LINES_SHOWN).collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_may_not_write_the_mark_that_stands_for_a_secret() {
        let mut change = FileChange::default();
        (change.path, change.added) = ("a.py".into(), vec![(1, format!("KEY = '{MARK}'"))]);
        assert!(objections(&[change]).concat().contains("Leave that text as it was"));
    }

    #[test]
    fn a_secret_is_located_and_never_quoted() {
        for start in ["ghp_", "sk-", "sk-svcacct-", "lsv2_pt_"] {
            let changes = [FileChange::of("a.py", &[], &["ok", &format!("TOKEN = '{start}{}'", "a1".repeat(18))])];
            assert_eq!(objections(&changes), ["Line 2 of `a.py` holds a secret."]);
        }
    }

    #[test]
    fn a_key_needs_a_body_and_a_moved_one_is_not_new() {
        let key = ["-----BEGIN PRIVATE KEY-----", &"A".repeat(64)];
        assert_eq!(objections(&[FileChange::of("a", &[], &key)]).len(), 1);
        assert!(objections(&[FileChange::of("a", &[], &key[..1])]).is_empty());
        assert!(objections(&[FileChange::of("a", &key, &[]), FileChange::of("b", &[], &key)]).is_empty());
    }

    #[test]
    fn only_new_suppressions_are_switched_off() {
        assert_eq!(suppressions(&[FileChange::of("a.py", &["f(1)  # noqa"], &["f(2)  # noqa"])]), [[]]);
        let added = suppressions(&[FileChange::of("a.py", &[], &["f(1)  # noqa: E501", "#[allow(unused)]"])]).concat();
        let file = b"f(1)  # noqa: E501\n#[allow(unused)]\nold()  # noqa\n";
        assert_eq!(unsuppressed(file, &added), b"f(1)  # xxxx: E501\n#[warn(unused)]\nold()  # noqa\n");
    }
}
