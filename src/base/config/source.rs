//! Reading TOML that a person wrote. An error is one line that names the file, the line and what would be valid.

use std::{ops::Range, sync::LazyLock};

use anyhow::Result;
use regex::Regex;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};

use super::schema;
use crate::base::{Trouble, text};

/// How alike two words must be, from 0 to 1, for one to pass for a slip of the other.
const ALIKE: f64 = 0.8;

const PASTED: [(&[char], &str); 2] = [
    (&['“', '”', '„', '‘', '’'], "it has curly quotes; use straight ones"),
    (&['\u{a0}', '\u{200b}', '\u{202f}', '\u{3000}'], "it has a no-break or other unusual space; type it again"),
];

static UNKNOWN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)^unknown (field|variant) `(.*)`, expected (?:one of )?(`.*`)$").expect("a valid pattern")
});

/// What serde expects, in Rust's words and in a person's.
static TYPES: LazyLock<[(Regex, &str); 7]> = LazyLock::new(|| {
    [
        ("a nonzero u8", "a whole number from 1 to 255"),
        ("u8", "a whole number from 0 to 255"),
        (r"a nonzero u\w+", "a whole number above zero"),
        (r"u(\d+|size)", "a whole number, zero or more"),
        ("f64", "a number such as 2.5"),
        ("a sequence", "a list in square brackets"),
        (r"struct \w+|a map", "a table of keys"),
    ]
    .map(|(name, words)| (Regex::new(&format!("expected (?:{name})$")).expect("a valid pattern"), words))
});

pub struct Source<'a> {
    text: String,
    file: &'a str,
}

impl<'a> Source<'a> {
    pub fn new(text: &str, file: &'a str) -> Self {
        // A command of several lines would otherwise take the carriage returns to the shell.
        Self { text: text.replace("\r\n", "\n").replace('\r', "\n"), file }
    }

    pub fn parse<T: DeserializeOwned + JsonSchema>(&self) -> Result<T> {
        toml::from_str(&self.text).map_err(|error| {
            let cause = match UNKNOWN.captures(error.message().trim()).map(|found| found.extract().1) {
                Some(["field", key, valid]) => unknown("key", key, valid, &schema::tables_with::<T>(key)),
                Some([_, value, valid]) => unknown("value", value, valid, &[]),
                None => self.pasted(error.span()).map_or_else(|| in_plain_words(error.message()), String::from),
            };
            self.at(error.span().map(|span| span.start), &cause).into()
        })
    }

    /// A complaint about the value at a dotted path, in which a number picks from a list.
    pub fn wrong(&self, path: &str, cause: &str) -> Trouble {
        let offset = || {
            let root = DeValue::Table(DeTable::parse(&self.text).ok()?.into_inner());
            let (mut value, mut offset) = (&root, None);
            for key in path.split('.') {
                let Some(inner) = key.parse::<usize>().map_or_else(|_| value.get(key), |place| value.get(place)) else {
                    break;
                };
                (value, offset) = (inner.get_ref(), Some(inner.span().start));
            }
            offset
        };
        self.at(offset(), cause)
    }

    /// What copying from a page or a word processor leaves on a line that is no TOML.
    fn pasted(&self, fault: Option<Range<usize>>) -> Option<&'static str> {
        let (before, _) = self.text.split_at_checked(fault?.start)?;
        let line =
            self.text.lines().nth(before.matches('\n').count()).filter(|_| DeTable::parse(&self.text).is_err())?;
        PASTED.into_iter().find(|(marks, _)| line.contains(*marks)).map(|(_, cure)| cure)
    }

    fn at(&self, offset: Option<usize>, cause: &str) -> Trouble {
        let line = offset.map(|offset| self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1);
        let place = line.map(|line| format!("line {line} of ")).unwrap_or_default();
        Trouble::lasting(format!("correct {place}{}: {cause}", self.file))
    }
}

/// `valid` has each word in backticks. `homes` are the other tables that do have such a key.
fn unknown(what: &str, written: &str, valid: &str, homes: &[String]) -> String {
    let written = text::headline(written, 60);
    let letters = |word: &str| word.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let likeness = |word| (strsim::jaro_winkler(&letters(&written), &letters(word)), word);
    let words = valid.split('`').skip(1).step_by(2).map(likeness);
    let (likeness, nearest) = words.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
    let home = homes.first().map(|table| match &table[..] {
        "" => "at the top, above the first table".into(),
        _ => format!("under {table}"),
    });
    let advice = match (home, likeness >= ALIKE) {
        (Some(home), true) => format!("did you mean `{nearest}`, or does it belong {home}?"),
        (Some(home), false) => format!("it belongs {home}"),
        (None, true) => format!("did you mean `{nearest}`?"),
        (None, false) => format!("the nearest is `{nearest}`, of {valid}"),
    };
    format!("unknown {what} `{written}`; {advice}")
}

fn in_plain_words(message: &str) -> String {
    let message = message.trim().replace('\n', ", ").replace("missing field", "add the key");
    let known = TYPES.iter().find(|(name, _)| name.is_match(&message));
    let plain = known.map_or(message[..].into(), |(name, words)| name.replace(&message, format!("expected {words}")));
    // The middle is a value from the file, of any length.
    text::headline(&text::clip(&plain, 300), usize::MAX)
}

#[cfg(test)]
mod tests {
    use crate::base::config::{AgentFile, RepositoryConfig, Settings, parse};

    #[test]
    fn an_error_names_the_file_the_line_and_what_was_meant() {
        let settings = |text| parse::<Settings>(text, "f").unwrap_err().to_string();
        let agent = |text| parse::<AgentFile>(text, "f").unwrap_err().to_string();
        let repository = |text| RepositoryConfig::parse(text, "f").unwrap_err().to_string();
        for (said, expected) in [
            (repository("test = 'x'\r\nlints = []"), "2 of f: unknown key `lints`; did you mean `lint`?"),
            (settings("\n\nUsd-Per-Day = 1"), "3 of f: unknown key `Usd-Per-Day`; did you mean `usd_per_day`?"),
            (settings("webhookSecret = 'x'"), "1 of f: unknown key `webhookSecret`; did you mean `webhook_secret`?"),
            (
                settings("[sandboxes]\nlabel = 'x'"),
                "2 of f: unknown key `label`; it belongs at the top, above the first",
            ),
            (settings("\rlabel\u{a0}= 'x'"), "2 of f: it has a no-break or other unusual space"),
            (settings("label = “x”"), "1 of f: it has curly quotes"),
            (settings("app_id = '“x”'"), "1 of f: invalid type"),
            (agent("steps = 3"), "1 of f: unknown key `steps`; it belongs under [limits]"),
            (repository("folder = 'web'"), "1 of f: unknown key `folder`; it belongs under [[projects]]"),
            (agent("[limits]\ndollars = 3"), "2 of f: unknown key `dollars`; the nearest is `usd`, of `steps`, `usd`"),
            (agent("[model]\napi = 'Anthropic'"), "2 of f: unknown value `Anthropic`; did you mean `anthropic`?"),
            (agent("\n[model]\napi = 'anthropic'"), "2 of f: add the key `id`"),
            (settings("poll_seconds = 0"), "1 of f: invalid value: integer `0`, expected a whole number above zero"),
            (settings("usd_per_day = '$5'"), "1 of f: invalid type: string \"$5\", expected a number such as 2.5"),
            (repository("[[rubric]]\nname = 'a'\n[[rubric]]\nname = 'b'\npass = 3"), "5 of f: `pass` is 0, 1 or 2"),
            (
                repository("[[projects]]\nfolder = 'core'\n[[projects]]\ndepends_on = ['cor']"),
                "4 of f: no project has the folder `cor`",
            ),
        ] {
            assert!(said.starts_with(&format!("correct line {expected}")), "{said}");
        }
    }
}
