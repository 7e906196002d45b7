use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Source;
use crate::base::secrets;

/// Another agent, which runs inside the sandbox in place of the built-in one.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Guest {
    /// A bash script that starts in the workspace. The file $AGENT_FIX_TASK holds its task.
    pub run: String,
    /// Commands that install it. They start in the sandbox's home, and can reach package registries.
    #[serde(default)]
    pub setup: Vec<String>,
    /// Variables for `run`. Sandboxed code can read them, so they hold no key.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
}

impl Guest {
    pub(super) fn check(&self, source: &Source) -> Result<()> {
        let is_name = |name: &String| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let mut texts = self.env.values().chain(&self.setup).chain([&self.run]);
        for (holds, key, rule) in [
            (!self.run.trim().is_empty(), "command.run", "`run` is empty; write the command, or remove [command]"),
            (self.env.keys().all(is_name), "command.env", "the names in `env` are letters, digits and `_`"),
            (
                texts.all(|text| secrets::redact(text) == **text),
                "command",
                "[command] holds a key, which the sandbox could read; remove it, since the gateway adds the model's",
            ),
        ] {
            ensure!(holds, source.wrong(key, rule));
        }
        Ok(())
    }
}
