"""JSON and JSON Lines: complete if that is short enough, or else the shape and the records that matter.

The complete form loses nothing. It gives the keys of records once, their usual values once, and numbers as
they were written:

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
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice, repeat
from typing import Any, NamedTuple

from elbowroom._base.patterns import pattern
from elbowroom.compress.excerpt import Excerpt, Scores, around, counted_gap, merge, raise_to, with_descendants
from elbowroom.compress.job import Draft, Job, weight
from elbowroom.compress.json_briefs import briefer_forms
from elbowroom.compress.outliers import Column, outliers, summary
from elbowroom.compress.relevance import relevance
from elbowroom.compress.signals import reports_trouble

MAX_DEPTH = 100

_BARE = pattern(
    r"(?!(?:true|false|null|NaN|-?Infinity|-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)\Z|[ #])"
    r'[^\x00-\x1f,="\\\[\]{}]+(?<![ :])'
)
_BARE_KEY = pattern(r"[\w@$/][\w @$/-]*(?<! )")
_CONSTANTS = {True: "true", False: "false", None: "null"}
_INLINE_CHARS = 160
_LIST_LINE_CHARS = 100
_MAX_FLATTENED_KEYS = 40
_quoted = json.JSONEncoder(ensure_ascii=False).encode


class TooDeep(ValueError):
    """The value is nested past `MAX_DEPTH`."""


@lru_cache(maxsize=4_096)
def _written_key(name: str) -> str:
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
        parts.append(f"{_written_key(name)}={part}" if is_object else part)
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
            is_minority = 2 * count < total  # a reader would not expect that to go without saying
            if is_minority or (total - count) * (len(key) + 3) >= count * (len(commonest) + 2):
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
            self._value(_written_key(name), item, parent, depth)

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
            line = self._add("" if isinstance(label, int) else f"{_written_key(label)}: ", heading, depth + 1)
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
            key = prefix + _written_key(name)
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


KIND = "json"

_START = pattern(r'^(?:\{\s{0,200}"|\[\s{0,200}[-\d"{\[])', re.MULTILINE)
_SPACE = pattern(r"\s*")
_FRAME_CHARS = 2_000
_RECORDS_COMPLETED = 6
_RECORD_LINES = 40
_SHARE_FOR_BRIEFS = 0.7
_LEAST_BRIEF_WEIGHT = 20
_HOPELESS = 8  # a form so many times too large will not fit with a few keys less
_LEVEL_KEYS = frozenset(["level", "lvl", "severity", "levelname", "log.level", "@level", "s"])
_TIME_KEYS = frozenset(["time", "ts", "t", "timestamp", "@timestamp", "asctime", "datetime"])


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError("a key is repeated, so no table could hold both values")
    return found


_decode = json.JSONDecoder(
    object_pairs_hook=_object, parse_float=str.encode, parse_int=str.encode, parse_constant=str.encode
).raw_decode


class Document(NamedTuple):
    before: str  # such as HTTP headers or a warning
    value: Any  # several documents in a row make a list
    after: str


def _is_log_entry(value: Any) -> bool:
    return isinstance(value, dict) and not _LEVEL_KEYS.isdisjoint(value) and not _TIME_KEYS.isdisjoint(value)


def parse(text: str) -> Document | None:
    """The JSON that makes up nearly all of the text, unless it is a service's log."""
    start = _START.search(text, 0, _FRAME_CHARS)
    if not start:
        return None
    values, position = [], start.start()
    while text[position : position + 1] in ("{", "["):
        try:
            value, end = _decode(text, position)
        except (ValueError, RecursionError):
            break
        values.append(value)
        position = (_SPACE.match(text, end) or start).end()
        if len(values) == 8 and all(map(_is_log_entry, values)):
            return None
    if not values or len(text) - position > min(_FRAME_CHARS, len(text) // 2):
        return None
    return Document(text[: start.start()], values if len(values) > 1 else values[0], text[position:])


def _strings(value: Any, path: str, depth: int) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(value, dict | list) and depth and len(value) <= 30:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            place = f"{path}.{key}" if isinstance(key, str) else f"{path}[{key}]"
            if isinstance(item, str):
                yield place.removeprefix("."), value, key
            else:
                yield from _strings(item, place, depth - 1)


def unwrap(document: Document, size: int) -> tuple[str, str] | None:
    """Take out a text that the JSON merely wraps, as {"output": ..., "code": 1} does, with its path."""
    for path, holder, key in _strings(document.value, "", 3):
        if len(text := holder[key]) > max(
            size - _FRAME_CHARS - 4 * text.count("\n") - text.count('"'), 0.6 * size
        ):
            holder[key] = "(below)"
            return path, text
    return None


def complete(layout: Layout) -> str:
    return "\n".join([line for table in layout.tables.values() for line in table.legend()] + layout.lines)


def _shape(layout: Layout) -> Scores:
    """The outermost lines, and a few records of each table."""
    scores: Scores = {}
    rows = {line for table in layout.tables.values() if len(table.lines) > 2 for line in table.lines}
    met: Counter[int] = Counter()
    for index, parent in enumerate(layout.parents):
        if index not in rows and (parent < 0 or parent in scores):
            scores[index] = scores.get(parent, 0.9) * 0.66 / (1 + met[parent] / 16)
            met[parent] += 1
    for table in layout.tables.values():
        for rank, line in enumerate(table.lines[:40]):
            raise_to(scores, line, 0.3 / (1 + rank))
        raise_to(scores, table.lines[-1], 0.15)
    return scores


def _unusual(table: Table, query: str) -> Scores:
    scores = outliers(table.columns, query)
    common = {name for name, _ in table.columns}
    rare = [row for row, record in enumerate(table.records) if not record.keys() <= common] if common else []
    merge(scores, {row: 0.6 / (1 + rank / 8) for rank, row in enumerate(rare)})
    return {table.lines[row]: score for row, score in scores.items()}


def _whole_records(matches: Scores, layout: Layout) -> Scores:
    """What is asked about often stands beside the name that matches, and not under it."""
    scores: Scores = {}
    parents = layout.parents
    for index, score in islice(matches.items(), _RECORDS_COMPLETED):
        holder, worth = index, 0.8 * score
        while (holder := parents[holder]) >= 0:
            end = holder + 1
            while end < len(parents) and parents[end] >= holder and end - holder <= _RECORD_LINES:
                end += 1
            if end - holder > _RECORD_LINES:
                break
            for line in range(holder, end):
                raise_to(scores, line, worth)
            worth *= 0.7
    return scores


def _excerpt(layout: Layout, job: Job) -> tuple[str, int]:
    lines, tables = list(layout.lines), layout.tables.values()
    scores = _shape(layout)
    for table in tables:
        depth = len(first := lines[table.lines[0]]) - len(first.lstrip(" "))
        merge(scores, _unusual(table, job.query), 0.85 / (1 + depth / 12))
    merge(scores, around(reports_trouble(lines), len(lines), 0.65), 0.7)
    matches = relevance(job.query, lines, layout.parents)
    merge(scores, with_descendants(matches, layout.parents), 1.2)
    merge(scores, _whole_records(matches, layout))

    for line, position in layout.positions.items():
        if line in scores or (line + 1 < len(lines) and layout.parents[line + 1] == line):
            text = lines[line].lstrip(" ")
            lines[line] = f"{' ' * (len(lines[line]) - len(text))}[{position}] {text}"
    legends = {line: legend for table in tables for legend in [table.legend()] for line in table.lines}
    excerpt = Excerpt(lines, job, layout.parents, line_chars=1_500, gap=counted_gap)
    excerpt.overheads = {line: legend[0] for line, legend in legends.items() if legend}
    largest = max(tables, key=lambda table: len(table.lines), default=None)
    closing = summary(largest.columns, job.room // 6, largest.name) if largest else []
    excerpt.spent = sum(map(weight, closing))
    excerpt.take(scores, min(1.8 * job.room, job.ceiling), least=1.05)
    excerpt.fill(scores, matches)
    body = list(excerpt.rows())
    shown = dict.fromkeys(
        excerpt.overheads[line] for line in sorted(excerpt.kept) if line in excerpt.overheads
    )
    return "\n".join([*shown, *body, *closing]), len(excerpt.kept)


def _every_record_briefly(document: Document, job: Job) -> str:
    """For a document that a cap keeps from being complete. Empty if even this does not fit."""
    room = _SHARE_FOR_BRIEFS * job.ceiling
    if job.max_chars is not None and not job.asked:
        for form, left_out in briefer_forms(document.value, int(room) // _LEAST_BRIEF_WEIGHT):
            if weight(body := f"[every record, without {left_out}]\n{complete(Layout(form))}") <= room:
                return f"{body}\n[some entries with all of their keys]\n"
            if weight(body) > _HOPELESS * room:
                break
    return ""


def compress(document: Document, layout: Layout, job: Job) -> Draft:
    body, extent = complete(layout), "JSON with nothing left out"
    if not (is_complete := job.fits_complete(body)):
        briefs = _every_record_briefly(document, job)
        body, shown = _excerpt(layout, job._replace(ceiling=job.ceiling - weight(briefs) + 1))
        body, extent = briefs + body, f"JSON, {shown:,} of {len(layout.lines):,} entries shown"
        extent += " in full" if briefs else ""
    body = f"{document.before}{body}\n{document.after}".rstrip("\n")
    return Draft(KIND, body, f"{extent}; # lines give the records' keys", "path", is_complete=is_complete)
