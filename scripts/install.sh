#!/bin/bash
# Installs what a goal lacks on Debian or Ubuntu, and nothing that is there: `run`, `test`, `bench`, `engines` or `lint`.
set -euo pipefail
cd "$(dirname "$0")/.."
goal=$1

has() { command -v "$1" >/dev/null; }
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }
fail() { echo "$1" >&2 && exit 2; }

missing=()
need() { has "$1" || missing+=("$2"); }

if [ "$(uname)" = Linux ]; then
    PATH=$PATH:/usr/sbin:/sbin
    need cc build-essential
    need git git
    need bwrap bubblewrap
    need curl curl
    [ -x /usr/bin/python3 ] || missing+=(python3)
    [ -e /etc/ssl/certs/ca-certificates.crt ] || missing+=(ca-certificates)
elif [ "$goal" != run ]; then
    fail "This needs Linux. Elsewhere, only \`make run\` works."
elif ! xcode-select --print-path >/dev/null 2>&1; then
    fail "Install a C compiler and git with \`xcode-select --install\`."
elif ! docker info >/dev/null 2>&1; then
    fail "On macOS the sandbox is Docker. Install and start Docker Desktop, Colima or OrbStack."
fi
case $goal in
test)
    need npm npm
    need go golang-go
    need redis-server redis-server
    need chromium chromium
    need chromedriver chromium-driver
    /usr/bin/python3 -c "import pytest" 2>/dev/null || missing+=(python3-pytest)
    has initdb || compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || missing+=(postgresql)
    ;;
bench)
    need npm npm
    need socat socat
    need rg ripgrep
    [ -x /usr/bin/time ] || missing+=(time)
    python3 -m pip --version >/dev/null 2>&1 || missing+=(python3-pip)
    has initdb || compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || missing+=(postgresql)
    ;;
engines)
    need dockerd docker.io
    # From Debian 13 on, the client is a package of its own.
    has docker || ! apt-cache show docker-cli 2>/dev/null | grep -q '^Package' || missing+=(docker-cli)
    need containerd containerd
    need podman podman
    need runsc runsc
    need ip iproute2
    need iptables iptables
    need openssl openssl
    [ -x /usr/lib/cni/ptp ] || missing+=(containernetworking-plugins)
    [ -x /bin/busybox ] || missing+=(busybox-static)
    ;;
lint)
    need npm npm
    need mypy mypy
    need shellcheck shellcheck
    ;;
esac
if [ ${#missing[@]} -gt 0 ]; then
    echo "Installing ${missing[*]}" >&2
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
fi

wanted=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
found=$(rustc --version 2>/dev/null | cut -d' ' -f2 || true)
if ! printf '%s\n' "$wanted" "$found" | sort -V -C; then
    echo "Installing Rust $wanted" >&2
    has rustup || curl --proto =https -fsS https://sh.rustup.rs | sh -s -- -y --no-modify-path --default-toolchain none
    rustup override set "$wanted"
fi

if [ "$(id -u)" != 0 ] && grep -qs 1 /proc/sys/kernel/apparmor_restrict_unprivileged_userns; then
    profile=/etc/apparmor.d/agent-fix-$(pwd | cksum | cut -d' ' -f1)
    if [ ! -e "$profile" ]; then
        echo "Letting this checkout's builds create user namespaces, in $profile" >&2
        sed "s|^profile agent-fix [^ ]*|profile ${profile##*/} \"$PWD/target/**\"|" deploy/apparmor/agent-fix |
            as_root tee "$profile" >/dev/null
        as_root apparmor_parser --replace "$profile"
    fi
fi

if [ "$goal" = test ] || [ "$goal" = lint ]; then
    for folder in tests/openapi tests/browser; do
        if ! [ $folder/node_modules -nt $folder/package-lock.json ]; then
            npm ci --prefix $folder --silent --ignore-scripts
        fi
    done
fi

# For what Debian lacks.
from_conda_forge() {
    has micromamba || fail "Some tools come from conda-forge. Install micromamba: https://mamba.readthedocs.io"
    echo "Installing ${*:2} in target/$1" >&2
    micromamba create --quiet --yes --prefix "$PWD/target/$1" --override-channels --channel conda-forge "${@:2}" >&2
}

if [ "$goal" = lint ] && ! has cargo-deny; then
    from_conda_forge deny cargo-deny
fi
if [ "$goal" = engines ] && ! [ -x target/kubernetes/bin/kubelet ]; then
    from_conda_forge kubernetes kubernetes-{server,node,client}=1.34 etcd
fi

# A Mac's binary cannot be the runner inside a container. Docker's cache makes this quick after the first time.
if [ "$(uname)" != Linux ]; then
    echo "Building agent-fix for Linux, to run inside the sandboxes" >&2
    docker build --file deploy/Dockerfile --tag "agent-fix:$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)" . >&2
fi
