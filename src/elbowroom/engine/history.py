"""A request as the client holds it, with each message decoded, counted and hashed once."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress, count
from typing import Any

from msgspec import Struct

from elbowroom import tokens
from elbowroom._base.fields import items_at, text_at, value_at
from elbowroom._base.recent import bytes_in
from elbowroom._base.references import ref_of
from elbowroom.conversation import Call, Json, Media, Message, Opaque, Part, Result, Text, Thinking
from elbowroom.conversation.messages import compact_json, copy_json
from elbowroom.digest.voices import root_of, typed_text
from elbowroom.formats import Codec, decode_at
from elbowroom.formats.carry import StateIndex
from elbowroom.formats.codec import expect
from elbowroom.formats.marks import marks_of, normalised
from elbowroom.recall.archive import message_document, skeleton_of, texts_of
from elbowroom.store.contract import Document

KINDS = ("system", "tools", "digest", "user", "assistant", "thinking", "calls", "results", "media")

_MESSAGE_FRAME = 4
_PART_FRAME = 2
# Encrypted thinking is a fixed envelope around base64 of the text that the model reads.
_SEAL_CHARS = 300
_SEALED_CHARS_PER_TOKEN = 5
_OLDER_CLAUDE_IMAGE_TOKENS = 1_600  # it scales a larger image down

Weight = dict[str, int]


class TokenCounter:
    def __init__(self, codec: Codec, tokenizer: str) -> None:
        self._codec = codec
        self._tokenizer = tokenizer

    def count(self, text: str) -> int:
        return tokens.count(text, self._tokenizer)

    def weigh(self, message: Message) -> Weight:
        weight: Weight = {}
        frame = _MESSAGE_FRAME
        for part in message.parts or (Text(""),):
            kind, size = self._weigh_part(part, message)
            weight[kind] = weight.get(kind, 0) + size + _PART_FRAME + frame
            frame = 0
        return weight

    def _weigh_part(self, part: Part, message: Message) -> tuple[str, int]:
        if isinstance(part, Media):
            is_scaled = part.kind == "image" and self._tokenizer == "claude-1"
            return "media", min(part.tokens, _OLDER_CLAUDE_IMAGE_TOKENS) if is_scaled else part.tokens
        if isinstance(part, Thinking):
            sealed = max(part.sealed_chars - _SEAL_CHARS, 0) // _SEALED_CHARS_PER_TOKEN
            return "thinking", self.count(part.text) + sealed
        if isinstance(part, Call):
            escaped = self._codec.escapes_arguments and not isinstance(part.arguments, str)
            return "calls", self.count(
                f"{part.name}\n{compact_json(part.arguments) if escaped else part.text}"
            )
        if isinstance(part, Opaque):
            kind = "results" if message.role == "tool" else message.role
            return kind, self.count(part.text) + part.sealed_chars // _SEALED_CHARS_PER_TOKEN
        if isinstance(part, Result) or message.role == "tool":
            return "results", self.count(part.text)
        return "digest" if root_of(part.text) else message.role, self.count(part.text)


_TOOL_FRAME = 4


def _reply_schemas(request: Mapping[str, Any]) -> list[Any]:
    """A schema for the reply is put before the model as a tool's is."""
    holders = (request.get(key) for key in ("text", "output_config"))
    formats = [
        request.get("response_format"),
        *(one.get("format") for one in holders if isinstance(one, dict)),
    ]
    return [one for one in formats if isinstance(one, dict) and one.get("type") == "json_schema"]


def _undeferred(tools: list[Any]) -> list[Any]:
    return [
        tool | {"tools": _undeferred(tool["tools"])} if items_at(tool, "tools") else tool
        for tool in tools
        if not value_at(tool, "defer_loading")
    ]


class FixedPart:
    """What is never folded: the system prompt, opening system messages and tools.

    It is no part of the hash chain, so a host that rewrites its prompt at every turn keeps its folds.
    """

    def __init__(self, codec: Codec, counter: TokenCounter) -> None:
        self._codec = codec
        self._counter = counter
        self.prompt = ""
        self._raws: list[Json] = []
        self._tools: list[Any] = []
        self.messages: list[Message] = []
        self.changed = False
        self.bytes = 0  # of memory, which deferred tools take too
        self.system_tokens = 0
        self._declared_tokens = 0
        self._deferred: dict[str, Json] = {}
        self._loaded: dict[str, int] = {}  # the tokens of each deferred tool that is loaded

    @property
    def tool_tokens(self) -> int:
        return self._declared_tokens + sum(self._loaded.values())

    @property
    def tokens(self) -> int:
        return self.system_tokens + self.tool_tokens

    def documents(self) -> list[Document]:
        return list(texts_of((message, None, "") for message in self.messages))

    def follow(self, request: Mapping[str, Any]) -> None:
        prompt, raws, messages = self._codec.system_text(request), [], []
        for position, raw in enumerate(self._codec.history(request)):
            known = position < len(self._raws) and raw == self._raws[position]
            copy, message = (
                (self._raws[position], self.messages[position])
                if known
                else decode_at(self._codec, raw, position)
            )
            if message.role != "system":
                break
            raws.append(copy)
            messages.append(message)
        self.changed = (prompt, messages) != (self.prompt, self.messages)
        if self.changed:
            weighed = [*messages, Message("system", (Text(prompt),))] if prompt else messages
            self.system_tokens = sum(sum(self._counter.weigh(message).values()) for message in weighed)
        self.prompt, self._raws, self.messages = prompt, raws, messages

        tools = expect(request.get("tools") or request.get("functions") or [], list, "tools")
        tools = [*tools, *_reply_schemas(request)]
        copies = copy_json(tools) if tools != self._tools else None  # which also limits their nesting
        if self.changed or copies is not None:
            self.bytes = bytes_in([prompt, raws, tools])
        if copies is not None:
            self._declared_tokens = sum(map(self._weigh, _undeferred(copies)))
            self._deferred = {
                text_at(tool, "name"): tool for tool in copies if value_at(tool, "defer_loading")
            }
            self._tools, self._loaded = copies, {}

    def load(self, names: Iterable[str]) -> None:
        """Count these deferred tools too, since the history has loaded them."""
        self._loaded = {
            name: self._loaded.get(name) or self._weigh(self._deferred[name])
            for name in names
            if name in self._deferred
        }

    def _weigh(self, tool: Any) -> int:
        return self._counter.count(compact_json(tool)) + _TOOL_FRAME


_ASKED_CHARS = 500
_ALWAYS_COMPARED = 2_000


class Item(Struct, frozen=True):
    chain: str  # the reference of the history up to and with this message
    weight: Weight
    tokens_so_far: int
    asked: str  # the start of the user's latest message
    turn: int  # how many replies the model has begun


class History:
    """What follows the fixed part. `raws`, `messages` and `items` run in step."""

    def __init__(self, codec: Codec, counter: TokenCounter) -> None:
        self.codec = codec
        self.counter = counter
        self.raws: list[Json] = []  # copies, so that a client's change in place is noticed
        self.messages: list[Message] = []
        self.items: list[Item] = []
        self._settled: Sequence[Json] = ()
        self._skeletons: dict[int, str] = {}  # of the messages that are new in this request
        self.marked: set[int] = set()  # the positions that have a cache mark
        self.system: list[int] = []  # the positions of system messages
        self.state = StateIndex()

    def __len__(self) -> int:
        return len(self.items)

    @property
    def tokens(self) -> int:
        return sum(item.tokens_so_far for item in self.items[-1:])

    def chain_of(self, length: int) -> str:
        return self.items[length - 1].chain if length else ""

    def tokens_between(self, start: int, stop: int) -> int:
        before, after = (self.items[end - 1].tokens_so_far if end else 0 for end in (start, stop))
        return after - before

    def follow(self, raws: Sequence[Json], offset: int) -> int:
        """Become the given history, which starts at `offset` in its request. Returns how much was known."""
        known = self._shared_length(raws, offset)
        self._skeletons = {}
        if known < len(self):
            del self.raws[known:], self.messages[known:], self.items[known:]
            self.marked = {position for position in self.marked if position < known}
            self.system = [position for position in self.system if position < known]
            self.state.rewind(known)
        for position in range(known, len(raws)):
            self._append(*decode_at(self.codec, raws[position], offset + position))
        return known

    def settle(self, raws: Sequence[Json], folded: int) -> None:
        """Take the client's long-folded messages on trust for as long as they are the same objects.

        Otherwise each call would take longer than the last, to notice a change in what is not sent.
        """
        self._settled = raws[: max(min(folded, len(raws) - _ALWAYS_COMPARED), 0)]

    def documents(self, start: int) -> list[Document]:
        pairs = zip(self.messages[start:], self.items[start:], strict=True)
        documents = list(texts_of((message, item.turn, item.chain) for message, item in pairs))
        for position in range(start, len(self)):
            before = self.chain_of(position)
            skeleton = self._skeletons.pop(position, "")
            skeleton = skeleton or skeleton_of(self.raws[position], self.messages[position], before)
            documents.append(message_document(skeleton, self.codec.format, self.items[position].turn, before))
        return documents

    def _shared_length(self, raws: Sequence[Json], offset: int) -> int:
        settled, self._settled = self._settled, ()
        start = next(compress(count(), map(operator.is_not, settled, raws)), min(len(settled), len(raws)))
        for position in compress(count(start), map(operator.ne, self.raws[start:], raws[start:])):
            copy = decode_at(self.codec, raws[position], offset + position)[0]
            if normalised(copy) != normalised(self.raws[position]):
                return position
            self.raws[position] = copy
            self._note_marks(position)
        return min(len(self), len(raws))

    def _note_marks(self, position: int) -> None:
        if marks_of(self.raws[position]):
            self.marked.add(position)
        else:
            self.marked.discard(position)

    def _append(self, raw: Json, message: Message) -> None:
        position = len(self)
        weight = self.counter.weigh(message)
        self._skeletons[position] = skeleton_of(raw, message, self.chain_of(position))
        chain = ref_of(self._skeletons[position])
        asked = typed_text(message)[:_ASKED_CHARS] or (self.items[-1].asked if self.items else "")
        starts_reply = message.role == "assistant" and not (
            position and self.messages[-1].role == "assistant"
        )
        turn = (self.items[-1].turn if position else 0) + starts_reply
        self.items.append(Item(chain, weight, self.tokens + sum(weight.values()), asked, turn))
        self.raws.append(raw)
        self.messages.append(message)
        self._note_marks(position)
        self.state.see(message, position)
        if message.role == "system":
            self.system.append(position)
