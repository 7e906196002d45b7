//! Where traces may be sent. A destination is on only when the settings file has its table.

use std::env;

use schemars::JsonSchema;
use secrecy::SecretString;
use serde::Deserialize;
use url::Url;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ExportSettings {
    pub langsmith: Option<LangSmithSettings>,
    pub otlp: Option<OtlpSettings>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LangSmithSettings {
    pub url: Url,
    #[schemars(with = "Option<String>")]
    api_key: Option<SecretString>,
    /// For a key that belongs to several.
    pub workspace_id: Option<String>,
    /// Where the bot's attempts go.
    pub project: String,
    /// Whether the bot's attempts are sent, or only what `eval export` is asked for.
    pub live: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OtlpSettings {
    pub url: Url,
    /// `name=value,name=value`, percent-encoded, as OpenTelemetry's own variable has them.
    #[schemars(with = "Option<String>")]
    headers: Option<SecretString>,
    #[serde(default = "yes")]
    pub live: bool,
}

fn yes() -> bool {
    true
}

impl Default for LangSmithSettings {
    fn default() -> Self {
        Self {
            url: Url::parse("https://api.smith.langchain.com").expect("a valid URL"),
            api_key: None,
            workspace_id: None,
            project: "agent-fix".into(),
            live: true,
        }
    }
}

impl LangSmithSettings {
    pub fn api_key(&self) -> Option<SecretString> {
        self.api_key.clone().or_else(|| variable("LANGSMITH_API_KEY"))
    }
}

impl OtlpSettings {
    pub fn headers(&self) -> Option<SecretString> {
        self.headers.clone().or_else(|| variable("OTEL_EXPORTER_OTLP_HEADERS"))
    }
}

fn variable(name: &str) -> Option<SecretString> {
    env::var(name).ok().filter(|value| !value.trim().is_empty()).map(SecretString::from)
}
