//! GitHub, as an App. The types hold only the fields that agent-fix reads, so new ones never break it.

mod activity;
mod aftermath;
mod api;
mod app;
mod attachments;
mod checks;
mod client;
mod commits;
mod deliveries;
pub mod diagnosis;
mod installations;
mod issues;
mod manifest;
mod pace;
mod pages;
mod people;
mod pulls;
mod repository;
mod reviews;
mod standing;
mod threads;
mod vault;
pub mod visible;
mod watching;
pub mod webhook;

pub use activity::Happening;
pub use aftermath::{Aftermath, Landing, PastPull};
pub use app::{App, PERMISSIONS, Uninstalled};
pub use checks::{Check, CheckState, NewCheck, Required};
pub use commits::NewCommit;
pub use installations::{Account, Installation, Listed};
pub use issues::{Post, Topic};
pub use manifest::{Registered, Registration, api_root};
pub use people::{Right, Rights, SignIn, web_root};
pub use pulls::{InlineComment, NewPull, Pull};
pub use repository::Repository;
pub use reviews::Said;
pub use standing::{IssueStanding, PullStanding, PullState, Rival, Standing};
pub use threads::Thread;
pub use vault::{Slot, Vault};
pub use watching::{Tags, Update};

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// A repository, and the installation through which the App reaches it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RepositoryId {
    pub id: i64,
    /// `owner/name`
    pub name: String,
    pub installation: i64,
}

impl RepositoryId {
    /// Where in the data folder its commits are cached.
    pub fn mirror(&self, data: &Path) -> PathBuf {
        data.join(format!("mirrors/{}.git", self.id))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Issue {
    pub number: i64,
    pub title: String,
    pub body: Option<String>,
    /// Absent once the account has been deleted.
    pub user: Option<User>,
}

impl Issue {
    /// As its readers see it.
    pub fn text(&self) -> String {
        format!("# {}\n\n{}", self.title, visible::read(self.body.as_deref().unwrap_or_default()).text.trim())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Typed")]
pub struct User {
    /// A bot's ends in `[bot]`, so it cannot pass for a person's.
    pub login: String,
}

#[derive(Deserialize)]
struct Typed {
    login: String,
    #[serde(default, rename = "type")]
    kind: String,
}

impl From<Typed> for User {
    /// GraphQL leaves the suffix off every bot's name, and REST off some, such as Copilot's.
    fn from(Typed { login, kind }: Typed) -> Self {
        let user = Self { login };
        if kind == "Bot" && !user.is_bot() { Self { login: user.login + "[bot]" } } else { user }
    }
}

impl User {
    pub fn is_bot(&self) -> bool {
        self.login.ends_with("[bot]")
    }
}
