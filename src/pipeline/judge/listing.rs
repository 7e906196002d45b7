//! A diff as the judge reads it: with every line numbered, and in parts that each fit one request.

use std::collections::HashMap;

use super::Place;
use crate::base::text;

#[derive(Default)]
pub struct Part {
    pub text: String,
    /// For each file, the numbers shown and whether that line changed. A removed line's is negative.
    lines: HashMap<String, HashMap<i64, bool>>,
}

impl Part {
    /// Nothing when this part shows no such line.
    pub fn place(&self, path: &str, line: i64) -> Option<Place> {
        let lines = self.lines.get(path)?;
        let is_changed = if lines.is_empty() && line == 0 { false } else { *lines.get(&line)? };
        Some(Place { path: path.into(), line: line.unsigned_abs(), is_removed: line < 0, is_changed })
    }
}

/// `paths` names the files of `diff`, in order.
pub fn parts(diff: &str, paths: &[String], limit: usize) -> Vec<Part> {
    let mut parts: Vec<Part> = vec![];
    for (section, path) in format!("\n{diff}").split("\ndiff --git ").skip(1).zip(paths) {
        let (heading, mut is_open) = (format!("File: {}\n", text::with_invisible_shown(path)), false);
        for (line, number) in numbered(section) {
            for piece in text::pieces(&line, limit / 2) {
                if parts.last().is_none_or(|part| part.text.len() + heading.len() + piece.len() > limit) {
                    parts.push(Part::default());
                    is_open = false;
                }
                let part = parts.last_mut().expect("there is one by now");
                if !std::mem::replace(&mut is_open, true) {
                    part.text += &heading;
                }
                part.text += piece;
                part.lines.entry(path.clone()).or_default().extend(number);
            }
        }
    }
    parts
}

/// The lines of one file's diff, each with its number and whether it changed.
fn numbered(section: &str) -> impl Iterator<Item = (String, Option<(i64, bool)>)> {
    let mut next = None;
    section.lines().skip(1).filter_map(move |line| {
        let line = text::with_invisible_shown(line);
        if let Some((ranges, enclosing)) = line.strip_prefix("@@ -").and_then(|rest| rest.split_once(" @@")) {
            let start = |range: &str| range.split(',').next()?.parse::<i64>().ok();
            next = ranges.split_once(" +").and_then(|(old, new)| start(old).zip(start(new)));
            return Some((format!("…{enclosing}\n"), None));
        }
        let Some((old, new)) = next else {
            let says_little = ["index ", "--- ", "+++ "].iter().any(|start| line.starts_with(start));
            return (!says_little).then(|| (format!("({line})\n"), None));
        };
        let (label, number, following) = match line.bytes().next() {
            Some(b'+') => (format!("+{new}"), (new, true), (old, new + 1)),
            Some(b'-') => (format!("-{old}"), (-old, true), (old + 1, new)),
            Some(b' ') => (format!(" {new}"), (new, false), (old + 1, new + 1)),
            _ => return Some((format!("{line}\n"), None)),
        };
        next = Some(following);
        Some((format!("{label}\t{}\n", &line[1..]), Some(number)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const DIFF: &str = "diff --git a/a.py b/a.py\nindex 1..2\n--- a/a.py\n+++ b/a.py\n@@ -7,2 +9,2 @@ def f():\n same\n--- old\n+new\n\
        diff --git a/b.png b/b.png\nBinary files a/b.png and b/b.png differ\n";

    #[test]
    fn only_lines_that_are_shown_are_evidence() {
        let part = parts(DIFF, &["a.py".into(), "b.png".into()], 1000).remove(0);
        assert!(part.text.starts_with("File: a.py\n… def f():\n 9\tsame\n-8\t-- old\n+10\tnew\nFile: b.png\n(Binary"));
        let changed = |path, line| part.place(path, line).map(|place| place.is_changed);
        assert_eq!(
            [10, -8, 9, 8, 0].map(|line| changed("a.py", line)),
            [Some(true), Some(true), Some(false), None, None]
        );
        assert_eq!((changed("b.png", 0), changed("c.py", 10)), (Some(false), None));
    }

    #[test]
    fn a_large_diff_loses_nothing_and_each_part_names_its_file() {
        let diff = format!("diff --git a/a b/a\n@@ -0,0 +1,301 @@\n{}+{}\n", "+é\n".repeat(300), "é".repeat(700));
        let parts = parts(&diff, &["a".into()], 500);
        assert!(parts.iter().all(|part| part.text.len() <= 500 && part.text.starts_with("File: a\n")));
        assert_eq!(parts.iter().map(|part| part.text.matches('é').count()).sum::<usize>(), 1000);
    }
}
