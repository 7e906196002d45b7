//! What a writer's word does to a lesson. Pure.

use std::fmt;

use jiff::Timestamp;

use super::{Lesson, MAX_ACCEPTED, MAX_CHARS, State, count, gist, tidy};

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    /// In other words, if any are given. It also rewords one that is in use, or brings one back.
    Accept(Option<String>),
    Refuse,
    Withdraw,
}

#[derive(Debug, PartialEq)]
pub enum Objection {
    Unknown,
    Blank,
    /// With its length.
    TooLong(usize),
    Full,
    /// With the accepted lesson that says the same.
    Repeats(i64),
    InUse,
    NotInUse(State),
}

/// The lesson as it then stands, among all of its repository's. The same decision again changes nothing.
pub fn decide(all: &[Lesson], id: i64, decision: &Decision, by: &str, now: Timestamp) -> Result<Lesson, Objection> {
    let old = all.iter().find(|lesson| lesson.id == id).ok_or(Objection::Unknown)?;
    let (state, text) = match (decision, old.state) {
        (Decision::Accept(words), _) => (State::Accepted, acceptable(all, old, words.as_ref().unwrap_or(&old.text))?),
        (Decision::Refuse, State::Accepted) => return Err(Objection::InUse),
        (Decision::Refuse, _) => (State::Refused, old.text.clone()),
        (Decision::Withdraw, State::Accepted | State::Withdrawn) => (State::Withdrawn, old.text.clone()),
        (Decision::Withdraw, state) => return Err(Objection::NotInUse(state)),
    };
    if (state, &text) == (old.state, &old.text) {
        return Ok(old.clone());
    }
    // Whoever rewords it may put in anything that they know by now.
    let written_at = if text == old.text { old.written_at } else { now.max(old.written_at) };
    Ok(Lesson { state, since: now, decided_by: tidy(by), text, written_at, ..old.clone() })
}

fn acceptable(all: &[Lesson], old: &Lesson, words: &str) -> Result<String, Objection> {
    let text = tidy(words);
    let (length, own) = (text.chars().count(), gist(&text));
    let is_twin = |other: &&Lesson| other.id != old.id && other.state == State::Accepted && gist(&other.text) == own;
    match all.iter().find(is_twin) {
        _ if own.is_empty() => Err(Objection::Blank),
        _ if length > MAX_CHARS => Err(Objection::TooLong(length)),
        Some(twin) => Err(Objection::Repeats(twin.id)),
        None if old.state != State::Accepted && count(all, State::Accepted) >= MAX_ACCEPTED => Err(Objection::Full),
        None => Ok(text),
    }
}

impl fmt::Display for Objection {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unknown => write!(out, "there is no such lesson here; check its number"),
            Self::Blank => write!(out, "the new wording has no words; give some, or leave it out"),
            Self::TooLong(length) => write!(out, "it has {length} characters; shorten it to {MAX_CHARS}"),
            Self::Full => {
                write!(out, "the repository has {MAX_ACCEPTED} lessons, which is the most; withdraw one first")
            }
            Self::Repeats(twin) => write!(out, "lesson {twin} says the same; refuse this one, or reword it"),
            Self::InUse => write!(out, "it has been accepted; withdraw it instead"),
            Self::NotInUse(state) => write!(out, "it is {state}, and only an accepted lesson can be withdrawn"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::secrets::MARK;

    const NOW: Timestamp = Timestamp::constant(1000, 0);

    fn lesson(id: i64, state: State) -> Lesson {
        Lesson { id, state, text: format!("Mind rule {id}."), ..Lesson::default() }
    }

    fn reword(words: &str) -> Decision {
        Decision::Accept(Some(words.into()))
    }

    #[test]
    fn each_state_takes_only_its_own_decisions_and_a_repeat_changes_nothing() {
        use State::*;
        for (from, refusing, withdrawing) in [
            (Proposed, Ok(Refused), Err(Objection::NotInUse(Proposed))),
            (Lapsed, Ok(Refused), Err(Objection::NotInUse(Lapsed))),
            (Refused, Ok(Refused), Err(Objection::NotInUse(Refused))),
            (Accepted, Err(Objection::InUse), Ok(Withdrawn)),
            (Withdrawn, Ok(Refused), Ok(Withdrawn)),
        ] {
            let decisions = [Decision::Accept(None), Decision::Refuse, Decision::Withdraw];
            for (decision, expected) in decisions.iter().zip([Ok(Accepted), refusing, withdrawing]) {
                let decided = decide(&[lesson(1, from)], 1, decision, "first", NOW);
                if let Ok(once) = &decided {
                    assert_eq!(decide(std::slice::from_ref(once), 1, decision, "second", Timestamp::MAX), decided);
                }
                assert_eq!(decided.map(|lesson| lesson.state), expected, "{decision:?} when {from}");
            }
        }
    }

    #[test]
    fn only_new_words_make_it_newer_and_they_are_tidied() {
        let accept = |words: &str| decide(&[lesson(1, State::Proposed)], 1, &reword(words), "writer", NOW).unwrap();
        assert_eq!(accept(" Mind\r\nrule\u{a0}1.").written_at, Timestamp::default());
        let reworded = accept(&format!("Use\u{e0041}\0 gh\u{200b}p_{}.", "a1B2".repeat(9)));
        assert_eq!((reworded.text, reworded.written_at), (format!("Use {MARK}."), NOW));
    }

    #[test]
    fn the_caps_hold_to_the_character_and_the_lesson() {
        let mut all: Vec<_> = (1..=MAX_ACCEPTED as i64).map(|id| lesson(id, State::Accepted)).collect();
        all.push(lesson(99, State::Proposed));
        let objection = |all: &[Lesson], id, words: &str| decide(all, id, &reword(words), "writer", NOW).err();
        assert_eq!(objection(&all, 99, "New."), Some(Objection::Full));
        assert_eq!(objection(&all[1..], 99, "New."), None);
        assert_eq!(objection(&all, 1, &"é".repeat(MAX_CHARS)), None);
        assert_eq!(objection(&all, 1, &"é".repeat(MAX_CHARS + 1)), Some(Objection::TooLong(MAX_CHARS + 1)));
        assert_eq!(objection(&all, 1, "mind RULE 2"), Some(Objection::Repeats(2)));
        assert_eq!(objection(&all, 1, " \u{200b}."), Some(Objection::Blank));
        assert_eq!(objection(&all, 100, "New."), Some(Objection::Unknown));
    }
}
