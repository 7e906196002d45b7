//! What the settings mean to a long-running process: how it logs, and what it must never write down.

use std::str::FromStr;

use clap::ValueEnum;
use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::Deserialize;
use url::Url;

use super::{Api, Settings};
use crate::base::{secrets, text};

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(!try_from, rename_all = "lowercase")]
pub enum LogFormat {
    Text,
    Json,
}

impl FromStr for LogFormat {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name.to_lowercase().as_str() {
            "text" => Ok(Self::Text),
            "json" => Ok(Self::Json),
            _ => Err(format!("`{name}` is no log format; use `text` or `json`")),
        }
    }
}

impl TryFrom<String> for LogFormat {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

impl Settings {
    /// Has them redacted from now on. The App's key and its tokens are known by their shapes.
    pub(super) fn guard_secrets(&self) {
        let Self { webhook_secret, client_secret, api_token, export, .. } = self;
        let langsmith = &export.langsmith.as_ref().and_then(|langsmith| langsmith.api_key());
        let model_keys = Api::value_variants().iter().filter_map(|api| self.model_key(*api));
        for secret in [webhook_secret, client_secret, api_token, langsmith].into_iter().flatten().chain(model_keys) {
            secrets::learn(secret.expose_secret());
        }
        let learn_encoded = |secret: &str| {
            secrets::learn(secret);
            secrets::learn(&percent_decode_str(secret).decode_utf8_lossy());
        };
        if let Some(url) = self.database_url.as_ref().and_then(|url| Url::parse(url.expose_secret()).ok()) {
            url.password().into_iter().for_each(learn_encoded);
            url.query_pairs().filter(|(name, _)| name == "password").for_each(|(_, value)| secrets::learn(&value));
        }
        if let Some(headers) = export.otlp.as_ref().and_then(|otlp| otlp.headers()) {
            let pairs = headers.expose_secret().split(',').filter_map(|header| header.split_once('='));
            pairs.for_each(|(_, value)| learn_encoded(value.trim()));
        }
        // One that cannot be read is complained of where it is needed.
        for registry in &self.sandbox_settings.registries {
            secrets::learn(text::read(&registry.token_file, "token").unwrap_or_default().trim());
        }
    }
}
