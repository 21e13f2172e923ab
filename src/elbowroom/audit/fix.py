"""Edit the project's local settings, and keep a journal from which each edit can be undone."""

from __future__ import annotations

import codecs
import difflib
import hashlib
import json
import os
import re
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from elbowroom._base.home import elbowroom_home
from elbowroom.audit.claude.place import local_settings_path
from elbowroom.audit.claude.settings import fatal_flaw
from elbowroom.audit.files import LIMIT_SETTINGS_BYTES, Json, is_inside
from elbowroom.audit.switching import Applied, Switch, reverted, switched
from elbowroom.configfiles.replacing import replace_file
from elbowroom.errors import BadInput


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
    path = local_settings_path(directory)
    if not is_inside(real := os.path.realpath(path), directory):
        raise BadInput(f"{path} leads out of the project, to {real}; nothing was changed")
    return Path(real)


def _contents(path: Path) -> bytes | None:
    if not os.path.lexists(path):
        return None
    if not path.is_file() or path.stat().st_size > LIMIT_SETTINGS_BYTES:
        raise BadInput(f"{path} is not a settings file; nothing was changed")
    return path.read_bytes()


def _parse(path: Path, data: bytes | None) -> Json:
    try:
        data = data or b""
        values = json.loads(data.decode(json.detect_encoding(data)).strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not valid JSON ({error}); mend it first") from None
    if not isinstance(values, dict):
        raise BadInput(f"{path} does not hold an object; mend it first")
    return values


def _render(values: Json, like: bytes | None) -> bytes:
    """In the indentation, line ends and encoding that the file already has."""
    like = like or b""
    old = like.decode(json.detect_encoding(like), "replace")
    indent = re.search(r"^[ \t]+(?=\")", old, re.MULTILINE)
    text = json.dumps(values, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n"
    text = text.replace("\n", "\r\n") if "\r\n" in old else text
    if like and like.startswith(codecs.BOM_UTF16_BE):
        return codecs.BOM_UTF16_BE + text.encode("utf-16-be", "backslashreplace")
    return text.encode(json.detect_encoding(like), "backslashreplace")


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
    before = _contents(path)
    if flaw := fatal_flaw(values := _parse(path, before)):
        raise BadInput(f"Claude Code ignores {path} ({flaw}); mend it first")
    values, applied = switched(values, switches)
    if not applied:
        return None
    after = _render(values, before)
    return Edit(path, before, after, _Journal(1, [*_entries(path), _Entry(before, after, applied)]))


def plan_undo(directory: str) -> Edit | None:
    """The last fix. An untouched file gets its old bytes back; in an edited one, the other edits stay."""
    path = _target(directory)
    if not (entries := _entries(path)):
        return None
    now, last = _contents(path), entries[-1]
    if now in (last.after, last.before):
        restored = last.before
    else:
        restored = now and _render(reverted(_parse(path, now), last.applied), now)
    return Edit(path, now, restored, _Journal(1, entries[:-1]))


def _write(path: Path, data: bytes | None) -> None:
    if data is None:
        path.unlink(missing_ok=True)
    else:
        replace_file(path, data)


def apply(edit: Edit) -> None:
    if _contents(edit.path) != edit.before:
        raise BadInput(f"{edit.path} changed after the diff was shown; nothing was written")
    journal = _journal_path(edit.path)
    os.makedirs(elbowroom_home(), mode=0o700, exist_ok=True)
    journal.parent.mkdir(mode=0o700, exist_ok=True)
    edit.path.parent.mkdir(exist_ok=True)
    entries = json.dumps(msgspec.to_builtins(edit.journal)).encode() if edit.journal.entries else None
    writes = [(journal, entries), (edit.path, edit.after)]
    # Whichever write a crash falls after, the journal still has the way back.
    is_undo = len(edit.journal.entries) < len(_entries(edit.path))
    for path, data in reversed(writes) if is_undo else writes:
        _write(path, data)
