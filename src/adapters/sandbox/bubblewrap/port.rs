//! A port in the sandbox's network namespace, whose listening socket the runner hands out to us.

use std::{
    io::{self, IoSliceMut},
    mem::MaybeUninit,
    os::fd::OwnedFd,
};

use anyhow::{Context, Result};
use futures_util::stream;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use tokio::{
    io::Interest,
    net::{TcpListener, UnixStream},
};

use crate::adapters::sandbox::{Duplex, Port};

pub async fn receive(runner: &UnixStream) -> Result<Port> {
    let socket = runner.async_io(Interest::READABLE, || receive_socket(runner)).await?;
    let listener = std::net::TcpListener::from(socket.context("the sandbox opened no port")?);
    listener.set_nonblocking(true)?;
    let address = listener.local_addr()?;
    let connections = stream::unfold(TcpListener::from_std(listener)?, |listener| async {
        let (client, _) = listener.accept().await.ok()?;
        client.set_nodelay(true).ok();
        Some((Box::new(client) as Box<dyn Duplex>, listener))
    });
    Ok(Port { address, connections: Box::pin(connections) })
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
