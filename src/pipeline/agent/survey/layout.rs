//! What a newcomer would look at first: the folders, and the notes for contributors. Pure.

use std::collections::BTreeMap;

use crate::{base::text, pipeline::agent::tools::Reply};

const AGENT_GUIDES: &[&str] = &["AGENTS.md", "CLAUDE.md"];
/// A guide for people is mostly about forks and conduct, so only its paragraphs on these are kept.
const TOPICS: &[&str] =
    &["style", "convention", "naming", "changelog", "news fragment", "docstring", "type hint", "regression test"];

/// Every file if there is room, and otherwise the folders down to the depth that fits.
pub fn map(paths: &[String], bytes: usize) -> String {
    let to_depth = |depth: usize| {
        let mut entries = BTreeMap::<&str, usize>::new();
        for path in paths.iter().filter(|path| !path.starts_with('.')) {
            let end = path.match_indices('/').take(depth).last().map_or(path.len(), |(slash, _)| slash + 1);
            *entries.entry(&path[..end]).or_default() += 1;
        }
        let entry =
            |(name, files): (&str, usize)| if name.ends_with('/') { format!("{name}({files})") } else { name.into() };
        entries.into_iter().map(entry).collect::<Vec<_>>().join(" ")
    };
    let depths = (paths.len() < bytes / 8).then_some(0).into_iter().chain([3, 2]);
    depths.map(to_depth).find(|map| map.len() <= bytes).unwrap_or_else(|| text::clip(&to_depth(1), bytes).into_owned())
}

/// The guide at the root, then the nearest one above `focus`. Each comes with its path.
pub fn guides(paths: &[String], focus: &str, read: impl Fn(&str) -> Reply, bytes: usize) -> Vec<(String, String)> {
    let in_folder = |folder: &str| {
        let names = AGENT_GUIDES.iter().map(|name| format!("{folder}{name}"));
        // One often only points to the other.
        names.filter_map(|path| Some((read(&path).ok()?, path))).rev().max_by_key(|(content, _)| content.len())
    };
    let nearest = focus.rmatch_indices('/').find_map(|(slash, _)| in_folder(&focus[..=slash]));
    let mut found: Vec<_> = in_folder("").into_iter().chain(nearest).collect();
    let mut share = bytes / found.len().max(1);
    if found.is_empty() {
        let is_guide = |path: &&String| {
            let name = path.trim_start_matches(".github/").trim_start_matches("docs/");
            name.get(..13).is_some_and(|name| name.eq_ignore_ascii_case("contributing."))
        };
        let is_on_topic = |paragraph: &&str| {
            paragraph.len() > 60 && TOPICS.iter().any(|topic| paragraph.to_lowercase().contains(topic))
        };
        let kept = |content: String| {
            content.replace('\r', "").split("\n\n").filter(is_on_topic).collect::<Vec<_>>().join("\n")
        };
        found.extend(paths.iter().filter(is_guide).find_map(|path| Some((kept(read(path).ok()?), path.clone()))));
        share /= 4;
    }
    let found = found.into_iter().filter(|(content, _)| !content.trim().is_empty());
    found.map(|(content, path)| (path, text::clip(content.trim(), share).into_owned())).collect()
}
