#!/usr/bin/env bash
# The project's own copy of OpenCode, for the tests that drive the real host.
set -euo pipefail

version=1.19.5
folder=.tools/opencode

if [ "$(cat "$folder/version" 2>/dev/null)" != "$version" ]; then
    mkdir -p "$folder"
    npm install --prefix "$folder" --no-audit --no-fund --no-package-lock --loglevel=error \
        "opencode-ai@$version"
    test -x "$folder/node_modules/.bin/opencode"
    echo "$version" > "$folder/version"
fi
