"""What a fit is told, and what the engine returns."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from msgspec import Struct

if TYPE_CHECKING:
    from elbowroom.compress.exemptions import Exemptions
    from elbowroom.conversation import Message

Summarizer = Callable[[list["Message"], str], str | None]


class AskInText(Struct, frozen=True):
    """For a host that offers its model only for a prompt of its own, and so without the cached prefix."""

    complete: Callable[[str], str | None]


# Sends a request body to the conversation's model, and returns the reply's text.
Ask = Callable[[dict[str, Any]], str | None] | AskInText


class FitOptions(Struct, frozen=True, kw_only=True):
    """One call of `Engine.fit`, with every default settled."""

    session: str
    project: str
    model: str
    now: float
    budget: int
    reserve: int
    scale: float
    fold: bool
    record: bool
    compress: Exemptions | None  # None if no result is to be compressed
    plain: bool = False  # a fold leaves one message, and is made even if it gains nothing
    trial: bool = False  # nothing is saved until `Fitted.keep` is called
    pinned: bool = False  # the provider takes the request only if it extends the last
    thinking: bool  # the provider wants an open tool round back with its thinking
    summarizer: Summarizer | None
    before_fold: Callable[[str, list[Message]], str | None] | None
    ask: Ask | None = None
    longest_prompt: Callable[[], int] = int  # that the model takes; it may be slow to look up
    in_outage: bool = False  # what is saved now is only held in memory

    def scaled(self, tokens: int) -> int:
        return math.ceil(tokens * self.scale)


class NotesDue(Struct, frozen=True, kw_only=True):
    """A fold is near. Sending the request once more, with `question` as a last user message, brings notes."""

    question: str
    session: str
    key: str
    chain: str
    length: int


class Fitted(Struct, frozen=True, kw_only=True):
    request: dict[str, Any]
    tokens_before: int
    tokens_after: int
    folded: bool  # this call folded, so the request does not extend the one before it
    budget: int
    repairs: int = 0  # calls and results whose pairing this call mended
    digest: str | None = None  # the text that stands for the folded turns, once there are any
    format: str = ""
    chain: str = ""  # the reference of the whole history
    notes_due: NotesDue | None = None
    tools_version: int = 0  # of the recall tools' definitions in the request
    attachments: int = 0  # the images, documents and recordings in the request
    keep: Callable[[], object] | None = None  # after a trial, saves what was fitted


class Compressed(Struct, frozen=True, kw_only=True):
    text: str
    ref: str  # of the original, which is archived whether or not it shrank
    kind: str
    tokens_before: int
    tokens_after: int
