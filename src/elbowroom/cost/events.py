"""The archive's events that bear on cost, and how the proxy's join the transcripts."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import msgspec
from msgspec import Meta, Struct

from elbowroom._base.home import default_store, store_exists
from elbowroom.cost.index import Session
from elbowroom.cost.summary import fullest, summarize
from elbowroom.errors import StoreError
from elbowroom.transcripts.ledger import (
    ID_MARK,
    MADE_UP_ID,
    MAX_REQUEST_TOKENS,
    NO_WINDOW,
    Ledger,
    Request,
    Skipped,
)
from elbowroom.usage import COUNTERS

if TYPE_CHECKING:
    from elbowroom.store import Event, Store

_Count = Annotated[int, Meta(ge=0, le=MAX_REQUEST_TOKENS)]


class Note(Struct, kw_only=True, gc=False):
    time: float = 0.0
    session: str = ""
    project: str = ""


class Reply(Note):
    id: str = ""
    model: str = ""
    input: _Count = 0
    output: _Count = 0
    cache_read: _Count = 0
    cache_write: _Count = 0
    cache_write_1h: _Count = 0
    service: str = ""


class Fit(Note):
    tokens_before: _Count
    tokens_after: _Count
    model: str = ""
    folded: bool = False
    cached_tokens: _Count = 0
    chain: str = ""


class Compression(Note):
    tokens_before: _Count  # no more than the host would have sent
    tokens_after: _Count
    via: str = "compress"


class Recall(Note):
    tokens: _Count


class Events(Struct):
    """Each list is oldest first."""

    usage: list[Reply] = []
    fit: list[Fit] = []
    compress: list[Compression] = []
    recall: list[Recall] = []
    notes: list[Reply] = []  # calls for notes; the proxy's are in `usage` too

    @property
    def start(self) -> float | None:
        return min((notes[0].time for notes in msgspec.structs.astuple(self) if notes), default=None)


_KINDS: dict[str, type[Note]] = {
    "usage": Reply,
    "fit": Fit,
    "compress": Compression,
    "recall": Recall,
    "notes": Reply,
}


def _read(store: Store | str | os.PathLike[str], since: float) -> list[Event]:
    if not isinstance(store, str | os.PathLike):
        return store.events(kinds=list(_KINDS), since=since)
    if not store_exists(store):
        return []
    from contextlib import closing

    from elbowroom.store import open_store

    with closing(open_store(store)) as opened:
        return opened.events(kinds=list(_KINDS), since=since)


def _printable(text: str) -> str:
    return text if text.isascii() else text.encode(errors="replace").decode()


def read_events(store: Store | str | os.PathLike[str] | None, since: float, warnings: list[str]) -> Events:
    events, damaged = Events(), 0
    try:
        stored = _read(default_store() if store is None else store, since)
    except StoreError as error:
        warnings.append(f"left out the proxy's records and the savings: {error}")
        return events
    for event in stored:
        try:
            note = msgspec.convert(event.data, _KINDS[event.kind])
        except ValueError:
            damaged += 1
            continue
        note.time, note.session, note.project = (
            event.time,
            _printable(event.session),
            _printable(event.project),
        )
        if isinstance(note, Reply | Fit):
            note.model = _printable(note.model) or "unknown"
        getattr(events, event.kind).append(note)
    if damaged:
        warnings.append(f"skipped {damaged:,} of the archive's records, which are corrupt")
    return events


# Codex logs a request's usage only after its tool calls end, which can wait on the user.
LOGGING_DELAY = 86_400

_Held = tuple[Session, Request]


def root_of(session: str) -> str:
    """The proxy names a subagent's session `SESSION/AGENT`."""
    return session.partition("/")[0]


def _request(reply: Reply, number: int) -> Request:
    counts = {name: getattr(reply, name) for name in COUNTERS}
    # Some servers give every reply the same id, and each record is a request all the same.
    request = Request(f"proxy:{number}", reply.time, reply.model, window=0, service=reply.service, **counts)
    request.cache_write_1h = min(reply.cache_write_1h, reply.cache_write)
    request.part = "subagents" if "/" in reply.session else "conversation"
    return request


class _Logged:
    """The transcripts' requests. Each can be matched once."""

    def __init__(self, sessions: Sequence[Session]) -> None:
        self._by_id: dict[str, dict[int, list[_Held]]] = defaultdict(dict)  # and by the prompt's size
        self._by_counts: dict[tuple[int, int, int], list[_Held]] = defaultdict(list)
        for session in sessions:
            requests = fullest(session.ledgers)
            for row in (row for ledger in session.ledgers for row in ledger.requests):
                if requests[row.id] is not row:
                    # Emptied, so that a lesser row cannot overtake one that the proxy corrects downwards.
                    row.output = 0
            for key, request in requests.items():
                if key in session.counted_elsewhere:
                    continue
                if key.startswith(MADE_UP_ID):
                    self._by_counts[request.prompt, request.cache_read, request.output].append(
                        (session, request)
                    )
                else:
                    self._by_id[key.partition(ID_MARK)[0]].setdefault(request.prompt, []).append(
                        (session, request)
                    )

    def take(self, reply_id: str, request: Request) -> _Held | None:
        if sizes := self._by_id.get(reply_id):
            # An id that one request has is proof enough. A relay's, which many have, needs the size too.
            same_id = next(iter(sizes.values())) if len(sizes) == 1 else sizes.get(request.prompt)
            if same_id:
                nearest = min(range(len(same_id)), key=lambda at: abs(same_id[at][1].time - request.time))
                return same_id.pop(nearest)
        alike = self._by_counts.get((request.prompt, request.cache_read, request.output), [])
        for index, (_, logged) in enumerate(alike):
            if abs(logged.time - request.time) < LOGGING_DELAY:
                return alike.pop(index)
        return None


def _correct(logged: Request, seen: Request) -> bool:
    """The proxy saw the provider's own answer. A client may log an early count, or several rounds as one."""
    if (logged.prompt, logged.output, logged.cache_read) == (seen.prompt, seen.output, seen.cache_read):
        return False
    for field in COUNTERS:
        setattr(logged, field, getattr(seen, field))
    return True


def with_proxied(sessions: Sequence[Session], replies: Sequence[Reply]) -> list[Session]:
    """Requests that only the proxy saw join the transcript of their session, or else stand as their own."""
    logged = _Logged(sessions)
    by_name = {session.summary.session: session for session in sessions if session.ledgers}
    conversations = defaultdict(list)
    for number, reply in enumerate(replies):
        request = _request(reply, number)
        conversations[reply.session].append((reply, request, logged.take(reply.id, request)))
    changed: dict[int, Session] = {}
    alone: dict[str, list[Ledger]] = defaultdict(list)
    for name, rows in sorted(conversations.items()):
        owner = next((held[0] for _, _, held in rows if held), by_name.get(root_of(name)))
        if owner is None:
            requests = [request for _, request, _ in rows]
            alone[root_of(name)].append(Ledger(root_of(name), rows[0][0].project, requests, Skipped()))
            continue
        owner.proxied_as.add(root_of(name))
        for _, request, held in rows:
            if held:
                owner = held[0]
            else:
                request.window = NO_WINDOW
                owner.ledgers[0].requests.append(request)
            if not held or _correct(held[1], request):
                changed[id(owner)] = owner
    for session in changed.values():
        damaged_log = session.summary.damaged_log
        session.summary = summarize(session.ledgers, session.summary.source, session.counted_elsewhere)
        session.summary.damaged_log = damaged_log
    return [*sessions, *(Session(summarize(ledgers, "proxy"), ledgers) for ledgers in alone.values())]
