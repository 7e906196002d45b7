//! Putting a candidate on its branch, and opening or updating the pull request.

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;

use super::{candidate, obstacle};
use crate::{
    adapters::{
        git::{Patch, Repo},
        github::{NewCommit, NewPull, PullStanding, Standing},
    },
    base::{Trouble, text},
    pipeline::{attempt::Outcome, verify::Grade},
    workflows::bot::{
        Bot, Fetched,
        fix::{Cause, Fix, Progress, Proposal},
        job::BRANCH_PREFIX,
        texts::{self, Description, style},
    },
};

const BRANCH_NAMES_TO_TRY: usize = 5;
const SUBJECTS_TO_LEARN_FROM: usize = 30;

/// A candidate, applied again exactly as it was for its verdict.
pub(super) struct Recalled {
    pub fetched: Fetched,
    pub patch: Patch,
    pub outcome: Outcome,
    pub description: Description,
    subjects: Vec<String>,
}

impl Recalled {
    pub fn subject(&self, summary: &str) -> String {
        style::subject(summary, &self.subjects, &self.patch.changes)
    }
}

impl Bot {
    pub(super) async fn recall(&self, fix: &Fix, pull: Option<&PullStanding>) -> Result<Recalled> {
        let (_, outcome, diff) = self.ended(&candidate(fix)?.attempt).await?;
        let fetched = self.fetch(&fix.repository, pull).await?;
        self.bring(&fix.repository, &fetched.repo, &outcome.base).await?;
        let patch = fetched.repo.apply(&outcome.base, &diff).await?;
        let subjects = fetched.repo.recent_subjects(&outcome.base, SUBJECTS_TO_LEARN_FROM).await?;
        let description = texts::describe(fix, candidate(fix)?, &outcome, self.store.spent(&self.caps(fix)[0]).await?)?;
        Ok(Recalled { fetched, patch, outcome, description, subjects })
    }

    pub(super) async fn publish(&self, fix: &Fix) -> Result<Progress> {
        let standing = self.standing(fix).await?;
        let recalled = self.recall(fix, standing.pull.as_ref()).await?;
        match (&fix.proposal, &standing.pull) {
            (Some(proposal), Some(pull)) => self.update(fix, proposal, pull, &standing, &recalled).await,
            _ => self.open(fix, &standing, &recalled).await,
        }
    }

    async fn open(&self, fix: &Fix, standing: &Standing, recalled: &Recalled) -> Result<Progress> {
        let Recalled { fetched: Fetched { repo, default_branch, tip, .. }, patch, description, .. } = recalled;
        let (github, title) = (self.app.repository(&fix.repository), recalled.subject(&description.summary));
        let message = &format!("{title}\n\nFixes #{}\n", fix.issue.number);
        let commit = NewCommit { repo, patch, parents: &[&patch.base], message };

        for number in 1..=BRANCH_NAMES_TO_TRY {
            let suffix = if number == 1 { String::new() } else { format!("-{number}") };
            let branch = format!("{BRANCH_PREFIX}{}-{}{suffix}", fix.issue.number, &fix.key[..8]);
            let (head, opened) = tokio::try_join!(github.branch_head(&branch), github.pull_from(&branch))?;
            let login = self.app.login().await?;
            // An earlier try may have got this far, and then there is no way back.
            let (head, pull) =
                match (head, opened.filter(|pull| pull.user.as_ref().is_some_and(|user| user.login == login))) {
                    (_, Some(pull)) => (pull.head.sha.clone(), pull),
                    (head, None) => {
                        if let Some(halt) = obstacle(fix, standing) {
                            return Ok(Progress::Halted(halt));
                        }
                        // The branch would bring back history that someone removed on purpose.
                        let rewritten = Trouble::lasting("the default branch was rewritten while the agent worked");
                        ensure!(repo.is_ancestor(&patch.base, tip).await?, rewritten);
                        let Some(head) = self.branch_at(fix, &branch, head, &commit).await? else { continue };
                        let body = style::body(&template(repo, tip).await?, description, fix.issue.number);
                        (
                            head,
                            github
                                .open_pull(&NewPull { title: &title, head: &branch, base: default_branch, body: &body })
                                .await?,
                        )
                    }
                };
            let (number, url, pushed, opened_at) =
                (pull.number, pull.html_url, candidate(fix)?.clone(), Timestamp::now());
            let proposal = Proposal {
                number,
                url,
                title,
                branch,
                opened_at,
                pushed,
                commit: head.clone(),
                head,
                ..Proposal::default()
            };
            return Ok(Progress::Published(proposal.into()));
        }
        bail!(Trouble::lasting("every name that it tried for its branch is taken"))
    }

    /// The branch's head once that is this commit. Nothing when the name is someone else's.
    async fn branch_at(
        &self,
        fix: &Fix,
        branch: &str,
        head: Option<String>,
        commit: &NewCommit<'_>,
    ) -> Result<Option<String>> {
        let github = self.app.repository(&fix.repository);
        if let Some(head) = head {
            return Ok(github.is_commit(&head, commit).await?.then_some(head));
        }
        let head = github.create_commit(commit).await?;
        Ok(github.create_branch(branch, &head).await?.then_some(head))
    }

    async fn update(
        &self,
        fix: &Fix,
        proposal: &Proposal,
        pull: &PullStanding,
        standing: &Standing,
        recalled: &Recalled,
    ) -> Result<Progress> {
        let Recalled { fetched: Fetched { repo, .. }, patch, description, .. } = recalled;
        let (github, pushed) = (self.app.repository(&fix.repository), candidate(fix)?.clone());
        let onto = pushed.onto.as_deref().unwrap_or_default();
        let is_merge = !repo.is_ancestor(&patch.base, onto).await.unwrap_or(true);
        let cause = fix.rounds.iter().map(|round| round.cause).rfind(|cause| *cause != Cause::Judge);
        let message = &recalled.subject(&match cause {
            _ if is_merge => format!("Merge {}", pull.base_branch),
            Some(Cause::RedCi) => "Repair what CI found".into(),
            _ => "Revise as asked".into(),
        });
        let commit = NewCommit { repo, patch, parents: &[onto, &patch.base][..1 + usize::from(is_merge)], message };

        // The branch itself, since a pull request shows its new head only after a while.
        let head = match github.branch_head(&proposal.branch).await? {
            Some(head) if head != onto && github.is_commit(&head, &commit).await? => head,
            Some(head) if head != onto => return Ok(Progress::Overtaken(head)),
            _ => {
                if let Some(halt) = obstacle(fix, standing) {
                    return Ok(Progress::Halted(halt));
                }
                let head = github.create_commit(&commit).await?;
                ensure!(
                    github.advance_branch(&proposal.branch, &head).await?,
                    Trouble::passing("the branch kept moving")
                );
                head
            }
        };
        let is_flagged = pushed.grade == Grade::Flagged;
        if is_flagged && !pull.is_draft {
            github.mark_draft(&pull.node).await?;
        }
        github.describe_pull(proposal.number, &style::revised_body(&pull.body, description)).await?;
        self.answer_threads(fix, Some(&head)).await?;
        let readied = proposal.readied && !is_flagged;
        let proposal =
            Proposal { pushed, commit: head.clone(), head, ci: None, readied, tried_ready: false, ..proposal.clone() };
        Ok(Progress::Published(proposal.into()))
    }
}

/// The repository's template for pull requests, or an empty one.
async fn template(repo: &Repo, commit: &str) -> Result<String> {
    let tree = repo.tree(commit).await?;
    let content = match style::template_path(tree.objects.keys()) {
        Some(path) => repo.read(commit, path).await?.unwrap_or_default(),
        None => vec![],
    };
    Ok(text::decode(&content).into_owned())
}
