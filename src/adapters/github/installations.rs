//! Where the App is installed, and which of those accounts it serves. Anyone can install a public App.

use std::{
    collections::BTreeMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use anyhow::Result;
use axum::http::Method;
use jiff::Timestamp;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::json;

use super::{App, RepositoryId, api::Call, pages::every_page};
use crate::adapters::store::Store;

/// An App can be given to another account.
const OWNER_KEPT: Duration = Duration::from_secs(600);

/// A user or an organization.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Account {
    /// It outlasts a change of name.
    pub id: i64,
    /// Empty for an enterprise, which holds no repositories itself.
    #[serde(default)]
    pub login: String,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Installation {
    pub id: i64,
    pub account: Option<Account>,
    /// What the account has granted, which lags behind what the App asks for until it agrees.
    pub permissions: BTreeMap<String, String>,
    pub created_at: Timestamp,
    pub suspended_at: Option<Timestamp>,
    /// Whether it is the App's owner's, or that of an account in the settings.
    #[serde(skip)]
    pub is_served: bool,
}

impl Installation {
    pub fn is_in_use(&self) -> bool {
        self.is_served && self.suspended_at.is_none()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Listed {
    pub repository: RepositoryId,
    pub default_branch: String,
}

/// Who may spend.
#[derive(Default)]
pub(super) struct Served {
    listed: Vec<String>,
    owner: Mutex<Option<(Account, Instant)>>,
    memory: Option<Store>,
}

impl Served {
    pub fn new(listed: &[String]) -> Self {
        let listed = listed.iter().map(|login| login.trim().trim_start_matches('@').to_lowercase()).collect();
        Self { listed, ..Self::default() }
    }
}

#[derive(Deserialize)]
pub(super) struct Named {
    pub id: i64,
    pub full_name: String,
    pub owner: Account,
    default_branch: String,
}

impl App {
    /// Has each listed name stand for the account that first had it. That account is then served under any name, and
    /// whoever takes up the name it left is not.
    pub fn remembering(mut self, store: Store) -> Self {
        self.served.memory = Some(store);
        self
    }

    pub async fn owner(&self) -> Result<Account> {
        #[derive(Deserialize)]
        struct Identity {
            owner: Account,
        }
        let known = self.served.owner.lock().expect("no holder panics").clone();
        if let Some((owner, _)) = known.filter(|(_, asked)| asked.elapsed() < OWNER_KEPT) {
            return Ok(owner);
        }
        let Identity { owner } = self.client.send(&Call::get("/app")).await?.json()?;
        *self.served.owner.lock().expect("no holder panics") = Some((owner.clone(), Instant::now()));
        Ok(owner)
    }

    pub(super) async fn serves(&self, account: &Account) -> Result<bool> {
        let (owner, login) = (self.owner().await?, account.login.to_lowercase());
        if login.is_empty() {
            return Ok(false);
        }
        // An enterprise's id may also be that of some user.
        if !owner.login.is_empty() && owner.id == account.id {
            return Ok(true);
        }
        let Served { listed, memory, .. } = &self.served;
        let Some(store) = memory else { return Ok(listed.contains(&login)) };
        if listed.contains(&login) {
            store.keep_account(&login, account.id).await?;
        }
        Ok(store.accounts().await?.iter().any(|(name, id)| *id == account.id && listed.contains(name)))
    }

    /// All of them, served or not.
    pub async fn installations(&self) -> Result<Vec<Installation>> {
        let ask = |path: String| async move { self.client.send(&Call::get(&path)).await };
        let mut installations: Vec<Installation> = every_page("/app/installations", None, ask).await?;
        for installation in &mut installations {
            installation.is_served = self.serves(&installation.account.clone().unwrap_or_default()).await?;
        }
        Ok(installations)
    }

    /// All that are served, by name.
    pub async fn repositories(&self) -> Result<Vec<RepositoryId>> {
        let mut repositories = vec![];
        for installation in self.installations().await? {
            repositories.extend(self.repositories_of(&installation).await?.into_iter().map(|listed| listed.repository));
        }
        repositories.sort_by_key(|repository| repository.name.to_lowercase());
        Ok(repositories)
    }

    /// None, unless it is in use.
    pub async fn repositories_of(&self, installation: &Installation) -> Result<Vec<Listed>> {
        #[derive(Deserialize)]
        struct Grant {
            token: SecretString,
        }
        if !installation.is_in_use() {
            return Ok(vec![]);
        }
        // This token spans the installation, so it can only read names.
        let (installation, scope) = (installation.id, json!({ "permissions": { "metadata": "read" } }));
        let path = format!("/app/installations/{installation}/access_tokens");
        let Grant { token } =
            self.client.send(&Call { creates: false, ..Call::write(Method::POST, &path, &scope) }).await?.json()?;
        let [client, _] = &self.clients(installation, &token);
        let ask = |path: String| async move { client.send(&Call::get(&path)).await };
        let named: Vec<Named> = every_page("/installation/repositories", Some("repositories"), ask).await?;
        let listed = |Named { id, full_name: name, default_branch, .. }| Listed {
            repository: RepositoryId { id, name, installation },
            default_branch,
        };
        Ok(named.into_iter().map(listed).collect())
    }
}
