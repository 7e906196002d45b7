//! Process 1 of a sandbox. Staying resident makes a command cost one `fork`, and being process 1 means that
//! no command can kill it.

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
    process::{self, Stdio},
    sync::mpsc,
    thread,
};

use anyhow::{Context, Result, ensure};
use rustix::{
    net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags},
    process::{DumpableBehavior, Pid, Signal, WaitOptions},
};

use super::{
    Command, Exit, Output,
    wire::{Request, frame, read_frame},
};
use crate::base::text;

/// The first argument that makes the binary a runner.
pub const ENTRY: &str = "__run-sandbox";

pub fn serve() -> Result<()> {
    ensure!(rustix::process::getpid().is_init(), "the runner only runs as process 1 of a sandbox");
    // Commands share our user id. This keeps them from tracing us or opening our socket.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let mut host = &UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    host.write_all(&frame(b""))?;
    while let Ok(request) = read_frame(host) {
        match postcard::from_bytes(&request)? {
            Request::Run(command) => host.write_all(&frame(&postcard::to_stdvec(&run(&command, host)?)?))?,
            Request::Listen => send_listener(host)?,
        }
    }
    Ok(())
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

fn run(command: &Command, host: &UnixStream) -> Result<Output> {
    let (program, arguments) = command.arguments.split_first().context("an empty command")?;
    let mut process = process::Command::new(program);
    process.args(arguments).envs(command.env.iter().cloned()).process_group(0);
    process.current_dir(Path::new(super::WORKSPACE).join(&command.folder));
    let mut child = match process.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn() {
        Ok(child) => child,
        Err(error) => {
            feed(host, io::sink());
            let stderr = format!("cannot run {program}: {error}\n").into_bytes();
            return Ok(Output { exit: Exit::Code(127), stdout: vec![], stderr, clipped: false });
        }
    };
    let (Some(stdin), Some(stdout), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        unreachable!("all three streams are piped")
    };

    thread::scope(|scope| {
        let (running, ended) = mpsc::channel::<()>();
        let watchdog = scope.spawn(move || {
            let timed_out = ended.recv_timeout(command.timeout) == Err(mpsc::RecvTimeoutError::Timeout);
            kill_all_others();
            timed_out
        });
        scope.spawn(|| feed(host, stdin));
        let stdout = scope.spawn(|| head_and_tail(stdout, command.output_limit));
        let stderr = scope.spawn(|| head_and_tail(stderr, command.output_limit));

        let code = reap_until(Some(Pid::from_child(&child)));
        drop(running);
        let timed_out = watchdog.join().expect("the watchdog does not panic");
        reap_until(None);
        let [(stdout, clipped), (stderr, _)] = [stdout, stderr].map(|reader| reader.join().expect("no reader panics"));
        let exit = if timed_out { Exit::TimedOut } else { Exit::Code(code.context("the command vanished")?) };
        Ok(Output { exit, stdout, stderr, clipped })
    })
}

/// Passes on the host's frames, and keeps draining them after the command has stopped reading.
fn feed(host: &UnixStream, mut stdin: impl Write) {
    while let Some(chunk) = read_frame(host).ok().filter(|chunk| !chunk.is_empty()) {
        stdin.write_all(&chunk).ok();
    }
}

fn kill_all_others() {
    // The group of process 1 is `kill(-1)`: every process in this namespace but ourselves.
    rustix::process::kill_process_group(Pid::INIT, Signal::KILL).ok();
}

/// Reaps orphans until `awaited` ends, or until no process is left.
fn reap_until(awaited: Option<Pid>) -> Option<i32> {
    while let Ok(Some((pid, status))) = rustix::process::wait(WaitOptions::empty()) {
        if Some(pid) == awaited {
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
