//! The only way out of a sandbox, open during set-up alone: an HTTP proxy to package registries.

use std::{
    collections::{BTreeSet, HashMap, hash_map::Entry},
    convert::Infallible,
    net::SocketAddr,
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
use tokio::{net::TcpStream, sync::OnceCell};
use tokio_util::task::AbortOnDropHandle;
use tower_service::Service;
use url::{Position, Url};

use super::{
    Duplex, Sandbox,
    registries::{Access, Guarded, Registries, is_public},
};
use crate::base::config::SandboxSettings;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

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
    /// Some tools open a connection for every package, which is more look-ups than a resolver may answer.
    addresses: tokio::sync::Mutex<HashMap<String, Vec<SocketAddr>>>,
    http: OnceCell<reqwest::Client>,
}

#[derive(Debug)]
struct Refused(String);

impl std::fmt::Display for Refused {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.0)
    }
}

impl Proxy {
    pub async fn open(sandbox: &mut dyn Sandbox, settings: &SandboxSettings) -> Result<Self> {
        let port = sandbox.forward_port().await?;
        let url = port.url();
        let registries = Registries::detect(settings)?;
        let variables = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"];
        let env =
            variables.map(|name| (name.to_owned(), url.clone())).into_iter().chain(registries.env.clone()).collect();
        let gate = Arc::new(Gate {
            registries,
            upstream: Matcher::from_env(),
            refused: Mutex::default(),
            addresses: Default::default(),
            http: OnceCell::new(),
        });
        Ok(Self { env, gate: gate.clone(), _server: port.serve(move |client| serve(client, gate.clone())) })
    }

    /// Some of the `host:port` pairs that were turned away.
    pub fn refused(&self) -> Vec<String> {
        self.gate.refused.lock().expect("no holder panics").iter().cloned().collect()
    }
}

async fn serve(client: Box<dyn Duplex>, gate: Arc<Gate>) -> Result<()> {
    let tunnel = Mutex::new(None);
    let service = service_fn(|mut request: Request<Incoming>| async {
        let reply = async {
            if request.method() != Method::CONNECT {
                return gate.download(request).await;
            }
            let registry = tokio::time::timeout(CONNECT_TIMEOUT, gate.connect(&request)).await??;
            *tunnel.lock().expect("no holder panics") = Some((hyper::upgrade::on(&mut request), registry));
            Ok(Response::default())
        };
        let refusal = |error: anyhow::Error| {
            // Package tools retry after a 502, and give up after a 403.
            let status = if error.is::<Refused>() { StatusCode::FORBIDDEN } else { StatusCode::BAD_GATEWAY };
            tracing::info!("set-up's proxy: {error:#}");
            (status, format!("agent-fix proxy: {error:#}\n")).into_response()
        };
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
        let port = request.uri().port_u16().context("the request names no port")?;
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
        let addresses = match self.addresses.lock().await.entry(format!("{host}:{port}")) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(unknown) => {
                let found = tokio::net::lookup_host(unknown.key()).await?.collect();
                unknown.insert(found).clone()
            }
        };
        let addresses: Vec<_> =
            addresses.into_iter().filter(|to| access == Access::AnyAddress || is_public(to.ip())).collect();
        if addresses.is_empty() {
            return self.refuse(format!("{host}:{port}"));
        }
        let registry = TcpStream::connect(&addresses[..]).await?;
        registry.set_nodelay(true)?;
        Ok(registry)
    }

    /// Relays a download in plain HTTP: from a mirror that speaks it, or from a registry that needs a credential.
    async fn download(&self, request: Request<Incoming>) -> Result<Response<Body>> {
        ensure!(matches!(*request.method(), Method::GET | Method::HEAD), Refused("only downloads are allowed".into()));
        let url = Url::parse(&request.uri().to_string())?;
        let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(80));
        let guarded = self.registries.guarded(&url);
        if guarded.is_none() && self.registries.access(host, port) != Access::AnyAddress {
            return self.refuse(format!("{host}:{port}"));
        }
        let build = async || {
            reqwest::Client::builder()
                .redirect(reqwest::redirect::Policy::none())
                .connect_timeout(CONNECT_TIMEOUT)
                .build()
        };
        let origin = &guarded.map_or(&url, |registry| &registry.real)[..Position::BeforePath];
        let mut onward = self
            .http
            .get_or_try_init(build)
            .await?
            .request(request.method().clone(), format!("{origin}{}", &url[Position::BeforePath..]));
        for (name, value) in
            request.headers().iter().filter(|(name, _)| [header::ACCEPT, header::USER_AGENT].contains(name))
        {
            onward = onward.header(name, value);
        }
        let Some(registry) = guarded else { return Ok(Response::from(onward.send().await?).map(Body::new)) };
        keep_links_inside(onward.header(header::AUTHORIZATION, &registry.authorization).send().await?, registry).await
    }

    fn refuse<T>(&self, target: String) -> Result<T> {
        let mut refused = self.refused.lock().expect("no holder panics");
        if refused.len() < 10 {
            refused.insert(target.clone());
        }
        bail!(Refused(format!("{target} is not an allowed registry")))
    }
}

/// An index links to its own files by their real address, where they would be asked for without the credential.
async fn keep_links_inside(answer: reqwest::Response, registry: &Guarded) -> Result<Response<Body>> {
    let inside =
        |text: &str| text.replace(&registry.real[..Position::BeforePath], &registry.inside[..Position::BeforePath]);
    let header = |name| answer.headers().get(name).and_then(|value| value.to_str().ok()).map(String::from);
    let (kind, location) = (header(header::CONTENT_TYPE).unwrap_or_default(), header(header::LOCATION));
    let mut response = Response::builder().status(answer.status()).header(header::CONTENT_TYPE, &kind);
    if let Some(location) = location {
        response = response.header(header::LOCATION, inside(&location));
    }
    let is_index = kind.contains("json") || kind.contains("html");
    Ok(response.body(if is_index {
        inside(&answer.text().await?).into()
    } else {
        Body::from_stream(answer.bytes_stream())
    })?)
}
