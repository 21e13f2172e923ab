"""Change a user's configuration files, and put them back later.

An install edits each file's value through a `Receipt`, which keeps two ways back. If nobody has touched the
file since, a patch gives its earlier bytes. Otherwise the host's set-up takes its own entries out of the
value, and the receipt says what they had displaced, so the user's later edits stay. A receipt holds only what
the install replaced and never a copy of the file, because such files hold keys.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from difflib import SequenceMatcher
from functools import reduce
from itertools import takewhile
from pathlib import Path
from typing import Any

from elbowroom._base.fields import value_at
from elbowroom._base.home import checksum
from elbowroom.configfiles.syntax import JSON, Syntax, same
from elbowroom.errors import BadInput

Table = dict[str, Any]


def check_writable(path: str | Path) -> None:
    """Replacing a file would get past its mode, and so would the superuser."""
    if os.path.exists(path) and not (os.access(path, os.W_OK) and os.stat(path).st_mode & 0o222):
        raise BadInput(f"{path} is read-only, so nothing was changed")


def write_file(path: str | Path, data: bytes | None) -> None:
    """A running host sees the old bytes or the new ones, never a part. `None` removes the file.

    Links are followed, as dotfiles often are. A file keeps its mode and owner; a new one is private.
    """
    check_writable(path)
    target = Path(os.path.realpath(path))
    if data is None:
        target.unlink(missing_ok=True)
        return
    status = target.stat() if target.exists() else None
    if status and status.st_nlink > 1:
        target.write_bytes(data)  # replacing it would part it from its other names
        return
    target.parent.mkdir(0o700, parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=".elbowroom-")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        if status:
            with suppress(OSError, AttributeError):  # under `sudo`, the user would lose their own file
                os.chown(draft, status.st_uid, status.st_gid)
            shutil.copymode(target, draft)
        os.replace(draft, target)
    finally:
        Path(draft).unlink(missing_ok=True)


def read_file(path: str | Path, max_bytes: int = JSON.max_bytes) -> bytes | None:
    if not os.path.exists(path):
        return None
    if not os.path.isfile(path):
        raise BadInput(f"{path} is not a settings file, so nothing was changed")
    if os.path.getsize(path) > max_bytes:
        raise BadInput(f"{path} is larger than the limit of {max_bytes:,} bytes")
    return Path(path).read_bytes()


class ConfigFile:
    """A file's value, to change in place. A missing or blank file is an empty table."""

    def __init__(self, path: str | Path, syntax: Syntax = JSON) -> None:
        self.path, self._syntax = str(path), syntax
        self.found = read_file(path, syntax.max_bytes)
        self.earlier: Table = {}  # of what the file held before Elbowroom, at least the parts that it changed
        self.load(self.found)

    def load(self, data: bytes | None) -> None:
        """Go on as if the file held these bytes."""
        self._data, self.value = data, self.parse(data)

    def _decoded(self, data: bytes | None) -> tuple[str, str, str]:
        """The encoding, the byte-order mark if there is one, and the text."""
        encoding = json.detect_encoding(data := data or b"").removesuffix("-sig")
        if encoding in ("utf-16", "utf-32"):
            encoding += "-le" if data[0] == 0xFF else "-be"  # so the mark is read, and can be written again
        text = data.decode(encoding, "strict" if self._syntax.utf8_only else "surrogateescape")
        return encoding, "\ufeff" if text.startswith("\ufeff") else "", text.removeprefix("\ufeff")

    def parse(self, data: bytes | None) -> Table:
        try:
            text = self._decoded(data)[2]
            value = self._syntax.parse(text) if text.strip() else None
        except ValueError as error:
            cause = f"is not valid {self._syntax.name}, so nothing was changed: {error}"
            raise BadInput(f"{self.path} {cause}") from None
        except RecursionError:
            raise BadInput(f"{self.path} is nested too deeply") from None
        if not isinstance(value, dict | None):
            raise BadInput(f"{self.path} must hold a {self._syntax.name} object, so nothing was changed")
        return value or {}

    def edited(self) -> bytes | None:
        """The bytes that say `value`, in the file's own layout and encoding."""
        if same(self.value, self.parse(self._data)):
            return self._data
        encoding, mark, text = self._decoded(self._data)
        text = self._syntax.rewrite(text, self.value)
        data = text.encode() if self._syntax.utf8_only else (mark + text).encode(encoding, "surrogateescape")
        with suppress(BadInput):
            if same(self.parse(data), self.value):
                return data
        raise BadInput(f"{self.path} is written inline or in an unusual way, so nothing was changed")

    def get(self, *keys: str) -> Any:
        return value_at(self.value, *keys)

    def has(self, *keys: str, item: object) -> bool:
        return isinstance(items := self.get(*keys), list) and item in items

    def _remember(self, keys: tuple[str, ...], value: Any) -> None:
        holder = self.earlier
        for key in keys[:-1]:
            holder[key] = holder.get(key) or {}
            holder = holder[key]
        holder[keys[-1]] = value

    def container(self, *keys: str, kind: type = dict) -> Any:
        """The table or list under these keys, made if it is missing."""
        if not keys:
            return self.value
        holder, key = self.container(*keys[:-1]), keys[-1]
        if not isinstance(holder.get(key), kind | None):
            wanted = "an object" if kind is dict else "a list"
            raise BadInput(f"{'.'.join(keys)} in {self.path} must be {wanted}, so nothing was changed")
        if not holder.get(key):
            if (found := value_at(self.parse(self._data), *keys[:-1])) and key in found and not found[key]:
                self._remember(keys, found[key])
            holder[key] = kind()
        return holder[key]

    def put(self, *keys: str, value: Any) -> None:
        holder = self.container(*keys[:-1])
        if holder.get(keys[-1], value) != value:
            self._remember(keys, holder[keys[-1]])
        holder[keys[-1]] = value

    def add(self, *keys: str, item: object) -> None:
        if item not in (items := self.container(*keys, kind=list)):
            items.append(item)

    def put_back(self, *keys: str, value: Any) -> None:
        """Undo `put`, unless someone has changed the value since."""
        if self.get(*keys) != value:
            return
        if (displaced := value_at(self.earlier, *keys)) in (None, value):
            self.remove(*keys)
        else:
            self.get(*keys[:-1])[keys[-1]] = displaced

    def remove(self, *keys: str) -> None:
        if isinstance(holder := self.get(*keys[:-1]), dict) and keys[-1] in holder:
            del holder[keys[-1]]
            self.prune(*keys[:-1])

    def discard(self, *keys: str, item: object) -> None:
        while self.has(*keys, item=item):
            self.get(*keys).remove(item)
            self.prune(*keys)

    def prune(self, *keys: str) -> None:
        """Remove an empty container and the parents that this empties, unless they were there before."""
        if keys and self.get(*keys) in ({}, []):
            before = value_at(self.earlier, *keys[:-1])
            if not isinstance(before, dict) or keys[-1] not in before:
                self.remove(*keys)
            elif before[keys[-1]] is None:
                self.get(*keys[:-1])[keys[-1]] = None


def _hash(data: bytes | None) -> str:
    return hashlib.sha256(data or b"").hexdigest()


def _pieces(data: bytes | None) -> list[str]:
    """A value is a piece of its own, so a comma after it puts no key in a patch. Latin-1 takes any byte."""
    return re.findall(r"\s+|[,{}\[\]]|[^\s,{}\[\]]+", (data or b"").decode("latin-1"))


def _alike(one: list[str], other: list[str]) -> int:
    """How many pieces the two begin with."""
    return sum(takewhile(bool, map(str.__eq__, one, other)))


def _patch(source: bytes | None, target: bytes | None) -> list[list[int | str]]:
    """The spans of the source's pieces to replace, and with what, to get the target."""
    old, new = _pieces(source), _pieces(target)
    # Matching is slow, and most of a large file is the same at both ends.
    head = _alike(old, new)
    tail = _alike(old[head:][::-1], new[head:][::-1])
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    steps = SequenceMatcher(None, old, new).get_opcodes()
    return [[head + a, head + b, "".join(new[c:d])] for kind, a, b, c, d in steps if kind != "equal"]


def _words(data: bytes | None) -> set[str]:
    return set(re.findall(r"\w+", (data or b"").decode(json.detect_encoding(data or b""), "replace").lower()))


def receipt_name(scope: str) -> str:
    """Any scope but the user's belongs to the project in the working directory."""
    return scope if scope == "user" else f"{scope}-{checksum(os.path.realpath('.')):08x}"


class Receipt:
    """What one installation has changed. It is kept in `elbowroom/` in the host's own folder."""

    def __init__(self, host_folder: str | Path, name: str = "user") -> None:
        self.folder = os.path.join(os.path.abspath(host_folder), "elbowroom")
        self._file = ConfigFile(os.path.join(self.folder, f"{name}.json"))
        self.notes = self._file.value  # a host's set-up may keep keys of its own here
        self._open: dict[str, ConfigFile] = {}

    def learn_from(self, other: Receipt) -> None:
        """Where two installations share files, only the first of them saw those untouched."""
        if other.notes and not self.notes:
            files = other.notes.get("files", {})
            self.notes["files"] = {path: {**record, "hash": ""} for path, record in files.items()}
            self.notes["new_folders"] = other.notes.get("new_folders", [])

    def edit(self, path: str | Path, syntax: Syntax = JSON) -> ConfigFile:
        if (path := str(path)) not in self._open:
            file = self._open[path] = ConfigFile(path, syntax)
            backup = _backup(path)
            existed = file.found is not None if backup is None else bool(backup)
            blank = file.found.decode() if file.found is not None and not file.found.strip() else None
            record = self.notes.setdefault("files", {}).setdefault(path, {"existed": existed, "blank": blank})
            file.earlier = record.setdefault("earlier", {}) if backup is None else file.parse(backup)
            for keys in record.pop("empty", []):  # how release 0.1.0 listed the containers that were there
                reduce(lambda table, key: table.setdefault(key, {}), keys, file.earlier)
        return self._open[path]

    def choose(self, file: ConfigFile, *keys: str, value: Any) -> None:
        """Set a value given to `install`. A later choice replaces it, and `undo` takes it back."""
        chosen = self.notes["files"][file.path].setdefault("chosen", [])
        for earlier in [one for one in chosen if one[0] == list(keys)]:
            file.put_back(*keys, value=earlier[1])
            chosen.remove(earlier)
        file.put(*keys, value=value)
        chosen.append([list(keys), value])

    def _rewound(self, file: ConfigFile) -> bytes | None:
        record = self.notes["files"][file.path]
        if file.found is None or record.get("hash") != _hash(file.found):
            return file.found
        pieces = _pieces(file.found)
        for start, end, text in reversed(record["patch"]):
            pieces[start:end] = [text]
        return "".join(pieces).encode("latin-1")

    def undo(self, path: str | Path, syntax: Syntax = JSON) -> ConfigFile:
        """The file, for taking Elbowroom's entries out. If it is untouched, they are out already."""
        if str(path) not in self._open:
            file = self.edit(path, syntax)
            file.load(self._rewound(file))
            for keys, value in self.notes["files"][file.path].get("chosen", []):
                file.put_back(*keys, value=value)
        return self._open[str(path)]

    def save(self, own_files: Mapping[str, str] | None = None) -> list[str]:
        """Write Elbowroom's own files, then the edited ones, which may name them. Returns the changed."""
        writes: dict[str, bytes | None] = {path: text.encode() for path, text in (own_files or {}).items()}
        for path, file in self._open.items():
            writes[path] = data = file.edited()
            if data != file.found:
                self.notes["files"][path] |= {"patch": _patch(data, self._rewound(file)), "hash": _hash(data)}
        writes = _changing(writes)
        folders = {str(each) for path in (self._file.path, *writes) for each in Path(path).parents}
        missing = {folder for folder in folders if not os.path.isdir(folder)}
        self.notes |= {"version": 2, "new_folders": sorted({*self.notes.get("new_folders", []), *missing})}
        for folder in sorted(missing - {self.folder}):
            os.makedirs(folder, exist_ok=True)
        # The receipt goes first, so that an install that fails halfway can be undone.
        for path, data in {self._file.path: self._file.edited(), **writes}.items():
            write_file(path, data)
            if data and data.startswith(b"#!") and path not in self._open:
                os.chmod(path, 0o700)
        return list(writes)

    def _restored(self, file: ConfigFile) -> bytes | None:
        data, record, backup = file.edited(), self.notes["files"][file.path], _backup(file.path)
        # With the same value and no new word in a comment, the two differ in layout alone.
        if backup is not None and same(file.value, file.earlier) and _words(data) <= _words(backup):
            return backup or None
        if data != file.found and not _words(data):
            if not record["existed"]:
                return None
            if record["blank"] is not None:
                return str(record["blank"]).encode()
        return data

    def restore(self, own_files: Iterable[str] = ()) -> list[str]:
        """Write the undone files, and remove Elbowroom's own and the receipt. Returns those that changed."""
        writes = {path: self._restored(file) for path, file in self._open.items()} | dict.fromkeys(own_files)
        for path, data in (changing := _changing(writes)).items():
            write_file(path, data)
        for path in (self._file.path, *(path + _BACKUP_ENDING for path in self._open)):
            Path(path).unlink(missing_ok=True)
        own_folders = {os.path.dirname(path) for path in writes if path not in self._open}
        for folder in sorted({self.folder, *own_folders, *self.notes.get("new_folders", [])}, reverse=True):
            with suppress(OSError):  # something else is in it
                os.rmdir(folder)
        return list(changing)


_BACKUP_ENDING = ".before-elbowroom"


def _backup(path: str) -> bytes | None:
    """Release 0.1.0 kept a copy of Hermes' and OpenClaw's file in place of a receipt."""
    return read_file(path + _BACKUP_ENDING)


def _changing(writes: Mapping[str, bytes | None]) -> dict[str, bytes | None]:
    """The writes that change something, once it is sure that each can be made."""
    changing = {path: data for path, data in writes.items() if data != read_file(path)}
    for path in changing:
        check_writable(path)
    return changing
