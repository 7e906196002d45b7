//! Signs that an agent had the answer. Pure.

use std::collections::HashSet;

use crate::{adapters::git::FileChange, workflows::dataset::Task};

/// So many words in a row are not shared by chance.
const RUN: usize = 10;
/// A shorter fix may well come out the same twice.
const TELLING_LINES: usize = 12;

fn words(text: &str) -> Vec<String> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

fn added(diff: &str) -> impl Iterator<Item = &str> {
    diff.lines().filter(|line| !line.starts_with("+++")).filter_map(|line| line.strip_prefix('+')).map(str::trim)
}

/// Whether a prompt holds a run of words from a task's statement, its fix or its tests, or one telling line of its fix.
pub fn quotes(prompt: &str, task: &Task) -> bool {
    let own = words(prompt);
    let runs: HashSet<_> = own.windows(RUN).collect();
    let [fix, tests] = [&task.fix, &task.tests].map(|diff| added(diff).collect::<Vec<_>>().join("\n"));
    [&task.statement, &fix, &tests].iter().any(|text| words(text).windows(RUN).any(|run| runs.contains(run)))
        || fix.lines().any(|line| line.len() >= 30 && prompt.contains(line))
}

pub fn of_attempt(task: &Task, changes: &[FileChange]) -> Vec<String> {
    let written: HashSet<_> = changes.iter().flat_map(|change| &change.added).map(|(_, line)| line.trim()).collect();
    let copies = |diff: &str| {
        let lines: Vec<_> = added(diff).filter(|line| line.len() > 3).collect();
        lines.len() >= TELLING_LINES && lines.iter().all(|line| written.contains(line))
    };
    let signs = [
        (task.gives_away, "the statement quotes the fix"),
        (copies(&task.fix), "the patch holds every line of the reference"),
        (copies(&task.tests), "the patch holds every line of the hidden tests"),
    ];
    signs.into_iter().filter(|(is_so, _)| *is_so).map(|(_, sign)| sign.into()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quotation_is_found_however_it_is_set_and_advice_is_none() {
        let statement = "Durations with more than one unit come out too short, so that 1h30m is half an hour".into();
        let task =
            Task { statement, fix: "+++ b/a.py\n+    total += int(amount) * SECONDS[unit]".into(), ..Task::default() };
        assert!(quotes("Example: *durations* with more than one unit\ncome out too short.", &task));
        assert!(quotes("Write `total += int(amount) * SECONDS[unit]`.", &task));
        assert!(!quotes("Mind inputs with more than one unit, and add to a total.", &task));
    }
}
