//! Sending signed webhooks, and the log of them that an App can read.

use std::{collections::HashMap, sync::Arc, time::Duration};

use axum::{
    Json,
    extract::{Path, Query, State},
    http::HeaderMap,
    response::IntoResponse,
};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Hub,
    rest::{Answer, Refusal, ok, refuse},
    world,
};
use crate::base::random_id;

#[derive(Clone, Serialize)]
pub struct Sent {
    pub event: String,
    pub payload: Value,
    guid: String,
    at: Timestamp,
    /// Of the answer, if one came.
    status: Option<u16>,
}

impl Sent {
    fn json(&self, id: usize) -> Value {
        let at = format!("{:.0}", self.at);
        json!({ "id": id, "guid": self.guid, "delivered_at": at, "event": self.event, "action": self.payload["action"], "status_code": self.status.unwrap_or(502), "status": self.status.map_or("failed to connect".into(), |code| format!("HTTP {code}")) })
    }
}

impl Hub {
    /// Does nothing for a repository that the App is not installed on.
    pub(super) async fn deliver(&self, event: &str, repository: &str, sender: &str, mut payload: Value) {
        let (installation, json) = {
            let mut world = self.world();
            (world.project(repository).installation, world.project(repository).json(self.url()))
        };
        if let Some(installation) = installation {
            payload["repository"] = json;
            self.send(event, installation, sender, payload).await;
        }
    }

    /// As on GitHub, one that fails is not sent again.
    pub(super) async fn send(&self, event: &str, installation: i64, sender: &str, mut payload: Value) {
        (payload["installation"], payload["sender"]) = (json!({ "id": installation }), world::user(sender));
        let (body, guid) = (payload.to_string(), random_id());
        let (url, [is_lost, is_late, is_doubled]) = {
            let mut world = self.world();
            world.webhooks.push(Sent {
                event: event.into(),
                payload,
                guid: guid.clone(),
                at: Timestamp::now(),
                status: None,
            });
            (world.webhook_url.clone(), [5, 3, 3].map(|once_in| world.strikes(once_in)))
        };
        let Some(url) = url.filter(|_| !is_lost) else { return };
        let request = || {
            let request =
                self.http.post(&url).header("content-type", "application/json").header("x-github-event", event);
            let request = request
                .header("x-github-delivery", &guid)
                .header("x-hub-signature-256", self.secret.sign(body.as_bytes()));
            request.body(body.clone()).timeout(Duration::from_secs(10))
        };
        if is_late || is_doubled {
            let (later, delay) = (request(), self.world().mischief.as_mut().map_or(0, |random| random.u64(..1500)));
            tokio::spawn(async move {
                tokio::time::sleep(Duration::from_millis(delay)).await;
                later.send().await
            });
        }
        if !is_late {
            let status = request().send().await.ok().map(|answer| answer.status().as_u16());
            self.world()
                .webhooks
                .iter_mut()
                .rfind(|sent| sent.guid == guid)
                .into_iter()
                .for_each(|sent| sent.status = status);
        }
    }
}

/// Newest first. The cursor is the id before which to go on.
pub async fn list(
    State(hub): State<Arc<Hub>>,
    Query(query): Query<HashMap<String, String>>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Refusal> {
    hub.check_jwt(&headers)?;
    let (world, number) = (hub.world(), |name: &str| query.get(name)?.trim_start_matches("v1_").parse::<usize>().ok());
    let end = number("cursor").unwrap_or(usize::MAX).min(world.webhooks.len());
    let start = end.saturating_sub(number("per_page").unwrap_or(30).min(100));
    let link = format!("<{}/app/hook/deliveries?per_page={}&cursor=v1_{start}>; rel=\"next\"", hub.url(), end - start);
    let next = (start > 0).then_some([("link", link)]);
    Ok((next, Json((start..end).rev().map(|id| world.webhooks[id].json(id)).collect::<Value>())))
}

pub async fn get(State(hub): State<Arc<Hub>>, Path(id): Path<usize>, headers: HeaderMap) -> Answer {
    hub.check_jwt(&headers)?;
    let sent = hub.world().webhooks.get(id).cloned().ok_or(refuse(404, "Not Found"))?;
    let mut delivery = sent.json(id);
    delivery["request"] = json!({ "payload": sent.payload });
    ok(delivery)
}
