"""Fit a host's own message objects, by way of the Chat Completions format.

The way back starts from the original objects and applies only what the engine changed, so a field that
the Chat format has no place for is never lost.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from elbowroom.conversation import Json
from elbowroom.conversation.messages import parse_arguments
from elbowroom.formats.readings import SIGNED, Attachment, Reading, ToolCall, chat_message

if TYPE_CHECKING:
    from elbowroom.engine import Engine, Fitted

M = TypeVar("M")

_ORIGIN = "origin"


class Revision(NamedTuple):
    """What the engine changed in a message."""

    content: list[Any] | None  # strings and the host's attachments; None if unchanged
    arguments: dict[str, Any]  # by call id
    drop_thinking: bool

    @property
    def text(self) -> str:
        return "\n".join(piece for piece in self.content or () if isinstance(piece, str))


class Dialect(ABC, Generic[M]):
    """How one host spells its messages."""

    @abstractmethod
    def read(self, message: M) -> Reading: ...

    @abstractmethod
    def revise(self, message: M, revision: Revision) -> M:
        """A changed copy. The original belongs to the host's history and stays as it is."""

    @abstractmethod
    def user(self, content: list[Any]) -> M: ...

    @abstractmethod
    def failure(self, call: ToolCall, text: str) -> M:
        """The result for a call that has none."""


def with_text(blocks: Iterable[Json], text: str) -> list[Json]:
    """A reply's blocks with `text` in the first text block, and no other text blocks."""
    blocks = list(blocks)
    first = next((block for block in blocks if block.get("type") == "text"), None)
    if first is None:
        return [{"type": "text", "text": text}, *blocks]
    return [
        {**block, "text": text} if block is first else block
        for block in blocks
        if block is first or block.get("type") != "text"
    ]


def _spelled(position: int, reading: Reading) -> Json:
    message = {**chat_message(reading), _ORIGIN: position}
    for index, piece in enumerate(reading.content):
        if isinstance(piece, Attachment):
            message["content"][index][_ORIGIN] = [position, index]
    return message


class Translation(Generic[M]):
    """A host's history as a Chat request, and the way back."""

    def __init__(
        self,
        dialect: Dialect[M],
        messages: Sequence[M],
        *,
        model: str = "",
        system: str = "",
        tools: Sequence[Json] = (),
    ) -> None:
        self._dialect = dialect
        self._messages = messages
        self._readings = [dialect.read(message) for message in messages]
        self._spelled = [_spelled(*pair) for pair in enumerate(self._readings)]
        self._head = [{"role": "system", "content": system}] if system else []
        self.request: Json = {"model": model, "messages": [*self._head, *self._spelled], "tools": list(tools)}
        if any(reading.signed for reading in self._readings):
            self.request["thinking"] = {"type": "enabled", SIGNED: True}

    def __len__(self) -> int:
        return len(self._messages)

    def fit(
        self,
        engine: Engine,
        session: str,
        *,
        send: Callable[[list[M]], str | None] | None = None,
        **options: Any,
    ) -> tuple[list[M], Fitted]:
        """`send` puts the host's messages to the model when a fold asks for notes."""
        if send:
            options["ask"] = lambda body: send(self._messages_of(body))
        fitted = engine.fit(self.request, session, format="openai", **options)
        return self._messages_of(fitted.request), fitted

    def _messages_of(self, body: Json) -> list[M]:
        calls: dict[str, ToolCall] = {}
        messages = []
        for sent in body["messages"][len(self._head) :]:
            if _ORIGIN in sent:
                calls |= {call.id: call for call in self._readings[sent[_ORIGIN]].calls}
                messages.append(self._restored(sent))
            elif sent["role"] == "tool":
                messages.append(self._dialect.failure(calls[sent["tool_call_id"]], sent["content"]))
            else:
                messages.append(self._dialect.user(self._content(sent)))
        return messages

    def _restored(self, sent: Json) -> M:
        original, before = self._messages[sent[_ORIGIN]], self._spelled[sent[_ORIGIN]]
        if sent is before or sent == before:
            return original
        pairs = zip(sent.get("tool_calls", ()), before.get("tool_calls", ()), strict=True)
        revision = Revision(
            content=None if sent["content"] == before["content"] else self._content(sent),
            arguments={
                new["id"]: parse_arguments(new["function"]["arguments"]) for new, old in pairs if new != old
            },
            drop_thinking="reasoning_content" in before and "reasoning_content" not in sent,
        )
        return self._dialect.revise(original, revision)

    def _content(self, sent: Json) -> list[Any]:
        content = sent["content"]
        if isinstance(content, str):
            return [content]
        return [self._native(*block[_ORIGIN]) if _ORIGIN in block else block["text"] for block in content]

    def _native(self, position: int, index: int) -> Any:
        piece = self._readings[position].content[index]
        return piece if isinstance(piece, str) else piece.native
