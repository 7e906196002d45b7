//! Where the App is installed.

use std::{collections::BTreeMap, sync::Arc};

use axum::{Router, extract::State, http::HeaderMap, routing::get};
use serde_json::json;

use super::{Answer, Hub, ok};

pub fn routes() -> Router<Arc<Hub>> {
    Router::new().route("/app/installations", get(list)).route("/installation/repositories", get(repositories))
}

async fn list(State(hub): State<Arc<Hub>>, headers: HeaderMap) -> Answer {
    hub.check_jwt(&headers)?;
    let world = hub.world();
    let firsts: BTreeMap<_, _> =
        world.projects.values().filter_map(|project| Some((project.installation?, project))).collect();
    let installations = firsts.into_iter().map(|(id, project)| {
        let (account, permissions) = (project.owner(), &world.registration.granted);
        json!({ "id": id, "account": account, "permissions": permissions, "created_at": project.installed_at, "suspended_at": world.registration.suspended_at })
    });
    ok(installations.collect())
}

async fn repositories(State(hub): State<Arc<Hub>>, headers: HeaderMap) -> Answer {
    let names: Vec<_> = hub.world().projects.keys().cloned().collect();
    let mut held = vec![];
    for name in names {
        match hub.authorize(&headers, &name, "metadata", "read") {
            Ok(()) => held.push(hub.world().project(&name).json(hub.url())),
            Err(refusal) if refusal.0 == 401 => return Err(refusal),
            Err(_) => {}
        }
    }
    ok(json!({ "total_count": held.len(), "repositories": held }))
}
