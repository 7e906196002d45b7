//! A module uses its own layer and those below it, and no modules use each other in a circle.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// The folders of `src`, from the top down.
const LAYERS: [&str; 5] = ["entry", "workflows", "pipeline", "adapters", "base"];

/// The module that a path from the crate's root leads into, and how many layers lie above it. The base is one module.
fn place(path: &[String]) -> Option<(String, usize)> {
    let depth = LAYERS.iter().position(|layer| Some(*layer) == path.first().map(String::as_str))?;
    Some((path.get(1).filter(|_| path[0] != "base").unwrap_or(&path[0]).clone(), depth))
}

/// Stands in for a file, in the tests of the check itself.
fn file_of(layer: &str, module: &str, uses: &[(&str, &str)]) -> (String, String) {
    let uses: String = uses.iter().map(|(layer, module)| format!("{layer}::{module}::{{self, Item}},")).collect();
    (format!("{layer}/{module}/mod.rs"), format!("use crate::{{{uses}}};"))
}

#[test]
fn no_import_points_upward_or_makes_a_cycle() {
    let root = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src"));
    let (mut files, mut unread) = (vec![], vec![root.to_owned()]);
    while let Some(path) = unread.pop() {
        let name = path.strip_prefix(root).unwrap().to_str().unwrap();
        if path.is_dir() {
            unread.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
        } else if name.ends_with(".rs") && !["lib.rs", "main.rs"].contains(&name) {
            files.push((name.to_owned(), fs::read_to_string(&path).unwrap()));
        }
    }
    assert!(files.len() > 100);
    assert_eq!(faults(&files), [""; 0]);
}

#[test]
fn each_kind_of_fault_is_found() {
    let [bot, git, github, store] =
        [("workflows", "bot"), ("adapters", "git"), ("adapters", "github"), ("adapters", "store")];
    let file = |(layer, module), uses: &[_]| file_of(layer, module, uses);
    let only = |files: &[_], words: &str| {
        let found = faults(files);
        assert!(!found.is_empty() && found.iter().all(|fault| fault.contains(words)), "{found:?}");
    };
    assert_eq!(faults(&[file(bot, &[git, github]), file(github, &[git, github])]), [""; 0]);
    only(&[file(git, &[store, bot])], "bot, which lies above it");
    only(&[file(git, &[github]), file(github, &[store]), file(store, &[git])], "which leads back to it");
    only(&[file_of("new", "new", &[])], "is in no layer");
}

#[test]
fn paths_are_read_however_they_are_written() {
    let code = r#"
        use crate::{a::{self, B as C}, d::*};
        /// crate::comment
        pub(in crate::e) fn f() -> super::G { format!("crate::text", $crate::h::<I>()) }
        mod tests { use super::{super::super::J, K}; }"#;
    let found: Vec<_> = paths(code.parse().unwrap(), &["x".into(), "y".into()]).iter().map(|p| p.join("::")).collect();
    assert_eq!(found, ["a", "a::B", "d", "e", "x::G", "h", "J", "x::y::K"]);
}

/// Each file comes with its path under `src`.
fn faults(files: &[(String, String)]) -> Vec<String> {
    let (mut faults, mut uses) = (BTreeSet::new(), BTreeMap::new());
    for (file, code) in files {
        let here: Vec<_> = file.trim_end_matches(".rs").trim_end_matches("/mod").split('/').map(String::from).collect();
        let Some((module, depth)) = place(&here) else {
            faults.insert(format!("{file} is in no layer"));
            continue;
        };
        for (used, its_depth) in paths(code.parse().unwrap(), &here).iter().filter_map(|path| place(path)) {
            if its_depth < depth {
                faults.insert(format!("{file} uses {used}, which lies above it"));
            } else if used != module {
                uses.insert((module.clone(), used), file);
            }
        }
    }
    for ((module, used), file) in &uses {
        let (mut reached, mut next) = (BTreeSet::new(), vec![used]);
        while let Some(one) = next.pop() {
            if reached.insert(one) {
                next.extend(uses.keys().filter(|(from, _)| from == one).map(|(_, to)| to));
            }
        }
        faults.extend(reached.contains(module).then(|| format!("{file} uses {used}, which leads back to it")));
    }
    faults.into_iter().collect()
}

/// Every path that begins with `crate` or `super` in the code of the module `here`, from the crate's root.
fn paths(code: TokenStream, here: &[String]) -> Vec<Vec<String>> {
    let (tokens, mut found) = (Vec::from_iter(code), vec![]);
    for (at, token) in tokens.iter().enumerate() {
        match (&tokens[..at], token) {
            ([.., TokenTree::Ident(word), TokenTree::Ident(name)], TokenTree::Group(body)) if word == "mod" => {
                found.extend(paths(body.stream(), &[here, &[name.to_string()]].concat()));
            }
            (before, _) if before.last_chunk().is_some_and(is_separator) => {}
            (_, TokenTree::Ident(word)) if word == "crate" || word == "super" => {
                found.extend(follow(&tokens[at..], here.to_vec()));
            }
            (_, TokenTree::Group(group)) => found.extend(paths(group.stream(), here)),
            _ => {}
        }
    }
    found
}

/// Where the path or the tree of paths at the start of `tokens` leads from `path`.
fn follow(tokens: &[TokenTree], mut path: Vec<String>) -> Vec<Vec<String>> {
    match tokens.first() {
        Some(TokenTree::Group(tree)) if tree.delimiter() == Delimiter::Brace => {
            let tokens = Vec::from_iter(tree.stream());
            let branches = tokens.split(|token| is_sign(token, ',')).filter(|branch| !branch.is_empty());
            return branches.flat_map(|branch| follow(branch, path.clone())).collect();
        }
        Some(TokenTree::Ident(word)) if word == "crate" => path.clear(),
        Some(TokenTree::Ident(word)) if word == "super" => drop(path.pop()),
        Some(TokenTree::Ident(word)) => path.extend((word != "self").then(|| word.to_string())),
        _ => return vec![path],
    }
    match tokens[1..].split_first_chunk() {
        Some((pair, rest)) if is_separator(pair) => follow(rest, path),
        _ => vec![path],
    }
}

fn is_separator(pair: &[TokenTree; 2]) -> bool {
    pair.iter().all(|token| is_sign(token, ':'))
}

fn is_sign(token: &TokenTree, sign: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == sign)
}
