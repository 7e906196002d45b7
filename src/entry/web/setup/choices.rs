//! The set-up page's two forms, read as people fill them in. Pure.

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use url::{Host, Url};

use crate::{
    adapters::github::{Registration, api_root, web_root},
    base::{
        config::{Api, Saved, Settings},
        random_id,
    },
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct AppChoice {
    pub organization: String,
    pub login: String,
    pub public_url: String,
    pub github: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ModelChoice {
    key: String,
}

impl AppChoice {
    pub fn suggested_by(settings: &Settings) -> Self {
        let public_url = settings.public_url.as_ref().filter(|url| !is_local(url));
        Self {
            organization: String::new(),
            login: String::new(),
            public_url: public_url.map(|url| url.origin().ascii_serialization()).unwrap_or_default(),
            github: web_root(&settings.github_url),
        }
    }

    /// Or what is wrong. `origin` is where the browser reaches the server.
    pub fn registration(&self, origin: &str, usual_api: &Url) -> Result<Registration, String> {
        let organization =
            self.organization.trim().trim_end_matches('/').rsplit(['/', '@']).next().filter(|name| !name.is_empty());
        if organization.is_some_and(|name| !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))) {
            return Err("Give the organization as it stands in its address on GitHub, such as acme-corp.".into());
        }
        let operator = Some(self.login.trim().trim_start_matches('@')).filter(|login| !login.is_empty());
        if organization.is_some() && operator.is_none() {
            return Err(
                "With an organization, give your own login too, so that you stay this server's operator.".into()
            );
        }
        let public_url = address(&self.public_url, "The public address")?;
        if public_url.as_ref().is_some_and(is_local) {
            return Err(
                "GitHub cannot reach that address. Leave it blank, and agent-fix will poll GitHub instead.".into()
            );
        }
        if public_url.as_ref().is_some_and(|url| !matches!(url.path().trim_end_matches('/'), "" | "/webhook")) {
            return Err("The public address can have no path: agent-fix needs a host name or a port of its own.".into());
        }
        let github = address(&self.github, "GitHub's address")?.filter(|_| self.github != web_root(usual_api));
        let api = github.map_or_else(|| Ok(usual_api.clone()), |web| api_root(&web));
        Ok(Registration {
            api: api.map_err(|error| format!("GitHub's address cannot be read: {error}."))?,
            organization: organization.map(String::from),
            operator: operator.map(String::from),
            // No two Apps on GitHub have the same name.
            name: format!("agent-fix-{}", &random_id()[..6]),
            origin: origin.into(),
            public_url: public_url.map(|url| url.origin().ascii_serialization()),
        })
    }
}

/// Nothing for a blank field.
fn address(typed: &str, what: &str) -> Result<Option<Url>, String> {
    let typed = typed.trim();
    let whole = if typed.contains("://") { typed.into() } else { format!("https://{typed}") };
    match Url::parse(&whole) {
        _ if typed.is_empty() => Ok(None),
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(Some(url)),
        _ => Err(format!("{what} is not a web address, such as https://example.com.")),
    }
}

fn is_local(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.is_loopback() || address.is_unspecified(),
        _ => url.host_str().is_none_or(|host| host.rsplit('.').next() == Some("localhost")),
    }
}

impl ModelChoice {
    /// Puts the key where the agent in the settings would read it. Failing that, the key says itself whose it is, and
    /// one that does not is sent to nobody.
    pub fn apply(self, saved: &mut Saved, settings: &Settings) -> Result<()> {
        (saved.anthropic_api_key, saved.openai_api_key) = (None, None);
        saved.agent = settings.agent.as_deref().map(std::path::absolute).transpose()?;
        let key = self.key.trim();
        if key.is_empty() {
            return Ok(());
        }
        let api = match settings.load_agent() {
            Ok(agent) => agent.model.api,
            Err(_) if key.starts_with("sk-ant-") => Api::Anthropic,
            Err(_) if key.starts_with("sk-") && !key.starts_with("sk-or-") => Api::OpenaiResponses,
            Err(_) => bail!("that is neither Anthropic's key nor OpenAI's, which both begin with `sk-`"),
        };
        let variable = api.key_variable();
        ensure!(
            settings.model_key(api).is_none(),
            "the server has {variable} already; leave this blank, or start it without"
        );
        *saved.model_key(api) = Some(key.into());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(organization: &str, public_url: &str, github: &str) -> Result<Registration, String> {
        let [organization, public_url, github] = [organization, public_url, github].map(String::from);
        AppChoice { organization, login: "maintainer".into(), public_url, github }
            .registration("http://127.0.0.1:3000", &Settings::default().github_url)
    }

    #[test]
    fn the_form_is_read_as_people_fill_it_in() {
        for organization in ["acme", " @acme ", "https://github.com/acme/"] {
            let chosen = read(organization, "Bot.example.com/webhook", "www.github.com").unwrap();
            assert_eq!(chosen.url("s"), "https://github.com/organizations/acme/settings/apps/new?state=s");
            assert_eq!(chosen.manifest()["hook_attributes"]["url"], "https://bot.example.com/webhook");
        }
        assert_eq!(read("", "", "git.example.com/acme").unwrap().api.as_str(), "https://git.example.com/api/v3");
        assert_eq!(read("", "", "").unwrap().url("s"), "https://github.com/settings/apps/new?state=s");
    }

    #[test]
    fn what_could_not_work_is_named() {
        for (organization, public_url, cause) in [
            ("Acme Corp", "", "acme-corp"),
            ("", "localhost:3000", "poll"),
            ("", "example.com/bot", "no path"),
            ("", "ftp://example.com", "not a web address"),
        ] {
            assert!(read(organization, public_url, "").err().unwrap().contains(cause), "{cause}");
        }
    }
}
