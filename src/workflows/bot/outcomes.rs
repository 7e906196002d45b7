//! What became of a Fix: its signals, and the golden task that it makes.

use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::{
    Bot, Done,
    fix::{Event, Fix, Proposal},
    job::Job,
    learning,
};
use crate::{
    adapters::{
        git::Repo,
        github::{Aftermath, Landing, RepositoryId},
        store::{
            NewJob,
            changes::{Change, Signal, SignalKind},
            keys,
        },
    },
    workflows::{
        dataset::{self, Provenance},
        signals::{self, Found, Landed, WINDOW},
    },
};

const DAY: Duration = Duration::from_secs(24 * 3600);

/// The fix that held, which a task takes as its reference.
enum Reference<'a> {
    Ours,
    /// The commit that completed ours.
    FollowUp(&'a Signal),
    Relanded(&'a Signal),
    Theirs(&'a Landing, Provenance),
}

impl Bot {
    pub(super) async fn scan(&self, repository: &RepositoryId) -> Result<Done> {
        if self.store.changes_to_scan(repository.id, "", signals::watched_since()).await?.is_empty() {
            return Ok(Done::default());
        }
        let (repo, _, tip) = self.app.repository(repository).fetch(self.settings(), &[]).await?;
        let changes = self.store.changes_to_scan(repository.id, &tip, signals::watched_since()).await?;
        let (scanned, mut transaction) = signals::scan_changes(&self.store, &repo, &tip, changes).await?;
        let follow = |(change, found): &(Change, Vec<Found>)| {
            let (fix, latest) = change.fix.zip(found.last())?;
            Some(NewJob { once_key: Some(keys::follow_after_commit(fix, &latest.commit)), ..Job::Follow { fix }.now() })
        };
        transaction.enqueue(scanned.iter().filter_map(follow).collect::<Vec<_>>()).await?;
        transaction.commit().await.map(|()| Done::default())
    }

    pub(super) async fn follow(&self, id: i64) -> Result<Done> {
        if !self.store.is_a_servers().await? {
            return Ok(Done::default());
        }
        let fix: Fix = self.store.fix(id).await?;
        let (change, _) = self.store.change_of_fix(id).await?.context("the Fix has no change")?;
        let aftermath = self.app.repository(&fix.repository).aftermath(fix.issue.number, fix.pull()).await?;
        let mut new = self.reactions(&fix, &aftermath).await?;
        // A rating on the dashboard outlasts the same person's earlier thumb.
        let known = self.store.signals_of(change).await?;
        new.retain(|new| {
            new.actor.is_empty() || !known.iter().any(|known| known.actor == new.actor && known.at > new.at)
        });
        let mut done = Done::default();
        let unplaced = fix.proposal.as_ref().filter(|proposal| proposal.merged_onto.is_none());
        if let Some((proposal, merge)) = unplaced.zip(aftermath.merge.as_ref()) {
            let (repo, ..) =
                self.app.repository(&fix.repository).fetch(self.settings(), &[&merge.commit, &proposal.commit]).await?;
            let landed = Landed::locate(&repo, &merge.commit, &merge.subjects).await?;
            new.push(
                signals::survival(&repo, &proposal.pushed.base, &proposal.commit, &landed)
                    .await?
                    .signal(&merge.commit, merge.at),
            );
            done = Done::event(id, Event::Landed { onto: landed.base.context("a merge has no parent")?, at: merge.at });
            // The revert's own push may have been seen before the merge was.
            done.jobs.extend([Job::Scan { repository: fix.repository.clone() }.now(), Job::Follow { fix: id }.now()]);
        }
        let (mut transaction, mut has_news) = (self.store.begin().await?, false);
        for signal in &new {
            has_news |= transaction.add_signal(change, signal).await?;
        }
        transaction.commit().await?;

        let signals = self.store.signals_of(change).await?;
        if signals.iter().any(|signal| signal.kind == SignalKind::Revert) {
            done.events.push((id, Event::Reverted));
        }
        if has_news || signals.iter().any(is_setback) {
            done.jobs.push(Job::Score { fix: id }.now());
        }
        if unplaced.is_none() || aftermath.merge.is_none() {
            done.jobs.extend(self.offer_task(&fix, &signals, &aftermath).await?);
        }
        let now = Timestamp::now();
        done.jobs.extend(learning::job(id, &fix, &signals, now));
        // No webhook tells of a reaction.
        if fix.proposal.is_some() && now.duration_since(fix.since) < WINDOW {
            let once_key = Some(keys::follow_after_day(id, now));
            done.jobs.push(NewJob { once_key, ..Job::Follow { fix: id }.after(DAY) });
        }
        Ok(done)
    }

    /// What people did on GitHub. A passer-by's thumb says nothing of a patch.
    async fn reactions(&self, fix: &Fix, aftermath: &Aftermath) -> Result<Vec<Signal>> {
        let mut signals = vec![];
        for (by, is_up, at) in &aftermath.thumbs {
            let is_author = fix.issue.user.as_ref().is_some_and(|author| author.login == *by);
            if is_author || self.app.repository(&fix.repository).can_write(by).await? {
                let kind = if *is_up { SignalKind::ThumbsUp } else { SignalKind::ThumbsDown };
                signals.push(Signal {
                    actor: by.clone(),
                    ..Signal::new(kind, *at, "", format!("{by} reacted to the pull request"))
                });
            }
        }
        let issue = fix.issue.number;
        signals.extend(match &aftermath.merge {
            Some(merge) => (aftermath.reopened_at.filter(|at| *at >= merge.at)).map(|at| {
                Signal::new(SignalKind::Reopened, at, "", format!("issue {issue} was reopened after the merge"))
            }),
            None => (theirs(aftermath, fix.asked_at).filter(|_| fix.proposal.is_some())).map(|fix| {
                Signal::new(SignalKind::Superseded, fix.at, &fix.commit, format!("another fix closed issue {issue}"))
            }),
        });
        Ok(signals)
    }

    /// Returns the job that validates it.
    async fn offer_task(&self, fix: &Fix, signals: &[Signal], aftermath: &Aftermath) -> Result<Option<NewJob>> {
        let (dataset, repository) = (self.dataset()?, fix.repository.clone());
        let id = |commit: &str| format!("{}-{}-{commit:.7}", repository.name.replace('/', "__"), fix.issue.number);
        let ours = fix
            .proposal
            .as_ref()
            .and_then(|proposal| proposal.merged_onto.as_ref().zip(proposal.merge_commit.as_ref()));
        if let (Some((_, merge)), Some(setback)) = (ours, signals.iter().find(|signal| is_setback(signal))) {
            dataset.retire(&id(merge), &format!("its reference did not hold: {}", setback.evidence)).await?;
        }
        let Some(reference) = reference(fix, signals, aftermath) else { return Ok(None) };
        let (commit, date, provenance) = match reference {
            Reference::Ours => aftermath
                .merge
                .as_ref()
                .map(|merge| (&merge.commit, merge.at, Provenance::Merged))
                .context("no merge")?,
            Reference::FollowUp(signal) => (&signal.commit, signal.at, Provenance::FollowUp),
            Reference::Relanded(signal) => (&signal.commit, signal.at, Provenance::Reverted),
            Reference::Theirs(landing, provenance) => (&landing.commit, landing.at, provenance),
        };
        let validate = Job::Validate { repository: repository.clone(), task: id(commit) }.now();
        if dataset.entry(&id(commit)).await?.is_none() {
            let (repo, ..) = self.app.repository(&repository).fetch(self.settings(), &[commit]).await?;
            let (base, completes) = match (&reference, ours) {
                (Reference::Ours, Some((base, _))) => (base.clone(), None),
                (Reference::FollowUp(_), Some((base, merge))) => (base.clone(), Some(merge.clone())),
                (Reference::Theirs(landing, _), _) => (before(&repo, commit, &landing.subjects).await?, None),
                _ => (before(&repo, commit, &[]).await?, None),
            };
            let is_without_ours = provenance == Provenance::Reverted || completes.is_some();
            let known_bad = match ours.filter(|_| is_without_ours) {
                Some((base, merge)) => Some(repo.patch_between(base, merge).await?),
                None => None,
            };
            let (statement, related) = (fix.issue.text(), format!("{}#{}", repository.name, fix.issue.number));
            let (id, reference, repository) = (id(commit), commit.clone(), repository.clone());
            let proposal = dataset::Offer {
                id,
                repository,
                statement,
                base,
                reference,
                completes,
                known_bad,
                provenance,
                date,
                related,
            };
            dataset.propose(proposal).await?;
        }
        Ok(Some(NewJob { once_key: Some(format!("validate {}", id(commit))), ..validate }))
    }

    pub(super) async fn validate(&self, repository: &RepositoryId, task: &str) -> Result<Done> {
        let (repo, ..) = self.app.repository(repository).fetch(self.settings(), &[]).await?;
        self.dataset()?.validate_candidate(&self.pipeline.host, &repo, task).await.map(|_| Done::default())
    }
}

async fn before(repo: &Repo, commit: &str, subjects: &[String]) -> Result<String> {
    Landed::locate(repo, commit, subjects).await?.base.context("the fix is the repository's first commit")
}

fn is_setback(signal: &Signal) -> bool {
    signal.kind.setback().is_some()
}

/// The latest fix by anyone else that closed the issue since then.
fn theirs(aftermath: &Aftermath, since: Timestamp) -> Option<&Landing> {
    let is_ours =
        |closer: &Landing| closer.is_own || aftermath.merge.as_ref().is_some_and(|merge| merge.commit == closer.commit);
    aftermath.closers.iter().rfind(|closer| !is_ours(closer) && closer.at.as_second() >= since.as_second())
}

/// Nothing while no fix has landed that could be trusted.
fn reference<'a>(fix: &Fix, signals: &'a [Signal], aftermath: &'a Aftermath) -> Option<Reference<'a>> {
    let latest = |kinds: &[SignalKind]| signals.iter().rfind(|signal| kinds.contains(&signal.kind));
    let Some(Proposal { merged_onto: Some(_), .. }) = &fix.proposal else {
        let provenance = if fix.proposal.is_some() { Provenance::Superseded } else { Provenance::Failed };
        return Some(Reference::Theirs(theirs(aftermath, fix.asked_at)?, provenance));
    };
    let after =
        |kinds: &[SignalKind], provenance| Some(Reference::Theirs(theirs(aftermath, latest(kinds)?.at)?, provenance));
    let reland = latest(&[SignalKind::Revert, SignalKind::PartialRevert, SignalKind::Reland])
        .filter(|signal| signal.kind == SignalKind::Reland);
    // Taking back a part may itself be the fix, which admission will show.
    let completion =
        latest(&[SignalKind::FollowUp, SignalKind::PartialRevert]).filter(|_| latest(&[SignalKind::Revert]).is_none());
    after(&[SignalKind::Revert, SignalKind::PartialRevert], Provenance::Reverted)
        .or(reland.map(Reference::Relanded))
        .or(completion.map(Reference::FollowUp))
        .or(after(&[SignalKind::Reopened], Provenance::FollowUp))
        .or((!signals.iter().any(is_setback)).then_some(Reference::Ours))
}
