"""A host's configuration file, which install changes and uninstall puts back.

The earlier file is kept beside it, never in Elbowroom's home, because it may hold keys.
"""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from elbowroom.configfiles.replacing import replace_file
from elbowroom.errors import BadInput

Table = MutableMapping[str, Any]

MAX_BYTES = 1 << 20


def require_user_scope(scope: str, host: str) -> None:
    if scope != "user":
        raise BadInput(f"{host} has one configuration for each user, so there is no {scope} scope")


def peek(config: Any, *keys: str) -> Any:
    for key in keys:
        config = config.get(key) if isinstance(config, MutableMapping) else None
    return config


def table_at(config: Table, *keys: str) -> Table:
    """The table under these keys, made if it is missing."""
    for depth, key in enumerate(keys, 1):
        if config.get(key) is None:
            config[key] = {}
        config = config[key]
        if not isinstance(config, MutableMapping):
            raise BadInput(f"{'.'.join(keys[:depth])} must be a mapping")
    return config


def enlist(config: Table, *keys: str, item: str) -> None:
    holder = table_at(config, *keys[:-1])
    if holder.get(keys[-1]) is None:
        holder[keys[-1]] = []
    if not isinstance(items := holder[keys[-1]], list):
        raise BadInput(f"{'.'.join(keys)} must be a list")
    if item not in items:
        items.append(item)


def is_listed(config: Table, *keys: str, item: str) -> bool:
    return isinstance(items := peek(config, *keys), list) and item in items


def delist(config: Table, *keys: str, item: str) -> None:
    while is_listed(config, *keys, item=item):
        peek(config, *keys).remove(item)


def prune(config: Table, earlier: Any, *keys: str) -> None:
    """Remove what is left empty along these keys, unless it was there before."""
    key, *rest = keys
    if rest and isinstance(config.get(key), MutableMapping):
        prune(config[key], peek(earlier, key), *rest)
    if config.get(key) in ({}, []) and peek(earlier, key) is None:
        del config[key]


class ConfigFile(ABC):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.backup = path.with_name(f"{path.name}.before-elbowroom")

    @abstractmethod
    def parse(self, text: str) -> Any:
        """Raises `ValueError` for text that is not valid."""

    @abstractmethod
    def render(self, config: Table, text: str) -> str:
        """`text` changed to say `config`, with as much of its layout and comments as can be kept."""

    @abstractmethod
    def is_chosen(self, config: Table) -> bool:
        """Whether Elbowroom is the context engine."""

    @abstractmethod
    def add(self, config: Table) -> None: ...

    @abstractmethod
    def remove(self, config: Table, earlier: Table) -> None: ...

    def read(self) -> Table:
        with self._explained():
            return self._load(self._bytes(self.path))

    def install(self) -> None:
        with self._explained():
            data = self._bytes(self.path)
            installed = self._installed(data)
            if not self.is_chosen(self._load(data)):
                replace_file(self.backup, data)
            if installed != data:
                replace_file(self.path, installed)

    def uninstall(self) -> bool:
        """Whether anything changed. A file that nobody has edited since comes back byte for byte."""
        with self._explained():
            data, earlier = self._bytes(self.path), self._bytes(self.backup)
            config = self._load(data)
            self.remove(config, self._load(earlier))
            if config == self._load(data):
                return False
            if config != self._load(earlier) or data != self._installed(earlier):
                replace_file(self.path, self._rendered(config, data))
            elif earlier:
                replace_file(self.path, earlier)
            else:
                self.path.resolve().unlink()
            self.backup.unlink(missing_ok=True)
            return True

    def _installed(self, data: bytes) -> bytes:
        config = self._load(data)
        self.add(config)
        return data if config == self._load(data) else self._rendered(config, data)

    def _load(self, data: bytes) -> Table:
        config = self.parse(data.decode(json.detect_encoding(data)).replace("\r\n", "\n"))
        if not isinstance(config, MutableMapping | None):
            raise BadInput("the top level must be a mapping")
        return {} if config is None else config

    def _rendered(self, config: Table, data: bytes) -> bytes:
        text = data.decode(json.detect_encoding(data), "replace")
        rendered = self.render(config, text.replace("\r\n", "\n"))
        return (rendered.replace("\n", "\r\n") if "\r\n" in text else rendered).encode()

    @staticmethod
    def _bytes(path: Path) -> bytes:
        try:
            with path.open("rb") as file:
                data = file.read(MAX_BYTES + 1)
        except FileNotFoundError:
            return b""
        if len(data) > MAX_BYTES:
            raise BadInput(f"it is larger than the limit of {MAX_BYTES:,} bytes")
        return data

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            raise BadInput(f"{self.path} cannot be used, and is unchanged: {error}") from error
        except RecursionError:
            raise BadInput(f"{self.path} is nested too deeply, and is unchanged") from None
