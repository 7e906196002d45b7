//! Development and holdout. A task's side is settled when it is admitted, and its kin are on the same side. Pure.

use std::collections::{BTreeSet, HashMap};

use clap::ValueEnum;
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Member, Task, marks};
use crate::{adapters::git::Patch, base::digest};

const HOLDOUT_PERCENT: u32 = 30;
const SKETCH_SIZE: usize = 64;
/// Unrelated fixes often have a shorter line in common.
const DISTINCT_LENGTH: usize = 20;
/// For how long a change to a fix's own lines counts as more of the same work.
const FOLLOW_UP: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ValueEnum, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Split {
    #[value(alias = "dev")]
    Development,
    Holdout,
}

crate::base::display_as_serialized!(Split);

/// Enough of a task to tell its kin, without loading it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Likeness {
    keys: Vec<String>,
    date: Option<Timestamp>,
    statement: Sketch,
    added: Sketch,
    removed: Sketch,
}

/// The smallest hashes of a set, which are a fair sample of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Sketch(BTreeSet<u32>);

fn hash(text: &str) -> u32 {
    u32::from_str_radix(&digest([text])[..8], 16).expect("hexadecimal digits")
}

impl Sketch {
    fn of(items: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let hashes: BTreeSet<_> = items.into_iter().map(|item| hash(item.as_ref())).collect();
        Self(hashes.into_iter().take(SKETCH_SIZE).collect())
    }

    /// Whether the two sets have half of their union in common.
    fn resembles(&self, other: &Self) -> bool {
        let sample: Vec<_> = self.0.union(&other.0).take(SKETCH_SIZE).collect();
        let shared = sample.iter().filter(|hash| self.0.contains(hash) && other.0.contains(hash)).count();
        shared > 0 && shared * 2 >= sample.len()
    }
}

impl Likeness {
    /// `issue` is the statement without any wording of ours around it.
    pub fn of(task: &Task, issue: &str, fix: &Patch) -> Self {
        let issue = issue.to_lowercase();
        let words: Vec<_> = issue.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let [added, removed] = marks::telling_lines(fix, DISTINCT_LENGTH).map(Sketch::of);
        let same_fix = (!fix.changes.is_empty()).then(|| format!("fix {}", digest([&task.fix])));
        Self {
            keys: task.related.iter().cloned().chain(same_fix).collect(),
            date: task.created_at,
            statement: Sketch::of(words.windows(3).map(|phrase| phrase.join(" "))),
            added,
            removed,
        }
    }

    /// A sample of the statement, as hashes.
    pub fn phrases(&self) -> impl Iterator<Item = u32> {
        self.statement.0.iter().copied()
    }

    /// Kin whose statements do not resemble each other share one of these hashes.
    pub fn ties(&self) -> impl Iterator<Item = u32> {
        self.keys.iter().map(|key| hash(key)).chain(self.added.0.union(&self.removed.0).copied())
    }

    fn is_kin(&self, other: &Self) -> bool {
        let is_soon = self.date.zip(other.date).is_some_and(|(a, b)| a.duration_since(b).abs() <= FOLLOW_UP);
        let reworks = |a: &Self, b: &Self| !a.removed.0.is_disjoint(&b.added.0);
        self.keys.iter().any(|key| other.keys.contains(key))
            || self.statement.resembles(&other.statement)
            || self.added.resembles(&other.added)
            || is_soon && (reworks(self, other) || reworks(other, self))
    }
}

/// A new task's side, and its kin among the `others`. An error is a reason to refuse it.
pub fn place<'a>(
    id: &str,
    likeness: &Likeness,
    preferred: Option<Split>,
    others: impl Iterator<Item = (&'a Member, &'a Likeness)>,
) -> Result<(Split, Vec<String>), String> {
    let kin: Vec<_> =
        others.filter(|(other, its)| other.id == id || likeness.is_kin(its)).map(|(kin, _)| kin).collect();
    let on = |split| kin.iter().find(|member| member.split == split);
    let split = match (on(Split::Development), on(Split::Holdout)) {
        (Some(one), Some(other)) => {
            return Err(format!("it is related to `{}` and `{}`, and would leak across their split", one.id, other.id));
        }
        (Some(only), None) | (None, Some(only)) => only.split,
        (None, None) if hash(id) % 100 < HOLDOUT_PERCENT => preferred.unwrap_or(Split::Holdout),
        (None, None) => preferred.unwrap_or(Split::Development),
    };
    Ok((split, kin.iter().map(|member| member.id.clone()).filter(|other| other != id).collect()))
}

/// Holds out the tasks from `date` on, but for those that have older or undated kin, however distant.
pub fn cut(members: &mut [Member], date: Timestamp) {
    let mut neighbours = HashMap::<&str, Vec<&str>>::new();
    for (member, kin) in members.iter().flat_map(|member| member.kin.iter().map(move |kin| (&member.id, kin))) {
        neighbours.entry(member).or_default().push(kin);
        neighbours.entry(kin).or_default().push(member);
    }
    let older = members.iter().filter(|member| member.created_at.is_none_or(|created| created < date));
    let (mut reached, mut seen): (Vec<_>, BTreeSet<String>) = (older.map(|member| &member.id[..]).collect(), [].into());
    while let Some(id) = reached.pop() {
        reached.extend(neighbours.remove(id).unwrap_or_default());
        seen.insert(id.into());
    }
    for member in members {
        member.split = if seen.contains(&member.id) { Split::Development } else { Split::Holdout };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::adapters::git::FileChange;

    fn likeness(statement: &str, day: i64, removed: &[&str], added: &[&str]) -> Likeness {
        let fix = Patch { base: "".into(), commit: "".into(), changes: vec![FileChange::of("a.py", removed, added)] };
        let created_at = Timestamp::from_second(day * 86_400).ok();
        Likeness::of(&Task { created_at, fix: format!("{statement}{day}"), ..Task::default() }, statement, &fix)
    }

    fn member(id: &str, split: Split, second: i64, kin: &[&str]) -> Member {
        let (created_at, kin) = (Timestamp::from_second(second).ok(), kin.iter().map(|id| id.to_string()).collect());
        Member { id: id.into(), hash: String::new(), split, created_at, kin }
    }

    #[test]
    fn kin_are_near_duplicates_and_prompt_rework() {
        let line = ["total += int(amount) * unit"];
        let first = likeness("Parsing a duration with two units drops the first of them", 0, &[], &line);
        assert!(first.is_kin(&likeness("parsing a duration with two units drops the first!", 99, &[], &[])));
        assert!(first.is_kin(&likeness("Other words", 99, &[], &line)));
        assert!(first.is_kin(&likeness("Other words", 9, &line, &[])));
        assert!(!first.is_kin(&likeness("Parsing a date drops its zone", 99, &line, &[])));
    }

    #[test]
    fn a_task_follows_its_kin_and_cannot_join_both_sides() {
        let keyed =
            |keys: &[&str]| Likeness { keys: keys.iter().map(|key| key.to_string()).collect(), ..Default::default() };
        let others = [
            (member("a", Split::Holdout, 0, &[]), keyed(&["1"])),
            (member("b", Split::Development, 0, &[]), keyed(&["2"])),
        ];
        let side = |id: &str, keys| place(id, &keyed(keys), None, others.iter().map(|(a, b)| (a, b))).map(|to| to.0);
        let held_out = |keys| (0..1000).filter(|id| side(&id.to_string(), keys) == Ok(Split::Holdout)).count();
        assert_eq!((held_out(&["1"]), held_out(&["2"])), (1000, 0));
        assert!((250..350).contains(&held_out(&[])));
        assert!(side("c", &["1", "2"]).unwrap_err().contains("`b` and `a`"));
    }

    #[test]
    fn a_cut_by_date_keeps_families_whole() {
        let any = Split::Holdout;
        let mut members = [
            member("a", any, 9, &[]),
            member("b", any, 9, &["a"]),
            member("c", any, 1, &["b"]),
            member("d", any, 5, &[]),
        ];
        cut(&mut members, Timestamp::from_second(5).unwrap());
        assert_eq!(members.map(|member| member.split == Split::Holdout), [false, false, false, true]);
    }
}
