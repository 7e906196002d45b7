//! What this binary does in a container.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Read, Write},
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream},
    os::{fd::AsFd, unix::net::UnixStream},
    path::Path,
    process,
    sync::{Arc, Mutex, mpsc},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, copy_bidirectional, copy_bidirectional_with_sizes};

use super::{
    BLOCKED, Errand, NEW_PORT, PORT, REACHED, RELEASE, kit,
    mux::{LONGEST_SILENCE, Mux},
};
use crate::adapters::sandbox::{
    runner::{self, watch::Place},
    wire::{CHUNK, GRACE},
};

/// Time for the first packet to be sent twice.
const DIAL_TIMEOUT: Duration = Duration::from_secs(2);
const PROGRAM: &str = "/proc/self/exe";

pub fn run(release: &str, errand: &str) -> Result<()> {
    ensure!(release == RELEASE, "`runner_image` holds agent-fix {RELEASE}, and the server is {release}");
    match serde_json::from_str(errand)? {
        Errand::Pack { user } => kit::pack(Path::new(PROGRAM), user, standard(io::stdout())?),
        Errand::Unpack { user, into } => {
            let (reader, writer) = io::pipe()?;
            let packing = thread::spawn(move || kit::pack(Path::new(PROGRAM), user, writer));
            let mut archive = tar::Archive::new(reader);
            archive.unpack(into)?;
            io::copy(&mut archive.into_inner(), &mut io::sink())?;
            packing.join().expect("packing does not panic")
        }
        Errand::Serve(limits) => {
            runner::serve(limits, Place::Container, || relay(standard(io::stdin())?, standard(io::stdout())?))
        }
        Errand::ServeLink(limits) => runner::serve(limits, Place::Container, || {
            let link = await_link()?;
            relay(link.try_clone()?, link)
        }),
        Errand::Link => link(),
        Errand::Idle => loop {
            thread::park();
        },
        Errand::Listen { seconds } => {
            let everywhere = [SocketAddr::from((Ipv6Addr::UNSPECIFIED, PORT)), (Ipv4Addr::UNSPECIFIED, PORT).into()];
            // The kernel completes connections that nobody accepts.
            let _listener = TcpListener::bind(&everywhere[..])?;
            thread::sleep(Duration::from_secs(seconds));
            Ok(())
        }
        Errand::Dial(address) => {
            let is_reached = TcpStream::connect_timeout(&(address, PORT).into(), DIAL_TIMEOUT).is_ok();
            Ok(standard(io::stdout())?.write_all(if is_reached { REACHED } else { BLOCKED }.as_bytes())?)
        }
    }
}

/// Without the standard library's buffering by lines.
fn standard(stream: impl AsFd) -> io::Result<File> {
    Ok(stream.as_fd().try_clone_to_owned()?.into())
}

/// Takes one connection and closes the port, before any command has run that could connect to it.
fn await_link() -> Result<TcpStream> {
    let (listener, (found, link)) = (TcpListener::bind((Ipv4Addr::LOCALHOST, PORT))?, mpsc::channel());
    let accepting = thread::spawn(move || found.send(listener.accept()).ok());
    let (link, _) = link.recv_timeout(LONGEST_SILENCE).context("no worker came")??;
    accepting.join().ok();
    link.set_nodelay(true)?;
    Ok(link)
}

fn link() -> Result<()> {
    let started = Instant::now();
    let runner = loop {
        match TcpStream::connect((Ipv4Addr::LOCALHOST, PORT)) {
            Err(_) if started.elapsed() < GRACE => thread::sleep(Duration::from_millis(10)),
            runner => break runner?,
        }
    };
    runner.set_nodelay(true)?;
    pump(standard(io::stdin())?, runner.try_clone()?);
    pump(runner, standard(io::stdout())?).join().ok();
    Ok(())
}

/// The process ends with the stream. For process 1, that ends the container: nothing outlives its worker.
fn pump(mut from: impl Read + Send + 'static, mut to: impl Write + Send + 'static) -> thread::JoinHandle<()> {
    thread::spawn(move || {
        let mut chunk = vec![0; CHUNK];
        while let Ok(length @ 1..) = from.read(&mut chunk)
            && to.write_all(&chunk[..length]).is_ok()
        {}
        process::exit(0)
    })
}

/// Takes the host's streams apart, on threads that all start now. Returns the runner's end of the first.
fn relay(from: impl Read + Send + 'static, to: impl Write + Send + 'static) -> Result<UnixStream> {
    // An engine's pipes may be of any kind, and a socket is one that can be awaited.
    let ((outer, host), (runner, its_end)) = (UnixStream::pair()?, UnixStream::pair()?);
    pump(from, outer.try_clone()?);
    pump(outer, to);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    thread::spawn(move || process::exit(runtime.block_on(serve_streams(host, runner)).is_err().into()));
    Ok(its_end)
}

/// Connections to a forwarded port that the host has yet to take, by the port that each comes from.
type Waiting = Arc<Mutex<HashMap<u16, tokio::net::TcpStream>>>;

async fn serve_streams(host: UnixStream, runner: UnixStream) -> Result<()> {
    let awaitable = |socket: UnixStream| socket.set_nonblocking(true).and_then(|()| socket.try_into());
    let (host, mut runner): (tokio::net::UnixStream, tokio::net::UnixStream) = (awaitable(host)?, awaitable(runner)?);
    let ((from, to), (sender, mut streams)) = (host.into_split(), tokio::sync::mpsc::unbounded_channel());
    let (_mux, waiting) = (Mux::start(from, to, Some(sender)), Waiting::default());
    let mut commands = streams.recv().await.context("the host opened no stream")?;
    tokio::spawn(async move { copy_bidirectional_with_sizes(&mut commands, &mut runner, CHUNK, CHUNK).await });
    while let Some(stream) = streams.recv().await {
        tokio::spawn(serve_stream(stream, waiting.clone()));
    }
    Ok(())
}

async fn serve_stream(mut host: DuplexStream, waiting: Waiting) -> Result<()> {
    let wanted = host.read_u16().await?;
    if wanted != NEW_PORT {
        let mut client = waiting.lock().expect("no holder panics").remove(&wanted).context("no such connection")?;
        return Ok(copy_bidirectional(&mut host, &mut client).await.map(drop)?);
    }
    let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    host.write_u16(listener.local_addr()?.port()).await?;
    loop {
        let (client, source) = tokio::select! {
            accepted = listener.accept() => accepted?,
            _closed = host.read_u8() => return Ok(()),
        };
        client.set_nodelay(true).ok();
        waiting.lock().expect("no holder panics").insert(source.port(), client);
        host.write_u16(source.port()).await?;
    }
}
