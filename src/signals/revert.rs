//! Finding a revert by the message that git or GitHub's Revert button writes for it.

use std::sync::LazyLock;

use regex::Regex;

use crate::git::CommitMessage;

static REVERTS_COMMIT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^[* ]*This reverts commit ([0-9a-f]{7,64})").expect("a valid pattern"));

pub struct MergedChange<'a> {
    pub repository: &'a str,
    pub pull: i64,
    pub title: &'a str,
    /// The commit that was pushed, and the one that the merge made.
    pub commits: [&'a str; 2],
}

/// The first commit that says it reverts the change, with the line that says so.
pub fn find_revert<'a>(change: &MergedChange, history: &'a [CommitMessage]) -> Option<(&'a str, &'a str)> {
    let MergedChange { repository, pull, title, commits } = change;
    // A squashed revert loses the line that names the commit. The number keeps a namesake from matching.
    let (button, subject) = (format!("Reverts {repository}#{pull}"), format!("Revert \"{title} (#{pull})\""));
    let names_commit = |line: &str| {
        REVERTS_COMMIT.captures(line).is_some_and(|named| commits.iter().any(|own| own.starts_with(&named[1])))
    };
    let says_so = |line: &&str| names_commit(line) || line.trim() == button || line.starts_with(&subject);
    history.iter().find_map(|commit| Some((&commit.commit[..], commit.message.lines().find(says_so)?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_revert(message: &str) -> bool {
        let change =
            MergedChange { repository: "o/r", pull: 2, title: "Fix #1: sums", commits: ["aaaaaaa111", "bbbbbbb222"] };
        find_revert(&change, &[CommitMessage { commit: "c".into(), message: message.into() }]).is_some()
    }

    #[test]
    fn each_usual_wording_counts() {
        assert!(is_revert("Revert \"x\"\n\nThis reverts commit bbbbbbb222, reversing\nchanges made to ccccccc."));
        assert!(is_revert("Undo it\n\nThis reverts commit aaaaaaa (Fix #1: sums, 2027-01-02)."));
        assert!(is_revert("Roll back (#3)\n\nReverts o/r#2"));
        assert!(is_revert("Revert \"Fix #1: sums (#2)\" (#3)"));
    }

    #[test]
    fn a_mention_or_another_changes_revert_does_not() {
        assert!(!is_revert("Do not revert bbbbbbb222"));
        assert!(!is_revert("Reverts o/r#21"));
        assert!(!is_revert("Revert \"Revert \"Fix #1: sums (#2)\"\"\n\nThis reverts commit ddddddd."));
    }
}
