use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// US dollars per million tokens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    /// The input price when absent, so that cost is never understated.
    pub cache_read: Option<f64>,
    /// 1.25 times the input price when absent.
    pub cache_write: Option<f64>,
}

/// Model, input, cache read, output. From the LiteLLM and genai-prices tables of January 2027.
/// Models whose rate rises within a usual conversation's length are left out, and need a stated price.
const KNOWN: &[(&str, f64, f64, f64)] = &[
    ("claude-fable-5-2", 8.0, 0.20, 40.0),
    ("claude-opus-5-6", 4.0, 0.20, 20.0),
    ("claude-sonnet-5-6", 2.0, 0.10, 10.0),
    ("gpt-6.3-astra", 8.0, 0.40, 40.0),
    ("gpt-6.2-sol", 2.0, 0.10, 10.0),
    ("gpt-6.1-terra", 1.0, 0.05, 5.0),
    ("gpt-6-luna", 0.10, 0.01, 0.50),
];

impl Price {
    pub fn known(model: &str) -> Option<Self> {
        let &(_, input, cache_read, output) = KNOWN.iter().find(|(id, ..)| *id == model)?;
        Some(Self { input, output, cache_read: Some(cache_read), cache_write: None })
    }

    pub fn cache_read(&self) -> f64 {
        self.cache_read.unwrap_or(self.input)
    }

    pub fn cache_write(&self) -> f64 {
        self.cache_write.unwrap_or(self.input * 1.25)
    }

    pub(super) fn is_sound(&self) -> bool {
        [self.input, self.output, self.cache_read(), self.cache_write()].iter().all(|rate| (0.0..1e6).contains(rate))
    }
}
