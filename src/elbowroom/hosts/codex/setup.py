"""Register the MCP server in Codex's `config.toml`, and leave every other byte of that file alone."""

from __future__ import annotations

import json
import os
import re
import tomllib
from typing import Any

from elbowroom._base.fields import items_at, value_at
from elbowroom._base.home import codex_home
from elbowroom.configfiles.editing import ConfigFile, Receipt, read_file, receipt_name
from elbowroom.configfiles.syntax import Syntax
from elbowroom.errors import BadInput
from elbowroom.hosts.program import check_server, program

SCOPES = ("user", "project")

_SERVER = "mcp_servers", "elbowroom"
# How release 0.1.0, which kept no receipt here, marked a file of its own making.
_NEW_FILE = "# Created by `elbowroom install codex`.\n"
# The table with its subtables and the blank line before it. Comments after its last key stay.
_TABLE = re.compile(
    r"""(?:\r?\n)?^[ \t]*\[mcp_servers\.["']?elbowroom["']?(?:\.[^\]\n]+)?\].*\n?"""
    r"(?:(?:[ \t]*(?:#.*)?\r?\n)*[ \t]*[^\s\[#].*\n?)*",
    re.MULTILINE,
)
_START = re.compile(
    r"""^([ \t]*)(command|args)[ \t]*=[ \t]*(?:"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|\[[^\]]*\])""", re.MULTILINE
)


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


def _without_table(text: str) -> str:
    def removed(match: re.Match[str]) -> str:
        joins_lines = match.end() < len(text) and text[match.start() - 1 : match.start()] not in ("", "\n")
        return match[0][: match[0].index("\n") + 1] if joins_lines else ""

    return _TABLE.sub(removed, text)


def _parse(text: str) -> dict[str, Any]:
    """An empty table of servers means the same as none."""
    return {key: value for key, value in tomllib.loads(text).items() if (key, value) != (_SERVER[0], {})}


def _rewrite(text: str, config: dict[str, Any]) -> str:
    """Only the server's table can change, and in one that stays only how the server starts."""
    if (entry := value_at(config, *_SERVER)) is None:
        return _without_table(text).removeprefix(_NEW_FILE)
    lines = {
        key: f"{key} = {json.dumps(value, ensure_ascii=False, default=str)}" for key, value in entry.items()
    }
    if "mcp" in items_at(value_at(_parse(text), *_SERVER), "args"):

        def repointed(table: re.Match[str]) -> str:
            return _START.sub(lambda line: line[1] + lines[line[2]], table[0], count=2)

        return _TABLE.sub(repointed, text, count=1)
    newline = "\r\n" if "\r\n" in text else "\n"
    return _without_table(text) + newline.join(["", f"[{'.'.join(_SERVER)}]", *lines.values(), ""])


_TOML = Syntax("TOML", _parse, _rewrite)


def install(scope: str = "user") -> list[str]:
    receipt, entry = Receipt(codex_home(), receipt_name(scope)), _entry()
    file = receipt.edit(_path(scope), _TOML)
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
    file = receipt.undo(_path(scope), _TOML)
    if (file.found or b"").startswith(_NEW_FILE.encode()):
        receipt.notes["files"][file.path]["existed"] = False
        receipt.notes.setdefault("new_folders", []).append(os.path.dirname(file.path))
    file.remove(*_SERVER)
    if not receipt.restore():
        return [f"The MCP server is not registered in {file.path}."]
    return [f"Removed the MCP server from {file.path}."]


def check() -> list[tuple[bool, str]]:
    results = []
    for path in dict.fromkeys(map(_path, SCOPES)):
        # A broken file that does not name Elbowroom is not this program's to report.
        if b"elbowroom" in (read_file(path) or b"") and isinstance(
            entry := ConfigFile(path, _TOML).get(*_SERVER), dict
        ):
            enabled = entry.get("enabled") is not False
            results.append(
                (enabled, f"the MCP server is {'registered' if enabled else 'disabled'} in {path}")
            )
            results.append(check_server(entry))
    return results
