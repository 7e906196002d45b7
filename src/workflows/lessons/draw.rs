//! What a model is asked for lessons, and what is kept of its reply. Pure.

use std::{collections::HashSet, sync::LazyLock};

use anyhow::Result;
use askama::Template;
use regex::Regex;

use super::{Lesson, MAX_CHARS, Origin, State, gist, room, tidy};
use crate::{
    base::{digest, secrets, text},
    pipeline::judge::object_with,
};

const MAX_AT_ONCE: usize = 3;
const MAX_REMARKS: usize = 40;
/// "LGTM" and "Thanks!" are not worth a call.
const SHORTEST_REMARK: usize = 8;
const REMARK_BYTES: usize = 2_000;
const DIFF_BYTES: usize = 8_000;
/// Of those that are neither accepted nor waiting. The reply is still held against all of them.
const MAX_REFUSED_SHOWN: usize = 60;
/// The share of their pairs of letters from which two notes count as one.
const ALIKE: f64 = 0.85;

/// What git and GitHub write into a revert by themselves, and trailers.
static BOILERPLATE: LazyLock<Regex> = LazyLock::new(|| {
    let forms = r#"(?imx) ^Revert\ ".*"(?:\ \(\#\d+\))? | ^Reverts\ [\w./-]*\#\d+ | ^[\w-]+-by:.*
        | This\ reverts\ commit\ [0-9a-f]+ (?:,\s+reversing\s+changes\s+made\s+to\s+[0-9a-f]+)? \.?"#;
    Regex::new(forms).expect("a valid pattern")
});

/// Something that a person said about a change.
#[derive(Clone, Debug, Default)]
pub struct Remark {
    /// As in "review comment".
    pub kind: &'static str,
    pub words: String,
    /// The lines that it is about, if any.
    pub code: String,
}

/// All that one call reads.
pub struct Material {
    title: String,
    patch: String,
    remarks: Vec<Remark>,
}

#[derive(Template)]
#[template(path = "lessons/system.md", escape = "none")]
struct SystemPrompt;

#[derive(Template)]
#[template(path = "lessons/request.md", escape = "none")]
struct RequestPrompt<'a> {
    /// A hash of the material, which therefore cannot close its own tags.
    fence: &'a str,
    of: &'a Material,
    known: &'a [&'a Lesson],
}

/// What a revert's message or description says in its author's own words.
pub fn stated_reason(message: &str) -> String {
    BOILERPLATE.replace_all(message, "").trim().into()
}

impl Remark {
    /// A request that is also a review's text is one remark.
    fn key(&self) -> String {
        digest([&self.words])
    }
}

impl Material {
    /// Nothing when no remark is new. Of too many, the first are taken.
    pub fn new(title: &str, patch: &str, remarks: Vec<Remark>, mut read: HashSet<String>) -> Option<Self> {
        // In this order, since half a secret would not be recognized.
        let safe = |words: &str, bytes| text::clip(&secrets::redact(words.trim()), bytes).into_owned();
        let remarks = remarks.into_iter().map(|Remark { kind, words, code }| Remark {
            kind,
            words: safe(&words, REMARK_BYTES),
            code: safe(&code, REMARK_BYTES),
        });
        let new = remarks.filter(|remark| remark.words.len() >= SHORTEST_REMARK && read.insert(remark.key()));
        let remarks: Vec<_> = new.take(MAX_REMARKS).collect();
        (!remarks.is_empty()).then(|| Self { title: tidy(title), patch: safe(patch, DIFF_BYTES), remarks })
    }

    pub fn keys(&self) -> impl Iterator<Item = String> {
        self.remarks.iter().map(Remark::key)
    }

    /// The system prompt and the request, for a repository with these lessons.
    pub fn prompts(&self, all: &[Lesson]) -> Result<(String, String)> {
        let (mut known, refused): (Vec<_>, Vec<_>) =
            standing(all).partition(|lesson| matches!(lesson.state, State::Accepted | State::Proposed));
        known.extend(refused.into_iter().rev().take(MAX_REFUSED_SHOWN));
        let remarks = self.remarks.iter().flat_map(|remark| [&remark.words, &remark.code]);
        let texts = remarks.chain([&self.title, &self.patch]).chain(known.iter().map(|lesson| &lesson.text));
        let request = RequestPrompt { fence: &digest(texts)[..12], of: self, known: &known };
        Ok((SystemPrompt.render()?, request.render()?))
    }

    /// The reply's notes that are fit and new, each as `origin` with its words. Nothing when it cannot be read.
    pub fn proposals(&self, reply: &str, all: &[Lesson], origin: &Origin) -> Option<Vec<Origin>> {
        let object = object_with("lessons", reply)?;
        let mut known: Vec<_> =
            standing(all).flat_map(|lesson| [gist(&lesson.text), gist(&lesson.origin.proposed)]).collect();
        let proposals = object["lessons"].as_array()?.iter().filter_map(|given| {
            let proposed = tidy(given["note"].as_str()?);
            let own = gist(&proposed);
            // One that was cut to length could say something else.
            let is_fit = !own.is_empty() && proposed.chars().count() <= MAX_CHARS;
            (is_fit && known.iter().all(|other| strsim::sorensen_dice(&own, other) < ALIKE)).then(|| {
                known.push(own);
                let reason = text::headline(&tidy(given["reason"].as_str().unwrap_or_default()), MAX_CHARS);
                Origin { proposed, reason, title: self.title.clone(), batch: digest(self.keys()), ..origin.clone() }
            })
        });
        Some(proposals.take(MAX_AT_ONCE.min(room(all))).collect())
    }
}

/// One that lapsed was never turned down, so it may be proposed again.
fn standing(all: &[Lesson]) -> impl Iterator<Item = &Lesson> {
    all.iter().filter(|lesson| lesson.state != State::Lapsed)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::MAX_WAITING, *};

    fn material(remarks: &[&str], read: HashSet<String>) -> Option<Material> {
        let remarks = remarks.iter().map(|words| Remark { words: words.to_string(), ..Remark::default() });
        Material::new("Title", "", remarks.collect(), read)
    }

    fn kept(notes: &[&str], all: &[Lesson]) -> Vec<String> {
        let reply = json!({ "lessons": notes.iter().map(|note| json!({ "note": note })).collect::<Vec<_>>() });
        let material = material(&["Add a test."], HashSet::new()).unwrap();
        let proposals = material.proposals(&format!("Here:\n```json\n{reply}\n```"), all, &Origin::default());
        proposals.unwrap().into_iter().map(|origin| origin.proposed).collect()
    }

    #[test]
    fn only_a_reverts_own_words_are_its_reason() {
        let usual = "Revert \"Add up (#2)\" (#3)\n\nThis reverts commit ab12, reversing\nchanges made to cd34.\n\n\
            Reverts acme/shop#2\r\n\r\nSigned-off-by: A <a@example.com>";
        assert_eq!(stated_reason(usual), "");
        assert_eq!(
            stated_reason("Revert \"Add up\"\n\nThis reverts commit ab12. It broke billing."),
            "It broke billing."
        );
    }

    #[test]
    fn a_remark_is_read_once_and_too_many_wait_for_the_next_time() {
        assert!(material(&["LGTM", " Thanks! "], HashSet::new()).is_none());
        let many: Vec<_> = (0..=MAX_REMARKS).flat_map(|number| vec![format!("Mind rule {number}."); 2]).collect();
        let (many, mut read) = (Vec::from_iter(many.iter().map(String::as_str)), HashSet::new());
        for expected in [MAX_REMARKS, 1] {
            let material = material(&many, read.clone()).unwrap();
            assert_eq!(material.remarks.len(), expected);
            read.extend(material.keys());
        }
        assert!(material(&many, read).is_none());
    }

    #[test]
    fn what_is_known_too_long_or_too_much_is_not_proposed() {
        let known = |state, text: &str, proposed: &str| {
            let origin = Origin { proposed: proposed.into(), ..Origin::default() };
            Lesson { state, text: text.into(), origin, ..Lesson::default() }
        };
        let all = [
            known(State::Refused, "Add a line to the changelog for each fix.", ""),
            known(State::Accepted, "Use `Decimal`.", "Never keep money in floats."),
            known(State::Lapsed, "Sort the imports.", ""),
        ];
        let long = "word ".repeat(50);
        let old = ["add a line to the CHANGELOG for every fix", "Never keep money in floats!", &long, "…"];
        let new = ["Sort the imports.", "Sort the imports", "Name the units.", "Log nothing.", "A fourth."];
        assert_eq!(kept(&[&old[..], &new].concat(), &all), [new[0], new[2], new[3]]);
        assert_eq!(kept(&new, &vec![known(State::Proposed, "Waits.", ""); MAX_WAITING - 1]), [new[0]]);

        let material = material(&["Add a test."], HashSet::new()).unwrap();
        let read = |reply| material.proposals(reply, &[], &Origin::default());
        assert_eq!([read(r#"{"lessons": []}"#), read(r#"{"lessons": 3}"#), read("None.")], [Some(vec![]), None, None]);
    }
}
