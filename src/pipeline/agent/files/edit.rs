//! Replacing text in files. It works on bytes, so whatever is not replaced stays as it was, in any encoding.

use std::{fs, path::Path};

use serde::{Deserialize, Serialize};

use super::{Reply, excerpt, joined, read_bytes, relative};
use crate::{
    base::{syntax::Outline, text},
    pipeline::verify::Role,
};

/// So many of a missed text's lines are compared with the file's.
const LINES_COMPARED: usize = 8;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    pub path: String,
    /// Empty to add to the file's end.
    #[serde(default)]
    pub old_text: String,
    pub new_text: String,
}

/// Each edit stands or falls alone, so that the model need not write the good ones again.
pub fn apply(edits: &[Edit]) -> Reply {
    let mut before: Vec<(&str, usize)> = vec![];
    for path in edits.iter().map(|edit| relative(&edit.path)) {
        if before.iter().all(|(known, _)| *known != path) {
            before.push((path, syntax_errors(path).1.len()));
        }
    }
    let numbered = (1..).zip(edits).map(|(number, edit)| match edit.apply() {
        Ok(done) => Ok(format!("{number}. {done}")),
        Err(mistake) => Err(format!("{number}. Not made: {mistake}")),
    });
    let results: Vec<_> = numbered.collect();
    // A grammar can lag behind its language, so only what is new is reported, and nothing is refused.
    let warnings = before.into_iter().filter_map(|(path, known)| {
        let (content, errors) = syntax_errors(path);
        let line = *errors.first().filter(|_| errors.len() > known)?;
        let near = excerpt(path, &content, line.saturating_sub(2)..=line + 4);
        Some(Ok(format!("{path} now seems to have a syntax error, at line {line}.\n{near}")))
    });
    joined(results.into_iter().chain(warnings))
}

fn syntax_errors(path: &str) -> (String, Vec<usize>) {
    let content = super::read(path).unwrap_or_default();
    let errors = Outline::of(path, &content).errors;
    (content, errors)
}

impl Edit {
    fn apply(&self) -> Reply {
        let path = relative(&self.path);
        if !path.starts_with('/') && Role::of(path) == Role::Protected {
            return Err(format!("{path} is protected: a patch that changes it is rejected."));
        }
        let is_new = self.old_text.is_empty() && !Path::new(path).exists();
        let content = self.made_on(&if is_new { vec![] } else { read_bytes(path)? })?;
        fs::create_dir_all(Path::new(path).parent().unwrap_or(Path::new("")))
            .and_then(|()| fs::write(path, content))
            .map_err(|error| format!("{path}: {error}"))?;
        let done = match () {
            () if is_new => "Created",
            () if self.old_text.is_empty() => "Added to the end of",
            () => "Edited",
        };
        Ok(format!("{done} {path}."))
    }

    fn made_on(&self, content: &[u8]) -> Result<Vec<u8>, String> {
        // Places that overlap are as ambiguous as any others.
        let find = |text: &str| {
            let finder = memchr::memmem::Finder::new(text);
            let next = |from: usize| Some(from + finder.find(content.get(from..)?)?);
            std::iter::successors(next(0), |last| next(last + 1)).collect::<Vec<_>>()
        };
        let with_crlf = |text: &str| text.replace("\r\n", "\n").replace('\n', "\r\n");
        let old = &self.old_text[..];
        let is_crlf = match old.contains('\n') {
            true => !find(&with_crlf(old)).is_empty(),
            false => find("\r\n").len() * 2 > find("\n").len(),
        };
        let [old, new, end] =
            [old, &self.new_text, "\n"].map(|text| if is_crlf { with_crlf(text) } else { text.into() });
        if old.is_empty() {
            let end = if content.is_empty() || content.ends_with(b"\n") { "" } else { &end };
            return Ok([content, end.as_bytes(), new.as_bytes()].concat());
        }
        match find(&old)[..] {
            [start] => Ok([&content[..start], new.as_bytes(), &content[start + old.len()..]].concat()),
            [] => {
                Err(format!("old_text is not in the file. The nearest is:\n{}", self.nearest(&text::decode(content))))
            }
            ref places => {
                let line = |&start: &usize| memchr::memchr_iter(b'\n', &content[..start]).count() + 1;
                let lines: Vec<_> = places.iter().take(10).map(line).collect();
                Err(format!(
                    "old_text stands in {} places, at lines {lines:?}. Include more of what surrounds it.",
                    places.len()
                ))
            }
        }
    }

    fn nearest(&self, content: &str) -> String {
        let (wanted, lines): (Vec<_>, Vec<_>) = (self.old_text.lines().collect(), content.lines().collect());
        let likeness = |start: usize| -> f64 {
            let pairs = wanted.iter().take(LINES_COMPARED).zip(&lines[start..]);
            pairs.map(|(wanted, line)| strsim::sorensen_dice(wanted, line) * wanted.trim().len() as f64).sum()
        };
        let best = (0..lines.len()).rev().map(|start| (likeness(start), start)).max_by(|a, b| a.0.total_cmp(&b.0));
        let start = best.map_or(0, |(_, start)| start);
        excerpt(relative(&self.path), content, start..=start + wanted.len() + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(content: &[u8], old_text: &str, new_text: &str) -> Result<Vec<u8>, String> {
        Edit { path: "a".into(), old_text: old_text.into(), new_text: new_text.into() }.made_on(content)
    }

    #[test]
    fn an_edit_keeps_every_other_byte_and_the_line_endings_of_its_place() {
        let file = b"\xEF\xBB\xBFcaf\xE9\r\none\r\ntwo\r\nend";
        assert_eq!(edited(file, "one\ntwo", "1\n2\n3").unwrap(), b"\xEF\xBB\xBFcaf\xE9\r\n1\r\n2\r\n3\r\nend");
        assert_eq!(edited(b"a\r\nb\r\n", "\nb", "\nc\nd").unwrap(), b"a\r\nc\r\nd\r\n");
        assert_eq!(edited(b"a\r\nb", "", "c\n").unwrap(), b"a\r\nb\r\nc\r\n");
        assert_eq!(edited(b"a\r\nb\r\nc\r\nd\ne\n", "d\ne", "1\n2").unwrap(), b"a\r\nb\r\nc\r\n1\n2\n");
    }

    #[test]
    fn an_ambiguous_edit_names_its_places() {
        assert!(edited(b"x\ny\nx", "x", "y").unwrap_err().contains("2 places, at lines [1, 3]"));
        assert!(edited(b"}\n}\n}\n", "}\n}\n", "").unwrap_err().contains("2 places"));
    }

    #[test]
    fn a_miss_shows_the_nearest_lines() {
        let mistake =
            edited(b"a\nb\nc\n\tif total > 1:\n\t\tstop()\nd\ne\n", "  if total >= 1:\n    stop()", "").unwrap_err();
        assert!(mistake.ends_with("== a:3-6\nc\n\tif total > 1:\n\t\tstop()\nd\n"), "{mistake}");
    }
}
