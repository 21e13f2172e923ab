"""Parts of an original: by JSON path, then by line range, then by pattern. Only a line feed ends a line."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator, Sequence

from elbowroom.errors import BadInput
from elbowroom.recall.json_path import extract

MAX_SELECTOR_CHARS = 2000
PATTERN_SECONDS = 5.0

_RANGE = re.compile(r"L?(?P<first>\d{1,15})?\s*(?:(?P<to>[-–:]|\.\.)\s*L?(?P<last>\d{1,15})?)?")
_SPECIAL = re.compile(r"[\\.^$*+?()\[\]{}|]")
_REPEAT_COUNT = re.compile(r"\{(\d+)")
_MOST_REPEATS = 100_000
_MOST_EXCERPTS = 20  # of one long line

_Finder = Callable[[str, int], int]  # where the next match starts in a line, or -1


def select(
    text: str,
    *,
    lines: str | int | None = None,
    grep: str | None = None,
    path: str | None = None,
    line_chars: int | None = None,
) -> str:
    """A pattern gives `number:line` for each line that matches, in excerpts if it is over `line_chars`."""
    lines = str(lines) if type(lines) is int else lines
    for name, value in (("lines", lines), ("grep", grep), ("path", path)):
        if not isinstance(value, str | None):
            raise BadInput(f"{name} must be a string, not {type(value).__name__}")
        if value and len(value) > MAX_SELECTOR_CHARS:
            raise BadInput(f"{name} may have at most {MAX_SELECTOR_CHARS:,} characters")
    if path:
        text = extract(text, path)
    if not lines and not grep:
        return text
    rows = text.removesuffix("\n").split("\n")
    ranges = _ranges(str(lines), len(rows)) if lines else [range(len(rows))]
    if grep:
        return "\n".join(_matching(rows, ranges, _finder(grep), line_chars))
    return "\n".join(row for span in ranges for row in rows[span.start : span.stop])


def _range(piece: str, count: int) -> range:
    match = _RANGE.fullmatch(piece.strip())
    if not match or not (match["first"] or match["last"]):
        raise BadInput(f"{piece!r:.60} is not a line range; write 120-180, 120, 120- or -20 for the last 20")
    if not match["first"]:
        return range(max(count - int(match["last"]), 0), count)
    first = int(match["first"])
    last = int(match["last"]) if match["last"] else max(count, first) if match["to"] else first
    if last < max(first, 1):
        raise BadInput(
            f"the line range {piece.strip()} is empty; lines count from 1, and the lower comes first"
        )
    return range(max(first, 1) - 1, min(last, count))


def _ranges(lines: str, count: int) -> list[range]:
    """In order and without overlap, so that the selection is never larger than the original."""
    merged: list[range] = []
    for span in sorted(filter(None, (_range(p, count) for p in lines.split(","))), key=lambda r: r.start):
        if merged and span.start <= merged[-1].stop:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, span.stop))
        else:
            merged.append(span)
    if not merged:
        raise BadInput(f"lines {lines:.60} are outside the text, which has {count:,} lines")
    return merged


def _finder(pattern: str) -> _Finder:
    """A pattern matches as plain text and as a regular expression, since `items[3]` may mean either."""
    flags = re.IGNORECASE if re.sub(r"\\.", "", pattern).islower() else re.NOFLAG
    literal = re.compile(re.escape(pattern), flags)

    def find_literal(line: str, start: int) -> int:
        return match.start() if (match := literal.search(line, start)) else -1

    if not _SPECIAL.search(pattern):
        return find_literal

    import regex  # unlike `re`, it can give up on a pattern that would take for ever

    repeats = 1
    for count in _REPEAT_COUNT.findall(pattern):
        repeats *= max(int(count), 1)
    if repeats > _MOST_REPEATS:  # compiling writes each repeat out
        return find_literal
    try:
        # `a\|b` is how grep itself writes alternatives.
        alternatives = (
            pattern if re.search(r"(?<!\\)\||\\\|\s|\s\\\|", pattern) else pattern.replace("\\|", "|")
        )
        compiled = regex.compile(alternatives if all(alternatives.split("|")) else pattern, flags.value)
    except (regex.error, ValueError, KeyError, RecursionError, OverflowError):
        return find_literal
    deadline = time.monotonic() + PATTERN_SECONDS

    def find(line: str, start: int) -> int:
        try:
            if (seconds := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            match = compiled.search(line, start, timeout=seconds, concurrent=True)
        except TimeoutError:
            raise BadInput(f"the pattern took over {PATTERN_SECONDS:g} seconds; use a simpler one") from None
        return match.start() if match else find_literal(line, start)

    return find


def _matching(
    rows: Sequence[str], ranges: Sequence[range], find: _Finder, line_chars: int | None
) -> Iterator[str]:
    for index in (index for span in ranges for index in span):
        row = rows[index].removesuffix("\r")
        if (position := find(row, 0)) < 0:
            continue
        if line_chars is None or len(row) <= line_chars:
            yield f"{index + 1}:{rows[index]}"
            continue
        for _ in range(_MOST_EXCERPTS):
            start = max(position - line_chars // 3, 0)
            end = start + line_chars
            yield f"{index + 1}:{'…' * (start > 0)}{row[start:end]}{'…' * (end < len(row))}"
            if end >= len(row) or (position := find(row, end)) < 0:
                break
        else:
            yield f"{index + 1}:… (more matches follow in this line)"
