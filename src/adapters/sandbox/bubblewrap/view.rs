//! The part of the host that a sandbox sees: system programs and toolchains, read-only.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::{
    adapters::sandbox::{HOME, base_variables, registries},
    base::{Trouble, config::Settings},
};

const SYSTEM: &[&str] = &["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"];

/// Starts of the names in `/etc` that toolchains need. The rest of it can hold credentials.
const ETC: &[&str] =
    &["alternatives", "ld.so.", "os-release", "mime.types", "protocols", "services", "python3", "java-", "fonts"];

const CERTIFICATE_FOLDERS: &[&str] =
    &["/etc/ssl/certs", "/etc/ssl/openssl.cnf", "/etc/pki/tls/certs", "/etc/pki/ca-trust"];

/// Version managers: the variable that locates one, its usual folder in the home, and the parts that hold programs.
const MANAGERS: &[(&str, &str, &[&str])] = &[
    ("PYENV_ROOT", ".pyenv", &["bin", "libexec", "plugins", "pyenv.d", "shims", "version", "versions"]),
    ("RUSTUP_HOME", ".rustup", &["settings.toml", "toolchains"]),
    ("CARGO_HOME", ".cargo", &["bin"]),
    ("NVM_DIR", ".nvm", &["versions"]),
    ("GOROOT", "", &[""]),
    ("RUNNER_TOOL_CACHE", "", &[""]),
];

/// These managers must find their own folder. Cargo's must be writable, so it stays in the sandbox's home.
const KEPT_VARIABLES: &[&str] = &["PYENV_ROOT", "RUSTUP_HOME", "GOROOT"];

const CERTIFICATES: &str = "/run/agent-fix/certificates.pem";

#[derive(Clone, Serialize, Deserialize)]
pub struct HostView {
    pub bwrap: PathBuf,
    /// System paths, which every user can reach.
    pub system: Vec<PathBuf>,
    /// Paths that may lie in a private folder, each with where it appears inside.
    pub toolchains: Vec<(PathBuf, PathBuf)>,
    /// Private paths that lie inside the above, and none inside another. Each has whether it is a folder, which the
    /// sandbox's user may be unable to find out.
    pub hidden: Vec<(PathBuf, bool)>,
    pub env: BTreeMap<String, String>,
}

impl HostView {
    pub fn detect(settings: &Settings) -> Result<Self> {
        let search_path: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
        let bwrap = search_path.iter().map(|folder| folder.join("bwrap")).find(|program| program.is_file()).context(
            Trouble::lasting("bubblewrap is not installed on the server; run `sudo apt-get install bubblewrap`"),
        )?;
        let mut env = base_variables();

        let in_etc = std::fs::read_dir("/etc")?.flatten();
        let in_etc =
            in_etc.filter(|entry| ETC.iter().any(|name| entry.file_name().to_string_lossy().starts_with(name)));
        let system =
            SYSTEM.iter().chain(CERTIFICATE_FOLDERS).map(PathBuf::from).chain(in_etc.map(|entry| entry.path()));
        let system: Vec<_> = system.filter(|path| path.exists()).collect();

        let mut folders = vec![];
        for folder in &settings.sandbox_settings.toolchains {
            let missing = || format!("the toolchain {} does not exist; correct `toolchains`", folder.display());
            folders.push(folder.canonicalize().with_context(missing)?);
        }
        let named_programs: Vec<_> = folders.iter().map(|folder| folder.join("bin")).collect();
        for (variable, usual, parts) in MANAGERS {
            let in_home = env::home_dir().filter(|_| !usual.is_empty()).map(|home| home.join(usual));
            let Some(root) = env::var_os(variable).map(PathBuf::from).or(in_home) else { continue };
            if root.is_absolute() && root.is_dir() {
                folders.extend(parts.iter().map(|part| root.join(part)).filter(|part| part.exists()));
                if KEPT_VARIABLES.contains(variable) {
                    env.insert(variable.to_string(), root.display().to_string());
                }
            }
        }

        let visible = |path: &Path| system.iter().chain(&folders).any(|shown| path.starts_with(shown));
        let own = [".local/bin", ".cargo/bin"].map(|folder| Path::new(HOME).join(folder));
        let shown = named_programs.into_iter().chain(search_path).filter(|folder| visible(folder));
        let path = env::join_paths(own.into_iter().chain(shown).chain(["/usr/bin".into(), "/bin".into()]))?;
        env.insert("PATH".into(), path.to_string_lossy().into_owned());

        // A global npmrc, with its registry token, lives in one of these.
        let system_settings = ["/usr/etc", "/usr/local/etc"].map(PathBuf::from);
        let private = settings.private_paths().into_iter().chain(system_settings);
        let mut hidden: Vec<_> = private.filter(|path| path.exists() && visible(path)).collect();
        hidden.sort();
        hidden.dedup_by(|inner, outer| inner.starts_with(outer));
        let hidden = hidden.iter().map(|path| (path.clone(), path.is_dir())).collect();

        let mut toolchains: Vec<_> = folders.into_iter().map(|folder| (folder.clone(), folder)).collect();
        if let Some(bundle) = registries::certificate_bundle() {
            toolchains.push((bundle, CERTIFICATES.into()));
            env.extend(registries::trusting(CERTIFICATES));
        }
        env.extend(settings.sandbox_settings.env.clone());
        Ok(Self { bwrap, system, toolchains, hidden, env })
    }
}
