//! Opening a repository where a dataset remembers it.

use anyhow::{Result, anyhow};

use super::Location;
use crate::{
    adapters::{git::Repo, github::App, store::Store},
    base::config::Settings,
};

impl Location {
    /// A mirror is one machine's cache, so what it lacks is fetched wherever the App's key is at hand.
    pub async fn open(&self, settings: &Settings, store: &Store, commit: &str) -> Result<Repo> {
        let folder = match self {
            Self::Local(folder) => folder.clone(),
            Self::GitHub(repository) => repository.mirror(&settings.data_folder()?),
        };
        match (Repo::borrow(&folder, commit).await, self) {
            (Ok((repo, _)), _) => Ok(repo),
            (Err(_), Self::GitHub(repository)) if settings.app_id.is_some() => Ok(App::new(settings)?
                .remembering(store.clone())
                .repository(repository)
                .fetch(settings, &[commit])
                .await?
                .0),
            (Err(_), _) => {
                Err(anyhow!("{} lacks the base commit {commit}; name a checkout with --repo", folder.display()))
            }
        }
    }
}
