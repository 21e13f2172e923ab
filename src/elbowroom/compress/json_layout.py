"""Lay JSON out with nothing lost: the keys of records once, their usual values once, numbers as written.

    # items: name,size; unless stated: state=ready
    total=3
    items[3]:
     a,1.50
     b,2,state=failed
     c,1e3

An empty cell is a key that the record lacks. A string is bare unless it could be taken for something else.
"""

import json
import re
from collections import Counter
from itertools import islice, repeat
from typing import Any

from elbowroom.compress.outliers import Column

MAX_DEPTH = 100

_BARE = re.compile(
    r"(?!(?:true|false|null|NaN|-?Infinity|-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)\Z|[ #])"
    r'[^\x00-\x1f,="\\\[\]{}]+(?<![ :])'
)
_BARE_KEY = re.compile(r"[\w@$/][\w @$/-]*(?<! )")
_CONSTANTS = {True: "true", False: "false", None: "null"}
_INLINE_CHARS = 160
_LIST_LINE_CHARS = 100
_MAX_FLATTENED_KEYS = 40
_quoted = json.JSONEncoder(ensure_ascii=False).encode


class TooDeep(ValueError):
    """The value is nested past `MAX_DEPTH`."""


def _key(name: str) -> str:
    return name if _BARE_KEY.fullmatch(name) else _quoted(name)


def inline(value: Any, room: int = _INLINE_CHARS) -> str | None:
    """The value on one line, or None for a container that needs more than `room`. Numbers come as bytes."""
    if isinstance(value, str):
        return value if _BARE.fullmatch(value) else _quoted(value)
    if isinstance(value, bytes):
        return value.decode()
    if not isinstance(value, dict | list):
        return _CONSTANTS[value]
    if 2 * len(value) > room:
        return None
    parts = []
    is_object = isinstance(value, dict)
    for name, item in value.items() if isinstance(value, dict) else zip(repeat(""), value):
        part = inline(item, room - 4)
        if part is None or (room := room - len(part) - (len(name) + 2 if is_object else 1)) < 0:
            return None
        parts.append(f"{_key(name)}={part}" if is_object else part)
    return f"{{{','.join(parts)}}}" if is_object else f"[{','.join(parts)}]"


class Table:
    """All the records that stand under one name, wherever they are in the document."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.lines: list[int] = []
        self.records: list[dict[str, str]] = []
        self.positional: list[str] = []
        self.usual: dict[str, str] = {}
        self.columns: list[Column] = []

    def settle(self) -> None:
        """Give each key a place in every row, a usual value, or neither, whichever is shortest."""
        total = len(self.records)
        if total < 3:
            return
        for key, holders in Counter(key for record in self.records for key in record).items():
            if holders * 50 < total:  # a column for every rare key would grow with the square of the input
                continue
            values = [record.get(key, "") for record in self.records]
            self.columns.append((key, values))
            [(commonest, count)] = Counter(values).most_common(1)
            if (total - count) * (len(key) + 3) >= count * (len(commonest) + 2):
                self.positional.append(key)
            elif commonest:
                self.usual[key] = commonest

    def rows(self) -> list[str]:
        positional, usual, placed = self.positional, self.usual, set(self.positional)
        rows = []
        for record in self.records:
            cells = [record.get(key, "") for key in positional]
            cells += [
                f"{key}={cell}"
                for key, cell in record.items()
                if key not in placed and usual.get(key) != cell
            ]
            if not usual.keys() <= record.keys():
                cells += [f"{key}=" for key in usual if key not in record]
            rows.append(",".join(cells))
        return rows

    def legend(self) -> list[str]:
        usual = ",".join(f"{key}={cell}" for key, cell in self.usual.items())
        line = f"# {self.name or '[]'}: {','.join(self.positional)}" + (
            f"; unless stated: {usual}" if usual else ""
        )
        return [line] if self.positional or usual else []


class Layout:
    """Lines in the document's order, each indented under the line that holds it."""

    def __init__(self, value: Any) -> None:
        self.lines: list[str] = []
        self.parents: list[int] = []
        self.positions: dict[int, int] = {}  # for a line that starts an item of a list, its index there
        self.tables: dict[str, Table] = {}
        if isinstance(value, dict) and value and not self._holds_records("", value):
            self._members(value, -1, 0)
        else:
            self._value("", value, -1, 0)
        for table in self.tables.values():
            table.settle()
            for line, row in zip(table.lines, table.rows(), strict=True):
                self.lines[line] += row

    def _holds_records(self, name: str, value: Any) -> bool:
        """Whether this is a list of objects, or an object of objects that have much the same keys."""
        items = value.values() if isinstance(value, dict) else value
        if not all(isinstance(item, dict) and item for item in items):
            return False
        if isinstance(value, list) or name in self.tables:
            return True
        keys = Counter(key for item in islice(items, 40) for key in item)
        return len(value) >= 4 and max(keys.values()) >= 0.7 * min(len(value), 40)

    def _add(self, text: str, parent: int, depth: int) -> int:
        if depth > MAX_DEPTH:
            raise TooDeep
        self.lines.append(" " * depth + text)
        self.parents.append(parent)
        return len(self.lines) - 1

    def _members(self, value: dict[str, Any], parent: int, depth: int) -> None:
        for name, item in value.items():
            self._value(_key(name), item, parent, depth)

    def _value(self, name: str, value: Any, parent: int, depth: int) -> None:
        if (short := inline(value)) is not None:
            self._add(f"{name}={short}", parent, depth)
        elif self._holds_records(name, value):
            self._records(name, value, parent, depth)
        elif isinstance(value, dict):
            self._members(value, self._add(f"{name}:", parent, depth), depth + 1)
        else:
            self._items(value, self._add(f"{name}[{len(value)} values]:", parent, depth), depth + 1)

    def _items(self, items: list[Any], parent: int, depth: int) -> None:
        has_space = False
        for position, item in enumerate(items):
            short = inline(item)
            if short is not None and has_space:
                self.lines[-1] += f",{short}"
            else:
                self.positions[len(self.lines)] = position
                if short is None:
                    self._value("", item, parent, depth)
                else:
                    self._add(short, parent, depth)
            is_scalar = not isinstance(item, dict | list)
            has_space = is_scalar and len(self.lines[-1]) < _LIST_LINE_CHARS

    def _records(self, name: str, value: Any, parent: int, depth: int) -> None:
        table = self.tables.setdefault(name, Table(name))
        is_list = isinstance(value, list)
        heading = self._add(
            f"{name}[{len(value)}]:" if is_list else f"{name}{{{len(value)}}}:", parent, depth
        )
        for label, item in enumerate(value) if is_list else value.items():
            line = self._add("" if isinstance(label, int) else f"{_key(label)}: ", heading, depth + 1)
            if isinstance(label, int):
                self.positions[line] = label
            cells: dict[str, str] = {}
            table.lines.append(line)
            table.records.append(cells)
            self._flatten("", item, cells, line, depth + 2)

    def _flatten(
        self, prefix: str, item: dict[str, Any], cells: dict[str, str], line: int, depth: int
    ) -> None:
        if prefix.count(".") > MAX_DEPTH:
            raise TooDeep
        for name, value in item.items():
            key = prefix + _key(name)
            if (
                isinstance(value, dict)
                and 0 < len(value) <= _MAX_FLATTENED_KEYS
                and not self._holds_records(key, value)
            ):
                self._flatten(f"{key}.", value, cells, line, depth)
            elif (short := inline(value)) is not None:
                cells[key] = short
            else:
                self._value(key, value, line, depth)
