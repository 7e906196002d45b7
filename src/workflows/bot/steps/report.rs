//! Telling people how a Fix stands, and asking them for what it needs.

use anyhow::{Result, bail};

use super::candidate;
use crate::{
    pipeline::{agent::Stop, attempt::Outcome, verify::Role},
    workflows::{
        bot::{
            Bot, Done,
            fix::{Event, Fix, Halt, Stage},
            texts::{self, Approval, Shortfall, Status},
        },
        dataset::Location,
    },
};

impl Bot {
    pub(in crate::workflows::bot) async fn report(&self, id: i64) -> Result<Done> {
        let fix: Fix = self.store.fix(id).await?;
        if matches!(fix.halt, Some(Halt::Uninstalled)) {
            return Ok(Done::default());
        }
        let (github, text) = (self.app.repository(&fix.repository), self.status_text(&fix).await?);
        let comment = github.keep_comment(fix.issue.number, &fix.key, fix.status_comment, &text).await?;
        Ok(if fix.status_comment == Some(comment) {
            Done::default()
        } else {
            Done::event(id, Event::Reported(comment))
        })
    }

    pub(in crate::workflows::bot) async fn status_text(&self, fix: &Fix) -> Result<String> {
        let shortfall = match &fix.halt {
            Some(Halt::NoPatch(attempt) | Halt::NoChange(attempt)) => Some(self.shortfall(fix, attempt).await?),
            _ => None,
        };
        let has_begun = self.store.has_attempt(&fix.latest_attempt()).await?;
        let awaits_budget = fix.awaits_budget.as_deref().filter(|_| !has_begun);
        let (spent, label) = (self.store.spent(&self.caps(fix)[0]).await?, &self.settings().label);
        let is_known =
            |(_, place): &(String, Location)| matches!(place, Location::GitHub(known) if known.id == fix.repository.id);
        let has_server = self.store.is_a_servers().await?;
        let offers_mining = has_server
            && fix.stage == Stage::Open
            && self.store.is_first_fix(fix.repository.id, fix.issue.number).await?
            && !self.dataset()?.repositories().await?.iter().any(is_known);
        texts::render(Status { fix, shortfall, awaits_budget, has_server, offers_mining, spent, label })
    }

    /// An attempt that came to nothing, with the tests that it wrote if they fail.
    async fn shortfall(&self, fix: &Fix, attempt: &str) -> Result<Shortfall> {
        let (_, outcome, diff) = self.ended(attempt).await?;
        let (mut files, mut tests) = (vec![], String::new());
        if !diff.is_empty() && fix.proposal.is_none() {
            let repo = self.fetch(&fix.repository, None).await?.repo;
            if let Ok(patch) = repo.apply(&outcome.base, &diff).await {
                files = patch.changes.iter().map(|change| change.path.clone()).collect();
                let paths: Vec<_> =
                    files.iter().map(String::as_str).filter(|path| Role::of(path) == Role::Test).collect();
                if !paths.is_empty() && !outcome.verdict.failing_new_tests.is_empty() {
                    tests = repo.every_line_between(&patch.base, &patch.commit, &paths).await?;
                }
            }
        }
        Ok(Shortfall { outcome, files, tests })
    }

    /// In a comment of its own, since an edit notifies nobody.
    pub(super) async fn ask(&self, fix: &Fix) -> Result<()> {
        let (_, Outcome { stop: Stop::Asked(question), attempt, .. }, _) = self.ended(&fix.latest_attempt()).await?
        else {
            bail!("the agent asked nothing")
        };
        let (key, text) = (format!("question {attempt}"), texts::question(&question)?);
        self.app.repository(&fix.repository).keep_comment(fix.issue.number, &key, None, &text).await.map(drop)
    }

    /// Everything that the push would add to what the branch and its base already hold.
    pub(super) async fn show_for_approval(&self, fix: &Fix) -> Result<()> {
        let pull = if fix.proposal.is_some() { Some(self.pull_standing(fix).await?) } else { None };
        let (candidate, recalled) = (candidate(fix)?, self.recall(fix, pull.as_ref()).await?);
        let (repo, patch) = (&recalled.fetched.repo, &recalled.patch);
        let since = match &candidate.onto {
            Some(head) => repo.merge(head, &patch.base).await?.tree,
            None => patch.base.clone(),
        };
        let diff = repo.every_line_between(&since, &patch.commit, &[]).await?;
        let title = recalled.subject(&recalled.description.summary);
        let comments = Approval { fix, candidate, outcome: &recalled.outcome, title: &title }.comments(&diff)?;
        self.store.keep_held_diff(&candidate.attempt, &crate::base::text::with_invisible_shown(&diff)).await?;
        for (number, text) in comments.iter().enumerate() {
            let key = format!("approval {} {} {number}", candidate.attempt, fix.rounds.len());
            self.app
                .repository(&fix.repository)
                .keep_comment(fix.pull().unwrap_or(fix.issue.number), &key, None, text)
                .await?;
        }
        Ok(())
    }
}
