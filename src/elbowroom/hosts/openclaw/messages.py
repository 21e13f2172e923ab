"""OpenClaw's messages."""

from __future__ import annotations

from typing import Any

from elbowroom.conversation import Json
from elbowroom.conversation.values import compact_json
from elbowroom.hosts.bridge.translation import (
    Attachment,
    Dialect,
    Reading,
    Revision,
    ToolCall,
    image,
    with_text,
)

# Messages that OpenClaw renders itself, and the field that holds their bulk.
_RENDERED = {"bashExecution": "output", "branchSummary": "summary", "compactionSummary": "summary"}


def _blocks(content: Any) -> list[Json]:
    pieces = [content] if isinstance(content, str) else content or []
    return [{"type": "text", "text": piece} if isinstance(piece, str) else piece for piece in pieces]


def _piece(block: Json) -> str | Attachment:
    if block["type"] == "text":
        return str(block["text"])
    if block["type"] == "image":
        return image(f"data:{block.get('mimeType')};base64,{block.get('data')}", block)
    return Attachment(block, block)


def _read_reply(blocks: list[Json], api: str) -> Reading:
    thoughts = [block for block in blocks if block["type"] == "thinking"]
    return Reading(
        "assistant",
        [_piece(block) for block in blocks if block["type"] not in ("thinking", "toolCall")],
        [
            ToolCall(block["id"], block["name"], compact_json(block.get("arguments", {})))
            for block in blocks
            if block["type"] == "toolCall"
        ],
        thinking="\n".join(one.get("thinking") or one.get("thinkingSignature") or "…" for one in thoughts),
        signed="openai" not in api and any(one.get("thinkingSignature") for one in thoughts),
    )


def _revised_reply(blocks: list[Json], revision: Revision) -> list[Json]:
    revised = []
    for block in blocks:
        if block["type"] == "toolCall" and block["id"] in revision.arguments:
            block = {**block, "arguments": revision.arguments[block["id"]]}
        if not revision.drop_thinking:
            revised.append(block)
        elif block["type"] != "thinking":
            revised.append({key: value for key, value in block.items() if key != "textSignature"})
    return revised if revision.content is None else with_text(revised, revision.text)


class OpenClaw(Dialect[Json]):
    """OpenClaw may print a message's time, so new messages get a fixed one: the conversation's first."""

    def __init__(self, timestamp: int) -> None:
        self._timestamp = timestamp

    def read(self, message: Json) -> Reading:
        role = message["role"]
        if message.get("excludeFromContext"):
            return Reading("user", [])
        if role in _RENDERED:
            command = [f"Ran `{message['command']}`"] if "command" in message else []
            return Reading("user", [*command, message.get(_RENDERED[role]) or ""])
        blocks = _blocks(message.get("content"))
        if role == "assistant":
            return _read_reply(blocks, message.get("api") or "")
        content = [_piece(block) for block in blocks]
        if role == "toolResult":
            return Reading(
                "tool", content, call_id=message["toolCallId"], failed=bool(message.get("isError"))
            )
        # OpenClaw's own notes to the model must not be quoted as the user's words.
        return Reading("user" if role == "user" else "system", content)

    def revise(self, message: Json, revision: Revision) -> Json:
        if message["role"] == "assistant":
            return {**message, "content": _revised_reply(_blocks(message["content"]), revision)}
        content = revision.content or [""]
        if message["role"] in _RENDERED:
            return {**message, _RENDERED[message["role"]]: content[-1]}
        return {**message, "content": _blocks(content)}

    def user(self, content: list[Any]) -> Json:
        return {"role": "user", "content": _blocks(content), "timestamp": self._timestamp}

    def failure(self, call: ToolCall, text: str) -> Json:
        result = {"role": "toolResult", "toolCallId": call.id, "toolName": call.name, "isError": True}
        return {**self.user([text]), **result}
