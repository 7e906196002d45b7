#!/bin/bash
# install.sh PEER...: installs each into target/peers from its registry, unless it is there at these versions.
#
#   node     Probot, sandbox-runtime and Octokit's example payloads, with our drivers beside them
#   sqlite   Probot's SQLite driver, compiled here since its ready-made builds are not in the registry
#   mini     mini-swe-agent
#   inspect  Inspect
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$here/../../target/peers"
cd "$here/../../target/peers"

# once NAME VERSIONS COMMAND...
once() {
    [ "$(cat "$1.installed" 2>/dev/null)" != "$2" ] || return 0
    echo "Installing $1 in target/peers" >&2
    "${@:3}" >&2
    echo "$2" >"$1.installed"
}

# The distribution's Python is an optimised build, and bytecode is compiled now so that no run pays for it.
python_packages() {
    [ -x uv/bin/uv ] || python3 -m pip install --quiet --target uv uv
    uv/bin/uv venv --quiet --clear --python /usr/bin/python3 "$1"
    uv/bin/uv pip install --quiet --compile-bytecode --python "$1/bin/python" "${@:2}"
}

python_peer() { once "$1" "${*:2}" python_packages "$@"; }

for peer; do
    case $peer in
    node)
        mkdir -p node
        cp "$here"/*.{json,mjs} node
        once node "$(cksum <node/package.json)" npm install --prefix node --silent --ignore-scripts
        ;;
    sqlite)
        once sqlite "$(cat node.installed) $(node --version)" \
            env npm_config_build_from_source=true "npm_config_nodedir=$(node -p 'path.join(process.execPath, "../..")')" \
            npm rebuild --prefix node --silent better-sqlite3
        ;;
    mini) python_peer mini mini-swe-agent==2.4.6 litellm==1.115.1 openai==3.77.0 ;;
    inspect) python_peer inspect inspect-ai==0.3.299 openai==3.77.0 ;;
    *) echo "There is no peer \`$peer\`." >&2 && exit 2 ;;
    esac
done
