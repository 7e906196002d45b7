//! Cutting a file into pieces that are worth showing alone. Pure.

use std::ops::RangeInclusive;

use crate::base::syntax::Outline;

/// A longer definition is cut at those within it or, failing that, into windows.
const MAX_LINES: usize = 90;
const WINDOW_LINES: usize = 45;

#[derive(Debug, PartialEq)]
pub struct Passage {
    /// Of the definition that it is, or lies in.
    pub name: String,
    pub lines: RangeInclusive<usize>,
}

pub fn cut(outline: &Outline, length: usize) -> Vec<Passage> {
    let (mut passages, mut next) = (vec![], 1);
    let mut cut_up_to = |end: usize, is_whole: bool| {
        let windows = if is_whole { 1 } else { end.saturating_sub(next).div_ceil(WINDOW_LINES) };
        for left in (1..=windows).rev().filter(|_| end > next).collect::<Vec<_>>() {
            let lines = next..=next + (end - next) / left - 1;
            next = lines.end() + 1;
            let around = outline
                .definitions
                .iter()
                .rfind(|it| it.lines.start() <= lines.start() && lines.end() <= it.lines.end());
            passages.push(Passage { name: around.map(|around| around.name.clone()).unwrap_or_default(), lines });
        }
    };
    let mut ends: Vec<usize> = vec![];
    for definition in &outline.definitions {
        let (first, last) = (*definition.lines.start(), *definition.lines.end());
        while let Some(end) = ends.pop_if(|end| *end <= first) {
            cut_up_to(end, false);
        }
        cut_up_to(first, false);
        if last - first < MAX_LINES { cut_up_to(last + 1, true) } else { ends.push(last + 1) }
    }
    ends.into_iter().rev().chain([length + 1]).for_each(|end| cut_up_to(end, false));
    passages
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_is_in_one_passage_and_short_definitions_stay_whole() {
        let source = format!(
            "import a\nclass A:\n    def f(self): pass\n    def g(self):\n{}x = 1\n",
            "        y = 1\n".repeat(99)
        );
        let passages = cut(&Outline::of("a.py", &source), source.lines().count());
        let passages: Vec<_> = passages.iter().map(|Passage { name, lines }| format!("{name} {lines:?}")).collect();
        assert_eq!(
            passages,
            [" 1..=1", "A 2..=2", "A.f 3..=3", "A.g 4..=36", "A.g 37..=69", "A.g 70..=103", " 104..=104"]
        );
    }
}
