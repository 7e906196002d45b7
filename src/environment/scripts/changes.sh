#!/bin/sh -e
# Prints the workspace's changes since commit $1, unaffected by what was done to its own repository or settings.
export GIT_DIR="$HOME/.agent-fix/git" GIT_WORK_TREE="$PWD" GIT_CONFIG_GLOBAL=/dev/null
git -c core.checkStat=minimal -c core.trustctime=false -c core.looseCompression=0 add --all
exec git diff-index --cached --binary --patch -M "$1"
