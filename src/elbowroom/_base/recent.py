"""A cache that is bounded in bytes. A count of entries bounds nothing when one entry can hold screenshots."""

from __future__ import annotations

import sys
import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")

_ENTRY_BYTES = 400  # for its key and its place in the table


def bytes_in(value: object) -> int:
    """The memory that a decoded JSON value takes."""
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return sys.getsizeof(value) + sum(map(bytes_in, inner))


class Recent(Generic[Key, Value]):
    """Drops what was used least lately. The newest entry stays even if it is too large by itself."""

    def __init__(self, most_bytes: int) -> None:
        self.most_bytes = most_bytes
        self.bytes = 0
        self._entries: OrderedDict[Key, tuple[Value, int]] = OrderedDict()
        self._lock = threading.RLock()

    def get(self, key: Key) -> Value | None:
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]

    def put(self, key: Key, value: Value, size: int) -> None:
        with self._lock:
            self.drop(key)
            self._entries[key] = value, size + _ENTRY_BYTES
            self.bytes += size + _ENTRY_BYTES
            while self.bytes > self.most_bytes and len(self._entries) > 1:
                self.drop(next(iter(self._entries)))

    def drop(self, key: Key) -> None:
        with self._lock:
            self.bytes -= self._entries.pop(key, (None, 0))[1]
