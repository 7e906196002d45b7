#!/bin/bash
# fuzz/run.sh [SECONDS [PARSER...]] fuzzes each parser in turn. It needs a C++ compiler, and no nightly Rust.
# What it learns stays in target/fuzz, as does each input that panics, hangs or takes too much memory.
set -euo pipefail
cd "$(dirname "$0")/.."
seconds=${1:-60}
parsers=("${@:2}")
[ ${#parsers[@]} -gt 0 ] || parsers=(fuzz/seeds/*)

RUSTC_WORKSPACE_WRAPPER=$PWD/fuzz/instrument.sh cargo build --locked --features fuzz --example fuzz
status=0
for parser in "${parsers[@]##*/}"; do
    kept=target/fuzz/$parser
    mkdir -p "$kept"
    PARSER=$parser target/debug/examples/fuzz -max_total_time="$seconds" -max_len=4096 -timeout=10 \
        -rss_limit_mb=1024 -artifact_prefix="$kept-" "$kept" "fuzz/seeds/$parser" 2>"$kept.log" || status=1
    echo "$parser: $(grep -E 'panicked|ERROR|DONE|written to' "$kept.log")"
done
exit $status
