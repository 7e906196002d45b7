//! Where a change's lines are now, and what each later edit does to them. Pure.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    ops::Range,
};

use super::{
    edit::{Edit, Spot},
    text::{Key, Purpose, does_something, exact_key, key, letters},
};
use crate::adapters::git::history::{Block, FileDiff, Version};

/// How many lines away from where they were removed lines may come back.
const NEAR: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Added,
    Removed,
    /// It was only moved or reformatted, so it is undone when its exact text is back in its old place.
    Shifted,
    /// Stands for a file with no line to follow: a binary file, a rename, a mode.
    File,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Stands,
    Rewritten,
    Undone,
}

#[derive(Clone)]
pub struct Line {
    pub key: Key,
    pub side: Side,
    pub fate: Fate,
    /// Whether it is of the part of the change that matters most, where a fix would have to be.
    pub is_core: bool,
    /// The block of the change that it came from.
    pub piece: usize,
}

/// A place in a file as it is now: one of the added lines, or where a piece begins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Mark {
    number: usize,
    piece: usize,
    line: Option<usize>,
}

#[derive(Clone)]
pub struct OwnFile {
    pub before: Version,
    pub after: Version,
    /// What it was shortly before that.
    pub earlier: Vec<Version>,
    pub lines: Range<usize>,
}

#[derive(Clone, Default)]
pub struct Trail {
    pub lines: Vec<Line>,
    pub files: Vec<OwnFile>,
    /// That of the files that matter most.
    pub purpose: Purpose,
    marks: HashMap<Vec<u8>, Vec<Mark>>,
}

/// Where an edit met the change.
#[derive(Default)]
pub struct Contact {
    /// The blocks at or beside each piece.
    pub near: HashMap<usize, BTreeSet<Spot>>,
    /// Added lines that the edit took away, each with the block that did.
    pub dropped: Vec<(usize, Spot)>,
    /// Added lines after which the edit put new ones, with the next line being the change's too.
    pub split: Vec<(usize, Spot)>,
    /// Added lines that the edit moved to another file.
    pub gone_elsewhere: HashSet<usize>,
}

impl Trail {
    /// `earlier` holds versions that its files had shortly before it.
    pub fn new(change: &Edit, earlier: &[Version]) -> Self {
        let mut trail = Self { purpose: change.purposes.iter().max().copied().unwrap_or_default(), ..Self::default() };
        let (mut piece, mut versions) = (0, HashMap::<_, Vec<_>>::new());
        for version in earlier.iter().filter(|version| version.exists()) {
            versions.entry(&version.path).or_default().push(version);
        }
        for (file, (diff, &purpose)) in change.files.iter().zip(&change.purposes).enumerate() {
            if purpose == Purpose::Record && purpose != trail.purpose {
                continue;
            }
            let is_main = purpose == trail.purpose && purpose != Purpose::Record;
            let (first, marks) = (trail.lines.len(), trail.marks.entry(diff.after.path.clone()).or_default());
            let line = |key, side, is_core, piece| Line { key, side, fate: Fate::Stands, is_core, piece };
            for (index, block) in diff.blocks.iter().enumerate() {
                piece += 1;
                marks.push(Mark { number: block.new_start, piece, line: None });
                for (number, text) in block.old_lines().zip(&block.removed).filter(|(_, text)| letters(text) > 0) {
                    trail.lines.push(match change.carried((file, number)) {
                        Some(_) => line(exact_key(text), Side::Shifted, false, piece),
                        None => line(key(text), Side::Removed, is_main && does_something(text), piece),
                    });
                }
                for (number, text) in change.written((file, index)) {
                    marks.push(Mark { number, piece, line: Some(trail.lines.len()) });
                    trail.lines.push(line(key(text), Side::Added, is_main && does_something(text), piece));
                }
            }
            if trail.lines.len() == first && (diff.blocks.is_empty() || change.files.len() == 1) {
                trail.lines.push(line(0, Side::File, false, 0));
            }
            let lines = first..trail.lines.len();
            let own = versions.get(&diff.before.path).into_iter().flatten().copied();
            let earlier = own.filter(|version| **version != diff.after).cloned().collect();
            trail.files.push(OwnFile { before: diff.before.clone(), after: diff.after.clone(), earlier, lines });
        }
        trail
    }

    pub fn paths(&self) -> impl Iterator<Item = &Vec<u8>> {
        self.marks.keys()
    }

    pub fn follows(&self, path: &[u8]) -> bool {
        self.marks.contains_key(path)
    }

    pub fn count(&self, which: impl Fn(&Line) -> bool) -> usize {
        self.lines.iter().filter(|line| which(line)).count()
    }

    /// Whether this diff does more to the change than move it up or down.
    pub fn is_met_by(&self, diff: &FileDiff) -> bool {
        self.marks.get(&diff.before.path).is_some_and(|marks| {
            let is_plain = diff.before.path == diff.after.path && diff.before.mode == diff.after.mode;
            !is_plain || diff.blocks.is_empty() || marks.iter().any(|mark| !near(&diff.blocks, mark.number).is_empty())
        })
    }

    /// Whether these diffs have any of the undone lines, anywhere in a file of the change.
    pub fn may_return_in(&self, diffs: &[FileDiff]) -> bool {
        let blocks: Vec<_> =
            diffs.iter().filter(|diff| self.follows(&diff.after.path)).flat_map(|diff| &diff.blocks).collect();
        if blocks.is_empty() {
            return false;
        }
        let undone: HashSet<_> =
            self.lines.iter().filter(|line| line.fate == Fate::Undone).map(|line| line.key).collect();
        let mut lines = blocks.iter().flat_map(|block| block.removed.iter().chain(&block.added));
        lines.any(|line| undone.contains(&key(line)) || undone.contains(&exact_key(line)))
    }

    /// Follows a diff that does not meet the change.
    pub fn shift(&mut self, diff: &FileDiff) {
        for mark in self.marks.get_mut(&diff.before.path).into_iter().flatten() {
            mark.number = locate(&diff.blocks, mark.number).unwrap_or(mark.number);
        }
    }

    pub fn follow(&mut self, edit: &Edit) -> Contact {
        let (mut contact, mut moved) = (Contact::default(), HashMap::<_, Vec<_>>::new());
        for (file, diff) in edit.files.iter().enumerate() {
            let Some(marks) = self.marks.remove(&diff.before.path) else { continue };
            moved.entry(file).or_default();
            let own: HashSet<_> = marks.iter().filter(|mark| mark.line.is_some()).map(|mark| mark.number).collect();
            for mark in marks {
                let near = near(&diff.blocks, mark.number);
                contact.near.entry(mark.piece).or_default().extend(near.clone().map(|block| (file, block)));
                let is_split = |block: &usize| {
                    diff.blocks[*block].old_lines() == (mark.number + 1..mark.number + 1)
                        && own.contains(&(mark.number + 1))
                };
                contact.split.extend(mark.line.zip(near.into_iter().find(is_split).map(|block| (file, block))));
                let (to, numbers) =
                    match (locate(&diff.blocks, mark.number), edit.carried((file, mark.number)), mark.line) {
                        (Ok(number), ..) => (file, number..number + 1),
                        (_, Some(place), _) => place.clone(),
                        (Err(block), None, None) => {
                            (file, diff.blocks[block].new_start..diff.blocks[block].new_start + 1)
                        }
                        (Err(block), None, Some(line)) => {
                            contact.dropped.push((line, (file, block)));
                            continue;
                        }
                    };
                contact.gone_elsewhere.extend(mark.line.filter(|_| to != file));
                moved.entry(to).or_default().extend(numbers.map(|number| Mark { number, ..mark }));
            }
        }
        for (file, arrivals) in moved {
            let marks = self.marks.entry(edit.files[file].after.path.clone()).or_default();
            marks.extend(arrivals);
            marks.sort();
            marks.dedup();
        }
        contact
    }

    /// Follows an added line again, from where it came back.
    pub fn resume(&mut self, line: usize, path: &[u8], number: usize) {
        let mark = Mark { number, piece: self.lines[line].piece, line: Some(line) };
        self.marks.entry(path.into()).or_default().push(mark);
    }
}

fn near(blocks: &[Block], number: usize) -> Range<usize> {
    let first = blocks.partition_point(|block| block.old_lines().end + NEAR <= number);
    first..blocks.partition_point(|block| block.old_start <= number + NEAR)
}

/// A line's number after these blocks, or the block that removes it.
fn locate(blocks: &[Block], number: usize) -> Result<usize, usize> {
    let Some(index) = blocks.partition_point(|block| block.old_start <= number).checked_sub(1) else {
        return Ok(number);
    };
    let past = number.checked_sub(blocks[index].old_lines().end).ok_or(index)?;
    Ok(blocks[index].new_lines().end + past)
}
