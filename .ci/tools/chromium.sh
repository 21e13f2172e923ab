#!/usr/bin/env bash
# Debian's Chromium, for the dashboard's browser tests.
set -euo pipefail

if ! command -v chromium >/dev/null; then
    apt-get update -q
    DEBIAN_FRONTEND=noninteractive apt-get install -y -q --no-install-recommends chromium fonts-dejavu-core
fi
