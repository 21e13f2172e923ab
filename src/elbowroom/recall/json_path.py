"""Parts of a JSON text by path. They are cut from the text, so numbers and spacing stay as they were."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from elbowroom.errors import BadInput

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
        named = ", ".join(f"{key:.40}" for key in keys[:_KEYS_NAMED]) + ", …" * (len(keys) > _KEYS_NAMED)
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
