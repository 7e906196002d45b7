#!/bin/bash
# Checks each deployment file with its own tool. What a Debian or Ubuntu machine lacks goes into target/deploy-tools.
set -euo pipefail
cd "$(dirname "$0")/.."

tools=$PWD/target/deploy-tools
export PATH=$PATH:$tools/conda/bin:$tools/debian/usr/bin:$tools/node_modules/.bin
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

has() { command -v "$1" >/dev/null; }
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }
fail() { echo "error: $*" >&2 && exit 1; }

install_tools() {
    mkdir -p "$tools"
    if ! { has helm && has actionlint && [ -x "$tools/conda/bin/docker-compose" ]; }; then
        has micromamba || fail "helm, actionlint and docker-compose come from conda-forge; install micromamba"
        micromamba create --yes --quiet --prefix "$tools/conda" --override-channels --channel conda-forge \
            kubernetes-helm actionlint docker-compose
    fi
    if ! { has systemd-analyze && has npm && has promtool; }; then
        as_root apt-get update -qq
        has systemd-analyze || as_root apt-get install -y -qq --no-install-recommends systemd
        has npm || as_root apt-get install -y -qq --no-install-recommends npm
        # Only unpacked, since installing it would start a server. Newer releases package the tool by itself.
        (cd "$scratch" && { apt-get download -qq promtool 2>/dev/null || apt-get download -qq prometheus; })
        dpkg --extract "$scratch"/prom*.deb "$tools/debian"
    fi
    has dockerfile-utils || npm install --prefix "$tools" --silent --ignore-scripts dockerfile-utils@0.16.3
}

# For tools that warn, and still exit with 0.
silently() {
    local said
    if ! said=$("$@" 2>&1) || [ -n "$said" ]; then fail "$1: $said"; fi
}

lint_container() {
    silently dockerfile-utils lint deploy/Dockerfile
    cp deploy/compose/compose.yaml "$scratch"
    cp deploy/compose/env.example "$scratch/.env"
    POSTGRES_PASSWORD=any ENGINE_GROUP=1 silently "$tools/conda/bin/docker-compose" --file "$scratch/compose.yaml" config --quiet
}

lint_unit() {
    sed 's|/usr/local/bin/agent-fix|/bin/true|' deploy/systemd/agent-fix.service >"$scratch/agent-fix.service"
    silently systemd-analyze verify --recursive-errors=no "$scratch/agent-fix.service"
    systemd-analyze security --offline=true --threshold=40 "$scratch/agent-fix.service" | tail -n 1
}

lint_chart() {
    helm lint --quiet --strict deploy/helm/agent-fix --set image.repository=any,secret=any
    helm lint --quiet --strict deploy/helm/agent-fix --values deploy/tests/values.yaml
    helm template any deploy/helm/agent-fix --values deploy/tests/values.yaml >/dev/null
}

lint_alerts() {
    promtool check rules deploy/alerts.yml
    promtool test rules deploy/tests/alerts.yml
    grep --only-matching 'agent_fix_[a-z_]*' deploy/alerts.yml | sed 's/^agent_fix_//; s/_total$//' | while read -r name; do
        grep --quiet --recursive "\"$name\"" src/entry/web || fail "an alert reads agent_fix_$name, which no process reports"
    done
}

lint_versions() {
    local release rust
    release=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
    rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
    grep --quiet --line-regexp "appVersion: $release" deploy/helm/agent-fix/Chart.yaml || fail "Chart.yaml is not at $release"
    grep --quiet "^FROM rust:$rust-" deploy/Dockerfile || fail "the Dockerfile does not use Rust $rust"
}

install_tools
lint_container
lint_unit
lint_chart
lint_versions
# actionlint 1.7 is older than GitHub's `queue`.
actionlint -ignore 'unexpected key "queue" for "concurrency"' .github/workflows/*.yml deploy/github/*.yml docs/examples/*.yml
lint_alerts
