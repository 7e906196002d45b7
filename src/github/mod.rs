//! GitHub, as an App. The types hold only the fields that agent-fix reads, so new ones never break it.

mod api;
mod app;
mod checks;
mod repository;
pub mod webhook;

pub use app::{App, PERMISSIONS};
pub use checks::{Check, CheckState, NewCheck};
pub use repository::{NewPull, Pull, Repository};

use serde::{Deserialize, Serialize};

/// A repository, and the installation through which the App reaches it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RepositoryId {
    pub id: i64,
    /// `owner/name`
    pub name: String,
    pub installation: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Issue {
    pub number: i64,
    pub title: String,
    pub body: Option<String>,
}

impl Issue {
    pub fn text(&self) -> String {
        format!("# {}\n\n{}", self.title, self.body.as_deref().unwrap_or_default())
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct User {
    pub login: String,
}
