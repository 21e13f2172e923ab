#!/usr/bin/env bash
# The project's own copy of LiteLLM's gateway, with this checkout installed beside it as a user would.
set -euo pipefail

version=1.108.22
folder=.tools/litellm
wanted="$version $(cksum < pyproject.toml)"

if [ "$(cat "$folder/version" 2>/dev/null)" != "$wanted" ]; then
    "${PYTHON:-python3}" -m venv "$folder"
    "$folder/bin/python" -m pip install --quiet "litellm[proxy]==$version" --editable ".[litellm]"
    test -x "$folder/bin/litellm"
    echo "$wanted" > "$folder/version"
fi
