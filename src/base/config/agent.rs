use std::{fmt, num::NonZeroU32, path::Path};

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::{Map, Value};
use url::Url;

use super::{Guest, Price, Source};
use crate::base::{Trouble, Usd, text};

/// In one attempt, by all of a version's models.
pub const MAX_TRIES: usize = 10;

/// An agent version as its file gives it.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentFile {
    /// What reports and releases call it.
    pub name: Option<String>,
    /// A path in the file, and that path's text once loaded.
    #[schemars(description = "A file, relative to this one, whose text replaces the built-in system prompt.")]
    pub prompt: Option<String>,
    /// Further models. Each is called only when the verdict or the judge refuses the work of those before it.
    #[serde(default, deserialize_with = "further_models")]
    #[schemars(with = "Vec<ModelConfig>")]
    pub escalate: Vec<ModelConfig>,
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
    /// The model's context window, in tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context_tokens: Option<NonZeroU32>,
    /// Chat servers disagree on the name of that limit. `max_tokens` when absent, except on OpenAI's own.
    pub max_tokens_field: Option<String>,
    /// Further top-level fields for each request, such as a reasoning effort.
    #[serde(default)]
    pub extra: Map<String, Value>,
    /// How many patches this model writes, each in a conversation of its own, for the best to be kept. 1 when absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 10))]
    pub tries: Option<NonZeroU32>,
    /// The most that one try may spend. When absent, an equal share of what is left for the tries still to come.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usd_per_try: Option<Usd>,
}

/// `[escalate]` is an easy slip beside `[model]`, and "expected a list" would not say what to write.
fn further_models<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<ModelConfig>, D::Error> {
    struct Tables;
    impl<'de> de::Visitor<'de> for Tables {
        type Value = Vec<ModelConfig>;

        fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
            out.write_str("[[escalate]], in double brackets, above the same keys as [model] has")
        }

        fn visit_seq<A: de::SeqAccess<'de>>(self, tables: A) -> Result<Self::Value, A::Error> {
            Deserialize::deserialize(de::value::SeqAccessDeserializer::new(tables))
        }
    }
    from.deserialize_seq(Tables)
}

fn default_max_output_tokens() -> NonZeroU32 {
    const { NonZeroU32::new(16_000).unwrap() }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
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
    /// How many replies of the model, in each try.
    #[schemars(range(min = 1))]
    pub steps: usize,
    /// For all tries, and for the judge's part in choosing among them.
    pub usd: Usd,
    /// The agent's own time in each try, without set-up and verdicts.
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
        for (holds, key, rule) in [
            (steps > 0, "limits.steps", "`steps` must be above zero"),
            (usd > Usd::ZERO, "limits.usd", "`usd` must be above zero"),
            (minutes > 0.0 && minutes <= 1440.0, "limits.minutes", "`minutes` must be above zero, and at most 1440"),
        ] {
            ensure!(holds, source.wrong(key, rule));
        }
        let (mut tries, is_plain) = (0, agent.escalate.is_empty() && agent.model.tries() == 1);
        let further = agent.escalate.iter().enumerate().map(|(place, model)| (format!("escalate.{place}"), model));
        for (table, model) in [("model".into(), &agent.model)].into_iter().chain(further) {
            let wrong = |key: &str, rule: &str| source.wrong(&format!("{table}.{key}"), rule);
            let price = model.price().map_err(|unknown| wrong("id", &unknown.to_string()))?;
            let (scheme, each) = (model.base_url.as_ref().map_or("https", Url::scheme), model.usd_per_try);
            tries += model.tries();
            for (holds, key, rule) in [
                (price.is_sound(), "price", "the rates in `price` are dollars, zero or more"),
                (matches!(scheme, "http" | "https"), "base_url", "`base_url` starts with http:// or https://"),
                (
                    agent.command.is_none() || model.api == agent.model.api,
                    "api",
                    "a [command] speaks one API, so all its models need the same `api`",
                ),
                (tries <= MAX_TRIES, "tries", &format!("a version makes at most {MAX_TRIES} tries, by all its models")),
                (each.is_none() || !is_plain, "usd_per_try", "there is only one try, so set `usd` under [limits]"),
                (
                    each.is_none_or(|each| each > Usd::ZERO && each <= usd),
                    "usd_per_try",
                    &format!("`usd_per_try` must be above zero, and at most the {usd} that [limits] gives all tries"),
                ),
            ] {
                ensure!(holds, wrong(key, rule));
            }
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
            context_tokens: None,
            max_tokens_field: None,
            extra: Map::new(),
            tries: None,
            usd_per_try: None,
        };
        Self { name: None, prompt: None, model, escalate: vec![], limits: Limits::default(), command: None }
    }
}

impl ModelConfig {
    pub fn tries(&self) -> usize {
        self.tries.map_or(1, |tries| tries.get() as usize)
    }

    pub fn for_one_try(self) -> Self {
        Self { tries: None, usd_per_try: None, ..self }
    }

    pub fn price(&self) -> Result<Price> {
        self.price.clone().or_else(|| Price::known(&self.id)).with_context(|| {
            Trouble::lasting(format!(
                "the price of the model `{}` is not known; beside its `id`, add `price = {{ input = …, output = … }}` \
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
