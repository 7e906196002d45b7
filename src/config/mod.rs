//! The files that people write: server settings, a repository's configuration, an agent version and a policy.

mod agent;
mod export;
mod policy;
mod prices;
mod repository;
mod rubric;
mod sandbox;
mod settings;

pub use agent::{AgentFile, Api, Limits, ModelConfig};
pub use export::{ExportSettings, LangSmithSettings, OtlpSettings};
pub use policy::Policy;
pub use prices::Price;
pub use repository::{Hold, Project, REPOSITORY_FILE, RepositoryConfig, Service};
pub use rubric::RubricItem;
pub use sandbox::{Images, KubernetesSettings, PrivateRegistry, ResourceLimits, SandboxKind, SandboxSettings};
pub use settings::Settings;

use anyhow::Result;
use serde::de::DeserializeOwned;

use crate::base::Trouble;

/// Parses TOML. An error is one line that names the file, the line and what would be valid there.
fn parse<T: DeserializeOwned>(text: &str, file: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| {
        let line = error.span().map(|span| text[..span.start].matches('\n').count() + 1);
        let place = line.map(|line| format!("line {line} of ")).unwrap_or_default();
        let cause = error.message().trim().replace('\n', ", ").replace("unknown field", "unknown key");
        Trouble::lasting(format!("correct {place}{file}: {cause}")).into()
    })
}
