"""Hermes' stored messages: the Chat format, with copies of each reply for other providers beside it."""

from __future__ import annotations

from typing import Any

from elbowroom.conversation import Json
from elbowroom.conversation.values import compact_json
from elbowroom.hosts.bridge.translation import Attachment, Dialect, Reading, Revision, ToolCall

_SIGNED = ("reasoning_details", "anthropic_content_blocks")
_THINKING = ("reasoning", "reasoning_content", "codex_reasoning_items", *_SIGNED)
# Hermes sends these in place of `content` and `tool_calls`, so they go when those change.
_COPIES = ("api_content", "anthropic_content_blocks", "codex_message_items")


def _pieces(content: Any) -> list[str | Attachment]:
    if not isinstance(content, list):
        return [content if isinstance(content, str) else compact_json(content)] if content else []
    return [block["text"] if block.get("type") == "text" else Attachment(block, block) for block in content]


def _written(content: list[Any]) -> str | list[Json]:
    if all(isinstance(piece, str) for piece in content):
        return "\n".join(content)
    return [{"type": "text", "text": piece} if isinstance(piece, str) else piece for piece in content]


def _with_arguments(call: Json, arguments: dict[str, Any]) -> Json:
    if call["id"] not in arguments:
        return call
    return {**call, "function": {**call["function"], "arguments": compact_json(arguments[call["id"]])}}


class Hermes(Dialect[Json]):
    def read(self, message: Json) -> Reading:
        thinking = next((message[key] for key in _THINKING if message.get(key)), "")
        return Reading(
            message["role"],
            _pieces(message.get("content")),
            [
                ToolCall(call["id"], call["function"]["name"], call["function"].get("arguments") or "{}")
                for call in message.get("tool_calls") or ()
            ],
            thinking=thinking if isinstance(thinking, str) else compact_json(thinking),
            signed=any(message.get(key) for key in _SIGNED),
            call_id=message.get("tool_call_id") or "",
        )

    def revise(self, message: Json, revision: Revision) -> Json:
        dropped = (*_COPIES, *_THINKING) if revision.drop_thinking else _COPIES
        revised = {key: value for key, value in message.items() if key not in dropped}
        if revision.content is not None:
            revised["content"] = _written(revision.content)
        if revision.arguments:
            revised["tool_calls"] = [
                _with_arguments(call, revision.arguments) for call in message["tool_calls"]
            ]
        return revised

    def user(self, content: list[Any]) -> Json:
        return {"role": "user", "content": _written(content)}

    def failure(self, call: ToolCall, text: str) -> Json:
        return {"role": "tool", "tool_call_id": call.id, "name": call.name, "content": text}
