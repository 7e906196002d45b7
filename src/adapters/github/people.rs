//! GitHub as a person meets it in a browser: signing in, and what they may see.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::Url;

use super::{
    App, User,
    api::{Call, Refusal},
    client::Client,
    pages::every_page,
};
use crate::base::{Trouble, config::Settings, text};

/// The root of GitHub's pages, from that of its REST API. It does not end in a slash.
pub fn web_root(api: &Url) -> String {
    match api.as_str().trim_end_matches('/').strip_suffix("/api/v3") {
        Some(root) => root.into(),
        None => api.origin().ascii_serialization().replacen("://api.", "://", 1),
    }
}

/// The App's OAuth client.
pub struct SignIn {
    client_id: String,
    client_secret: SecretString,
    web_root: String,
    api: Client,
}

/// A person's rights on a repository that they can read, and that the App is installed on.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Right {
    pub name: String,
    pub can_write: bool,
}

/// By repository id.
pub type Rights = BTreeMap<i64, Right>;

impl SignIn {
    /// Nothing without the OAuth settings.
    pub fn new(settings: &Settings) -> Result<Option<Self>> {
        let Some((client_id, client_secret)) = settings.client_id.clone().zip(settings.client_secret.clone()) else {
            return Ok(None);
        };
        let (web_root, api) = (web_root(&settings.github_url), Client::new(&settings.github_url)?);
        Ok(Some(Self { client_id, client_secret, web_root, api }))
    }

    /// Where to send a browser. Only whoever knows `verifier` can redeem the code that it comes back with.
    pub fn url(&self, state: &str, verifier: &str, callback: Option<&str>) -> Result<Url> {
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(verifier));
        let fields = [
            ("client_id", &self.client_id[..]),
            ("state", state),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
        ];
        let fields = fields.into_iter().chain(callback.map(|callback| ("redirect_uri", callback)));
        Ok(Url::parse_with_params(&format!("{}/login/oauth/authorize", self.web_root), fields)?)
    }

    /// The person's login and token.
    pub async fn redeem(&self, code: &str, verifier: &str) -> Result<(String, SecretString)> {
        let (id, secret) = (&self.client_id, self.client_secret.expose_secret());
        let request = json!({ "client_id": id, "client_secret": secret, "code": code, "code_verifier": verifier });
        let url = format!("{}/login/oauth/access_token", self.web_root);
        let request = self.api.http.post(url).header("accept", "application/json").json(&request);
        let answer = async { request.send().await?.error_for_status()?.json().await };
        let answer: Value = answer.await.context(Trouble::passing("GitHub did not answer the sign-in"))?;
        // A refusal comes with status 200.
        let Some(token) = answer["access_token"].as_str().map(SecretString::from) else {
            let reason = text::headline(answer["error"].as_str().unwrap_or("no reason given"), 100);
            bail!(Trouble::lasting(format!("GitHub refused the sign-in: {reason}")));
        };
        let User { login } = self.api.with_token(&token, Default::default()).send(&Call::get("/user")).await?.json()?;
        Ok((login, token))
    }

    /// On the accounts that are served. Nothing once the token has expired or been revoked.
    pub async fn rights(&self, app: &App, token: &SecretString) -> Result<Option<Rights>> {
        #[derive(Deserialize)]
        struct Installation {
            id: i64,
        }
        #[derive(Deserialize)]
        struct Repository {
            id: i64,
            full_name: String,
            #[serde(default)]
            permissions: BTreeMap<String, bool>,
        }
        let (client, mut rights) = (&self.api.with_token(token, Default::default()), Rights::new());
        let ask = |path: String| async move { client.send(&Call::get(&path)).await };
        let installations = every_page("/user/installations", Some("installations"), ask).await;
        if Refusal::of(&installations, &[401]).is_some() {
            return Ok(None);
        }
        let served: Vec<_> =
            app.installations().await?.into_iter().filter(|one| one.is_served).map(|one| one.id).collect();
        for Installation { id } in installations?.into_iter().filter(|own: &Installation| served.contains(&own.id)) {
            let path = format!("/user/installations/{id}/repositories");
            for Repository { id, full_name: name, permissions } in every_page(&path, Some("repositories"), ask).await? {
                rights.insert(id, Right { name, can_write: permissions.get("push") == Some(&true) });
            }
        }
        Ok(Some(rights))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_pages_lie_beside_the_api_on_every_kind_of_github() {
        for (api, web) in [
            ("https://api.github.com", "https://github.com"),
            ("https://api.acme.ghe.com/", "https://acme.ghe.com"),
            ("https://git.example.com/api/v3/", "https://git.example.com"),
        ] {
            assert_eq!(super::web_root(&api.parse().unwrap()), web);
        }
    }
}
