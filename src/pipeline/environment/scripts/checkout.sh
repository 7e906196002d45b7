#!/bin/sh -e
# Moves the workspace to commit $1, whose new objects are on standard input. $2 is the base.
own=$HOME/.agent-fix/git
git --git-dir="$own" index-pack --stdin >/dev/null
# The first way costs little in a large repository, and changes nothing when it fails. The second always works.
git diff-tree -p --binary HEAD "$1" | git apply --index --whitespace=nowarn 2>/dev/null || git read-tree -m -u HEAD "$1"
git update-ref HEAD "$1"
[ "$1" != "$2" ] || cp -p .git/index "$own/index"
