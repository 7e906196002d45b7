//! What of a repository an issue points to, chosen without a model so that the agent starts informed.
//! Pure, given a way to read files.

mod layout;
mod passages;
mod query;

use std::{collections::HashMap, ops::RangeInclusive, path::Path, sync::LazyLock};

use regex::Regex;
use serde::{Deserialize, Serialize};

use self::{passages::Passage, query::Query};
use super::{files::excerpt, tools::Reply};
use crate::{
    base::syntax::{self, Outline},
    pipeline::verify::Role,
};

/// In a larger repository, the files whose paths best match the issue are read.
const MAX_FILES_READ: usize = 5_000;
const MAX_BYTES_READ: usize = 12 << 20;
const MAX_FILE_BYTES: usize = 512 << 10;
const SOURCES_PARSED: usize = 10;
const TESTS_PARSED: usize = 3;
const POINTERS: usize = 16;
const USUAL_FILE_BYTES: usize = 12_000;
const USUAL_PASSAGE_BYTES: usize = 1_200;
/// A passage that scores less than this share of the best is at most pointed to.
const LEAST_SHARE: f64 = 0.45;
const MAX_REMARK_LINES: usize = 8;
const IMPORT_LINES: usize = 25;
/// Languages with no grammar here are cut into windows.
const OTHER_CODE: &[&str] = &[
    "c", "h", "cc", "cpp", "hpp", "cs", "java", "kt", "rb", "php", "swift", "scala", "ex", "lua", "sh", "vue", "svelte",
];

/// A path as stack traces and people write it, perhaps with a line.
static PLACE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?-u)([\w@./\\-]*\w\.[a-z]{1,6})\b(?:(?::|", line |\(|#L)([0-9]{1,7}))?"#).expect("a valid pattern")
});
static ASIDE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?-u)(^|/)(_?vendor(ed)?|third_party|_?examples?|docs?|bench(es|marks?)?|fixtures?|dist)/|\.min\.|\.d\.ts$",
    )
    .expect("a valid pattern")
});

#[derive(Default, Serialize, Deserialize)]
pub struct Survey {
    pub map: String,
    /// Each path, and its text.
    pub guides: Vec<(String, String)>,
    pub code: String,
    pub tests: String,
    /// What came next, as targets for `view`.
    pub pointers: Vec<String>,
    /// The file that matches best.
    pub focus: String,
}

struct File<'a> {
    path: &'a str,
    content: String,
    score: f64,
}

struct Candidate<'a> {
    file: &'a File<'a>,
    passage: Passage,
    bytes: usize,
    score: f64,
}

/// The lines that an issue names in each file that it names.
type Places<'a> = HashMap<&'a str, Vec<usize>>;

impl Survey {
    /// It comes to at most about `bytes`.
    pub fn of(issue: &str, paths: &[String], read: impl Fn(&str) -> Reply, bytes: usize) -> Self {
        let (mut query, places) = (Query::of(issue), places(issue, paths));
        let files = rank(paths, &read, &mut query, &places);
        let (mut tests, mut sources): (Vec<_>, Vec<_>) =
            files.iter().partition(|file| Role::of(file.path) == Role::Test);
        sources.truncate(SOURCES_PARSED);
        let (inline_tests, code): (Vec<_>, Vec<_>) = candidates(&sources, &query, &places)
            .into_iter()
            .partition(|found| found.passage.name.starts_with("tests."));
        let focus = code.first().map_or("", |best| best.file.path);
        let (code, passed_over) = choose(whole_if_short(code, bytes / 5), bytes / 4);

        let standing = |test: &File| {
            test.score * if code.iter().any(|found| is_named_for(test.path, found.file.path)) { 1.5 } else { 1.0 }
        };
        tests.sort_by(|a, b| standing(b).total_cmp(&standing(a)));
        tests.truncate(TESTS_PARSED);
        let (example, others) = tests.split_at(tests.len().min(1));
        let examples = if tests.is_empty() { inline_tests } else { candidates(example, &query, &places) };
        let (mut examples, _) = choose(examples, bytes / 12);
        examples.truncate(2);
        examples.extend(example.iter().map(|file| imports(file)));

        let pointers = passed_over.iter().take(POINTERS.min(bytes / 1_000)).map(Candidate::pointer);
        Self {
            map: layout::map(paths, bytes / 24),
            guides: layout::guides(paths, focus, &read, bytes / 5),
            code: show(&code),
            tests: show(&examples),
            pointers: pointers.chain(others.iter().map(|file| file.path.into())).collect(),
            focus: focus.into(),
        }
    }
}

/// A trace's paths are another machine's, so each is matched by its longest ending that fits at most two files.
fn places<'a>(issue: &str, paths: &'a [String]) -> Places<'a> {
    let mut by_name = HashMap::<&str, Vec<&str>>::new();
    paths.iter().for_each(|path| by_name.entry(path.rsplit('/').next().unwrap_or(path)).or_default().push(path));
    let mut places = Places::new();
    for found in PLACE.captures_iter(issue).take(500) {
        let parts = || found[1].rsplit(['/', '\\']);
        let shared = |path: &&str| path.rsplit('/').zip(parts()).take_while(|(own, named)| own == named).count();
        let Some(namesakes) = parts().next().and_then(|name| by_name.get(name)) else { continue };
        let longest = namesakes.iter().map(shared).max().unwrap_or(0);
        // Another package's `utils.py` is not ours.
        let is_ours =
            |path: &&&str| shared(path) == longest && (longest > 1 || parts().count() == 1 || !path.contains('/'));
        if let best @ ([_] | [_, _]) = &namesakes.iter().filter(is_ours).collect::<Vec<_>>()[..] {
            let line = found.get(2).and_then(|line| line.as_str().parse::<usize>().ok());
            best.iter().for_each(|path| places.entry(path).or_default().extend(line));
        }
    }
    places
}

/// The files that match at all, best first.
fn rank<'a>(paths: &'a [String], read: impl Fn(&str) -> Reply, query: &mut Query, places: &Places) -> Vec<File<'a>> {
    let is_code = |path: &str| {
        syntax::is_known(path) || path.rsplit_once('.').is_some_and(|(_, ending)| OTHER_CODE.contains(&ending))
    };
    let code = paths.iter().map(String::as_str).filter(|path| is_code(path) || places.contains_key(path));
    let mut code: Vec<_> = code.map(|path| (path, query.score_name(path))).collect();
    code.sort_by_cached_key(|&(path, score)| {
        let is_source = Role::of(path) == Role::Source;
        (
            !places.contains_key(path),
            ASIDE.is_match(path),
            !is_source && score == 0.0,
            -(score * 100.0) as i64,
            path.matches('/').count(),
        )
    });
    let mut room = MAX_BYTES_READ;
    let contents = code.into_iter().take(MAX_FILES_READ).filter_map(|(path, _)| Some((path, read(path).ok()?)));
    let contents = contents.filter(|(_, content)| content.len() <= MAX_FILE_BYTES).take_while(|(_, content)| {
        room = room.saturating_sub(content.len());
        room > 0
    });
    let tallied: Vec<_> = contents.map(|(path, content)| (query.tally(&content), path, content)).collect();
    query.weigh_by_rarity(tallied.iter().map(|(tally, ..)| tally));

    let scored = tallied.into_iter().map(|(tally, path, content)| {
        let score = query.score(&tally, USUAL_FILE_BYTES) + 2.0 * query.score_name(stem(path)) + query.score_name(path);
        File { path, content, score: if ASIDE.is_match(path) { score / 2.0 } else { score } }
    });
    let mut files: Vec<_> = scored.collect();
    let best = files.iter().map(|file| file.score).fold(1.0, f64::max);
    files.iter_mut().filter(|file| places.contains_key(file.path)).for_each(|file| file.score += best);
    files.retain(|file| file.score > 0.0);
    files.sort_by(|a, b| b.score.total_cmp(&a.score));
    files
}

/// The files' passages, best first.
fn candidates<'a>(files: &[&'a File<'a>], query: &Query, places: &Places) -> Vec<Candidate<'a>> {
    let mut found = vec![];
    for &file in files {
        let lines: Vec<_> = file.content.lines().collect();
        for mut passage in passages::cut(&Outline::of(file.path, &file.content), lines.len()) {
            // A manual above a function shares words with every report, and holds no fault.
            let (first, last) = passage.lines.clone().into_inner();
            let remarks = lines[first - 1..last - 1].iter().take_while(|line| syntax::is_remark(line)).count();
            passage.lines = if remarks > MAX_REMARK_LINES { first + remarks } else { first }..=last;
            let text = lines[passage.lines.start() - 1..*passage.lines.end()].join("\n");
            let own_name = passage.name.rsplit('.').next().unwrap_or_default();
            let own = query.score(&query.tally(&text), USUAL_PASSAGE_BYTES) + 1.5 * query.score_name(own_name);
            let is_traced =
                places.get(file.path).is_some_and(|lines| lines.iter().any(|line| passage.lines.contains(line)));
            // Imports and licences hold many names and no behaviour.
            let score = own
                * if passage.name.is_empty() && syntax::is_known(file.path) { 0.5 } else { 1.0 }
                * (file.score / files[0].score).sqrt();
            found.push((is_traced, Candidate { file, passage, bytes: text.len() + file.path.len() + 16, score }));
        }
    }
    let best = found.iter().map(|(_, found)| found.score).fold(f64::MIN_POSITIVE, f64::max);
    let lifted = |(is_traced, found): (bool, Candidate<'a>)| Candidate {
        score: found.score + if is_traced { best / 2.0 } else { 0.0 },
        ..found
    };
    let mut found: Vec<_> = found.into_iter().map(lifted).filter(|found| found.score > 0.0).collect();
    found.sort_by(|a, b| b.score.total_cmp(&a.score));
    found
}

/// A model that is shown parts of a short file reads all of it next, and pays for those parts twice.
fn whole_if_short(mut candidates: Vec<Candidate>, bytes: usize) -> Vec<Candidate> {
    if let Some(&Candidate { file, score, .. }) = candidates.first().filter(|best| best.file.content.len() <= bytes) {
        candidates.retain(|found| found.file.path != file.path);
        let passage = Passage { name: String::new(), lines: 1..=file.content.lines().count() };
        candidates.insert(0, Candidate { file, passage, bytes: file.content.len(), score });
    }
    candidates
}

/// Those to show, and the rest.
fn choose(candidates: Vec<Candidate>, mut room: usize) -> (Vec<Candidate>, Vec<Candidate>) {
    let least = candidates.first().map_or(0.0, |best| best.score * LEAST_SHARE);
    candidates.into_iter().partition(|found| {
        let is_shown = found.score >= least && found.bytes <= room;
        room -= if is_shown { found.bytes } else { 0 };
        is_shown
    })
}

fn imports<'a>(file: &'a File) -> Candidate<'a> {
    let first_definition = Outline::of(file.path, &file.content).definitions.first().map(|first| *first.lines.start());
    let last = first_definition.unwrap_or(usize::MAX).clamp(2, IMPORT_LINES + 1) - 1;
    Candidate { file, passage: Passage { name: String::new(), lines: 1..=last }, bytes: 0, score: 0.0 }
}

/// File by file, best first, each in its own order, and with neighbours joined.
fn show(chosen: &[Candidate]) -> String {
    let mut sorted: Vec<_> = chosen.iter().collect();
    sorted.sort_by_key(|found| {
        (chosen.iter().position(|other| other.file.path == found.file.path), *found.passage.lines.start())
    });
    let mut runs: Vec<(&File, RangeInclusive<usize>)> = vec![];
    for Candidate { file, passage: Passage { lines, .. }, .. } in sorted {
        match runs.last_mut() {
            Some((same, run)) if same.path == file.path && *lines.start() <= run.end() + 4 => {
                *run = *run.start()..=*lines.end().max(run.end())
            }
            _ => runs.push((file, lines.clone())),
        }
    }
    runs.into_iter().map(|(file, lines)| excerpt(file.path, &file.content, lines)).collect()
}

fn stem(path: &str) -> &str {
    Path::new(path).file_prefix().and_then(|stem| stem.to_str()).unwrap_or(path)
}

fn is_named_for(test: &str, source: &str) -> bool {
    stem(test).trim_start_matches("test_").trim_end_matches("_test") == stem(source).trim_start_matches('_')
}

impl Candidate<'_> {
    fn pointer(&self) -> String {
        let Passage { name, lines } = &self.passage;
        format!("{}:{}-{} {name}", self.file.path, lines.start(), lines.end()).trim_end().into()
    }
}
