//! The gateway's end of HTTP. It decides nothing: each request is handed over, and whatever comes back is sent.

use std::convert::Infallible;

use anyhow::Result;
use axum::{
    Json,
    body::{Body, Bytes},
    http::{Request, StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt, stream};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::sync::{
    mpsc::{self, UnboundedSender},
    oneshot,
};

use crate::adapters::sandbox::Duplex;

pub struct Call {
    /// Its body is unread, so that calls which wait take no memory.
    pub request: Request<Body>,
    /// For a reply that is a stream of events. If it is dropped unused, `whole` gives the reply.
    pub stream: UnboundedSender<Bytes>,
    pub whole: oneshot::Sender<Response>,
}

pub async fn serve(client: Box<dyn Duplex>, calls: mpsc::Sender<Call>) -> Result<()> {
    let calls = &calls;
    let service = service_fn(|request: Request<Incoming>| async move {
        let ((stream, mut pieces), (whole, reply)) = (mpsc::unbounded_channel(), oneshot::channel());
        calls.send(Call { request: request.map(Body::new), stream, whole }).await.ok();
        let Some(first) = pieces.recv().await else {
            return Ok::<_, Infallible>(
                reply.await.unwrap_or_else(|_| refusal(StatusCode::FORBIDDEN, "the attempt is over")),
            );
        };
        let pieces = stream::iter([first]).chain(stream::poll_fn(move |context| pieces.poll_recv(context)));
        Ok(([(CONTENT_TYPE, "text/event-stream")], Body::from_stream(pieces.map(Ok::<_, Infallible>))).into_response())
    });
    Ok(http1::Builder::new().serve_connection(TokioIo::new(client), service).await?)
}

/// In a form that the clients of all three APIs read.
pub fn refusal(status: StatusCode, why: &str) -> Response {
    tracing::info!("the gateway refused a call: {why}");
    let error = json!({ "type": "invalid_request_error", "message": format!("agent-fix gateway: {why}") });
    (status, Json(json!({ "type": "error", "error": error }))).into_response()
}
