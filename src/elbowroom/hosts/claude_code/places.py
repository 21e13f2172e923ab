"""The files that an installation at one scope touches, and the receipt of what was there before."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from elbowroom._base.home import claude_home, claude_state_path
from elbowroom.configfiles.json_file import JsonFile
from elbowroom.errors import BadInput
from elbowroom.hosts.claude_code.client import settings_files
from elbowroom.hosts.claude_code.files import checksum
from elbowroom.hosts.claude_code.registration import Json

SCOPES = ("user", "project", "local")

_RECEIPT_VERSION = 1
_DEEPEST_CONTAINER = 3


def _empty_containers(value: Any, keys: tuple[str, ...] = ()) -> Iterator[list[str]]:
    if keys and value in ({}, []):
        yield list(keys)
    elif isinstance(value, dict) and len(keys) < _DEEPEST_CONTAINER:
        for key, item in value.items():
            yield from _empty_containers(item, (*keys, key))


class Places:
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
