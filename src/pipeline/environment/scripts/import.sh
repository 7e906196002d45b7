#!/bin/sh -e
# Checks out commit $1 from the pack on standard input. $2 is the object format, $3 a shallow history's boundary.
# The objects live in a repository of our own, so the patch can be read whatever becomes of the workspace's.
own=$HOME/.agent-fix/git
git init --quiet --bare --template= --object-format="$2" "$own"
git init --quiet --template= --object-format="$2" --initial-branch=main .
mkdir -p "$own/info" .git/info
git --git-dir="$own" index-pack --stdin >/dev/null
echo "$own/objects" >.git/objects/info/alternates
if [ -n "$3" ]; then
    printf %s "$3" | tee "$own/shallow" >.git/shallow
fi
# A copy-on-write layer changes inode numbers, which would make git read every file again.
cat >"$HOME/.gitconfig" <<CONFIG
[core]
    checkStat = minimal
    trustctime = false
[index]
    skipHash = true
[user]
    name = agent
    email = agent@localhost
CONFIG
git reset --quiet --hard "$1"
