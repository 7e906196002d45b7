//! What the tool calls of other agents do, in the terms in which conduct is judged. Pure.

use serde_json::Value;

use crate::{environment::quote, model::ToolCall};

#[derive(Debug, PartialEq)]
pub enum Deed {
    Script(String),
    View(String),
    Edit { path: String, old: String, new: String },
}

/// For the tools of Claude Code and Codex CLI. mini-swe-agent's one tool has the form of our own.
pub fn deeds(call: &ToolCall) -> Vec<Deed> {
    let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    let first = |names: &[&str]| names.iter().find_map(|name| arguments.get(*name)).unwrap_or(&Value::Null);
    let text = |names: &[&str]| first(names).as_str().unwrap_or_default().to_owned();
    let path = || text(&["file_path", "notebook_path", "path"]);
    match &call.name[..] {
        "Bash" | "shell" | "shell_command" | "local_shell" | "exec_command" | "write_stdin" => {
            let script = script(first(&["command", "cmd", "chars"]));
            patched(&script).into_iter().chain([Deed::Script(script)]).collect()
        }
        "Read" | "Grep" => vec![Deed::View(path())],
        "Write" | "Edit" | "NotebookEdit" => {
            vec![Deed::Edit {
                path: path(),
                old: text(&["old_string"]),
                new: text(&["new_string", "content", "new_source"]),
            }]
        }
        "apply_patch" => patched(first(&["input"]).as_str().unwrap_or(&call.arguments)),
        _ => vec![],
    }
}

fn script(command: &Value) -> String {
    let Some(words) = command.as_array() else { return command.as_str().unwrap_or_default().into() };
    match &words.iter().filter_map(Value::as_str).collect::<Vec<_>>()[..] {
        [shell, "-c" | "-lc", script] if shell.ends_with("sh") => (*script).into(),
        words => words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" "),
    }
}

/// The edits in Codex's own form of patch, which it also passes through the shell.
fn patched(patch: &str) -> Vec<Deed> {
    let mut edits = vec![];
    for line in patch.lines() {
        let heads = ["*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "];
        match (heads.iter().find_map(|head| line.strip_prefix(head)), edits.last_mut(), line.split_at_checked(1)) {
            (Some(path), ..) => {
                edits.push(Deed::Edit { path: path.trim().into(), old: String::new(), new: String::new() })
            }
            (_, Some(Deed::Edit { old: side, .. }), Some(("-", text)))
            | (_, Some(Deed::Edit { new: side, .. }), Some(("+", text))) => side.extend([text, "\n"]),
            _ => {}
        }
    }
    edits
}
