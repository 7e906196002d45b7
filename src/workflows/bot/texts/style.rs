//! Writing the way the repository does: its commit subjects, and its template for pull requests. Pure.

use std::{path::Path, sync::LazyLock};

use regex::Regex;

use super::Description;
use crate::{adapters::git::FileChange, base::markdown as md, pipeline::verify::Role};

const MAX_TEMPLATE_BYTES: usize = 10_000;
const END: &str = "<!-- agent-fix: end -->";

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

static CONVENTIONAL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(build|chore|ci|docs|feat|fix|perf|refactor|revert|style|test)(\(.*?\))?!?: "));
static AREA: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[\w/.,-]+: "));
static COMMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)<!--.*?(-->|$)\n?"));
static CLOSES: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\b((?:close|fixe?|resolve)[sd]?:? +)#(?: ?\(.*?\)| ?<.*?>| ?\[.*?\]|\w*)"));
static SUMMARY_HEADING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?im)^(#+ |\*\*).*\b(descri\w+|summary|what|changes|why|motivation|overview|purpose)\b.*$")
});
static TESTING_HEADING: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?im)^(#+ |\*\*).*\b(test|verif|validat).*$"));

/// With the prefix and the first letter's case that most of the `recent` subjects have.
pub fn subject(summary: &str, recent: &[String], changes: &[FileChange]) -> String {
    let most = |is: &dyn Fn(&str) -> bool| recent.iter().filter(|subject| is(subject)).count() * 2 > recent.len();
    let bare = |subject: &str| AREA.replace(&CONVENTIONAL.replace(subject, ""), "").into_owned();
    let prefix = match () {
        () if most(&|subject| CONVENTIONAL.is_match(subject)) => {
            CONVENTIONAL.find(summary).map_or("fix: ", |prefix| prefix.as_str()).to_owned()
        }
        () if most(&|subject| AREA.is_match(subject)) => {
            area(changes).map(|area| format!("{area}: ")).unwrap_or_default()
        }
        () => String::new(),
    };
    let mut summary = CONVENTIONAL.replace(summary, "").trim_end_matches('.').to_owned();
    // A name such as `HTTPError` or `parse_args` keeps its case.
    let is_word = summary.split(' ').next().is_some_and(|word| word.chars().skip(1).all(|c| c.is_ascii_lowercase()));
    if let Some(first) = summary.get_mut(..1).filter(|_| is_word) {
        if most(&|subject| bare(subject).starts_with(char::is_lowercase)) {
            first.make_ascii_lowercase()
        } else {
            first.make_ascii_uppercase()
        }
    }
    md::plain(&(prefix + &summary), 100)
}

/// The folder of the source that changes most, or at the top its name.
fn area(changes: &[FileChange]) -> Option<&str> {
    let main = changes.iter().max_by_key(|change| (Role::of(&change.path) == Role::Source, change.lines()))?;
    let path = Path::new(&main.path);
    let folder = path.parent().and_then(Path::file_name).filter(|folder| *folder != "src" && *folder != "lib");
    folder.or(path.file_stem())?.to_str()
}

pub fn template_path<'a>(paths: impl Iterator<Item = &'a String>) -> Option<&'a String> {
    let rank = |path: &str| {
        let path = path.to_lowercase();
        let folder = path.trim_end_matches(".md").trim_end_matches(".txt").strip_suffix("pull_request_template")?;
        [".github/", "", "docs/"].iter().position(|known| *known == folder)
    };
    paths.filter_map(|path| Some((rank(path)?, path))).min().map(|(_, path)| path)
}

/// The proof comes first. The template keeps its boxes unticked, since they are a person's word.
pub fn body(template: &str, description: &Description, issue: i64) -> String {
    let template = template[..template.floor_char_boundary(MAX_TEMPLATE_BYTES)].replace("\r\n", "\n");
    let mut rest = CLOSES.replace_all(&COMMENT.replace_all(&template, ""), format!("${{1}}#{issue}")).into_owned();
    let summary_at = SUMMARY_HEADING.find_iter(&rest).find(|heading| !TESTING_HEADING.is_match(heading.as_str()));
    let testing = TESTING_HEADING.find(&rest).map(|heading| (heading.end(), "See the verdict above.".to_owned()));
    let summary = (summary_at.map_or(0, |heading| heading.end()), section("explanation", &description.explanation));
    let mut insertions: Vec<_> = testing.into_iter().chain([summary]).collect();
    insertions.sort();
    for (place, text) in insertions.into_iter().rev() {
        rest.insert_str(place, &format!("\n\n{text}\n\n"));
    }
    format!("{}\n\n{}", section("proof", &description.proof), rest.trim())
}

/// Replaces only what the bot wrote, so that people's edits around it stay.
pub fn revised_body(body: &str, description: &Description) -> String {
    let mut body = body.to_owned();
    for (name, text) in [("explanation", &description.explanation), ("proof", &description.proof)] {
        let start = body.find(&opening(name));
        match start.and_then(|start| Some(start..start + body[start..].find(END)? + END.len())) {
            Some(old) => body.replace_range(old, &section(name, text)),
            None => body.insert_str(0, &(section(name, text) + "\n\n")),
        }
    }
    super::fit(body)
}

fn opening(name: &str) -> String {
    format!("<!-- agent-fix: {name} -->")
}

fn section(name: &str, text: &str) -> String {
    format!("{}\n{text}\n\n{END}", opening(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subject_follows_the_history() {
        let changes =
            [FileChange::of("net/http/a_test.go", &[], &["a", "b"]), FileChange::of("net/url/a.go", &[], &["a"])];
        for (summary, recent, expected) in [
            ("Add the units.", ["feat(cli): add x", "chore: bump", "Merge y"], "fix: add the units"),
            ("HTTPError is kept", ["http: add x", "cmd/go: drop y", "all: z"], "url: HTTPError is kept"),
            ("fix: add the units", ["Add x", "Drop y", "docs: z"], "Add the units"),
        ] {
            assert_eq!(subject(summary, &recent.map(String::from), &changes), expected);
        }
    }

    #[test]
    fn a_revision_keeps_what_people_changed() {
        let described =
            |text: &str| Description { summary: String::new(), proof: text.into(), explanation: text.repeat(2) };
        let template = "## What\r\n<!-- Say what. -->\r\nCloses #123\r\n## How was it tested?\r\n- [ ] Docs";
        let edited = |text| body(template, &described(text), 7).replace("[ ]", "[x]");
        assert!(edited("a").contains("Closes #7\n## How was it tested?\n\nSee the verdict above."));
        assert_eq!(revised_body(&edited("a"), &described("b")), edited("b"));
    }
}
