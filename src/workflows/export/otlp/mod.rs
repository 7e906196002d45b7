//! OTLP over HTTP, in protobuf: the protocol's default, and what LangSmith documents for its own endpoint.

mod encode;
mod wire;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use percent_encoding::percent_decode_str;
use prost::Message;
use reqwest::Method;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::{
    COMMAND_PATIENCE, JOB_PATIENCE, Ledger, Stored,
    http::{Batch, Destination, Http},
    spans::Trace,
};
use crate::base::{Trouble, config::OtlpSettings};

const RECEIVER: Destination = Destination {
    name: "the OTLP receiver",
    table: "export.otlp",
    content_type: "application/x-protobuf",
    // The protocol allows a retry after these alone.
    is_passing: |status, _| matches!(status, 429 | 502..=504),
};

pub(super) async fn send_trace(settings: &OtlpSettings, trace: &Trace) -> Result<()> {
    let mut exporter = Exporter::new(settings, JOB_PATIENCE)?;
    exporter.add(trace).await?;
    exporter.flush().await
}

/// A trace for each row.
pub async fn send(settings: &OtlpSettings, ledger: &Ledger<'_>) -> Result<()> {
    let (mut exporter, mut pages, mut done) = (Exporter::new(settings, COMMAND_PATIENCE)?, ledger.pages(), 0);
    while let Some(rows) = pages.read().await? {
        for row in &rows {
            let stored = Stored::of_row(ledger.store, row).await?;
            exporter.add(&Trace::of_row(&ledger.experiment, row, stored.as_ref())).await?;
        }
        exporter.flush().await?;
        done += rows.len();
        tracing::info!("[{done}/{}] sent", ledger.counts.scheduled);
    }
    Ok(())
}

struct Exporter {
    http: Http,
    url: Url,
    spans: Batch<wire::Span>,
}

impl Exporter {
    fn new(settings: &OtlpSettings, patience: Duration) -> Result<Self> {
        let mut url = settings.url.clone();
        let base = settings.url.path().trim_end_matches('/').trim_end_matches("/v1/traces");
        url.set_path(&format!("{base}/v1/traces"));
        let headers = headers(settings.headers().unwrap_or_default().expose_secret())?;
        Ok(Self { http: Http::new(RECEIVER, &url, headers, patience)?, url, spans: Batch::default() })
    }

    async fn add(&mut self, trace: &Trace) -> Result<()> {
        for span in encode::spans(trace) {
            let bytes = span.encoded_len();
            if self.spans.add(span, bytes) {
                self.flush().await?;
            }
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        let Some(spans) = self.spans.take() else { return Ok(()) };
        let reply = self.http.send(Method::POST, &self.url, encode::request(spans).encode_to_vec()).await?;
        ensure!(!reply.is_conflict, Trouble::lasting("the OTLP receiver refuses what was sent (409)"));
        // Some receivers answer with JSON, or with nothing.
        let partial = wire::Response::decode(&reply.body[..]).unwrap_or_default().partial_success;
        if partial.rejected_spans > 0 {
            let trouble =
                Trouble::lasting(format!("the OTLP receiver rejected {} of the spans", partial.rejected_spans));
            return Err(self.http.quote(&partial.error_message).context(trouble));
        }
        Ok(())
    }
}

fn headers(list: &str) -> Result<Vec<(String, SecretString)>> {
    let header = |pair: &str| -> Option<(String, SecretString)> {
        let (name, value) = pair.split_once('=')?;
        Some((name.trim().into(), percent_decode_str(value).decode_utf8().ok()?.into_owned().into()))
    };
    let headers: Option<Vec<_>> = list.split(',').filter(|pair| !pair.trim().is_empty()).map(header).collect();
    headers.context(Trouble::lasting(
        "correct `headers` in [export.otlp], or OTEL_EXPORTER_OTLP_HEADERS: write them as `name=value,name=value`",
    ))
}
