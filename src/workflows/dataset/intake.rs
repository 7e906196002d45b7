//! Taking candidates in, and checking on the tasks that are in. Every step is stored, and safe to repeat.

use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;

use super::{
    Candidate, Dataset, Entry, Kindred, Location, Member, Offer, Selection, State, Task, admit, check_name,
    formats::Row,
    split::{self, Likeness},
};
use crate::{
    adapters::{git::Repo, store::Transaction},
    base::text,
    pipeline::environment::Host,
};

/// Where one candidate or task stands, and why.
#[derive(Clone, Debug, Serialize)]
pub struct Decision {
    pub id: String,
    #[serde(skip)]
    pub state: State,
    pub reason: String,
    /// In the file that it was imported from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
}

/// What came of mining, an import or a validation.
#[derive(Debug, Default, Serialize)]
pub struct Tally {
    pub dataset: String,
    pub version: String,
    pub admitted: Vec<Decision>,
    pub refused: Vec<Decision>,
    pub quarantined: Vec<Decision>,
    /// Candidates whose repository could not be opened. They still wait.
    pub unchecked: Vec<Decision>,
}

impl Decision {
    pub fn refusal(id: &str, reason: impl Into<String>) -> Self {
        Self { id: id.into(), state: State::Refused, reason: reason.into(), line: None }
    }

    /// For a row of a file. One without an id is named by its place.
    pub fn of_row<T>(row: &Row<T>, reason: &str) -> Self {
        let id = row.id.as_ref().unwrap_or(&row.place);
        Self { line: row.line, ..Self::refusal(id, format!("{}: {reason}", row.place)) }
    }

    pub fn is_named_by_place(&self) -> bool {
        self.line.is_some_and(|line| self.id.ends_with(&format!(" {line}")))
    }
}

impl From<Entry> for Decision {
    fn from(Entry { id, state, reason, .. }: Entry) -> Self {
        let reason = if state == State::Retired { format!("it was retired: {reason}") } else { reason };
        Self { id, state, reason, line: None }
    }
}

impl Tally {
    pub(super) fn add(&mut self, decision: Decision) {
        match decision.state {
            State::Admitted => self.admitted.push(decision),
            State::Refused | State::Retired => self.refused.push(decision),
            State::Quarantined => self.quarantined.push(decision),
            State::Waiting => self.unchecked.push(decision),
        }
    }
}

pub(super) fn announce(decision: Decision) -> Decision {
    tracing::info!("{} {}: {}", decision.state, decision.id, text::headline(&decision.reason, 300));
    decision
}

impl Dataset {
    /// Stores a candidate, to wait for validation. The first under an id stands, unless it was refused and this differs.
    pub async fn propose(&self, proposal: Offer) -> Result<()> {
        check_name(&proposal.id, "a task's id")?;
        let location = Location::GitHub(proposal.repository.clone());
        let candidate = Candidate::from(proposal);
        let (entry, mut transaction) = (Entry::waiting(&candidate), self.lock().await?);
        transaction.remember_repository(&self.name, &candidate.draft.repository, &location).await?;
        let known: Option<Entry> = transaction.dataset_entry(&self.name, &entry.id).await?;
        if known.is_none_or(|known| known.state == State::Refused && known.candidate != entry.candidate) {
            transaction.put_dataset_entry(&self.name, &entry.id, &entry, &candidate).await?;
        }
        transaction.commit().await
    }

    /// Admits or refuses a waiting candidate; of any other it only tells. After an error the candidate still waits.
    pub async fn validate_candidate(&self, host: &Host, repo: &Repo, id: &str) -> Result<Decision> {
        match self.entry(id).await? {
            Some(entry) if entry.state != State::Waiting => Ok(entry.into()),
            _ => self.consider(host, repo, &self.candidate(id).await?).await,
        }
    }

    pub(super) async fn candidate(&self, id: &str) -> Result<Candidate> {
        let candidate = self.store.dataset_candidate(&self.name, id).await?;
        candidate.with_context(|| format!("`{}` has no candidate `{id}`", self.name))
    }

    pub(super) async fn consider(&self, host: &Host, repo: &Repo, candidate: &Candidate) -> Result<Decision> {
        // Boxed, since callers await it inside futures that are large already.
        let verdict = Box::pin(admit::admit(host, repo, candidate)).await?;
        self.settle(candidate, verdict).await.map(announce)
    }

    async fn settle(&self, candidate: &Candidate, verdict: Result<(Task, Likeness), String>) -> Result<Decision> {
        let (id, mut transaction) = (&candidate.draft.id, self.lock().await?);
        let known: Option<Entry> = transaction.dataset_entry(&self.name, id).await?;
        if let Some(retired) = known.clone().filter(|known| known.state == State::Retired) {
            return Ok(retired.into());
        }
        let mut kindred = None;
        let placed = match verdict {
            Ok((task, likeness)) => {
                let (_, kindred) = kindred.insert(self.begin_admission(&mut transaction).await?);
                let place = split::place(id, &likeness, candidate.split, kindred.near(id, &likeness));
                place.map(|place| (task, likeness, place))
            }
            Err(reason) => Err(reason),
        };
        let entry = match placed {
            Ok((task, likeness, (split, kin))) => {
                let member = Member { id: id.clone(), hash: task.hash(), split, created_at: task.created_at, kin };
                transaction.keep_task(&member.hash, &task).await?;
                Entry { member: Some(member), likeness, ..Entry::waiting(candidate) }
                    .now(State::Admitted, &merit(&task))
            }
            // A bad replacement takes nothing away.
            Err(reason) if known.is_some_and(|known| known.member.is_some()) => {
                return Ok(Decision::refusal(id, format!("{reason}; the earlier task of this id stays")));
            }
            Err(reason) => Entry::waiting(candidate).now(State::Refused, &reason),
        };
        transaction.put_dataset_entry(&self.name, id, &entry, candidate).await?;
        transaction.commit().await?;
        if let Some((admissions, mut kindred)) = kindred {
            if let Some(member) = &entry.member {
                kindred.add(member.clone(), entry.likeness.clone());
            }
            *self.kindred.lock().expect("no holder panics") = Some((admissions, kindred));
        }
        Ok(entry.into())
    }

    /// The admission's number, and the tasks before it. They are read only if somebody else has admitted one.
    async fn begin_admission(&self, transaction: &mut Transaction) -> Result<(i64, Kindred)> {
        let before = transaction.count_admission(&self.name).await?;
        let known = self.kindred.lock().expect("no holder panics").take();
        if let Some((_, kindred)) = known.filter(|(admissions, _)| *admissions == before) {
            return Ok((before + 1, kindred));
        }
        let (entries, mut kindred) = (transaction.dataset_entries::<Entry>(&self.name).await?, Kindred::default());
        for (member, likeness) in entries.into_iter().filter_map(|entry| Some((entry.member?, entry.likeness))) {
            kindred.add(member, likeness);
        }
        Ok((before + 1, kindred))
    }

    /// Validates each row. One that differs from the task of its id replaces it, in a new version.
    pub async fn import(&self, host: &Host, rows: Vec<Row<Candidate>>, checkout: Option<&Path>) -> Result<Tally> {
        let (mut tally, total) = (Tally::default(), rows.len());
        for (number, row) in (1..).zip(&rows) {
            let decision = match &row.content {
                Err(reason) => Decision::refusal("", reason),
                Ok(candidate) => {
                    tracing::info!("[{number}/{total}] {}", candidate.draft.id);
                    self.import_one(host, candidate, checkout).await?
                }
            };
            let is_refusal = matches!(decision.state, State::Refused | State::Retired);
            tally.add(if is_refusal { Decision::of_row(row, &decision.reason) } else { decision });
        }
        self.close(tally).await
    }

    async fn import_one(&self, host: &Host, candidate: &Candidate, checkout: Option<&Path>) -> Result<Decision> {
        let draft = &candidate.draft;
        let repo = self.open_with(draft, checkout).await?;
        let is_in = |entry: &Entry| entry.state == State::Admitted && entry.candidate == candidate.hash();
        if let Some(entry) = self.entry(&draft.id).await?.filter(|entry| is_in(entry) || entry.state == State::Retired)
        {
            return Ok(entry.into());
        }
        match repo {
            Ok(repo) => self.consider(host, &repo, candidate).await,
            Err(reason) => self.settle(candidate, Err(reason)).await,
        }
    }

    /// Tries a checkout first, and remembers it if it has the task's base. Otherwise, why no place has it.
    async fn open_with(&self, task: &Task, checkout: Option<&Path>) -> Result<Result<Repo, String>> {
        let Some(folder) = checkout else { return Ok(self.open(task).await.map_err(|error| error.to_string())) };
        if let Ok((repo, _)) = Repo::borrow(folder, &task.base).await {
            self.remember(&task.repository, &Location::Local(folder.canonicalize()?)).await?;
            return Ok(Ok(repo));
        }
        Ok(self.open(task).await.map_err(|_| format!("{} lacks the base commit {}", folder.display(), task.base)))
    }

    /// Takes up waiting candidates, quarantines the tasks that have decayed, and brings back those that have recovered.
    pub async fn validate(&self, host: &Host, checkout: Option<&Path>, retry_refused: bool) -> Result<Tally> {
        let (mut tally, mut entries) = (Tally::default(), self.entries().await?);
        entries.retain(|entry| entry.state != State::Retired && (retry_refused || entry.state != State::Refused));
        // An older base's set-up serves the later ones.
        entries.sort_by_key(|entry| entry.member.as_ref().map(|member| member.created_at));
        for (number, entry) in (1..).zip(&entries) {
            tracing::info!("[{number}/{}] {}", entries.len(), entry.id);
            let candidate = self.candidate(&entry.id).await?;
            tally.add(match (self.open_with(&candidate.draft, checkout).await?, &entry.member) {
                (Err(reason), None) => Decision { state: entry.state, ..Decision::refusal(&entry.id, reason) },
                (Ok(repo), None) => self.consider(host, &repo, &candidate).await?,
                (repo, Some(member)) => {
                    let task = self.task(member).await?;
                    let decay = match repo {
                        Ok(repo) => Box::pin(admit::decay(host, &repo, &task)).await?,
                        Err(reason) => Some(reason),
                    };
                    let (state, reason) =
                        decay.map_or((State::Admitted, merit(&task)), |reason| (State::Quarantined, reason));
                    self.shift(&entry.id, |entry| entry.holds(member), state, &reason).await?;
                    announce(Decision { state, ..Decision::refusal(&entry.id, reason) })
                }
            });
        }
        self.close(tally).await
    }

    pub(super) async fn close(&self, tally: Tally) -> Result<Tally> {
        self.lock().await?.commit().await?;
        Ok(Tally { dataset: self.name.clone(), version: self.version(&Selection::default()).await?.name, ..tally })
    }
}

fn merit(task: &Task) -> String {
    let (targets, others) = (text::count(task.fail_to_pass.len(), "target test"), task.pass_to_pass.len());
    format!("{}, {}, {targets}, {others} to keep passing", task.category, task.difficulty)
}
