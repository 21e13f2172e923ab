#!/usr/bin/env bash
# The project's own copy of Hermes Agent, with this checkout installed beside it as a user would.
set -euo pipefail

version=0.19.0
folder=.tools/hermes
wanted="$version $(cksum < pyproject.toml)"

if [ "$(cat "$folder/version" 2>/dev/null)" != "$wanted" ]; then
    "${PYTHON:-python3}" -m venv "$folder"
    "$folder/bin/python" -m pip install --quiet "hermes-agent[anthropic]==$version" --editable .
    test -x "$folder/bin/hermes"
    echo "$wanted" > "$folder/version"
fi
