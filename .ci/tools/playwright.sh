#!/usr/bin/env bash
# Playwright, which drives Chromium and Firefox in the dashboard's tests. It is large, so it stays out of .venv.
set -euo pipefail

# From 1.65 on, it opens each page with a command that Firefox 153 ESR does not know.
version=1.64.0
folder=.tools/playwright

if [ "$(cat "$folder/version" 2>/dev/null)" != "$version" ]; then
    rm -rf "$folder"
    .venv/bin/python -m pip install --quiet --target "$folder" "playwright==$version"
    echo "$version" >"$folder/version"
fi
