"""Ways to keep a history inside a budget: the usual ones, which lose what they cut, and Elbowroom's."""

from __future__ import annotations

import time as clock
from collections.abc import Sequence
from typing import Any, Protocol

from msgspec import Struct

from elbowroom._base.references import ref_of
from elbowroom.conversation import Json, Media, Message, Result, Thinking
from elbowroom.engine import Engine
from elbowroom.engine.history import TokenCounter
from elbowroom.formats.marks import normalised
from elbowroom.replay.scores import Billing
from elbowroom.replay.timeline import Timeline, WeighedMessage, weigh
from elbowroom.store import Store

_CLEARED = "[old tool output cleared]"


class Update(Struct, frozen=True):
    """The next request: the first `kept` messages of the last one, and then `added`."""

    kept: int
    added: Sequence[WeighedMessage]
    folded: bool = False
    digest: str | None = None
    repairs: int = 0
    summary_tokens: int = 0  # that the host's model wrote for a compaction


class Policy(Protocol):
    def advance(self, new: Sequence[WeighedMessage], time: float | None) -> Update:
        """`new` is what the history has gained since the last request."""


def without_thinking(counter: TokenCounter, entries: Sequence[WeighedMessage]) -> list[WeighedMessage]:
    """Thinking is bound to what came before it, so a policy that changes that has to drop it."""
    kept = []
    for entry in entries:
        parts = tuple(part for part in entry.message.parts if not isinstance(part, Thinking))
        if len(parts) == len(entry.message.parts) > 0:
            kept.append(entry)
        elif parts:
            kept.append(weigh(counter, Message(entry.message.role, parts), entry.position))
    return kept


class Never:
    """Send everything, whatever the budget."""

    def __init__(self) -> None:
        self._count = 0

    def advance(self, new: Sequence[WeighedMessage], time: float | None) -> Update:
        self._count += len(new)
        return Update(self._count - len(new), new)


class Sliding:
    """Keep the opening messages and as many of the newest exchanges as fit."""

    _refill = 1.0

    def __init__(self, room: int, counter: TokenCounter) -> None:
        self._room = room
        self._counter = counter
        self._view: list[WeighedMessage] = []
        self._tokens = 0
        self._kept = 0
        self._cut_deeply = False

    def advance(self, new: Sequence[WeighedMessage], time: float | None) -> Update:
        self._kept, self._cut_deeply = len(self._view), False
        for entry in without_thinking(self._counter, new):
            self._view.append(entry)
            self._tokens += entry.tokens
        self._thin()
        if self._tokens > self._room:
            self._drop_oldest(self._refill * self._room)
        return Update(self._kept, self._view[self._kept :], self._cut_deeply)

    def _thin(self) -> None:
        """Shrink messages before any is dropped."""

    def _clear_results(self, *, keep: int) -> None:
        holders = [index for index, entry in enumerate(self._view) if entry.has_output]
        for index in holders[:-keep]:
            old = self._view[index]
            parts = tuple(
                Result(part.call_id, _CLEARED) if isinstance(part, Result) else part
                for part in old.message.parts
                if not isinstance(part, Media)
            )
            self._view[index] = new = weigh(self._counter, Message(old.message.role, parts))
            new.has_output = False
            self._tokens += new.tokens - old.tokens
            self._kept = min(self._kept, index)

    def _drop_oldest(self, target: float) -> None:
        view = self._view
        starts = [
            index
            for index in range(1, len(view))
            if view[index].message.role == "assistant" and view[index - 1].message.role != "assistant"
        ]
        if len(starts) < 2:
            return
        end = starts[0]
        for start in starts[1:]:
            self._tokens -= sum(entry.tokens for entry in view[end:start])
            end = start
            if self._tokens <= target:
                break
        del view[starts[0] : end]
        self._kept, self._cut_deeply = min(self._kept, starts[0]), True


class Halving(Sliding):
    """On overflow, drop the oldest exchanges until half of the room is free."""

    _refill = 0.5


class Masking(Sliding):
    """At every turn, blank all but the ten newest tool results."""

    def _thin(self) -> None:
        self._clear_results(keep=10)


class Clearing(Halving):
    """On overflow, blank all but the three newest tool results, and halve if that frees too little."""

    def _thin(self) -> None:
        if self._tokens > self._room:
            self._clear_results(keep=3)
            if self._tokens > 0.8 * self._room:
                self._drop_oldest(self._refill * self._room)
            self._cut_deeply = True


TRIMMERS = {"sliding": Sliding, "halving": Halving, "masking": Masking, "clearing": Clearing}


class Managed:
    def __init__(
        self, timeline: Timeline, store: Store, budget: int, tokenizer: str, billing: Billing
    ) -> None:
        self._timeline = timeline
        self._billing = billing
        self._last_time: float | None = None
        self._now = timeline.time_at(timeline.ends[0]) or clock.time()
        self._engine = Engine(store, budget, tokenizer, clock=lambda: self._now)
        self._raws = timeline.codec.history(timeline.recording.request)
        self._fields: dict[str, Any] = dict(timeline.recording.request)
        if timeline.codec.format == "anthropic" and any(
            entry.message.has_thinking for entry in timeline.entries
        ):
            # Logs leave this setting out, and the engine folds differently under it.
            self._fields.setdefault("thinking", {"type": "adaptive"})
        self._originals = {id(raw): entry for raw, entry in zip(self._raws, timeline.entries, strict=True)}
        self._end = 0
        self._sent: list[Json] = []

    def advance(self, new: Sequence[WeighedMessage], time: float | None) -> Update:
        codec = self._timeline.codec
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
            self._originals.get(id(raw)) or weigh(self._timeline.counter, codec.decode(raw))
            for raw in view[kept:]
        ]
        return Update(kept, added, fitted.folded, fitted.digest and ref_of(fitted.digest), fitted.repairs)

    def _shared_start(self, view: list[Json]) -> int:
        if view[: len(self._sent)] == self._sent:
            return len(self._sent)
        pairs = enumerate(zip(self._sent, view, strict=False))
        changed = (index for index, (old, new) in pairs if old != new and normalised(old) != normalised(new))
        return next(changed, min(len(view), len(self._sent)))
