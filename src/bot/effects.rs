//! What each job does in the world. Every one is safe to repeat, and reports back in events.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use super::{
    Bot,
    ci::{self, Observation, Watch},
    fix::{Event, Fix, Proposal, Stage},
    job::{Job, Step},
    texts,
};
use crate::{
    agent::AgentVersion,
    attempt::{Outcome, Start, Task},
    base::{Trouble, random_id},
    git::{Patch, Remote, Repo},
    github::{Issue, NewCheck, NewPull, RepositoryId},
    judge::{Judge, ReviewStatus},
    model::Model,
    signals::{MergedChange, find_revert},
    store::{AttemptRow, Cap, NewJob},
    verify::Grade,
};

const FOLLOW_INTERVAL: Duration = Duration::from_secs(3600);
const CHECK_NAME: &str = "agent-fix review";

/// What a job leaves to be stored, in the transaction that ends it.
#[derive(Default)]
pub struct Done {
    pub new_fix: Option<Fix>,
    pub events: Vec<(i64, Event)>,
    pub job: Option<NewJob>,
}

impl Done {
    pub fn event(fix: i64, event: Event) -> Self {
        Self { events: vec![(fix, event)], ..Self::default() }
    }

    fn then(job: Job, delay: Duration) -> Self {
        Self { job: Some(job.after(delay)), ..Self::default() }
    }
}

/// A repository's default branch, just fetched.
struct Fetched {
    remote: Remote,
    branch: String,
    repo: Repo,
    tip: String,
}

impl Bot {
    pub(super) async fn perform(&self, job: Job) -> Result<Done> {
        match job {
            Job::Admit { repository, issue, sender } => self.admit(repository, issue, sender).await,
            Job::Decline { repository, issue } => {
                self.app
                    .repository(&repository)
                    .keep_comment(issue, "declined", &texts::declined(&self.settings().label)?)
                    .await?;
                Ok(Done::default())
            }
            Job::NoteClosedPull { repository, number } => match self.store.fix_of_pull(repository.id, number).await? {
                Some(id) => {
                    Ok(self.fate(&repository, number).await?.map(|event| Done::event(id, event)).unwrap_or_default())
                }
                None => Ok(Done::default()),
            },
            Job::FindReverts { repository } => self.find_reverts(&repository).await,
            Job::Work { fix: id, step } => {
                let fix: Fix = self.store.fix(id).await?;
                if fix.needs(&step) { self.take_step(id, &fix, step).await } else { Ok(Done::default()) }
            }
        }
    }

    async fn take_step(&self, id: i64, fix: &Fix, step: Step) -> Result<Done> {
        let event = match step {
            Step::Attempt => self.attempt(fix).await?,
            Step::Publish => self.publish(fix).await?,
            Step::WatchCi(earlier) => match self.watch_ci(fix, earlier).await? {
                Watch::Ended(ci) => Event::CiEnded(ci),
                Watch::LookAgain(delay, seen) => {
                    return Ok(Done::then(Job::Work { fix: id, step: Step::WatchCi(Some(seen)) }, delay));
                }
            },
            Step::Judge => self.judge(fix).await?,
            Step::PostReview => self.post_review(fix).await?,
            Step::Report => return self.report(fix).await.map(|()| Done::default()),
            Step::FollowPull => match self.fate(&fix.repository, proposal(fix)?.number).await? {
                Some(event) => event,
                None => return Ok(Done::then(Job::Work { fix: id, step }, FOLLOW_INTERVAL)),
            },
        };
        Ok(Done::event(id, event))
    }

    async fn admit(&self, repository: RepositoryId, issue: Issue, sender: String) -> Result<Done> {
        if self.store.has_active_fix(repository.id, issue.number).await? {
            return Ok(Done::default());
        }
        if !self.app.repository(&repository).can_write(&sender).await? {
            return Ok(Done::then(Job::Decline { repository, issue: issue.number }, Duration::ZERO));
        }
        Ok(Done {
            new_fix: Some(Fix::new(random_id(), repository, issue, sender, Timestamp::now())),
            ..Done::default()
        })
    }

    async fn attempt(&self, fix: &Fix) -> Result<Event> {
        let earlier = match self.store.attempt::<Start, Outcome>(&fix.key).await? {
            Some(AttemptRow { ended: Some((outcome, _)), .. }) => return Ok(Event::Attempted(outcome.verdict.verdict)),
            earlier => earlier.map(|earlier| earlier.start),
        };
        let Fetched { repo, tip, .. } = self.fetch(&fix.repository).await?;
        let start = match earlier {
            Some(start) => start,
            None => Start {
                base: tip,
                issue: fix.issue.text(),
                version: AgentVersion::freeze(self.settings().load_agent()?),
            },
        };
        let task = Task { repo: &repo, start: &start, config: None };
        let (outcome, _) = self.pipeline.attempt(&self.store, &fix.key, task, &self.caps(fix)).await?;
        Ok(Event::Attempted(outcome.verdict.verdict))
    }

    async fn publish(&self, fix: &Fix) -> Result<Event> {
        let (Fetched { remote, branch: target, repo, tip }, outcome, patch) = self.recall(fix).await?;
        let title = texts::title(&fix.issue);
        // The same commit, and so the same branch, however often this runs.
        let head = repo.commit(&patch.commit, &patch.base, &title, self.app.login().await?, fix.labeled_at).await?;
        let branch = format!("agent-fix-{}-{}", fix.issue.number, &fix.key[..8]);
        let github = self.app.repository(&fix.repository);
        let pull = match github.pull_from(&branch).await? {
            Some(pull) => pull,
            None => {
                // Pushing would bring back history that someone removed on purpose.
                let rewritten = Trouble::lasting("the default branch was rewritten while the agent worked");
                ensure!(repo.is_ancestor(&patch.base, &tip).await?, rewritten);
                remote.push(&repo, &head, &branch).await?;
                let (body, draft) = (texts::pull_request(fix, &outcome)?, outcome.verdict.verdict == Grade::Flagged);
                github.open_pull(&NewPull { title: &title, head: &branch, base: &target, body: &body, draft }).await?
            }
        };
        Ok(Event::Opened(Proposal {
            number: pull.number,
            url: pull.html_url,
            title,
            base: patch.base,
            head,
            opened_at: Timestamp::now(),
        }))
    }

    async fn watch_ci(&self, fix: &Fix, earlier: Option<Observation>) -> Result<Watch> {
        let Proposal { head, opened_at, .. } = proposal(fix)?;
        let checks = self.app.repository(&fix.repository).checks(head).await?;
        let age = Timestamp::now().duration_since(*opened_at).try_into().unwrap_or_default();
        Ok(ci::watch(checks, earlier, age, self.settings()))
    }

    async fn judge(&self, fix: &Fix) -> Result<Event> {
        let model = Model::new(&self.settings().load_judge()?.model, self.settings())?;
        let (Fetched { repo, .. }, outcome, patch) = self.recall(fix).await?;
        let judge = Judge { model: &model, store: &self.store, caps: &self.caps(fix) };
        Ok(Event::Judged(judge.review(&fix.issue.text(), &repo, &patch, Some(&outcome.verdict)).await?))
    }

    async fn post_review(&self, fix: &Fix) -> Result<Event> {
        let (Proposal { number, head, .. }, review) = (proposal(fix)?, fix.review.as_ref().context("no review")?);
        let (github, summary) = (self.app.repository(&fix.repository), texts::review(review, fix.ci.as_ref())?);
        github.review_once(*number, head, &fix.key, &summary).await?;
        let (passed, title) = (review.status == ReviewStatus::Pass, format!("Review: {}", review.status));
        github
            .check_once(&NewCheck { name: CHECK_NAME, commit: head, passed, title: &title, summary: &summary })
            .await?;
        Ok(Event::ReviewPosted)
    }

    async fn report(&self, fix: &Fix) -> Result<()> {
        let outcome = self.ended_attempt(fix).await?.map(|(outcome, _)| outcome);
        let text = texts::status(fix, outcome.as_ref(), &self.settings().label)?;
        self.app.repository(&fix.repository).keep_comment(fix.issue.number, &fix.key, &text).await
    }

    /// Asks GitHub and not the webhook, which may be stale.
    async fn fate(&self, repository: &RepositoryId, number: i64) -> Result<Option<Event>> {
        let pull = self.app.repository(repository).pull(number).await?;
        Ok(match pull.merged_at {
            Some(_) => Some(Event::Merged { commit: pull.merge_commit_sha.context("a merge has no commit yet")? }),
            None => (pull.state == "closed").then_some(Event::Closed),
        })
    }

    async fn find_reverts(&self, repository: &RepositoryId) -> Result<Done> {
        let merged: Vec<(i64, Fix)> = self.store.fixes_at(repository.id, &Stage::Merged.name()).await?;
        let Some((_, oldest)) = merged.first() else { return Ok(Done::default()) };
        let Fetched { repo, tip, .. } = self.fetch(repository).await?;
        let history = repo.commits_mentioning_reverts(&proposal(oldest)?.base, &tip).await?;
        let reverted = |(id, fix): &(i64, Fix)| {
            let (Proposal { number, title, head, .. }, merge) = fix.proposal.as_ref().zip(fix.merge_commit.as_ref())?;
            let change = MergedChange { repository: &repository.name, pull: *number, title, commits: [head, merge] };
            let (commit, evidence) = find_revert(&change, &history)?;
            Some((*id, Event::Reverted { commit: commit.into(), evidence: evidence.into() }))
        };
        Ok(Done { events: merged.iter().filter_map(reverted).collect(), ..Done::default() })
    }

    async fn fetch(&self, repository: &RepositoryId) -> Result<Fetched> {
        let (remote, branch) = self.app.repository(repository).remote().await?;
        let mirror = self.settings().data_folder()?.join(format!("mirrors/{}.git", repository.id));
        let (repo, tip) = remote.fetch(&mirror, &branch).await?;
        Ok(Fetched { remote, branch, repo, tip })
    }

    async fn ended_attempt(&self, fix: &Fix) -> Result<Option<(Outcome, Vec<u8>)>> {
        Ok(self.store.attempt::<Start, Outcome>(&fix.key).await?.and_then(|attempt| attempt.ended))
    }

    /// The attempt's patch, applied again exactly as it was for its verdict.
    async fn recall(&self, fix: &Fix) -> Result<(Fetched, Outcome, Patch)> {
        let (outcome, diff) = self.ended_attempt(fix).await?.context("the attempt has not ended")?;
        let fetched = self.fetch(&fix.repository).await?;
        let patch = fetched.repo.apply(&outcome.base, &diff).await?;
        Ok((fetched, outcome, patch))
    }

    fn caps(&self, fix: &Fix) -> [Cap; 2] {
        let own = Cap::named(format!("fix {}", fix.key), self.settings().usd_per_fix, "this issue's budget");
        [own, Cap::daily(self.settings().usd_per_day)]
    }
}

fn proposal(fix: &Fix) -> Result<&Proposal> {
    fix.proposal.as_ref().context("there is no pull request")
}
