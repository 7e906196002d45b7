//! Sandboxes that are containers on a Docker or Podman engine, which may be on another machine.
//!
//! An image with the kit added is a base, and a snapshot is a commit on top of that, so a copy costs no more than
//! a container does. All of them live in the engine, where every worker that shares it finds them.

mod engine;
mod sweep;

use std::{fs, os::unix::fs::MetadataExt, path::PathBuf, sync::Arc};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use tokio::sync::{Mutex, OnceCell};

use self::engine::Engine;
use super::{
    Backend, Command, HOME, Image, Sandbox, Snapshot, WORKSPACE,
    container::{self, BAD_RUNNER, Container, Errand, Line, Running, SweepTimer, kit},
};
use crate::base::{Trouble, config::SandboxSettings, digest, random_id};

/// On every container of ours, and so on every image that is made of one.
const LABEL: &str = "agent-fix.sandbox";
const BASES: &str = "localhost/agent-fix-base";
const WARM: &str = "localhost/agent-fix-warm";
const PRIVATE: &str = "localhost/agent-fix-private";

#[derive(Clone)]
pub struct Docker {
    shared: Arc<Shared>,
    image: Image,
    /// Its name, once this is bound to an image. That is made of the image's digest, the runner's and the user.
    base: Option<String>,
}

struct Shared {
    settings: SandboxSettings,
    program: PathBuf,
    engine: OnceCell<Engine>,
    making_a_base: Mutex<()>,
    sweeps: SweepTimer,
}

impl Docker {
    pub fn new(settings: &SandboxSettings, program: PathBuf) -> Self {
        let image = Image { name: settings.images.other.clone(), checkouts: vec![] };
        let (settings, engine) = (settings.clone(), OnceCell::new());
        let shared =
            Shared { settings, program, engine, making_a_base: Mutex::default(), sweeps: SweepTimer::default() };
        Self { shared: Arc::new(shared), image, base: None }
    }

    async fn engine(&self) -> Result<&Engine> {
        let Shared { settings, engine, sweeps, .. } = &*self.shared;
        let engine = engine.get_or_try_init(|| Engine::connect(settings)).await?;
        if sweeps.is_due() {
            sweep::run(engine, settings.cache_bytes()).await;
        }
        Ok(engine)
    }

    /// Finds or makes the base of an image as it is now.
    async fn base_of(&self, image: &str) -> Result<String> {
        container::check_name(image)?;
        let (Shared { settings, program, making_a_base, .. }, engine) = (&*self.shared, self.engine().await?);
        let found = engine.find_or_pull(image).await?;
        ensure!(
            !found.is_ours,
            Trouble::lasting(format!(
                "`{image}` is a sandbox's own image, and may hold a repository; name another `image`"
            ))
        );
        let runner_image = self.runner_image(engine).await?;
        let runner = match &runner_image {
            Some(id) => id.clone(),
            None => {
                fs::metadata(program).map(|file| format!("{} {} {}", file.len(), file.mtime(), file.mtime_nsec()))?
            }
        };
        let user = settings.user_id.get();
        let name = format!("{BASES}:{}", digest([&found.id, &runner, &user.to_string()]));

        if engine.find(&name).await?.is_some() {
            return Ok(name);
        }
        let _alone = making_a_base.lock().await;
        if engine.find(&name).await?.is_none() {
            tracing::info!("adding the runner to {image}");
            let kit = match runner_image {
                Some(id) => engine.output_of(&id, Errand::Pack { user }).await.context(Trouble::lasting(BAD_RUNNER))?,
                None => {
                    let (program, mut kit) = (program.clone(), vec![]);
                    tokio::task::spawn_blocking(move || kit::pack(&program, user, &mut kit).map(|()| kit)).await??
                }
            };
            // Folders would merge with what the image has there. Links go first, since they replace it.
            engine.derive(&found.id, [kit::links(&[WORKSPACE, HOME], "/nowhere")?, kit], &name).await?;
        }
        Ok(name)
    }

    /// The id of the image that supplies the runner. Nothing where this binary can be the runner itself.
    async fn runner_image(&self, engine: &Engine) -> Result<Option<String>> {
        if let Some(name) = &self.shared.settings.runner_image {
            return Ok(Some(engine.find_or_pull(name).await.context(Trouble::passing(BAD_RUNNER))?.id));
        }
        if cfg!(target_os = "linux") && engine.has_our_processor().await? {
            return Ok(None);
        }
        // Never pulled: the name is anyone's on a public registry.
        let built = concat!("agent-fix:", env!("CARGO_PKG_VERSION"));
        let cure = format!(
            "this binary cannot run in the engine's containers; set `runner_image` to agent-fix's image, or build that \
            with `docker build --file deploy/Dockerfile --tag {built} .`"
        );
        Ok(Some(engine.find(built).await?.context(Trouble::lasting(cure))?.id))
    }
}

#[async_trait]
impl Backend for Docker {
    fn identity(&self) -> String {
        let settings = &self.shared.settings;
        let image = match &self.base {
            Some(base) => format!("{base} {:?}", self.image.checkouts),
            None => format!("{:?}", settings.images),
        };
        format!("docker {image} {:?} {:?}", settings.docker.runtime, container::variables(settings))
    }

    async fn on_image(&self, image: &Image) -> Result<Option<Arc<dyn Backend>>> {
        let base = Some(self.base_of(&image.name).await?);
        Ok(Some(Arc::new(Self { shared: self.shared.clone(), image: image.clone(), base })))
    }

    async fn start(&self, from: Option<&Snapshot>) -> Result<Box<dyn Sandbox>> {
        let source = match (from, &self.base) {
            (Some(snapshot), _) => snapshot.location.clone(),
            (None, Some(base)) => base.clone(),
            (None, None) => self.base_of(&self.image.name).await?,
        };
        let engine = self.engine().await?.clone();
        let (id, line) = engine.launch(&source, &self.image.name).await?;
        let container = Started { engine, id, image: self.image.name.clone() };
        Running::begin(line, container, &self.image, &self.shared.settings, from.is_none()).await
    }

    async fn snapshots(&self) -> Result<Vec<String>> {
        let images = self.engine().await?.own_images().await?;
        let tags = images.iter().flat_map(|image| &image.repo_tags);
        Ok(tags.filter_map(|tag| Some(tag.strip_prefix(WARM)?.strip_prefix(':')?.into())).collect())
    }

    fn describe_limits(&self) -> Result<Vec<String>> {
        let limits =
            container::describe_limits(&self.shared.settings.limits, "hard, by the engine", "the total is watched");
        let discarded = self.shared.engine.get().and_then(|engine| engine.discarded.get()).into_iter().flatten();
        Ok(limits.into_iter().chain(discarded.map(|warning| format!("but the engine says: {warning}"))).collect())
    }

    async fn find_snapshot(&self, name: &str) -> Result<Option<Snapshot>> {
        let engine = self.engine().await?;
        match engine.find(&format!("{WARM}:{name}")).await? {
            Some(found) => hold(engine, found.id, &self.image.name, None).await.map(Some),
            None => Ok(None),
        }
    }
}

struct Started {
    engine: Engine,
    id: String,
    image: String,
}

#[async_trait]
impl Container for Started {
    async fn snapshot(&self, line: &mut Line, checkout: Option<&str>, name: Option<&str>) -> Result<Snapshot> {
        // A commit takes every file, and no other sandbox keeps these. What belongs to the image cannot be removed.
        let clear = Command::script(
            "set +e; for tmp; do chmod -R u+rwX $tmp; rm -rf $tmp/* $tmp/.[!.]*; done",
            &["/tmp", "/var/tmp"],
        );
        line.connection.run(&clear, &mut tokio::io::empty()).await?;
        if let Some(checkout) = checkout {
            self.engine.upload(&self.id, kit::links(&[checkout], WORKSPACE)?).await?;
        }
        let tag = name.map_or_else(|| format!("{PRIVATE}:{}", random_id()), |name| format!("{WARM}:{name}"));
        let id = self.engine.commit(&self.id, &tag).await?;
        hold(&self.engine, id, &self.image, name.is_none().then_some(tag)).await
    }
}

/// An engine removes no image that a container uses, and ours end with their worker. So an idle one is a lock that
/// every worker respects, and that a crash releases.
async fn hold(engine: &Engine, id: String, image: &str, private_tag: Option<String>) -> Result<Snapshot> {
    let (container, line) = engine.launch(&id, image).await?;
    let hold = Hold { engine: engine.clone(), container, private_tag, _line: line };
    Ok(Snapshot { location: id.clone(), id, _hold: Box::new(hold) })
}

struct Hold {
    engine: Engine,
    container: String,
    private_tag: Option<String>,
    _line: Line,
}

impl Drop for Hold {
    /// What this misses is swept.
    fn drop(&mut self) {
        if let (Some(tag), Ok(runtime)) = (self.private_tag.take(), tokio::runtime::Handle::try_current()) {
            let (engine, container) = (self.engine.clone(), self.container.clone());
            runtime.spawn(async move {
                engine.await_removal(&container).await;
                engine.remove_image(&tag).await;
            });
        }
    }
}
