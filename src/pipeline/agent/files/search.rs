//! Matching lines, grouped by file and by the definition that they lie in.

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{Reply, excerpt, present, read};
use crate::base::{
    syntax::{Definition, Outline},
    text,
};

/// Past this, files are only named.
const MAX_SHOWN_BYTES: usize = 4_000;
const MAX_WHOLE_BYTES: usize = 6_000;
const MAX_WHOLE_LINES: usize = 60;
const MAX_LINES_A_FILE: usize = 15;
const MAX_FILES_NAMED: usize = 20;

#[derive(Serialize, Deserialize)]
pub struct Search {
    pub pattern: String,
    pub path: Option<String>,
}

impl Search {
    pub fn run(&self) -> Reply {
        // `parse(` means what it says.
        let compile = |pattern: &str| Regex::new(&format!("(?mR){pattern}")).map_err(|error| error.to_string());
        let pattern = compile(&self.pattern).or_else(|_| compile(&regex::escape(&self.pattern)))?;
        let paths = present(self.path.as_deref())?;
        let (mut shown, mut whole, mut named, mut others) = (String::new(), String::new(), String::new(), vec![]);
        for path in &paths {
            let Some(content) = read(path).ok().filter(|content| pattern.is_match(content)) else { continue };
            let matches: Vec<_> = (1..).zip(content.lines()).filter(|(_, line)| pattern.is_match(line)).collect();
            match matches.len() {
                0 => {}
                _ if shown.len() < MAX_SHOWN_BYTES => {
                    let outline = Outline::of(path, &content);
                    shown += &grouped(path, &outline, &matches);
                    whole += &in_place(path, &content, &outline, &matches);
                    named += &defined(path, &content, &outline, &pattern, MAX_WHOLE_BYTES - named.len());
                }
                count => others.push(format!("{path} ({count})")),
            }
        }
        if !others.is_empty() {
            let first = others[..others.len().min(MAX_FILES_NAMED)].join(", ");
            shown += &format!("Also in {}: {first}\n", text::count(others.len(), "more file"));
        }
        let shown = if others.is_empty() && whole.len() <= MAX_WHOLE_BYTES { whole } else { shown + &named };
        Ok(if shown.is_empty() { format!("No line matches, in {}.", text::count(paths.len(), "file")) } else { shown })
    }
}

/// Each match with its definition or, outside a short one, with the lines around it. That saves viewing them next.
fn in_place(path: &str, content: &str, outline: &Outline, matches: &[(usize, &str)]) -> String {
    let (mut shown, mut next) = (String::new(), 0);
    for &(number, _) in matches {
        if number >= next && shown.len() <= MAX_WHOLE_BYTES {
            let short =
                outline.around(number).filter(|around| around.lines.end() - around.lines.start() < MAX_WHOLE_LINES);
            let lines = short.map_or(number.saturating_sub(3)..=number + 3, |short| short.lines.clone());
            shown += &excerpt(path, content, next.max(*lines.start())..=*lines.end());
            next = lines.end() + 1;
        }
    }
    shown
}

/// The definitions whose own names match, as far as there is room. Whoever searches for a name wants those next.
fn defined(path: &str, content: &str, outline: &Outline, pattern: &Regex, room: usize) -> String {
    let (mut shown, mut next) = (String::new(), 0);
    for Definition { name, lines, .. } in &outline.definitions {
        let name = name.rsplit('.').next().unwrap_or(name);
        let is_named = pattern.find(name).is_some_and(|found| found.len() == name.len());
        if is_named && *lines.start() >= next {
            let whole = excerpt(path, content, lines.clone());
            if shown.len() + whole.len() <= room {
                shown += &whole;
                next = lines.end() + 1;
            }
        }
    }
    shown
}

fn grouped(path: &str, outline: &Outline, matches: &[(usize, &str)]) -> String {
    let (mut shown, mut last) = (format!("== {path}\n"), None);
    for (number, line) in matches.iter().take(MAX_LINES_A_FILE) {
        let around = outline.around(*number);
        if let Some(new) = around.filter(|around| last != Some(&around.lines)) {
            shown += &format!("in {new}\n");
        }
        last = around.map(|around| &around.lines);
        shown += &format!("{}{number}: {}\n", if around.is_some() { " " } else { "" }, text::headline(line, 160));
    }
    match matches.len().saturating_sub(MAX_LINES_A_FILE) {
        0 => shown,
        more => format!("{shown}and {more} more\n"),
    }
}
