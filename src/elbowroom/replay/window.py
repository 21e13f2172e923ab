"""What a policy leaves in view, and what each recorded step needed to have in view.

A need is judged by what the agent did next. The window keeps running totals, so that a turn costs only
what it changes.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from msgspec import Struct

from elbowroom.conversation import Call, Message, Text
from elbowroom.conversation.actions import action_of
from elbowroom.replay.policies import Update
from elbowroom.replay.timeline import WeighedMessage

_TOKEN = re.compile(r"\w+(?:-\w+)*(?:\.[a-z]{1,4}\b)?", re.ASCII)
# What a model could not guess: snake_case, camelCase, a file's name or a hash.
_NAME_SHAPE = re.compile(r"[a-zA-Z]_[a-zA-Z]|[a-z][A-Z]|\.|^(?![a-f]+$)[0-9a-f]{7,40}$")
_NAME_CHARS = range(6, 81)
_GUTTER = re.compile(r"^ *\d+[\t→:]", re.MULTILINE)
_LEAST_LINE_CHARS = 20
_INSTRUCTION_CHARS = range(20, 1001)


class Needs(Struct, frozen=True):
    """Each maps a text to the position of the last message that showed it."""

    names: dict[str, int]
    lines: dict[str, int]


def _names(text: str) -> list[str]:
    return [
        word for word in set(_TOKEN.findall(text)) if len(word) in _NAME_CHARS and _NAME_SHAPE.search(word)
    ]


def _lines(text: str) -> list[str]:
    lines = map(str.strip, _GUTTER.sub("", text).splitlines())
    return [line for line in lines if len(line) >= _LEAST_LINE_CHARS]


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _quoted_lines(call: Call) -> list[str]:
    return [line for change in action_of(call).changes for line in _lines(change.old or "")]


class Seen:
    """Every name and source line that the conversation has shown so far."""

    def __init__(self) -> None:
        self._names: dict[str, int] = {}
        self._lines: dict[str, int] = {}

    def add(self, entry: WeighedMessage, position: int) -> None:
        self._names.update(dict.fromkeys(_names(entry.text), position))
        self._lines.update(dict.fromkeys(_lines(entry.text), position))

    def needs_of(self, calls: Sequence[Call]) -> Needs:
        names = _names("\n".join(_strings([call.arguments for call in calls])))
        lines = [line for call in calls for line in _quoted_lines(call)]
        return Needs(
            {name: self._names[name] for name in names if name in self._names},
            {line: self._lines[line] for line in lines if line in self._lines},
        )


def instructions_in(message: Message) -> list[str]:
    """What a person typed. Long pastes and the client's bracketed notices do not count."""
    if message.role != "user":
        return []
    texts = (part.text.strip() for part in message.parts if isinstance(part, Text))
    return [text for text in texts if len(text) in _INSTRUCTION_CHARS and not text.startswith(("<", "["))]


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
    entry: WeighedMessage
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

    def _quoted_in(self, entry: WeighedMessage) -> Collection[str]:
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
