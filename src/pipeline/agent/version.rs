use std::iter;

use serde::{Deserialize, Serialize};

use crate::{
    adapters::model::ToolSpec,
    base::{
        Usd,
        config::{AgentFile, Guest, Limits, MAX_TRIES, ModelConfig},
        digest,
    },
};

/// All that shapes an agent's behaviour, resolved. An attempt stores it, and resumes with it after an upgrade.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AgentVersion {
    pub name: String,
    pub model: ModelConfig,
    /// The models that follow `model`, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub escalate: Vec<ModelConfig>,
    pub prompt: String,
    pub tools: Vec<ToolSpec>,
    pub limits: Limits,
    pub command: Option<Guest>,
}

impl AgentVersion {
    pub fn freeze(file: AgentFile) -> Self {
        #[derive(Deserialize)]
        struct Tools {
            tools: Vec<ToolSpec>,
        }
        let Tools { tools } = toml::from_str(include_str!("../../../templates/agent/tools.toml")).expect("valid tools");
        let (prompt, tools) = match file.command {
            Some(_) => (include_str!("../../../templates/agent/guest.md"), vec![]),
            None => (include_str!("../../../templates/agent/system.md"), tools),
        };
        Self {
            name: file.name.unwrap_or_else(|| file.model.id.clone()),
            prompt: file.prompt.unwrap_or_else(|| prompt.into()),
            model: file.model,
            escalate: file.escalate,
            tools,
            limits: file.limits,
            command: file.command,
        }
    }

    /// A hash of the content. The name is not part of it.
    pub fn id(&self) -> String {
        let content = serde_json::json!([self.model, self.prompt, self.tools, self.limits, self.command]);
        let further = self.escalate.iter().map(|model| serde_json::json!(model).to_string());
        digest([content.to_string()].into_iter().chain(further))[..12].into()
    }

    /// One for each rung, from the first that is called.
    pub fn models(&self) -> impl Iterator<Item = &ModelConfig> {
        [&self.model].into_iter().chain(&self.escalate)
    }

    /// As in "small ×3, then large".
    pub fn model_names(&self) -> String {
        let name = |model: &ModelConfig| match model.tries() {
            1 => model.id.clone(),
            tries => format!("{} ×{tries}", model.id),
        };
        Vec::from_iter(self.models().map(name)).join(", then ")
    }

    /// The rung of each try that an attempt may make.
    pub fn plan(&self) -> Vec<usize> {
        self.models()
            .enumerate()
            .flat_map(|(rung, model)| iter::repeat_n(rung, model.tries()))
            .take(MAX_TRIES)
            .collect()
    }

    pub fn has_tries(&self) -> bool {
        self.plan().len() > 1
    }

    /// The plain version that makes the try at this place in the plan, once so much has been spent.
    ///
    /// A share keeps a cheap model that flounders from using up what the strong one would need.
    pub fn for_try(&self, place: usize, spent: Usd) -> Self {
        let (plan, left) = (self.plan(), (self.limits.usd - spent).max(Usd::ZERO));
        let model = self.models().nth(plan[place]).expect("a rung of the plan").clone();
        let share = Usd { micros: left.micros / (plan.len() - place) as i64 };
        let limits = Limits { usd: model.usd_per_try.unwrap_or(share).min(left), ..self.limits.clone() };
        Self { model: model.for_one_try(), escalate: vec![], limits, ..self.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(cheap: &str, strong: &str) -> AgentVersion {
        let file = format!("[model]\napi = 'anthropic'\nid = 'small'\n{cheap}\n{strong}");
        AgentVersion::freeze(toml::from_str(&file).unwrap())
    }

    const LARGE: &str = "[[escalate]]\napi = 'anthropic'\nid = 'large'";

    #[test]
    fn every_model_and_its_tries_are_part_of_the_hash() {
        let (twice, other) = (format!("{LARGE}\ntries = 2"), LARGE.replace("large", "huge"));
        let kinds = [("", ""), ("tries = 2", ""), ("", LARGE), ("usd_per_try = 1", LARGE), ("", &twice), ("", &other)];
        let ids = std::collections::HashSet::from(kinds.map(|(cheap, strong)| version(cheap, strong).id()));
        assert_eq!(ids.len(), kinds.len());
    }

    #[test]
    fn a_try_gets_its_share_of_what_is_left() {
        let limit = |cheap, place, spent: f64| {
            let one = version(cheap, LARGE).for_try(place, spent.into());
            assert!(!one.has_tries());
            (one.model.id, f64::from(one.limits.usd))
        };
        assert_eq!(limit("tries = 2", 0, 0.0), ("small".into(), 1.0));
        assert_eq!(limit("tries = 2", 1, 0.2), ("small".into(), 1.4));
        assert_eq!(limit("tries = 2", 2, 0.5), ("large".into(), 2.5));
        assert_eq!(limit("tries = 2\nusd_per_try = 2", 0, 0.0), ("small".into(), 2.0));
        assert_eq!(limit("tries = 2\nusd_per_try = 2", 1, 1.75), ("small".into(), 1.25));
        assert_eq!(limit("", 1, 3.5), ("large".into(), 0.0));
    }
}
