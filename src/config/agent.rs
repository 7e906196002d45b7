use std::{num::NonZeroU32, path::Path};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use url::Url;

use super::Price;
use crate::base::{Trouble, Usd, text};

/// An agent version as its file gives it.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AgentFile {
    pub name: Option<String>,
    /// A path in the file, and that path's text once loaded.
    pub prompt: Option<String>,
    pub model: ModelConfig,
    #[serde(default)]
    pub limits: Limits,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelConfig {
    pub api: Api,
    pub id: String,
    pub base_url: Option<Url>,
    pub price: Option<Price>,
    #[serde(default = "default_max_output_tokens")]
    pub max_output_tokens: NonZeroU32,
    /// Chat servers disagree on the name of that limit. `max_tokens` when absent, except on OpenAI's own.
    pub max_tokens_field: Option<String>,
    /// Further top-level fields for each request, such as a reasoning effort.
    #[serde(default)]
    pub extra: Map<String, Value>,
}

fn default_max_output_tokens() -> NonZeroU32 {
    const { NonZeroU32::new(16_000).unwrap() }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    Anthropic,
    OpenaiResponses,
    OpenaiChat,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub steps: usize,
    pub usd: Usd,
    pub minutes: f64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { steps: 100, usd: 3.0.into(), minutes: 30.0 }
    }
}

impl AgentFile {
    pub fn load(path: &Path) -> Result<Self> {
        let file = path.display().to_string();
        let mut agent: Self = super::parse(&text::read(path, "agent file")?, &file)?;
        if let Some(prompt) = &mut agent.prompt {
            *prompt = text::read(&path.with_file_name("").join(&prompt), "prompt file")?;
            ensure!(!prompt.trim().is_empty(), "the prompt that {file} names is empty; write it, or remove `prompt`");
        }
        let Limits { steps, usd, minutes } = agent.limits;
        ensure!(
            steps > 0 && usd > Usd::ZERO && minutes > 0.0 && minutes <= 1440.0,
            "correct [limits] in {file}: each must be above zero, and `minutes` at most 1440"
        );
        ensure!(agent.model.price()?.is_sound(), "correct `price` in {file}: rates are dollars, zero or more");
        let scheme = agent.model.base_url.as_ref().map_or("https", Url::scheme);
        ensure!(matches!(scheme, "http" | "https"), "correct `base_url` in {file}: it starts with http:// or https://");
        Ok(agent)
    }

    pub(super) fn hosted(api: Api, id: &str) -> Self {
        let max_output_tokens = default_max_output_tokens();
        let model = ModelConfig {
            api,
            id: id.into(),
            base_url: None,
            price: None,
            max_output_tokens,
            max_tokens_field: None,
            extra: Map::new(),
        };
        Self { name: None, prompt: None, model, limits: Limits::default() }
    }
}

impl ModelConfig {
    pub fn price(&self) -> Result<Price> {
        self.price.clone().or_else(|| Price::known(&self.id)).with_context(|| {
            Trouble::lasting(format!(
                "the price of the model `{}` is not known; under [model], add `price = {{ input = …, output = … }}` \
                 in dollars per million tokens (0 for a local model)",
                self.id
            ))
        })
    }
}

impl Api {
    pub fn key_variable(self) -> &'static str {
        match self {
            Self::Anthropic => "ANTHROPIC_API_KEY",
            Self::OpenaiResponses | Self::OpenaiChat => "OPENAI_API_KEY",
        }
    }
}
