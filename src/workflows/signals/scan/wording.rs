//! What commit messages say about a change. Pure.

use std::sync::LazyLock;

use regex::Regex;

use super::text::pattern;
use crate::adapters::git::history::Commit;

/// What git and GitHub's Revert button write, and what people write in their place.
static NAMES_COMMIT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^[*\s]*( this\s(commit\s)? )?( partially\s )?( revert(s|ed|ing)? | back(s|ed)?\sout ):?\s(commit\s|changeset\s)?(?<id>[0-9a-f]{7,64})\b",
    )
});
static NAMES_PULL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^[*\s]*( this\s )?( partially\s )?reverts?:?\s(pr\s)?(?<repository>[\w.-]+/[\w.-]+)?\#(?<number>\d+)\b")
});
static QUOTES: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"^[*\s]*(?<verb>revert|reapply|re-?land):?\s"(?<subject>.+)"(\s\(\#\d+\))*\s*$"#));
static OWN_NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"^Merge\spull\srequest\s\#(\d+) | \(\#(\d+)\)$"));
static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(\#|/pull/)(?<number>\d+)\b | \b(?<id>[0-9a-f]{7,64})\b"));

static REVERT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b( revert(s|ed|ing)? | (back|roll)(s|ed|ing)?\s?(out|back) | undo )\b"));
static FIX: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b( (hot|bug)?fix(es|ed|ing|up)? | bug | regression | crash(es)? | broken? | unbreak | deadlock | incorrect(ly)?
        | wrong(ly)? | oops )\b | (^|:\s)( correct | repair )\b",
    )
});
static CLOSES: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\s*fix(es|ed)?:?\s(\#|https://\S+/issues/)\d+"));
/// Work that is often called a fix, though nothing was wrong with what the code does.
static NO_FAULT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(chore|docs?|style|refactor|feat|perf)\b | ^\w+(\(.*\))?!: | \(deps(-dev)?\) | \b( typos? | spelling | grammar | wording
        | lint(s|er|ers|ing)? | clippy | (go|rust)fmt | reformat | mypy | pyright | flake8 | pre-commit | nits? | merge\sconflicts? | rebase | bump )\b
        | \b( autofix | changelog | docstrings? | fix(es|ed|ing)?\s(the\s)?doc(s|umentation) )\b
        | \b( fmt | formatting | whitespace | style | warnings? )( \s(in|from|issues?|errors?)\b | \W*(\#\d+\))?$ )",
    )
});
static FEATURE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\b( add(s|ed)? | support | implement | allow | introduce | improve | new | remove | rename | update )\b")
});
static FAULT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b( fix(es|ed)? | bug | regress(ion|ed) | broken? | breaks | introduced | caused | missed | forgot | accidentally )\b",
    )
});

/// A line of a message that says what the commit reverts or brings back.
pub struct Claim<'a> {
    pub line: &'a str,
    pub target: Target<'a>,
}

pub enum Target<'a> {
    Commit(&'a str),
    Pull(Option<&'a str>, &'a str),
    Subject(&'a str),
    /// It brings back the commit with this subject.
    Again(&'a str),
}

pub fn claims(message: &str) -> Vec<Claim<'_>> {
    let target = |line| {
        let commit = || Some(Target::Commit(NAMES_COMMIT.captures(line)?.name("id")?.as_str()));
        let pull = || {
            let named = NAMES_PULL.captures(line)?;
            Some(Target::Pull(named.name("repository").map(|name| name.as_str()), named.name("number")?.as_str()))
        };
        let subject = || {
            let quoted = QUOTES.captures(line)?;
            let target = if quoted["verb"].eq_ignore_ascii_case("revert") { Target::Subject } else { Target::Again };
            Some(target(quoted.name("subject")?.as_str()))
        };
        Some(Claim { line: line.trim(), target: commit().or_else(pull).or_else(subject)? })
    };
    message.lines().filter_map(target).collect()
}

/// What a change goes by.
#[derive(Clone, Default)]
pub struct Names {
    /// Commits that stand for all of it.
    pub whole: Vec<String>,
    /// Its commits, if it has several.
    pub parts: Vec<String>,
    pub subjects: Vec<String>,
    pub number: Option<String>,
    pub repository: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Match {
    /// By a subject alone, which another commit may share.
    Perhaps,
    Part,
    Whole,
}

impl Names {
    pub fn of(commit: &Commit) -> Self {
        let number =
            OWN_NUMBER.captures(commit.subject()).and_then(|own| Some(own.get(1).or(own.get(2))?.as_str().into()));
        Self { whole: vec![commit.id.clone()], subjects: vec![commit.subject().into()], number, ..Self::default() }
    }

    pub fn matches(&self, target: &Target) -> Option<Match> {
        let has = |commits: &[String], id: &str| commits.iter().any(|own| own.starts_with(id));
        match *target {
            Target::Commit(id) if has(&self.whole, id) => Some(Match::Whole),
            Target::Commit(id) => has(&self.parts, id).then_some(Match::Part),
            Target::Pull(repository, number) => {
                let is_here =
                    repository.zip(self.repository.as_ref()).is_none_or(|(one, own)| one.eq_ignore_ascii_case(own));
                (is_here && self.number.as_deref() == Some(number)).then_some(Match::Whole)
            }
            Target::Subject(subject) | Target::Again(subject) => {
                let is_numbered = self.number.as_ref().is_some_and(|number| subject.ends_with(&format!("(#{number})")));
                self.subjects.iter().any(|own| own == subject).then_some(if is_numbered {
                    Match::Whole
                } else {
                    Match::Perhaps
                })
            }
        }
    }

    /// The line of a message that blames the change by its number or commit.
    pub fn blamed_in<'a>(&self, message: &'a str) -> Option<&'a str> {
        let is_named = |named: regex::Captures| {
            let pull = named.name("number").map(|number| Target::Pull(None, number.as_str()));
            pull.or(named.name("id").map(|id| Target::Commit(id.as_str())))
                .is_some_and(|target| self.matches(&target).is_some())
        };
        message.lines().find(|line| {
            FAULT.is_match(line) && !NO_FAULT.is_match(line) && REFERENCE.captures_iter(line).any(is_named)
        })
    }
}

/// A commit's subject, or for GitHub's merge commit the pull request's title.
pub fn title(commit: &Commit) -> &str {
    let mut lines = commit.message.lines().filter(|line| !line.trim().is_empty());
    if commit.parents.len() > 1 { lines.nth(1).unwrap_or_default() } else { commit.subject() }
}

pub fn speaks_of_revert(commit: &Commit) -> bool {
    REVERT.is_match(title(commit))
}

/// The line of a message which says that something was wrong with what the code does.
pub fn fault(commit: &Commit) -> Option<&str> {
    let title = Some(title(commit)).filter(|title| !NO_FAULT.is_match(title))?;
    // People write "Fixes #1" of a requested feature too.
    let closing = || commit.message.lines().find(|line| CLOSES.is_match(line)).filter(|_| !FEATURE.is_match(title));
    Some(title).filter(|title| FIX.is_match(title)).or_else(closing)
}
