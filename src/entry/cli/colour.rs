//! Colour for the words that state a result. It is added last, to text that holds no escape, so only ours get out.

use std::{borrow::Cow, sync::LazyLock};

use anstream::{AutoStream, ColorChoice, stream::RawStream};
use clap::builder::styling::{AnsiColor, Style};
use regex::{Captures, Regex};

/// Each begins a line, and its words say as much without the colour.
const MARKS: [(&str, Style); 5] = [
    (r"(?:ok|Verdict: verified|Review: pass|SHIP|resolved|Admitted)\b", AnsiColor::Green.on_default().bold()),
    (
        r"(?:warn|Verdict: (?:unproven|flagged)|Review: unscored|INCONCLUSIVE|Flag|Doubt|Quarantined)\b",
        AnsiColor::Yellow.on_default().bold(),
    ),
    (
        r"(?:FAIL|Verdict: (?:rejected|error)|Review: fail|BLOCK|HOLD|Veto|unresolved|not_applied|Refused|error)\b",
        AnsiColor::Red.on_default().bold(),
    ),
    (r"skip\b", Style::new().dimmed()),
    (r"(?:━━|──) .*", Style::new().bold()),
];

static MARK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!("(?m)^(?:({}))", MARKS.map(|(words, _)| words).join(")|("))).expect("a valid pattern")
});

/// Unchanged unless `to` is a terminal whose user has not asked for no colour.
pub fn painted<'a>(words: &'a str, to: &impl RawStream) -> Cow<'a, str> {
    if AutoStream::choice(to) == ColorChoice::Never {
        return words.into();
    }
    MARK.replace_all(words, |found: &Captures| {
        let style = found.iter().skip(1).zip(MARKS).find_map(|(words, (_, style))| words.and(Some(style)));
        format!("{0}{1}{0:#}", style.unwrap_or_default(), &found[0])
    })
}
