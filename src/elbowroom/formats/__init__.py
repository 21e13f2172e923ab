"""One codec for each wire format, and the choice between them."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

from elbowroom.conversation import Json, Message
from elbowroom.conversation.calls import command_call
from elbowroom.conversation.messages import copy_json
from elbowroom.errors import BadInput, InvalidRequest
from elbowroom.formats.anthropic import THINKING_TYPES, AnthropicCodec
from elbowroom.formats.chat import ChatCodec
from elbowroom.formats.codec import Codec, Format
from elbowroom.formats.replies import WireFormat
from elbowroom.formats.responses import ResponsesCodec

__all__ = ["Codec", "Format", "WireFormat", "codec_for", "decode_at", "detect", "read_messages", "route_of"]

_CODECS: dict[str, WireFormat] = {
    codec.format: codec for codec in (AnthropicCodec(), ChatCodec(), ResponsesCodec())
}
# Routes that read a history without continuing it.
_READING_PATHS = ("/count_tokens", "/input_tokens", "/compact")
_ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "image", "document", "server_tool_use", *THINKING_TYPES)
_CHAT_BLOCKS = ("image_url", "input_audio", "file")


def _telltale(message: Any) -> Format | None:
    if not isinstance(message, dict):
        return None
    if message.get("role") in ("tool", "developer", "function") or message.get("tool_calls"):
        return "openai"
    if "reasoning_content" in message or message.get("function_call"):
        return "openai"
    content = message.get("content")
    for block in content if isinstance(content, list) else ():
        kind = block.get("type") if isinstance(block, dict) else None
        if kind in _ANTHROPIC_BLOCKS:
            return "anthropic"
        if kind in _CHAT_BLOCKS:
            return "openai"
    return None


def detect(request: Any) -> Format:
    if not isinstance(request, Mapping):
        raise InvalidRequest(f"a request must be an object, but this is {type(request).__name__}")
    if "messages" not in request:
        if "input" in request:
            return "responses"
        raise InvalidRequest("this is not a request: it has neither `messages` nor `input`")
    messages = _CODECS["openai"].history(request)
    if found := next(filter(None, map(_telltale, reversed(messages))), None):
        return found
    # Only text so far, which both formats spell alike.
    if request.get("system") or "thinking" in request:
        return "anthropic"
    if messages and isinstance(messages[0], dict) and messages[0].get("role") == "system":
        return "openai"
    return "anthropic" if "claude" in str(request.get("model")) else "openai"


def codec_for(request: Any, format: str | None = None) -> WireFormat:
    if format is None or not isinstance(request, Mapping):
        format = detect(request)
    if format not in _CODECS:
        raise BadInput(f"unknown wire format {format!r}; choose {', '.join(_CODECS)}")
    return _CODECS[format]


def route_of(path: str) -> tuple[WireFormat, bool] | None:
    """The API that a path belongs to, and whether it only reads a history. Gateways add paths in front."""
    path = path.rstrip("/")
    only_reads = path.endswith(_READING_PATHS)
    if only_reads:
        path = path.rpartition("/")[0]
    return next(((codec, only_reads) for codec in _CODECS.values() if path.endswith(codec.path)), None)


def decode_at(codec: Codec, raw: Any, position: int) -> tuple[Json, Message]:
    """A checked copy of a message and its typed form. An error says which message is at fault."""
    try:
        copy = copy_json(raw)
        return copy, codec.decode(copy)
    except InvalidRequest as error:
        raise InvalidRequest(f"{codec.key}[{position}]: {error}") from None


def read_messages(request: Any) -> list[Message]:
    """The typed history. A plain-text agent's command is added to its message as a call without an id."""
    codec = codec_for(request)
    messages = [decode_at(codec, raw, position)[1] for position, raw in enumerate(codec.history(request))]
    for position, (message, following) in enumerate(itertools.pairwise(messages)):
        if (
            message.role == "assistant"
            and not message.calls
            and any(not r.call_id for r in following.results)
        ):
            messages[position] = Message("assistant", (*message.parts, command_call(message.text)))
    return messages
