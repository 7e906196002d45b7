//! Lets a test act at the worst moment: after a request has taken effect, and before its sender hears so.

use std::sync::{Arc, Mutex};

use axum::{
    extract::{Request, State},
    middleware::Next,
    response::Response,
};
use tokio::sync::oneshot;

#[derive(Clone, Default)]
pub struct Tripwire(Arc<Mutex<Vec<Wire>>>);

struct Wire {
    method: &'static str,
    path_ends: &'static str,
    to_let_pass: usize,
    tripped: oneshot::Sender<()>,
}

impl Tripwire {
    /// Leaves the `nth` matching request from now unanswered for ever. The result resolves when it has come.
    pub fn set(&self, method: &'static str, path_ends: &'static str, nth: usize) -> oneshot::Receiver<()> {
        let (tripped, receiver) = oneshot::channel();
        self.0.lock().expect("no holder panics").push(Wire { method, path_ends, to_let_pass: nth - 1, tripped });
        receiver
    }

    pub(super) async fn watch(State(wires): State<Self>, request: Request, next: Next) -> Response {
        let (method, uri) = (request.method().clone(), request.uri().clone());
        let response = next.run(request).await;
        let trips = |wire: &mut Wire| {
            let matches = wire.method == method && uri.path().ends_with(wire.path_ends);
            matches && wire.to_let_pass.checked_sub(1).map(|left| wire.to_let_pass = left).is_none()
        };
        let tripped: Vec<_> = wires.0.lock().expect("no holder panics").extract_if(.., trips).collect();
        if let Some(wire) = tripped.into_iter().next() {
            wire.tripped.send(()).ok();
            std::future::pending::<()>().await;
        }
        response
    }
}
