#!/bin/sh -e
# Prints the programs that every sandbox needs and this image lacks, one on each line.
for program in bash git tar sed cat cp dirname head mkdir mktemp rm tee; do
    command -v $program >/dev/null || echo $program
done
case $(git --version 2>/dev/null) in
"git version 1."* | "git version 2."[0-9].* | "git version 2.1"[0-9].* | "git version 2.2"[0-8].*) echo "git 2.29 or later" ;;
esac
