//! How the host talks to the runner inside a sandbox: length-prefixed frames over one stream.
//!
//! The runner greets with an empty frame. After `Run`, the host sends the command's input in frames and ends
//! it with an empty one; the runner answers with the `Output`.

use std::{io, pin::pin, time::Duration};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    time::timeout,
};

use super::{Command, Duplex, Input, Output};

/// How long past its own timeout the runner may take to answer.
pub const GRACE: Duration = Duration::from_secs(30);
/// The most of a stream that travels in one frame.
pub const CHUNK: usize = 64 * 1024;
/// Room in a frame for all but the output itself.
pub const FRAME_OVERHEAD: usize = 4096;

#[derive(Serialize, Deserialize)]
pub enum Request {
    Run(Command),
    /// Like `Run`, but the command's standard output comes first, whole, in frames that end with an empty one.
    Download(Command),
    /// The runner sends a listening socket, which takes a Unix socket to carry.
    Listen,
    /// What has been written so far does not count against the limit on disk.
    ForgetWrites,
    /// Ends the command that is running. It has no answer, and does nothing if it comes too late.
    Interrupt,
}

pub fn frame(payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_le_bytes(), payload].concat()
}

pub async fn receive(from: &mut (impl AsyncRead + Unpin), limit: usize) -> Result<Vec<u8>> {
    let length = from.read_u32_le().await? as usize;
    ensure!(length <= limit, "the sandbox sent more than it was asked for");
    let mut payload = vec![0; length];
    from.read_exact(&mut payload).await?;
    Ok(payload)
}

/// The host's end. It trusts nothing that it reads.
pub struct Connection<S>(S);

impl<S: Duplex> Connection<S> {
    pub async fn open(mut stream: S) -> Result<Self> {
        receive(&mut stream, 0).await?;
        Ok(Self(stream))
    }

    pub async fn run(&mut self, command: &Command, input: Input<'_>) -> Result<Output> {
        in_time(command, async {
            self.ask(&Request::Run(command.clone()), input).await?;
            self.output(command).await
        })
        .await
    }

    /// Writes the command's standard output to `sink`. Gives nothing once that is more than `limit` bytes.
    pub async fn download(
        &mut self,
        command: &Command,
        sink: &mut (impl AsyncWrite + Unpin),
        mut limit: u64,
    ) -> Result<Option<Output>> {
        in_time(command, async {
            self.ask(&Request::Download(command.clone()), &mut tokio::io::empty()).await?;
            while let chunk @ [_, ..] = &receive(&mut self.0, CHUNK).await?[..] {
                let Some(left) = limit.checked_sub(chunk.len() as u64) else { return Ok(None) };
                limit = left;
                sink.write_all(chunk).await?;
            }
            sink.flush().await?;
            self.output(command).await.map(Some)
        })
        .await
    }

    /// For a request that is not answered with a frame.
    pub async fn tell(&mut self, request: &Request) -> Result<&S> {
        self.0.write_all(&frame(&postcard::to_stdvec(request)?)).await?;
        Ok(&self.0)
    }

    /// A short request leaves in one write, so that no network holds its end back.
    async fn ask(&mut self, request: &Request, input: Input<'_>) -> io::Result<()> {
        let mut unsent = frame(&postcard::to_stdvec(request).map_err(io::Error::other)?);
        let mut chunk = Vec::with_capacity(CHUNK);
        while input.read_buf(&mut chunk).await? > 0 {
            unsent.append(&mut frame(&chunk));
            chunk.clear();
            if unsent.len() >= CHUNK {
                self.0.write_all(&std::mem::take(&mut unsent)).await?;
            }
        }
        unsent.extend(frame(b""));
        self.0.write_all(&unsent).await
    }

    async fn output(&mut self, command: &Command) -> Result<Output> {
        let (mut from, mut to) = tokio::io::split(&mut self.0);
        let mut output = pin!(receive(&mut from, 2 * command.output_limit + FRAME_OVERHEAD));
        let output = tokio::select! {
            output = &mut output => output,
            () = command.interruption.cancelled() => {
                to.write_all(&frame(&postcard::to_stdvec(&Request::Interrupt)?)).await?;
                output.await
            }
        };
        Ok(postcard::from_bytes(&output?)?)
    }
}

async fn in_time<T>(command: &Command, exchange: impl Future<Output = Result<T>>) -> Result<T> {
    let answer = timeout(command.timeout + GRACE, exchange).await;
    answer.unwrap_or_else(|late| Err(late.into())).context("the sandbox stopped answering")
}
