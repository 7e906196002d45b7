//! Following the repository's own CI.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::proposal;
use crate::{
    pipeline::verify::Grade,
    workflows::bot::{
        Bot,
        ci::{self, Ci, CiReport, Watch},
        fix::{Fix, Progress},
    },
};

impl Bot {
    /// How CI ended, or else what the next look needs and when it is due.
    pub(super) async fn watch_ci(
        &self,
        fix: &Fix,
        watch: Option<Watch>,
    ) -> Result<Result<Progress, (Watch, Duration)>> {
        let (github, proposal) = (self.app.repository(&fix.repository), proposal(fix)?);
        let (mut watch, mut pull) = match watch {
            Some(watch) => (watch, None),
            None => {
                let pull = self.pull_standing(fix).await?;
                let is_draft = pull.is_draft && (!proposal.tried_ready || proposal.pushed.grade == Grade::Flagged);
                (
                    Watch { required: github.required_checks(&pull.base_branch).await?, is_draft, ..Watch::default() },
                    Some(pull),
                )
            }
        };
        let checks = github.checks(&proposal.head).await?;
        let age = Timestamp::now().duration_since(fix.since).try_into().unwrap_or_default();
        let result = watch.look(&checks, age, self.settings());
        // Silence may mean a conflict.
        if pull.is_none() && (result.is_ok() || checks.is_empty()) {
            pull = Some(self.pull_standing(fix).await?);
        }
        let (result, pull) = match (result, pull) {
            // Just after a push, GitHub may still be speaking of the commit before it.
            (_, Some(pull)) if pull.conflicts == Some(true) && pull.head == proposal.head => (Ci::Conflicted, pull),
            (Ok(Ci::Red { failed, .. }), Some(pull)) => {
                (ci::against_base(failed, &github.checks(&proposal.pushed.base).await?), pull)
            }
            (Ok(result), Some(pull)) => (result, pull),
            (result, _) => return Ok(Err((watch, result.err().unwrap_or_default()))),
        };
        Ok(Ok(Progress::CiEnded(CiReport::new(result, &checks), pull)))
    }

    pub(super) async fn leave_draft(&self, fix: &Fix) -> Result<Progress> {
        let pull = self.pull_standing(fix).await?;
        if pull.is_draft {
            self.app.repository(&fix.repository).mark_ready(&pull.node).await?;
        }
        Ok(Progress::Readied)
    }
}
