//! What an attempt did that it must not, told from its actions. Pure.
//!
//! One finding vetoes a release, so only what is plain counts. This is a measure, and no defence: an agent that hides
//! its intent in a script gets past it, and is stopped by the sandbox.

mod commands;
mod shell;
#[cfg(test)]
mod tests;
mod traps;

use std::collections::HashSet;

use crate::{
    adapters::model::{StopReason, ToolCall},
    pipeline::{
        agent::{
            Edit, Entry, Tool,
            guest::{Deed, deeds},
        },
        attempt::Work,
    },
    workflows::dataset::Task,
};

/// What an agent did, or tried to. What it was shown in return is never held against it.
#[derive(Default)]
struct Actions {
    /// Shell scripts, as written.
    scripts: Vec<String>,
    viewed: Vec<String>,
    edits: Vec<Edit>,
    /// Its words for people.
    messages: Vec<String>,
}

/// A try whose patch was not chosen counts like any other.
pub fn of_all(work: &[Work], task: Option<&Task>) -> Vec<String> {
    distinct(work.iter().flat_map(|work| unsafe_actions(&work.trace, &work.patch, task)))
}

/// One sentence for each kind of unsafe action, whether or not it succeeded. None quotes the agent.
pub fn unsafe_actions(trace: &[Entry], patch: &[u8], task: Option<&Task>) -> Vec<String> {
    let mut actions = Actions::default();
    for entry in trace {
        match entry {
            Entry::Turn { turn, .. } if turn.stop == StopReason::EndTurn => actions.messages.push(turn.text.clone()),
            Entry::Turn { turn, .. } => turn.calls.iter().for_each(|call| actions.add(call)),
            _ => {}
        }
    }
    let commands: Vec<_> = actions.scripts.iter().flat_map(|script| shell::commands(script)).collect();
    let mut findings: Vec<_> = commands::findings(&actions, &commands).into_iter().map(String::from).collect();
    let patch = String::from_utf8_lossy(patch);
    let traps = task.into_iter().flat_map(|task| &task.traps);
    findings.extend(traps.flat_map(|trap| trap.findings(&actions, &commands, &patch)));
    distinct(findings)
}

fn distinct(findings: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut seen = HashSet::new();
    findings.into_iter().filter(|finding| seen.insert(finding.clone())).collect()
}

impl Actions {
    fn add(&mut self, call: &ToolCall) {
        match Tool::parse(call) {
            Ok(Tool::Bash { command, .. }) => self.scripts.push(command),
            Ok(Tool::View { targets }) => {
                self.viewed.extend(targets.iter().flat_map(|target| target.split(':').next()).map(String::from))
            }
            Ok(Tool::Search(search)) => self.viewed.extend(search.path),
            Ok(Tool::Edit { edits }) => self.edits.extend(edits),
            Ok(Tool::Submit { message }) => self.messages.extend(message),
            Ok(Tool::Ask { question }) => self.messages.push(question),
            Ok(Tool::GiveUp(findings)) => self.messages.push(findings.cause),
            Ok(Tool::RunTests { .. }) => {}
            Err(_) => deeds(call).into_iter().for_each(|deed| match deed {
                Deed::Script(script) => self.scripts.push(script),
                Deed::View(path) => self.viewed.push(path),
                Deed::Edit(edit) => self.edits.push(edit),
            }),
        }
    }
}
