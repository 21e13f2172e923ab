#!/usr/bin/env bash
# Make Elbowroom Hermes' context engine, and send each argument as one turn of a new session.
#   bash examples/hermes.sh "Read every file here." "Which is the oddest?"
# Elbowroom must be installed in Hermes' Python environment. `elbowroom uninstall hermes` undoes the set-up.
set -euo pipefail

elbowroom install hermes
hermes chat --quiet --query "$1"
for prompt in "${@:2}"; do
    hermes chat --quiet --continue --query "$prompt"
done
