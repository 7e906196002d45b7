//! Which of a change's lines an edit undoes, or brings back. Pure.

use std::collections::{HashMap, HashSet};

use super::{
    edit::{Edit, Spot},
    text::{Key, exact_key, key},
    trail::{Contact, Fate, OwnFile, Side, Trail},
};
use crate::adapters::git::history::FileDiff;

/// How often each thing occurs.
pub struct Tally<T>(HashMap<T, usize>);

impl<T: Eq + std::hash::Hash> Tally<T> {
    pub fn of(things: impl IntoIterator<Item = T>) -> Self {
        let mut counts = HashMap::new();
        things.into_iter().for_each(|thing| *counts.entry(thing).or_default() += 1);
        Self(counts)
    }

    pub fn get(&self, thing: &T) -> usize {
        self.0.get(thing).copied().unwrap_or(0)
    }

    /// Uses one up, if one is left.
    pub fn take(&mut self, thing: &T) -> bool {
        self.0.get_mut(thing).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
    }
}

/// The lines that the edit puts back as they were before the change, given where it met the change. Added lines
/// that it drops in any other way are rewritten.
pub fn undo(trail: &mut Trail, edit: &Edit, contact: &Contact) -> Vec<usize> {
    let restored = restored(trail, edit, contact);
    let restoring_blocks: HashSet<_> = restored.iter().map(|(_, block)| *block).collect();
    let restored_pieces: HashSet<_> = restored.iter().map(|(line, _)| trail.lines[*line].piece).collect();
    let replacing: HashSet<_> =
        trail.lines.iter().filter(|line| line.side == Side::Removed).map(|line| line.piece).collect();
    // Deleting a block of which the change wrote little, or putting something else there, is other work.
    let ours = Tally::of(contact.dropped.iter().map(|(_, block)| *block)).0;
    let is_deletion = |(block, ours): &(Spot, usize)| {
        edit.written(*block).next().is_none() && ours * 3 >= edit.dropped(*block).count() * 2
    };
    let deletions: HashMap<_, _> = ours.into_iter().filter(is_deletion).collect();

    let mut undone: Vec<_> = restored.iter().map(|(line, _)| *line).collect();
    for (index, block) in &contact.dropped {
        let line = &mut trail.lines[*index];
        let is_deleted = deletions.contains_key(block) && (!replacing.contains(&line.piece) || !restored.is_empty());
        if is_deleted || restoring_blocks.contains(block) || restored_pieces.contains(&line.piece) {
            undone.push(*index);
        } else {
            line.fate = Fate::Rewritten;
        }
    }
    for (own, _) in pairs(trail, edit).filter(|(own, diff)| is_as_before(own, diff)) {
        if !own.lines.clone().any(|line| contact.gone_elsewhere.contains(&line)) {
            undone.extend(own.lines.clone());
        }
    }
    undone.retain(|&line| std::mem::replace(&mut trail.lines[line].fate, Fate::Undone) != Fate::Undone);
    undone
}

/// Removed lines that are back near their place, with the block that holds each.
fn restored(trail: &Trail, edit: &Edit, contact: &Contact) -> Vec<(usize, Spot)> {
    let blocks: HashSet<Spot> = contact.near.values().flatten().copied().collect();
    let keys = |block: &Spot| {
        let (block, added) = (*block, edit.block(*block).added.iter().map(|line| exact_key(line)));
        added.chain(edit.written(block).map(|(_, line)| key(line))).map(move |key| (block, key))
    };
    let mut offered: Tally<(Spot, Key)> = Tally::of(blocks.iter().flat_map(keys));
    // Old lines that come back beside the new ones undo nothing.
    let added = || trail.lines.iter().filter(|line| line.side == Side::Added);
    let mut intact: HashSet<_> = added().map(|line| line.piece).collect();
    for line in added()
        .filter(|line| line.fate != Fate::Stands)
        .chain(contact.dropped.iter().map(|(line, _)| &trail.lines[*line]))
    {
        intact.remove(&line.piece);
    }
    let missing = || {
        let lines = trail.lines.iter().enumerate();
        lines.filter(|(_, line)| matches!(line.side, Side::Removed | Side::Shifted) && line.fate != Fate::Undone)
    };
    let mut back: Vec<_> = missing()
        .filter(|(_, line)| !intact.contains(&line.piece))
        .filter_map(|(index, line)| {
            Some((index, *contact.near.get(&line.piece)?.iter().find(|block| offered.take(&(**block, line.key)))?))
        })
        .collect();

    // A few old lines turn up in any rewrite, so they must be most of their piece, or most of their block.
    let wanted = Tally::of(missing().map(|(_, line)| line.piece));
    let of_piece = Tally::of(back.iter().map(|(line, _)| trail.lines[*line].piece));
    let mut of_block = Tally::of(back.iter().map(|(_, block)| *block)).0;
    of_block.retain(|block, count| *count * 5 >= edit.written(*block).count() * 4);
    back.retain(|(line, block)| {
        let piece = &trail.lines[*line].piece;
        of_piece.get(piece) * 5 >= wanted.get(piece) * 3 || of_block.contains_key(block)
    });
    back
}

/// Each file of the change that the edit changes too.
fn pairs<'a>(trail: &'a Trail, edit: &'a Edit) -> impl Iterator<Item = (&'a OwnFile, &'a FileDiff)> {
    let diffs: HashMap<_, _> =
        edit.files.iter().flat_map(|diff| [(&diff.before.path, diff), (&diff.after.path, diff)]).collect();
    trail.files.iter().filter_map(move |own| Some((own, *diffs.get(&own.after.path)?)))
}

/// Whether the edit takes a file back past the change, as when it reverts the work that the change built on too.
pub fn rolls_back(trail: &Trail, edit: &Edit) -> bool {
    pairs(trail, edit).any(|(own, diff)| diff.after != own.before && own.earlier.contains(&diff.after))
}

fn is_as_before(own: &OwnFile, diff: &FileDiff) -> bool {
    if own.before.exists() {
        diff.after == own.before || own.earlier.contains(&diff.after)
    } else {
        !diff.after.exists() && own.lines.len() == 1 && diff.before == own.after && diff.blocks.is_empty()
    }
}

/// Takes the change up again if the edit brings back most of what was undone, and then says how many lines.
pub fn redo(trail: &mut Trail, edit: &Edit) -> Option<usize> {
    let (mut places, mut dropped) = (HashMap::<_, Vec<_>>::new(), vec![]);
    for block in edit.blocks().filter(|block| trail.follows(&edit.files[block.0].after.path)) {
        edit.written(block).for_each(|(number, line)| places.entry(key(line)).or_default().push((block.0, number)));
        dropped.extend(edit.dropped(block).map(|(_, line)| key(line)));
    }
    places.values_mut().for_each(|places| places.reverse());
    let mut dropped = Tally::of(dropped);
    let same: HashSet<_> = pairs(trail, edit)
        .filter(|(own, diff)| diff.after == own.after)
        .flat_map(|(own, _)| own.lines.clone())
        .collect();

    // What a change removed tells that it is back only if it added nothing.
    let undone: Vec<_> = (0..trail.lines.len()).filter(|&line| trail.lines[line].fate == Fate::Undone).collect();
    let has = |side: &Side| undone.iter().any(|&line| trail.lines[line].side == *side);
    let telling = [Side::Added, Side::Removed, Side::Shifted, Side::File].into_iter().find(has)?;
    let (mut back, mut told, mut could_tell) = (vec![], 0, 0);
    for &index in &undone {
        let line = &trail.lines[index];
        let place = places.get_mut(&line.key).filter(|_| line.side == Side::Added).and_then(Vec::pop);
        let is_back =
            place.is_some() || same.contains(&index) || (line.side == Side::Removed && dropped.take(&line.key));
        back.extend(is_back.then_some((index, place)));
        could_tell += usize::from(line.side == telling);
        told += usize::from(line.side == telling && is_back);
    }
    if told * 5 < could_tell * 3 {
        return None;
    }
    undone.iter().for_each(|&line| trail.lines[line].fate = Fate::Rewritten);
    for &(line, place) in &back {
        trail.lines[line].fate = Fate::Stands;
        if let Some((file, number)) = place {
            trail.resume(line, &edit.files[file].after.path, number);
        }
    }
    Some(back.len())
}

/// A commit's lines without their places, for where the trail does not lead.
pub struct Overlap {
    /// Added lines of the change that the commit drops, and removed ones that it writes.
    pub against: usize,
    /// The reverse.
    pub along: usize,
    /// All that the change added or removed.
    pub total: usize,
}

impl Overlap {
    pub fn is_mostly_against(&self) -> bool {
        self.against > 0 && self.against * 5 >= self.total * 4
    }
}

pub fn overlap(trail: &Trail, edit: &Edit) -> Overlap {
    let blocks = || {
        edit.blocks().filter(|block| {
            trail.follows(&edit.files[block.0].before.path) || trail.follows(&edit.files[block.0].after.path)
        })
    };
    let mut dropped = Tally::of(blocks().flat_map(|block| edit.dropped(block)).map(|(_, line)| key(line)));
    let mut written = Tally::of(blocks().flat_map(|block| edit.written(block)).map(|(_, line)| key(line)));
    let total = trail.count(|line| matches!(line.side, Side::Added | Side::Removed));
    let mut overlap = Overlap { against: 0, along: 0, total };
    for line in &trail.lines {
        let (against, along) =
            if line.side == Side::Added { (&mut dropped, &mut written) } else { (&mut written, &mut dropped) };
        if against.take(&line.key) {
            overlap.against += 1;
        } else if along.take(&line.key) {
            overlap.along += 1;
        }
    }
    overlap
}
