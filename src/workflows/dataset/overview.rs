//! A dataset as `dataset show` tells it.

use anyhow::Result;
use askama::Template;
use jiff::Timestamp;
use serde::Serialize;

use super::{Category, Dataset, Difficulty, Entry, Location, Provenance, Split, State, Version};
use crate::base::text;

#[derive(Serialize, Template)]
#[template(path = "dataset/show.txt")]
pub struct Overview {
    name: String,
    version: String,
    versions: Vec<String>,
    repositories: Vec<Repository>,
    tasks: Vec<Summary>,
    candidates: Vec<Standing>,
    refused: Vec<Standing>,
    quarantined: Vec<Standing>,
    retired: Vec<Standing>,
}

#[derive(Serialize)]
struct Repository {
    name: String,
    location: Location,
}

#[derive(Serialize)]
struct Summary {
    id: String,
    hash: String,
    repository: String,
    base: String,
    split: Split,
    kin: Vec<String>,
    category: Category,
    difficulty: Difficulty,
    provenance: Provenance,
    created_at: Option<Timestamp>,
    allowed_paths: Vec<String>,
    targets: usize,
    gives_away: bool,
    unstated_names: Vec<String>,
}

#[derive(Serialize)]
struct Standing {
    id: String,
    reason: String,
    provenance: Provenance,
    since: Timestamp,
}

impl Summary {
    fn date(&self) -> String {
        self.created_at.map_or("-".into(), |date| date.to_string())
    }
}

impl Dataset {
    pub async fn overview(&self, version: Version) -> Result<Overview> {
        let mut tasks = vec![];
        for member in version.members {
            let task = self.task(&member).await?;
            tasks.push(Summary {
                id: member.id,
                hash: member.hash,
                repository: task.repository,
                base: task.base,
                split: member.split,
                kin: member.kin,
                category: task.category,
                difficulty: task.difficulty,
                provenance: task.provenance,
                created_at: task.created_at,
                allowed_paths: task.allowed_paths,
                targets: task.fail_to_pass.len(),
                gives_away: task.gives_away,
                unstated_names: task.unstated_names,
            });
        }
        let entries = self.entries().await?;
        let standing = |Entry { id, reason, provenance, since, .. }| Standing { id, reason, provenance, since };
        let [candidates, refused, quarantined, retired] =
            [State::Waiting, State::Refused, State::Quarantined, State::Retired]
                .map(|state| entries.iter().filter(|entry| entry.state == state).cloned().map(standing).collect());
        let repositories = self.repositories().await?.into_iter().map(|(name, location)| Repository { name, location });
        Ok(Overview {
            name: self.name.clone(),
            version: version.name,
            versions: self.versions().await?,
            repositories: repositories.collect(),
            tasks,
            candidates,
            refused,
            quarantined,
            retired,
        })
    }
}
