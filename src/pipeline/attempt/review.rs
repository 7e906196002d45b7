//! The judge, as the pipeline, the bot and experiments all set it up.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Pipeline;
use crate::{
    adapters::{
        model::Model,
        store::{Cap, Store},
    },
    base::{
        config::{ModelConfig, RubricItem, Settings},
        digest,
    },
    pipeline::{
        agent::AgentVersion,
        judge::{Case, Judge, Review, ReviewStatus, Rubric},
    },
};

/// A review that was made for choosing, which leaves the agent's explanation unchecked.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scored {
    /// A digest of the judge and of the issue as it read it.
    pub terms: String,
    #[serde(flatten)]
    pub review: Review,
}

pub struct Reviewer<'a> {
    /// A digest of the model, the rubric and the number of samples.
    pub id: String,
    config: ModelConfig,
    rubric: Rubric,
    settings: &'a Settings,
}

impl Pipeline {
    /// The settings' judge or agent, so that every version is scored alike. Failing those, the version's first model.
    pub fn reviewer(&self, version: &AgentVersion, additions: &[RubricItem]) -> Result<Reviewer<'_>> {
        let settings = &self.settings;
        let model = match settings.load_judge() {
            Err(_) if settings.judge.is_none() && settings.agent.is_none() => version.model.clone(),
            judge => judge?.model,
        };
        let (config, rubric) = (model.for_one_try(), Rubric::extended_by(additions)?);
        let id = digest([serde_json::to_string(&config)?, rubric.version(), settings.judge_samples.to_string()]);
        Ok(Reviewer { id, config, rubric, settings })
    }
}

/// What the judge holds a patch against: the issue, and all that people have asked for since.
pub fn demands(issue: &str, requests: &[String]) -> String {
    Vec::from_iter([issue].into_iter().chain(requests.iter().map(String::as_str))).join("\n\n")
}

impl Reviewer<'_> {
    pub fn model(&self) -> Result<Model> {
        Model::new(&self.config, self.settings)
    }

    pub(super) fn terms(&self, issue: &str) -> String {
        digest([&self.id, issue])
    }

    /// `known` is of the same patch. Its scores stand if they were given on the same terms.
    pub async fn review(&self, store: &Store, caps: &[Cap], case: &Case<'_>, known: Option<&Scored>) -> Result<Review> {
        let (model, samples) = (&self.model()?, self.settings.judge_samples.get());
        let judge = Judge { model, store, caps, rubric: &self.rubric, samples };
        let terms = self.terms(case.issue);
        match known.filter(|known| known.terms == terms && known.review.status != ReviewStatus::Unscored) {
            Some(known) => judge.complete(known.review.clone(), case).await,
            None => judge.review(case).await,
        }
    }
}
