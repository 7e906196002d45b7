#!/bin/sh -e
# Moves the workspace to commit $1, whose new objects are on standard input. Only changed files are touched.
own=$HOME/.agent-fix/git
git --git-dir="$own" index-pack --stdin >/dev/null
git read-tree -m -u HEAD "$1"
git update-ref HEAD "$1"
exec cp -p .git/index "$own/index"
