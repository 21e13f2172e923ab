"""Register the MCP server in Codex's `config.toml`, and leave every other byte of that file alone."""

from __future__ import annotations

import os
from typing import Any

from elbowroom._base.fields import items_at
from elbowroom._base.home import codex_home
from elbowroom.configfiles.editing import ConfigFile, Receipt, read_file, receipt_name
from elbowroom.configfiles.syntax import TOML
from elbowroom.errors import BadInput
from elbowroom.hosts.program import check_server, program

SCOPES = ("user", "project")

_SERVER = "mcp_servers", "elbowroom"
# How release 0.1.0, which kept no receipt here, marked a file of its own making.
_NEW_FILE = "# Created by `elbowroom install codex`.\n"


def _path(scope: str) -> str:
    if scope not in SCOPES:
        raise BadInput(f"Codex has no {scope} scope; choose {' or '.join(SCOPES)}")
    return os.path.join(codex_home() if scope == "user" else os.path.abspath(".codex"), "config.toml")


def _entry() -> dict[str, Any]:
    command, *arguments = program()
    # Codex gives a server only the variables that are named.
    return {
        "command": command,
        "args": [*arguments, "mcp"],
        "env_vars": ["ELBOWROOM_HOME", "ELBOWROOM_STORE"],
    }


def install(scope: str = "user", budget: int | None = None) -> list[str]:
    receipt, entry = Receipt(codex_home(), receipt_name(scope)), _entry()
    file = receipt.edit(_path(scope), TOML)
    if "mcp" in (arguments := items_at(before := file.get(*_SERVER), "args")):
        before.update(command=entry["command"], args=entry["args"] + arguments[arguments.index("mcp") + 1 :])
    else:
        file.container(_SERVER[0])[_SERVER[1]] = entry
    if not receipt.save():
        return [f"The MCP server is already registered in {file.path}."]
    trust = ["Codex reads a project's file once you trust the project."] if scope == "project" else []
    return [f"Registered the MCP server in {file.path}.", *trust]


def uninstall(scope: str = "user") -> list[str]:
    receipt = Receipt(codex_home(), receipt_name(scope))
    file = receipt.undo(_path(scope), TOML)
    if (file.found or b"").startswith(_NEW_FILE.encode()):
        receipt.notes["files"][file.path]["existed"] = False
        receipt.notes.setdefault("new_folders", []).append(os.path.dirname(file.path))
        file.load((file.found or b"").removeprefix(_NEW_FILE.encode()))
    file.remove(*_SERVER)
    if not receipt.restore():
        return [f"The MCP server is not registered in {file.path}."]
    return [f"Removed the MCP server from {file.path}."]


def check() -> list[tuple[bool, str]]:
    results = []
    for path in dict.fromkeys(map(_path, SCOPES)):
        # A broken file that does not name Elbowroom is not this program's to report.
        if b"elbowroom" in (read_file(path) or b"") and isinstance(
            entry := ConfigFile(path, TOML).get(*_SERVER), dict
        ):
            enabled = entry.get("enabled") is not False
            results.append(
                (enabled, f"the MCP server is {'registered' if enabled else 'disabled'} in {path}")
            )
            results.append(check_server(entry))
    return results
