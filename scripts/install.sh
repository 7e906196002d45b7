#!/bin/bash
# Installs what `make run`, `make test` or `make lint` lacks on Debian or Ubuntu, and nothing that is there.
set -euo pipefail
cd "$(dirname "$0")/.."
goal=$1

has() { command -v "$1" >/dev/null; }
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

missing=()
need() { has "$1" || missing+=("$2"); }

need cc build-essential
need git git
need bwrap bubblewrap
need curl curl
[ -x /usr/bin/python3 ] || missing+=(python3)
[ -e /etc/ssl/certs/ca-certificates.crt ] || missing+=(ca-certificates)
case $goal in
test)
    need npm npm
    need go golang-go
    need redis-server redis-server
    /usr/bin/python3 -c "import pytest" 2>/dev/null || missing+=(python3-pytest)
    has initdb || compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || missing+=(postgresql)
    ;;
lint)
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
if ! printf '%s\n' "$wanted" "$found" | sort --version-sort --check=quiet; then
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

if [ "$goal" = test ] && ! [ tests/openapi/node_modules -nt tests/openapi/package-lock.json ]; then
    npm ci --prefix tests/openapi --silent --ignore-scripts
fi
