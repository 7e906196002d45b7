use serde::{Deserialize, Serialize};

use crate::{
    base::digest,
    config::{AgentFile, Guest, Limits, ModelConfig},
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
    pub command: Option<Guest>,
}

impl AgentVersion {
    pub fn freeze(file: AgentFile) -> Self {
        #[derive(Deserialize)]
        struct Tools {
            tools: Vec<ToolSpec>,
        }
        let Tools { tools } = toml::from_str(include_str!("../../templates/agent/tools.toml")).expect("valid tools");
        let (prompt, tools) = match file.command {
            Some(_) => (include_str!("../../templates/agent/guest.md"), vec![]),
            None => (include_str!("../../templates/agent/system.md"), tools),
        };
        Self {
            name: file.name.unwrap_or_else(|| file.model.id.clone()),
            prompt: file.prompt.unwrap_or_else(|| prompt.into()),
            model: file.model,
            tools,
            limits: file.limits,
            command: file.command,
        }
    }

    /// A hash of the content. The name is not part of it.
    pub fn id(&self) -> String {
        let content = serde_json::json!([self.model, self.prompt, self.tools, self.limits, self.command]);
        digest([content.to_string()])[..12].into()
    }
}
