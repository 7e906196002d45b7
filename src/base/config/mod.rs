//! The files that people write: server settings, a repository's configuration, an agent version and a policy.

mod agent;
mod export;
mod guest;
mod policy;
mod prices;
mod repository;
mod rubric;
mod sandbox;
mod saved;
mod schema;
mod service;
mod settings;
mod source;

pub use agent::{AgentFile, Api, Limits, MAX_TRIES, ModelConfig};
pub use export::{ExportSettings, LangSmithSettings, OtlpSettings};
pub use guest::Guest;
pub use policy::Policy;
pub use prices::Price;
pub use repository::{Hold, Project, REPOSITORY_FILE, RepositoryConfig, Service};
pub use rubric::RubricItem;
pub use sandbox::{Images, KubernetesSettings, PrivateRegistry, ResourceLimits, SandboxKind, SandboxSettings};
pub use saved::Saved;
pub use schema::FileKind;
pub use service::LogFormat;
pub use settings::Settings;

use anyhow::Result;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use self::source::Source;

fn parse<T: DeserializeOwned + JsonSchema>(text: &str, file: &str) -> Result<T> {
    Source::new(text, file).parse()
}
