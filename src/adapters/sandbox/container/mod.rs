//! What Docker and Kubernetes share. Each gives us one stream to a container's process 1, which is the same runner as
//! under bubblewrap. Commands, files and the set-up's proxy all travel over it, so the container needs no network.

#[cfg(target_os = "linux")]
pub mod inside;
pub mod kit;
mod mux;

use std::{
    net::{IpAddr, Ipv4Addr},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use futures_util::stream;
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream},
    time::timeout,
};

use self::mux::Mux;
use super::{
    Command, Duplex, Exit, HOME, Image, Input, Limit, Output, Port, Sandbox, Snapshot, base_variables, bytes,
    registries,
    wire::{Connection, GRACE},
};
use crate::base::{
    Trouble,
    config::{ResourceLimits, SandboxSettings},
    text,
};

/// The first argument that sends the binary on an `Errand`.
pub const ENTRY: &str = "__in-container";
const RELEASE: &str = env!("CARGO_PKG_VERSION");
/// Where the runner awaits its link, and where a canary listens.
pub const PORT: u16 = 7654;
pub const REACHED: &str = "reached";
pub const BLOCKED: &str = "blocked";
/// Each stream but the first starts with this, or with the number of a connection that the runner has announced.
const NEW_PORT: u16 = 0;
/// The kernel's cap lies this far above ours, so that the runner mostly sees an excess first.
const MEMORY_HEADROOM: u64 = 256 << 20;
const CERTIFICATES: &str = "/home/agent/.agent-fix/certificates.pem";

pub const BAD_RUNNER: &str = "the sandbox's runner cannot be started; set `runner_image` to an image that has this \
    release of agent-fix on its path, and that can be pulled";

#[derive(Serialize, Deserialize)]
pub enum Errand {
    /// Write the kit to standard output.
    Pack {
        user: u32,
    },
    /// Write the kit to a folder.
    Unpack {
        user: u32,
        into: String,
    },
    /// Be the runner, on standard input and output.
    Serve(ResourceLimits),
    /// Be the runner, for a `Link` in another container of the pod.
    ServeLink(ResourceLimits),
    /// Join standard input and output to the runner.
    Link,
    /// Keep a container running.
    Idle,
    Listen {
        seconds: u64,
    },
    /// Say whether a `Listen` can be reached at this address.
    Dial(IpAddr),
}

impl Errand {
    pub fn in_runner_image(&self) -> Vec<String> {
        self.after(&["agent-fix"])
    }

    pub fn in_kit(&self) -> Vec<String> {
        self.after(&["/bin/sh", kit::LAUNCHER])
    }

    fn after(&self, program: &[&str]) -> Vec<String> {
        let errand = serde_json::to_string(self).expect("plain data");
        program.iter().chain(&[ENTRY, RELEASE, &errand]).map(|word| word.to_string()).collect()
    }
}

/// The engine's side of one container. Dropping it clears away what the runner's end does not.
#[async_trait]
pub trait Container: Send + Sync {
    /// The limit for which the engine has ended the whole container, if it has.
    async fn fatal_limit(&self) -> Option<Limit> {
        None
    }

    /// `checkout` is to lead to the workspace in every copy.
    async fn snapshot(&self, line: &mut Line, checkout: Option<&str>, name: Option<&str>) -> Result<Snapshot>;
}

/// A runner that has answered. Dropping this ends it.
pub struct Line {
    pub connection: Connection<DuplexStream>,
    mux: Arc<Mux>,
}

impl Line {
    pub async fn open(
        from: impl AsyncRead + Send + Unpin + 'static,
        to: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Result<Self> {
        let mux = Mux::start(from, to, None);
        let connection = timeout(2 * GRACE, Connection::open(mux.open().await?)).await??;
        Ok(Self { connection, mux: Arc::new(mux) })
    }
}

pub struct Running {
    line: Line,
    container: Box<dyn Container>,
    image: Image,
    env: Vec<(String, String)>,
    fatal_limit: Option<Limit>,
}

impl Running {
    /// One that started from no snapshot is first checked and furnished.
    pub async fn begin(
        line: Line,
        container: impl Container + 'static,
        image: &Image,
        settings: &SandboxSettings,
        is_empty: bool,
    ) -> Result<Box<dyn Sandbox>> {
        let (container, image, env) = (Box::new(container), image.clone(), variables(settings));
        let mut running = Self { line, container, image, env, fatal_limit: None };
        if is_empty {
            running.furnish().await?;
        }
        Ok(Box::new(running))
    }

    async fn furnish(&mut self) -> Result<()> {
        let lacking = self.run(&Command::script(include_str!("lacks.sh"), &[])).await?.or_fail()?.text();
        ensure!(lacking.is_empty(), unfit(&self.image.name, &lacking.lines().collect::<Vec<_>>().join(", ")));
        if let Some(bundle) = registries::certificate_bundle() {
            let write = Command::script(r#"mkdir -p "${1%/*}"; cat >"$1""#, &[CERTIFICATES]);
            self.run_with(&write, &mut &tokio::fs::read(bundle).await?[..]).await?.or_fail()?;
        }
        Ok(())
    }

    /// Brings over what the image's own checkout holds beside its commit, such as compiled extensions.
    async fn adopt_checkout(&mut self) -> Result<Option<String>> {
        for folder in self.image.checkouts.clone() {
            let adopt = Command::script(include_str!("adopt.sh"), &[&folder]);
            if !self.run(&adopt).await?.or_fail().context("cannot copy from the image's checkout")?.stdout.is_empty() {
                return Ok(Some(folder));
            }
        }
        Ok(None)
    }
}

#[async_trait]
impl Sandbox for Running {
    async fn run_with(&mut self, command: &Command, input: Input<'_>) -> Result<Output> {
        let command = Command { env: [&self.env[..], &command.env].concat(), ..command.clone() };
        let limit = match self.fatal_limit {
            Some(limit) => limit,
            None => match self.line.connection.run(&command, input).await {
                Ok(output) => return Ok(output),
                Err(error) => *self.fatal_limit.insert(self.container.fatal_limit().await.ok_or(error)?),
            },
        };
        Ok(Output { exit: Exit::Exceeded(limit), stdout: vec![], stderr: vec![], clipped: false, strays: 0 })
    }

    async fn forward_port(&mut self) -> Result<Port> {
        async fn open(mux: &Mux, wanted: u16) -> Result<DuplexStream> {
            let mut stream = mux.open().await?;
            stream.write_u16(wanted).await?;
            Ok(stream)
        }
        let mut port = open(&self.line.mux, NEW_PORT).await?;
        let address = (Ipv4Addr::LOCALHOST, timeout(GRACE, port.read_u16()).await??).into();
        // A port does not keep its sandbox alive.
        let connections = stream::unfold((port, Arc::downgrade(&self.line.mux)), |(mut port, mux)| async {
            let announced = port.read_u16().await.ok()?;
            let connection = open(&*mux.upgrade()?, announced).await.ok()?;
            Some((Box::new(connection) as Box<dyn Duplex>, (port, mux)))
        });
        Ok(Port { address, connections: Box::pin(connections) })
    }

    async fn snapshot(mut self: Box<Self>, name: Option<&str>) -> Result<Snapshot> {
        let checkout = self.adopt_checkout().await?;
        self.container.snapshot(&mut self.line, checkout.as_deref(), name).await
    }
}

/// These go on top of the image's own.
pub fn variables(settings: &SandboxSettings) -> Vec<(String, String)> {
    let mut env = base_variables();
    // The official images put these caches outside the home, where no snapshot would keep them.
    env.extend(
        [("CARGO_HOME", ".cargo"), ("GOPATH", "go")].map(|(name, path)| (name.into(), format!("{HOME}/{path}"))),
    );
    env.extend(registries::certificate_bundle().iter().flat_map(|_| registries::trusting(CERTIFICATES)));
    env.extend(settings.env.clone());
    env.into_iter().collect()
}

pub fn memory_cap(limits: &ResourceLimits) -> u64 {
    bytes(limits.memory_megabytes) + MEMORY_HEADROOM
}

pub fn describe_limits(limits: &ResourceLimits, on_processes: &str, on_disk: &str) -> Vec<String> {
    let ResourceLimits { memory_megabytes, processes, cpus, disk_megabytes, output_megabytes } = limits;
    vec![
        format!("memory {memory_megabytes} MiB: watched, and hard {} MiB above that", MEMORY_HEADROOM >> 20),
        format!("processes {processes}: {on_processes}"),
        format!("CPUs {cpus}: hard, by the engine"),
        format!("disk {disk_megabytes} MiB: hard for each file; {on_disk}"),
        format!("output {output_megabytes} MiB and time: hard, by the runner"),
    ]
}

/// An image's name without its tag and digest.
pub fn repository(image: &str) -> &str {
    let named = image.split_once('@').map_or(image, |(named, _)| named);
    named.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(named, |(repository, _)| repository)
}

pub fn check_name(image: &str) -> Result<()> {
    let is_plain = image.chars().all(|c| c.is_ascii_alphanumeric() || "._-:/@".contains(c)) && !image.contains("..");
    let is_name = is_plain && image.len() <= 512 && image.starts_with(|c: char| c.is_ascii_alphanumeric());
    let cure = format!("`{}` is no image's name; write `image` like `python:3.12`", text::headline(image, 200));
    ensure!(is_name, Trouble::lasting(cure).showing("The name was not looked up."));
    Ok(())
}

// These show something, which marks them as one repository's fault and not the sandbox's.

fn unfit(image: &str, lacking: &str) -> Trouble {
    let cause = format!("the image `{image}` lacks {}", text::headline(lacking, 200));
    Trouble::lasting(format!("{cause}; add that to it, or name another `image`"))
        .showing("An image needs sh, bash, git 2.29 or later, tar, sed and the core utilities.")
}

/// The runner is started by a shell, so only the engine's complaint tells of an image without one.
pub fn lack_of_shell(image: &str, complaint: &str) -> Option<Trouble> {
    (complaint.contains("/bin/sh") && complaint.to_lowercase().contains("no such file"))
        .then(|| unfit(image, "/bin/sh"))
}

pub fn unpulled(image: &str) -> Trouble {
    Trouble::passing(format!("the image `{image}` cannot be pulled; correct `image`, or give the server access to it"))
        .showing("Docker must hold a private image already. Kubernetes needs `image_pull_secrets` for one.")
}

/// Says when it is time to look for what crashes have left: at first, and then once a minute.
#[derive(Default)]
pub struct SweepTimer(Mutex<Option<Instant>>);

impl SweepTimer {
    pub fn is_due(&self) -> bool {
        let mut last = self.0.lock().expect("no holder panics");
        let is_due = last.is_none_or(|last| last.elapsed() > Duration::from_secs(60));
        if is_due {
            *last = Some(Instant::now());
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_images_name_is_taken_apart_or_refused() {
        for (image, expected) in [
            ("python", "python"),
            ("python:3.12", "python"),
            ("host:5000/team/app", "host:5000/team/app"),
            ("host:5000/team/app:1@sha256:ab", "host:5000/team/app"),
        ] {
            assert_eq!((repository(image), check_name(image).is_ok()), (expected, true));
        }
        for bad in ["", "python 3", "../containers/x", "a/../b", "-rm", "a?all=1", "`x`"] {
            assert!(check_name(bad).unwrap_err().to_string().contains("is no image's name"), "{bad}");
        }
    }
}
