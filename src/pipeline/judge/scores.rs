//! From the judge's replies to scores. Pure.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Rubric, listing::Part, rubric::least};
use crate::base::text;

const MOST_PLACES: usize = 5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Score {
    pub item: String,
    pub score: u8,
    pub passes: bool,
    pub reason: String,
    pub evidence: Vec<Place>,
}

/// A line that the diff really shows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Place {
    pub path: String,
    /// In the patched file, or in the base's for a removed line. Zero for a file with no lines.
    pub line: u64,
    pub is_removed: bool,
    pub is_changed: bool,
}

impl std::fmt::Display for Place {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let path = text::headline(&self.path, 200);
        match self {
            Self { line: 0, .. } => write!(out, "{path}"),
            Self { line, is_removed, .. } => {
                write!(out, "{path}:{line}{}", if *is_removed { " (removed)" } else { "" })
            }
        }
    }
}

/// Models put prose or a code fence around JSON. The last object that has this key is the answer.
pub fn object_with(key: &str, reply: &str) -> Option<Value> {
    let object =
        |(start, _): (usize, _)| serde_json::Deserializer::from_str(&reply[start..]).into_iter::<Value>().next()?.ok();
    reply.rmatch_indices('{').filter_map(object).find(|object| object.get(key).is_some())
}

/// One score for each item, or what is wrong with the reply.
pub fn read(reply: &str, rubric: &Rubric, part: &Part) -> Result<Vec<Score>, String> {
    let object = object_with(&rubric.items[0].name, reply).unwrap_or_default();
    let place = |named: &Value| {
        let line = named["line"].as_i64().or_else(|| named["line"].as_str()?.parse().ok())?;
        part.place(named["path"].as_str()?, line)
    };
    let scores = rubric.items.iter().map(|item| {
        let (name, given) = (&item.name, &object[&item.name]);
        let (Some(score @ ..=2), Some(reason)) = (given["score"].as_u64(), given["reason"].as_str()) else {
            return Err(format!("the judge's reply has no reasoned score for `{name}`"));
        };
        let named = given["evidence"].as_array().into_iter().flatten();
        let evidence: Vec<_> = named.filter_map(place).take(MOST_PLACES).collect();
        if score < 2 && evidence.is_empty() {
            return Err(format!("the judge marked `{name}` down without pointing at a line of the diff"));
        }
        let (score, reason) = (score as u8, text::headline(reason, 1000));
        Ok(Score { item: name.clone(), score, passes: score >= least(item), reason, evidence })
    });
    scores.collect()
}

/// Of an even number, the lower. More than half of the samples must be readable.
pub fn median(samples: Vec<Result<Vec<Score>, String>>) -> Result<Vec<Score>, String> {
    let (readable, malformed): (Vec<_>, Vec<_>) = samples.into_iter().partition(Result::is_ok);
    if malformed.len() >= readable.len() {
        return malformed.into_iter().next().unwrap_or_else(|| Err("the judge was not asked".into()));
    }
    Ok(each_item(readable.into_iter().flatten().collect(), |count| (count - 1) / 2))
}

/// A patch is as good as its worst part.
pub fn worst(parts: Vec<Vec<Score>>) -> Vec<Score> {
    each_item(parts, |_| 0)
}

/// For each item, the score at one rank, counted from the lowest.
fn each_item(reviews: Vec<Vec<Score>>, rank: impl Fn(usize) -> usize) -> Vec<Score> {
    let chosen = |item: usize| {
        let mut scores: Vec<_> = reviews.iter().map(|scores| &scores[item]).collect();
        scores.sort_by_key(|score| score.score);
        scores[rank(scores.len())].clone()
    };
    (0..reviews.first().map_or(0, Vec::len)).map(chosen).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn reply(correctness: Value) -> Result<Vec<Score>, String> {
        let rubric = Rubric::extended_by(&[]).unwrap();
        let part =
            crate::pipeline::judge::listing::parts("diff --git a/a b/a\n@@ -0,0 +1 @@\n+x\n", &["a".into()], 100)
                .remove(0);
        let mut object: Value =
            rubric.items.iter().map(|item| (&item.name, json!({ "reason": "r", "score": 2 }))).collect();
        object["correctness"] = correctness;
        read(&format!("Here {{it}} is:\n```json\n{object}\n```"), &rubric, &part)
    }

    fn scored(score: u8, line: i64) -> Result<Vec<Score>, String> {
        reply(json!({ "reason": "r", "evidence": [{ "path": "a", "line": line }], "score": score }))
    }

    #[test]
    fn passing_needs_full_marks_for_correctness() {
        assert_eq!([2, 1].map(|score| scored(score, 1).unwrap()[0].passes), [true, false]);
    }

    #[test]
    fn a_missing_impossible_or_unfounded_score_is_no_score() {
        assert!(
            [reply(json!(null)), reply(json!({ "score": 2 })), scored(5, 1), scored(1, 99)].iter().all(Result::is_err)
        );
    }

    #[test]
    fn the_median_outvotes_one_sample_and_needs_a_readable_majority() {
        let median_of =
            |scores: &[u8]| median(scores.iter().map(|&score| scored(score, 1)).collect()).ok().map(|all| all[0].score);
        let medians = [&[2, 0, 2][..], &[2, 0], &[9, 1, 2], &[9, 9, 2]].map(median_of);
        assert_eq!(medians, [Some(2), Some(0), Some(1), None]);
    }
}
