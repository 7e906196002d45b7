//! One event, from a workflow: the same jobs as a server's, on a database of their own, until the Fix waits for people.
//! The next run takes it up from the repository's vault, so an approval pushes the very patch that was shown.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Bot,
    fix::{Fix, Stage},
    job::{self, Job},
};
use crate::{
    adapters::{
        github::{
            App, RepositoryId, Slot, Vault,
            webhook::{self, Event},
        },
        store::{Delivery, Intake, Store},
    },
    base::{Usd, config::Settings},
};

const GLANCE: Duration = Duration::from_millis(100);

/// All that a Fix needs in order to go on. Traces are left behind.
#[derive(Serialize, Deserialize)]
struct Carried {
    fix: Fix,
    spent: Usd,
    /// Those that have ended, each with its id, start, outcome and patch.
    attempts: Vec<(String, Value, Value, String)>,
}

/// Returns the Fix that the event was about, if there is one. `store` must be empty.
pub async fn run_once(settings: Settings, store: Store, kind: &str, mut payload: Value) -> Result<Option<Fix>> {
    let app = App::new(&settings)?;
    let name = payload["repository"]["full_name"].as_str().context("the event names no repository")?;
    let repository =
        app.find(name).await?.with_context(|| format!("the App is not installed on `{name}`; install it"))?;
    // A workflow's event is the webhook, but for this.
    payload["installation"] = serde_json::json!({ "id": repository.installation });
    let payload = serde_json::to_vec(&payload)?;
    let number = match webhook::parse(kind, &payload)? {
        Some((_, Event::Labeled { issue, .. })) => issue.number,
        Some((_, Event::Said(remark))) => remark.on.number,
        Some((_, Event::Changed { number })) => number,
        _ => return Ok(None),
    };
    let delivery = job::delivery("event", kind, payload.into(), &settings.label)?;
    if delivery.job.is_none() {
        return Ok(None);
    }

    let bot = Bot::new(settings.clone(), store.clone()).await?;
    let vault = Vault::new(app.repository(&repository), &settings)?;
    let mut run = Run::take_up(&store, vault, &repository, number).await?;
    tokio::select! {
        () = bot.work(Default::default()) => unreachable!("nothing asks it to stop"),
        fix = run.see_through(delivery) => fix,
    }
}

struct Run<'a> {
    store: &'a Store,
    vault: Vault<'a>,
    repository: &'a RepositoryId,
    issue: i64,
    slot: Slot,
    /// The pull request whose slot is known to lead to the issue.
    linked: Option<i64>,
}

impl<'a> Run<'a> {
    /// The issue's slot holds the truth. A pull request's only tells which issue that is.
    async fn take_up(store: &'a Store, vault: Vault<'a>, repository: &'a RepositoryId, number: i64) -> Result<Self> {
        let (mut issue, mut slot) = (number, vault.read(number).await?);
        if let Some(Carried { fix, .. }) = Carried::of(&slot).filter(|carried| carried.fix.issue.number != number) {
            (issue, slot) = (fix.issue.number, vault.read(fix.issue.number).await?);
        }
        let carried = Carried::of(&slot);
        let linked = carried.as_ref().and_then(|carried| carried.fix.pull());
        if let Some(carried) = carried {
            carried.unpack(store, repository).await?;
        }
        Ok(Self { store, vault, repository, issue, slot, linked })
    }

    async fn see_through(&mut self, delivery: Delivery) -> Result<Option<Fix>> {
        // What happened between two runs is caught up with first, so that no approval outlives its label.
        while self.store.has_due_or_retried_jobs().await? && self.fix().await?.is_some_and(|fix| fix.stage.is_at_rest())
        {
            tokio::time::sleep(GLANCE).await;
        }
        Intake::start(self.store.clone()).store(delivery).await?;
        let mut saved = self.fix().await?.map(|fix| (fix.key, fix.epoch));
        loop {
            let (is_quiet, fix) = (!self.store.has_due_or_retried_jobs().await?, self.fix().await?);
            let is_over = is_quiet && fix.as_ref().is_none_or(|fix| fix.stage.is_at_rest());
            // CI can outlast the workflow's job, and by then there is a pull request to keep track of.
            let has_pushed = |fix: &Fix| fix.stage == Stage::AwaitingCi && saved != Some((fix.key.clone(), fix.epoch));
            if let Some(fix) = fix.as_ref().filter(|fix| is_over || has_pushed(fix)) {
                self.save(fix).await?;
                saved = Some((fix.key.clone(), fix.epoch));
            }
            if is_over {
                return match self.store.first_failure().await? {
                    Some(error) => bail!(error),
                    None => Ok(fix),
                };
            }
            tokio::time::sleep(GLANCE).await;
        }
    }

    async fn fix(&self) -> Result<Option<Fix>> {
        Ok(self.store.fix_of(self.repository.id, self.issue).await?.map(|(_, fix)| fix))
    }

    async fn save(&mut self, fix: &Fix) -> Result<()> {
        let content = serde_json::to_vec(&Carried::pack(self.store, fix).await?)?;
        if let Some(pull) = fix.pull().filter(|pull| self.linked != Some(*pull)) {
            self.vault.write(&mut self.vault.read(pull).await?, content.clone()).await?;
            self.linked = Some(pull);
        }
        if self.slot.content.as_ref() != Some(&content) {
            self.vault.write(&mut self.slot, content).await?;
        }
        Ok(())
    }
}

impl Carried {
    fn of(slot: &Slot) -> Option<Self> {
        let read = serde_json::from_slice(slot.content.as_ref()?);
        read.inspect_err(|error| tracing::warn!("what another release left is passed over: {error}")).ok()
    }

    async fn pack(store: &Store, fix: &Fix) -> Result<Self> {
        let mut attempts = vec![];
        for id in (0..fix.rounds.len()).map(|round| fix.attempt(round)) {
            if let Some(attempt) = store.attempt(&id).await?
                && let Some((outcome, patch)) = attempt.ended
            {
                attempts.push((id, attempt.start, outcome, BASE64_STANDARD.encode(patch)));
            }
        }
        Ok(Self { fix: fix.clone(), spent: store.spent(&fix.budget(Usd::ZERO)).await?, attempts })
    }

    async fn unpack(self, store: &Store, repository: &RepositoryId) -> Result<()> {
        let Self { fix, spent, attempts } = self;
        for (id, start, outcome, patch) in attempts {
            store.start_attempt(&id, &start).await?;
            store.end_attempt(&id, &outcome, &BASE64_STANDARD.decode(patch)?).await?;
        }
        let (fix, mut transaction) = (Fix { repository: repository.clone(), ..fix }, store.begin().await?);
        let id = transaction.insert_fix(&fix.row()).await?.context("the database is not empty")?;
        transaction.update_fix(id, &fix.row()).await?;
        transaction.save_change(&fix.change(id, spent)).await?;
        transaction.reserve(&[fix.budget(spent)], spent..=spent).await?.ok().context("the database is not empty")?;
        let step = (!fix.stage.is_at_rest()).then(|| Job::step(id, &fix, None));
        transaction.enqueue([Job::sync(id, &fix, repository)].into_iter().chain(step).map(|job| job.now())).await?;
        transaction.commit().await
    }
}
