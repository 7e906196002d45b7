use serde::{Deserialize, Serialize};

use crate::{
    base::digest,
    config::{AgentFile, Limits, ModelConfig},
    model::ToolSpec,
};

/// All that shapes an agent's behaviour, resolved. An attempt stores it, and resumes with it after an upgrade.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AgentVersion {
    pub name: String,
    pub model: ModelConfig,
    pub prompt: String,
    pub tools: Vec<ToolSpec>,
    pub limits: Limits,
}

impl AgentVersion {
    pub fn freeze(file: AgentFile) -> Self {
        #[derive(Deserialize)]
        struct Tools {
            tools: Vec<ToolSpec>,
        }
        let Tools { tools } = toml::from_str(include_str!("../../templates/agent/tools.toml")).expect("valid tools");
        Self {
            name: file.name.unwrap_or_else(|| file.model.id.clone()),
            prompt: file.prompt.unwrap_or_else(|| include_str!("../../templates/agent/system.md").into()),
            model: file.model,
            tools,
            limits: file.limits,
        }
    }

    /// A hash of the content. The name is not part of it.
    pub fn id(&self) -> String {
        let content = serde_json::json!([self.model, self.prompt, self.tools, self.limits]);
        digest([content.to_string()])[..12].into()
    }
}
