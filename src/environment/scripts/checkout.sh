#!/bin/sh -e
# Moves the workspace to commit $1, whose new objects are on standard input. Only changed files are touched.
git unpack-objects -q
git read-tree -m -u HEAD "$1"
exec git update-ref HEAD "$1"
