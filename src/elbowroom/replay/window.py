"""What the provider holds: the last request, with running totals so that a turn costs what it changes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping

from msgspec import Struct

from elbowroom.conversation import Message
from elbowroom.replay.entries import Entry
from elbowroom.replay.needs import instructions_in
from elbowroom.replay.policies import Update


class _Pairing(Struct, frozen=True, gc=False):
    """The state of calls and results after a message."""

    waiting: frozenset[str] = frozenset()
    broken: bool = False
    answering: bool = False

    def after(self, message: Message, splits_replies: bool) -> _Pairing:
        if self.broken or message.role == "system":
            return self
        if message.role == "assistant":
            unanswered = bool(self.waiting) and not (self.answering and splits_replies)
            return _Pairing(self.waiting | {call.id for call in message.calls if call.id}, unanswered, True)
        answered = {result.call_id for result in message.results if result.call_id}
        left = self.waiting - answered
        return _Pairing(left, not answered <= self.waiting or (bool(left) and message.role == "user"))


class _Slot(Struct, frozen=True, gc=False):
    entry: Entry
    pairing: _Pairing
    instructions: Collection[str]


class Window:
    """`said` counts the user's instructions so far. Its owner adds to it between requests."""

    def __init__(self, fixed: Mapping[str, int], said: Mapping[str, int], *, splits_replies: bool) -> None:
        self.kinds = Counter(fixed)
        self._said = said
        self._splits_replies = splits_replies
        self._slots: list[_Slot] = []
        self._whole: set[int | None] = set()
        self._instructions: Counter[str] = Counter()

    def __len__(self) -> int:
        return len(self._slots)

    @property
    def is_paired(self) -> bool:
        return not self._slots or not (self._slots[-1].pairing.broken or self._slots[-1].pairing.waiting)

    def apply(self, update: Update) -> int:
        """Returns the tokens at the start that are the same as in the last request."""
        while len(self._slots) > update.kept:
            slot = self._slots.pop()
            self._count(slot, -1)
            self._whole.discard(slot.entry.position)
        same = self.kinds.total()
        for entry in update.added:
            before = self._slots[-1].pairing if self._slots else _Pairing()
            slot = _Slot(entry, before.after(entry.message, self._splits_replies), self._quoted_in(entry))
            self._slots.append(slot)
            self._count(slot, 1)
            self._whole.add(entry.position)
        return same

    def _count(self, slot: _Slot, sign: int) -> None:
        for kind, tokens in slot.entry.kinds.items():
            self.kinds[kind] += sign * tokens
        for text in slot.instructions:
            self._instructions[text] += sign
            if not self._instructions[text]:
                del self._instructions[text]

    def _quoted_in(self, entry: Entry) -> Collection[str]:
        message = entry.message
        if message.role != "user" or not (words := message.text):
            return ()
        if entry.position is not None:
            return instructions_in(message)
        return [text for text in self._said if text in words]

    def instructions_in_view(self) -> int:
        return sum(map(self._said.__getitem__, self._instructions))

    def missing(self, wanted: Mapping[str, int]) -> set[int]:
        """The positions of the messages that hold what is wanted and is not in view."""
        return {
            position
            for text, position in wanted.items()
            if position not in self._whole
            and not any(text in slot.entry.text for slot in reversed(self._slots))
        }
