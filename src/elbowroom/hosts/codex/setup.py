"""Register the MCP server in Codex's `config.toml`, and leave every other byte of that file alone."""

from __future__ import annotations

import json
import os
import re
import tomllib
from contextlib import suppress
from typing import Any

from elbowroom._base.home import codex_home
from elbowroom.configfiles.text_file import TextFile
from elbowroom.errors import BadInput
from elbowroom.hosts.program import check_server, program

SCOPES = ("user", "project")

_NAME = "elbowroom"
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


def _split(text: str, path: str) -> tuple[Any, dict[str, Any]]:
    """The server's entry, and everything else."""
    try:
        config = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not valid TOML, so nothing was changed: {error}") from None
    servers = config.setdefault("mcp_servers", {})
    if not isinstance(servers, dict):
        raise BadInput(f"mcp_servers in {path} must be a table, so nothing was changed")
    return servers.pop(_NAME, None), config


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


def _write(file: TextFile, text: str, entry: dict[str, Any] | None) -> None:
    """Only a text that means the old one, but for the entry, is written."""
    file.check_writable()
    rest = _split(file.text, file.path)[1]
    with suppress(BadInput):
        if _split(text, file.path) == (entry, rest):
            file.write(text)
            return
    change = f"set {_NAME} = {json.dumps(entry, default=str)}" if entry else f"remove {_NAME}"
    cause = f"mcp_servers in {file.path} is written inline or in an unusual way"
    raise BadInput(f"{cause}, so nothing was changed; {change} by hand")


def _lines(entry: dict[str, Any]) -> dict[str, str]:
    return {key: f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in entry.items()}


def _repoint(file: TextFile, before: dict[str, Any], start: dict[str, Any]) -> None:
    """Only how the server starts is changed. What the user has added to its table stays."""

    def changed(table: re.Match[str]) -> str:
        lines = _lines(start)
        return _START.sub(lambda line: line[1] + lines[line[2]], table[0], count=len(lines))

    _write(file, _TABLE.sub(changed, file.text, count=1), before | start)


def install(scope: str = "user") -> list[str]:
    file, entry = TextFile(_path(scope)), _entry()
    before = _split(file.text, file.path)[0]
    if isinstance(before, dict) and isinstance(arguments := before.get("args"), list) and "mcp" in arguments:
        start = {"command": entry["command"], "args": entry["args"] + arguments[arguments.index("mcp") + 1 :]}
        if before | start == before:
            return [f"The MCP server is already registered in {file.path}."]
        _repoint(file, before, start)
    else:
        lines = ["", f"[mcp_servers.{_NAME}]", *_lines(entry).values(), ""]
        table = ("\r\n" if "\r\n" in file.text else "\n").join(lines)
        _write(file, (_without_table(file.text) if file.exists else _NEW_FILE) + table, entry)
    trust = ["Codex reads a project's file once you trust the project."] if scope == "project" else []
    return [f"Registered the MCP server in {file.path}.", *trust]


def uninstall(scope: str = "user") -> list[str]:
    file = TextFile(_path(scope))
    if _split(file.text, file.path)[0] is None:
        return [f"The MCP server is not registered in {file.path}."]
    text = _without_table(file.text)
    _write(file, text.removeprefix(_NEW_FILE), None)
    if text == _NEW_FILE:
        file.remove()
        with suppress(OSError):  # Codex has put other files there
            os.rmdir(os.path.dirname(file.path))
    return [f"Removed the MCP server from {file.path}."]


def check() -> list[tuple[bool, str]]:
    results = []
    for path in dict.fromkeys(map(_path, SCOPES)):
        text = TextFile(path).text
        if _NAME in text and isinstance(entry := _split(text, path)[0], dict):
            enabled = entry.get("enabled") is not False
            results.append(
                (enabled, f"the MCP server is {'registered' if enabled else 'disabled'} in {path}")
            )
            results.append(check_server(entry))
    return results
