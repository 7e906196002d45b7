//! How the host talks to the runner inside a sandbox: length-prefixed frames over a Unix socket.
//!
//! The runner greets with an empty frame. After `Run`, the host sends the command's input in frames and ends
//! it with an empty one; the runner answers with the `Output`. After `Listen`, the runner sends a socket.

use std::{
    io::{self, IoSliceMut, Read},
    mem::MaybeUninit,
    os::fd::OwnedFd,
};

use anyhow::{Context, Result, ensure};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, Interest},
    net::{TcpListener, UnixStream},
};

use super::{Command, Input, Output};

/// Room in a frame for all but the output itself.
const FRAME_OVERHEAD: usize = 4096;

#[derive(Serialize, Deserialize)]
pub enum Request {
    Run(Command),
    Listen,
}

pub fn frame(payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_le_bytes(), payload].concat()
}

pub fn read_frame(mut from: impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let mut payload = vec![0; u32::from_le_bytes(length) as usize];
    from.read_exact(&mut payload)?;
    Ok(payload)
}

/// The host's end. It trusts nothing that it reads.
pub struct Connection(UnixStream);

impl Connection {
    pub async fn open(socket: UnixStream) -> Result<Self> {
        let mut connection = Self(socket);
        connection.receive(0).await?;
        Ok(connection)
    }

    pub async fn run(&mut self, command: &Command, input: Input<'_>) -> Result<Output> {
        self.send(&postcard::to_stdvec(&Request::Run(command.clone()))?).await?;
        let mut chunk = Vec::with_capacity(64 * 1024);
        while input.read_buf(&mut chunk).await? > 0 {
            self.send(&chunk).await?;
            chunk.clear();
        }
        self.send(b"").await?;
        Ok(postcard::from_bytes(&self.receive(2 * command.output_limit + FRAME_OVERHEAD).await?)?)
    }

    pub async fn listen(&mut self) -> Result<TcpListener> {
        self.send(&postcard::to_stdvec(&Request::Listen)?).await?;
        let socket = self.0.async_io(Interest::READABLE, || receive_socket(&self.0)).await?;
        let listener = std::net::TcpListener::from(socket.context("the sandbox opened no port")?);
        listener.set_nonblocking(true)?;
        Ok(TcpListener::from_std(listener)?)
    }

    async fn send(&mut self, payload: &[u8]) -> io::Result<()> {
        self.0.write_all(&frame(payload)).await
    }

    async fn receive(&mut self, limit: usize) -> Result<Vec<u8>> {
        let length = self.0.read_u32_le().await? as usize;
        ensure!(length <= limit, "the sandbox sent more than it was asked for");
        let mut payload = vec![0; length];
        self.0.read_exact(&mut payload).await?;
        Ok(payload)
    }
}

fn receive_socket(from: &UnixStream) -> io::Result<Option<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(from, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    Ok(control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut sockets) => sockets.next(),
        _ => None,
    }))
}
