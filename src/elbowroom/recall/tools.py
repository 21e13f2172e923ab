"""Recall and search as a model's tools. An answer is bounded, and a bad call gets advice, not an error."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from elbowroom._base.moments import local_minute
from elbowroom._base.plurals import counted
from elbowroom._base.references import MARK, RECALL_TOOL, REFERENCE, SEARCH_TOOL, is_own_tool
from elbowroom.errors import BadInput, Forgotten, StoreError, UnknownReference
from elbowroom.formats.media import File
from elbowroom.recall.definitions import MOST_AROUND, MOST_HITS, parameters_of
from elbowroom.recall.messages import attachments, neighbours, quoted, readable
from elbowroom.recall.parts import select
from elbowroom.store import Event, Hit, Store
from elbowroom.tokens import count

# In bytes, which follow tokens more closely than characters do across scripts.
PAGE_BYTES = 12_000

_GREP_LINE_CHARS = 600
_DEFAULT_HITS = 8
_NARROWING = "Narrow it with role, failed, since or until; recall a ref with around=2 for its neighbours."


class Answer(NamedTuple):
    text: str
    hit: bool  # whether it holds any of what was asked for
    files: Sequence[File] = ()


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
    with_files: bool = False,
) -> Answer:
    """Search covers the session, then the project; with neither, everything. A model cannot widen it.

    `with_files` says that the host can pass images and PDFs on to the model.
    """
    started = time.perf_counter()
    asked: dict[str, Any] = {}
    hit, files = False, list[File]()
    try:
        tool = _tool_named(name)
        given = _arguments(tool, arguments)
        if tool == RECALL_TOOL:
            asked = {"ref": _reference(given["ref"])}
            text, hit, found = _recall(store, asked["ref"], given, session)
            files += found
            if files and not with_files:
                text, hit, files = (
                    f"{MARK}: this is an image or a PDF, and only text can be passed here.]",
                    False,
                    [],
                )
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
    return Answer(text, hit, files)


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
    for tool in (RECALL_TOOL, SEARCH_TOOL):
        job = tool.rpartition("_")[2]
        if isinstance(name, str) and (name == job or (is_own_tool(name) and name.endswith(job))):
            return tool
    raise BadInput(f"there is no tool {name!r:.60}; use {RECALL_TOOL} or {SEARCH_TOOL}")


def _arguments(tool: str, arguments: Any) -> dict[str, Any]:
    known = list(parameters_of(tool))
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


def _attached(ref: str, pages: Sequence[Sequence[File]], number: int) -> Answer:
    if number > len(pages):
        raise BadInput(f"there is no page {number}; the last is {len(pages)}")
    files = pages[number - 1]
    what = ", ".join(f"{file.media_type} {file.name}".strip() for file in files)
    more = (
        f"; for more, repeat the call with page={number + 1} of {len(pages)}" if number < len(pages) else ""
    )
    return Answer(f"{MARK} recall {ref}: {what}{more}]", True, files)


def _recall(store: Store, ref: str, given: Mapping[str, Any], session: str | None) -> Answer:
    if around := min(_whole_number(given, "around", 0), MOST_AROUND):
        text = neighbours(store, ref, around, session, PAGE_BYTES * 2 // 3)
        return Answer(f"{MARK} recall {ref}: the messages around it, in order]\n{text}", True)
    number = _whole_number(given, "page", 1)
    selectors = {key: given[key] for key in ("path", "lines", "grep") if key in given}
    if isinstance(bounds := selectors.get("lines"), list) and all(type(bound) is int for bound in bounds):
        selectors["lines"] = ("-" if len(bounds) == 2 else ",").join(map(str, bounds))
    original = store.read(ref)
    if files := attachments(store, ref, original):
        return _attached(ref, files, number)
    original = readable(original)
    text = select(original, **selectors, line_chars=_GREP_LINE_CHARS)
    total = original.removesuffix("\n").count("\n") + 1
    subject = " ".join([ref, *(f"{key}={value!r:.80}" for key, value in selectors.items())])
    if "grep" in selectors and not text:
        return Answer(f"{MARK} recall {subject}: no line matches; the original has {total:,} lines.]", False)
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
    return Answer(page, True)


def _search(
    store: Store, given: Mapping[str, Any], session: str | None, project: str | None
) -> tuple[str, bool]:
    query = str(given["query"]) if type(given["query"]) is int else given["query"]
    limit = min(_whole_number(given, "limit", _DEFAULT_HITS), MOST_HITS)
    filters = {key: given[key] for key in ("role", "since", "until") if key in given}
    # Some models fill every optional flag with false, which must not hide the failures.
    filters["failed"] = given.get("failed") in (True, "true") or None
    hits = store.search(query, session=session, project=project, limit=limit, **filters)
    scope = "every conversation in the archive"
    if session is not None and project is not None:
        scope = "this conversation and the others of this project; other projects were not searched"
        own = {hit.ref for hit in hits}
        others = [
            hit for hit in store.search(query, project=project, limit=limit, **filters) if hit.ref not in own
        ]
        hits = sorted([*hits, *others], key=lambda hit: -hit.score)[:limit]
    elif session is not None:
        scope = "this conversation only; others were not searched"
    elif project is not None:
        scope = "this project's conversations; other projects were not searched"
    if not hits:
        return f"{MARK} search: no hits. Scope: {scope}. Try fewer or other words.]", False
    entries: list[str] = []
    room = PAGE_BYTES
    for entry in (_hit_text(hit, session, project) for hit in hits):
        if (room := room - len(_sendable(entry))) >= 0:
            entries.append(entry)
    header = f"{MARK} search: {tally(hits[: len(entries)])}, best first. Scope: {scope}. {_NARROWING}]"
    return "\n".join([header, *entries]), True


def tally(hits: Sequence[Hit]) -> str:
    """Such as "2 hits and 1 near miss". A near miss is never counted as a hit."""
    near = sum(hit.partial for hit in hits)
    whole = counted(len(hits) - near, "hit") if len(hits) > near else "no hits"
    if not near:
        return whole
    misses = "1 near miss" if near == 1 else f"{near:,} near misses"
    return f"{whole} and {misses}" if len(hits) > near else f"only {misses}"


def describe(hit: Hit) -> str:
    """Where a hit stands: what it is, who wrote it, and when."""
    details = [
        " ".join(f"{hit.kind} {hit.label}".split())[:120],
        "FAILED" if hit.failed else "",
        f"by {hit.speaker}" if hit.speaker != hit.kind else "",
        "" if hit.turn is None else f"turn {hit.turn}",
        local_minute(hit.time),
        f"{len(hit.similar)} older like it" if hit.similar else "",
        f"near miss: lacks {' '.join(hit.missing):.80}" if hit.partial else "",
    ]
    return ", ".join(filter(None, details))


def _hit_text(hit: Hit, session: str | None, project: str | None) -> str:
    elsewhere = ", another conversation" if session is not None and hit.session != session else ""
    if hit.project and hit.project != project and hit.session != session:
        elsewhere += f", project {' '.join(hit.project.split())[-120:]}"
    return f"ref={hit.ref} line {hit.line} ({describe(hit)}{elsewhere}){quoted(hit.snippet)}"
