//! The only way out of a sandbox, open during set-up alone: an HTTP proxy to package registries.

use std::{
    collections::BTreeSet,
    convert::Infallible,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use axum::{
    body::Body,
    http::{Method, Request, Response, StatusCode, Uri, header},
    response::IntoResponse,
};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::{
    client::{
        legacy::connect::{HttpConnector, proxy::Tunnel},
        proxy::matcher::Matcher,
    },
    rt::TokioIo,
};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;
use tower_service::Service;

use super::{
    Sandbox,
    registries::{Access, Registries, is_public},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_CONNECTIONS: usize = 256;

/// Serves one sandbox until dropped.
pub struct Proxy {
    /// What makes a command use the proxy and the operator's mirrors.
    pub env: Vec<(String, String)>,
    gate: Arc<Gate>,
    _server: AbortOnDropHandle<()>,
}

struct Gate {
    registries: Registries,
    /// The operator's own proxy, if their environment names one.
    upstream: Matcher,
    refused: Mutex<BTreeSet<String>>,
}

impl Proxy {
    pub async fn open(sandbox: &mut dyn Sandbox, allow_hosts: &[String]) -> Result<Self> {
        let listener = sandbox.forward_port().await?;
        let url = format!("http://{}", listener.local_addr()?);
        let registries = Registries::detect(allow_hosts);
        let variables = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"];
        let env =
            variables.map(|name| (name.to_owned(), url.clone())).into_iter().chain(registries.env.clone()).collect();
        let gate = Arc::new(Gate { registries, upstream: Matcher::from_env(), refused: Mutex::default() });
        Ok(Self { env, _server: AbortOnDropHandle::new(tokio::spawn(accept(listener, gate.clone()))), gate })
    }

    /// Some of the `host:port` pairs that were turned away.
    pub fn refused(&self) -> Vec<String> {
        self.gate.refused.lock().expect("no holder panics").iter().cloned().collect()
    }
}

async fn accept(listener: TcpListener, gate: Arc<Gate>) {
    let mut connections = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        if connections.len() < MAX_CONNECTIONS {
            connections.spawn(serve(client, gate.clone()));
        }
    }
}

async fn serve(client: TcpStream, gate: Arc<Gate>) -> Result<()> {
    client.set_nodelay(true)?;
    let tunnel = Mutex::new(None);
    let service = service_fn(|mut request: Request<Incoming>| async {
        let reply = async {
            let registry = tokio::time::timeout(CONNECT_TIMEOUT, gate.connect(&request)).await??;
            if request.method() != Method::CONNECT {
                return forward(request, registry).await;
            }
            *tunnel.lock().expect("no holder panics") = Some((hyper::upgrade::on(&mut request), registry));
            Ok(Response::default())
        };
        let refusal = |error| (StatusCode::FORBIDDEN, format!("agent-fix proxy: {error:#}\n")).into_response();
        Ok::<_, Infallible>(reply.await.unwrap_or_else(refusal))
    });
    http1::Builder::new().serve_connection(TokioIo::new(client), service).with_upgrades().await?;
    if let Some((upgrade, mut registry)) = tunnel.into_inner().expect("no holder panics") {
        tokio::io::copy_bidirectional(&mut TokioIo::new(upgrade.await?), &mut registry).await?;
    }
    Ok(())
}

impl Gate {
    async fn connect(&self, request: &Request<Incoming>) -> Result<TcpStream> {
        let host = request.uri().host().context("the request names no host")?;
        let port = request.uri().port_u16().unwrap_or(80);
        let access = self.registries.access(host, port);
        if access == Access::Refused {
            return self.refuse(format!("{host}:{port}"));
        }
        let target: Uri = format!("https://{host}:{port}").parse()?;
        if let Some(upstream) = self.upstream.intercept(&target) {
            let mut tunnel = Tunnel::new(upstream.uri().clone(), HttpConnector::new());
            if let Some(credentials) = upstream.basic_auth() {
                tunnel = tunnel.with_auth(credentials.clone());
            }
            return Ok(tunnel.call(target).await?.into_inner());
        }
        // Resolved once, so the address that was checked is the one connected to.
        let addresses = tokio::net::lookup_host(format!("{host}:{port}")).await?;
        let addresses: Vec<_> = addresses.filter(|to| access == Access::AnyAddress || is_public(to.ip())).collect();
        if addresses.is_empty() {
            return self.refuse(format!("{host}:{port}"));
        }
        let registry = TcpStream::connect(&addresses[..]).await?;
        registry.set_nodelay(true)?;
        Ok(registry)
    }

    fn refuse(&self, target: String) -> Result<TcpStream> {
        let mut refused = self.refused.lock().expect("no holder panics");
        if refused.len() < 10 {
            refused.insert(target.clone());
        }
        bail!("{target} is not an allowed registry")
    }
}

/// Relays a download from a mirror that speaks plain HTTP.
async fn forward(mut request: Request<Incoming>, registry: TcpStream) -> Result<Response<Body>> {
    ensure!(matches!(*request.method(), Method::GET | Method::HEAD), "only downloads are allowed");
    let authority = request.uri().authority().context("the request names no host")?.as_str().parse()?;
    request.headers_mut().insert(header::HOST, authority);
    *request.uri_mut() = request.uri().path_and_query().map_or("/", |path| path.as_str()).parse()?;
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(registry)).await?;
    tokio::spawn(connection);
    Ok(sender.send_request(request).await?.map(Body::new))
}
