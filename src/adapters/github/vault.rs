//! A place in the repository itself for what must outlast a workflow's run: `refs/agent-fix/NUMBER`. That is neither
//! a branch nor a tag, so it starts no CI and no clone brings it along. Whoever can read the repository can fetch it,
//! and any workflow that may push can replace it, so its content is encrypted and authenticated.

use anyhow::{Context, Result, ensure};
use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::json;
use sha2::Sha256;

use super::Repository;
use crate::base::{config::Settings, text};

const FILE: &str = "sealed";

pub struct Vault<'a> {
    github: Repository<'a>,
    settings: &'a Settings,
    key: RandomizedNonceKey,
}

#[derive(Clone, Default)]
pub struct Slot {
    number: i64,
    /// What it pointed at when it was read.
    commit: Option<String>,
    /// Absent too when it was sealed with another key, or for another place.
    pub content: Option<Vec<u8>>,
}

impl<'a> Vault<'a> {
    /// Its key follows from the App's, however the lines of that are broken.
    pub fn new(github: Repository<'a>, settings: &'a Settings) -> Result<Self> {
        let pem = text::read(settings.private_key_file.as_ref().context("the App has no key")?, "private key")?;
        let secret = Hmac::<Sha256>::new_from_slice(pem.split_whitespace().collect::<String>().as_bytes())?;
        let key =
            RandomizedNonceKey::new(&AES_256_GCM, &secret.chain_update("agent-fix vault").finalize().into_bytes())?;
        Ok(Self { github, settings, key })
    }

    pub async fn read(&self, number: i64) -> Result<Slot> {
        let Some(commit) = self.github.reference(&name(number)).await? else {
            return Ok(Slot { number, ..Slot::default() });
        };
        let (repo, ..) = self.github.fetch(self.settings, &[&commit]).await?;
        let content = self.open(number, repo.read(&commit, FILE).await?.unwrap_or_default());
        if content.is_none() {
            tracing::warn!("refs/{} was not sealed there with this App key, so it is passed over", name(number));
        }
        Ok(Slot { number, commit: Some(commit), content })
    }

    /// Fails when it has been written since it was read.
    pub async fn write(&self, slot: &mut Slot, content: Vec<u8>) -> Result<()> {
        let (github, name) = (&self.github, name(slot.number));
        let mut sealed = lz4_flex::block::compress_prepend_size(&content);
        let nonce = self.key.seal_in_place_append_tag(self.place(slot.number), &mut sealed)?;
        let blob =
            json!({ "content": BASE64_STANDARD.encode([&nonce.as_ref()[..], &sealed].concat()), "encoding": "base64" });
        let entry =
            json!({ "path": FILE, "mode": "100644", "type": "blob", "sha": github.create("blobs", blob).await? });
        let tree = github.create("trees", json!({ "tree": [entry] })).await?;
        let commit = json!({ "message": "Keep the state of a Fix", "tree": tree, "parents": slot.commit.as_slice() });
        let commit = github.create("commits", commit).await?;
        let is_written = match slot.commit {
            Some(_) => github.advance_reference(&name, &commit).await?,
            None => github.create_reference(&name, &commit).await?,
        };
        ensure!(is_written, "another run has taken over this issue, so this one stops");
        (slot.commit, slot.content) = (Some(commit), Some(content));
        Ok(())
    }

    fn open(&self, number: i64, mut sealed: Vec<u8>) -> Option<Vec<u8>> {
        let (nonce, rest) = sealed.split_first_chunk_mut::<NONCE_LEN>()?;
        let packed = self.key.open_in_place(Nonce::from(&*nonce), self.place(number), rest).ok()?;
        lz4_flex::block::decompress_size_prepended(packed).ok()
    }

    fn place(&self, number: i64) -> Aad<String> {
        Aad::from(format!("{} {number}", self.github.id.id))
    }
}

fn name(number: i64) -> String {
    format!("agent-fix/{number}")
}
