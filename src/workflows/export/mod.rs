//! Sending datasets, experiments and traces to other tools.

pub mod atif;
mod http;
pub mod langsmith;
mod ledger;
pub mod otlp;
pub mod rows;
mod spans;
mod stored;

pub use ledger::Ledger;
pub use stored::Stored;

use std::time::Duration;

use anyhow::{Result, bail, ensure};

use self::spans::{Feedback, Trace};
use crate::{
    adapters::store::Store,
    base::{
        Trouble,
        config::{LangSmithSettings, OtlpSettings, Settings},
    },
};

/// A job's longer waits are left to the queue.
const JOB_PATIENCE: Duration = Duration::from_secs(1);
/// Enough to sit out LangSmith's rate limit, which counts by the minute.
const COMMAND_PATIENCE: Duration = Duration::from_secs(120);

fn live(settings: &Settings) -> (Option<&LangSmithSettings>, Option<&OtlpSettings>) {
    let export = &settings.export;
    (export.langsmith.as_ref().filter(|to| to.live), export.otlp.as_ref().filter(|to| to.live))
}

/// Whether the bot's attempts are sent anywhere.
pub fn is_on(settings: &Settings) -> bool {
    !matches!(live(settings), (None, None))
}

/// Sends an ended attempt's trace, its verdict and these scores to each destination that is on.
///
/// Safe to repeat: the trace keeps its ids, and further scores are added to it.
pub async fn send_attempt(settings: &Settings, store: &Store, attempt: &str, feedback: &[(String, f64)]) -> Result<()> {
    if !is_on(settings) {
        return Ok(());
    }
    let Some(stored) = Stored::load(store, attempt).await?.filter(|stored| stored.outcome.is_some()) else {
        bail!(Trouble::lasting(format!("there is no ended attempt `{attempt}` to export")));
    };
    let mut trace = Trace::of_attempt(&stored);
    for (key, score) in feedback {
        ensure!(score.is_finite(), Trouble::lasting(format!("the score `{key}` is no number")));
        trace.feedback.push(Feedback::score(key, *score));
    }
    let (to_langsmith, to_otlp) = live(settings);
    let mut sent = vec![];
    if let Some(to) = to_langsmith {
        sent.push(langsmith::send_trace(to, &trace).await);
    }
    if let Some(to) = to_otlp {
        sent.push(otlp::send_trace(to, &trace).await);
    }
    // One destination's lasting refusal must not cost the other its retry.
    let failures = sent.into_iter().filter_map(Result::err);
    failures.max_by_key(|error| Trouble::of(error).retry_after).map_or(Ok(()), Err)
}
