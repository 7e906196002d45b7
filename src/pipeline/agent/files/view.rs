//! Showing a file, some of its lines, or a definition. Lines carry no numbers, which cost tokens and get copied.

use std::{ops::RangeInclusive, path::Path};

use super::{Reply, joined, present, read, relative};
use crate::{
    base::{
        syntax::{self, Definition, Outline},
        text,
    },
    pipeline::agent::tools::MAX_OUTPUT_BYTES,
};

const MAX_TARGETS: usize = 12;
const MAX_LINE_BYTES: usize = 2_000;
/// Of something too long to show, so many lines come before the list of what it defines.
const OPENING_LINES: usize = 30;
/// Of the definitions that share a name, the rest are only listed.
const NAMESAKES_SHOWN: usize = 3;
const MAX_FILES_PARSED: usize = 200;

pub fn show(targets: &[String]) -> Reply {
    if targets.len() > MAX_TARGETS {
        return Err(format!("Give at most {MAX_TARGETS} targets."));
    }
    joined(targets.iter().map(|target| show_one(relative(target.trim()))))
}

fn show_one(target: &str) -> Reply {
    let is_path = |path: &str| path.contains('/') || Path::new(path).exists();
    let (path, part) = match target.split_once(':') {
        Some((path, part)) if !Path::new(target).exists() && is_path(path) => (path, part.trim_start_matches(':')),
        _ if is_path(target) => (target, ""),
        _ => return definitions(target, &present(None)?),
    };
    let content = read(path)?;
    let (first, last) = part.split_once('-').unwrap_or((part, part));
    match (first.parse(), last.parse()) {
        _ if part.is_empty() => Ok(abridged(path, &content, &Outline::of(path, &content), 1..=usize::MAX)),
        (Ok(first), Ok(last)) if first == last => {
            Ok(excerpt(path, &content, usize::saturating_sub(first, 10)..=usize::saturating_add(last, 20)))
        }
        (Ok(first), last) => Ok(excerpt(path, &content, first..=last.unwrap_or(usize::MAX))),
        _ => definitions(part, &[path.into()]).map_err(|missing| {
            format!("{missing} {path} defines: {}", listed(Outline::of(path, &content).definitions.iter()))
        }),
    }
}

fn definitions(name: &str, paths: &[String]) -> Reply {
    let word = name.rsplit(['.', ':']).next().unwrap_or(name);
    let files = paths.iter().filter(|path| syntax::is_known(path)).filter_map(|path| Some((path, read(path).ok()?)));
    let (mut shown, mut others) = (vec![], vec![]);
    for (path, content) in files.filter(|(_, content)| content.contains(word)).take(MAX_FILES_PARSED) {
        let outline = Outline::of(path, &content);
        for found in outline.definitions.iter().filter(|definition| definition.is_called(name)) {
            match shown.len() < NAMESAKES_SHOWN {
                true => shown.push(abridged(path, &content, &outline, found.lines.clone())),
                false => others.push(format!("{path}: {found}")),
            }
        }
    }
    shown.extend((!others.is_empty()).then(|| format!("Also: {}", text::clip(&others.join(", "), 1_000))));
    if shown.is_empty() { Err(format!("No file or definition is called `{name}`.")) } else { Ok(shown.concat()) }
}

/// The lines or, if they are too many, their beginning and what they define.
fn abridged(path: &str, content: &str, outline: &Outline, lines: RangeInclusive<usize>) -> String {
    let first = *lines.start();
    let bytes: usize = content.lines().take(*lines.end()).skip(first - 1).map(|line| line.len() + 1).sum();
    let is_within = |inner: &&Definition| inner.lines != lines && lines.contains(inner.lines.start());
    match listed(outline.definitions.iter().filter(is_within)) {
        parts if bytes <= MAX_OUTPUT_BYTES || parts.is_empty() => excerpt(path, content, lines),
        parts => format!(
            "{}[too long to show whole; it defines: {parts}]\n",
            excerpt(path, content, first..=first + OPENING_LINES)
        ),
    }
}

/// Each by its own name, without those around it, which come just before.
fn listed<'a>(definitions: impl Iterator<Item = &'a Definition>) -> String {
    let short = |definition: &Definition| match definition.to_string() {
        whole if definition.depth == 0 => whole,
        whole => whole[whole.rfind('.').unwrap_or(0)..].into(),
    };
    text::clip(&definitions.map(short).collect::<Vec<_>>().join(", "), MAX_OUTPUT_BYTES / 2).into_owned()
}

/// Some lines, under a heading that says which.
pub fn excerpt(path: &str, content: &str, lines: RangeInclusive<usize>) -> String {
    let (first, mut shown, mut last) = (*lines.start().max(&1), String::new(), 0);
    for (number, line) in (1..=*lines.end()).zip(content.lines()).skip(first - 1) {
        if shown.len() + line.len().min(MAX_LINE_BYTES) > MAX_OUTPUT_BYTES {
            shown += &format!("[the file has {} lines; go on from {number}]\n", content.lines().count());
            break;
        }
        shown.extend([&text::clip(line, MAX_LINE_BYTES), "\n"]);
        last = number;
    }
    match last {
        0 => format!("== {path} has {}\n", text::count(content.lines().count(), "line")),
        _ => format!("== {path}:{first}-{last}\n{shown}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_range_says_where_to_go_on() {
        let shown = excerpt("a", &"0123456789\n".repeat(5000), 1..=usize::MAX);
        assert!(shown.starts_with("== a:1-1091\n") && shown.ends_with("5000 lines; go on from 1092]\n"), "{shown}");
    }

    #[test]
    fn a_long_file_is_shown_as_what_it_defines() {
        let content = format!("class A:\n    def f(self):\n{}def g(): pass\n", "        x = 1\n".repeat(2000));
        let shown = abridged("a.py", &content, &Outline::of("a.py", &content), 1..=usize::MAX);
        assert!(shown.len() < 1000 && shown.ends_with("defines: A 1-2002, .f 2-2002, g 2003-2003]\n"), "{shown}");
    }
}
