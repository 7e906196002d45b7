//! The tools that work on the repository's files. This binary runs them inside the sandbox, where every path
//! resolves, and where a parser that crashes on a strange file takes nothing with it.

mod edit;
mod search;
mod view;

pub use edit::Edit;
pub use search::Search;
pub(super) use view::excerpt;

use std::{fs, io, process, time::Duration};

use anyhow::Result;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{survey::Survey, tools::Reply};
use crate::{
    adapters::sandbox::{Command, WORKSPACE},
    base::text,
    pipeline::{
        environment::{OWN_GIT, Workspace},
        verify::{self, Role},
    },
};

/// The first argument that makes the binary run an errand.
const ENTRY: &str = "__files";
const MAX_FILE_BYTES: u64 = 8 << 20;
const TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Serialize, Deserialize)]
pub enum Errand {
    Survey { issue: String, bytes: usize },
    Search(Search),
    View(Vec<String>),
    Edit(Vec<Edit>),
}

impl Errand {
    /// Fails only when the sandbox does.
    pub async fn run<T: DeserializeOwned>(&self, workspace: &mut Workspace<'_>) -> Result<Result<T, String>> {
        let (command, errand) = (Command::own(ENTRY).timeout(TIMEOUT).output_limit(1 << 20), serde_json::to_vec(self)?);
        let output = workspace.sandbox.run_with(&command, &mut &errand[..]).await?;
        Ok(serde_json::from_slice(&output.stdout).unwrap_or_else(|_| {
            Err(format!("The tool {}; use bash. {}", output.exit, text::headline(&output.text(), 300)))
        }))
    }
}

/// Runs the errand on standard input, if this binary's arguments ask for that.
pub fn serve_errand() -> Option<Result<()>> {
    fn answer(reply: Result<impl Serialize, String>) -> Result<()> {
        Ok(serde_json::to_writer(io::stdout().lock(), &reply)?)
    }
    let serve = || match serde_json::from_reader(io::stdin().lock())? {
        Errand::Survey { issue, bytes } => {
            answer(list(&["--cached"]).map(|paths| Survey::of(&issue, &paths, read, bytes)))
        }
        Errand::Search(search) => answer(search.run()),
        Errand::View(targets) => answer(view::show(&targets)),
        Errand::Edit(edits) => answer(edit::apply(&edits)),
    };
    (std::env::args_os().nth(1)? == ENTRY).then(serve)
}

/// The repository's files and the new ones, under a folder or glob. Source comes first, then tests, then prose.
fn present(within: Option<&str>) -> Result<Vec<String>, String> {
    let within = within.map(relative).filter(|within| !within.is_empty());
    let mut paths = list(&["--cached", "--others", "--exclude-standard", "--", within.unwrap_or(".")])?;
    paths.sort_by_cached_key(|path| (verify::is_prose(path), Role::of(path) != Role::Source));
    Ok(paths)
}

fn list(options: &[&str]) -> Result<Vec<String>, String> {
    let mut git = process::Command::new("git");
    git.args(["--git-dir", OWN_GIT, "--work-tree", WORKSPACE, "ls-files", "-z"]).args(options);
    match git.output().map_err(|error| error.to_string())? {
        listed if listed.status.success() => {
            Ok(text::decode(&listed.stdout).split_terminator('\0').map(String::from).collect())
        }
        failed => Err(text::headline(&text::decode(&failed.stderr), 300)),
    }
}

fn relative(path: &str) -> &str {
    let inside = path.strip_prefix(WORKSPACE).filter(|rest| rest.is_empty() || rest.starts_with('/'));
    inside.map_or(path, |rest| rest.trim_start_matches('/')).trim_start_matches("./")
}

fn read_bytes(path: &str) -> Result<Vec<u8>, String> {
    let failed = |error| format!("{path}: {error}");
    match fs::metadata(path).map_err(failed)? {
        file if !file.is_file() => Err(format!("{path} is not a file.")),
        file if file.len() > MAX_FILE_BYTES => {
            Err(format!("{path} is larger than {} MiB; use bash.", MAX_FILE_BYTES >> 20))
        }
        _ => fs::read(path).map_err(failed),
    }
}

fn read(path: &str) -> Reply {
    let content = text::decode(&read_bytes(path)?).into_owned();
    if content.contains('\0') { Err(format!("{path} is a binary file.")) } else { Ok(content) }
}

/// One reply for the parts of a call, which fails if any did.
fn joined(parts: impl IntoIterator<Item = Reply>) -> Reply {
    let parts: Vec<_> = parts.into_iter().collect();
    let text = parts.iter().map(|(Ok(text) | Err(text))| text.trim_end_matches('\n')).collect::<Vec<_>>().join("\n");
    match parts.iter().all(Result::is_ok) {
        _ if parts.is_empty() => Err("The list is empty.".into()),
        true => Ok(text),
        false => Err(text),
    }
}
