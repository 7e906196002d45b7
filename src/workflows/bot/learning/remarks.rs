//! What people said about a Fix's pull request, on GitHub and in later commits.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use crate::{
    adapters::{
        git::history::Commit,
        github::{Said, visible},
        store::changes::{Setback, Signal, SignalKind},
    },
    base::text,
    workflows::{
        bot::{Bot, Cause, Command, Fix, brief::Voices},
        lessons::{Remark, stated_reason},
    },
};

const HUNK_LINES: usize = 6;

/// How GitHub names a pull request in the subject of its merge or its squash.
static PULL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^Merge pull request #([0-9]+)|\(#([0-9]+)\)$").expect("a valid pattern"));

pub fn has_a_reason(signal: &Signal) -> bool {
    matches!(signal.kind.setback(), Some(Setback::Undone | Setback::Mended))
}

impl Bot {
    /// Only writers count, so that a passer-by can neither spend the budget nor put words before a maintainer.
    pub(super) async fn requests(&self, fix: &Fix, pull: i64) -> Result<Vec<Remark>> {
        let (github, mut voices) = (self.app.repository(&fix.repository), Voices::default());
        let mut said = github.said_on(pull).await?;
        said.retain(|said| said.post.is_a_persons());
        voices.look_up(&github, said.iter().map(|said| said.post.user.clone()).collect()).await?;
        let posts = said.into_iter().filter(|said| voices.can_write(said.post.user.as_ref())).filter_map(remark);

        // Some were given on the issue, or on the dashboard.
        let wishes = fix.rounds.iter().filter(|round| round.cause == Cause::People).flat_map(|round| &round.wishes);
        let wishes = wishes.filter(|wish| wish.can_write);
        Ok(posts
            .chain(wishes.map(|wish| Remark { kind: "request", words: wish.text.clone(), code: "".into() }))
            .collect())
    }

    /// Each revert and follow-up fix, by its message and the description of the pull request that brought it.
    pub(super) async fn reasons(&self, fix: &Fix, signals: &[Signal]) -> Result<Vec<Remark>> {
        let (github, mut remarks) = (self.app.repository(&fix.repository), vec![]);
        let setbacks: Vec<_> = signals.iter().filter(|signal| has_a_reason(signal)).collect();
        if setbacks.is_empty() {
            return Ok(remarks);
        }
        let (repo, _, tip) = github.fetch(self.settings(), &[]).await?;
        for Signal { kind, commit, .. } in setbacks {
            // The branch may have been rewritten since.
            let Some(commit) = repo.full_commit_id(commit).await? else { continue };
            let history = repo.history(&[&commit], &tip).await?;
            let Some(position) = history.position(&commit) else { continue };
            let merge = history.way(position).filter(|&(parent, child)| history.merges(parent, child)).last();
            let (own, landed) = (&history.commits[position], &history.commits[merge.map_or(position, |way| way.1)]);

            let mut words = stated_reason(&text::without_invisible(&own.message));
            if let Some(number) = pull_of(landed).filter(|number| Some(*number) != fix.pull())
                && let Some(topic) = github.topic(number).await?
            {
                let description = stated_reason(&visible::read(&topic.issue.body.unwrap_or_default()).text);
                words.extend((!words.contains(&description)).then(|| format!("\n\n{description}")));
            }
            remarks.push(match (kind, own.parents.first()) {
                (SignalKind::Revert, _) | (_, None) => Remark { kind: "revert", words, code: String::new() },
                (_, Some(parent)) => {
                    let code = String::from_utf8_lossy(&repo.patch_between(parent, &commit).await?).into_owned();
                    Remark { kind: "later correction", words, code }
                }
            });
        }
        Ok(remarks)
    }
}

fn pull_of(commit: &Commit) -> Option<i64> {
    PULL.captures(commit.subject())?.iter().skip(1).flatten().next()?.as_str().parse().ok()
}

/// Of a command, only its instructions.
fn remark(Said { post, path, diff_hunk }: Said) -> Option<Remark> {
    let body = post.body?;
    let words = match Command::parse(&body) {
        None => visible::read(&body).text,
        Some(Command::Start(words) | Command::Retry(words) | Command::Revise(words)) => words,
        Some(_) => return None,
    };
    let hunk: Vec<_> = diff_hunk.iter().flat_map(|hunk| hunk.lines()).collect();
    let code = path.map(|path| format!("{path}\n{}", hunk[hunk.len().saturating_sub(HUNK_LINES)..].join("\n")));
    Some(Remark { kind: "review comment", words, code: code.unwrap_or_default() })
}
