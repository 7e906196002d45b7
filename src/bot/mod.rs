//! The life of a labeled issue. `fix` decides, `effects` acts, and `worker` makes sure that each job runs.

mod ci;
mod effects;
mod fix;
mod job;
mod markdown;
mod texts;
mod worker;

pub use fix::{Fix, Stage};
pub use job::job_for;

use anyhow::Result;

use crate::{attempt::Pipeline, config::Settings, github::App, store::Store};

pub struct Bot {
    app: App,
    store: Store,
    pipeline: Pipeline,
}

impl Bot {
    /// Refuses to start on settings that could never work, or where nothing can be isolated.
    pub async fn new(settings: Settings, store: Store) -> Result<Self> {
        let app = App::new(&settings)?;
        for file in [&settings.agent, &settings.judge].into_iter().flatten() {
            crate::config::AgentFile::load(file)?;
        }
        if let Err(error) = settings.load_agent().and_then(|agent| crate::model::Model::new(&agent.model, &settings)) {
            tracing::warn!("{error:#}");
        }
        let pipeline = Pipeline::new(settings)?;
        pipeline.host.backend.start(None).await?;
        Ok(Self { app, store, pipeline })
    }

    fn settings(&self) -> &Settings {
        &self.pipeline.settings
    }
}
