//! The calls that we make of the API server.

use std::{
    net::IpAddr,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail};
use k8s_openapi::api::{core::v1::Pod, networking::v1::NetworkPolicy};
use kube::{
    Api, Client, Config, ResourceExt,
    api::{AttachParams, AttachedProcess, DeleteParams, ListParams, PostParams},
};
use tokio::time::{sleep, timeout};

use super::{
    manifests::{LINK, OURS},
    status::{self, Progress},
};
use crate::{
    adapters::sandbox::{
        Limit,
        container::Errand,
        wire::{CHUNK, GRACE},
    },
    base::{Trouble, config::KubernetesSettings},
};

const UNREACHABLE: &str = "the server cannot reach Kubernetes; run agent-fix in a pod with a service account, or name \
    a kubeconfig in KUBECONFIG";
const FORBIDDEN: &str = "Kubernetes refuses agent-fix; give its account the Role in docs/sandboxes.md, in the \
    `namespace` under [sandboxes.kubernetes]";
const REFUSED: &str = "Kubernetes refuses a sandbox's pod; check that the `namespace` and `runtime_class` under \
    [sandboxes.kubernetes] exist, and that the namespace's rules allow [sandboxes.limits]";
const TOO_SLOW: &str = "a sandbox's pod did not start in time; make room in the cluster, or under \
    [sandboxes.kubernetes] lower `reserved_percent`, check `node_selector` or raise `start_seconds`";

#[derive(Clone)]
pub struct Cluster {
    config: Config,
    client: Client,
    start_time: Duration,
}

/// A pod that is running, and is deleted when this is dropped.
pub struct Started {
    pub address: IpAddr,
    pub image_id: String,
    own: Owned,
}

impl Cluster {
    pub async fn connect(settings: &KubernetesSettings) -> Result<Self> {
        let mut config = Config::infer().await.context(Trouble::lasting(UNREACHABLE))?;
        config.default_namespace = settings.namespace.clone().unwrap_or(config.default_namespace);
        let client = Client::try_from(config.clone()).context(Trouble::lasting(UNREACHABLE))?;
        Ok(Self { config, client, start_time: Duration::from_secs(settings.start_seconds.get().into()) })
    }

    fn pods(&self) -> Api<Pod> {
        Api::default_namespaced(self.client.clone())
    }

    pub async fn network_policies(&self) -> Result<Vec<NetworkPolicy>> {
        Ok(call(Api::default_namespaced(self.client.clone()).list(&ListParams::default())).await?.items)
    }

    /// `image` is the name by which people know the sandbox's.
    pub async fn start(&self, pod: &Pod, image: &str) -> Result<Started> {
        let (pods, name, began) = (self.pods(), pod.name_any(), Instant::now());
        let own = Owned(Some(Deletion { cluster: self.clone(), name: name.clone(), is_done: false }));
        let mut is_created = false;
        loop {
            let seen = if is_created {
                call(pods.get(&name)).await
            } else {
                call(pods.create(&PostParams::default(), pod)).await
            };
            is_created |= seen.is_ok();
            let hindrance = match seen {
                Ok(pod) => match status::progress(&pod, image)? {
                    Progress::Running { address, image_id } => return Ok(Started { address, image_id, own }),
                    Progress::Waiting(hindrance) => hindrance,
                },
                Err(error) => match Setback::of(&error) {
                    Some(Setback::Quota) => error.root_cause().to_string(),
                    Some(Setback::Exists) => {
                        is_created = true;
                        continue;
                    }
                    None => return Err(error),
                },
            };
            if began.elapsed() > self.start_time {
                bail!(anyhow!(hindrance).context(Trouble::passing(TOO_SLOW)));
            }
            sleep((began.elapsed() / 20).clamp(Duration::from_millis(100), Duration::from_secs(3))).await;
        }
    }

    pub async fn sweep(&self) {
        let swept: Result<()> = async {
            let now = jiff::Timestamp::now().as_second();
            for pod in call(self.pods().list(&ListParams::default().labels(OURS))).await? {
                if status::is_orphan(&pod, now) {
                    self.delete(&pod.name_any()).await;
                }
            }
            Ok(())
        }
        .await;
        swept.unwrap_or_else(|error| tracing::warn!("cannot clear the cluster of old sandboxes: {error:#}"));
    }

    async fn delete(&self, name: &str) {
        timeout(Duration::from_secs(10), self.pods().delete(name, &DeleteParams::default())).await.ok();
    }
}

impl Started {
    fn own(&self) -> &Deletion {
        self.own.0.as_ref().expect("present until dropped")
    }

    /// Runs an errand in the pod's own container of agent-fix.
    pub async fn exec(&self, errand: Errand) -> Result<AttachedProcess> {
        let Deletion { cluster, name, .. } = self.own();
        let streams = AttachParams::default().container(LINK).stdin(matches!(errand, Errand::Link)).stderr(false);
        let streams = streams.max_stdin_buf_size(2 * CHUNK).max_stdout_buf_size(2 * CHUNK);
        call(cluster.pods().exec(name, errand.in_runner_image(), &streams)).await
    }

    /// The pod once it has ended, which the kubelet takes a moment to report.
    async fn ended(&self) -> Option<Pod> {
        let (Deletion { cluster, name, .. }, began) = (self.own(), Instant::now());
        while began.elapsed() < GRACE {
            let pod = call(cluster.pods().get(name)).await.ok()?;
            if status::has_ended(&pod) {
                return Some(pod);
            }
            sleep(Duration::from_millis(250)).await;
        }
        None
    }

    pub async fn fatal_limit(&self) -> Option<Limit> {
        status::fatal_limit(&self.ended().await?)
    }

    /// Why the runner did not answer, if the pod tells.
    pub async fn failure(&self, image: &str) -> Option<anyhow::Error> {
        status::progress(&self.ended().await?, image).err()
    }
}

/// A refusal to create a pod that is no failure.
#[derive(Debug, PartialEq)]
enum Setback {
    /// It is full until other sandboxes end, has yet to be counted, or was written by another request at that moment.
    Quota,
    /// The client repeats a request that timed out, and the first may have gone through. Nobody else has this name.
    Exists,
}

impl Setback {
    fn of(error: &anyhow::Error) -> Option<Self> {
        let said = error.root_cause().to_string();
        let quotas = ["exceeded quota", "status unknown for quota", "cannot be fulfilled on resourcequotas"];
        let is_quota = quotas.iter().any(|words| said.contains(words));
        is_quota.then_some(Self::Quota).or(said.ends_with("already exists").then_some(Self::Exists))
    }
}

/// Gives a call a deadline, and its failure a cure.
async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    timeout(GRACE, request).await.context(Trouble::passing(UNREACHABLE))?.map_err(|error| match error {
        kube::Error::Api(status) => {
            let is_about_us = status.code == 401 || status.is_forbidden() && status.message.contains(" cannot ");
            let cure = match status.code {
                _ if is_about_us => FORBIDDEN,
                400..429 => REFUSED,
                _ => UNREACHABLE,
            };
            anyhow!(status.message).context(Trouble::passing(cure))
        }
        kube::Error::UpgradeConnection(error) if error.to_string().contains("403") => {
            anyhow!(error).context(Trouble::passing(FORBIDDEN))
        }
        error => anyhow!(error).context(Trouble::passing(UNREACHABLE)),
    })
}

struct Owned(Option<Deletion>);

struct Deletion {
    cluster: Cluster,
    name: String,
    is_done: bool,
}

impl Drop for Owned {
    fn drop(&mut self) {
        if let (Some(mut deletion), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move { deletion.run().await });
        }
    }
}

impl Deletion {
    async fn run(&mut self) {
        self.cluster.delete(&self.name).await;
        self.is_done = true;
    }
}

impl Drop for Deletion {
    /// The process is ending, and its runtime and connections with it, so this needs its own.
    fn drop(&mut self) {
        if !self.is_done {
            let delete = async {
                let client = Client::try_from(self.cluster.config.clone())?;
                Cluster { client, ..self.cluster.clone() }.delete(&self.name).await;
                anyhow::Ok(())
            };
            let alone = || tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(delete);
            std::thread::scope(|scope| scope.spawn(alone).join().ok());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use axum::{Json, Router, http::StatusCode, routing::post};
    use serde_json::json;

    use super::*;

    /// Starts a pod on an API server that refuses to create it in these ways, and then shows it running.
    async fn start_despite(refusals: Vec<(u16, &'static str)>) -> Result<Started> {
        let refusals = Arc::new(Mutex::new(refusals.into_iter()));
        let refuse = async move || {
            let (code, message) = refusals.lock().unwrap().next().unwrap();
            (
                StatusCode::from_u16(code).unwrap(),
                Json(json!({ "status": "Failure", "code": code, "message": message })),
            )
        };
        let status = json!({ "podIP": "127.0.0.1", "containerStatuses": [{ "name": "sandbox", "imageID": "id" }] });
        let pod = json!({ "metadata": { "name": "p" }, "status": status });
        let shown = Json(pod.clone());
        let api = Router::new().route("/api/v1/namespaces/default/pods", post(refuse)).fallback(async || shown);
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let config = Config::new(format!("http://{}", listener.local_addr().unwrap()).parse().unwrap());
        tokio::spawn(axum::serve(listener, api).into_future());
        let cluster = Cluster { client: config.clone().try_into().unwrap(), config, start_time: GRACE };
        let mut started = cluster.start(&serde_json::from_value(pod).unwrap(), "").await?;
        started.own.0.as_mut().unwrap().run().await;
        Ok(started)
    }

    #[tokio::test]
    async fn a_pod_starts_despite_a_contested_quota_and_a_repeated_request() {
        let refusals = vec![
            (403, "pods \"p\" is forbidden: status unknown for quota: sandboxes, resources: pods"),
            (409, "Operation cannot be fulfilled on resourcequotas \"sandboxes\": the object has been modified"),
            (403, "pods \"p\" is forbidden: exceeded quota: sandboxes, requested: pods=1"),
            (409, "pods \"p\" already exists"),
        ];
        assert_eq!(start_despite(refusals).await.unwrap().image_id, "id");
    }
}
