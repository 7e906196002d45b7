//! Reading `/agent-fix …` in a comment. Pure.

use std::sync::LazyLock;

use regex::Regex;
use strsim::damerau_levenshtein as distance;

use super::fix::Reply;
use crate::{adapters::github::visible, base::text, workflows::lessons::Decision};

const WORDS: [&str; 8] = ["retry", "revise", "stop", "approve", "status", "help", "mine", "lesson"];
const MAX_DECISIONS: usize = 50;
/// Words that people try for a command, and that no spelling would lead to.
const MEANT: [(&str, &str); 7] = [
    ("cancel", "stop"),
    ("abort", "stop"),
    ("halt", "stop"),
    ("lgtm", "approve"),
    ("ok", "approve"),
    ("rerun", "retry"),
    ("restart", "retry"),
];

/// Phones turn a hyphen into a dash.
static ADDRESS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)^/agent[-_‐‑–—]?fix(?:[:,]?\s+|$)").expect("a valid pattern"));

/// Other words need their colon, so that "accept 7 thanks" rewords nothing.
static DECISION: LazyLock<Regex> = LazyLock::new(|| {
    let form = r"(?ix) ^(?:lessons?:?\s+)? (?<verb>accept|refuse|reject|withdraw) \s+ (?:lesson\s+)? \#?(?<id>[0-9]{1,18})
        \s* (?: [.!]? | [:：](?<words>.*) )$";
    Regex::new(form).expect("a valid pattern")
});

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    /// These three carry instructions, which may be empty.
    Start(String),
    Retry(String),
    Revise(String),
    Stop,
    Approve(String),
    Mine,
    /// Decisions, each with its lesson's number. With none, it asks for the list.
    Lessons(Vec<(i64, Decision)>),
    /// It changes nothing, and is only answered.
    Reply(Reply),
}

impl Command {
    /// A command begins a line, outside quotes, code and hidden text. The rest of the comment goes with it.
    pub fn parse(comment: &str) -> Option<Self> {
        // Most comments are not for us, and this runs before a webhook is answered.
        if !comment.as_bytes().windows(6).any(|word| word.eq_ignore_ascii_case(b"/agent")) {
            return None;
        }
        let shown = visible::read(comment);
        let (start, address) =
            shown.line_starts.iter().find_map(|&start| Some((start, ADDRESS.find(&shown.text[start..])?)))?;
        let rest = shown.text[start + address.end()..].trim();
        let (first, after) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
        let bare = |word: &str| word.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase();
        let instructions = |own: &str| format!("{}\n\n{}", shown.text[..start].trim(), own.trim()).trim().to_owned();
        Some(match &bare(first)[..] {
            "retry" => Self::Retry(after.trim().into()),
            "revise" => Self::Revise(instructions(after)),
            "stop" => Self::Stop,
            "approve" => Self::Approve(bare(after.split_whitespace().next().unwrap_or_default())),
            "mine" if after.trim().is_empty() => Self::Mine,
            "lesson" | "lessons" if matches!(&bare(after)[..], "" | "list") => Self::Lessons(vec![]),
            word if matches!(word, "lesson" | "lessons") || decision(rest).is_some() => {
                let commands = shown.line_starts.iter().map(|&start| &shown.text[start..]);
                let commands = commands.filter_map(|line| Some(&line[ADDRESS.find(line)?.end()..]));
                let decisions: Option<Vec<_>> = commands.take(MAX_DECISIONS + 1).map(decision).collect();
                let decisions = decisions.filter(|decisions| decisions.len() <= MAX_DECISIONS);
                decisions.map_or(Self::Reply(Reply::LessonHelp), Self::Lessons)
            }
            "status" => Self::Reply(Reply::Status),
            "help" => Self::Reply(Reply::Help),
            word => match mistyped(word, after).filter(|_| !rest.is_empty()) {
                Some(nearest) => {
                    Self::Reply(Reply::Unknown { word: text::headline(first, 40), nearest: nearest.into() })
                }
                None => Self::Start(instructions(rest)),
            },
        })
    }
}

/// It takes only the first line.
fn decision(words: &str) -> Option<(i64, Decision)> {
    let found = DECISION.captures(words.lines().next()?.trim())?;
    let decision = match &found["verb"].to_lowercase()[..] {
        "accept" => Decision::Accept(found.name("words").map(|words| words.as_str().trim().into())),
        "withdraw" => Decision::Withdraw,
        _ => Decision::Refuse,
    };
    Some((found["id"].parse().ok()?, decision))
}

/// One word alone is no instruction, and must not start a paid run. Of a sentence, only a near miss is a typo.
fn mistyped(word: &str, after: &str) -> Option<&'static str> {
    let word = &text::headline(word, 40);
    let meant = MEANT.iter().find(|(tried, _)| tried == word).map(|(_, command)| *command);
    let nearest = WORDS.into_iter().min_by_key(|command| distance(word, command))?;
    let is_near_miss = distance(word, nearest) <= if nearest == "approve" { 2 } else { usize::from(word.len() > 4) };
    let is_alone = after.trim().is_empty() && word.is_ascii();
    match meant {
        Some("stop") => meant,
        _ if is_alone => meant.or(Some(nearest)),
        _ => (is_near_miss && !["improve", "lessen"].contains(&&word[..])).then_some(nearest),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_are_read_as_people_type_them() {
        for (comment, command) in [
            ("/agent-fix", Command::Start("".into())),
            ("/Agent-Fix  STOP.\r\nThanks", Command::Stop),
            ("/agent–fix\u{a0}Retry", Command::Retry("".into())),
            ("Looks good.\n/agent-fix approve `AB12`", Command::Approve("ab12".into())),
            ("Too long.\n\n /agent-fix revise: use `sum`", Command::Revise("Too long.\n\nuse `sum`".into())),
            ("/agent-fix step through the parser", Command::Start("step through the parser".into())),
            ("/agent-fix improve the message", Command::Start("improve the message".into())),
            ("/agent-fix 修复解析器", Command::Start("修复解析器".into())),
        ] {
            assert_eq!(Command::parse(comment), Some(command), "{comment}");
        }
    }

    #[test]
    fn each_line_decides_on_a_lesson_and_one_that_is_unclear_stops_them_all() {
        let (accept, unclear) = (Decision::Accept(None), Command::Reply(Reply::LessonHelp));
        let three =
            "/agent-fix lesson accept 7: Use `a<T>`.\r\n/agent-fix Lessons REJECT #8.\n\nAnd:\n/agent-fix withdraw 9";
        let reworded = Decision::Accept(Some("Use `a<T>`.".into()));
        for (comment, command) in [
            ("/agent-fix lessons", Command::Lessons(vec![])),
            ("/agent-fix accept lesson 7\nThanks\n> /agent-fix lesson refuse 8", Command::Lessons(vec![(7, accept)])),
            (three, Command::Lessons(vec![(7, reworded), (8, Decision::Refuse), (9, Decision::Withdraw)])),
            ("/agent-fix lesson accept 7 thanks", unclear.clone()),
            ("/agent-fix lesson accept 7\n/agent-fix lesson acept 8", unclear.clone()),
            (&"/agent-fix lesson accept 7\n".repeat(MAX_DECISIONS + 1), unclear),
            ("/agent-fix accept 0 as a duration", Command::Start("accept 0 as a duration".into())),
            ("/agent-fix lessen the noise", Command::Start("lessen the noise".into())),
        ] {
            assert_eq!(Command::parse(comment), Some(command), "{comment}");
        }
    }

    #[test]
    fn a_typo_gets_the_nearest_command_and_starts_nothing() {
        for (typed, nearest) in
            [("sotp", "stop"), ("aprove ab12", "approve"), ("revsie it now", "revise"), ("cancel this", "stop")]
        {
            let word = typed.split(' ').next().unwrap().into();
            let expected = Command::Reply(Reply::Unknown { word, nearest: nearest.into() });
            assert_eq!(Command::parse(&format!("/agent-fix {typed}")), Some(expected));
        }
    }

    #[test]
    fn a_command_that_is_quoted_shown_or_hidden_is_none() {
        let mentions = [
            "> /agent-fix",
            "> Say\n/agent-fix",
            "`/agent-fix`",
            "```\n/agent-fix\n```",
            "    /agent-fix",
            "Try /agent-fix",
        ];
        for comment in
            mentions.into_iter().chain(["<!--\n/agent-fix\n-->", "/agent-fixes", "<pre>\n/agent-fix\n</pre>"])
        {
            assert_eq!(Command::parse(comment), None, "{comment}");
        }
    }
}
