#!/bin/bash
# The Kubernetes cluster of with.sh, which sources this.
#
# agent-fix acts as the user `worker`, who has the documented verbs and no others, in three namespaces that enforce the
# restricted profile:
#
#   isolated    has the documented network policy, and it is enforced
#   unenforced  has the policy, and the network ignores it
#   open        has no policy

NODE=10.201.0.1
PODS=10.202.0.0/16

admin() { kubectl --kubeconfig "$ENGINES/admin.yaml" "$@"; }

# Writes a kubeconfig for a new user, who is in the given group.
add_user() {
    local token
    token=$(openssl rand -hex 20)
    echo "$token,$1,$1,$2" >>"$ENGINES/users.csv"
    cat >"$ENGINES/$1.yaml" <<YAML
current-context: $1
contexts: [{ name: $1, context: { cluster: local, user: $1 } }]
users: [{ name: $1, user: { token: "$token" } }]
clusters:
  - name: local
    cluster: { server: "https://$NODE:6443", certificate-authority: $ENGINES/tls/apiserver.crt }
YAML
}

start_control_plane() {
    ip link add node type bridge
    ip address add $NODE/32 dev node
    ip link set node up

    mkdir "$ENGINES/network"
    cat >"$ENGINES/network/pods.conflist" <<JSON
{ "name": "pods", "cniVersion": "0.4.0", "plugins": [
  { "type": "ptp", "ipam": { "type": "host-local", "subnet": "$PODS", "routes": [{ "dst": "0.0.0.0/0" }] } }
] }
JSON
    cat >"$ENGINES/containerd.toml" <<TOML
version = 2
root = "$ENGINES/containerd"
[plugins."io.containerd.grpc.v1.cri"]
cni.conf_dir = "$ENGINES/network"
cni.bin_dir = "/usr/lib/cni"
sandbox_image = "localhost/bare:1"
# Root may not lower the score on every machine.
restrict_oom_score_adj = true
TOML
    daemon containerd --config "$ENGINES/containerd.toml"

    add_user admin system:masters
    add_user worker workers
    export KUBECONFIG=$ENGINES/worker.yaml
    openssl ecparam -genkey -name prime256v1 -noout -out "$ENGINES/signing.pem"
    daemon etcd --data-dir /run/etcd
    daemon kube-apiserver --advertise-address $NODE --cert-dir "$ENGINES/tls" --etcd-servers http://127.0.0.1:2379 \
        --token-auth-file "$ENGINES/users.csv" --authorization-mode RBAC --service-cluster-ip-range 10.203.0.0/24 \
        --service-account-issuer local --service-account-{signing-key,key}-file="$ENGINES/signing.pem" \
        --kubelet-preferred-address-types InternalIP
    wait_for ctr version
}

# Stands in for a network plugin that enforces policies, of which Debian has none. No packet passes between two pods
# until both are known to be free of a policy.
enforce_policies() {
    iptables --policy FORWARD DROP
    iptables --new-chain FROM-FREE
    admin get pods --all-namespaces --watch \
        --output jsonpath='{.metadata.namespace}/{.metadata.labels.agent-fix/role} {.status.podIP}{"\n"}' |
        while read -r kind address; do
            if [ -n "$address" ] && [ "$kind" != isolated/sandbox ]; then
                iptables --append FORWARD --source "$address" --jump FROM-FREE
                iptables --append FROM-FREE --destination "$address" --jump ACCEPT
            fi
        done
}

start_node() {
    cat >"$ENGINES/kubelet.yaml" <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: { webhook: { enabled: false }, anonymous: { enabled: true } }
authorization: { mode: AlwaysAllow }
# The node is a guest on this machine, whose kernel settings, control groups and disk are not its to manage.
featureGates: { KubeletInUserNamespace: true }
cgroupsPerQOS: false
enforceNodeAllocatable: []
makeIPTablesUtilChains: false
failSwapOn: false
failCgroupV1: false
evictionHard: { nodefs.available: 100Mi }
imageGCHighThresholdPercent: 100
YAML
    wait_for admin get --raw /readyz
    daemon kubelet --kubeconfig "$ENGINES/admin.yaml" --config "$ENGINES/kubelet.yaml" --root-dir "$ENGINES/kubelet" \
        --hostname-override node --node-ip $NODE
    daemon kube-scheduler --kubeconfig "$ENGINES/admin.yaml" --leader-elect=false
    daemon kube-controller-manager --kubeconfig "$ENGINES/admin.yaml" --leader-elect=false \
        --controllers serviceaccount,nodelifecycle
    daemon enforce_policies

    for namespace in isolated unenforced open; do
        admin apply --filename - >/dev/null <<YAML
apiVersion: v1
kind: Namespace
metadata: { name: $namespace, labels: { pod-security.kubernetes.io/enforce: restricted } }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: worker, namespace: $namespace }
rules:
  - { apiGroups: [""], resources: [pods], verbs: [create, get, list, delete] }
  - { apiGroups: [""], resources: [pods/exec], verbs: [create, get] }
  - { apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: worker, namespace: $namespace }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: worker }
subjects: [{ kind: User, name: worker }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: sandboxes, namespace: $namespace }
spec:
  podSelector: { matchLabels: { agent-fix/role: sandbox } }
  policyTypes: [Ingress, Egress]
YAML
    done
    admin delete networkpolicy sandboxes --namespace open >/dev/null
    wait_for admin get serviceaccount default --namespace open
    wait_for admin wait node/node --for condition=Ready
}
