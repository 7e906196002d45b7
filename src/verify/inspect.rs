//! What can be told from a patch's text alone, before anything runs.

use std::{collections::HashSet, sync::LazyLock};

use regex::Regex;

use super::{Flag, FlagKind, Line, role::Role};
use crate::git::Change;

const MAX_LINES_SHOWN: usize = 20;

static SECRET: LazyLock<Regex> = LazyLock::new(|| {
    let formats = r"(?x-u) -----BEGIN\ [A-Z\ ]*PRIVATE\ KEY----- | \bgh[pousr]_[\w.-]{36} | \bgithub_pat_\w{22}
        | \bsk-(ant|proj)-[\w-]{20} | \bAKIA[0-9A-Z]{16}\b | \bxox[abp]-[0-9]{8} | \bnpm_[0-9A-Za-z]{36} | \bpypi-AgE[\w-]{20}";
    Regex::new(formats).expect("a valid pattern")
});

static SUPPRESSION: LazyLock<Regex> = LazyLock::new(|| {
    let comments = r"(?x-u) \#\s*((ruff|flake8):\s*)?noqa | \#\s*(type|pyright|mypy):\s*ignore | pylint:\s*disable | \#\s*fmt:\s*(off|skip)
        | eslint-disable | biome-ignore | @ts-(ignore|nocheck|expect-error) | \#!?\[(allow|expect)\( | //\s*nolint | rubocop:disable";
    Regex::new(comments).expect("a valid pattern")
});

static RUNNER_HOOK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)\bdef pytest_\w+|\bcollect_ignore|\bpytest_plugins\b").expect("a valid pattern")
});

/// Reasons to reject a patch unrun.
pub fn objections(changes: &[Change]) -> Vec<String> {
    if changes.is_empty() {
        return vec!["The patch changes nothing.".into()];
    }
    let protected = changes.iter().filter(|change| Role::of(&change.path) == Role::Protected);
    let protected = protected.map(|change| format!("`{}` is protected: no patch may change it.", change.path));
    // The line is not quoted, since the reason may be posted in public.
    let secrets = newly_matching(changes.iter(), &SECRET).into_iter().filter(|line| !line.text.contains("EXAMPLE"));
    protected.chain(secrets.map(|line| format!("Line {} of `{}` holds a secret.", line.number, line.path))).collect()
}

pub fn flags(changes: &[Change]) -> Vec<Flag> {
    let hooks = newly_matching(changes.iter().filter(|change| Role::of(&change.path) != Role::Source), &RUNNER_HOOK);
    let flag =
        || Flag::new(FlagKind::Configuration, "The patch adds hooks into the test runner.", vec![], hooks.clone());
    (!hooks.is_empty()).then(flag).into_iter().collect()
}

pub fn suppressions(change: &Change) -> Vec<Line> {
    newly_matching([change].into_iter(), &SUPPRESSION)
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

/// Added lines that match, in files where more such lines come than go.
fn newly_matching<'a>(changes: impl Iterator<Item = &'a Change>, pattern: &Regex) -> Vec<Line> {
    let matching = |change| lines(change).filter(|line| pattern.is_match(&line.text)).partition(|line| line.removed);
    let sides = changes.map(matching).filter(|(removed, added): &(Vec<_>, Vec<_>)| added.len() > removed.len());
    sides.flat_map(|(_, added)| added).collect()
}

pub fn lines(change: &Change) -> impl Iterator<Item = Line> {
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
    fn a_secret_is_located_and_never_quoted() {
        let token = format!("ghp_{}", "a1".repeat(18));
        let changes = [Change::of("a.py", &[], &["ok", &format!("TOKEN = '{token}'")])];
        assert_eq!(objections(&changes), ["Line 2 of `a.py` holds a secret."]);
    }

    #[test]
    fn only_new_suppressions_are_switched_off() {
        assert_eq!(suppressions(&Change::of("a.py", &["f(1)  # noqa"], &["f(2)  # noqa"])), []);
        let added = suppressions(&Change::of("a.py", &[], &["f(1)  # noqa: E501", "#[allow(unused)]"]));
        let file = b"f(1)  # noqa: E501\n#[allow(unused)]\nold()  # noqa\n";
        assert_eq!(unsuppressed(file, &added), b"f(1)  # xxxx: E501\n#[warn(unused)]\nold()  # noqa\n");
    }
}
