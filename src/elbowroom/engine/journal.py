"""The record of what was sent, from which any process rebuilds the same view.

Each view is saved under its session and the hash of the history that it stands for. A record never changes,
and lists only what was added to its parent; one made by a fold has no parent. To fit a request, the journal
looks for the longest part of its history that has a record. So a retry finds its own view, a rewind finds the
one before the change, and a subagent finds none. If two processes write the same key, the first wins and the
other takes over its view.

Some clients add a temporary note to a request and drop it from the next. So each fold is saved twice, with
and without the last exchange. The second is called its base.
"""

from __future__ import annotations

import json
import secrets
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct, structs

from elbowroom._base.references import ref_of
from elbowroom.digest.notes import Notes, without_thinking
from elbowroom.engine.history import History
from elbowroom.engine.results import FitOptions, NotesDue
from elbowroom.engine.view import Draft, Fold, View, verbatim, written
from elbowroom.errors import StoreError
from elbowroom.store.batch import WriteBatch
from elbowroom.store.contract import Store
from elbowroom.store.outage import BufferedStore

_FORMAT = 1
_BATCH = 200


def _encode(view: View, parent: View | None) -> bytes:
    added = view.entries[len(parent.entries) if parent else 0 :]
    fold = structs.asdict(view.fold) if view.fold and not parent else None
    notes = fold and fold.pop("notes")  # kept apart, so that a replica still on 0.1.0 can read the fold
    loaded = fold and fold.pop("loaded")
    record = {
        "format": _FORMAT,
        "length": view.length,
        "parent": [parent.length, parent.revision] if parent else None,
        "entries": [
            entry.source if entry.written is None else [entry.source, entry.written] for entry in added
        ],
        "fold": fold,
        "notes": notes and structs.asdict(notes),
        "loaded": loaded,
        "time": view.time,
        "ends_open": view.ends_open,
        "stale_before": view.stale_before,
        "first_budget": view.first_budget,
        "tools_version": view.tools_version,
    }
    # The standard encoder, because a message may hold lone surrogates.
    return json.dumps(record, separators=(",", ":")).encode()


def _decode(data: bytes) -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads(data)
        known = record["format"] <= _FORMAT
    except (ValueError, KeyError, TypeError):
        raise StoreError("the record of an earlier request is damaged; forget its session") from None
    if not known:
        raise StoreError("a newer version of Elbowroom fitted this conversation; upgrade to go on with it")
    return record


class Previous(Struct, frozen=True):
    """What was sent before for a history."""

    view: View | None  # what the next view has to extend
    own: View | None  # this session's newest record; without one, `view` is another session's

    @property
    def start(self) -> View:
        return self.view or View()

    def is_of(self, history: History) -> bool:
        """Whether this very history was fitted before, as it is in a retry."""
        return self.view is not None and self.view.length == len(history)


def notes_key(session: str, history: History, fold: Fold | None) -> str:
    """Names the stretch between two folds, for which there is one call for notes."""
    return f"notes/{ref_of(session)}/{history.chain_of(max(fold.cut, 1) if fold else 1)}"


def claim_notes(store: Store, due: NotesDue, project: str, now: float) -> bool:
    """True for the first process that asks, and for no other."""
    claim = {f"{due.key}/claim": f"{now} {secrets.token_hex(16)}".encode()}
    return not store.records(list(claim)) and not store.save(
        session=due.session, project=project, records=claim
    )


def notes_asked_at(store: Store, key: str) -> float | None:
    """When the call for notes began, if it has not ended."""
    found = store.records([key, f"{key}/claim"])
    return float(found[f"{key}/claim"].split()[0]) if found and key not in found else None


def save_notes(store: Store, due: NotesDue, text: str, project: str) -> None:
    record = {"chain": due.chain, "length": due.length, "text": without_thinking(text)}
    store.save(session=due.session, project=project, records={due.key: json.dumps(record).encode()})


def saved_notes(store: Store, key: str, history: History) -> Notes | None:
    """Notes that were written ahead of the fold, unless the history has been rewound since."""
    data = store.records([key]).get(key)
    if not data or not (record := json.loads(data))["text"] or record["length"] > len(history):
        return None
    return (
        Notes(record["text"], record["length"])
        if history.chain_of(record["length"]) == record["chain"]
        else None
    )


class Journal:
    """One session's records of one history, for the length of one `fit`."""

    def __init__(self, store: Store, history: History, session_key: str) -> None:
        self._store = store
        self._history = history
        self._session_key = session_key
        self._fetched: dict[str, bytes | None] = {}

    def previous(self, cached: View | None, budget: int) -> Previous:
        """`cached` is a view that this process saved, which spares reading it again."""
        own = self._latest(cached)
        view = own or self._inherited(budget)
        if view and view.length == len(self._history) and 0 < view.first_budget < budget:
            view = None
        return Previous(view, own)

    def commit(self, batch: WriteBatch, draft: Draft, previous: Previous, options: FitOptions) -> View | None:
        """Save `batch` and the draft in one transaction. Returns `None` if another process was first."""
        if draft.view is previous.own:
            if draft.writes.events:
                draft.writes.commit(self._store, options.session, options.project)
            return draft.view
        view = structs.replace(draft.view, revision=self._next_revision(draft.view.length))
        key = self._key(view.length, view.revision)
        batch.add(draft.writes)
        batch.records[key] = _encode(view, draft.parent)
        if options.in_outage:
            # The first revision may be taken, by a write that seemed to fail, but this view is the one sent.
            view = structs.replace(view, revision=view.revision + 1)
            batch.records[self._key(view.length, view.revision)] = batch.records[key]
        batch.records[self._pointer(view.length, options.budget)] = self._session_key.encode()
        if draft.base:
            batch.records[self._key(draft.base.stale_before, "base")] = _encode(draft.base, None)
        conflicts = batch.commit_by(self._saving(options), options.session, options.project)
        return None if key in conflicts else view

    def _saving(self, options: FitOptions) -> Callable[..., dict[str, bytes]]:
        """A view that was made on the faith of an archive must not end up in memory alone."""
        if isinstance(self._store, BufferedStore) and not options.in_outage:
            return self._store.save_now
        return self._store.save

    def _key(self, length: int, revision: int | str) -> str:
        return f"view/{self._session_key}/{self._history.chain_of(length)}/{revision}"

    def _pointer(self, length: int, budget: int) -> str:
        return f"seen/{self._history.chain_of(length)}/{budget}"

    def _fetch(self, keys: list[str]) -> None:
        if wanted := [key for key in keys if key not in self._fetched]:
            found = self._store.records(wanted)
            self._fetched.update((key, found.get(key)) for key in wanted)

    def _get(self, length: int, revision: int | str) -> bytes | None:
        key = self._key(length, revision)
        if key not in self._fetched:
            nearby = range(length, max(length - _BATCH, 0), -1) if revision in (0, "base") else ()
            self._fetch([key, *(self._key(earlier, kind) for earlier in nearby for kind in (0, "base"))])
        return self._fetched[key]

    def _next_revision(self, length: int) -> int:
        revision = 0
        while self._get(length, revision):
            revision += 1
        return revision

    def _latest(self, cached: View | None) -> View | None:
        """The view of the longest part of the history that was fitted. `cached` saves reading it again."""
        history = self._history
        if cached and len(history) - cached.length < _BATCH:
            recent = [(at, kind) for at in range(cached.length, len(history) + 1) for kind in (0, "base")]
            own = [(cached.length, cached.revision), (cached.length, cached.revision + 1)]
            self._fetch([self._key(*place) for place in (*recent, *own)])
        for length in range(len(history), 0, -1):
            revision = self._next_revision(length) - 1
            if revision >= 0:
                is_cached = cached and (cached.length, cached.revision) == (length, revision)
                view = cached if is_cached else self._load(length, revision, cached)
                if view and not (view.ends_open and self._results_follow(length)):
                    return view
            elif self._get(length, "base"):
                return self._load(length, "base", None)
        return None

    def _inherited(self, budget: int) -> View | None:
        """The view that another session sent of this history, from which a fork or resumed run goes on."""
        for length in range(len(self._history), 0, -1):
            if self._pointer(length, budget) not in self._fetched:
                self._fetch([self._pointer(at, budget) for at in range(length, max(length - _BATCH, 0), -1)])
            if other := self._fetched[self._pointer(length, budget)]:
                return Journal(self._store, self._history, other.decode())._latest(None)
        return None

    def _results_follow(self, position: int) -> bool:
        for message in self._history.messages[position:]:
            if message.role == "assistant" or any(result.call_id for result in message.results):
                return message.role != "assistant"
        return False

    def _lineage(
        self, length: int, revision: int | str, cached: View | None
    ) -> Iterator[dict[str, Any] | None]:
        while data := self._get(length, revision):
            record = _decode(data)
            yield record
            if record["parent"] is None or (cached and record["parent"] == [cached.length, cached.revision]):
                return
            length, revision = record["parent"]
        yield None

    def _load(self, length: int, revision: int | str, cached: View | None) -> View | None:
        lineage = list(self._lineage(length, revision, cached))
        records = [record for record in reversed(lineage) if record]
        if len(records) < len(lineage):
            return None
        oldest, newest = records[0], records[-1]
        if cached and oldest["parent"]:
            start = cached
        else:
            start = View(
                fold=oldest["fold"]
                and Fold(
                    **oldest["fold"],
                    notes=Notes(**oldest.get("notes") or {}),
                    loaded=tuple(oldest.get("loaded") or ()),
                )
            )
        added = (
            verbatim(self._history, entry) if isinstance(entry, int) else written(self._history, *entry)
            for record in records
            for entry in record["entries"]
        )
        return View(
            length=newest["length"],
            revision=revision if isinstance(revision, int) else 0,
            entries=(*start.entries, *added),
            fold=start.fold,
            time=newest["time"],
            ends_open=newest["ends_open"],
            stale_before=newest["stale_before"],
            first_budget=newest["first_budget"],
            tools_version=newest.get("tools_version", 1),
            is_base=revision == "base",
        )
