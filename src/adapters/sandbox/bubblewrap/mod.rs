//! Sandboxes made of Linux namespaces, on copy-on-write layers in the data folder.

mod cgroup;
pub(super) mod enter;
mod port;
mod view;

use std::{os::fd::OwnedFd, path::PathBuf, process::Stdio};

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use tokio::{net::UnixStream, process::Child, time::timeout};

use self::{cgroup::Cgroup, enter::Plan, view::HostView};
use super::{
    Backend, Command, Exit, Input, Limit, Output, Port, Sandbox, Snapshot,
    layers::{Layers, Scratch},
    runner::watch,
    wire::{Connection, GRACE, Request},
};
use crate::base::{
    Trouble,
    config::{ResourceLimits, Settings},
    text,
};

const UNAVAILABLE: &str = "no sandbox can be started on the server; install bubblewrap, keep the data folder on a \
    local disk, and allow unprivileged user namespaces (on Ubuntu, load deploy/apparmor/agent-fix)";

pub struct Bubblewrap {
    /// This binary, which prepares the mounts and is then the runner inside.
    program: PathBuf,
    layers: Layers,
    view: HostView,
    /// Whom to become before entering, when started as root.
    user_id: Option<u32>,
    limits: ResourceLimits,
    cgroups: Vec<PathBuf>,
}

impl Bubblewrap {
    pub fn with_program(settings: &Settings, program: PathBuf) -> Result<Self> {
        let user_id = rustix::process::geteuid().is_root().then_some(settings.sandbox_settings.user_id.get());
        let own = &settings.sandbox_settings;
        let layers = Layers::open(settings, user_id)?;
        Ok(Self {
            program,
            layers,
            view: HostView::detect(settings)?,
            user_id,
            limits: own.limits,
            cgroups: cgroup::parents(own),
        })
    }
}

#[async_trait]
impl Backend for Bubblewrap {
    fn identity(&self) -> String {
        format!("bubblewrap {:?} {:?}", self.user_id, self.view.env)
    }

    fn uses_images(&self) -> bool {
        false
    }

    async fn start(&self, from: Option<&Snapshot>) -> Result<Box<dyn Sandbox>> {
        let cgroup = Cgroup::create(&self.cgroups, &self.limits)?;
        let cgroups = cgroup.folders.clone();
        let folders = if from.is_none() { &["tmp", "files/workspace", "files/home"][..] } else { &["tmp", "work"] };
        let scratch = self.layers.scratch(folders, cgroup)?;
        let plan = Plan {
            scratch: scratch.path().into(),
            snapshot: from.map(|snapshot| snapshot.location.clone().into()),
            cgroups: cgroups.clone(),
            limits: self.limits,
            user_id: self.user_id,
            view: self.view.clone(),
        };
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let process = tokio::process::Command::new(&self.program)
            .args([enter::ENTRY, &serde_json::to_string(&plan)?])
            .env_clear()
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .process_group(0)
            .kill_on_drop(true)
            .spawn()?;
        match timeout(GRACE, Connection::open(UnixStream::from_std(ours)?)).await? {
            Ok(connection) => Ok(Box::new(Running {
                connection,
                process,
                scratch,
                layers: self.layers.clone(),
                cgroups,
                memory_kills: 0,
            })),
            Err(_) => {
                let complaint = process.wait_with_output().await?.stderr;
                Err(anyhow!(text::headline(&text::decode(&complaint), 500)).context(Trouble::passing(UNAVAILABLE)))
            }
        }
    }

    async fn find_snapshot(&self, name: &str) -> Result<Option<Snapshot>> {
        self.layers.find(name)
    }

    async fn snapshots(&self) -> Result<Vec<String>> {
        Ok(self.layers.names()?)
    }

    fn describe_limits(&self) -> Result<Vec<String>> {
        let ResourceLimits { memory_megabytes, processes, cpus, disk_megabytes, output_megabytes } = self.limits;
        let cgroup = Cgroup::create(&self.cgroups, &self.limits)?;
        let how =
            |limit, otherwise| if cgroup.enforces.contains(&limit) { "hard, by a control group" } else { otherwise };
        Ok(vec![
            format!("memory {memory_megabytes} MiB: {}", how("memory", "watched, so it can be passed briefly")),
            format!("processes {processes}: {}", how("processes", "hard, by a resource limit")),
            format!("CPUs {cpus}: {}", how("cpus", "soft, by an affinity that a program can undo")),
            format!("disk {disk_megabytes} MiB: hard for each file; the total is watched"),
            format!("output {output_megabytes} MiB and time: hard, by the runner"),
        ])
    }
}

/// Fields drop in order: the processes end before their files go.
struct Running {
    connection: Connection<UnixStream>,
    process: Child,
    scratch: Scratch,
    layers: Layers,
    cgroups: Vec<PathBuf>,
    memory_kills: u64,
}

#[async_trait]
impl Sandbox for Running {
    async fn run_with(&mut self, command: &Command, input: Input<'_>) -> Result<Output> {
        let output = self.connection.run(command, input).await?;
        let before = std::mem::replace(&mut self.memory_kills, watch::memory_kills(&self.cgroups));
        Ok(if self.memory_kills > before { Output { exit: Exit::Exceeded(Limit::Memory), ..output } } else { output })
    }

    async fn forward_port(&mut self) -> Result<Port> {
        port::receive(self.connection.tell(&Request::Listen).await?).await
    }

    async fn snapshot(self: Box<Self>, name: Option<&str>) -> Result<Snapshot> {
        let Self { connection, mut process, scratch, layers, .. } = *self;
        drop(connection);
        timeout(GRACE, process.wait()).await??;
        let name = name.map(String::from);
        tokio::task::spawn_blocking(move || layers.keep(scratch, name.as_deref())).await?
    }
}
