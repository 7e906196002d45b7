//! Sends signed deliveries as fast as they are answered. Plain writes, since it shares the server's cores.

use std::time::{Duration, Instant};

use agent_fix::adapters::github::webhook::Secret;
use futures_util::future::join_all;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

const HEAD: &str = "POST /webhook HTTP/1.1\r\nx-github-delivery: ";

pub struct Load {
    connections: Vec<TcpStream>,
    request: Vec<u8>,
    id: fn() -> u128,
}

/// As GitHub's are: a UUID of version 1, which begins with the low bits of a clock.
pub fn timed_id() -> u128 {
    let ticks = jiff::Timestamp::now().as_nanosecond() as u128 / 100;
    ticks << 96 | (ticks >> 32 & 0xffff) << 80 | u128::from(fastrand::u64(..))
}

/// Each lands at another place in an index, which is the worst case.
pub fn random_id() -> u128 {
    fastrand::u128(..)
}

impl Load {
    pub async fn connect(url: &str, connections: usize, secret: &str, body: &str, id: fn() -> u128) -> Self {
        let (address, signature) = (url.trim_start_matches("http://"), Secret::new(secret).sign(body.as_bytes()));
        let request = format!(
            "{HEAD}{:032x}\r\nhost: {address}\r\nx-github-event: issues\r\nx-hub-signature-256: {signature}\r\n\
            content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
            0,
            body.len()
        );
        let mut load = Self { connections: vec![], request: request.into(), id };
        for _ in 0..connections {
            let connection = TcpStream::connect(address).await.unwrap();
            connection.set_nodelay(true).unwrap();
            load.connections.push(connection);
        }
        load
    }

    /// Returns how many were accepted. Each connection sends at least one.
    pub async fn send_for(&mut self, time: Duration) -> usize {
        let (started, request, id) = (Instant::now(), &self.request, self.id);
        let send = async |connection: &mut TcpStream| {
            let (mut request, mut answer, mut sent) = (request.clone(), Vec::with_capacity(1024), 0);
            while sent == 0 || started.elapsed() < time {
                hex::encode_to_slice(id().to_be_bytes(), &mut request[HEAD.len()..][..32]).unwrap();
                connection.write_all(&request).await.unwrap();
                answer.clear();
                while !is_whole(&answer) {
                    assert!(connection.read_buf(&mut answer).await.unwrap() > 0);
                }
                assert!(answer.starts_with(b"HTTP/1.1 20"), "{}", String::from_utf8_lossy(&answer));
                sent += 1;
            }
            sent
        };
        join_all(self.connections.iter_mut().map(send)).await.into_iter().sum()
    }
}

fn is_whole(answer: &[u8]) -> bool {
    let Some((head, body)) = str::from_utf8(answer).unwrap().split_once("\r\n\r\n") else { return false };
    let mut headers = head.lines().filter_map(|line| line.split_once(": "));
    match headers.find(|(name, _)| name.eq_ignore_ascii_case("content-length")) {
        Some((_, length)) => Ok(body.len()) == length.parse(),
        None => body.ends_with("0\r\n\r\n"),
    }
}
