#!/bin/sh -e
# Runs after set-up, so that nothing that set-up did can end up in a patch. Standard input lists what to ignore.
own=$HOME/.agent-fix/git
# Git reads a file again, each time, until its index is a second younger than the file.
[ "$(git ls-files | head -n 2000 | wc -l)" -lt 2000 ] || sleep 1
git reset --quiet --hard "$1"
{
    cat
    for output in build target out coverage; do
        [ -n "$(git ls-files -- "$output" | head -n 1)" ] || echo "/$output/"
    done
    [ -n "$(git ls-files -- dist '*/dist/*' | head -n 1)" ] || echo dist/
    git -c core.quotePath=false ls-files --others --directory --exclude-standard | sed 's/[][*?\\]/\\&/g; s,^,/,'
} >"$own/info/exclude"
cp "$own/info/exclude" .git/info/exclude
cp -p .git/index "$own/index"
