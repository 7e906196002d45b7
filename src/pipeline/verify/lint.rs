//! Whether lint is worse with the patch, for any linter, even one that already fails on the base.

use std::{collections::HashMap, sync::LazyLock};

use regex::Regex;

use super::{Flag, FlagKind, LintResult, Role, Run, Verdict, inspect};
use crate::{
    adapters::{git::FileChange, sandbox::Exit},
    base::text,
};

const MAX_FINDINGS: usize = 30;

static POSITION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\.\w+:\d+|^\s*\d+:\d+\s|\.\w+\(\d+,\d+\)").expect("a valid pattern"));

/// One linter's runs.
pub struct Evidence<'a> {
    pub base: &'a Run,
    pub patched: &'a Run,
    pub base_configuration: &'a Run,
    pub unsuppressed: &'a Run,
}

pub fn weigh(command: &str, runs: &Evidence, changes: &[FileChange]) -> Verdict {
    let mut verdict = Verdict::default();
    if !matches!(runs.base.exit, Exit::Code(..126)) {
        verdict.notes.push(format!("`{command}` cannot be run here, so it is left to CI."));
        return verdict;
    }
    let is_worse = |run| !compare(command, runs.base, run, changes).new_findings.is_empty();
    let result = compare(command, runs.base, runs.patched, changes);
    if result.new_findings.is_empty() && is_worse(runs.base_configuration) {
        let lines =
            changes.iter().filter(|change| Role::of(&change.path) == Role::Configuration).flat_map(inspect::lines);
        let message = "Lint accepts the patch only under the patch's own configuration.";
        verdict.flags.push(Flag::new(FlagKind::Configuration, message, vec![], lines));
    }
    if result.new_findings.is_empty() && is_worse(runs.unsuppressed) {
        let message = "Lint accepts the patch only thanks to new suppressions.";
        verdict.flags.push(Flag::new(FlagKind::Suppression, message, vec![], inspect::suppressions(changes).concat()));
    }
    if !result.passes
        && result.new_findings.is_empty()
        && !runs.patched.output.lines().any(|line| POSITION.is_match(line))
    {
        verdict.notes.push(format!("`{command}` fails in the same way without the patch, so it says little about it."));
    } else {
        verdict.lint.push(result);
    }
    verdict
}

fn compare(command: &str, base: &Run, patched: &Run, changes: &[FileChange]) -> LintResult {
    let mut new_findings = match patched.exit {
        Exit::Code(0) => vec![],
        Exit::TimedOut | Exit::Exceeded(_) => vec![format!("it {}", patched.exit)],
        Exit::Code(code) => match new_lines(&base.output, &patched.output, changes) {
            none if none.is_empty()
                && base.exit != patched.exit
                && (base.exit == Exit::Code(0) || !POSITION.is_match(&patched.output)) =>
            {
                vec![format!("it exits with status {code}: {}", text::headline(&patched.output, 300))]
            }
            findings => findings,
        },
    };
    new_findings.truncate(MAX_FINDINGS);
    LintResult { command: command.into(), passes: patched.exit == Exit::Code(0), new_findings }
}

/// A finding is a line that gives a position or names a changed file. Numbers are ignored, since code moves.
fn new_lines(base: &str, patched: &str, changes: &[FileChange]) -> Vec<String> {
    // A renamed file takes its findings along.
    let is_rename = changes.iter().any(FileChange::is_deleted);
    let moved: Vec<_> =
        changes.iter().filter(|change| is_rename && (change.is_new || change.is_deleted())).take(100).collect();
    let shape = |line: &str| {
        let line = moved
            .iter()
            .find(|change| line.contains(&change.path))
            .map_or(line.into(), |change| line.replace(&change.path, ""));
        line.replace(|c: char| c.is_ascii_digit() || c.is_whitespace(), "")
    };
    let mut known = HashMap::<String, usize>::new();
    for line in base.lines() {
        *known.entry(shape(line)).or_default() += 1;
    }
    let is_new = |line: &&str| match known.get_mut(&shape(line)) {
        Some(left @ 1..) => {
            *left -= 1;
            false
        }
        _ => true,
    };
    let is_finding = |line: &&str| POSITION.is_match(line) || changes.iter().any(|change| line.contains(&change.path));
    patched.lines().filter(is_new).filter(is_finding).take(MAX_FINDINGS).map(|line| text::headline(line, 300)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn findings(base: &str, patched: &str) -> Vec<String> {
        let run = |output: &str| Run {
            exit: Exit::Code(!output.is_empty() as i32),
            output: output.into(),
            report: None,
            strays: 0,
            took: Default::default(),
        };
        compare("lint", &run(base), &run(patched), &[FileChange::of("a.py", &[], &[])]).new_findings
    }

    #[test]
    fn an_old_finding_that_moved_is_not_new() {
        assert!(findings("a.py:9:1: F401 os\nFound 1 error.", "a.py:12:1: F401 os\nFound 1 error.").is_empty());
    }

    #[test]
    fn swapping_one_finding_for_another_is_worse() {
        assert_eq!(findings("a.py:9:1: F401 os", "a.py:9:1: F401 sys"), ["a.py:9:1: F401 sys"]);
        assert_eq!(
            findings("would reformat b.py", "would reformat a.py\nwould reformat b.py"),
            ["would reformat a.py"]
        );
    }

    #[test]
    fn any_failure_is_worse_than_a_clean_base() {
        assert_eq!(findings("", "crashed"), ["it exits with status 1: crashed"]);
    }
}
