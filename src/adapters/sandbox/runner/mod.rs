//! Process 1 of a sandbox. Staying resident makes a command cost one `fork`, and being process 1 means that
//! no command can kill it.

mod seccomp;
pub(super) mod watch;

use std::{
    collections::VecDeque,
    io::{self, IoSlice, Read, Write},
    mem::MaybeUninit,
    net::{Ipv4Addr, TcpListener},
    os::{
        fd::AsFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    path::Path,
    process,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use rustix::{
    net::{RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags},
    process::{DumpableBehavior, Pid, Signal, WaitOptions},
};

use self::watch::{Place, Precedence, Watch};
use super::{
    Command, Exit, Limit, OWN_PROGRAM, Output,
    bubblewrap::enter,
    bytes,
    container::kit,
    wire::{CHUNK, Request, frame},
};
use crate::base::{config::ResourceLimits, text};

/// The first argument that makes the binary a runner.
pub const ENTRY: &str = "__run-sandbox";

pub fn serve_in_bubblewrap(limits: &str) -> Result<()> {
    serve(serde_json::from_str(limits)?, Place::Bubblewrap, || Ok(io::stdin().as_fd().try_clone_to_owned()?.into()))
}

/// `connect` is called once the limits and the filter are in force, so they bind the threads that it starts.
pub fn serve(limits: ResourceLimits, place: Place, connect: impl FnOnce() -> Result<UnixStream>) -> Result<()> {
    ensure!(rustix::process::getpid().is_init(), "the runner only runs as process 1 of a sandbox");
    let precedence = Precedence::open();
    // Commands share our user id. This keeps them from tracing us or opening our socket.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let mut watch = Watch::start(limits, place)?;
    seccomp::apply().context("cannot filter system calls")?;
    let mut host = &connect()?;
    host.write_all(&frame(b""))?;
    while let Ok(request) = read_frame(host) {
        let mut answer = |command, is_download| -> Result<()> {
            let output = run(&command, is_download, host, &mut watch, &precedence)?;
            Ok(host.write_all(&frame(&postcard::to_stdvec(&output)?))?)
        };
        match postcard::from_bytes(&request)? {
            Request::Run(command) => answer(command, false)?,
            Request::Download(command) => answer(command, true)?,
            Request::Listen => send_listener(host)?,
            Request::ForgetWrites => watch.forget_writes(),
            Request::Interrupt => {}
        }
    }
    Ok(())
}

fn read_frame(mut from: impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let mut payload = vec![0; u32::from_le_bytes(length) as usize];
    from.read_exact(&mut payload)?;
    Ok(payload)
}

fn send_listener(host: &UnixStream) -> io::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let sockets = [listener.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&sockets));
    rustix::net::sendmsg(host, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    Ok(())
}

fn run(
    command: &Command,
    is_download: bool,
    host: &UnixStream,
    watch: &mut Watch,
    precedence: &Precedence,
) -> Result<Output> {
    let (program, arguments) = command.arguments.split_first().context("an empty command")?;
    let launch = match (&program[..], watch.place) {
        (OWN_PROGRAM, Place::Bubblewrap) => &[enter::RUNNER][..],
        (OWN_PROGRAM, Place::Container) => &["/bin/sh", kit::LAUNCHER],
        (program, _) => &[program],
    };
    let mut process = process::Command::new(launch[0]);
    process.args(&launch[1..]).args(arguments).envs(command.env.iter().cloned()).process_group(0);
    process.current_dir(Path::new(super::WORKSPACE).join(&command.folder));
    let ((its_stdin, stdin), (stdout, its_stdout), (stderr, its_stderr)) = (io::pipe()?, io::pipe()?, io::pipe()?);
    process.stdin(its_stdin).stdout(its_stdout).stderr(its_stderr);

    // Our threads start first, since the command may use up the sandbox's share of them.
    let most_output = bytes(watch.limits.output_megabytes);
    thread::scope(|scope| {
        let (end, ended) = mpsc::channel();
        let feeder = scope.spawn(|| feed(host, stdin));
        // Between a command's input and its end, the host has nothing to say but `Interrupt`.
        let is_interrupted = move || {
            feeder.is_finished() && rustix::net::recv(host, &mut [0], RecvFlags::PEEK | RecvFlags::DONTWAIT).is_ok()
        };
        let watchdog = scope.spawn(|| supervise(command, watch, ended, is_interrupted));
        let readers = [(stdout, is_download), (stderr, false)].map(|(stream, is_passed_on)| {
            let end = end.clone();
            scope.spawn(move || {
                if is_passed_on {
                    pass_on(stream, host).ok();
                    return (vec![], false);
                }
                let mut stream = stream.take(most_output + 1);
                let kept = head_and_tail(&mut stream, command.output_limit);
                if stream.limit() == 0 {
                    end.send(Exit::Exceeded(Limit::Output)).ok();
                }
                kept
            })
        });

        let started = precedence.spawn(&mut process).map(|child| Pid::from_child(&child));
        drop(process);
        end.send(Exit::Code(started.as_ref().ok().and_then(|&child| reap_until(child)).unwrap_or(127))).ok();
        let exit = watchdog.join().expect("the watchdog does not panic");
        let strays = std::iter::from_fn(|| rustix::process::wait(WaitOptions::empty()).ok()).count();
        let [(stdout, clipped), (stderr, _)] = readers.map(|reader| reader.join().expect("no reader panics"));
        let stderr = started.map_or_else(|error| format!("cannot run {program}: {error}\n").into_bytes(), |_| stderr);
        Ok(Output { exit, stdout, stderr, clipped, strays })
    })
}

/// Waits for the command to end or to pass a limit, then ends every process.
fn supervise(
    command: &Command,
    watch: &mut Watch,
    ended: mpsc::Receiver<Exit>,
    is_interrupted: impl Fn() -> bool,
) -> Exit {
    let started = Instant::now();
    let exit = loop {
        match ended.recv_timeout(watch::INTERVAL) {
            Ok(exit) => break exit,
            Err(RecvTimeoutError::Timeout) if started.elapsed() < command.timeout && !is_interrupted() => {}
            Err(_) => break Exit::TimedOut,
        }
        if let Some(limit) = watch.exceeded() {
            break Exit::Exceeded(limit);
        }
    };
    // A command that failed may have met one of the kernel's caps between two looks.
    let cause = match exit {
        Exit::Code(0) => watch.disk_exceeded(false),
        Exit::Code(_) => watch.exceeded().or_else(|| watch.disk_exceeded(true)),
        _ => None,
    };
    let cause = watch.memory_ran_out().or(cause);
    kill_all_others();
    if let Exit::Exceeded(Limit::Disk) = exit {
        // What was written since the last look must not count as the next command's growth.
        watch.disk_exceeded(true);
    }
    cause.map_or(exit, Exit::Exceeded)
}

/// Passes on the host's frames, and keeps draining them after the command has stopped reading.
fn feed(host: &UnixStream, mut stdin: impl Write) {
    while let Some(chunk) = read_frame(host).ok().filter(|chunk| !chunk.is_empty()) {
        stdin.write_all(&chunk).ok();
    }
}

/// Sends a stream to the host in frames, and an empty one at its end.
fn pass_on(mut stream: impl Read, mut host: &UnixStream) -> io::Result<()> {
    let mut chunk = vec![0; CHUNK];
    while let Ok(length @ 1..) = stream.read(&mut chunk) {
        host.write_all(&frame(&chunk[..length]))?;
    }
    host.write_all(&frame(b""))
}

fn kill_all_others() {
    // The group of process 1 is `kill(-1)`: every process in this namespace but ourselves.
    rustix::process::kill_process_group(Pid::INIT, Signal::KILL).ok();
}

/// Reaps orphans until `awaited` ends.
fn reap_until(awaited: Pid) -> Option<i32> {
    while let Ok(Some((pid, status))) = rustix::process::wait(WaitOptions::empty()) {
        if pid == awaited {
            return status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
        }
    }
    None
}

/// Reads a stream to its end in bounded memory, and says whether its middle was left out.
fn head_and_tail(mut stream: impl Read, limit: usize) -> (Vec<u8>, bool) {
    let mut kept = vec![];
    stream.by_ref().take(limit as u64 / 2).read_to_end(&mut kept).ok();
    let (mut tail, mut left_out, mut chunk) = (VecDeque::new(), 0, [0; 32 * 1024]);
    while let Ok(length @ 1..) = stream.read(&mut chunk) {
        tail.extend(&chunk[..length]);
        let excess = tail.len().saturating_sub(limit - limit / 2);
        tail.drain(..excess);
        left_out += excess;
    }
    if left_out > 0 {
        kept.extend(text::gap(left_out).bytes());
    }
    kept.extend(tail.make_contiguous().iter());
    (kept, left_out > 0)
}
