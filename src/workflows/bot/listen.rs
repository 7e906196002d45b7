//! Labels, commands and answers: who may give them, and which Fix they are for.

use anyhow::Result;
use jiff::Timestamp;

use super::{
    Bot, Done,
    command::Command,
    fix::{Event, Fix, Halt, Heard, Reply, Stage, Wish},
    job::Job,
    texts,
};
use crate::{
    adapters::github::{
        Issue, IssueStanding, RepositoryId, visible,
        webhook::{Remark, RemarkKind},
    },
    base::random_id,
};

impl Bot {
    /// The label counts only if it is still there, since its removal may have been delivered first.
    pub(super) async fn admit(&self, repository: RepositoryId, issue: Issue, sender: String) -> Result<Done> {
        let github = self.app.repository(&repository);
        if !github.can_write(&sender).await? {
            return Ok(Done::then(Job::Reply { repository, on: issue.number, to: None, reply: Reply::Declined }.now()));
        }
        let standing = github.standing(issue.number, None, &self.settings().label).await?.issue;
        Ok(match self.store.fix_of::<Fix>(repository.id, issue.number).await? {
            _ if !standing.is_open || !standing.has_label => Done::default(),
            Some((id, fix)) if fix.stage.is_active() => Done::event(id, Event::Relabeled),
            _ => {
                let eyes = Job::React { repository: repository.clone(), on: issue.number, comment: None };
                Done { new_fix: Some(new_fix(repository, issue, sender, &standing)), ..Done::then(eyes.now()) }
            }
        })
    }

    /// `is_vouched` when the dashboard has found that its author may give commands.
    pub(super) async fn hear(&self, repository: RepositoryId, remark: Remark, is_vouched: bool) -> Result<Done> {
        let Remark { kind, id, by, text, on, is_on_pull } = remark;
        let (found, number) = (self.store.fix_of::<Fix>(repository.id, on.number).await?, on.number);
        let (active, ended) = match found {
            Some((_, fix)) if !fix.stage.is_active() => (None, fix),
            active => (active, Fix::default()),
        };
        let (typed, shown) = (Command::parse(&text), visible::read(&text));
        let text = shown.text.trim().to_owned();
        let is_summary = matches!(kind, RemarkKind::Review | RemarkKind::ChangesRequested) && !text.is_empty();
        let command = match (kind, &active) {
            (RemarkKind::ChangesRequested, Some((_, fix))) if typed.is_none() && !fix.is_cancelled() => {
                Some(Command::Revise(text.clone()))
            }
            _ => typed.clone(),
        };
        let is_asking = active.as_ref().is_some_and(|(_, fix)| fix.stage == Stage::Asking);
        if command.is_none() && !is_asking {
            return Ok(Done::default());
        }

        let github = self.app.repository(&repository);
        let answer = |reply| {
            Ok(Done::then(Job::Reply { repository: repository.clone(), on: number, to: Some(id), reply }.now()))
        };
        let wish = Wish { can_write: is_vouched || github.can_write(&by).await?, quotes: shown.has_quote, by, text };
        let is_authors_answer = command.is_none() && on.user.as_ref().is_some_and(|author| author.login == wish.by);
        if !wish.can_write && !is_authors_answer {
            return if typed.is_some() { answer(Reply::Declined) } else { Ok(Done::default()) };
        }
        let done = match (active, &command) {
            (_, Some(Command::Reply(reply))) => return answer(reply.clone()),
            (_, Some(Command::Mine | Command::Lessons(_))) if !self.store.is_a_servers().await? => {
                return answer(Reply::NeedsServer);
            }
            (_, Some(Command::Lessons(said))) => {
                return answer(self.hear_of_lessons(repository.id, &wish.by, said).await?);
            }
            (_, Some(Command::Mine)) => {
                Done::then(Job::Mine { repository: repository.clone(), on: number, to: id, wanted: 0 }.now())
            }
            (Some((fix, _)), _) => Done::event(fix, Event::Heard(Heard { id, is_summary, on: number, command, wish })),
            (None, Some(Command::Start(text) | Command::Retry(text))) if !is_on_pull => {
                let standing = github.standing(number, None, &self.settings().label).await?.issue;
                if !standing.is_open {
                    return answer(Reply::Idle);
                }
                let fix = new_fix(repository.clone(), on, wish.by.clone(), &standing);
                let is_retry = matches!(command, Some(Command::Retry(_)));
                let ignores_rivals = is_retry && (ended.ignores_rivals || matches!(ended.halt, Some(Halt::Rival(_))));
                let wishes =
                    ended.unmet.into_iter().filter(|_| is_retry).chain([Wish { text: text.clone(), ..wish }]).collect();
                Done { new_fix: Some(Fix { wishes, ignores_rivals, heard: vec![id], ..fix }), ..Done::default() }
            }
            (None, _) => return answer(Reply::Idle),
        };
        Ok(done.and(Job::React { repository, on: number, comment: (kind == RemarkKind::Comment).then_some(id) }.now()))
    }

    pub(super) async fn reply(
        &self,
        repository: &RepositoryId,
        on: i64,
        to: Option<i64>,
        reply: &Reply,
    ) -> Result<Done> {
        let text = match self.store.fix_of::<Fix>(repository.id, on).await? {
            Some((_, fix)) if *reply == Reply::Status => self.status_text(&fix).await?,
            _ => texts::reply(reply, &self.settings().label)?,
        };
        self.app.repository(repository).keep_comment(on, &format!("reply {}", to.unwrap_or(0)), None, &text).await?;
        Ok(Done::default())
    }
}

fn new_fix(repository: RepositoryId, issue: Issue, asked_by: String, standing: &IssueStanding) -> Fix {
    let (key, asked_at, has_label) = (random_id(), Timestamp::now(), standing.has_label);
    Fix { key, repository, issue, asked_by, asked_at, has_label, issue_is_open: true, ..Fix::default() }
}
