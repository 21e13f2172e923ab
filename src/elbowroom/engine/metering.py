"""What messages and the fixed part of a request cost."""

from __future__ import annotations

from elbowroom import tokens
from elbowroom.conversation import Call, Media, Message, Part, Result, Text, Thinking
from elbowroom.conversation.values import compact_json
from elbowroom.digest.envelope import root_of
from elbowroom.formats import Codec

KINDS = ("system", "tools", "digest", "user", "assistant", "thinking", "calls", "results", "media")

_MESSAGE_FRAME = 4
_PART_FRAME = 2
# Encrypted thinking is a fixed envelope around base64 of the text that the model reads.
_SEAL_CHARS = 300
_SEALED_CHARS_PER_TOKEN = 5

Weight = dict[str, int]


class Meter:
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
            return "media", part.tokens
        if isinstance(part, Thinking):
            sealed = max(part.sealed_chars - _SEAL_CHARS, 0) // _SEALED_CHARS_PER_TOKEN
            return "thinking", self.count(part.text) + sealed
        if isinstance(part, Call):
            escaped = self._codec.escapes_arguments and not isinstance(part.arguments, str)
            return "calls", self.count(
                f"{part.name}\n{compact_json(part.arguments) if escaped else part.text}"
            )
        if isinstance(part, Result) or message.role == "tool":
            return "results", self.count(part.text)
        return "digest" if root_of(part.text) else message.role, self.count(part.text)
