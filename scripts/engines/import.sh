#!/bin/bash
# import.sh FOLDER NAME ENGINE...: makes an image of a folder, in each of the named engines of with.sh.
set -euo pipefail
folder=$1 name=$2
shift 2

on_docker() { docker --host "unix://$ENGINES/docker.sock" "$@"; }

# Kubernetes keeps a pod's namespaces open by running an image's own command.
tar --create --directory "$folder" . |
    on_docker import --change 'ENV PATH=/usr/bin' --change 'CMD ["sleep", "1000000"]' - "$name" >/dev/null
for engine; do
    case $engine in
    podman) on_docker save "$name" | podman load --quiet >/dev/null ;;
    kubernetes) on_docker save "$name" | ctr --namespace k8s.io images import - >/dev/null ;;
    esac
done
