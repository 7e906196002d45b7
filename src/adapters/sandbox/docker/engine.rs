//! The calls that we make of Docker's API, which Podman serves too.

use std::{
    cmp::Reverse,
    collections::HashMap,
    io,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use bollard::{
    container::{AttachContainerResults, LogOutput},
    errors::Error,
    models::{
        ContainerConfig, ContainerCreateBody, ContainerSummary, HealthConfig, HostConfig, HostConfigLogConfig,
        ImageSummary,
    },
    query_parameters::{
        AttachContainerOptions, CommitContainerOptions, CreateContainerOptions, CreateImageOptions,
        InspectImageOptions, ListContainersOptions, ListImagesOptions, RemoveContainerOptions, RemoveImageOptions,
        UploadToContainerOptions, WaitContainerOptions,
    },
};
use futures_util::{StreamExt, TryStreamExt, future};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite},
    time::timeout,
};
use tokio_util::io::StreamReader;

use super::LABEL;
use crate::{
    adapters::sandbox::{
        PROCESS_HEADROOM, bytes,
        container::{self, Errand, Line},
        wire::GRACE,
    },
    base::{Trouble, config::SandboxSettings, random_id, text},
};

/// For a call that moves a whole image or layer.
const LONG_CALL: Duration = Duration::from_secs(30 * 60);
const CPU_PERIOD: i64 = 100_000;

const UNREACHABLE: &str = "the server cannot reach a container engine; start Docker or Podman's API service, let \
    agent-fix's user open its socket, and name that in DOCKER_HOST or in `host` under [sandboxes.docker]";
const CANNOT_START: &str = "the engine cannot start a sandbox; check that `runtime` under [sandboxes.docker] names \
    one that it has, that the image suits its processor, that its disk is not full, and, if it is rootless, that \
    its user has been delegated the `cpu` controller";

#[derive(Clone)]
pub struct Engine {
    api: bollard::Docker,
    settings: Arc<SandboxSettings>,
    /// The limits that it cannot enforce, in its own words. It creates a container without them, and only warns.
    pub discarded: Arc<OnceLock<Vec<String>>>,
}

pub struct Found {
    /// The digest of the image's configuration, which names each of its layers.
    pub id: String,
    pub is_ours: bool,
}

/// The start of what a container has written to its standard error.
type Complaint = Arc<Mutex<Vec<u8>>>;

impl Engine {
    pub async fn connect(settings: &SandboxSettings) -> Result<Self> {
        let connected = async {
            let api = match &settings.docker.host {
                Some(path) if path.starts_with('/') => bollard::Docker::connect_with_host(&format!("unix://{path}")),
                Some(address) => bollard::Docker::connect_with_host(address),
                None => bollard::Docker::connect_with_defaults(),
            };
            anyhow::Ok(api?.negotiate_version().await?)
        };
        let connected = timeout(2 * GRACE, connected).await.unwrap_or_else(|late| Err(late.into()));
        let api = connected.context(Trouble::passing(UNREACHABLE))?;
        Ok(Self { api, settings: Arc::new(settings.clone()), discarded: Arc::default() })
    }

    pub async fn has_our_processor(&self) -> Result<bool> {
        let processor = self.api.version().await.context(Trouble::passing(UNREACHABLE))?.arch.unwrap_or_default();
        Ok(processor.replace("amd64", "x86_64").replace("arm64", "aarch64") == std::env::consts::ARCH)
    }

    /// Engines differ in the status with which they refuse a name.
    pub async fn find(&self, image: &str) -> Result<Option<Found>> {
        let found = match self.api.inspect_image(image, None::<InspectImageOptions>).await {
            Err(Error::DockerResponseServerError { .. }) => return Ok(None),
            found => found.context(Trouble::passing(UNREACHABLE))?,
        };
        let is_ours = found.config.and_then(|config| config.labels).is_some_and(|labels| labels.contains_key(LABEL));
        Ok(Some(Found { id: found.id.context("the engine gave an image no id")?, is_ours }))
    }

    pub async fn find_or_pull(&self, image: &str) -> Result<Found> {
        if let Some(found) = self.find(image).await? {
            return Ok(found);
        }
        tracing::info!("pulling {image}");
        // Without a tag, the engine would pull them all.
        let tag = (container::repository(image) == image).then(|| "latest".into());
        let options = CreateImageOptions { from_image: Some(image.into()), tag, ..Default::default() };
        let pulled = async {
            timeout(LONG_CALL, self.patient().create_image(Some(options), None, None).try_for_each(|_| future::ok(())))
                .await??;
            self.find(image).await?.context("the engine pulled nothing")
        };
        pulled.await.context(container::unpulled(image))
    }

    /// Starts a runner. `shown` is the name by which people know the image.
    pub async fn launch(&self, image: &str, shown: &str) -> Result<(String, Line)> {
        let complaint = Complaint::default();
        let launched = async {
            let (id, from, to) = self.run(image, Errand::Serve(self.settings.limits).in_kit(), &complaint).await?;
            anyhow::Ok((id, Line::open(from, to).await?))
        };
        launched.await.map_err(|error| {
            let error = with_complaint(error, &complaint);
            let trouble = container::lack_of_shell(shown, &format!("{error:#}"));
            error.context(trouble.unwrap_or_else(|| Trouble::passing(CANNOT_START)))
        })
    }

    /// What the agent-fix of an image writes on an errand.
    pub async fn output_of(&self, image: &str, errand: Errand) -> Result<Vec<u8>> {
        let (complaint, mut output) = (Complaint::default(), vec![]);
        let (_, mut from, _to) = self.run(image, errand.in_runner_image(), &complaint).await?;
        timeout(LONG_CALL, from.read_to_end(&mut output)).await??;
        // The container is gone before its status could be read, but a whole archive ends in two empty blocks.
        ensure!(output.ends_with(&[0; 1024]), with_complaint(anyhow!("it wrote no whole archive"), &complaint));
        Ok(output)
    }

    async fn run(
        &self,
        image: &str,
        command: Vec<String>,
        complaint: &Complaint,
    ) -> Result<(String, impl AsyncRead + Send + Unpin + use<>, impl AsyncWrite + Send + Unpin + use<>)> {
        let id = self.create(image, command).await?;
        // Podman would take some bytes of the stream for a wish to detach.
        let options = AttachContainerOptions {
            stream: true,
            stdin: true,
            stdout: true,
            stderr: true,
            logs: false,
            detach_keys: Some(String::new()),
        };
        let started = async {
            let attached = self.api.attach_container(&id, Some(options)).await?;
            self.api.start_container(&id, None).await.map(|_| attached)
        };
        let started = started.await;
        if started.is_err() {
            self.remove_container(&id).await;
        }
        let (AttachContainerResults { output, input }, complaint) = (started?, complaint.clone());
        let output = output.map_err(io::Error::other).try_filter_map(move |piece| {
            future::ok(match piece {
                LogOutput::StdErr { message } => {
                    let mut complaint = complaint.lock().expect("no holder panics");
                    let room = 2000 - complaint.len();
                    complaint.extend(message.iter().take(room));
                    None
                }
                piece => Some(piece.into_bytes()),
            })
        });
        Ok((id, StreamReader::new(output), input))
    }

    async fn create(&self, image: &str, command: Vec<String>) -> Result<String> {
        let options = CreateContainerOptions { name: Some(format!("agent-fix-{}", random_id())), ..Default::default() };
        let created = self.api.create_container(Some(options), specification(image, command, &self.settings)).await?;
        self.discarded.get_or_init(|| {
            let discarded = created.warnings.into_iter().filter(|warning| warning.contains("discarded"));
            discarded.inspect(|warning| tracing::warn!("the engine leaves out a sandbox's limit: {warning}")).collect()
        });
        Ok(created.id)
    }

    /// Makes the image `tag`, of `image` with these archives unpacked at its root.
    pub async fn derive(&self, image: &str, archives: [Vec<u8>; 2], tag: &str) -> Result<()> {
        let id = self.create(image, vec!["never started".into()]).await.context(Trouble::passing(CANNOT_START))?;
        let derived = async {
            for archive in archives {
                self.upload(&id, archive).await?;
            }
            self.commit(&id, tag).await
        };
        let derived = derived.await;
        self.remove_container(&id).await;
        derived.map(drop).context(Trouble::passing(CANNOT_START))
    }

    pub async fn upload(&self, container: &str, archive: Vec<u8>) -> Result<()> {
        // Podman would give every file to the container's user.
        let options =
            UploadToContainerOptions { path: "/".into(), copy_uidgid: Some("false".into()), ..Default::default() };
        Ok(self.patient().upload_to_container(container, Some(options), bollard::body_full(archive.into())).await?)
    }

    /// Returns the new image's id.
    pub async fn commit(&self, container: &str, tag: &str) -> Result<String> {
        let (repo, tag) = tag.rsplit_once(':').map(|(repo, tag)| (repo.into(), tag.into())).unzip();
        // Only the runner is alive, and it must go on beating.
        let options =
            CommitContainerOptions { container: Some(container.into()), repo, tag, pause: false, ..Default::default() };
        let id = self.patient().commit_container(options, ContainerConfig::default()).await?.id;
        // Podman spells an id in two ways.
        Ok(self.find(&id).await?.context("the engine lost a snapshot")?.id)
    }

    /// The newest first.
    pub async fn own_images(&self) -> Result<Vec<ImageSummary>> {
        let mut images =
            self.api.list_images(Some(ListImagesOptions { filters: ours(), ..Default::default() })).await?;
        images.sort_by_key(|image| Reverse(image.created));
        Ok(images)
    }

    pub async fn own_containers(&self) -> Result<Vec<ContainerSummary>> {
        Ok(self
            .api
            .list_containers(Some(ListContainersOptions { all: true, filters: ours(), ..Default::default() }))
            .await?)
    }

    pub async fn await_removal(&self, container: &str) {
        let options = WaitContainerOptions { condition: "removed".into() };
        timeout(GRACE, self.api.wait_container(container, Some(options)).next()).await.ok();
    }

    pub async fn remove_container(&self, id: &str) {
        self.api.remove_container(id, Some(RemoveContainerOptions { force: true, v: true, link: false })).await.ok();
    }

    /// The engine refuses while a container uses it.
    pub async fn remove_image(&self, image: &str) {
        self.api.remove_image(image, Some(RemoveImageOptions { noprune: true, ..Default::default() }), None).await.ok();
    }

    fn patient(&self) -> bollard::Docker {
        self.api.clone().with_timeout(LONG_CALL)
    }
}

fn ours() -> Option<HashMap<String, Vec<String>>> {
    Some([("label".into(), vec![LABEL.into()])].into())
}

fn with_complaint(error: anyhow::Error, complaint: &Complaint) -> anyhow::Error {
    match &complaint.lock().expect("no holder panics")[..] {
        [] => error,
        complaint => anyhow!(text::headline(&text::decode(complaint), 500)),
    }
}

fn specification(image: &str, command: Vec<String>, settings: &SandboxSettings) -> ContainerCreateBody {
    let (limits, user) = (&settings.limits, settings.user_id);
    let memory = Some(container::memory_cap(limits) as i64);
    let host_config = HostConfig {
        network_mode: Some("none".into()),
        extra_hosts: Some(vec!["sandbox:127.0.0.1".into()]),
        ipc_mode: Some("private".into()),
        cap_drop: Some(vec!["ALL".into()]),
        security_opt: Some(vec!["no-new-privileges".into()]),
        runtime: settings.docker.runtime.clone(),
        memory,
        memory_swap: memory,
        shm_size: Some(bytes(limits.memory_megabytes) as i64 * 2),
        pids_limit: Some(i64::from(limits.processes.get()) + PROCESS_HEADROOM as i64),
        // Unlike a count of CPUs, a quota may be more than the machine has.
        cpu_period: Some(CPU_PERIOD),
        cpu_quota: Some(CPU_PERIOD * i64::from(limits.cpus.get())),
        // The runner must be process 1, and its output is the repository's code.
        init: Some(false),
        log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
        auto_remove: Some(true),
        ..Default::default()
    };
    ContainerCreateBody {
        image: Some(image.into()),
        entrypoint: Some(command[..1].into()),
        cmd: Some(command[1..].into()),
        user: Some(format!("{user}:{user}")),
        hostname: Some("sandbox".into()),
        working_dir: Some("/".into()),
        labels: Some([(LABEL.into(), "true".into())].into()),
        healthcheck: Some(HealthConfig { test: Some(vec!["NONE".into()]), ..Default::default() }),
        // Its input ends when we let go of it, or die. The runner then ends, and the engine removes the container.
        open_stdin: Some(true),
        stdin_once: Some(true),
        attach_stdin: Some(true),
        attach_stdout: Some(true),
        attach_stderr: Some(true),
        host_config: Some(host_config),
        ..Default::default()
    }
}
