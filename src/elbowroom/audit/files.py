"""Bounded reading of a set-up's files. A file that cannot be used becomes a warning, never an error."""

from __future__ import annotations

import codecs
import errno
import json
import os
import stat
import tomllib
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from elbowroom.audit import markdown
from elbowroom.audit.markdown import Document, parse_document

Json = dict[str, Any]

LIMIT_SETTINGS_BYTES = 64 << 20
LIMIT_ENTRIES_IN_A_TREE = 100_000


def is_inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(os.path.join(folder, ""))


def ancestry(directory: str) -> list[str]:
    """The directory and each one above it, nearest first."""
    chain = [directory]
    while (parent := os.path.dirname(chain[-1])) != chain[-1]:
        chain.append(parent)
    return chain


def repository_root(directory: str) -> str | None:
    return next((each for each in ancestry(directory) if os.path.exists(os.path.join(each, ".git"))), None)


class Files:
    """Each file is read and parsed once, however many times the set-up is modelled."""

    def __init__(self) -> None:
        self.warnings: dict[str, None] = {}
        self._documents: dict[str, Document | None] = {}
        self._settings: dict[str, Json | None] = {}
        self._real: dict[str, str] = {}
        self.without_comments = cache(markdown.without_comments)
        self.imports = cache(markdown.imports)

    def warn(self, path: str, problem: str) -> None:
        self.warnings[f"{path}: {problem}"] = None

    def real(self, path: str) -> str:
        """`os.path.realpath`, which here looks at each folder only once."""
        if path not in self._real:
            folder, name = os.path.split(path)
            try:
                if name in ("", ".", "..") or len(path) > 500 or os.path.islink(path):
                    self._real[path] = os.path.realpath(path)
                else:
                    self._real[path] = os.path.join(self.real(folder), name)
            except (ValueError, RecursionError):  # no file can have this name
                self._real[path] = path
        return self._real[path]

    def _failed(self, path: str, error: OSError) -> None:
        if error.errno == errno.ELOOP:
            self.warn(path, "is a symbolic link that leads in a circle")
        elif not isinstance(error, FileNotFoundError | NotADirectoryError):
            self.warn(path, f"cannot be read: {error.strerror}")
        elif os.path.islink(path):
            self.warn(path, "is a symbolic link to nothing")

    def read(self, path: str, limit_bytes: int) -> bytes | None:
        try:
            status = os.stat(path)
            if not stat.S_ISREG(status.st_mode):
                self.warn(path, "is not a regular file")
            elif status.st_size > limit_bytes:
                self.warn(path, f"is left out: it is larger than the limit of {limit_bytes:,} bytes")
            else:
                with open(path, "rb") as file:
                    return file.read(status.st_size)
        except OSError as error:
            self._failed(path, error)
        except ValueError:
            self.warn(ascii(path), "is not a possible file name")
        return None

    def text(self, path: str, limit_bytes: int) -> str | None:
        """The clients read everything as UTF-8, so this does too, and says when that goes wrong."""
        data = self.read(path, limit_bytes)
        if data is None:
            return None
        text = data.decode("utf-8", "replace")
        if not (encoding := json.detect_encoding(data)).startswith("utf-8"):
            self.warn(path, f"is {encoding.upper()}, which the client reads as garbage; save it as UTF-8")
        elif b"\0" in data:
            self.warn(path, "is a binary file, which the client reads as garbage")
        elif "\ufffd" in text and text.encode() != data:
            self.warn(path, "is not valid UTF-8, so some characters are lost; save it as UTF-8")
        else:
            if data.startswith(codecs.BOM_UTF8):
                self.warn(path, "starts with a byte-order mark, which older clients stumble over")
            if b"\r\n" in data:
                self.warn(path, "has CRLF line ends, which can cost a character more on each line")
        return text

    def document(self, path: str, limit_bytes: int) -> Document | None:
        if path not in self._documents:
            text = self.text(path, limit_bytes)
            document = self._documents[path] = None if text is None else parse_document(text)
            if document and document.problem:
                self.warn(path, document.problem)
        return self._documents[path]

    def _parsed(self, path: str, language: str, parse: Callable[[str], object]) -> Json | None:
        if path not in self._settings:
            self._settings[path] = None
            if (data := self.read(path, LIMIT_SETTINGS_BYTES)) is not None:
                try:
                    text = data.decode(json.detect_encoding(data), "replace")
                    value = parse(text) if text.strip() else {}
                    if not isinstance(value, dict):
                        raise ValueError("it does not hold an object")
                    self._settings[path] = value
                except ValueError as error:
                    self.warn(path, f"is ignored: it is not valid {language} ({error})")
                except RecursionError:
                    self.warn(path, "is ignored: it is nested too deeply")
        return self._settings[path]

    def json(self, path: str) -> Json | None:
        return self._parsed(path, "JSON", json.loads)

    def toml(self, path: str) -> Json | None:
        return self._parsed(path, "TOML", tomllib.loads)

    def children(self, folder: str) -> Iterator[tuple[str, bool]]:
        """Paths in order of name, each with whether it leads to a folder."""
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            self._failed(folder, error)
            return
        except ValueError:
            return
        for entry in entries:
            try:
                yield entry.path, stat.S_ISDIR(entry.stat().st_mode) if entry.is_symlink() else entry.is_dir()
            except OSError as error:
                self._failed(entry.path, error)

    def walk(self, root: str, suffix: str = ".md") -> list[str]:
        """Matching files at any depth. Links are followed, and each folder is entered once."""
        found: list[str] = []
        pending, entered, count = [root], {self.real(root)}, 0
        while pending:
            folder = pending.pop()
            for path, is_folder in self.children(folder):
                if (count := count + 1) > LIMIT_ENTRIES_IN_A_TREE:
                    self.warn(
                        root, f"is read only as far as the limit of {LIMIT_ENTRIES_IN_A_TREE:,} entries"
                    )
                    return sorted(found)
                if not is_folder:
                    if path.endswith(suffix):
                        found.append(path)
                elif is_inside(self.real(folder), target := self.real(path)):
                    self.warn(path, "is a symbolic link that leads in a circle")
                elif target not in entered:
                    entered.add(target)
                    pending.append(path)
        return sorted(found)
