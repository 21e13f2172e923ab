"""Recall and search as a model's tools. An answer is bounded, and a bad call gets advice, not an error."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from elbowroom._base.plurals import counted
from elbowroom._base.references import MARK, RECALL_TOOL, REFERENCE, SEARCH_TOOL
from elbowroom.errors import BadInput, Forgotten, StoreError, UnknownReference
from elbowroom.formats import codec_for
from elbowroom.recall.parts import select
from elbowroom.store import Event, Hit, Store
from elbowroom.tokens import count

# In bytes, which follow tokens more closely than characters do across scripts.
PAGE_BYTES = 12_000

_GREP_LINE_CHARS = 600
_DEFAULT_HITS = 8
_MOST_HITS = 20

_DESCRIPTIONS = {
    RECALL_TOOL: "Read the exact original of something that was shortened or folded out of view. "
    "Markers give its ref. Ask for just the part you need; a long answer comes in pages.",
    SEARCH_TOOL: "Search everything said, run and read earlier, including what is no longer in view. "
    "Finds identifiers, paths, error text and phrases. Each hit has a ref and a line to recall.",
}
_PARAMETERS = {
    RECALL_TOOL: {
        "ref": ("string", "er_ and 16 hexadecimal digits"),
        "lines": ("string", "Line ranges, such as 120-180"),
        "grep": ("string", "Text or a regular expression; gives the matching lines with their numbers"),
        "path": ("string", "A path into JSON, such as items[3].name or items[10:20]"),
        "page": ("integer", "Which page of a long answer, from 1"),
    },
    SEARCH_TOOL: {
        "query": ("string", 'A few distinctive words, or a "phrase in quotes"'),
        "limit": ("integer", f"How many hits, up to {_MOST_HITS}"),
    },
}


class Answer(NamedTuple):
    text: str
    hit: bool  # whether it holds any of what was asked for


def _definition(name: str, format: str) -> dict[str, Any]:
    properties = {key: {"type": kind, "description": text} for key, (kind, text) in _PARAMETERS[name].items()}
    schema = {"type": "object", "properties": properties, "required": [next(iter(properties))]}
    codec = codec_for({}, "openai" if format == "chat" else format)
    return codec.tool_definition(name, _DESCRIPTIONS[name], schema)


def definitions(format: str) -> list[dict[str, Any]]:
    return [_definition(name, format) for name in _PARAMETERS]


def call(store: Store, name: str, arguments: Any, **context: Any) -> str:
    return answer(store, name, arguments, **context).text


def answer(
    store: Store,
    name: str,
    arguments: Any,
    *,
    session: str | None = None,
    project: str | None = None,
    now: float | None = None,
) -> Answer:
    """Search covers the session, then the project; with neither, everything. A model cannot widen it."""
    started = time.perf_counter()
    asked: dict[str, Any] = {}
    hit = False
    try:
        tool = _tool_named(name)
        given = _arguments(tool, arguments)
        if tool == RECALL_TOOL:
            asked = {"ref": _reference(given["ref"])}
            text, hit = _recall(store, asked["ref"], given)
        else:
            asked = {"query": str(given["query"])[:200]}
            text, hit = _search(store, given, session, project or None)
    except Forgotten as error:
        text = f"{MARK}: {error}.]"
    except UnknownReference as error:
        text = f"{MARK}: {error}. Copy the ref exactly from its marker, or find the text with search.]"
    except (BadInput, StoreError) as error:
        text = f"{MARK}: the call failed: {error}.]"
    text = _sendable(text).decode()
    if asked:
        record_recall(store, {**asked, "hit": hit}, text, started, session=session, project=project, now=now)
    return Answer(text, hit)


def record_recall(
    store: Store,
    asked: Mapping[str, object],
    text: str,
    started: float,
    *,
    session: str | None = None,
    project: str | None = None,
    now: float | None = None,
) -> None:
    data = {**asked, "seconds": time.perf_counter() - started, "tokens": count(text)}
    event = Event("recall", time.time() if now is None else now, data)
    with suppress(StoreError):  # a full or read-only store can still answer
        store.save(session=session or "", project=project or "", events=[event])


def _sendable(text: str) -> bytes:
    """A provider refuses a request that holds a lone surrogate."""
    return text.encode("utf-8", "backslashreplace")


def _tool_named(name: str) -> str:
    """Hosts add prefixes of their own, as in `mcp__elbowroom__recall`."""
    for tool in _PARAMETERS:
        if isinstance(name, str) and name.endswith(tool.rpartition("_")[2]):
            return tool
    raise BadInput(f"there is no tool {name!r:.60}; use {RECALL_TOOL} or {SEARCH_TOOL}")


def _arguments(tool: str, arguments: Any) -> dict[str, Any]:
    known = list(_PARAMETERS[tool])
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):
            arguments = json.loads(arguments)
    if not isinstance(arguments, Mapping):
        raise BadInput(f'the arguments must be a JSON object, such as {{"{known[0]}": "..."}}')
    given = {key: value for key, value in arguments.items() if value is not None and value != ""}
    if unknown := [key for key in given if key not in known]:
        raise BadInput(f"there is no argument {unknown[0]!r:.40}; the arguments are {', '.join(known)}")
    if known[0] not in given:
        raise BadInput(f"{known[0]} is required")
    return given


def _reference(value: Any) -> str:
    if not isinstance(value, str):
        raise BadInput("ref must be one string: er_ and 16 hexadecimal digits")
    text = value[:500].strip().lower()
    if not (match := REFERENCE.search(text) or REFERENCE.fullmatch("er_" + text)):
        raise UnknownReference(f"{value!r:.60} is not a ref, which is er_ and 16 hexadecimal digits")
    return match[0]


def _whole_number(given: Mapping[str, Any], key: str, default: int) -> int:
    value = given.get(key, default)
    with suppress(ValueError, TypeError, OverflowError):
        if 0 <= int(value) == float(value):
            return int(value) or default  # some models fill every optional number with 0
    raise BadInput(f"{key} must be a whole number from 1")


def _pages(text: str) -> Iterator[tuple[int, int]]:
    start = 0
    while True:
        end = min(start + PAGE_BYTES, len(text))
        while (size := len(_sendable(text[start:end]))) > PAGE_BYTES:
            end = start + (end - start) * PAGE_BYTES // size
        if end < len(text):
            end = text.rfind("\n", (start + end) // 2, end) + 1 or end
        yield start, end
        if end == len(text):
            return
        start = end


def _recall(store: Store, ref: str, given: Mapping[str, Any]) -> tuple[str, bool]:
    number = _whole_number(given, "page", 1)
    selectors = {key: given[key] for key in ("path", "lines", "grep") if key in given}
    if isinstance(bounds := selectors.get("lines"), list) and all(type(bound) is int for bound in bounds):
        selectors["lines"] = ("-" if len(bounds) == 2 else ",").join(map(str, bounds))
    original = store.read(ref)
    text = select(original, **selectors, line_chars=_GREP_LINE_CHARS)
    total = original.removesuffix("\n").count("\n") + 1
    subject = " ".join([ref, *(f"{key}={value!r:.80}" for key, value in selectors.items())])
    if "grep" in selectors and not text:
        return f"{MARK} recall {subject}: no line matches; the original has {total:,} lines.]", False
    pages = list(_pages(text))
    if number > len(pages):
        raise BadInput(f"there is no page {number}; the last is {len(pages)}")
    start, end = pages[number - 1]
    extent = counted(total, "line")
    if selectors:
        extent = f"from an original of {extent}"
    elif len(pages) > 1:
        first = text.count("\n", 0, start) + 1
        extent = f"lines {first}-{first + text.count(chr(10), start, end - 1)} of {total:,}"
    if len(pages) > 1:
        extent += f"; page {number} of {len(pages)}"
    page = f"{MARK} recall {subject}: {extent}]\n{text[start:end]}"
    if number < len(pages):
        page = page.removesuffix("\n") + "\n"
        page += f"{MARK}: for more, repeat the call with page={number + 1}, or narrow it with lines or grep.]"
    return page, True


def _search(
    store: Store, given: Mapping[str, Any], session: str | None, project: str | None
) -> tuple[str, bool]:
    query = str(given["query"]) if type(given["query"]) is int else given["query"]
    limit = min(_whole_number(given, "limit", _DEFAULT_HITS), _MOST_HITS)
    hits = store.search(query, session=session, project=project, limit=limit)
    scope = "every conversation in the archive"
    if session is not None and project is not None:
        scope = "this conversation and the others of this project; other projects were not searched"
        own = {hit.ref for hit in hits}
        others = [hit for hit in store.search(query, project=project, limit=limit) if hit.ref not in own]
        hits = sorted([*hits, *others], key=lambda hit: -hit.score)[:limit]
    elif session is not None:
        scope = "this conversation only; others were not searched"
    elif project is not None:
        scope = "this project's conversations; other projects were not searched"
    if not hits:
        return f"{MARK} search: no hits. Scope: {scope}. Try fewer or other words.]", False
    entries: list[str] = []
    room = PAGE_BYTES
    for entry in (_hit_text(hit, session) for hit in hits):
        if (room := room - len(_sendable(entry))) >= 0:
            entries.append(entry)
    header = f"{MARK} search: {counted(len(entries), 'hit')}, best first. Scope: {scope}.]"
    return "\n".join([header, *entries]), True


def _hit_text(hit: Hit, session: str | None) -> str:
    """Every line of a snippet is quoted, so that none can pass for a hit or a marker."""
    source = " ".join(f"{hit.kind} {hit.label}".split())[:120]
    elsewhere = ", another conversation" if session is not None and hit.session != session else ""
    quoted = "".join(f"\n  > {line}" for line in hit.snippet.splitlines() if line.strip())
    return f"ref={hit.ref} line {hit.line} ({source}{elsewhere}){quoted}"
