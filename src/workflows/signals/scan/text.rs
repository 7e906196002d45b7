//! What a line or a path is, without knowing its language.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::LazyLock,
};

use regex::Regex;

use crate::pipeline::verify::Role;

pub type Key = u64;

/// Words are ASCII here, which is many times quicker to compile and to match.
pub fn pattern(text: &str) -> Regex {
    let text = text
        .replace(r"\b", r"(?-u:\b)")
        .replace(r"\w", "[[:word:]]")
        .replace(r"\W", "[[:^word:]]")
        .replace(r"\d", "[0-9]");
    Regex::new(&format!("(?xi){text}")).expect("a valid pattern")
}

/// A line says something only if it has some: a blank line or a lone bracket belongs to nobody.
pub fn letters(line: &str) -> usize {
    line.chars().filter(|c| c.is_alphanumeric()).count()
}

/// What is left of some lines once a formatter's choices are gone: spaces, the kind of quotes, semicolons and
/// trailing commas.
pub fn bare(lines: &[impl AsRef<str>]) -> String {
    let mut bare = String::new();
    for c in lines.iter().flat_map(|line| line.as_ref().chars()) {
        if matches!(c, ')' | ']' | '}') && bare.ends_with(',') {
            bare.pop();
        }
        match c {
            '\'' => bare.push('"'),
            ';' | '\u{feff}' => {}
            _ if c.is_whitespace() => {}
            _ => bare.push(c),
        }
    }
    bare.truncate(bare.trim_end_matches(',').len());
    bare
}

/// Equal for lines that differ only in their formatting.
pub fn key(line: &str) -> Key {
    hash((true, bare(&[line])))
}

pub fn exact_key(line: &str) -> Key {
    hash((false, line))
}

fn hash(value: impl Hash) -> Key {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

static ASIDE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"^\s*( // | /\* | \*(\s|/|$) | \#(\s|$) | --\s | <!-- | (pub\s)?use\s | import\s | from\s\S+\simport\s | "[\w./-]+"\s*$ )"#,
    )
});

/// Not a comment, and not an import.
pub fn does_something(line: &str) -> bool {
    letters(line) > 0 && !ASIDE.is_match(line)
}

static VERSION: LazyLock<Regex> = LazyLock::new(|| pattern(r"\d+\.\d+\.\d+(-[\w.]+)?"));

/// Whether two runs of lines differ in version numbers alone.
pub fn is_upgrade(old: &[String], new: &[String]) -> bool {
    old.iter().map(|line| VERSION.replace_all(line, "")).eq(new.iter().map(|line| VERSION.replace_all(line, "")))
}

/// From what matters least about a change to what matters most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    /// Release notes and lock files, which tools rewrite as a matter of course.
    #[default]
    Record,
    Prose,
    Test,
    Code,
}

static RECORD: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(^|/)( change(s|log) | news | history | release[-_]?notes | authors | contributors )(\.(md|rst|txt))?$
        | (^|/)( change(s|log)(\.d)? | news(fragments)? | \.changeset | release[-_]?notes )/
            .*\.( md | rst | txt | ya?ml | bugfix | feature | doc | removal | misc | trivial )$
        | ( \.lock | -lock\.(json|yaml) | (^|/)go\.sum )$",
    )
});
static PROSE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\.(mdx?|rst|adoc)$ | (^|/)docs?/"));

impl Purpose {
    pub fn of(path: &[u8]) -> Self {
        match &String::from_utf8_lossy(path) {
            path if RECORD.is_match(path) => Self::Record,
            path if PROSE.is_match(path) => Self::Prose,
            path if Role::of(path) == Role::Test => Self::Test,
            _ => Self::Code,
        }
    }
}
