//! What GitHub says of the App itself, for `doctor`. Nothing here writes.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp, fmt::rfc2822::DateTimeParser};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use super::{
    App, Repository,
    api::{self, Call},
    repository::escape,
};

const PATIENCE: Duration = Duration::from_secs(15);

/// The App as it is registered.
#[derive(Deserialize)]
pub struct Profile {
    pub slug: String,
    pub html_url: String,
    pub permissions: BTreeMap<String, String>,
    pub events: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Hook {
    pub url: Option<String>,
    /// Only that there is one: GitHub sends asterisks.
    pub secret: Option<String>,
    /// 0 or 1, as a number or as text.
    insecure_ssl: Value,
}

impl Hook {
    pub fn checks_certificates(&self) -> bool {
        self.insecure_ssl != "1" && self.insecure_ssl != 1
    }
}

/// How a webhook fared.
#[derive(Deserialize)]
pub struct Receipt {
    pub delivered_at: Timestamp,
    pub status_code: u16,
    /// In GitHub's words, such as "failed to connect".
    pub status: String,
}

/// The events that `app.yml` subscribes to.
pub fn needed_events() -> Vec<String> {
    #[derive(Deserialize)]
    struct Manifest {
        default_events: Vec<String>,
    }
    serde_yaml_ng::from_str::<Manifest>(include_str!("../../../app.yml")).expect("a valid manifest").default_events
}

impl App {
    /// How far this machine's clock is ahead of GitHub's. A refusal has the date too, and a wrong clock earns one.
    pub async fn clock_lead(&self) -> Result<SignedDuration> {
        let (_, answer) = tokio::time::timeout(PATIENCE, self.client.exchange(&Call::get("/app"))).await??;
        let date = answer.headers.get("date").context("the answer has no date")?;
        Ok(Timestamp::now().duration_since(DateTimeParser::new().parse_timestamp(date)?))
    }

    pub async fn profile(&self) -> Result<Profile> {
        self.client.send(&Call::get("/app")).await?.json()
    }

    /// An App without a webhook has an empty one.
    pub async fn hook(&self) -> Result<Hook> {
        let reply = api::optional(self.client.send(&Call::get("/app/hook/config")).await)?;
        reply.map_or_else(|| Ok(Hook::default()), |reply| reply.json())
    }

    pub async fn last_receipt(&self) -> Result<Option<Receipt>> {
        Ok(self.client.send(&Call::get("/app/hook/deliveries?per_page=1")).await?.json::<Vec<_>>()?.pop())
    }
}

impl Repository<'_> {
    pub async fn has_label(&self, name: &str) -> Result<bool> {
        Ok(self.find::<IgnoredAny>(Call::get(&format!("/labels/{}", escape(name)))).await?.is_some())
    }
}
