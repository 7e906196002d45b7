//! `/agent-fix mine`: a baseline and golden tasks for a repository's first day.

use anyhow::Result;
use futures_util::FutureExt;

use super::{Bot, Done, fix::Reply, job::Job};
use crate::{
    adapters::github::RepositoryId,
    workflows::{
        dataset::{Location, Mining},
        signals,
    },
};

const TASKS: usize = 30;
/// Few, so that Fixes get their turns in between.
const TASKS_A_JOB: usize = 3;

impl Bot {
    pub(super) async fn mine(&self, repository: RepositoryId, on: i64, to: i64, wanted: usize) -> Result<Done> {
        let (github, dataset) = (&self.app.repository(&repository), self.dataset()?);
        if wanted == 0 {
            signals::backfill(&self.store, self.settings(), github, signals::USUAL_BACKFILL).await?;
        }
        let ((repo, _, tip), wanted) = (github.fetch(self.settings(), &[]).await?, wanted + TASKS_A_JOB);
        let issues = move |number| github.issue_behind(number).boxed();
        let mining = Mining::new(&repo, &tip, &repository.name, Location::GitHub(repository.clone()), wanted);
        let tasks =
            dataset.mine(&self.pipeline.host, &Mining { issues: Some(&issues), ..mining }).await?.admitted.len();
        let repository = repository.clone();
        Ok(Done::then(match tasks >= wanted && wanted < TASKS {
            true => Job::Mine { repository, on, to, wanted }.now(),
            false => {
                Job::Reply { repository, on, to: Some(to), reply: Reply::Mined { tasks, dataset: dataset.name } }.now()
            }
        }))
    }
}
