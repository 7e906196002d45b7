//! The words of an issue, and how well a text matches them: BM25 over names, their parts, and pairs of words. Pure.

use std::{collections::HashMap, sync::LazyLock};

use regex::Regex;

/// BM25's usual constants: how soon repeats stop counting, and how much length is held against a text.
const SATURATION: f64 = 1.2;
const LENGTH_PENALTY: f64 = 0.6;
const MAX_ISSUE_BYTES: usize = 20_000;
/// Common in reports and rare in code, so they would pass for telling words.
const PROSE: &str = "about actual actually after also and any are because been before behavior behaviour being bug but can \
    could describe did does doesn don even example expected following for from get gets had happen happens has have here \
    how however instead into issue its just like may might minimal more not now only other our please print problem \
    reproduce reproduction same see seems should since some steps still such than thanks that the their them then there \
    these they this though too use used using version very was were what when where whether which while who why will \
    with without work works would you your";

static QUOTED: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"`[^`\n]+`").expect("a valid pattern"));

#[derive(Default)]
pub struct Query {
    /// Each word, and each pair of words, has a place in `weights`.
    words: HashMap<Vec<u8>, usize>,
    pairs: HashMap<(usize, usize), usize>,
    weights: Vec<f64>,
}

/// How often each of a query's terms stands in a text.
pub struct Tally {
    counts: HashMap<usize, u32>,
    length: usize,
}

impl Query {
    /// The title counts again, and so does whatever is quoted as code.
    pub fn of(issue: &str) -> Self {
        let issue = &crate::base::text::clip(issue, MAX_ISSUE_BYTES)[..];
        let mut query = Self::default();
        let mut last = None;
        each_word(issue, |word, is_whole| {
            let place = query.place_for(word);
            if is_whole && let Some(before) = last.replace(place) {
                let free = query.weights.len();
                if *query.pairs.entry((before, place)).or_insert(free) == free {
                    query.weights.push(0.0);
                }
            }
        });
        let title = issue.lines().find(|line| !line.trim().is_empty() && !line.starts_with('<')).unwrap_or_default();
        let quoted: Vec<_> = QUOTED.find_iter(issue).map(|found| found.as_str()).collect();
        for (text, weight) in [(issue, 1.0), (title, 1.0), (&quoted.join(" \0 "), 0.7)] {
            for (place, count) in query.tally(text).counts {
                query.weights[place] += weight * (1.0 + f64::from(count).ln() / 2.0);
            }
        }
        let mut is_prose = vec![false; query.weights.len()];
        each_word(PROSE, |word, _| query.words.get(word).into_iter().for_each(|&place| is_prose[place] = true));
        query.words.iter().for_each(|(word, &place)| is_prose[place] |= word.len() < 3);
        for (&(first, second), &place) in &query.pairs {
            query.weights[place] *= [0.5, 0.2, 0.0][usize::from(is_prose[first]) + usize::from(is_prose[second])];
        }
        query.weights.iter_mut().zip(is_prose).filter(|(_, is)| *is).for_each(|(weight, _)| *weight = 0.0);
        query
    }

    fn place_for(&mut self, word: &[u8]) -> usize {
        *self.words.entry(word.into()).or_insert_with(|| {
            self.weights.push(0.0);
            self.weights.len() - 1
        })
    }

    pub fn tally(&self, text: &str) -> Tally {
        let (mut counts, mut last) = (HashMap::new(), None);
        each_word(text, |word, is_whole| {
            let place = self.words.get(word).copied();
            let before = if is_whole { std::mem::replace(&mut last, place) } else { None };
            let pair = before.zip(place).and_then(|pair| self.pairs.get(&pair).copied());
            place.into_iter().chain(pair).for_each(|place| *counts.entry(place).or_default() += 1);
        });
        Tally { counts, length: text.len() }
    }

    /// Makes a term count for more the fewer of these texts hold it.
    pub fn weigh_by_rarity<'a>(&mut self, texts: impl ExactSizeIterator<Item = &'a Tally>) {
        let (all, mut holders) = (texts.len() as f64, vec![0.0; self.weights.len()]);
        texts.flat_map(|tally| tally.counts.keys()).for_each(|&place| holders[place] += 1.0);
        for (weight, holders) in self.weights.iter_mut().zip(holders) {
            *weight *= (1.0 + (all - holders + 0.5) / (holders + 0.5_f64)).ln();
        }
    }

    pub fn score(&self, tally: &Tally, usual_length: usize) -> f64 {
        let damping = SATURATION * (1.0 - LENGTH_PENALTY + LENGTH_PENALTY * tally.length as f64 / usual_length as f64);
        // In a fixed order, so that the same repository and issue always give the same request.
        let mut counts: Vec<_> = tally.counts.iter().map(|(&place, &count)| (place, f64::from(count))).collect();
        counts.sort_by_key(|(place, _)| *place);
        counts.iter().map(|&(place, count)| self.weights[place] * count * (SATURATION + 1.0) / (count + damping)).sum()
    }

    /// For a name or a path, whose length says nothing.
    pub fn score_name(&self, name: &str) -> f64 {
        self.score(&self.tally(name), name.len().max(1))
    }
}

/// Each name in lower case and without its joints, so that `max-len`, `max_len` and `maxLen` agree; then its parts.
fn each_word(text: &str, mut take: impl FnMut(&[u8], bool)) {
    let (mut word, mut starts) = (vec![], vec![]);
    for name in text.as_bytes().split(|byte| !(byte.is_ascii_alphanumeric() || b"_-".contains(byte) || *byte > 127)) {
        word.clear();
        starts.clear();
        let mut before = b'_';
        for &byte in name {
            if !b"_-".contains(&byte) {
                let is_start = b"_-".contains(&before) || byte.is_ascii_uppercase() && !before.is_ascii_uppercase();
                starts.extend(is_start.then_some(word.len()));
                word.push(byte.to_ascii_lowercase());
            }
            before = byte;
        }
        if !word.is_empty() {
            take(stem(&word), true);
        }
        if starts.len() > 1 {
            starts.push(word.len());
            starts.windows(2).for_each(|part| take(stem(&word[part[0]..part[1]]), false));
        }
    }
}

/// Enough for `parse`, `parses`, `parsed` and `parsing` to meet.
fn stem(word: &[u8]) -> &[u8] {
    let endings: [&[u8]; 5] = [b"ing", b"ed", b"es", b"s", b"e"];
    endings.iter().find_map(|ending| word.strip_suffix(*ending).filter(|stem| stem.len() > 3)).unwrap_or(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_meet_in_any_spelling_and_prose_counts_for_nothing() {
        let query = Query::of("The `--max-len` option should be parsed");
        assert!(query.score_name("maxLen") > query.score_name("len_max"));
        assert!(query.score_name("parsing") > 0.0);
        assert_eq!(query.score_name("the should be"), 0.0);
    }
}
