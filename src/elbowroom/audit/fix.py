"""Edit the project's local settings, and keep a journal from which each edit can be undone."""

from __future__ import annotations

import copy
import difflib
import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct

from elbowroom._base.home import elbowroom_home
from elbowroom.audit.claude.place import fatal_flaw
from elbowroom.audit.components import Switch
from elbowroom.audit.files import Json, is_inside
from elbowroom.configfiles.claude import settings_paths
from elbowroom.configfiles.editing import ConfigFile, check_writable, read_file, write_file
from elbowroom.errors import BadInput


class Applied(Struct):
    """A switch that changed something, with what is needed to take it back."""

    keys: list[str]
    value: Any
    appends: bool
    previous: list[Any]  # the value that it replaced, if there was one


def switched(settings: Json, switches: Iterable[Switch]) -> tuple[Json, list[Applied]]:
    settings, applied = copy.deepcopy(settings), []
    members: dict[tuple[str, ...], set[str]] = {}
    for keys, value, appends, _ in switches:
        holder = settings
        for key in keys[:-1]:
            holder = holder.setdefault(key, {})
        key = keys[-1]
        if not appends:
            if holder.get(key) != value:
                applied.append(Applied(list(keys), value, False, [holder[key]] if key in holder else []))
                holder[key] = value
        elif isinstance(listed := holder.setdefault(key, []), list):
            if keys not in members:
                members[keys] = set(map(json.dumps, listed))
            if (item := json.dumps(value)) not in members[keys]:
                members[keys].add(item)
                listed.append(value)
                applied.append(Applied(list(keys), value, True, []))
    return settings, applied


class _Entry(msgspec.Struct):
    before: bytes | None  # None: there was no file
    after: bytes
    applied: list[Applied]


class _Journal(msgspec.Struct):
    version: Literal[1]
    entries: list[_Entry]


class Edit(NamedTuple):
    """A change that has been worked out and not yet made."""

    path: Path
    before: bytes | None
    after: bytes | None
    journal: _Journal  # as it will be afterwards

    def diff(self) -> str:
        old, new = (
            data.decode(json.detect_encoding(data), "replace").splitlines()
            for data in (self.before or b"", self.after or b"")
        )
        return "\n".join(difflib.unified_diff(old, new, str(self.path), str(self.path), lineterm=""))


def _target(directory: str) -> Path:
    path = settings_paths(directory)["local"]
    if not is_inside(real := os.path.realpath(path), directory):
        raise BadInput(f"{path} leads out of the project, to {real}; nothing was changed")
    return Path(real)


def _journal_path(path: Path) -> Path:
    return Path(elbowroom_home(), "audit", f"{hashlib.sha256(os.fsencode(path)).hexdigest()[:24]}.json")


def _entries(path: Path) -> list[_Entry]:
    journal = _journal_path(path)
    try:
        return msgspec.convert(json.loads(journal.read_bytes()), _Journal).entries
    except FileNotFoundError:
        return []
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{journal} is damaged or from a newer version ({error}); move it away") from None


def plan_fix(directory: str, switches: list[Switch]) -> Edit | None:
    path = _target(directory)
    file = ConfigFile(path)
    if flaw := fatal_flaw(file.value):
        raise BadInput(f"Claude Code ignores {path} ({flaw}); mend it first")
    file.value, applied = switched(file.value, switches)
    if not applied:
        return None
    before, after = file.found, file.edited() or b""
    return Edit(path, before, after, _Journal(1, [*_entries(path), _Entry(before, after, applied)]))


def _taken_back(file: ConfigFile, entry: _Entry) -> bytes | None:
    file.earlier = file.parse(entry.before)
    for change in entry.applied:
        if change.appends:
            file.discard(*change.keys, item=change.value)
        else:
            file.put_back(*change.keys, value=change.value)
    return file.edited()


def plan_undo(directory: str) -> Edit | None:
    """The last fix. An untouched file gets its old bytes back; in an edited one, the other edits stay."""
    path = _target(directory)
    if not (entries := _entries(path)):
        return None
    now, last = read_file(path), entries[-1]
    restored = last.before if now in (last.after, last.before) else _taken_back(ConfigFile(path), last)
    return Edit(path, now, restored, _Journal(1, entries[:-1]))


def apply(edit: Edit) -> None:
    if read_file(edit.path) != edit.before:
        raise BadInput(f"{edit.path} changed after the diff was shown; nothing was written")
    check_writable(edit.path)
    journal = _journal_path(edit.path)
    os.makedirs(elbowroom_home(), mode=0o700, exist_ok=True)
    journal.parent.mkdir(mode=0o700, exist_ok=True)
    edit.path.parent.mkdir(exist_ok=True)
    entries = json.dumps(msgspec.to_builtins(edit.journal)).encode() if edit.journal.entries else None
    writes = [(journal, entries), (edit.path, edit.after)]
    # Whichever write a crash falls after, the journal still has the way back.
    is_undo = len(edit.journal.entries) < len(_entries(edit.path))
    for path, data in reversed(writes) if is_undo else writes:
        write_file(path, data)
