#!/usr/bin/env bash
# A real PostgreSQL for the store's and the gateway's tests. Each test run starts a private server from it.
set -euo pipefail

folder=.tools/postgres

# The major version is the one that the distribution pins; 13 and later work.
programs() {
    local candidate
    for candidate in /usr/lib/postgresql/*/bin "$(pg_config --bindir 2>/dev/null)"; do
        if [ -x "$candidate/initdb" ] && [ -x "$candidate/postgres" ]; then
            echo "$candidate"
            return
        fi
    done
    return 1
}

if ! programs >/dev/null; then
    as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -o DPkg::Lock::Timeout=300 install -y -qq --no-install-recommends postgresql
fi
mkdir -p "$folder"
ln -sfn "$(programs)" "$folder/bin"
"$folder/bin/postgres" --version
