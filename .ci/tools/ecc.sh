#!/usr/bin/env bash
# A large public kit of agents, skills and rules, for comparing the audit with the real client.
# It is only unpacked; nothing in it is run.
set -euo pipefail

version=2.0.0
folder=.tools/ecc

if [ "$(cat "$folder/version" 2>/dev/null)" != "$version" ]; then
    rm -rf "$folder"
    mkdir -p "$folder"
    archive=$(npm pack --silent --pack-destination "$folder" "ecc-universal@$version")
    tar -xzf "$folder/$archive" -C "$folder" --strip-components 1 package/{agents,commands,rules,skills}
    rm "$folder/$archive"
    echo "$version" > "$folder/version"
fi
