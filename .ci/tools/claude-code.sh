#!/usr/bin/env bash
# The project's own copy of Claude Code, for the tests that drive the real client.
set -euo pipefail

version=2.1.358
folder=.tools/claude-code

if [ "$(cat "$folder/version" 2>/dev/null)" != "$version" ]; then
    mkdir -p "$folder"
    npm install --prefix "$folder" --no-audit --no-fund --no-package-lock --loglevel=error \
        "@anthropic-ai/claude-code@$version"
    test -x "$folder/node_modules/.bin/claude"
    echo "$version" > "$folder/version"
fi
