//! What people ask for on the dashboard or the command line. The caller has checked who they are.

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::{Bot, Done, Fix, job::Job};
use crate::{
    adapters::{
        github::{
            RepositoryId,
            webhook::{Remark, RemarkKind},
        },
        store::{
            Store,
            changes::{Signal, SignalKind},
        },
    },
    workflows::{
        dataset::{Dataset, Location},
        lessons::{self, Decision, Lesson, Objection},
    },
};

/// Has a Fix hear `/agent-fix` with these words, as if `by` had said so on its issue.
pub async fn order(store: &Store, fix: &Fix, by: &str, words: &str) -> Result<()> {
    let remark = Remark {
        kind: RemarkKind::Review,
        // Far above any id of GitHub's.
        id: fastrand::i64(i64::MAX / 2..),
        by: by.into(),
        text: format!("/agent-fix {words}"),
        on: fix.issue.clone(),
        is_on_pull: false,
    };
    store.enqueue(Job::Order { repository: fix.repository.clone(), remark }.now()).await
}

/// It counts as a thumb on the pull request does, and takes the place of the same person's other thumb.
pub async fn rate(store: &Store, fix: i64, by: &str, is_good: bool) -> Result<()> {
    let (change, _) = store.change_of_fix(fix).await?.context("the Fix has no change")?;
    let kind = if is_good { SignalKind::ThumbsUp } else { SignalKind::ThumbsDown };
    let signal = Signal::new(kind, Timestamp::now(), "", format!("{by} rated it on the dashboard"));
    let mut transaction = store.begin().await?;
    transaction.remove_thumbs(change, by).await?;
    transaction.add_signal(change, &Signal { actor: by.into(), ..signal }).await?;
    transaction.enqueue([Job::Score { fix }.now()]).await?;
    transaction.commit().await
}

/// Returns whether there is such a candidate.
pub async fn accept(store: &Store, dataset: &Dataset, task: &str, by: &str) -> Result<bool> {
    let is_known = dataset.accept(task, by).await?;
    if is_known {
        store.enqueue(Job::Accept { dataset: dataset.name.clone(), task: task.into() }.now()).await?;
    }
    Ok(is_known)
}

/// `by` can write to `repository`, and another's lesson is unknown. The comment that proposed it is brought up to date.
pub async fn decide_lesson(
    store: &Store,
    repository: i64,
    id: i64,
    decision: &Decision,
    by: &str,
) -> Result<Result<Lesson, Objection>> {
    let mut transaction = store.begin().await?;
    let decided = lessons::decide(&transaction.lock_lessons(repository).await?, id, decision, by, Timestamp::now());
    if let Ok(lesson) = &decided {
        transaction.update_lesson(lesson).await?;
        transaction.enqueue([Job::show_lessons(&lesson.origin).now()]).await?;
    }
    transaction.commit().await.map(|()| decided)
}

pub async fn create_label(store: &Store, repository: RepositoryId) -> Result<()> {
    store.enqueue(Job::Label { repository }.now()).await
}

impl Bot {
    pub(super) async fn validate_accepted(&self, dataset: &str, task: &str) -> Result<Done> {
        let dataset = Dataset::new(&self.store, self.settings(), dataset)?;
        let draft = dataset.draft(task).await?;
        for (name, location) in dataset.repositories().await? {
            if let (true, Location::GitHub(repository)) = (name == draft.repository, location) {
                self.fetch(&repository, None).await?;
            }
        }
        dataset.validate_candidate(&self.pipeline.host, &dataset.open(&draft).await?, task).await?;
        Ok(Done::default())
    }
}
