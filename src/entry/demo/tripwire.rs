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
    trips: Box<dyn FnMut(&Request) -> bool + Send>,
    then: Then,
}

enum Then {
    NeverAnswer(oneshot::Sender<()>),
    Hold(oneshot::Sender<Held>),
}

/// An answer, which goes out when this is dropped.
pub type Held = oneshot::Sender<()>;

impl Tripwire {
    /// Leaves the `nth` matching request from now unanswered for ever. The result resolves when it has come.
    pub fn set(&self, method: &'static str, path_ends: &'static str, nth: usize) -> oneshot::Receiver<()> {
        self.lay(nth_like(method, path_ends, nth), Then::NeverAnswer)
    }

    /// The same, but only for as long as the test likes.
    pub fn hold(&self, method: &'static str, path_ends: &'static str, nth: usize) -> oneshot::Receiver<Held> {
        self.hold_when(nth_like(method, path_ends, nth))
    }

    pub fn hold_when(&self, trips: impl FnMut(&Request) -> bool + Send + 'static) -> oneshot::Receiver<Held> {
        self.lay(trips, Then::Hold)
    }

    fn lay<T>(
        &self,
        trips: impl FnMut(&Request) -> bool + Send + 'static,
        then: fn(oneshot::Sender<T>) -> Then,
    ) -> oneshot::Receiver<T> {
        let (tripped, receiver) = oneshot::channel();
        self.0.lock().expect("no holder panics").push(Wire { trips: Box::new(trips), then: then(tripped) });
        receiver
    }

    pub(super) async fn watch(State(wires): State<Self>, request: Request, next: Next) -> Response {
        let tripped: Vec<_> =
            wires.0.lock().expect("no holder panics").extract_if(.., |wire| (wire.trips)(&request)).collect();
        let response = next.run(request).await;
        match tripped.into_iter().next().map(|wire| wire.then) {
            Some(Then::NeverAnswer(tripped)) => {
                tripped.send(()).ok();
                std::future::pending().await
            }
            Some(Then::Hold(tripped)) => {
                let (held, released) = oneshot::channel();
                tripped.send(held).ok();
                released.await.ok();
            }
            None => {}
        }
        response
    }
}

fn nth_like(method: &'static str, path_ends: &'static str, mut nth: usize) -> impl FnMut(&Request) -> bool {
    move |request| {
        nth -= usize::from(request.method() == method && request.uri().path().ends_with(path_ends));
        nth == 0
    }
}
