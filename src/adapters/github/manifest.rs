//! Registering the App from `app.yml`, and giving a repository its label.

use anyhow::{Result, ensure};
use axum::http::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::{
    Repository,
    api::{Call, Refusal},
    client::Client,
    repository::escape,
    web_root,
};
use crate::base::Trouble;

/// What the person who sets agent-fix up has chosen.
#[derive(Serialize, Deserialize)]
pub struct Registration {
    pub api: Url,
    /// Without one, the App belongs to the person.
    pub organization: Option<String>,
    /// The login of the person who sets it up, which an organization's App does not tell.
    pub operator: Option<String>,
    pub name: String,
    /// Where their browser reaches the server now. Neither address ends in a slash.
    pub origin: String,
    /// Where GitHub can reach it.
    pub public_url: Option<String>,
}

/// The App that GitHub made.
#[derive(Deserialize)]
pub struct Registered {
    pub id: u64,
    pub pem: String,
    pub html_url: Url,
    pub owner: Owner,
    pub client_id: String,
    pub client_secret: String,
    pub webhook_secret: Option<String>,
}

#[derive(Deserialize)]
pub struct Owner {
    pub login: String,
    #[serde(rename = "type")]
    pub kind: String,
}

/// The root of the REST API, from the address of GitHub's pages as a person types it.
pub fn api_root(web: &Url) -> Result<Url> {
    let host = web.host_str().unwrap_or_default().trim_start_matches("www.").trim_start_matches("api.");
    let is_cloud = host == "github.com" || host.ends_with(".ghe.com");
    Ok(if is_cloud { format!("https://api.{host}").parse()? } else { web.join("/api/v3")? })
}

impl Registration {
    /// Where a browser posts the manifest.
    pub fn url(&self, state: &str) -> String {
        let owner = self.organization.as_ref().map(|name| format!("/organizations/{}", escape(name)));
        format!("{}{}/settings/apps/new?state={state}", web_root(&self.api), owner.unwrap_or_default())
    }

    pub fn manifest(&self) -> Value {
        let mut manifest: Value = serde_yaml_ng::from_str(include_str!("../../../app.yml")).expect("a valid manifest");
        let home = self.public_url.as_ref().unwrap_or(&self.origin);
        manifest["name"] = self.name[..].into();
        manifest["url"] = home[..].into();
        manifest["redirect_url"] = format!("{}/setup/created", self.origin).into();
        manifest["setup_url"] = format!("{}/", self.origin).into();
        manifest["callback_urls"] = json!([format!("{home}/login/callback")]);
        match &self.public_url {
            Some(url) => manifest["hook_attributes"] = json!({ "url": format!("{url}/webhook") }),
            // GitHub refuses events that have no webhook to go to.
            None => drop(manifest.as_object_mut().and_then(|fields| fields.remove("default_events"))),
        }
        manifest
    }

    /// The browser may reach a GitHub that the server cannot, and the App's secrets would then be lost.
    pub async fn check_reach(&self) -> Result<()> {
        match Client::new(&self.api)?.send(&Call::get("/meta")).await {
            Err(error) if !error.is::<Refusal>() => Err(error),
            _ => Ok(()),
        }
    }

    /// `code` is what GitHub sent the browser back with. It works once, within an hour.
    pub async fn complete(&self, code: &str) -> Result<Registered> {
        let path = format!("/app-manifests/{}/conversions", escape(code));
        let call = Call { method: Method::POST, ..Call::get(&path) };
        let reply = Client::new(&self.api)?.send(&call).await;
        ensure!(
            Refusal::of(&reply, &[404]).is_none(),
            Trouble::lasting("GitHub no longer knows this registration; create the App again")
        );
        reply?.json()
    }
}

impl Repository<'_> {
    /// One that exists is left as it is.
    pub async fn create_label(&self, name: &str) -> Result<()> {
        let label = json!({ "name": name, "color": "5b4bdb", "description": "Have an agent fix this, with proof" });
        let created = self.write::<Value>(Method::POST, "/labels", &label).await;
        let exists = Refusal::of(&created, &[422]).is_some_and(|refusal| refusal.body.contains("already_exists"));
        if exists { Ok(()) } else { created.map(drop) }
    }
}
