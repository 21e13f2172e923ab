#!/usr/bin/env bash
# Debian's Firefox, for the dashboard's browser tests. Playwright drives it over WebDriver BiDi, so it needs
# no driver and no patched build.
set -euo pipefail

if ! command -v firefox-esr >/dev/null; then
    apt-get update -q
    DEBIAN_FRONTEND=noninteractive apt-get install -y -q --no-install-recommends firefox-esr fonts-dejavu-core
fi
firefox-esr --version
