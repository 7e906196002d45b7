use std::{num::NonZeroU32, path::Path};

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use url::Url;

use super::{Guest, Price, Source};
use crate::base::{Trouble, Usd, text};

/// An agent version as its file gives it.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentFile {
    /// What reports and releases call it.
    pub name: Option<String>,
    /// A path in the file, and that path's text once loaded.
    #[schemars(description = "A file, relative to this one, whose text replaces the built-in system prompt.")]
    pub prompt: Option<String>,
    pub model: ModelConfig,
    #[serde(default)]
    pub limits: Limits,
    pub command: Option<Guest>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ModelConfig {
    pub api: Api,
    /// The model's name at its provider.
    pub id: String,
    /// The provider's own when absent. For the OpenAI APIs it ends in /v1.
    pub base_url: Option<Url>,
    pub price: Option<Price>,
    /// For each reply.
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    Anthropic,
    OpenaiResponses,
    OpenaiChat,
}

/// For one attempt.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// How many replies of the model.
    #[schemars(range(min = 1))]
    pub steps: usize,
    pub usd: Usd,
    /// The agent's own time, without set-up and verdicts.
    #[schemars(range(min = 0, max = 1440))]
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
        let source = Source::new(&text::read(path, "agent file")?, &file);
        let mut agent: Self = source.parse()?;
        if let Some(prompt) = &mut agent.prompt {
            *prompt = text::read(&path.with_file_name("").join(&prompt), "prompt file")?;
            ensure!(
                !prompt.trim().is_empty(),
                source.wrong("prompt", "that file is empty; write it, or remove `prompt`")
            );
        }
        let Limits { steps, usd, minutes } = agent.limits;
        let scheme = agent.model.base_url.as_ref().map_or("https", Url::scheme);
        for (holds, key, rule) in [
            (steps > 0, "limits.steps", "`steps` must be above zero"),
            (usd > Usd::ZERO, "limits.usd", "`usd` must be above zero"),
            (minutes > 0.0 && minutes <= 1440.0, "limits.minutes", "`minutes` must be above zero, and at most 1440"),
            (agent.model.price()?.is_sound(), "model.price", "the rates in `price` are dollars, zero or more"),
            (matches!(scheme, "http" | "https"), "model.base_url", "`base_url` starts with http:// or https://"),
        ] {
            ensure!(holds, source.wrong(key, rule));
        }
        agent.command.iter().try_for_each(|guest| guest.check(&source))?;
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
        Self { name: None, prompt: None, model, limits: Limits::default(), command: None }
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
