//! Lessons, for whoever holds the database.

use anyhow::{Context, Result, anyhow};

use super::{
    arguments::Signature,
    output::{Output, Status},
    place::Place,
};
use crate::{
    adapters::store::{Store, listing::Scope},
    base::config::Settings,
    workflows::{
        bot::orders,
        lessons::{Decision, State, repository_named},
    },
};

#[derive(clap::Args)]
pub struct Lessons {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    signature: Signature,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show lessons, with those that wait for a decision first
    List {
        /// Only this repository's
        #[arg(value_name = "OWNER/REPO")]
        repository: Option<String>,
        /// Only those in this state
        #[arg(long, ignore_case = true)]
        state: Option<State>,
    },
    /// Have the agent read a lesson from now on
    Accept {
        /// The lesson's number
        id: i64,
        /// In these words instead
        #[arg(long, value_name = "WORDS")]
        text: Option<String>,
    },
    /// Turn a proposal down, so that it is not made again
    Refuse {
        /// The lesson's number
        id: i64,
    },
    /// Take back a lesson that was accepted
    Withdraw {
        /// The lesson's number
        id: i64,
    },
}

impl Lessons {
    pub async fn run(self, settings: Settings, output: Output) -> Result<Status> {
        self.place.must_be_here("lessons")?;
        let store = Store::open(&settings).await?;
        let (id, decision) = match self.command {
            Command::List { repository, state } => return list(&store, repository, state, output).await,
            Command::Accept { id, text } => (id, Decision::Accept(text)),
            Command::Refuse { id } => (id, Decision::Refuse),
            Command::Withdraw { id } => (id, Decision::Withdraw),
        };
        let lesson = store.lesson(id).await?;
        let lesson = lesson.with_context(|| format!("there is no lesson {id}; `agent-fix lessons list` shows them"))?;
        let decided = orders::decide_lesson(&store, lesson.repository, id, &decision, &self.signature.by).await?;
        let lesson = decided.map_err(|objection| anyhow!("lesson {id} is unchanged: {objection}"))?;
        output.show(&lesson, &lesson, Status::Good)
    }
}

async fn list(store: &Store, name: Option<String>, state: Option<State>, output: Output) -> Result<Status> {
    let mut lessons = store.find_lessons(&Scope::All, None, 0..usize::MAX).await?;
    let repository = name.map(|name| repository_named(&lessons, &name));
    lessons.retain(|lesson| {
        repository.is_none_or(|id| id == Some(lesson.repository)) && state.is_none_or(|state| state == lesson.state)
    });
    let entries = lessons.iter().map(|lesson| {
        let origin = &lesson.origin;
        format!("{lesson}\n  From {}#{}. {}", origin.repository, origin.pull, origin.reason).trim_end().to_owned()
    });
    let words =
        if lessons.is_empty() { "There are no such lessons.".into() } else { Vec::from_iter(entries).join("\n") };
    output.show(&lessons, &words, Status::Good)
}
