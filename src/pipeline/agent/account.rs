//! The agent's last message, taken apart.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::Regex;

static LABEL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)^[*#\s-]*(?:title|reply\s+([0-9]{1,4}))\**:\**\s*").expect("a valid pattern"));

#[derive(Debug, Default, PartialEq)]
pub struct Account {
    pub title: Option<String>,
    pub explanation: String,
    /// To review threads, by the numbers that they were given.
    pub replies: BTreeMap<usize, String>,
}

impl Account {
    /// A title is one line. A reply runs to the end of its paragraph.
    pub fn read(message: &str) -> Self {
        let (mut account, mut thread) = (Self::default(), None);
        for mut line in message.lines() {
            if let Some(label) = LABEL.captures(line) {
                (thread, line) =
                    (label.get(1).and_then(|number| number.as_str().parse().ok()), &line[label[0].len()..]);
                if thread.is_none() {
                    account.title = Some(line.trim().to_owned()).filter(|title| !title.is_empty());
                    continue;
                }
            } else if line.trim().is_empty() {
                thread = None;
            }
            let text = thread.map_or(&mut account.explanation, |thread| account.replies.entry(thread).or_default());
            text.extend([line, "\n"]);
        }
        Self { explanation: account.explanation.trim().into(), ..account }
    }

    /// Whether it gives the reason for changing what tests expect, which the agent then need not be asked for.
    pub fn explains_changed_tests(&self) -> bool {
        let plain = self.explanation.to_lowercase().replace('*', "");
        let mut reasons =
            plain.lines().filter_map(|line| line.trim_start_matches(['-', ' ']).strip_prefix("changed tests:"));
        reasons.any(|reason| reason.split_whitespace().count() > 2)
    }

    /// All that it says of the patch, which the judge checks against the diff.
    pub fn claims(self) -> String {
        Vec::from_iter(self.title.into_iter().chain([self.explanation])).join("\n\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_and_replies_are_kept_out_of_the_explanation() {
        let account = Account::read(
            "**Title:** Add the units\nThe total was replaced.\n\n- Reply 2: Renamed,\nas asked.\n\nDone.",
        );
        assert_eq!(account.title.unwrap(), "Add the units");
        assert_eq!(account.explanation, "The total was replaced.\n\n\nDone.");
        assert_eq!(account.replies, [(2, "Renamed,\nas asked.\n".into())].into());
    }
}
