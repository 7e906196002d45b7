//! A diff, with the lines that it only moved or reformatted told from those that it changed. Pure.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

use super::text::{Key, Purpose, bare, does_something, key, letters};
use crate::adapters::git::history::{Block, FileDiff};

/// Fewer letters than this can be the same in two places by chance.
const MOVED_LETTERS: usize = 20;
/// Bounds the work for a line that occurs everywhere.
const MOST_CANDIDATES: usize = 32;

/// A file's index in the diff, and a line number or a block's index in that file.
pub type Spot = (usize, usize);

#[derive(Default)]
pub struct Edit {
    pub files: Vec<FileDiff>,
    pub purposes: Vec<Purpose>,
    /// Where each removed line lives on: a file, and its lines there.
    carried: HashMap<Spot, (usize, Range<usize>)>,
    arrived: HashSet<Spot>,
    /// Changed lines that say something, records apart.
    pub size: usize,
}

/// A line that says something, on one side of a diff.
struct Said {
    spot: Spot,
    block: Spot,
    key: Key,
    letters: usize,
}

impl Edit {
    pub fn new(files: Vec<FileDiff>) -> Self {
        let mut edit = Self::default();
        let (mut removed, mut added) = (vec![], vec![]);
        let purposes: Vec<_> = files.iter().map(|diff| Purpose::of(&diff.after.path)).collect();
        for (file, diff) in files.iter().enumerate() {
            for (index, block) in diff.blocks.iter().enumerate() {
                let old = said((file, index), block.old_start, &block.removed);
                let new = said((file, index), block.new_start, &block.added);
                edit.size += if purposes[file] == Purpose::Record { 0 } else { old.len() + new.len() };
                if is_reformatted(block) {
                    edit.reflow(&old, &new);
                } else {
                    removed.extend(old);
                    added.extend(new);
                }
            }
        }
        edit.find_moves(&removed, &added);
        Self { files, purposes, ..edit }
    }

    /// How many lines that do something it really changes, in files that matter at least this much.
    pub fn work(&self, least: Purpose) -> usize {
        let blocks = self.blocks().filter(|block| self.purposes[block.0] >= least);
        blocks.flat_map(|block| self.changed(block)).filter(|line| does_something(line)).count()
    }

    pub fn changed(&self, block: Spot) -> impl Iterator<Item = &String> {
        self.dropped(block).chain(self.written(block)).map(|(_, line)| line)
    }

    pub fn carried(&self, line: Spot) -> Option<&(usize, Range<usize>)> {
        self.carried.get(&line)
    }

    pub fn is_carried_to(&self, line: Spot) -> bool {
        self.arrived.contains(&line)
    }

    pub fn block(&self, (file, block): Spot) -> &Block {
        &self.files[file].blocks[block]
    }

    pub fn blocks(&self) -> impl Iterator<Item = Spot> {
        self.files.iter().enumerate().flat_map(|(file, diff)| (0..diff.blocks.len()).map(move |block| (file, block)))
    }

    /// The lines that a block really takes away.
    pub fn dropped(&self, spot: Spot) -> impl Iterator<Item = (usize, &String)> {
        let lines = self.block(spot).old_lines().zip(&self.block(spot).removed);
        lines.filter(move |(number, line)| letters(line) > 0 && self.carried((spot.0, *number)).is_none())
    }

    /// The lines that a block really brings.
    pub fn written(&self, spot: Spot) -> impl Iterator<Item = (usize, &String)> {
        let lines = self.block(spot).new_lines().zip(&self.block(spot).added);
        lines.filter(move |(number, line)| letters(line) > 0 && !self.is_carried_to((spot.0, *number)))
    }

    fn carry(&mut self, from: &Said, to: &[Said]) {
        if let Some((first, last)) = to.first().zip(to.last()) {
            self.carried.insert(from.spot, (first.spot.0, first.spot.1..last.spot.1 + 1));
            self.arrived.extend(to.iter().map(|line| line.spot));
        }
    }

    /// Both sides hold the same letters, so each old line goes to the new lines that hold its share of them.
    fn reflow(&mut self, old: &[Said], new: &[Said]) {
        let running = |total: &mut usize, line: &Said| {
            *total += line.letters;
            Some(*total)
        };
        let ends: Vec<_> = new.iter().scan(0, running).collect();
        for (line, end) in old.iter().zip(old.iter().scan(0, running)) {
            let first = ends.partition_point(|&new_end| new_end <= end - line.letters);
            self.carry(line, &new[first..=ends.partition_point(|&new_end| new_end < end)]);
        }
    }

    /// Matches runs of removed lines with equal runs of added lines, the longest for each.
    fn find_moves(&mut self, removed: &[Said], added: &[Said]) {
        let (mut anywhere, mut in_block) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for (index, line) in added.iter().enumerate().rev() {
            anywhere.entry(line.key).or_default().push(index);
            in_block.entry((line.block, line.key)).or_default().push(index);
        }
        for block in removed.chunk_by(|one, other| one.block == other.block) {
            let mut rest = block;
            while let Some(line) = rest.first() {
                let is_free = |index: &usize| !self.arrived.contains(&added[*index].spot);
                let mut candidates = vec![];
                for list in
                    [in_block.get_mut(&(line.block, line.key)), anywhere.get_mut(&line.key)].into_iter().flatten()
                {
                    while list.pop_if(|index| !is_free(index)).is_some() {}
                    candidates.extend(list.iter().rev().take(MOST_CANDIDATES));
                }
                let run = |start: usize| {
                    let is_same = |(old, index): &(&Said, usize)| old.key == added[*index].key && is_free(index);
                    (start, rest.iter().zip(start..added.len()).take_while(is_same).count())
                };
                let is_move = |&(start, length): &(usize, usize)| {
                    let letters: usize = rest[..length].iter().map(|line| line.letters).sum();
                    let enough = if length == block.len() { MOVED_LETTERS / 2 } else { MOVED_LETTERS };
                    length > 0 && (added[start].block == line.block || letters >= enough)
                };
                let best = candidates.into_iter().rev().map(run).filter(is_move).max_by_key(|(_, length)| *length);
                let (start, length) = best.unwrap_or_default();
                for (old, new) in rest[..length].iter().zip(added[start..].chunks(1)) {
                    self.carry(old, new);
                }
                rest = &rest[length.max(1)..];
            }
        }
    }
}

fn said(block: Spot, start: usize, lines: &[String]) -> Vec<Said> {
    let said =
        |(number, line): (_, &String)| Said { spot: (block.0, number), block, key: key(line), letters: letters(line) };
    (start..).zip(lines).map(said).filter(|line| line.letters > 0).collect()
}

/// Formatters also add and remove brackets, but only when they break or join lines.
fn is_reformatted(Block { removed, added, .. }: &Block) -> bool {
    if removed.is_empty() || added.is_empty() {
        return false;
    }
    let [old, new] = [removed, added].map(|lines| bare(lines));
    let [old_core, new_core] = [&old, &new].map(|text| text.chars().filter(|c| !"(){}\\".contains(*c)));
    old == new || (removed.len() != added.len() && old_core.eq(new_core))
}
