"""Fit a host's own message objects, by way of the Chat Completions format.

The way back starts from the original objects and applies only what the engine changed, so a field that
the Chat format has no place for is never lost.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from elbowroom.conversation import Json, Role
from elbowroom.conversation.messages import parse_arguments

if TYPE_CHECKING:
    from elbowroom.engine import Engine, Fitted

M = TypeVar("M")

_ORIGIN = "origin"


class Attachment(NamedTuple):
    """Content other than text: its Chat spelling, which is counted and archived, and the host's object."""

    block: Json
    native: Any


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: str


class Reading(NamedTuple):
    """What the model reads in one of the host's messages."""

    role: Role
    content: Sequence[str | Attachment]
    calls: Sequence[ToolCall] = ()
    thinking: str = ""  # its text or, if that is hidden, its encrypted form
    signed: bool = False  # whether the provider wants the thinking back while its tool round is open
    call_id: str = ""
    failed: bool = False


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


def image(url: str, native: Any) -> Attachment:
    return Attachment({"type": "image_url", "image_url": {"url": url}}, native)


def tool(name: str, description: str | None, parameters: Any) -> Json:
    function = {"name": name, "description": description or "", "parameters": parameters}
    return {"type": "function", "function": function}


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
    blocks = [
        {"type": "text", "text": piece}
        if isinstance(piece, str)
        else {**piece.block, _ORIGIN: [position, index]}
        for index, piece in enumerate(reading.content)
    ]
    plain = len(blocks) <= 1 and all(isinstance(piece, str) for piece in reading.content)
    content = "".join(block["text"] for block in blocks) if plain else blocks
    message: Json = {"role": reading.role, "content": content, _ORIGIN: position}
    if reading.calls:
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in reading.calls
        ]
    if reading.thinking:
        message["reasoning_content"] = reading.thinking
    if reading.role == "tool":
        message["tool_call_id"] = reading.call_id
    if reading.failed:
        message["is_error"] = True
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
            self.request["thinking"] = {"type": "enabled"}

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
