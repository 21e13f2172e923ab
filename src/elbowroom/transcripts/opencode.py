"""OpenCode's messages and its sessions: as a ledger of usage, and as a Chat request.

A message is `{"info", "parts"}`. A reply holds each call with its result, as a part of type `tool`.
"""

from __future__ import annotations

from elbowroom._base.fields import count_at, table_at
from elbowroom._base.references import MARK
from elbowroom.conversation import Json
from elbowroom.conversation.messages import compact_json
from elbowroom.formats.readings import HOST_SUMMARY, Attachment, Reading, ToolCall, image, notice

# The title of a child session in which the plug-in has asked for notes.
NOTES_TITLE = "Notes for Elbowroom"


def parts_of(message: Json, kind: str) -> list[Json]:
    return [part for part in message["parts"] if part["type"] == kind]


def is_reminder(part: Json) -> bool:
    """OpenCode adds a reminder, such as that of plan mode, to the newest user message, and later drops it."""
    return bool(part.get("synthetic") and part.get("text", "").startswith("<system-reminder>"))


def is_summary(message: Json) -> bool:
    return message["info"].get("summary") is True


def _file(part: Json) -> Attachment:
    if part["mime"].startswith("image/"):
        return image(part["url"], part)
    return Attachment({"type": "file", "file": {"file_data": part["url"]}}, part)


def shown_parts(message: Json) -> list[Json]:
    """Of a user's message. A text file's content has a text part of its own."""
    return [
        part
        for part in message["parts"]
        if (part["type"] == "text" and part["text"] and not part.get("ignored") and not is_reminder(part))
        or (part["type"] == "file" and part["mime"] not in ("text/plain", "application/x-directory"))
        or part["type"] == "subtask"
    ]


def _user_piece(part: Json) -> str | Attachment:
    if part["type"] == "file":
        return _file(part)
    if part["type"] == "subtask":
        return notice("The user started the next call.")
    return notice(part["text"]) if part.get("synthetic") else str(part["text"])


def is_conversation(message: Json) -> bool:
    """OpenCode sends no reply that failed, unless the user stopped it."""
    info = message["info"]
    if info["role"] == "user":
        return bool(shown_parts(message))
    if info.get("error") and (is_summary(message) or info["error"].get("name") != "MessageAbortedError"):
        return False
    return any(
        part["type"] == "tool" or (part["type"] == "text" and part["text"]) for part in message["parts"]
    )


def read_message(message: Json) -> Reading:
    if message["info"]["role"] == "user":
        return Reading("user", [_user_piece(part) for part in shown_parts(message)])
    texts = [part["text"] for part in parts_of(message, "text") if part["text"]]
    if is_summary(message):
        # Elbowroom has put its digest in the summary's place, unless it could not be reached.
        digests = [text for text in texts if text.startswith(MARK)]
        return Reading("user", digests[-1:] or [HOST_SUMMARY + "\n\n".join(texts)])
    thoughts = parts_of(message, "reasoning")
    return Reading(
        "assistant",
        texts,
        [
            ToolCall(part["callID"], part["tool"], compact_json(part["state"].get("input", {})))
            for part in parts_of(message, "tool")
        ],
        thinking="\n".join(part["text"] or "…" for part in thoughts),
        signed=any("signature" in data for part in thoughts for data in table_at(part, "metadata").values()),
    )


def read_result(part: Json) -> Reading:
    state, call_id = part["state"], part["callID"]
    metadata = table_at(state, "metadata")
    if state["status"] == "completed":
        content = [state["output"], *map(_file, state.get("attachments") or ())]
        return Reading("tool", content, call_id=call_id, failed=metadata.get("exit", 0) != 0)
    so_far = metadata.get("output") if metadata.get("interrupted") else None
    text = so_far or state.get("error") or "[Tool execution was interrupted]"
    return Reading("tool", [text], call_id=call_id, failed=True)


def prompt_tokens(message: Json) -> int:
    """Of the request that a reply answered, as the provider counted."""
    tokens = table_at(message["info"], "tokens")
    cache = table_at(tokens, "cache")
    return count_at(tokens, "input") + count_at(cache, "read") + count_at(cache, "write")
