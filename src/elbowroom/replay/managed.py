"""Elbowroom's own engine, as one policy among the others."""

from __future__ import annotations

import time as clock
from collections.abc import Sequence
from typing import Any

from elbowroom._base.references import ref_of
from elbowroom.conversation import Json
from elbowroom.engine import Engine
from elbowroom.formats.marks import normalised
from elbowroom.replay.billing import Billing
from elbowroom.replay.entries import Entry, weigh
from elbowroom.replay.history import History
from elbowroom.replay.policies import Update
from elbowroom.store import Store


class Managed:
    def __init__(self, history: History, store: Store, budget: int, tokenizer: str, billing: Billing) -> None:
        self._history = history
        self._billing = billing
        self._last_time: float | None = None
        self._now = history.time_at(history.ends[0]) or clock.time()
        self._engine = Engine(store, budget, tokenizer, clock=lambda: self._now)
        self._raws = history.codec.history(history.recording.request)
        self._fields: dict[str, Any] = dict(history.recording.request)
        if history.codec.format == "anthropic" and any(
            entry.message.has_thinking for entry in history.entries
        ):
            # Logs leave this setting out, and the engine folds differently under it.
            self._fields.setdefault("thinking", {"type": "adaptive"})
        self._originals = {id(raw): entry for raw, entry in zip(self._raws, history.entries, strict=True)}
        self._end = 0
        self._sent: list[Json] = []

    def advance(self, new: Sequence[Entry], time: float | None) -> Update:
        codec = self._history.codec
        self._end += len(new)
        # The engine looks at its clock to tell a cold cache, so it is shown only the pauses that make one.
        if time is not None and self._billing.has_expired(self._last_time, time):
            self._now = max(self._now, time)
        self._last_time = time or self._last_time
        request = {**self._fields, codec.key: self._raws[: self._end]}
        fitted = self._engine.fit(request, format=codec.format)
        view = codec.history(fitted.request)
        kept = self._shared_start(view)
        self._sent = view
        added = [
            self._originals.get(id(raw)) or weigh(self._history.counter, codec.decode(raw))
            for raw in view[kept:]
        ]
        return Update(kept, added, fitted.folded, fitted.digest and ref_of(fitted.digest), fitted.repairs)

    def _shared_start(self, view: list[Json]) -> int:
        if view[: len(self._sent)] == self._sent:
            return len(self._sent)
        pairs = enumerate(zip(self._sent, view, strict=False))
        changed = (index for index, (old, new) in pairs if old != new and normalised(old) != normalised(new))
        return next(changed, min(len(view), len(self._sent)))
