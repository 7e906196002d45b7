//! Fetching from GitHub.

use std::{fs, path::Path, time::Duration};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use secrecy::{ExposeSecret, SecretString};
use tokio::process::Command;

use super::{Repo, git, run};
use crate::base::Trouble;

const TRANSFER_TIMEOUT: Duration = Duration::from_secs(30 * 60);

pub struct Remote {
    pub url: String,
    pub token: SecretString,
}

impl Remote {
    /// Updates the bare repository at `mirror`, which is only a cache, and opens the tip of `branch`.
    /// The commits in `also` are brought along.
    pub async fn fetch(&self, mirror: &Path, branch: &str, also: &[&str]) -> Result<(Repo, String)> {
        fs::create_dir_all(mirror)?;
        let lock = fs::File::open(mirror)?;
        let _lock = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??;
        // We hold the folder's lock, so git's own lock files can only be what a crash left.
        for stale in ["config.lock", "HEAD.lock", "refs/tip.lock", "packed-refs.lock"] {
            fs::remove_file(mirror.join(stale)).ok();
        }
        run(git(mirror).args(["init", "--quiet", "--bare", "--template="]), b"").await?;
        let fetch = ["fetch", "--quiet", "--no-tags", "--", &self.url, &format!("+refs/heads/{branch}:refs/tip")];
        self.transfer(git(mirror).args(fetch).args(also))
            .await
            .context(Trouble::passing("the repository could not be fetched; check that the App may read it"))?;
        Repo::borrow(mirror, "refs/tip").await
    }

    async fn transfer(&self, command: &mut Command) -> Result<()> {
        // In the environment, where other users cannot list it, and never on disk.
        let credentials = BASE64_STANDARD.encode(format!("x-access-token:{}", self.token.expose_secret()));
        command.env("GIT_CONFIG_COUNT", "1").env("GIT_CONFIG_KEY_0", format!("http.{}.extraHeader", self.url));
        command.env("GIT_CONFIG_VALUE_0", format!("Authorization: Basic {credentials}"));
        command.envs([("GIT_HTTP_LOW_SPEED_LIMIT", "1"), ("GIT_HTTP_LOW_SPEED_TIME", "120")]);
        tokio::time::timeout(TRANSFER_TIMEOUT, run(command, b"")).await??;
        Ok(())
    }
}

impl Repo {
    pub async fn is_ancestor(&self, commit: &str, of: &str) -> Result<bool> {
        Ok(run(self.git().args(["rev-list", "-1", commit, &format!("^{of}")]), b"").await?.is_empty())
    }
}
