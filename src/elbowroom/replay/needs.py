"""What each recorded step took from earlier messages, judged by what the agent did next."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from elbowroom.conversation import Call, Message, Text
from elbowroom.conversation.actions import action_of
from elbowroom.replay.entries import Entry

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

    def add(self, entry: Entry, position: int) -> None:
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
