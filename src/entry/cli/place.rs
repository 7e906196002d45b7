//! Where an operation runs: on this machine's database, or on a server.

use anyhow::{Context, Result, bail, ensure};
use reqwest::StatusCode;
use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::{
    adapters::store::Store,
    base::{config::Settings, text},
    entry::web::Line,
    workflows::eval::{Lab, Operation},
};

#[derive(clap::Args)]
pub struct Place {
    /// Have this server do it, with the token in AGENT_FIX_API_TOKEN
    #[arg(long, global = true, value_name = "URL", env = "AGENT_FIX_SERVER")]
    server: Option<Url>,
}

fn show_progress(line: String) {
    tracing::info!("{}", text::printable(&line));
}

impl Place {
    pub async fn ask<T: DeserializeOwned>(&self, settings: &Settings, operation: Operation) -> Result<T> {
        let answer = match &self.server {
            Some(server) => ask_server(server, settings, &operation).await?,
            None => {
                Lab {
                    settings,
                    store: &Store::open(settings).await?,
                    progress: &show_progress,
                    is_abandoned: &|| false,
                    has_workers: false,
                }
                .perform(&operation)
                .await?
            }
        };
        serde_json::from_value(answer).context("the server is of another release; use the same one here")
    }

    pub fn must_be_here(&self, command: &str) -> Result<()> {
        ensure!(
            self.server.is_none(),
            "`{command}` works on the database itself; run it on the server, without --server"
        );
        Ok(())
    }
}

async fn ask_server(server: &Url, settings: &Settings, operation: &Operation) -> Result<Value> {
    let token = settings.api_token.as_ref().context("a server needs its token; set AGENT_FIX_API_TOKEN")?;
    let request = crate::base::http::client_for(server)
        .build()?
        .post(format!("{}/api/operations", server.as_str().trim_end_matches('/')));
    let sent = request.bearer_auth(token.expose_secret()).json(operation).send().await;
    let mut response = sent.with_context(|| format!("cannot reach {server}; check --server"))?;
    match response.status() {
        StatusCode::OK => {}
        StatusCode::UNAUTHORIZED => bail!("the server refused the token; give both the same AGENT_FIX_API_TOKEN"),
        status => bail!("the server answered {status}; check --server, and that it is set up and of this release"),
    }
    let mut unread = vec![];
    while let Ok(Some(chunk)) = response.chunk().await {
        unread.extend_from_slice(&chunk);
        let whole = memchr::memrchr(b'\n', &chunk).map_or(0, |end| unread.len() - chunk.len() + end);
        for line in serde_json::Deserializer::from_slice(unread.drain(..whole).as_slice()).into_iter() {
            match line? {
                Line::Progress(line) => show_progress(line),
                Line::Result(result) => return Ok(result),
                Line::Error(sentence) => bail!(sentence),
            }
        }
    }
    bail!("the connection to the server broke; the same command goes on from where it was")
}
