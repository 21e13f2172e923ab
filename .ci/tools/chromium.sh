#!/usr/bin/env bash
# Debian's Chromium, and Playwright to drive it, for the dashboard's browser tests.
set -euo pipefail

if ! command -v chromium >/dev/null; then
    apt-get update -q
    DEBIAN_FRONTEND=noninteractive apt-get install -y -q --no-install-recommends chromium fonts-dejavu-core
fi
# Playwright is large, so it stays out of the dev extra that `make demo` installs.
.venv/bin/python -m pip install --quiet "playwright==1.66.1"
