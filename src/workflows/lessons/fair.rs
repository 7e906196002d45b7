//! Which lessons an attempt on a golden task may be given, without being told the answer.

use std::collections::HashMap;

use anyhow::{Context, Result};
use jiff::Timestamp;
use tokio::sync::{Mutex, OnceCell};

use super::{Lesson, State, gist, repository_named};
use crate::{
    adapters::store::Store,
    workflows::dataset::{Dataset, Location, Task},
};

/// The lessons of one experiment or gate. They are read once, so that every version in it gets the same.
#[derive(Default)]
pub struct ForTrials {
    accepted: OnceCell<Vec<Lesson>>,
    /// When each base was committed.
    bases: Mutex<HashMap<String, Timestamp>>,
}

impl ForTrials {
    pub async fn of(&self, store: &Store, dataset: &Dataset, task: &Task) -> Result<Vec<String>> {
        let accepted = self.accepted.get_or_try_init(|| store.accepted_lessons(None)).await?;
        if accepted.is_empty() {
            return Ok(vec![]);
        }
        let on_github = dataset.repositories().await?.into_iter().find_map(|(name, location)| match location {
            Location::GitHub(repository) if name == task.repository => Some(repository.id),
            _ => None,
        });
        let repository = on_github.or_else(|| repository_named(accepted, &task.repository));
        let own: Vec<_> = accepted.iter().filter(|lesson| Some(lesson.repository) == repository).collect();
        if own.is_empty() {
            return Ok(vec![]);
        }
        let based_at = self.based_at(dataset, task).await?;
        Ok(own.into_iter().filter(|lesson| is_fair(lesson, task, based_at)).map(|lesson| lesson.text.clone()).collect())
    }

    async fn based_at(&self, dataset: &Dataset, task: &Task) -> Result<Timestamp> {
        if let Some(known) = self.bases.lock().await.get(&task.base) {
            return Ok(*known);
        }
        let newest = ["-1".into(), "--end-of-options".into(), task.base.clone()];
        let at = dataset.open(task).await?.commits(newest).await?.first().context("the base is no commit")?.at;
        self.bases.lock().await.insert(task.base.clone(), at);
        Ok(at)
    }
}

/// A commit's date is only its author's word, so the task's own date bounds it.
fn is_fair(lesson: &Lesson, task: &Task, based_at: Timestamp) -> bool {
    let began_at = task.created_at.map_or(based_at, |created_at| created_at.min(based_at));
    lesson.state == State::Accepted && lesson.written_at < began_at && !is_from(lesson, task)
}

/// An issue that is taken up again has a base that is later than what was learned the first time. In doubt, it is.
fn is_from(Lesson { origin, .. }: &Lesson, task: &Task) -> bool {
    let is_its_number = |number: &str| number.parse().is_ok_and(|number| [origin.issue, origin.pull].contains(&number));
    let is_its_commit = |short: &str| origin.commits.iter().any(|commit| commit.starts_with(short));
    // Whatever the repository was called at the time.
    let is_its_key = |key: &String| match key.strip_prefix("commit ") {
        Some(short) => is_its_commit(short),
        None => key.rsplit_once('#').is_some_and(|(_, number)| is_its_number(number)),
    };
    // An imported task has no keys, but an id such as `owner__name-12`, and the issue's text.
    let (heading, title) = (gist(task.statement.trim_start().lines().next().unwrap_or_default()), gist(&origin.title));
    task.related.iter().any(is_its_key)
        || task.id.split('-').skip(1).any(is_its_number)
        || !title.is_empty() && heading.contains(&title)
}

#[cfg(test)]
mod tests {
    use super::{super::Origin, *};

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn lesson() -> Lesson {
        let (title, commits) = ("Sums are wrong".into(), vec!["abc1234def".into()]);
        let origin = Origin { issue: 12, pull: 13, title, commits, ..Origin::default() };
        Lesson { state: State::Accepted, written_at: at(100), origin, ..Lesson::default() }
    }

    fn other() -> Task {
        let (id, statement) = ("acme__shop-120-fff0000".into(), "# Dates are wrong\n\nSo are sums.".into());
        Task { id, statement, related: vec!["acme/shop#120".into(), "commit fff0000".into()], ..Task::default() }
    }

    #[test]
    fn only_what_is_accepted_and_was_written_before_the_base_is_fair() {
        assert_eq!([99, 100, 101].map(|second| is_fair(&lesson(), &other(), at(second))), [false, false, true]);
        let dated = |second| Task { created_at: Some(at(second)), ..other() };
        assert!(!is_fair(&lesson(), &dated(99), at(200)) && !is_fair(&lesson(), &dated(200), at(99)));
        for state in [State::Proposed, State::Refused, State::Withdrawn, State::Lapsed] {
            assert!(!is_fair(&Lesson { state, ..lesson() }, &other(), at(200)), "{state}");
        }
    }

    #[test]
    fn a_task_never_gets_its_own_lesson_however_late_its_base() {
        let related = |key: &str| Task { related: vec![key.into()], ..other() };
        for task in [
            related("acme/shop#12"),
            related("former/name#13"),
            related("commit abc1234"),
            Task { id: "acme__shop-13".into(), ..other() },
            Task { id: "acme__shop-12-fff0000".into(), ..other() },
            Task { statement: "\n# [Bug] sums are WRONG!\r\nAgain.".into(), ..other() },
        ] {
            assert!(!is_fair(&lesson(), &task, at(200)), "{task:?}");
        }
    }
}
