//! Which hosts set-up may reach, and the mirrors and certificates that the operator's own package tools use.

use std::{env, fs, net::IpAddr, path::PathBuf};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use url::Url;

use crate::base::{
    config::{PrivateRegistry, SandboxSettings},
    text,
};

const PUBLIC: &[&str] = &[
    "pypi.org",
    "files.pythonhosted.org",
    "registry.npmjs.org",
    "registry.yarnpkg.com",
    "index.crates.io",
    "static.crates.io",
    "proxy.golang.org",
    "sum.golang.org",
    "repo.maven.apache.org",
    "repo1.maven.org",
    "rubygems.org",
    "index.rubygems.org",
];

/// A variable that names a mirror, and the key and files where its tool would look instead. `~` is the home.
const MIRRORS: &[(&str, &str, &[&str])] = &[
    ("PIP_INDEX_URL", "index-url", PIP_FILES),
    ("PIP_EXTRA_INDEX_URL", "extra-index-url", PIP_FILES),
    ("UV_DEFAULT_INDEX", "", &[]),
    ("UV_INDEX_URL", "", &[]),
    ("NPM_CONFIG_REGISTRY", "registry", &["~/.npmrc"]),
    ("GOPROXY", "GOPROXY", &["~/.config/go/env"]),
];
const PIP_FILES: &[&str] = &["~/.config/pip/pip.conf", "~/.pip/pip.conf", "/etc/pip.conf"];

#[derive(Debug, PartialEq)]
pub enum Access {
    Refused,
    /// A well-known registry: a private address for it means that something is wrong with DNS.
    PublicAddress,
    /// Named by the operator.
    AnyAddress,
}

/// A registry that needs a credential. Tools inside address it in plain HTTP, so that the proxy can add that.
pub struct Guarded {
    pub real: Url,
    pub inside: Url,
    pub authorization: String,
}

#[derive(Default)]
pub struct Registries {
    named: Vec<(String, u16)>,
    guarded: Vec<Guarded>,
    /// What tells tools inside about the mirrors. It holds no credentials.
    pub env: Vec<(String, String)>,
}

impl Registries {
    pub fn detect(settings: &SandboxSettings) -> Result<Self> {
        let mut registries = Self::default();
        for host in &settings.allow_hosts {
            let url = if host.contains("://") { host.clone() } else { format!("https://{host}") };
            registries.allow(&url);
        }
        for (variable, key, files) in MIRRORS {
            let from_environment = env::var(variable).or_else(|_| env::var(variable.to_lowercase())).ok();
            if let Some(value) = from_environment.or_else(|| files.iter().find_map(|file| setting_in(file, key))) {
                registries.add_mirrors(variable, &value);
            }
        }
        for PrivateRegistry { url, token_file, variable } in &settings.registries {
            let token = text::read(token_file, "registry token")?;
            let inside = registries
                .guard(url.clone(), token.trim())
                .with_context(|| format!("correct the registry URL {url}"))?;
            registries.point(variable, &[inside]);
        }
        Ok(registries)
    }

    fn add_mirrors(&mut self, variable: &str, value: &str) {
        let urls: Vec<_> = value.split([' ', ',', '|']).filter_map(|url| self.allow(url)).collect();
        self.point(variable, &urls);
    }

    fn point(&mut self, variable: &str, urls: &[Url]) {
        let separator = if variable == "GOPROXY" { "," } else { " " };
        let unencrypted = urls.iter().filter(|url| url.scheme() == "http").filter_map(Url::host_str);
        if let (true, hosts @ [_, ..]) = (variable.starts_with("PIP_"), &unencrypted.collect::<Vec<_>>()[..]) {
            let earlier = self.env.iter().rfind(|(name, _)| name == "PIP_TRUSTED_HOST").map(|(_, hosts)| &hosts[..]);
            let trusted = earlier.iter().chain(hosts).copied().collect::<Vec<_>>().join(" ");
            self.env.push(("PIP_TRUSTED_HOST".into(), trusted));
        }
        if !urls.is_empty() {
            self.env.push((variable.into(), urls.iter().map(Url::as_str).collect::<Vec<_>>().join(separator)));
        }
    }

    /// Allows the host of `url`, and returns how tools inside should address it.
    fn allow(&mut self, url: &str) -> Option<Url> {
        let mut url = Url::parse(url).ok()?;
        if url.username().is_empty() && url.password().is_none() {
            self.named.push((url.host_str()?.into(), url.port_or_known_default()?));
            return Some(url);
        }
        let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let login = percent_encoding::percent_decode_str(&login).decode_utf8_lossy().into_owned();
        url.set_password(None).and(url.set_username("")).ok()?;
        self.guard(url, &login)
    }

    fn guard(&mut self, real: Url, credential: &str) -> Option<Url> {
        let mut inside = real.clone();
        inside.set_scheme("http").ok()?;
        let is_login = credential.contains(':');
        let authorization = if is_login {
            format!("Basic {}", BASE64_STANDARD.encode(credential))
        } else {
            format!("Bearer {credential}")
        };
        self.guarded.push(Guarded { real, inside: inside.clone(), authorization });
        Some(inside)
    }

    /// The registry whose credential goes with a request. A Python index keeps its files beside `simple`, not in it.
    pub fn guarded(&self, url: &Url) -> Option<&Guarded> {
        self.guarded.iter().find(|Guarded { inside, .. }| {
            let root = inside.path().trim_end_matches('/').trim_end_matches("/simple");
            url.origin() == inside.origin() && format!("{}/", url.path()).starts_with(&format!("{root}/"))
        })
    }

    pub fn access(&self, host: &str, port: u16) -> Access {
        let host = host.to_lowercase();
        if self.named.iter().any(|named| (&named.0, named.1) == (&host, port)) {
            Access::AnyAddress
        } else if port == 443 && PUBLIC.contains(&&host[..]) {
            Access::PublicAddress
        } else {
            Access::Refused
        }
    }
}

fn setting_in(file: &str, key: &str) -> Option<String> {
    let path = file.strip_prefix("~/").map_or(Some(file.into()), |rest| Some(env::home_dir()?.join(rest)))?;
    let text = fs::read_to_string(path).ok()?;
    let mut settings = text.lines().filter_map(|line| line.split_once('='));
    settings.rfind(|(name, _)| name.trim() == key).map(|(_, value)| value.trim().trim_matches('"').into())
}

pub fn certificate_bundle() -> Option<PathBuf> {
    let named = ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT"].into_iter().filter_map(env::var_os);
    let system = ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"].map(PathBuf::from);
    named.map(PathBuf::from).chain(system).find_map(|path| path.canonicalize().ok())
}

/// The variables that make package tools trust the certificates in a file.
pub fn trusting(bundle: &str) -> [(String, String); 6] {
    ["SSL_CERT_FILE", "PIP_CERT", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO"]
        .map(|name| (name.into(), bundle.into()))
}

pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            let reserved = matches!(v4.octets(), [0, ..] | [100, 64..128, ..] | [224..=255, ..]);
            !(reserved || v4.is_private() || v4.is_loopback() || v4.is_link_local())
        }
        IpAddr::V6(v6) => v6.segments()[0] & 0xe000 == 0x2000,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_listed_hosts_and_ports_are_allowed() {
        let registries = Registries::default();
        assert_eq!(registries.access("PyPI.org", 443), Access::PublicAddress);
        for (host, port) in [("pypi.org", 22), ("pypi.org.example.com", 443), ("example.com", 443)] {
            assert_eq!(registries.access(host, port), Access::Refused);
        }
    }

    #[test]
    fn a_mirror_is_allowed_and_its_password_stays_outside() {
        let mut registries = Registries::default();
        registries.add_mirrors("PIP_INDEX_URL", "https://me:hunter2@mirror.internal:3141/team/simple");
        let credential =
            |url: &str| registries.guarded(&url.parse().unwrap()).map(|registry| &registry.authorization[..]);
        assert_eq!(credential("http://mirror.internal:3141/team/files/a.whl"), Some("Basic bWU6aHVudGVyMg=="));
        for elsewhere in [
            "http://mirror.internal/team/",
            "http://mirror.internal:3141/team/../admin",
            "http://mirror.internal:3141/teams",
        ] {
            assert_eq!(credential(elsewhere), None);
        }
        let values: Vec<_> = registries.env.iter().map(|(_, value)| value).collect();
        assert_eq!(values, ["mirror.internal", "http://mirror.internal:3141/team/simple"]);
    }

    #[test]
    fn private_addresses_are_recognised_in_every_spelling() {
        for private in
            ["127.0.0.1", "10.1.2.3", "169.254.1.1", "100.64.0.1", "0.0.0.0", "::1", "fd00::1", "::ffff:10.0.0.1"]
        {
            assert!(!is_public(private.parse().unwrap()), "{private}");
        }
        assert!(is_public("151.101.0.223".parse().unwrap()) && is_public("2a04:4e42::223".parse().unwrap()));
    }
}
