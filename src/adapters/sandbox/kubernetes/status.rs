//! What a pod's status means to us. Pure.

use std::net::IpAddr;

use anyhow::{Error, Result, anyhow};
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};

use super::manifests::{LINK, START_SECONDS};
use crate::{
    adapters::sandbox::{
        Limit,
        container::{self, BAD_RUNNER},
    },
    base::Trouble,
};

const PULL_FAILURES: &[&str] = &["ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"];
const START_FAILURES: &[&str] = &["CrashLoopBackOff", "RunContainerError", "PostStartHookError"];
/// How long a pod that failed is left for its worker to read the cause.
const FAILURE_SECONDS: i64 = 60;

const ENDED: &str = "a sandbox's pod ended as it started; check that its image suits the nodes' processors, and that \
    `runtime_class` works on them";

#[derive(Debug, PartialEq)]
pub enum Progress {
    /// With what holds it up.
    Waiting(String),
    Running {
        address: IpAddr,
        image_id: String,
    },
}

fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status
        .iter()
        .flat_map(|status| [&status.init_container_statuses, &status.container_statuses])
        .flatten()
        .flatten()
}

fn detail(reason: &Option<String>, message: &Option<String>) -> String {
    [reason, message].into_iter().flatten().cloned().collect::<Vec<_>>().join(": ")
}

/// An error when the pod will never run. `image` is the name by which people know the sandbox's.
pub fn progress(pod: &Pod, image: &str) -> Result<Progress> {
    let status = pod.status.clone().unwrap_or_default();
    let mut hindrance = None;
    // The sandbox's own failure comes first, since its link is ended with it.
    for container in containers(pod).collect::<Vec<_>>().into_iter().rev() {
        let state = container.state.clone().unwrap_or_default();
        let blame = |cause: String, trouble| -> Error {
            anyhow!(cause).context(if container.name == LINK { Trouble::passing(BAD_RUNNER) } else { trouble })
        };
        if let Some(ended) = state.terminated {
            let cause = detail(&ended.reason, &ended.message);
            let trouble = container::lack_of_shell(image, &cause).unwrap_or_else(|| Trouble::passing(ENDED));
            return Err(blame(cause, trouble));
        }
        if let Some(waiting) = state.waiting {
            let cause = detail(&waiting.reason, &waiting.message);
            match waiting.reason.as_deref().unwrap_or_default() {
                reason if PULL_FAILURES.contains(&reason) => return Err(blame(cause, container::unpulled(image))),
                reason if START_FAILURES.contains(&reason) => return Err(blame(cause, Trouble::passing(ENDED))),
                _ => hindrance = Some(cause),
            }
        }
    }
    if status.phase.as_deref() == Some("Failed") {
        return Err(anyhow!(detail(&status.reason, &status.message)).context(Trouble::passing(ENDED)));
    }
    let main = status.container_statuses.iter().flatten().next().filter(|_| hindrance.is_none());
    Ok(match (main, status.pod_ip.and_then(|address| address.parse().ok())) {
        (Some(main), Some(address)) if !main.image_id.is_empty() => {
            Progress::Running { address, image_id: main.image_id.clone() }
        }
        _ => {
            let unmet = status.conditions.iter().flatten().find(|condition| condition.status == "False");
            Progress::Waiting(
                hindrance.or(unmet.map(|unmet| detail(&unmet.reason, &unmet.message))).unwrap_or_default(),
            )
        }
    })
}

pub fn has_ended(pod: &Pod) -> bool {
    matches!(pod.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed"))
}

/// On version 2 control groups, a container that runs out of memory loses every process, the runner too.
pub fn fatal_limit(pod: &Pod) -> Option<Limit> {
    let ends = containers(pod)
        .filter(|container| container.name != LINK)
        .filter_map(|it| it.state.as_ref()?.terminated.as_ref());
    if ends.filter_map(|ended| ended.reason.as_deref()).any(|reason| reason == "OOMKilled") {
        return Some(Limit::Memory);
    }
    // A node that is short of disk evicts too, in other words, and that is no fault of the sandbox.
    let status = pod.status.as_ref().filter(|status| status.reason.as_deref() == Some("Evicted"))?;
    status.message.as_ref()?.contains("exceeds the total limit").then_some(Limit::Disk)
}

/// A running pod is never an orphan for long: its runner ends with its worker's stream.
pub fn is_orphan(pod: &Pod, now: i64) -> bool {
    let patience = pod.metadata.annotations.as_ref().and_then(|notes| notes.get(START_SECONDS)?.parse::<u32>().ok());
    let created = pod.metadata.creation_timestamp.as_ref().map_or(now, |time| time.0.as_second());
    let ends =
        containers(pod).filter_map(|container| container.state.as_ref()?.terminated.as_ref()?.finished_at.as_ref());
    let ended = ends.map(|time| time.0.as_second()).max().unwrap_or(created);
    match pod.status.as_ref().and_then(|status| status.phase.as_deref()) {
        Some("Succeeded") => true,
        Some("Failed") => now - ended > FAILURE_SECONDS,
        Some("Pending") => patience.is_some_and(|seconds| now - created > 2 * i64::from(seconds)),
        _ => false,
    }
}

/// The name that makes every node run this very content. An image that was loaded onto the nodes has none.
pub fn pinned(image: &str, image_id: &str) -> Option<String> {
    let (source, digest) = image_id.split_once('@')?;
    let repository = container::repository(image);
    (source == repository || source.ends_with(&format!("/{repository}"))).then(|| format!("{repository}@{digest}"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pod(status: Value) -> Pod {
        let metadata = json!({ "creationTimestamp": "1970-01-01T00:00:00Z", "annotations": { START_SECONDS: "600" } });
        serde_json::from_value(json!({ "metadata": metadata, "status": status })).unwrap()
    }

    fn failed(reason: &str) -> Pod {
        let state =
            json!({ "terminated": { "reason": reason, "exitCode": 137, "finishedAt": "1970-01-01T01:00:00Z" } });
        pod(json!({ "phase": "Failed", "containerStatuses": [{ "name": "sandbox", "state": state }] }))
    }

    #[test]
    fn only_a_pods_own_excess_is_held_against_it() {
        let evicted = |message| pod(json!({ "phase": "Failed", "reason": "Evicted", "message": message }));
        let own = evicted("Pod ephemeral local storage usage exceeds the total limit of containers 1Gi. ");
        let nodes = evicted("The node was low on resource: ephemeral-storage. ");
        assert_eq!(
            [failed("OOMKilled"), failed("Error"), own, nodes].each_ref().map(fatal_limit),
            [Some(Limit::Memory), None, Some(Limit::Disk), None]
        );
    }

    #[test]
    fn a_pod_that_a_live_worker_may_want_is_no_orphan() {
        let in_phase = |phase| pod(json!({ "phase": phase }));
        for (pod, now, expected) in [
            (in_phase("Succeeded"), 0, true),
            (in_phase("Running"), 999_999, false),
            (in_phase("Pending"), 600, false),
            (in_phase("Pending"), 1300, true),
            (failed("Error"), 3630, false),
            (failed("Error"), 3700, true),
        ] {
            assert_eq!(is_orphan(&pod, now), expected, "{:?} at {now}", pod.status);
        }
    }

    #[test]
    fn an_image_is_pinned_only_by_a_digest_that_its_registry_knows() {
        for id in ["docker.io/library/python@sha256:ab", "docker-pullable://python@sha256:ab"] {
            assert_eq!(pinned("python:3.12", id).as_deref(), Some("python@sha256:ab"));
        }
        for id in ["sha256:ab", "docker.io/library/import-2027-01-02@sha256:ab", "docker.io/library/ipython@sha256:ab"]
        {
            assert_eq!(pinned("python:3.12", id), None);
        }
    }
}
