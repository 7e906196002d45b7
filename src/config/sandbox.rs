use std::{collections::BTreeMap, num::NonZeroU32, path::PathBuf, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SandboxKind {
    Bubblewrap,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxSettings {
    /// The user and group id that sandboxes run as when agent-fix is started as root.
    pub user_id: NonZeroU32,
    /// Further host folders to show, read-only.
    pub toolchains: Vec<PathBuf>,
    /// Further `host` or `host:port` entries that set-up may reach, even at a private address.
    pub allow_hosts: Vec<String>,
    pub registries: Vec<PrivateRegistry>,
    /// Variables for every sandbox. Sandboxed code reads them, so they must hold no secret.
    pub env: BTreeMap<String, String>,
    pub limits: ResourceLimits,
    /// Control groups in which agent-fix may create its own: one for version 2, one per controller for version 1.
    pub cgroups: Vec<PathBuf>,
    /// How much disk warm environments may keep.
    pub cache_megabytes: u64,
}

/// A registry that needs a credential, which the proxy adds.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PrivateRegistry {
    pub url: Url,
    /// Holds a bearer token, or `user:password`.
    pub token_file: PathBuf,
    /// The variable that points a package tool at it, such as `npm_config_@acme:registry` or `PIP_INDEX_URL`.
    pub variable: String,
}

/// For one sandbox.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ResourceLimits {
    pub memory_megabytes: NonZeroU32,
    /// Threads count too.
    pub processes: NonZeroU32,
    pub cpus: NonZeroU32,
    pub disk_megabytes: NonZeroU32,
    /// For each command.
    pub output_megabytes: NonZeroU32,
}

const fn positive(number: u32) -> NonZeroU32 {
    NonZeroU32::new(number).expect("not zero")
}

impl Default for ResourceLimits {
    fn default() -> Self {
        Self {
            memory_megabytes: positive(8192),
            processes: positive(2048),
            cpus: positive(4),
            disk_megabytes: positive(20_480),
            output_megabytes: positive(256),
        }
    }
}

impl Default for SandboxSettings {
    fn default() -> Self {
        Self {
            user_id: positive(65534),
            toolchains: vec![],
            allow_hosts: vec![],
            registries: vec![],
            env: BTreeMap::new(),
            limits: ResourceLimits::default(),
            cgroups: vec![],
            cache_megabytes: 20_480,
        }
    }
}

impl FromStr for SandboxKind {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name.to_lowercase().as_str() {
            "bubblewrap" => Ok(Self::Bubblewrap),
            _ => Err(format!("this release has no `{name}` sandbox, only `bubblewrap`")),
        }
    }
}
