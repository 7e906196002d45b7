#!/bin/sh -e
# If the image has a checkout at $1, says so, and copies the files that its git does not track into the workspace.
[ -d "$1/.git" ] && [ ! -L "$1" ] && [ "$1" != "$PWD" ] || exit 0
echo found
list=$(mktemp)
# A repository that is named outright may belong to another user.
(cd "$1" && git --git-dir=.git --work-tree=. -c core.quotePath=false ls-files --others --directory) >"$list"
while IFS= read -r path; do
    path=${path%/}
    # Bytecode would go stale. An image may also hold files that only root can read.
    case $path in __pycache__ | */__pycache__ | *.pyc | \"*) continue ;; esac
    if [ -e "$path" ] || [ ! -r "$1/$path" ]; then continue; fi
    mkdir -p -- "$(dirname -- "$path")"
    cp -RPp -- "$1/$path" "./$path"
    printf '/%s\n' "$path" | sed 's/[][*?\\]/\\&/g' | tee -a "$HOME/.agent-fix/git/info/exclude" >>.git/info/exclude
done <"$list"
