"""Elbowroom's entries in the client's settings. The plug-in's files are their one source."""

from __future__ import annotations

import json
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from elbowroom.errors import BadInput
from elbowroom.hosts.claude_code.client import is_own_command, own_hooks_in
from elbowroom.hosts.claude_code.own_line import (
    FROM_USER_SETTINGS,
    OWN_LINE_VARIABLE,
    shell_words,
    users_status_line,
)
from elbowroom.hosts.claude_code.payload import Fields

Json = dict[str, Any]

PLUGIN = Path(__file__).with_name("plugin")
PREFIX_VARIABLE = "CLAUDE_CODE_SHELL_PREFIX"
SERVER = "elbowroom"


def plugin_hooks() -> dict[str, list[Json]]:
    return dict(json.loads((PLUGIN / "hooks" / "hooks.json").read_bytes())["hooks"])


def commands(program: Sequence[str]) -> dict[str, str]:
    """Each slash command's file name and text."""
    start = shlex.join(program)
    texts = {path.name: path.read_text("utf-8") for path in sorted((PLUGIN / "commands").glob("*.md"))}
    return {
        n: t.replace("`elbowroom ", f"`{start} ").replace("(elbowroom ", f"({start} ")
        for n, t in texts.items()
    }


def container(holder: Json, key: str, kind: type, path: str) -> Any:
    if not isinstance(holder.setdefault(key, kind()), kind):
        raise BadInput(
            f"{key} in {path} must be {'an object' if kind is dict else 'a list'}, so nothing was changed"
        )
    return holder[key]


def _strip(groups: list[Any]) -> None:
    for group in list(groups):
        if own := own_hooks_in(group):
            group["hooks"] = [hook for hook in group["hooks"] if hook not in own]
            if not group["hooks"]:
                groups.remove(group)


def add_hooks(settings: Json, program: Sequence[str], path: str) -> None:
    events = container(settings, "hooks", dict, path)
    for event, (wanted,) in plugin_hooks().items():
        wanted["hooks"][0]["command"] = shlex.join([*program, "hook"])
        groups = container(events, event, list, path)
        if [group for group in groups if own_hooks_in(group)] != [wanted]:
            _strip(groups)
            groups.append(wanted)


def remove_hooks(settings: Json) -> list[list[str]]:
    """Returns the places that held one, which may now be empty."""
    places = []
    for event, groups in Fields(settings).table("hooks").raw.items():
        if isinstance(groups, list) and any(map(own_hooks_in, groups)):
            _strip(groups)
            places.append(["hooks", event])
    return places


def has_own_status_line(settings: Json) -> bool:
    return is_own_command(Fields(settings).table("statusLine").text("command"), "statusline")


def _is_handmade(settings: Json) -> bool:
    """The user has built a longer command around Elbowroom's, and that is theirs to keep."""
    words = shell_words(Fields(settings).table("statusLine").text("command"))
    program = [word for word in words[:-1] if not word.startswith(f"{OWN_LINE_VARIABLE}=")]
    return has_own_status_line(settings) and len(program) != 1 and program[1:] != ["-P", "-m", "elbowroom"]


def add_status_line(settings: Json, program: Sequence[str], inherited: str, path: str) -> None:
    """The user's own line, from this file or a weaker one, stays above Elbowroom's."""
    if _is_handmade(settings):
        return
    own = users_status_line(settings) or inherited
    before = f"{OWN_LINE_VARIABLE}={shlex.quote(own)} " if own else ""
    line = container(settings, "statusLine", dict, path)
    if not line:
        line["type"] = "command"
    line["command"] = before + shlex.join([*program, "statusline"])


def remove_status_line(settings: Json, *, was_inherited: bool) -> list[list[str]]:
    if not has_own_status_line(settings) or (_is_handmade(settings) and not users_status_line(settings)):
        return []
    if (own := users_status_line(settings)) and own != FROM_USER_SETTINGS and not was_inherited:
        settings["statusLine"]["command"] = own
    else:
        settings["statusLine"].clear()
    return [["statusLine"]]


def server_entry(program: Sequence[str]) -> Json:
    entry = json.loads((PLUGIN / ".mcp.json").read_bytes())["mcpServers"][SERVER]
    return {**entry, "command": program[0], "args": [*program[1:], *entry["args"]]}


def at(value: object, keys: Sequence[str]) -> Any:
    for key in keys:
        value = Fields(value).raw.get(key)
    return value


def prune(value: Json, keys: Sequence[str], kept: Sequence[Sequence[str]]) -> None:
    """Remove an empty container and the parents that it leaves empty, except those in `kept`."""
    while keys and at(value, keys) in ({}, []) and list(keys) not in kept:
        del at(value, keys[:-1])[keys[-1]]
        keys = keys[:-1]
