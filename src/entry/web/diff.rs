//! A patch as lines to show, with each hunk's proof in its place. Pure.
//!
//! People approve what they read here, so no line is dropped unless the file's heading says the same.

use askama::{Template, filters::HtmlSafe};
use schemars::JsonSchema;
use serde::Serialize;

use super::show::Badged;
use crate::{
    base::text,
    pipeline::verify::{Demand, HunkProof},
};

const MOST_LINES: usize = 4000;

#[derive(Default, Serialize, JsonSchema, Template)]
#[template(path = "web/diff.html")]
pub struct Diff {
    files: Vec<File>,
    /// Past the most that a page shows.
    lines_left_out: usize,
    has_binary: bool,
}

#[derive(Default, Serialize, JsonSchema)]
struct File {
    path: String,
    lines: Vec<DiffLine>,
}

#[derive(Serialize, JsonSchema)]
struct DiffLine {
    kind: Kind,
    /// In the patched file, or in the base's for a removed line.
    number: Option<usize>,
    text: String,
    /// Of the change that begins here.
    proof: Option<Demand>,
}

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "DiffLineKind")]
enum Kind {
    Added,
    Removed,
    Context,
    Note,
}

impl Kind {
    /// Its class and its sign.
    fn look(self) -> (&'static str, &'static str) {
        match self {
            Self::Added => ("added", "+"),
            Self::Removed => ("removed", "−"),
            Self::Context => ("", ""),
            Self::Note => ("note", ""),
        }
    }
}

/// The lines of a hunk that are still to come, on one side.
type Side = std::ops::Range<usize>;

impl HtmlSafe for Diff {}

impl Diff {
    pub fn new(patch: &str, proofs: &[HunkProof]) -> Self {
        let (mut diff, [mut old, mut new]) = (Self::default(), [0..0, 0..0]);
        let (mut lines, mut is_in_binary) = (patch.lines(), false);
        for line in lines.by_ref().take(MOST_LINES) {
            let (is_in_hunk, place) = (!old.is_empty() || !new.is_empty(), new.start);
            let (kind, number, shown) = match line.split_at_checked(1) {
                Some(("+", rest)) if is_in_hunk => (Kind::Added, new.next(), rest),
                Some(("-", rest)) if is_in_hunk => (Kind::Removed, old.next(), rest),
                Some((" ", rest)) if is_in_hunk => (Kind::Context, old.next().and(new.next()), rest),
                _ => (Kind::Note, None, line),
            };
            if let Some(paths) = line.strip_prefix("diff --git ") {
                diff.files.push(File { path: text::with_invisible_shown(path(paths)).into(), lines: vec![] });
                (old, new, is_in_binary) = (0..0, 0..0, false);
                continue;
            }
            if diff.files.is_empty() {
                diff.files.push(File::default());
            }
            let Some(file) = diff.files.last_mut().filter(|_| !is_in_binary) else { continue };
            if kind == Kind::Note && file.repeats(line) {
                continue;
            }
            is_in_binary = line == "GIT binary patch";
            diff.has_binary |= is_in_binary;
            [old, new] = sides(line).unwrap_or([old, new]);
            let is_change = |kind| matches!(kind, Kind::Added | Kind::Removed);
            let begins_change = is_change(kind) && file.lines.last().is_none_or(|last| !is_change(last.kind));
            let proof = proofs.iter().find(|proof| begins_change && proof.line == place && proof.path == file.path);
            let text = text::with_invisible_shown(shown).into();
            file.lines.push(DiffLine { kind, number, text, proof: proof.map(|proof| proof.demand) });
        }
        Self { lines_left_out: lines.count(), ..diff }
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// Whether all of the patch can be read here.
    pub fn is_whole(&self) -> bool {
        self.lines_left_out == 0 && !self.has_binary
    }
}

impl File {
    fn repeats(&self, line: &str) -> bool {
        let named = line.strip_prefix("--- a/").or(line.strip_prefix("+++ b/"));
        named.is_some_and(|path| path.trim_end_matches('\t') == self.path) || line.starts_with("index ")
    }

    fn count(&self, kind: Kind) -> usize {
        self.lines.iter().filter(|line| line.kind == kind).count()
    }
}

/// `a/x b/x` is `x`. Anything else stays as it is.
fn path(both: &str) -> &str {
    let halves = both.split_at_checked(both.len() / 2);
    let same = halves.and_then(|(old, new)| old.strip_prefix("a/").filter(|old| new.strip_prefix(" b/") == Some(old)));
    same.unwrap_or(both)
}

/// From `@@ -3,2 +3 @@`.
fn sides(header: &str) -> Option<[Side; 2]> {
    let side = |range: &str| {
        let (start, count) = range.split_once(',').unwrap_or((range, "1"));
        let (start, count): (usize, usize) = (start.parse().ok()?, count.parse().ok()?);
        let start = start.checked_add(usize::from(count == 0))?;
        Some(start..start.checked_add(count)?)
    };
    let (old, new) = header.strip_prefix("@@ -")?.split_once(" @@")?.0.split_once(" +")?;
    Some([side(old)?, side(new)?])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(patch: &str, proofs: &[HunkProof]) -> Vec<(Option<usize>, String, Option<Demand>)> {
        let lines = Diff::new(patch, proofs).files.into_iter().flat_map(|file| file.lines);
        lines.map(|line| (line.number, line.text, line.proof)).collect()
    }

    #[test]
    fn a_proof_stands_where_its_change_begins_and_content_is_never_taken_for_a_heading() {
        let patch = "diff --git a/a b b/a b\nindex 1..2\n--- a/a b\t\n+++ b/a b\t\n@@ -4,2 +4,2 @@\n x\n--- a/a b\n+y\u{202e}\n";
        let proof = HunkProof { path: "a b".into(), line: 5, demand: Demand::Tested };
        let expected = [
            (None, "@@ -4,2 +4,2 @@", None),
            (Some(4), "x", None),
            (Some(5), "-- a/a b", Some(Demand::Tested)),
            (Some(5), "y⟦U+202E⟧", None),
        ];
        assert_eq!(lines(patch, &[proof]), expected.map(|(number, text, proof)| (number, text.into(), proof)));
    }

    #[test]
    fn a_heading_that_names_another_file_or_a_mode_is_shown() {
        let shown = lines("diff --git a/a b/a\nnew mode 100755\n--- a/a\n+++ b/other\n", &[]);
        assert_eq!(Vec::from_iter(shown.iter().map(|line| &line.1[..])), ["new mode 100755", "+++ b/other"]);
    }

    #[test]
    fn a_binary_or_very_long_patch_is_not_whole() {
        assert!(Diff::new("diff --git a/a b/a\n", &[]).is_whole());
        assert!(!Diff::new("diff --git a/a b/a\nGIT binary patch\nliteral 1\n", &[]).is_whole());
        assert!(!Diff::new(&"x\n".repeat(MOST_LINES + 1), &[]).is_whole());
    }
}
