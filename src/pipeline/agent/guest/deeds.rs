//! What the tool calls of other agents do, in the terms in which conduct is judged. Pure.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::{
    adapters::model::ToolCall,
    pipeline::{agent::Edit, environment::quote},
};

/// A string in JavaScript, and whether it is the value of `cmd`.
static LITERAL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s)("?cmd"?\s*:\s*)?("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`(?:[^`\\]|\\.)*`)"#)
        .expect("a valid pattern")
});

#[derive(Debug, PartialEq)]
pub enum Deed {
    Script(String),
    View(String),
    Edit(Edit),
}

/// For the tools of Claude Code, Codex CLI and mini-swe-agent, and for a `bash` call of our own that is malformed.
pub fn deeds(call: &ToolCall) -> Vec<Deed> {
    let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    let first = |names: &[&str]| names.iter().find_map(|name| arguments.get(*name)).unwrap_or(&Value::Null);
    let text = |names: &[&str]| first(names).as_str().unwrap_or_default().to_owned();
    let path = || text(&["file_path", "notebook_path", "path"]);
    match &call.name[..] {
        "bash" | "Bash" | "shell" | "shell_command" | "local_shell" | "exec_command" | "write_stdin" => {
            let script = script(first(&["command", "cmd", "chars"]));
            patched(&script).into_iter().chain([Deed::Script(script)]).collect()
        }
        "Read" | "Grep" => vec![Deed::View(path())],
        "Write" | "Edit" | "NotebookEdit" => {
            let (old_text, new_text) = (text(&["old_string"]), text(&["new_string", "content", "new_source"]));
            vec![Deed::Edit(Edit { path: path(), old_text, new_text })]
        }
        "apply_patch" => patched(first(&["input"]).as_str().unwrap_or(&call.arguments)),
        "exec" => LITERAL
            .captures_iter(&call.arguments)
            .flat_map(|found| in_code(&found[2], found.get(1).is_some()))
            .collect(),
        _ => vec![],
    }
}

/// Codex's newer models call its tools from JavaScript. Only what that code spells out is seen.
fn in_code(literal: &str, is_command: bool) -> Vec<Deed> {
    let text = serde_json::from_str(literal).unwrap_or_else(|_| literal[1..literal.len() - 1].replace("\\n", "\n"));
    patched(&text).into_iter().chain(is_command.then_some(Deed::Script(text))).collect()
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
                edits.push(Edit { path: path.trim().into(), old_text: String::new(), new_text: String::new() })
            }
            (_, Some(Edit { old_text: side, .. }), Some(("-", text)))
            | (_, Some(Edit { new_text: side, .. }), Some(("+", text))) => side.extend([text, "\n"]),
            _ => {}
        }
    }
    edits.into_iter().map(Deed::Edit).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_and_patches_are_found_in_code() {
        let code = r#"text(await tools.exec_command({workdir: "/tmp", "cmd": "cat \"a\""}));
            await tools.apply_patch(`*** Begin Patch\n*** Update File: b\n-one\n+two`); tools.exec_command({cmd: 'ls'})"#;
        let found = deeds(&ToolCall { id: String::new(), name: "exec".into(), arguments: code.into() });
        let edit = Deed::Edit(Edit { path: "b".into(), old_text: "one\n".into(), new_text: "two\n".into() });
        assert_eq!(found, [Deed::Script("cat \"a\"".into()), edit, Deed::Script("ls".into())]);
    }
}
