"""Messages with their weight. Every policy is weighed on the engine's own counter."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec import Struct

from elbowroom.conversation import Call, Message, Result, Text
from elbowroom.engine.history import TokenCounter


class Entry(Struct):
    message: Message
    kinds: Mapping[str, int]
    tokens: int
    text: str  # what a model can copy from
    has_output: bool
    position: int | None = None  # in the history, as long as its text is whole


def weigh(counter: TokenCounter, message: Message, position: int | None = None) -> Entry:
    # A plain-text agent's command is read out of its words, which are already counted.
    sent = tuple(part for part in message.parts if not isinstance(part, Call) or part.id or part.text)
    kinds = counter.weigh(Message(message.role, sent))
    text = "\n".join(part.text for part in message.parts if isinstance(part, Text | Call | Result))
    return Entry(message, kinds, sum(kinds.values()), text, bool(message.results), position)
