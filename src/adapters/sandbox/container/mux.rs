//! Many streams over the one that an engine gives us to a container. The host opens them, and the runner accepts them.
//!
//! Each has a window of its own, so a download that nobody reads holds up no other, and memory stays bounded whatever
//! the other end sends. Both ends beat, and give up on one that has fallen silent.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter, DuplexStream},
    sync::{Semaphore, mpsc},
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;

use crate::adapters::sandbox::wire::{self, CHUNK, FRAME_OVERHEAD};

const BEAT: Duration = Duration::from_secs(15);
pub const LONGEST_SILENCE: Duration = Duration::from_secs(300);
/// How many chunks of one stream may be under way.
const WINDOW: usize = 16;

#[derive(Serialize, Deserialize)]
enum Frame {
    Open(u32),
    /// An empty chunk ends this direction.
    Chunk(u32, #[serde(with = "serde_bytes")] Vec<u8>),
    /// Half a window has been passed on.
    Taken(u32),
    Close(u32),
    Beat,
}

/// Dropping it ends every stream.
pub struct Mux {
    shared: Arc<Shared>,
    opened: AtomicU32,
    _carrier: AbortOnDropHandle<()>,
}

struct Shared {
    outgoing: mpsc::Sender<Frame>,
    streams: Mutex<HashMap<u32, Stream>>,
}

struct Stream {
    incoming: mpsc::Sender<Vec<u8>>,
    credit: Arc<Semaphore>,
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.credit.close();
    }
}

/// Ends the streams however the carrier ends.
struct Carrier {
    outgoing: mpsc::Receiver<Frame>,
    shared: Arc<Shared>,
}

impl Drop for Carrier {
    fn drop(&mut self) {
        self.outgoing.close();
        self.shared.streams().clear();
    }
}

impl Mux {
    /// Streams that the other end opens go to `accepted`. Without it, opening one is a fault that ends them all.
    pub fn start(
        from: impl AsyncRead + Send + Unpin + 'static,
        to: impl AsyncWrite + Send + Unpin + 'static,
        accepted: Option<mpsc::UnboundedSender<DuplexStream>>,
    ) -> Self {
        let (sender, outgoing) = mpsc::channel(WINDOW);
        let shared = Arc::new(Shared { outgoing: sender, streams: Mutex::default() });
        let mut carrier = Carrier { outgoing, shared: shared.clone() };
        let carrying = tokio::spawn(async move {
            let Carrier { outgoing, shared } = &mut carrier;
            let Err(error) = tokio::try_join!(shared.read(from, accepted), write(to, outgoing));
            tracing::debug!("a container's stream has ended: {error:#}");
        });
        Self { shared, opened: AtomicU32::new(0), _carrier: AbortOnDropHandle::new(carrying) }
    }

    pub async fn open(&self) -> Result<DuplexStream> {
        let id = self.opened.fetch_add(1, Ordering::Relaxed);
        // Registered first, since the other end may speak as soon as it hears of it.
        let stream = self.shared.attach(id);
        self.shared.send(Frame::Open(id)).await.map(|()| stream)
    }
}

async fn write(to: impl AsyncWrite + Unpin, outgoing: &mut mpsc::Receiver<Frame>) -> Result<Infallible> {
    let mut to = BufWriter::new(to);
    loop {
        let frame = timeout(BEAT, outgoing.recv()).await.ok().flatten().unwrap_or(Frame::Beat);
        to.write_all(&wire::frame(&postcard::to_stdvec(&frame)?)).await?;
        if outgoing.is_empty() {
            to.flush().await?;
        }
    }
}

impl Shared {
    fn streams(&self) -> MutexGuard<'_, HashMap<u32, Stream>> {
        self.streams.lock().expect("no holder panics")
    }

    async fn send(&self, frame: Frame) -> Result<()> {
        self.outgoing.send(frame).await.ok().context("the container's stream has ended")
    }

    /// Never waits for anything but the other end, so two ends that both write cannot block each other.
    async fn read(
        self: &Arc<Self>,
        from: impl AsyncRead + Unpin,
        accepted: Option<mpsc::UnboundedSender<DuplexStream>>,
    ) -> Result<Infallible> {
        let mut from = BufReader::new(from);
        loop {
            let frame = timeout(LONGEST_SILENCE, wire::receive(&mut from, CHUNK + FRAME_OVERHEAD)).await??;
            match postcard::from_bytes(&frame)? {
                Frame::Open(id) => accepted.as_ref().context("a stream was opened unasked")?.send(self.attach(id))?,
                Frame::Chunk(id, chunk) => {
                    let sent = self.streams().get(&id).map(|stream| stream.incoming.try_send(chunk));
                    ensure!(!matches!(sent, Some(Err(mpsc::error::TrySendError::Full(_)))), "a window was overrun");
                }
                Frame::Taken(id) => self.streams().get(&id).iter().for_each(|it| it.credit.add_permits(WINDOW / 2)),
                Frame::Close(id) => drop(self.streams().remove(&id)),
                Frame::Beat => {}
            }
        }
    }

    fn attach(self: &Arc<Self>, id: u32) -> DuplexStream {
        let ((ours, theirs), (incoming, mut chunks)) = (tokio::io::duplex(CHUNK), mpsc::channel::<Vec<u8>>(WINDOW));
        let (shared, credit) = (self.clone(), Arc::new(Semaphore::new(WINDOW)));
        self.streams().insert(id, Stream { incoming, credit: credit.clone() });
        tokio::spawn(async move {
            let (mut reader, mut writer) = tokio::io::split(ours);
            let outward = async {
                loop {
                    credit.acquire().await?.forget();
                    let mut chunk = Vec::with_capacity(CHUNK);
                    let length = reader.read_buf(&mut chunk).await?;
                    shared.send(Frame::Chunk(id, chunk)).await?;
                    if length == 0 {
                        return anyhow::Ok(());
                    }
                }
            };
            let inward = async {
                for count in 1_usize.. {
                    let chunk @ [_, ..] = &chunks.recv().await.context("closed")?[..] else { break };
                    writer.write_all(chunk).await?;
                    if count % (WINDOW / 2) == 0 {
                        shared.send(Frame::Taken(id)).await?;
                    }
                }
                Ok(writer.shutdown().await?)
            };
            tokio::try_join!(outward, inward).ok();
            shared.streams().remove(&id);
            shared.send(Frame::Close(id)).await.ok();
        });
        theirs
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn over(stream: DuplexStream, accepted: Option<mpsc::UnboundedSender<DuplexStream>>) -> Mux {
        let (from, to) = tokio::io::split(stream);
        Mux::start(from, to, accepted)
    }

    #[tokio::test]
    async fn a_stream_that_nobody_reads_holds_up_no_other_and_loses_nothing() {
        let ((near, far), (sender, mut accepted)) = (tokio::io::duplex(1000), mpsc::unbounded_channel());
        let (host, runner) = (over(near, None), over(far, Some(sender)));
        let (mut stalled, mut lively) = (host.open().await.unwrap(), host.open().await.unwrap());
        let (mut stalled_end, mut lively_end) = (accepted.recv().await.unwrap(), accepted.recv().await.unwrap());
        let mut sent = vec![0; 3 * WINDOW * CHUNK];
        fastrand::Rng::with_seed(1).fill(&mut sent);
        assert!(timeout(Duration::from_millis(300), stalled.write_all(&sent)).await.is_err());

        let mut received = vec![];
        let sending = async { lively.write_all(&sent).await.and(lively.shutdown().await) };
        tokio::try_join!(sending, lively_end.read_to_end(&mut received)).unwrap();
        assert!(received == sent);
        lively_end.write_all(b"after the end").await.unwrap();
        assert_eq!(lively.read_u8().await.unwrap(), b'a');
        assert_eq!(stalled_end.read_u8().await.unwrap(), sent[0]);

        drop(runner);
        assert!(stalled.read_u8().await.is_err() && host.open().await.is_err());
    }

    #[tokio::test]
    async fn a_runner_that_breaks_the_rules_is_cut_off() {
        let encode = |frame| wire::frame(&postcard::to_stdvec(&frame).unwrap());
        let flood = encode(Frame::Chunk(0, vec![1; CHUNK])).repeat(WINDOW + 4);
        for misdeed in [encode(Frame::Open(7)), flood, u32::MAX.to_le_bytes().into(), wire::frame(&[99])] {
            let (near, mut far) = tokio::io::duplex(CHUNK);
            let host = over(near, None);
            let _unread = host.open().await.unwrap();
            far.write_all(&misdeed).await.ok();
            timeout(Duration::from_secs(10), far.read_to_end(&mut vec![])).await.expect("it hangs up").unwrap();
        }
    }
}
