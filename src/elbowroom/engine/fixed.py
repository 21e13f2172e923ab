"""The part of a request that is never folded: the system prompt, opening system messages and tools.

It is no part of the hash chain, so a host that rewrites its prompt at every turn keeps its folds.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from elbowroom.conversation import Json, Message, Text
from elbowroom.conversation.values import compact_json, copy_json
from elbowroom.engine.metering import Meter
from elbowroom.engine.originals import texts_of
from elbowroom.formats import Codec, decode_at
from elbowroom.formats.codec import expect
from elbowroom.store.contract import Document

_TOOL_FRAME = 4


def _reply_schemas(request: Mapping[str, Any]) -> list[Any]:
    """A schema for the reply is put before the model as a tool's is."""
    holders = (request.get(key) for key in ("text", "output_config"))
    formats = [
        request.get("response_format"),
        *(one.get("format") for one in holders if isinstance(one, dict)),
    ]
    return [one for one in formats if isinstance(one, dict) and one.get("type") == "json_schema"]


class FixedPart:
    """It seldom changes, so its counts are kept until it does."""

    def __init__(self, codec: Codec, meter: Meter) -> None:
        self._codec = codec
        self._meter = meter
        self._prompt = ""
        self._raws: list[Json] = []
        self._tools: list[Any] = []
        self.messages: list[Message] = []
        self.changed = False
        self.system_tokens = 0
        self.tool_tokens = 0

    @property
    def tokens(self) -> int:
        return self.system_tokens + self.tool_tokens

    def documents(self) -> list[Document]:
        return list(texts_of(self.messages))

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
        self.changed = (prompt, messages) != (self._prompt, self.messages)
        if self.changed:
            weighed = [*messages, Message("system", (Text(prompt),))] if prompt else messages
            self.system_tokens = sum(sum(self._meter.weigh(message).values()) for message in weighed)
        self._prompt, self._raws, self.messages = prompt, raws, messages

        tools = expect(request.get("tools") or request.get("functions") or [], list, "tools")
        tools = [*tools, *_reply_schemas(request)]
        if tools != self._tools:
            copies = copy_json(tools)
            loaded = [tool for tool in copies if not (isinstance(tool, dict) and tool.get("defer_loading"))]
            self.tool_tokens = sum(self._meter.count(compact_json(tool)) + _TOOL_FRAME for tool in loaded)
            self._tools = copies
