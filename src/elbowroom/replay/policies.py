"""The usual ways to keep a history inside a budget. None of them can bring back what it cut."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from elbowroom.conversation import Media, Message, Result, Thinking
from elbowroom.engine.history import TokenCounter
from elbowroom.replay.entries import Entry, weigh

_CLEARED = "[old tool output cleared]"


class Update(Struct, frozen=True):
    """The next request: the first `kept` messages of the last one, and then `added`."""

    kept: int
    added: Sequence[Entry]
    folded: bool = False
    digest: str | None = None
    repairs: int = 0


class Policy(Protocol):
    def advance(self, new: Sequence[Entry], time: float | None) -> Update:
        """`new` is what the history has gained since the last request."""


class Never:
    """Send everything, whatever the budget."""

    def __init__(self) -> None:
        self._count = 0

    def advance(self, new: Sequence[Entry], time: float | None) -> Update:
        self._count += len(new)
        return Update(self._count - len(new), new)


class Sliding:
    """Keep the opening messages and as many of the newest exchanges as fit."""

    _refill = 1.0

    def __init__(self, room: int, counter: TokenCounter) -> None:
        self._room = room
        self._counter = counter
        self._view: list[Entry] = []
        self._tokens = 0
        self._kept = 0
        self._cut_deeply = False

    def advance(self, new: Sequence[Entry], time: float | None) -> Update:
        self._kept, self._cut_deeply = len(self._view), False
        for entry in new:
            # Thinking is bound to what came before it, which these policies change.
            parts = tuple(part for part in entry.message.parts if not isinstance(part, Thinking))
            if parts and len(parts) < len(entry.message.parts):
                entry = weigh(self._counter, Message(entry.message.role, parts), entry.position)
            if parts:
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
