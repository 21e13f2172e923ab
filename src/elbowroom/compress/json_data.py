"""JSON and JSON Lines: complete if that is short enough, or else the shape and the records that matter."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from elbowroom.compress.excerpt import Excerpt, Scores, around, counted_gap, merge, raise_to, with_descendants
from elbowroom.compress.job import Draft, Job, weight
from elbowroom.compress.json_layout import Layout, Table
from elbowroom.compress.outliers import has_rare_failure, outliers, summary
from elbowroom.compress.relevance import relevance
from elbowroom.compress.signals import reports_trouble

KIND = "json"

_START = re.compile(r'^(?:\{\s{0,200}"|\[\s{0,200}[-\d"{\[])', re.MULTILINE)
_SPACE = re.compile(r"\s*")
_FRAME_CHARS = 2_000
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


def _excerpt(layout: Layout, job: Job) -> tuple[str, int]:
    lines, tables = list(layout.lines), layout.tables.values()
    scores = _shape(layout)
    for table in tables:
        depth = len(first := lines[table.lines[0]]) - len(first.lstrip(" "))
        merge(scores, _unusual(table, job.query), 0.85 / (1 + depth / 12))
    merge(scores, around(reports_trouble(lines), len(lines), 0.65), 0.7)
    matches = relevance(job.query, lines, layout.parents)
    merge(scores, with_descendants(matches, layout.parents), 1.2)

    for line, position in layout.positions.items():
        if line in scores or (line + 1 < len(lines) and layout.parents[line + 1] == line):
            text = lines[line].lstrip(" ")
            lines[line] = f"{' ' * (len(lines[line]) - len(text))}[{position}] {text}"
    legends = {line: legend for table in tables for legend in [table.legend()] for line in table.lines}
    excerpt = Excerpt(lines, job, layout.parents, line_chars=1_500, gap=counted_gap)
    excerpt.overheads = {line: legend[0] for line, legend in legends.items() if legend}
    largest = max(tables, key=lambda table: len(table.lines), default=None)
    closing = summary(largest.columns, job.room // 6) if largest else []
    excerpt.spent = sum(map(weight, closing))
    excerpt.take(scores, min(1.8 * job.room, job.ceiling), least=1.05)
    excerpt.fill(scores, matches)
    body = list(excerpt.rows())
    shown = dict.fromkeys(
        excerpt.overheads[line] for line in sorted(excerpt.kept) if line in excerpt.overheads
    )
    return "\n".join([*shown, *body, *closing]), len(excerpt.kept)


def compress(document: Document, layout: Layout, job: Job) -> Draft:
    body = complete(layout)
    extent = "JSON with nothing left out; # lines give the records' keys"
    is_report = not job.in_passing and any(
        has_rare_failure(table.columns) for table in layout.tables.values()
    )
    if not job.fits_complete(body) or (is_report and weight(body) > job.room):
        body, shown = _excerpt(layout, job)
        extent = f"JSON, {shown:,} of {len(layout.lines):,} entries shown; # lines give the records' keys"
    return Draft(KIND, f"{document.before}{body}\n{document.after}".rstrip("\n"), extent, "path")
