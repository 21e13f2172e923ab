"""Parts of an original: by JSON path, then by line range, then by pattern.

A JSON value is cut from the text, so its numbers and spacing stay as they were. Only a line feed ends a line.
"""

from __future__ import annotations

import json
import re
import time
from collections.abc import Callable, Iterator, Sequence

from elbowroom.errors import BadInput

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
    last = first
    if match["last"]:
        last = int(match["last"])
    elif match["to"]:
        last = max(count, first)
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
            opening = "…" if start > 0 else ""
            closing = "…" if end < len(row) else ""
            yield f"{index + 1}:{opening}{row[start:end]}{closing}"
            if end >= len(row) or (position := find(row, end)) < 0:
                break
        else:
            yield f"{index + 1}:… (more matches follow in this line)"


_Span = tuple[int, int]
_Step = str | slice

_EVERY = slice(None)
_KEYS_NAMED = 30
_MOST_STEPS = 200
_MOST_STARTS = 20
# Only the extent of a value matters, and Python refuses to convert very long numbers.
_DECODER = json.JSONDecoder(strict=False, parse_int=len, parse_float=len)
_GAP = re.compile(r"[\s,:]*")
_START = re.compile(r"^[\ufeff \t]*(?=[\[{])", re.MULTILINE)
_STEP = re.compile(
    r"""\.?\[\s*(?: (?P<quoted>"(?:[^"\\]|\\.)*") | '(?P<single>[^']*)' | (?P<index>-?\d{1,15})
        | (?P<start>-?\d{1,15})?\s*:\s*(?P<stop>-?\d{1,15})?
        | (?P<first>\d{1,15})-(?P<last>\d{1,15}) | \*? )\s*\]
    | (?:\.|^)(?P<name>[^.\[\]]+)""",
    re.VERBOSE,
)


def _step(match: re.Match[str]) -> _Step:
    if match["quoted"]:
        return str(_DECODER.decode(match["quoted"]))
    if match["first"]:
        return slice(int(match["first"]), int(match["last"]) + 1)
    if match["name"] == "*":
        return _EVERY
    for key in match.group("single", "index", "name"):
        if key is not None:
            return str(key)
    return slice(*(None if bound is None else int(bound) for bound in match.group("start", "stop")))


def _steps(path: str) -> list[_Step]:
    if path.startswith("/"):
        return [key.replace("~1", "/").replace("~0", "~") for key in path[1:].split("/")]
    rest = re.sub(r"^\$(?=[.\[]|$)|^\.$", "", path)
    steps, position = [], 0
    try:
        while match := _STEP.match(rest, position):
            steps.append(_step(match))
            position = match.end()
    except ValueError:
        position = -1
    if position != len(rest):
        raise BadInput(f'{path!r:.80} is not a path; write one like items[3].name, items[2:5] or ["a.b"]')
    return steps


def _values(text: str, position: int, end: int) -> Iterator[_Span]:
    while (gap := _GAP.match(text, position, end)) and gap.end() < end:
        position = _DECODER.raw_decode(text, gap.end())[1]
        yield gap.end(), position


def _roots(text: str) -> list[_Span]:
    """The values of a JSON or JSON Lines text, which a command may have put between lines of its own."""
    roots: list[_Span] = []
    position = failures = 0
    while failures < _MOST_STARTS and (start := _START.search(text, position)):
        try:
            position = _DECODER.raw_decode(text, start.end())[1]
            roots.append((start.end(), position))
        except json.JSONDecodeError as error:
            if error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated"):
                break  # it was cut off, and a value inside it must not pass for the whole
            position, failures = max(error.pos, start.end() + 1), failures + 1
    if not roots:
        raise BadInput("this original is not valid JSON, so it has no paths; use lines or grep")
    return roots


def _from_list(items: list[_Span], step: _Step) -> list[_Span]:
    if isinstance(step, slice):
        return items[step]
    if re.fullmatch(r"-?\d{1,15}", step) and -len(items) <= int(step) < len(items):
        return [items[int(step)]]
    raise BadInput(f"there is no item {step!r:.60} in a list of {len(items):,}; items count from 0")


def _children(text: str, span: _Span, step: _Step) -> list[_Span]:
    start, end = span
    if text[start] not in "[{":
        raise BadInput(f"the path goes past the plain value {text[start:end]:.60}")
    inside = list(_values(text, start + 1, end - 1))
    if text[start] == "[":
        return _from_list(inside, step)
    keys = [_DECODER.decode(text[first:last]) for first, last in inside[::2]]
    members = dict(zip(keys, inside[1::2], strict=True))
    if isinstance(step, slice):
        return list(members.values())[step]
    if step not in members:
        named = ", ".join(f"{key:.40}" for key in keys[:_KEYS_NAMED])
        if len(keys) > _KEYS_NAMED:
            named += ", …"
        raise BadInput(f"there is no key {step!r:.60}; the keys there are: {named or 'none'}")
    return [members[step]]


def _descend(text: str, spans: list[_Span], step: _Step) -> list[_Span]:
    """Among several values, those without this step are passed over."""
    found, problem = [], None
    for span in spans:
        try:
            found += _children(text, span, step)
        except BadInput as error:
            problem = problem or error
    if problem and not found:
        raise problem
    return found


def extract(text: str, path: str) -> str:
    """A single string comes back unquoted, so that it can be read by line; several values as a JSON list."""
    steps = _steps(path.strip())
    if len(steps) > _MOST_STEPS:
        raise BadInput(f"a path may have at most {_MOST_STEPS} steps")
    several = any(isinstance(step, slice) for step in steps)
    try:
        spans = _roots(text)
        if len(spans) > 1 and steps and (isinstance(steps[0], slice) or steps[0].lstrip("-").isdecimal()):
            spans = _from_list(spans, steps.pop(0))
        several = several or len(spans) > 1
        for step in steps:
            spans = _descend(text, spans, step)
    except RecursionError:
        raise BadInput("this original is nested too deeply to read by path; use lines or grep") from None
    values = [text[start:end] for start, end in spans]
    if several:
        return "[" + ",\n".join(values) + "]"
    return str(_DECODER.decode(values[0])) if values[0].startswith('"') else values[0]
