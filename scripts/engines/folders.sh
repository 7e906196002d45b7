#!/bin/bash
# folders.sh PROGRAM FOLDER: gathers the files of the test images from this machine, so that none has to be pulled.
#
#   bare    BusyBox, with no C library
#   tools   bash, git, Python and the usual commands
#   runner  PROGRAM as agent-fix, with no shell
set -euo pipefail
program=$1 out=$2

# Copies these files to the same place under $root, with the libraries that they load.
add() {
    { printf '%s\n' "$@" && libraries "$@"; } | sed -E 's,^/(bin|lib|lib64)/,/usr&,' | sort -u |
        xargs cp --parents --dereference --target-directory "$root"
}

libraries() { { ldd "$@" 2>/dev/null || true; } | grep -oP '\s\K/\S+(?= \(0x)' || true; }

begin() {
    root=$out/$1
    mkdir -p "$root"/{etc,usr/{bin,lib,lib64}}
    mkdir -m 1777 "$root/tmp"
    for name in bin lib lib64; do ln -s usr/$name "$root/$name"; done
}

begin bare
add /bin/busybox
for name in $(/bin/busybox --list); do ln -s busybox "$root/usr/bin/$name" 2>/dev/null || true; done

begin tools
library=$(/usr/bin/python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')
mapfile -t commands < <(dpkg --listfiles coreutils | grep /bin/)
add "${commands[@]}" /bin/{bash,sh,grep,sed,tar} /usr/bin/{git,python3} "$library"/lib-dynload/*.so
tar --create --directory / --exclude test --exclude 'config-*' "${library#/}" | tar --extract --directory "$root"

begin runner
mapfile -t needed < <(libraries "$program")
((${#needed[@]} == 0)) || add "${needed[@]}"
strip -o "$root/usr/bin/agent-fix" "$program"
chmod -R a+rX "$out"
