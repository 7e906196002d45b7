//! Sandboxes that are pods. They need no volume, registry or shared disk: a snapshot is an archive in the worker's
//! data folder, which is unpacked into each pod that starts from it.

mod cluster;
mod manifests;
mod proof;
mod status;

use std::{
    collections::HashMap,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use kube::api::AttachedProcess;
use tokio::{
    fs::{self, File},
    sync::{Mutex, OnceCell},
};

use self::cluster::{Cluster, Started};
use super::{
    Backend, Command, HOME, Image, Limit, Sandbox, Snapshot, WORKSPACE, bytes,
    container::{self, BAD_RUNNER, Container, Errand, Line, Running, SweepTimer},
    layers::Layers,
    wire::Request,
};
use crate::base::{
    Trouble,
    config::{SandboxSettings, Settings},
};

/// A policy can be removed, and a tag moved, while a worker runs.
const PROOF_LIFE: Duration = Duration::from_secs(3600);
const DIGEST_LIFE: Duration = Duration::from_secs(600);
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// The files of a snapshot.
const ARCHIVE: &str = "files.tar";
const CHECKOUT: &str = "checkout";

pub struct Kubernetes {
    shared: Arc<Shared>,
    image: Image,
    /// As the nodes report it, once this is bound to an image.
    image_id: Option<String>,
}

struct Shared {
    settings: SandboxSettings,
    layers: Layers,
    cluster: OnceCell<Cluster>,
    proved: Mutex<Option<Instant>>,
    image_ids: Mutex<HashMap<String, (String, Instant)>>,
    sweeps: SweepTimer,
}

impl Kubernetes {
    pub fn new(settings: &Settings) -> Result<Self> {
        let own = settings.sandbox_settings.clone();
        let cure = "Kubernetes sandboxes need `runner_image` under [sandboxes]; set it to agent-fix's own image";
        ensure!(own.runner_image.is_some(), Trouble::lasting(cure));
        let image = Image { name: own.images.other.clone(), checkouts: vec![] };
        let shared = Shared {
            settings: own,
            layers: Layers::open(settings, None)?,
            cluster: OnceCell::new(),
            proved: Mutex::default(),
            image_ids: Mutex::default(),
            sweeps: SweepTimer::default(),
        };
        Ok(Self { shared: Arc::new(shared), image, image_id: None })
    }
}

impl Shared {
    /// The only way to a sandbox's pod, so none starts without a proof.
    async fn start(&self, image: &str, shown: &str, checkout: Option<&str>) -> Result<Started> {
        container::check_name(image)?;
        let cluster = self.cluster.get_or_try_init(|| Cluster::connect(&self.settings.kubernetes)).await?;
        if self.sweeps.is_due() {
            cluster.sweep().await;
        }
        let mut proved = self.proved.lock().await;
        if proved.is_none_or(|then| then.elapsed() > PROOF_LIFE) {
            tracing::info!("proving that sandboxes have no network");
            Box::pin(proof::prove(cluster, &self.settings)).await?;
            *proved = Some(Instant::now());
        }
        drop(proved);
        cluster.start(&manifests::sandbox(&self.settings, image, checkout)?, shown).await
    }

    /// Only a node can tell, and only by running the image.
    async fn image_id(&self, image: &str) -> Result<String> {
        let mut known = self.image_ids.lock().await;
        known.retain(|_, (_, then)| then.elapsed() < DIGEST_LIFE);
        if let Some((id, _)) = known.get(image) {
            return Ok(id.clone());
        }
        drop(known);
        let id = self.start(image, image, None).await?.image_id;
        self.image_ids.lock().await.insert(image.into(), (id.clone(), Instant::now()));
        Ok(id)
    }
}

#[async_trait]
impl Backend for Kubernetes {
    fn identity(&self) -> String {
        let settings = &self.shared.settings;
        let image = match &self.image_id {
            Some(id) => format!("{id} {:?}", self.image.checkouts),
            None => format!("{:?}", settings.images),
        };
        format!("kubernetes {image} {:?} {:?}", settings.kubernetes.runtime_class, container::variables(settings))
    }

    async fn on_image(&self, image: &Image) -> Result<Option<Arc<dyn Backend>>> {
        let image_id = Some(self.shared.image_id(&image.name).await?);
        Ok(Some(Arc::new(Self { shared: self.shared.clone(), image: image.clone(), image_id })))
    }

    async fn start(&self, from: Option<&Snapshot>) -> Result<Box<dyn Sandbox>> {
        let (name, files) = (&self.image.name, from.map(|snapshot| Path::new(&snapshot.location)));
        let checkout = match files {
            Some(files) => Some(fs::read_to_string(files.join(CHECKOUT)).await?).filter(|path| !path.is_empty()),
            None => None,
        };
        let pinned = self.image_id.as_ref().and_then(|id| status::pinned(name, id));
        let pod = self.shared.start(pinned.as_ref().unwrap_or(name), name, checkout.as_deref()).await?;
        if pinned.is_none() && self.image_id.as_ref().is_some_and(|id| *id != pod.image_id) {
            self.shared.image_ids.lock().await.remove(name);
            let cause = format!("`{name}` is not the same image in every pod; load the same one onto every node");
            return Err(Trouble::passing(cause).into());
        }

        let mut link = pod.exec(Errand::Link).await?;
        let (from, to) = link.stdout().zip(link.stdin()).context("the link has no streams")?;
        let mut line = match Line::open(from, to).await {
            Ok(line) => line,
            Err(error) => return Err(pod.failure(name).await.unwrap_or(error.context(Trouble::passing(BAD_RUNNER)))),
        };
        if let Some(files) = files {
            let unpack = Command::new(["tar", "-xpf", "-", "-C", "/"]).timeout(TRANSFER_TIMEOUT);
            let unpacked = line.connection.run(&unpack, &mut File::open(files.join(ARCHIVE)).await?).await?;
            unpacked.or_fail().context("cannot unpack a warm environment")?;
            line.connection.tell(&Request::ForgetWrites).await?;
        }
        let container = InPod { pod, shared: self.shared.clone(), _link: Mutex::new(link) };
        Running::begin(line, container, &self.image, &self.shared.settings, files.is_none()).await
    }

    async fn snapshots(&self) -> Result<Vec<String>> {
        Ok(self.shared.layers.names()?)
    }

    fn describe_limits(&self) -> Result<Vec<String>> {
        let on_processes = "watched; the kubelet's `podPidsLimit` makes a hard one";
        let on_disk = "the total is watched, and the kubelet ends a pod that holds twice that and 1 GiB";
        Ok(container::describe_limits(&self.shared.settings.limits, on_processes, on_disk))
    }

    async fn find_snapshot(&self, name: &str) -> Result<Option<Snapshot>> {
        self.shared.layers.find(name)
    }
}

struct InPod {
    pod: Started,
    shared: Arc<Shared>,
    _link: Mutex<AttachedProcess>,
}

#[async_trait]
impl Container for InPod {
    async fn fatal_limit(&self) -> Option<Limit> {
        self.pod.fatal_limit().await
    }

    async fn snapshot(&self, line: &mut Line, checkout: Option<&str>, name: Option<&str>) -> Result<Snapshot> {
        let (layers, name) = (self.shared.layers.clone(), name.map(String::from));
        let scratch = layers.scratch(&[], ())?;
        let files = scratch.path().join("files");
        fs::write(files.join(CHECKOUT), checkout.unwrap_or_default()).await?;

        let pack = Command::new(["tar", "-cf", "-", "-C", "/", &WORKSPACE[1..], &HOME[1..]]).timeout(TRANSFER_TIMEOUT);
        let (mut archive, most) =
            (File::create(files.join(ARCHIVE)).await?, self.shared.settings.limits.disk_megabytes);
        let too_large = format!("the set-up's files are more than {most} MiB; raise the server's `disk_megabytes`");
        let packed = line.connection.download(&pack, &mut archive, bytes(most)).await?;
        packed.context(Trouble::lasting(too_large))?.or_fail().context("cannot pack a warm environment")?;
        tokio::task::spawn_blocking(move || layers.keep(scratch, name.as_deref())).await?
    }
}
