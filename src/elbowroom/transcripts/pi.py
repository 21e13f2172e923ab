"""pi's messages, which OpenClaw shares, and its log: as a ledger of usage, and as a Chat request."""

from __future__ import annotations

from typing import Any

from elbowroom._base.fields import count_at
from elbowroom.conversation import Json
from elbowroom.conversation.messages import compact_json
from elbowroom.formats.readings import HOST_SUMMARY, Attachment, Reading, ToolCall, image, notice


def blocks_of(content: Any) -> list[Json]:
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


def read_message(message: Json) -> Reading:
    role = message["role"]
    if message.get("excludeFromContext"):
        return Reading("user", [])
    if role == "bashExecution":
        ending = f"\nExit code: {message['exitCode']}" if message.get("exitCode") else ""
        return Reading("user", [notice(f"Ran `{message['command']}`\n{message.get('output') or ''}{ending}")])
    if role == "compactionSummary":
        return Reading("user", [HOST_SUMMARY + (message.get("summary") or "")])
    if role == "branchSummary":
        return Reading("system", [message.get("summary") or ""])
    blocks = blocks_of(message.get("content"))
    if role == "assistant":
        return _read_reply(blocks, message.get("api") or "")
    content = [_piece(block) for block in blocks]
    if role == "toolResult":
        return Reading("tool", content, call_id=message["toolCallId"], failed=bool(message.get("isError")))
    # What the host or an extension says to the model must not be quoted as the user's words.
    return Reading("user" if role == "user" else "system", content)


def is_conversation(message: Json) -> bool:
    """System messages hold the prompt and the tools, and pi never sends a reply that broke off."""
    is_unsent = message.get("stopReason") in ("error", "aborted") or message.get("excludeFromContext")
    return message["role"] != "system" and not is_unsent


def prompt_tokens(message: Json) -> int:
    """Of the request that a reply answered, as the provider counted."""
    return sum(count_at(message.get("usage"), name) for name in ("input", "cacheRead", "cacheWrite"))
