use std::{collections::BTreeMap, num::NonZeroU32, path::PathBuf, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::base::named;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SandboxKind {
    /// Linux namespaces, with the host's own toolchains.
    Bubblewrap,
    /// Containers, on a Docker or Podman engine.
    Docker,
    /// Pods.
    Kubernetes,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxSettings {
    /// The user and group id of containers, and of bubblewrap when agent-fix is started as root.
    pub user_id: NonZeroU32,
    /// Further host folders that bubblewrap shows, read-only.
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
    /// For repositories that name no image of their own.
    pub images: Images,
    /// An image with this release of `agent-fix` on its path, which supplies the program that runs in containers.
    /// Kubernetes needs it, and so does Docker on a host that is not Linux or has another processor than the engine.
    pub runner_image: Option<String>,
    pub docker: DockerSettings,
    pub kubernetes: KubernetesSettings,
}

/// An image for each language.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Images {
    pub python: String,
    pub node: String,
    pub go: String,
    pub rust: String,
    /// For any other repository, and for the trial at start.
    pub other: String,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DockerSettings {
    /// The engine's address, such as `unix:///run/podman/podman.sock`. By default, where `docker` would look.
    pub host: Option<String>,
    /// A runtime that the engine knows, such as gVisor's `runsc`.
    pub runtime: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct KubernetesSettings {
    /// Where the pods go. By default, the namespace of agent-fix's own pod or of the kubeconfig's context.
    pub namespace: Option<String>,
    /// The pods' `runtimeClassName`.
    pub runtime_class: Option<String>,
    pub node_selector: BTreeMap<String, String>,
    /// The keys of taints that the pods tolerate.
    pub tolerate: Vec<String>,
    pub image_pull_secrets: Vec<String>,
    /// The share of its limits on CPUs, memory and disk that a pod requests.
    #[schemars(range(max = 100))]
    pub reserved_percent: u8,
    /// How long a pod may take to be scheduled and to pull its images.
    pub start_seconds: NonZeroU32,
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
            images: Images::default(),
            runner_image: None,
            docker: DockerSettings::default(),
            kubernetes: KubernetesSettings::default(),
        }
    }
}

impl SandboxSettings {
    pub fn cache_bytes(&self) -> u64 {
        self.cache_megabytes.saturating_mul(1 << 20)
    }
}

impl Default for Images {
    fn default() -> Self {
        Self {
            python: "python:3.12".into(),
            node: "node:22".into(),
            go: "golang:1".into(),
            rust: "rust:1".into(),
            // It has git, make and a C compiler too.
            other: "python:3.12".into(),
        }
    }
}

impl Default for KubernetesSettings {
    fn default() -> Self {
        Self {
            namespace: None,
            runtime_class: None,
            node_selector: BTreeMap::new(),
            tolerate: vec![],
            image_pull_secrets: vec![],
            reserved_percent: 25,
            start_seconds: positive(600),
        }
    }
}

impl Default for SandboxKind {
    fn default() -> Self {
        if cfg!(target_os = "linux") { Self::Bubblewrap } else { Self::Docker }
    }
}

impl FromStr for SandboxKind {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        named(name.to_lowercase()).map_err(|error| format!("{error}; Podman goes by `docker`"))
    }
}
