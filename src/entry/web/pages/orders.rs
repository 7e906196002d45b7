//! What a writer can do to a Fix. Each order goes to the same state machine as a command on GitHub does.

use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::sleep;

use super::fix::readable;
use crate::{
    entry::web::{
        diff::Diff,
        routes::{Action, Visit},
        site::{Answer, Refusal},
    },
    workflows::bot::{Fix, Stage, orders},
};

const PATIENCE: Duration = Duration::from_secs(5);
/// The most that a comment on GitHub can hold.
const MAX_INSTRUCTION_BYTES: usize = 65_536;

/// Stops all work on a Fix.
#[derive(Deserialize, JsonSchema)]
pub struct Stop {
    id: i64,
}

/// Has the agent try again.
#[derive(Deserialize, JsonSchema)]
pub struct Retry {
    id: i64,
    instructions: Option<String>,
}

/// Lets a held patch be pushed.
#[derive(Deserialize, JsonSchema)]
pub struct Approve {
    id: i64,
    /// Of the patch that was read.
    hash: String,
}

/// Rates a Fix, as a thumb on its pull request does.
#[derive(Deserialize, JsonSchema)]
pub struct RateFix {
    id: i64,
    good: bool,
}

pub fn can_stop(fix: &Fix) -> bool {
    fix.stage.is_active() && !fix.is_cancelled()
}

pub fn can_retry(fix: &Fix) -> bool {
    matches!(fix.stage, Stage::Asking | Stage::Held | Stage::Open | Stage::Ended | Stage::Closed)
}

async fn writable(visit: &Visit, id: i64) -> Answer<Fix> {
    let fix = readable(visit, id).await?;
    let may_write = visit.viewer.can_write(fix.repository.id);
    may_write.then_some(fix).ok_or_else(|| Refusal::forbidden("This takes write access to the repository."))
}

/// Waits a moment for the order to take effect, so that the next page shows what came of it.
async fn give(Visit { site, viewer }: &Visit, id: i64, fix: &Fix, words: &str) -> Answer<String> {
    let latest =
        async || Answer::Ok(site.store.fix_of::<Fix>(fix.repository.id, fix.issue.number).await?.unwrap_or_default());
    if let (newer, _) = latest().await?
        && newer != id
    {
        return Err(Refusal::conflict(format!("The issue has a newer Fix, number {newer}.")));
    }
    orders::order(&site.store, fix, &viewer.name, words).await?;
    let started = Instant::now();
    loop {
        let (latest_id, latest) = latest().await?;
        if latest.heard != fix.heard || started.elapsed() > PATIENCE {
            return Ok(format!("/fixes/{latest_id}"));
        }
        sleep(PATIENCE / 100).await;
    }
}

impl Action for Stop {
    const PATH: &str = "/fixes/{id}/stop";

    async fn perform(self, visit: &Visit) -> Answer<String> {
        match writable(visit, self.id).await? {
            fix if can_stop(&fix) => give(visit, self.id, &fix, "stop").await,
            _ => Err(Refusal::conflict("This Fix has stopped already.")),
        }
    }
}

impl Action for Retry {
    const PATH: &str = "/fixes/{id}/retry";

    async fn perform(self, visit: &Visit) -> Answer<String> {
        let (mut fix, instructions) = (writable(visit, self.id).await?, self.instructions.unwrap_or_default());
        if instructions.len() > MAX_INSTRUCTION_BYTES {
            return Err(Refusal::bad(format!("Instructions can be up to {MAX_INSTRUCTION_BYTES} bytes long.")));
        }
        if !can_retry(&fix) {
            return Err(Refusal::conflict("This Fix is under way, or was merged."));
        }
        if !fix.stage.is_active() {
            // A new Fix begins, on the issue as it stands now.
            let github = visit.site.app.as_ref().ok_or_else(Refusal::not_found)?.repository(&fix.repository);
            let topic = github.topic(fix.issue.number).await?.filter(|topic| topic.state == "open");
            fix.issue = topic.ok_or_else(|| Refusal::conflict("The issue is closed. Reopen it first."))?.issue;
        }
        give(visit, self.id, &fix, &format!("retry\n\n{instructions}")).await
    }
}

impl Action for Approve {
    const PATH: &str = "/fixes/{id}/approve";

    async fn perform(self, visit: &Visit) -> Answer<String> {
        let fix = writable(visit, self.id).await?;
        let held = fix.candidate.as_ref().filter(|held| fix.stage == Stage::Held && held.hash == self.hash);
        let held =
            held.ok_or_else(|| Refusal::conflict("That patch is not waiting for approval. Look at the Fix again."))?;
        if !visit.site.store.held_diff(&held.attempt).await?.is_some_and(|diff| Diff::new(&diff, &[]).is_whole()) {
            return Err(Refusal::conflict("This patch cannot be shown whole here. Read and approve it on GitHub."));
        }
        give(visit, self.id, &fix, &format!("approve {}", held.hash)).await
    }
}

impl Action for RateFix {
    const PATH: &str = "/fixes/{id}/rate";

    async fn perform(self, visit: &Visit) -> Answer<String> {
        if writable(visit, self.id).await?.proposal.is_none() {
            return Err(Refusal::conflict("A Fix can be rated once it has a pull request."));
        }
        orders::rate(&visit.site.store, self.id, &visit.viewer.name, self.good).await?;
        Ok(format!("/fixes/{}", self.id))
    }
}
