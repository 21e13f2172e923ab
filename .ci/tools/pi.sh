#!/usr/bin/env bash
# The project's own copy of pi, and the Node 22 that it needs, for the tests that drive the real host.
set -euo pipefail

version=1.11.0
node=22
folder=$PWD/.tools/pi

if [ "$(cat "$folder/version" 2>/dev/null)" != "$version $node" ]; then
    rm -rf "$folder"
    mkdir -p "$folder"
    micromamba create --yes --quiet --prefix "$folder/node" --channel conda-forge "nodejs=$node"
    PATH="$folder/node/bin:$PATH" npm install --prefix "$folder" --ignore-scripts \
        --no-audit --no-fund --no-package-lock --loglevel=error "@earendil-works/pi-coding-agent@$version"
    test -x "$folder/node_modules/.bin/pi"
    echo "$version $node" > "$folder/version"
fi
