//! Each model that would be called, asked for one word.

use anyhow::Context;

use super::Findings;
use crate::{
    adapters::{model::Model, store::Store},
    base::config::{AgentFile, ModelConfig, Settings},
    pipeline::agent::AgentVersion,
    workflows::eval::Releases,
};

pub async fn check(findings: &mut Findings, settings: &Settings, store: Option<&Store>, needs_app: bool) {
    let releases = match store {
        Some(store) => {
            findings.need("releases", Releases::load(store).await.context("they cannot be read; restore the database"))
        }
        None => None,
    };
    let released = releases
        .iter()
        .flat_map(|releases| [("released model", releases.stable()), ("canary's model", releases.canary())]);
    let each = |role, agent: &AgentVersion| Vec::from_iter(agent.models().map(|model| (role, model.clone())));
    let mut models: Vec<(&str, ModelConfig)> =
        released.filter_map(|(role, release)| Some(each(role, &release?.agent))).flatten().collect();

    match settings.load_agent() {
        // With no file named, the only thing that can be wrong is that there is no key.
        Err(_) if settings.agent.is_none() && !models.is_empty() => {}
        Err(_) if settings.agent.is_none() && !needs_app => {
            findings.skip::<()>(
                "model",
                "none is configured; for `fix` and `judge`, set ANTHROPIC_API_KEY or OPENAI_API_KEY",
            );
        }
        agent => models.extend(
            findings.need("model", agent).into_iter().flat_map(|agent| each("model", &AgentVersion::freeze(agent))),
        ),
    }
    let judge = settings.judge.as_deref().and_then(|file| findings.need("judge's model", AgentFile::load(file)));
    models.extend(judge.map(|judge| ("judge's model", judge.model)));

    let mut asked = std::collections::HashSet::new();
    for (role, config) in models.into_iter().filter(|(_, config)| asked.insert(format!("{config:?}"))) {
        if findings.need(role, async { Model::new(&config, settings)?.probe().await }.await).is_some() {
            findings.pass(role, format!("`{}` answers", config.id));
        }
    }
}
