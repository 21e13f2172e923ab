#!/usr/bin/env bash
# The project's own copy of OpenClaw, and the Node 24 that it needs, for the tests that drive the real host.
set -euo pipefail

version=2026.9.6
node=24.16.0
folder=$PWD/.tools/openclaw

if [ "$(cat "$folder/version" 2>/dev/null)" != "$version $node" ]; then
    rm -rf "$folder"
    mkdir -p "$folder"
    micromamba create --yes --quiet --prefix "$folder/node" --channel conda-forge "nodejs=$node"
    PATH="$folder/node/bin:$PATH" npm install --prefix "$folder" --ignore-scripts \
        --no-audit --no-fund --no-package-lock --loglevel=error "openclaw@$version"
    test -x "$folder/node_modules/.bin/openclaw"
    echo "$version $node" > "$folder/version"
fi
