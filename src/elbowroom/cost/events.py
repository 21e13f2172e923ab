"""The archive's events that bear on cost, checked and typed."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Annotated

import msgspec
from msgspec import Meta, Struct

from elbowroom._base.home import default_store, store_exists
from elbowroom.errors import StoreError
from elbowroom.transcripts.ledger import MAX_REQUEST_TOKENS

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

    @property
    def start(self) -> float | None:
        return min((notes[0].time for notes in msgspec.structs.astuple(self) if notes), default=None)


_KINDS: dict[str, type[Note]] = {"usage": Reply, "fit": Fit, "compress": Compression, "recall": Recall}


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
