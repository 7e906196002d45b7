//! The proof that a sandbox's pod has no network. A cluster accepts network policies whether or not anything enforces
//! them, so reading them is not enough. Nor is trying, which can cover only a few addresses. We do both.

use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};
use tokio::{io::AsyncReadExt, time::timeout};

use super::{
    cluster::{Cluster, Started},
    manifests::{self, CANARY, SANDBOX},
};
use crate::{
    adapters::sandbox::{
        container::{BAD_RUNNER, BLOCKED, Errand, PORT, REACHED},
        wire::GRACE,
    },
    base::{Trouble, config::SandboxSettings},
};

const UNENFORCED: &str = "the cluster does not enforce the sandboxes' network policy, so none is started; use a network \
    plugin that enforces NetworkPolicy from a pod's first packet, such as Calico or Cilium";

/// Every connection that is tried goes to a listener that this function starts.
pub async fn prove(cluster: &Cluster, settings: &SandboxSettings) -> Result<()> {
    check_policies(&cluster.network_policies().await?)?;
    let listener = async |role| cluster.start(&manifests::listener(settings, role)?, "").await;
    let (target, witness, sandbox) = tokio::try_join!(listener(CANARY), listener(CANARY), listener(SANDBOX))?;

    // A connection that fails shows nothing until the same listener is known to take others.
    let began = Instant::now();
    while tokio::try_join!(reaches(&witness, &target), reaches(&sandbox, &sandbox))? != (true, true) {
        let cure = format!(
            "the sandboxes' network policy cannot be proved, since two pods that it does not cover cannot reach each \
            other; let pods labeled agent-fix/role={CANARY} do so on port {PORT}"
        );
        ensure!(began.elapsed() < GRACE, Trouble::passing(cure));
    }
    let crossings = tokio::try_join!(reaches(&sandbox, &target), reaches(&witness, &sandbox))?;
    ensure!(crossings == (false, false), Trouble::lasting(UNENFORCED));
    Ok(())
}

async fn reaches(from: &Started, to: &Started) -> Result<bool> {
    let (mut process, mut answer) = (from.exec(Errand::Dial(to.address)).await?, String::new());
    timeout(GRACE, process.stdout().context("no output")?.take(100).read_to_string(&mut answer)).await??;
    match &answer[..] {
        REACHED => Ok(true),
        BLOCKED => Ok(false),
        _ => bail!(Trouble::passing(BAD_RUNNER)),
    }
}

/// Policies only ever add to what is allowed. So some must cover a sandbox each way, and none may allow it anything.
fn check_policies(policies: &[NetworkPolicy]) -> Result<()> {
    let (labels, mut covered) = (manifests::labels(SANDBOX), vec![]);
    for policy in policies {
        let rules = policy.spec.clone().unwrap_or_default();
        if !Selector::try_from(rules.pod_selector.unwrap_or_default())?.matches(&labels) {
            continue;
        }
        for way in rules.policy_types.unwrap_or_default() {
            let allowed = if way == "Ingress" {
                rules.ingress.as_ref().map(Vec::len)
            } else {
                rules.egress.as_ref().map(Vec::len)
            };
            let cure = format!(
                "the network policy `{}` allows sandboxes some traffic; make its selector leave out pods labeled \
                agent-fix/role={SANDBOX}",
                policy.name_any()
            );
            ensure!(allowed.unwrap_or(0) == 0, Trouble::lasting(cure));
            covered.push(way);
        }
    }
    let cure = format!(
        "no network policy cuts sandboxes off; add the one in docs/sandboxes.md, which denies Ingress and Egress to \
        pods labeled agent-fix/role={SANDBOX}"
    );
    ensure!(["Ingress", "Egress"].iter().all(|way| covered.iter().any(|it| it == way)), Trouble::lasting(cure));
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn policies_must_cover_a_sandbox_both_ways_and_allow_it_nothing() {
        let check = |rules: &[&Value]| {
            let policy = |rules| serde_json::from_value(json!({ "metadata": { "name": "p" }, "spec": rules })).unwrap();
            check_policies(&rules.iter().map(policy).collect::<Vec<_>>())
                .map_or_else(|error| error.to_string(), |()| "fine".into())
        };
        let role = |role| json!({ "matchLabels": { "agent-fix/role": role } });
        let denial = json!({ "podSelector": role("sandbox"), "policyTypes": ["Ingress", "Egress"] });
        let [inward, outward] = ["Ingress", "Egress"].map(|way| json!({ "podSelector": {}, "policyTypes": [way] }));
        let dns =
            |pods| json!({ "podSelector": pods, "policyTypes": ["Egress"], "egress": [{ "ports": [{ "port": 53 }] }] });
        let others =
            json!({ "matchExpressions": [{ "key": "agent-fix/role", "operator": "NotIn", "values": ["sandbox"] }] });
        let any_role = json!({ "matchExpressions": [{ "key": "agent-fix/role", "operator": "Exists" }] });
        for (rules, expected) in [
            (&[&denial, &dns(role("canary")), &dns(others)][..], "fine"),
            (&[&inward, &outward], "fine"),
            (&[], "no network policy"),
            (&[&inward], "no network policy"),
            (&[&denial, &dns(json!({}))], "the network policy `p` allows"),
            (&[&denial, &dns(any_role)], "the network policy `p` allows"),
        ] {
            assert!(check(rules).starts_with(expected), "{rules:?}: {}", check(rules));
        }
    }
}
