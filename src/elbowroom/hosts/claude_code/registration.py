"""Elbowroom's entries in the client's settings, and where they go. The plug-in's files are their source."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from elbowroom._base.home import checksum, claude_home, claude_state_path
from elbowroom.configfiles.json_file import JsonFile
from elbowroom.errors import BadInput
from elbowroom.hosts.claude_code.client import is_own_command, own_hooks_in, settings_files
from elbowroom.hosts.claude_code.payload import Fields
from elbowroom.hosts.claude_code.statusline import (
    FROM_USER_SETTINGS,
    OWN_LINE_VARIABLE,
    shell_words,
    users_status_line,
)

# `-p` stops bash from reading BASH_ENV or importing functions, so the environment passes through unchanged.
# The script needs nothing of Elbowroom's to run a command, so removing the package cannot break the client.
_SCRIPT = r"""#!{bash} -p
# Written by `elbowroom install claude-code`, and removed by `elbowroom uninstall claude-code`.
case $1 in
*"eval "*" && pwd -P >| "*) ;;
*)
    # Not the Bash tool. Hooks, which have CLAUDE_PID, are written for sh; bash replaces itself with a server.
    [ -n "${{CLAUDE_PID-}}" ] && exec /bin/sh -c "$1"
    exec "$BASH" -c "$1"
    ;;
esac
case ${{SHELL-}} in *bash* | *zsh*) shell=$SHELL ;; *) shell=$BASH ;; esac
# The command keeps the client's streams. This script's own remarks, such as "Killed", go nowhere.
exec 9>&2 2>/dev/null
(exec "$shell" -c "$1" 2>&9 9>&-)
status=$?
if [ "$status" -ne 0 ] && [ -f /dev/fd/1 ]; then
    {python} -P -m elbowroom.hosts.claude_code.rescue "$1" </dev/null 9>&-
fi
exit "$status"
"""


def prefix_script(bash: str, python: str) -> str:
    return _SCRIPT.format(bash=bash, python=shlex.quote(python))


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


SCOPES = ("user", "project", "local")

_RECEIPT_VERSION = 1
_DEEPEST_CONTAINER = 3


def _empty_containers(value: Any, keys: tuple[str, ...] = ()) -> Iterator[list[str]]:
    if keys and value in ({}, []):
        yield list(keys)
    elif isinstance(value, dict) and len(keys) < _DEEPEST_CONTAINER:
        for key, item in value.items():
            yield from _empty_containers(item, (*keys, key))


class InstallPaths:
    def __init__(self, scope: str) -> None:
        if scope not in SCOPES:
            raise BadInput(f"Claude Code has no {scope} scope; choose {', '.join(SCOPES)}")
        self.scope, self.project, config = scope, os.path.realpath("."), os.path.abspath(claude_home())
        paths = {name: os.path.abspath(path) for name, path in settings_files(self.project).items()}
        self.is_home = scope == "project" and os.path.realpath(paths[scope]) == os.path.realpath(
            paths["user"]
        )
        self._files: dict[str, JsonFile] = {}
        self.settings_path = paths[scope]
        # A prefix that does not exist breaks every command, so it never goes into a file that others share.
        self.prefix_settings_path = paths["user" if scope == "user" else "local"]
        self.servers_path = claude_state_path()
        if scope == "project":
            self.servers_path = os.path.join(self.project, ".mcp.json")
        self.servers_keys = ["projects", self.project, "mcpServers"] if scope == "local" else ["mcpServers"]
        self.commands = os.path.join(os.path.dirname(self.settings_path), "commands", "elbowroom")
        # Outside the project, so that moving the project does not take the prefix away.
        self.own_folder = os.path.join(config, "elbowroom")
        self.prefix = os.path.join(self.own_folder, f"shell-{self._name(scope)}")
        self.receipt = self._receipt(scope)
        if scope != "user" and not self.receipt.exists:
            self._learn_from(self._receipt("local" if scope == "project" else "project").value)

    def _name(self, scope: str) -> str:
        return scope if scope == "user" else f"{scope}-{checksum(self.project):08x}"

    def _receipt(self, scope: str) -> JsonFile:
        return JsonFile(os.path.join(self.own_folder, f"{self._name(scope)}.json"))

    def _learn_from(self, earlier: Json) -> None:
        """A project's two scopes share files, and only the first to be installed saw them untouched."""
        self.receipt.value.update({key: earlier[key] for key in ("files", "new_folders") if key in earlier})

    def file(self, path: str) -> Json:
        """The file's content, to change in place."""
        if path not in self._files:
            self._files[path] = file = JsonFile(path)
            found = {
                "blank": file.text if not file.text.strip() else None,
                "empty": list(_empty_containers(file.value)),
            }
            self.receipt.value.setdefault("files", {}).setdefault(path, {"existed": file.exists, **found})
        return self._files[path].value

    def before(self, path: str) -> Json:
        """How the file was before the first install: `existed`, its `blank` text, its `empty` containers."""
        return dict(self.receipt.value["files"][path])

    def _check_writable(self) -> None:
        for file in self._files.values():
            if file.is_changed:
                file.check_writable()

    def open_receipt(self) -> None:
        """Call it before anything is written, so that an install that fails halfway can be undone."""
        self._check_writable()
        folders = [os.path.dirname(self.settings_path), os.path.dirname(self.commands)]
        self.receipt.value.setdefault(
            "new_folders", [folder for folder in folders if not os.path.isdir(folder)]
        )
        self.receipt.value["version"] = _RECEIPT_VERSION
        self.receipt.save()

    def save(self) -> list[str]:
        """Returns the paths that changed."""
        return [path for path, file in self._files.items() if file.save()]

    def restore(self) -> list[str]:
        """Save, and turn a file that has become empty into what it was: blank, or not there."""
        self._check_writable()
        changed = self.save()
        for path in changed:
            file, before = self._files[path], self.before(path)
            if not file.value and not before["existed"]:
                file.remove()
            elif not file.value and before["blank"] is not None:
                file.write(before["blank"])
        return changed

    def close_receipt(self) -> None:
        self.receipt.remove()
        for folder in (self.commands, self.own_folder, *reversed(self.receipt.value.get("new_folders", []))):
            with suppress(OSError):  # something else is in it
                os.rmdir(folder)
