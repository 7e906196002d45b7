//! Sandboxes made of Linux namespaces, on copy-on-write layers in the data folder.

pub mod enter;
mod layers;
mod view;

use std::{fs, os::fd::OwnedFd, path::PathBuf, process::Stdio, time::Duration};

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use tokio::{
    net::{TcpListener, UnixStream},
    process::Child,
    time::timeout,
};

use self::{
    enter::Plan,
    layers::{Layers, Scratch},
    view::HostView,
};
use super::{Backend, Command, Input, Output, Sandbox, Snapshot, wire::Connection};
use crate::{
    base::{Trouble, text},
    config::Settings,
};

/// How long past its own timeout the runner may take to answer.
const GRACE: Duration = Duration::from_secs(30);

const UNAVAILABLE: &str = "no sandbox can be started on the server; install bubblewrap, keep the data folder on a \
    local disk, and allow unprivileged user namespaces (on Ubuntu, load deploy/apparmor/agent-fix)";

pub struct Bubblewrap {
    /// This binary, which prepares the mounts and is then the runner inside.
    program: PathBuf,
    layers: Layers,
    view: HostView,
    /// Whom to become before entering, when started as root.
    user_id: Option<u32>,
}

impl Bubblewrap {
    pub fn new(settings: &Settings) -> Result<Self> {
        // Unlike our path, this still names the running binary after an upgrade has replaced the file.
        Self::with_program(settings, "/proc/self/exe".into())
    }

    pub fn with_program(settings: &Settings, program: PathBuf) -> Result<Self> {
        let user_id = rustix::process::geteuid().is_root().then_some(settings.sandbox_settings.user_id.get());
        let layers = Layers::open(&settings.data_folder()?, user_id)?;
        Ok(Self { program, layers, view: HostView::detect(settings)?, user_id })
    }
}

#[async_trait]
impl Backend for Bubblewrap {
    fn identity(&self) -> String {
        format!("bubblewrap {:?} {:?}", self.user_id, self.view.env)
    }

    async fn start(&self, from: Option<&Snapshot>) -> Result<Box<dyn Sandbox>> {
        let scratch = self.layers.scratch(from.is_none())?;
        let plan = Plan {
            scratch: scratch.path().into(),
            snapshot: from.map(|snapshot| self.layers.snapshot_path(&snapshot.name)),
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
            Ok(connection) => Ok(Box::new(Running { connection, process, scratch, layers: self.layers.clone() })),
            Err(_) => {
                let complaint = process.wait_with_output().await?.stderr;
                Err(anyhow!(text::headline(&text::decode(&complaint), 500)).context(Trouble::passing(UNAVAILABLE)))
            }
        }
    }

    async fn find_snapshot(&self, name: &str) -> Result<Option<Snapshot>> {
        Ok(self.layers.hold(name)?.map(|hold| snapshot(name, hold)))
    }
}

fn snapshot(name: &str, hold: fs::File) -> Snapshot {
    Snapshot { name: name.into(), _hold: Box::new(hold) }
}

/// Fields drop in order: the processes end before their files go.
struct Running {
    connection: Connection,
    process: Child,
    scratch: Scratch,
    layers: Layers,
}

#[async_trait]
impl Sandbox for Running {
    async fn run_with(&mut self, command: &Command, input: Input<'_>) -> Result<Output> {
        let answer = timeout(command.timeout + GRACE, self.connection.run(command, input)).await;
        answer.unwrap_or_else(|late| Err(late.into())).context("the sandbox stopped answering")
    }

    async fn forward_port(&mut self) -> Result<TcpListener> {
        self.connection.listen().await
    }

    async fn snapshot(self: Box<Self>, name: &str) -> Result<Snapshot> {
        let Self { connection, mut process, scratch, layers } = *self;
        drop(connection);
        timeout(GRACE, process.wait()).await??;
        let owned_name = name.to_owned();
        Ok(snapshot(name, tokio::task::spawn_blocking(move || layers.keep(scratch, &owned_name)).await??))
    }
}
