#!/bin/bash
# with.sh PROGRAM COMMAND...: runs COMMAND beside Docker, Podman and a Kubernetes cluster of one node.
#
# PROGRAM is the agent-fix binary for the runner's image. It all runs as root, in namespaces of its own: nothing
# reaches the machine's network or its own engines, and nothing outlives COMMAND. $ENGINES names the folder that holds
# the sockets, the logs and the kubeconfig.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)

if [ "$(id -u)" != 0 ]; then
    exec sudo env "PATH=$PATH" "$0" "$@"
elif [ $$ != 1 ]; then
    ENGINES=$(mktemp -d /var/tmp/engines.XXXXXX)
    trap 'rm -rf "$ENGINES"' EXIT
    ENGINES=$ENGINES PATH=${KUBERNETES_PREFIX:-$here/../../target/kubernetes}/bin:$PATH:/usr/sbin:/sbin \
        unshare --mount --net --pid --mount-proc --kill-child "$0" "$@"
    exit
fi
program=$1
shift

daemon() { (cd "$ENGINES" && "$@") </dev/null >"$ENGINES/$1.log" 2>&1 & }

wait_for() {
    local deadline=$((SECONDS + 120))
    until "$@" >/dev/null 2>&1; do
        if ((SECONDS > deadline)); then
            tail -n 10 "$ENGINES"/*.log >&2
            echo "Waited in vain for: $*" >&2
            return 1
        fi
        sleep 0.3
    done
}

# The engines keep state in these whatever they are told.
for folder in /run /var/lib/containers /var/lib/cni /var/lib/kubelet /var/log /etc/docker; do
    mkdir -p $folder
    mount -t tmpfs engines $folder
done
mount --make-rshared /
ip link set lo up
unset "${!DOCKER_@}" {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY

# shellcheck source=scripts/engines/cluster.sh
source "$here/cluster.sh"
start_control_plane

echo '{ "runtimes": { "gvisor": { "path": "runsc", "runtimeArgs": ["--network=none"] } } }' >/etc/docker/daemon.json
daemon dockerd --host "unix://$ENGINES/docker.sock" --data-root "$ENGINES/docker" --bridge none --iptables=false \
    --containerd /run/containerd/containerd.sock

export CONTAINERS_CONF=$ENGINES/podman.conf CONTAINERS_STORAGE_CONF=$ENGINES/storage.conf
printf '[containers]\ndefault_ulimits = []\n[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "file"\n' \
    >"$CONTAINERS_CONF"
printf '[storage]\ndriver = "overlay"\nrunroot = "/run/podman"\ngraphroot = "%s"\n' "$ENGINES/podman" \
    >"$CONTAINERS_STORAGE_CONF"
daemon podman system service --time 0 "unix://$ENGINES/podman.sock"

"$here/folders.sh" "$program" "$ENGINES/folders"
for engine in docker podman; do
    wait_for docker --host "unix://$ENGINES/$engine.sock" version
done
for name in bare tools runner; do
    "$here/import.sh" "$ENGINES/folders/$name" "localhost/$name:1" docker podman kubernetes
done
start_node

"$@"
