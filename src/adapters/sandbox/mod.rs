//! Isolated places to run untrusted commands: no network, no credentials, no view of the host.

#[cfg(target_os = "linux")]
pub mod bubblewrap;
mod container;
mod docker;
mod kubernetes;
mod layers;
mod proxy;
mod registries;
#[cfg(target_os = "linux")]
mod runner;
mod wire;

pub use proxy::Proxy;

use std::{
    collections::BTreeMap,
    fmt, fs,
    net::SocketAddr,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use async_trait::async_trait;
use futures_util::{StreamExt, stream::BoxStream};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    task::JoinSet,
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::base::{
    config::{SandboxKind, Settings},
    text,
};

/// Where the repository is checked out, and where every command starts.
pub const WORKSPACE: &str = "/workspace";
pub const HOME: &str = "/home/agent";
/// No program has this name. The runner puts itself in its place.
const OWN_PROGRAM: &str = "";
/// The kernel's cap on processes lies this far above ours, so that the runner sees an excess and can name it.
const PROCESS_HEADROOM: u64 = 32;
const MAX_CONNECTIONS: usize = 256;

pub fn backend(settings: &Settings) -> Result<Arc<dyn Backend>> {
    // Unlike our path, this still names the running binary after an upgrade has replaced the file.
    backend_with(settings, "/proc/self/exe".into())
}

/// `program` is the agent-fix binary to run inside, where none comes from `runner_image`.
pub fn backend_with(settings: &Settings, program: PathBuf) -> Result<Arc<dyn Backend>> {
    Ok(match settings.sandbox {
        #[cfg(target_os = "linux")]
        SandboxKind::Bubblewrap => Arc::new(bubblewrap::Bubblewrap::with_program(settings, program)?),
        #[cfg(not(target_os = "linux"))]
        SandboxKind::Bubblewrap => anyhow::bail!("bubblewrap needs Linux; set `sandbox` to `docker`"),
        SandboxKind::Docker => Arc::new(docker::Docker::new(&settings.sandbox_settings, program)),
        SandboxKind::Kubernetes => Arc::new(kubernetes::Kubernetes::new(settings)?),
    })
}

/// Plays this binary's part in a sandbox, if its arguments ask for one. No thread may have been started yet.
pub fn play_inner_part() -> Option<Result<()>> {
    let arguments: Vec<_> =
        std::env::args_os().skip(1).take(3).map(|argument| argument.to_string_lossy().into_owned()).collect();
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        #[cfg(target_os = "linux")]
        [bubblewrap::enter::ENTRY, plan] => Some(bubblewrap::enter::enter(plan)),
        #[cfg(target_os = "linux")]
        [runner::ENTRY, limits] => Some(runner::serve_in_bubblewrap(limits)),
        #[cfg(target_os = "linux")]
        [container::ENTRY, release, errand] => Some(container::inside::run(release, errand)),
        _ => None,
    }
}

/// What a container starts from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Image {
    pub name: String,
    /// Where an image that was built for one task may hold a checkout of its own, from which its packages were
    /// installed. In a copy of a snapshot, that path leads to the workspace.
    pub checkouts: Vec<String>,
}

#[async_trait]
pub trait Backend: Send + Sync {
    /// Changes when snapshots taken earlier may no longer work.
    fn identity(&self) -> String;

    fn uses_images(&self) -> bool {
        true
    }

    /// This backend, bound to the content that the image has now. Nothing if it uses no images.
    async fn on_image(&self, _image: &Image) -> Result<Option<Arc<dyn Backend>>> {
        Ok(None)
    }

    /// Starts a sandbox on a private copy of a snapshot's files, or with an empty workspace and home.
    async fn start(&self, from: Option<&Snapshot>) -> Result<Box<dyn Sandbox>>;

    /// The names of the snapshots that were kept, most recently used first.
    async fn snapshots(&self) -> Result<Vec<String>>;

    /// Each limit, and how it is enforced here.
    fn describe_limits(&self) -> Result<Vec<String>>;

    async fn find_snapshot(&self, name: &str) -> Result<Option<Snapshot>>;
}

/// Dropping a sandbox ends its processes and discards its files.
#[async_trait]
pub trait Sandbox: Send {
    /// Runs a command to its end with `input` as its standard input. No process that it started outlives it.
    ///
    /// Files travel this way too, so that every path is resolved inside.
    async fn run_with(&mut self, command: &Command, input: Input<'_>) -> Result<Output>;

    async fn run(&mut self, command: &Command) -> Result<Output> {
        self.run_with(command, &mut tokio::io::empty()).await
    }

    /// Opens a port on the sandbox's loopback whose connections arrive here.
    async fn forward_port(&mut self) -> Result<Port>;

    /// Saves the workspace and home of a sandbox that started empty. Without a name, nobody else can find them.
    async fn snapshot(self: Box<Self>, name: Option<&str>) -> Result<Snapshot>;
}

pub type Input<'a> = &'a mut (dyn AsyncRead + Send + Unpin);

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

/// Dropping it closes the port.
pub struct Port {
    /// As programs in the sandbox see it.
    address: SocketAddr,
    connections: BoxStream<'static, Box<dyn Duplex>>,
}

impl Port {
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Gives each connection a task of its own, until the handle is dropped.
    pub fn serve<Serving: Future<Output = Result<()>> + Send + 'static>(
        mut self,
        serve: impl Fn(Box<dyn Duplex>) -> Serving + Send + 'static,
    ) -> AbortOnDropHandle<()> {
        AbortOnDropHandle::new(tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Some(client) = self.connections.next().await {
                while connections.try_join_next().is_some() {}
                if connections.len() < MAX_CONNECTIONS {
                    connections.spawn(serve(client));
                }
            }
        }))
    }
}

/// Saved files, which are not evicted while this value lives.
pub struct Snapshot {
    /// Differs between two snapshots, even when one replaced the other under its name.
    pub id: String,
    /// Means something only to the backend.
    location: String,
    _hold: Box<dyn Send + Sync>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Command {
    arguments: Vec<String>,
    /// From the workspace.
    folder: String,
    env: Vec<(String, String)>,
    timeout: Duration,
    output_limit: usize,
    #[serde(skip)]
    interruption: CancellationToken,
}

impl Command {
    pub fn new(arguments: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let arguments = arguments.into_iter().map(Into::into).collect();
        Self {
            arguments,
            folder: String::new(),
            env: vec![],
            timeout: Duration::from_secs(600),
            output_limit: 16 * 1024,
            interruption: CancellationToken::new(),
        }
    }

    /// This binary, as the sandbox has it.
    pub fn own(argument: &str) -> Self {
        Self::new([OWN_PROGRAM, argument])
    }

    /// A script of ours. Values reach it as `$1`, `$2`, …, never as part of its text.
    pub fn script(script: &str, values: &[&str]) -> Self {
        Self::new(["sh", "-ec", script, "sh"].iter().chain(values).copied())
    }

    /// A command line as a person or model wrote it, with its errors among its output.
    pub fn shell(line: &str) -> Self {
        Self::new(["bash", "-c", &format!("exec 2>&1; {line}")])
    }

    pub fn envs(mut self, variables: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Self {
        self.env.extend(variables.into_iter().map(|(name, value)| (name.into(), value.into())));
        self
    }

    pub fn folder(self, folder: &str) -> Self {
        Self { folder: folder.into(), ..self }
    }

    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Once `interruption` is cancelled, the command ends as if its time were up. The sandbox lives on.
    pub fn until(self, interruption: CancellationToken) -> Self {
        Self { interruption, ..self }
    }

    /// How many bytes to keep of each stream, half from the start and half from the end.
    pub fn output_limit(self, output_limit: usize) -> Self {
        Self { output_limit, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    /// As a shell reports it: 128 plus the signal's number when one ended the command.
    Code(i32),
    TimedOut,
    Exceeded(Limit),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Memory,
    Processes,
    Disk,
    Output,
}

impl fmt::Display for Exit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Code(code) => write!(out, "exited with status {code}"),
            Self::TimedOut => write!(out, "ran out of time"),
            Self::Exceeded(limit) => write!(out, "passed the sandbox's limit on ").and_then(|()| limit.serialize(out)),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Output {
    pub exit: Exit,
    #[serde(with = "serde_bytes")]
    pub stdout: Vec<u8>,
    #[serde(with = "serde_bytes")]
    pub stderr: Vec<u8>,
    /// Whether the middle of `stdout` was left out.
    pub clipped: bool,
    /// How many processes were still running when the command ended, and were killed.
    pub strays: usize,
}

impl Output {
    pub fn succeeded(&self) -> bool {
        self.exit == Exit::Code(0)
    }

    pub fn text(&self) -> String {
        [&self.stdout, &self.stderr].map(|bytes| String::from_utf8_lossy(bytes)).concat()
    }

    /// For commands of ours, which are expected to work.
    pub fn or_fail(self) -> Result<Self> {
        anyhow::ensure!(self.succeeded(), "{} ({})", text::headline(&text::decode(&self.stderr), 500), self.exit);
        Ok(self)
    }
}

fn bytes(megabytes: std::num::NonZeroU32) -> u64 {
    u64::from(megabytes.get()) << 20
}

/// The bytes on disk of the files under a folder that count, without following links.
pub fn disk_usage(root: &Path, counts: impl Fn(&fs::Metadata) -> bool) -> u64 {
    let (mut bytes, mut folders) = (0, vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(data) = entry.metadata() else { continue };
            if counts(&data) {
                bytes += data.blocks() * 512 / if data.is_dir() { 1 } else { data.nlink().max(1) };
            }
            folders.extend(data.is_dir().then(|| entry.path()));
        }
    }
    bytes
}

/// The files of `/etc` that name the sandbox's user.
fn accounts(id: u32) -> [(&'static str, String); 2] {
    let users = format!("agent:x:{id}:{id}::{HOME}:/bin/bash\nnobody:x:65534:65534::/nonexistent:/bin/false\n");
    [("passwd", users), ("group", format!("agent:x:{id}:\nnogroup:x:65534:\n"))]
}

/// What every command finds in its environment.
fn base_variables() -> BTreeMap<String, String> {
    let variables = [
        ("HOME", HOME),
        ("USER", "agent"),
        ("LANG", "C.UTF-8"),
        ("CI", "true"),
        ("PAGER", "cat"),
        // Bytecode is checked by size and whole seconds, so a quick edit of the same length would run stale code.
        ("PYTHONDONTWRITEBYTECODE", "1"),
        ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
        ("NPM_CONFIG_UPDATE_NOTIFIER", "false"),
        ("RUSTUP_AUTO_INSTALL", "0"),
        // Both would be copied out of the warm layer for every build.
        ("CARGO_INCREMENTAL", "0"),
        ("CARGO_PROFILE_DEV_DEBUG", "0"),
    ];
    variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}
