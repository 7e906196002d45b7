//! Carrying out the attempts of experiments that a server was asked for.

use std::time::Duration;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::worker::{Shift, Tried};
use crate::{
    adapters::store::Ending,
    base::Trouble,
    workflows::eval::{Finding, Trial},
};

/// Only crashes count. Whoever asked for the trial decides whether a fault is worth another.
const MAX_TRIES: i64 = 6;
/// A checkout may lie on one machine only. The others leave its trials to that one for this long.
const LEFT_TO_OTHERS: SignedDuration = SignedDuration::from_hours(2);
const PASSING_ON: Duration = Duration::from_secs(1);
const SPARING_GITHUB: Duration = Duration::from_secs(30);

/// A trouble that may pass is GitHub's or an engine's, and Fixes need those too.
fn rest_after(error: &anyhow::Error) -> Duration {
    let asked = error.downcast_ref::<Trouble>().and_then(|trouble| trouble.retry_after);
    asked.map_or(PASSING_ON, |asked| asked.max(SPARING_GITHUB))
}

impl Shift {
    pub(super) async fn run_trial(&self) -> Result<Tried> {
        let trial: Trial = match serde_json::from_str(&self.lease.payload) {
            Ok(trial) => trial,
            Err(error) => return self.pass_over(error).await,
        };
        let (bot, own) = (self.bot.clone(), trial.clone());
        let work = async move {
            let found = match own.prepare(&bot.store, &bot.pipeline).await {
                Ok(finding) => finding.await,
                Err(error) if Timestamp::now().duration_since(own.asked_at) < LEFT_TO_OTHERS => {
                    return Ok(Err(rest_after(&error)));
                }
                Err(error) => return Err(error),
            };
            let is_excused = matches!(found, Finding::Fault { .. }) && bot.is_to_blame().await;
            Ok(if is_excused { Err(Duration::ZERO) } else { Ok(found) })
        };
        let finding = match self.hold(MAX_TRIES, work).await {
            Ending::Finished(Ok(Ok(finding))) => finding,
            Ending::Finished(Ok(Err(rest))) => return self.hand_back(rest).await,
            Ending::Finished(Err(error)) => Finding::fault(&error),
            Ending::Interrupted => return self.hand_back(Duration::ZERO).await,
            Ending::Lost => return Ok(Tried::Lost),
        };
        let mut transaction = self.bot.store.begin().await?;
        if !transaction.answer(&self.lease, &serde_json::to_string(&finding)?).await? {
            return Ok(Tried::Lost);
        }
        trial.settle(&mut transaction).await?;
        transaction.commit().await?;
        Ok(if matches!(finding, Finding::Fault { .. }) { Tried::Failed } else { Tried::Done })
    }
}
