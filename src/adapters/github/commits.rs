//! Commits made through the API. GitHub signs those that name no author, which it does not for a push.

use anyhow::{Result, bail, ensure};
use axum::http::Method;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Repository,
    api::{Call, Refusal},
    repository::escape,
};
use crate::{
    adapters::git::{FileChange, Patch, Repo},
    base::Trouble,
};

/// Small texts travel inside the request for their tree, which spares a call for each.
const MAX_INLINE_BYTES: usize = 500_000;
const ENTRIES_A_CALL: usize = 100;
const SUBMODULE: &str = "160000";

pub struct NewCommit<'a> {
    pub repo: &'a Repo,
    pub patch: &'a Patch,
    pub parents: &'a [&'a str],
    pub message: &'a str,
}

#[derive(Deserialize)]
struct Object {
    sha: String,
}

impl Repository<'_> {
    pub async fn branch_head(&self, branch: &str) -> Result<Option<String>> {
        self.reference(&format!("heads/{branch}")).await
    }

    /// `name` is what follows `refs/`.
    pub(super) async fn reference(&self, name: &str) -> Result<Option<String>> {
        #[derive(Deserialize)]
        struct Reference {
            object: Object,
        }
        let reference: Option<Reference> = self.find(Call::get(&format!("/git/ref/{}", path_of(name)))).await?;
        Ok(reference.map(|reference| reference.object.sha))
    }

    /// Whether `sha` is this very commit, made by an earlier try.
    pub async fn is_commit(&self, sha: &str, commit: &NewCommit<'_>) -> Result<bool> {
        #[derive(Deserialize)]
        struct Commit {
            tree: Object,
            parents: Vec<Object>,
        }
        let Commit { tree, parents } = self.get(&format!("/git/commits/{sha}")).await?;
        let has_parents = parents.iter().map(|parent| &parent.sha[..]).eq(commit.parents.iter().copied());
        Ok(has_parents && tree.sha == commit.repo.tree_id(&commit.patch.commit).await?)
    }

    /// Fails unless GitHub arrives at exactly the patch's tree.
    pub async fn create_commit(&self, NewCommit { repo, patch, parents, message }: &NewCommit<'_>) -> Result<String> {
        let mut changes: Vec<_> = patch.changes.iter().collect();
        // Deletions first, since a file may give way to a folder of its name.
        changes.sort_by_key(|change| !change.is_deleted());
        let mut tree = repo.tree_id(&patch.base).await?;
        for changes in changes.chunks(ENTRIES_A_CALL) {
            let contents = repo.blobs(changes.iter().map(|change| change.object.clone()).collect()).await?;
            let mut entries = vec![];
            for (change, content) in changes.iter().zip(contents) {
                entries.push(self.entry(change, &content).await?);
            }
            tree = self.create("trees", json!({ "base_tree": tree, "tree": entries })).await?;
        }
        let differs = Trouble::lasting("GitHub built other files than those that were verified, so nothing was pushed");
        ensure!(tree == repo.tree_id(&patch.commit).await?, differs);
        self.create("commits", json!({ "message": message, "tree": tree, "parents": parents })).await
    }

    async fn entry(&self, change: &FileChange, content: &[u8]) -> Result<Value> {
        let mode = if change.is_deleted() { "100644" } else { &change.mode };
        let mut entry =
            json!({ "path": change.path, "mode": mode, "type": if mode == SUBMODULE { "commit" } else { "blob" } });
        let is_plain = |text: &&str| (1..=MAX_INLINE_BYTES).contains(&text.len()) && !text.contains('\0');
        match str::from_utf8(content).ok().filter(is_plain) {
            _ if change.is_deleted() => entry["sha"] = Value::Null,
            _ if mode == SUBMODULE || change.object == change.base_object => entry["sha"] = change.object[..].into(),
            Some(text) => entry["content"] = text.into(),
            None => {
                let blob = json!({ "content": BASE64_STANDARD.encode(content), "encoding": "base64" });
                entry["sha"] = self.create("blobs", blob).await?.into();
            }
        }
        Ok(entry)
    }

    pub(super) async fn create(&self, kind: &str, object: Value) -> Result<String> {
        Ok(self.write::<Object>(Method::POST, &format!("/git/{kind}"), &object).await?.sha)
    }

    /// False when the name is taken, which it also is by a branch below it.
    pub async fn create_branch(&self, branch: &str, commit: &str) -> Result<bool> {
        self.create_reference(&format!("heads/{branch}"), commit).await
    }

    pub(super) async fn create_reference(&self, name: &str, commit: &str) -> Result<bool> {
        let reference = json!({ "ref": format!("refs/{name}"), "sha": commit });
        went_through(self.write(Method::POST, "/git/refs", &reference).await, &["already exists", "update failed"])
    }

    /// Never forces. False when the branch has moved meanwhile.
    pub async fn advance_branch(&self, branch: &str, commit: &str) -> Result<bool> {
        self.advance_reference(&format!("heads/{branch}"), commit).await
    }

    pub(super) async fn advance_reference(&self, name: &str, commit: &str) -> Result<bool> {
        let update = json!({ "sha": commit, "force": false });
        went_through(self.write(Method::PATCH, &format!("/git/refs/{name}"), &update).await, &["not a fast forward"])
    }
}

pub(super) fn path_of(reference: &str) -> String {
    reference.split('/').map(escape).collect::<Vec<_>>().join("/")
}

fn went_through(result: Result<Value>, expected_reasons: &[&str]) -> Result<bool> {
    match Refusal::of(&result, &[403, 422]) {
        Some(refusal) if refusal.body.contains("workflow") || refusal.body.contains("not accessible") => {
            bail!(Trouble::lasting(
                "GitHub refused the branch, as it does when the workflows have changed since its base"
            ))
        }
        Some(refusal) if expected_reasons.iter().any(|reason| refusal.body.contains(reason)) => Ok(false),
        _ => result.map(|_| true),
    }
}
