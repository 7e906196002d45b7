//! SWE-bench's predictions, with two further fields: `repeat`, and the `question` that an agent asked instead.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, bail, ensure};

use crate::workflows::dataset::{
    Decision, Submission,
    formats::{self, Fields},
};

const MAX_REPEATS: u32 = 100;

#[derive(Default)]
pub struct Predictions {
    /// By task and repeat, which counts from 1.
    pub submissions: BTreeMap<(String, u32), Submission>,
    pub refused: Vec<Decision>,
}

impl Predictions {
    pub async fn read(path: &Path) -> Result<Self> {
        let rows: Vec<_> = formats::read(path, "predictions").await?.into_iter().map(|row| row.parse(parse)).collect();
        let counts_from_zero = rows.iter().any(|row| matches!(row.content, Ok((_, Some(0), _))));
        let mut predictions = Self::default();
        for row in rows {
            match &row.content {
                Err(reason) => predictions.refused.push(Decision::of_row(&row, reason)),
                Ok((task, repeat, submission)) => {
                    let repeat = repeat.map_or(1, |repeat| repeat + u32::from(counts_from_zero));
                    if predictions.submissions.insert((task.clone(), repeat), submission.clone()).is_some() {
                        tracing::warn!(
                            "{} replaces an earlier row for its task; give each a `repeat` to grade both",
                            row.place
                        );
                    }
                }
            }
        }
        if let (Some(first), true) = (predictions.refused.first(), predictions.submissions.is_empty()) {
            bail!("{} holds no prediction ({})", path.display(), first.reason);
        }
        Ok(predictions)
    }
}

fn parse(row: &Fields) -> Result<(String, Option<u32>, Submission)> {
    let (task, asked) = (row.required("instance_id")?.trim().to_owned(), !row.text("question")?.trim().is_empty());
    let has_patch = row.0.keys().any(|name| name.eq_ignore_ascii_case("model_patch"));
    ensure!(has_patch || asked, "it has no `model_patch`");
    let number = |written: String| written.trim().parse().ok().filter(|repeat| *repeat <= MAX_REPEATS);
    let repeat = row.get("repeat").map(|_| {
        row.text("repeat")
            .ok()
            .and_then(number)
            .with_context(|| format!("`repeat` is no whole number up to {MAX_REPEATS}"))
    });
    Ok((task, repeat.transpose()?, Submission { patch: row.text("model_patch")?.into(), asked }))
}
