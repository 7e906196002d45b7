//! All that was said on a pull request.

use anyhow::Result;
use serde::Deserialize;

use super::{Post, Repository, api::Call};

#[derive(Deserialize)]
pub struct Said {
    #[serde(flatten)]
    pub post: Post,
    /// These two are there for a comment on a line.
    pub path: Option<String>,
    pub diff_hunk: Option<String>,
}

impl Repository<'_> {
    /// Its reviews, then the comments on its lines, resolved or not, and then the rest.
    pub async fn said_on(&self, pull: i64) -> Result<Vec<Said>> {
        let mut said = vec![];
        for path in
            [format!("/pulls/{pull}/reviews"), format!("/pulls/{pull}/comments"), format!("/issues/{pull}/comments")]
        {
            said.extend(self.list::<Said>(Call::get(&path), None).await?);
        }
        Ok(said)
    }
}
