//! A dataset's tasks by what they have in common, so that admitting one does not take comparing it with all. Pure.

use std::collections::{BTreeSet, HashMap};

use super::{Member, split::Likeness};

/// A mark that more tasks have than this is simply common.
const COMMON: usize = 16;

#[derive(Default)]
pub struct Kindred {
    tasks: Vec<(Member, Likeness)>,
    places: HashMap<String, u32>,
    /// Each mark, with the place of a task that has it, or had it before it was replaced.
    marks: BTreeSet<(u32, u32)>,
}

impl Kindred {
    /// In place of any task of its id.
    pub fn add(&mut self, member: Member, likeness: Likeness) {
        let place = *self.places.entry(member.id.clone()).or_insert(self.tasks.len() as u32);
        self.marks.extend(likeness.phrases().chain(likeness.ties()).map(|mark| (mark, place)));
        match self.tasks.get_mut(place as usize) {
            Some(task) => *task = (member, likeness),
            None => self.tasks.push((member, likeness)),
        }
    }

    /// By id: the task of this id, all its kin, and a few others.
    pub fn near(&self, id: &str, likeness: &Likeness) -> impl Iterator<Item = (&Member, &Likeness)> + use<'_> {
        let holders = |mark| self.marks.range((mark, 0)..=(mark, u32::MAX)).map(|(_, place)| *place);
        // A statement that resembles this one has half of its phrases, and so one of any majority of them. Taking the
        // rarest leaves out those of an issue template.
        let mut phrases: Vec<_> = likeness.phrases().collect();
        phrases.sort_by_cached_key(|phrase| holders(*phrase).take(COMMON).count());
        phrases.truncate(phrases.len() / 2 + 1);
        let sharing = phrases.into_iter().chain(likeness.ties()).flat_map(holders);
        let places: BTreeSet<_> = sharing.chain(self.places.get(id).copied()).collect();
        let mut near: Vec<_> = places.into_iter().map(|place| &self.tasks[place as usize]).collect();
        near.sort_by_key(|(member, _)| &member.id);
        near.into_iter().map(|(member, likeness)| (member, likeness))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        adapters::git::{FileChange, Patch},
        workflows::dataset::{Split, Task, split::place},
    };

    fn task(id: usize, statement: &str, [removed, added]: [&[&str]; 2], key: usize) -> (Member, Likeness) {
        let fix = Patch { base: "".into(), commit: "".into(), changes: vec![FileChange::of("a.py", removed, added)] };
        let (id, created_at) = (format!("{id:04}"), Some(Default::default()));
        let task = Task { created_at, fix: id.clone(), related: vec![key.to_string()], ..Task::default() };
        let member = Member { id, hash: String::new(), split: Split::Holdout, created_at, kin: vec![] };
        (member, Likeness::of(&task, statement, &fix))
    }

    #[test]
    fn the_near_tasks_give_the_same_kin_as_all_tasks() {
        let (mut random, mut kindred, mut found) = (fastrand::Rng::with_seed(1), Kindred::default(), 0);
        let mut all = std::collections::BTreeMap::new();
        for _ in 0..120 {
            let start = random.usize(..400);
            let statement: String = (start..start + random.usize(..120)).map(|word| format!("w{word} ")).collect();
            let [removed, added] = [(); 2].map(|()| format!("a_long_enough_line = {}", random.usize(..160)));
            let (member, likeness) =
                task(random.usize(..100), &statement, [&[&removed], &[&added]], random.usize(..160));
            let everyone = all.values().map(|(member, likeness)| (member, likeness));
            let expected = place(&member.id, &likeness, None, everyone).unwrap();
            assert_eq!(place(&member.id, &likeness, None, kindred.near(&member.id, &likeness)).unwrap(), expected);
            found += expected.1.len();
            kindred.add(member.clone(), likeness.clone());
            all.insert(member.id.clone(), (member, likeness));
        }
        assert!(found > 120);
    }

    #[test]
    fn a_shared_template_makes_no_task_near() {
        let report = |id: usize| {
            let own: String = (0..12).map(|word| format!("w{id}x{word} ")).collect();
            task(id, &format!("Describe the bug and the steps to reproduce it: {own}"), [&[], &[]], id)
        };
        let mut kindred = Kindred::default();
        (0..100).map(report).for_each(|(member, likeness)| kindred.add(member, likeness));
        assert_eq!([7, 100].map(|id| kindred.near("new", &report(id).1).count()), [1, 0]);
    }
}
