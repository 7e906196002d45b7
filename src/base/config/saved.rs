//! What the set-up page has kept, in `app/` in the data folder.

use std::{
    fs,
    io::{ErrorKind, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{Api, Settings};

const SETTINGS: &str = "app/settings.toml";
const KEY: &str = "app/private-key.pem";

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Saved {
    pub is_model_tested: bool,
    /// Until then, `serve` goes on with the set-up.
    pub is_complete: bool,
    pub app_id: u64,
    /// The App's own page.
    pub app_url: Url,
    pub github_url: Url,
    pub public_url: Url,
    pub webhook_secret: Option<String>,
    pub client_id: String,
    pub client_secret: String,
    pub api_token: String,
    pub operators: Vec<String>,
    /// The agent file that the key was tested with. Without it, the key would go to another provider.
    pub agent: Option<PathBuf>,
    pub anthropic_api_key: Option<String>,
    pub openai_api_key: Option<String>,
}

impl Saved {
    pub fn file(data: &Path) -> PathBuf {
        data.join(SETTINGS)
    }

    pub fn load(data: &Path) -> Result<Option<Self>> {
        let file = Self::file(data);
        match fs::read(&file) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            read => {
                let bytes = read.with_context(|| format!("cannot read {}; run as its owner", file.display()))?;
                super::parse(&crate::base::text::decode(&bytes), &file.display().to_string()).map(Some)
            }
        }
    }

    pub fn save(&self, data: &Path) -> Result<()> {
        write(&Self::file(data), &toml::to_string(self)?)
    }

    pub fn discard(data: &Path) -> Result<()> {
        Ok(fs::remove_file(Self::file(data))?)
    }

    pub fn save_key(data: &Path, pem: &str) -> Result<()> {
        write(&data.join(KEY), pem)
    }

    pub fn model_key(&mut self, api: Api) -> &mut Option<String> {
        match api {
            Api::Anthropic => &mut self.anthropic_api_key,
            Api::OpenaiResponses | Api::OpenaiChat => &mut self.openai_api_key,
        }
    }

    /// The operator's own settings win, and those of another App leave all of these out.
    pub fn fill(self, settings: &mut Settings) {
        if *settings.app_id.get_or_insert(self.app_id) != self.app_id {
            return;
        }
        if settings.github_url == Settings::default().github_url {
            settings.github_url = self.github_url;
        }
        if settings.operators.is_empty() {
            settings.operators = self.operators;
        }
        settings.private_key_file.get_or_insert(settings.data.join(KEY));
        settings.agent = settings.agent.take().or(self.agent);
        settings.public_url.get_or_insert(self.public_url);
        settings.client_id.get_or_insert(self.client_id);
        for (setting, saved) in [
            (&mut settings.webhook_secret, self.webhook_secret),
            (&mut settings.client_secret, Some(self.client_secret)),
            (&mut settings.api_token, Some(self.api_token)),
            (&mut settings.anthropic_api_key, self.anthropic_api_key),
            (&mut settings.openai_api_key, self.openai_api_key),
        ] {
            *setting = setting.take().or(saved.map(Into::into));
        }
        settings.guard_secrets();
    }
}

/// Whole or not at all. A temporary file can be read only by its owner, and stays so.
fn write(file: &Path, content: &str) -> Result<()> {
    let folder = file.with_file_name("");
    let written = || {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
        draft.write_all(content.as_bytes())?;
        draft.as_file().sync_all()?;
        draft.persist(file)?;
        fs::File::open(&folder)?.sync_all()
    };
    written().with_context(|| format!("cannot write {}", file.display()))
}
