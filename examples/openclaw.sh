#!/usr/bin/env bash
# Make Elbowroom OpenClaw's context engine, and send each argument as one turn of a new session.
#   bash examples/openclaw.sh "Read every file in the workspace." "Which is the oddest?"
# `elbowroom uninstall openclaw` undoes the set-up.
set -euo pipefail

elbowroom install openclaw
session=example-$$
for prompt in "$@"; do
    openclaw agent --local --session-id "$session" --message "$prompt"
done
