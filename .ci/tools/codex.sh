#!/usr/bin/env bash
# The project's own copy of Codex, for the tests that drive the real client.
set -euo pipefail

version=0.177.3
folder=.tools/codex

if [ "$(cat "$folder/version" 2>/dev/null)" != "$version" ]; then
    mkdir -p "$folder"
    npm install --prefix "$folder" --no-audit --no-fund --no-package-lock --loglevel=error \
        "@openai/codex@$version"
    test -x "$folder/node_modules/.bin/codex"
    echo "$version" > "$folder/version"
fi
