//! What a task's texts say of it: how hard it is, whether it is fair, and which names a refactoring is about.

use std::{collections::BTreeSet, sync::LazyLock};

use anyhow::Result;
use regex::Regex;

use super::Difficulty;
use crate::{
    adapters::git::{FileChange, Patch, Repo},
    pipeline::verify::{Role, is_prose},
};

const MAX_NAMES: usize = 500;
/// A shorter line could be in a statement by chance.
const QUOTED_LENGTH: usize = 10;

static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?-u)\b[A-Za-z_]\w{2,}").expect("a valid pattern"));
/// A word in backticks or before brackets, or one that prose would not have.
static CODE_WORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"`[^`\n]+`|\w+\(\)|\w*(_|[a-z][A-Z])\w*").expect("a valid pattern"));
static DECLARED: LazyLock<Regex> = LazyLock::new(|| {
    let declared = r"\b(?:let|mut|const|var|def|fn|func|function|class|for|as) \w+|^\s*\w+(?:, \w+)* :?= ";
    Regex::new(declared).expect("a valid pattern")
});

fn words(text: &str) -> impl Iterator<Item = &str> {
    WORD.find_iter(text).map(|word| word.as_str())
}

fn is_code(path: &str) -> bool {
    Role::of(path) == Role::Source && !is_prose(path)
}

fn code(lines: &[(usize, String)]) -> impl Iterator<Item = &str> {
    lines.iter().map(|(_, line)| line.trim()).filter(|line| !crate::base::syntax::is_remark(line))
}

fn code_changes(patch: &Patch) -> impl Iterator<Item = &FileChange> {
    patch.changes.iter().filter(|change| is_code(&change.path))
}

/// The lines of source that a patch adds, and those that it removes. A line that is short, or only moves, is in neither.
pub fn telling_lines(patch: &Patch, min_length: usize) -> [BTreeSet<&str>; 2] {
    let side = |pick: fn(&FileChange) -> &[(usize, String)]| -> BTreeSet<_> {
        code_changes(patch).flat_map(|change| code(pick(change))).filter(|line| line.len() >= min_length).collect()
    };
    let (added, removed) = (side(|change| &change.added), side(|change| &change.removed));
    [&added - &removed, &removed - &added]
}

pub fn difficulty(fix: &Patch) -> Difficulty {
    let lines: usize = code_changes(fix).map(|change| code(&change.added).chain(code(&change.removed)).count()).sum();
    match (code_changes(fix).count(), lines) {
        (..=1, ..=10) => Difficulty::Easy,
        (..=3, ..=60) => Difficulty::Medium,
        _ => Difficulty::Hard,
    }
}

/// Whether the statement quotes three of the fix's new lines, or half of them.
pub fn gives_away(statement: &str, fix: &Patch) -> bool {
    let dense = |text: &str| text.replace(char::is_whitespace, "");
    let ([added, _], statement) = (telling_lines(fix, QUOTED_LENGTH), dense(statement));
    let is_import = |line: &str| ["import ", "from ", "use "].iter().any(|start| line.starts_with(start));
    let quoted = added.iter().filter(|line| !is_import(line) && statement.contains(&dense(line))).count();
    quoted >= added.len().div_ceil(2).clamp(1, 3)
}

/// Words that the fix brings into the repository and the tests use, but that the statement lacks.
pub async fn unstated_names(repo: &Repo, statement: &str, fix: &Patch, tests: &Patch) -> Result<Vec<String>> {
    let test_lines = || tests.changes.iter().flat_map(|change| code(&change.added));
    let own = test_lines().flat_map(|line| DECLARED.find_iter(line)).flat_map(|found| words(found.as_str()));
    let known: BTreeSet<_> = own.chain(words(statement)).collect();
    let used: BTreeSet<_> = test_lines().flat_map(words).collect();
    // Manifests count too: tests can need a package that only the reference installs.
    let brought = fix.changes.iter().filter(|change| !is_prose(&change.path));
    let brought: BTreeSet<_> = brought.flat_map(|change| code(&change.added)).flat_map(words).collect();
    let names: Vec<_> = (&(&brought & &used) - &known).into_iter().take(MAX_NAMES).collect();
    let old: BTreeSet<_> = repo.find_words(&fix.base, &names).await?.into_iter().map(|(_, word)| word).collect();
    Ok(names.into_iter().filter(|name| !old.contains(*name)).map(String::from).collect())
}

/// Those of `names` that a commit's source holds.
pub async fn in_source(repo: &Repo, commit: &str, names: &[&str]) -> Result<BTreeSet<String>> {
    let found = repo.find_words(commit, names).await?;
    Ok(found.into_iter().filter(|(path, _)| is_code(path)).map(|(_, name)| name).collect())
}

/// The statement's names that the fix takes out of the source, and those that it brings in.
pub async fn renamed(repo: &Repo, statement: &str, fix: &Patch) -> Result<[Vec<String>; 2]> {
    let names: BTreeSet<_> = CODE_WORD.find_iter(statement).flat_map(|found| words(found.as_str())).collect();
    let names: Vec<_> = names.into_iter().take(MAX_NAMES).collect();
    let (before, after) = tokio::try_join!(in_source(repo, &fix.base, &names), in_source(repo, &fix.commit, &names))?;
    Ok([&before - &after, &after - &before].map(Vec::from_iter))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_gives_the_fix_away_by_its_new_lines_only() {
        let change = FileChange::of("a.py", &["total = int(amount) * unit"], &["total += int(amount) * unit"]);
        let fix = Patch { base: String::new(), commit: String::new(), changes: vec![change] };
        assert!(gives_away("It should be `total += int(amount)*unit`.", &fix));
        assert!(!gives_away("Traceback:\n  total = int(amount) * unit", &fix));
        assert_eq!(difficulty(&fix), Difficulty::Easy);
    }
}
