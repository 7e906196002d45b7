//! The pods that we ask for. Each meets the restricted Pod Security Standard.

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use crate::{
    adapters::sandbox::{
        WORKSPACE, bytes,
        container::{Errand, kit, memory_cap},
    },
    base::{config::SandboxSettings, random_id},
};

pub const OURS: &str = "app.kubernetes.io/managed-by=agent-fix,agent-fix/role";
pub const SANDBOX: &str = "sandbox";
pub const CANARY: &str = "canary";
/// The container that runs `runner_image`.
pub const LINK: &str = "link";
/// The annotation that says how long a pod's own worker waits for it. Another worker may have other settings.
pub const START_SECONDS: &str = "agent-fix/start-seconds";
const FILES: &str = "/files";

pub fn labels(role: &str) -> BTreeMap<String, String> {
    [("app.kubernetes.io/managed-by".into(), "agent-fix".into()), ("agent-fix/role".into(), role.into())].into()
}

/// The stream to the runner goes through a second container. Attaching to the first would copy all of it, and so the
/// repository, into the node's logs, and a process started in the first could be killed by any command.
pub fn sandbox(settings: &SandboxSettings, image: &str, checkout: Option<&str>) -> Result<Pod> {
    let mut link = own_container(settings, &Errand::Idle);
    // As a sidecar, it has run this hook before the sandbox starts, and it is ended when the sandbox ends.
    link["restartPolicy"] = "Always".into();
    let unpack = Errand::Unpack { user: settings.user_id.get(), into: FILES.into() };
    link["lifecycle"] = json!({ "postStart": { "exec": { "command": unpack.in_runner_image() } } });
    link["volumeMounts"] = json!([{ "name": "files", "mountPath": FILES }]);

    let mount = |source: &str, path: &str, read_only| json!({ "name": "files", "subPath": source[1..], "mountPath": path, "readOnly": read_only });
    let mut mounts = vec![json!({ "name": "memory", "mountPath": "/dev/shm" })];
    mounts.extend([kit::FOLDER, "/etc/passwd", "/etc/group"].map(|path| mount(path, path, true)));
    mounts.extend(kit::WRITABLE.map(|path| mount(path, path, false)));
    mounts.extend(checkout.map(|path| mount(WORKSPACE, path, false)));

    let limits = &settings.limits;
    let share = |whole: u64| (whole * u64::from(settings.kubernetes.reserved_percent.min(100)) / 100).to_string();
    let (memory, disk) = (bytes(limits.memory_megabytes), bytes(limits.disk_megabytes));
    let mut sandbox = container(SANDBOX, image, Errand::ServeLink(*limits).in_kit());
    sandbox["volumeMounts"] = mounts.into();
    sandbox["resources"] = json!({
        "requests": {
            "cpu": share(u64::from(limits.cpus.get()) * 1000) + "m",
            "memory": share(memory),
            "ephemeral-storage": share(disk),
        },
        "limits": {
            "cpu": limits.cpus.to_string(),
            "memory": memory_cap(limits).to_string(),
            // Room for a snapshot, for what is written on top, and for the kit.
            "ephemeral-storage": (2 * disk + (1 << 30)).to_string(),
        },
    });
    let volumes =
        json!([{ "name": "files", "emptyDir": {} }, { "name": "memory", "emptyDir": { "medium": "Memory" } }]);
    let mut pod = pod(settings, SANDBOX, sandbox);
    (pod["spec"]["initContainers"], pod["spec"]["volumes"]) = (json!([link]), volumes);
    Ok(serde_json::from_value(pod)?)
}

/// A pod that listens, and ends by itself.
pub fn listener(settings: &SandboxSettings, role: &str) -> Result<Pod> {
    let seconds = u64::from(settings.kubernetes.start_seconds.get()) + 120;
    Ok(serde_json::from_value(pod(settings, role, own_container(settings, &Errand::Listen { seconds })))?)
}

fn pod(settings: &SandboxSettings, role: &str, container: Value) -> Value {
    let (cluster, user) = (&settings.kubernetes, settings.user_id);
    let tolerations: Vec<_> = cluster.tolerate.iter().map(|key| json!({ "key": key, "operator": "Exists" })).collect();
    let secrets: Vec<_> = cluster.image_pull_secrets.iter().map(|name| json!({ "name": name })).collect();
    json!({
        "metadata": {
            "name": format!("agent-fix-{role}-{}", random_id()),
            "labels": labels(role),
            "annotations": { START_SECONDS: cluster.start_seconds.to_string() },
        },
        "spec": {
            "containers": [container],
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 1,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "hostname": "sandbox",
            // A look-up then fails at once, as it does in the other sandboxes, and does not wait for dropped packets.
            "dnsPolicy": "None",
            "dnsConfig": { "nameservers": ["127.0.0.1"] },
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": user,
                "runAsGroup": user,
                "seccompProfile": { "type": "RuntimeDefault" },
            },
            "runtimeClassName": cluster.runtime_class,
            "nodeSelector": cluster.node_selector,
            "tolerations": tolerations,
            "imagePullSecrets": secrets,
        },
    })
}

fn own_container(settings: &SandboxSettings, errand: &Errand) -> Value {
    let mut own = container(LINK, settings.runner_image.as_deref().unwrap_or_default(), errand.in_runner_image());
    own["resources"] = json!({
        "requests": { "cpu": "20m", "memory": "16Mi", "ephemeral-storage": "1Mi" },
        "limits": { "cpu": "1", "memory": "256Mi", "ephemeral-storage": "16Mi" },
    });
    own
}

fn container(name: &str, image: &str, command: Vec<String>) -> Value {
    json!({
        "name": name,
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "command": command,
        "workingDir": "/",
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": { "drop": ["ALL"] },
        },
    })
}
