//! GitHub's own log of the webhooks that it sent, or failed to.

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::{
    App,
    api::{self, Call},
};

const LOG: &str = "/app/hook/deliveries";

#[derive(Deserialize)]
pub struct LoggedDelivery {
    id: u64,
    /// The `X-GitHub-Delivery` value.
    pub guid: String,
    pub delivered_at: Timestamp,
    pub event: String,
    pub action: Option<String>,
}

impl App {
    /// Oldest first. GitHub keeps three days of them, and Enterprise Server seven.
    pub async fn deliveries_since(&self, since: Timestamp) -> Result<Vec<LoggedDelivery>> {
        let (mut deliveries, mut next) = (Vec::<LoggedDelivery>::new(), Some(format!("{LOG}?per_page=100")));
        while let Some(page) = next.filter(|_| deliveries.last().is_none_or(|oldest| oldest.delivered_at >= since)) {
            let reply = self.client.send(&Call::get(&page)).await?;
            deliveries.extend(reply.json::<Vec<_>>()?);
            next = reply.next_page(LOG);
        }
        Ok(deliveries.into_iter().rev().filter(|delivery| delivery.delivered_at >= since).collect())
    }

    /// Nothing once GitHub has let go of it.
    pub async fn payload_of(&self, delivery: &LoggedDelivery) -> Result<Option<Vec<u8>>> {
        let reply = api::optional(self.client.send(&Call::get(&format!("{LOG}/{}", delivery.id))).await)?;
        let logged = reply.map(|reply| reply.json::<Value>()).transpose()?;
        Ok(logged.map(|logged| logged["request"]["payload"].to_string().into_bytes()))
    }
}
