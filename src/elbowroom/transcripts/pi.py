"""pi's messages, which OpenClaw shares, and its log: as a ledger of usage, and as a Chat request."""

from __future__ import annotations

from typing import Any

import msgspec

from elbowroom._base.fields import count_at, table_at, tables_at, text_at
from elbowroom.conversation import Json
from elbowroom.conversation.messages import compact_json
from elbowroom.formats.readings import HOST_SUMMARY, Attachment, Reading, ToolCall, image, notice
from elbowroom.transcripts.ledger import ID_MARK, MADE_UP_ID, NO_WINDOW, Bookkeeper, Part, Request, name_of
from elbowroom.transcripts.locations import Transcript
from elbowroom.transcripts.rows import ChatRecording, Recording, seconds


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


def _text(message: Json) -> str:
    blocks = tables_at(message, "content")
    return "\n".join(text_at(block, "text") for block in blocks) or text_at(message, "content")


class PiBookkeeper(Bookkeeper[Json]):
    decoder = msgspec.json.Decoder(Json)
    used_kinds = frozenset(
        ("session", "message", "usage", "compaction", "branch_summary", "thinking_level_change")
    )
    passed_kinds = frozenset(
        ("model_change", "custom", "custom_message", "context_edit", "label", "session_info")
    )

    def __init__(self, path: str, session: str, modified: float) -> None:
        super().__init__(path, session, modified)
        self._model = "unknown"

    def add(self, row: Json) -> None:
        kind = text_at(row, "type")
        self.timestamp = text_at(row, "timestamp") or self.timestamp
        if kind not in self.used_kinds:
            self.pass_over(kind)
        elif kind == "session":
            self.ledger.project = text_at(row, "cwd")
            if row.get("parentSession"):
                self.note_inherited_history()
        elif kind == "message":
            self._add_message(row, table_at(row, "message"))
        elif kind == "thinking_level_change":
            self.note_setting("effort", row.get("thinkingLevel"))
        else:
            is_aside = kind == "usage" and row.get("kind") != "elbowroom_notes"
            self._add_usage(row, row, "extra_side_requests" if is_aside else "compaction")
            if kind == "compaction":
                self.note_compaction()

    def _add_message(self, row: Json, message: Json) -> None:
        role = message.get("role")
        if role == "user":
            self.note_prompt(_text(message))
        elif role == "toolResult":
            self.note_result(text_at(message, "toolCallId"), _text(message))
        elif role == "assistant":
            self._model = name_of(message.get("model")) or self._model
            self._add_usage(row, message, "conversation")
            for call in (one for one in tables_at(message, "content") if one.get("type") == "toolCall"):
                arguments = compact_json(table_at(call, "arguments"))
                self.calls[text_at(call, "id")] = name_of(call.get("name")), arguments

    def _add_usage(self, row: Json, holder: Json, part: Part) -> None:
        usage, request_id = table_at(holder, "usage"), name_of(holder.get("responseId"))
        # A fork copies each entry with its id and time. Some servers give every reply the same id.
        request_id = f"{request_id or MADE_UP_ID}{ID_MARK}{name_of(row.get('id'))}:{self.timestamp}"
        self.note_counted(
            Request(
                request_id,
                self.now(),
                name_of(holder.get("model")) or self._model,
                part,
                self.window if part == "conversation" else NO_WINDOW,
                input=count_at(usage, "input"),
                output=count_at(usage, "output"),
                cache_read=count_at(usage, "cacheRead"),
                cache_write=count_at(usage, "cacheWrite"),
                cache_write_1h=min(count_at(usage, "cacheWrite1h"), count_at(usage, "cacheWrite")),
            )
        )


class PiRecorder:
    """The entries form a tree. The conversation is the branch that ends in the last one."""

    def __init__(self, transcript: Transcript) -> None:
        self._chat = ChatRecording(transcript.id, transcript.client)
        self._entries: dict[str, Json] = {}
        self._last = ""

    @staticmethod
    def lacks_content(row: Json) -> bool:
        return row.get("type") == "message" and not text_at(row.get("message"), "role")

    def add(self, row: Json) -> None:
        if row.get("type") == "session":
            self._chat.recording.project = text_at(row, "cwd")
            return
        # The first version of the log has no ids. An entry whose parent was damaged follows the one before.
        parent = row.get("parentId", self._last)
        is_linked = parent is None or text_at(row, "parentId") in self._entries
        key = text_at(row, "id")
        key = key if key and key not in self._entries else f"entry {len(self._entries)}"
        self._entries[key] = {**row, "parentId": parent if is_linked else self._last}
        self._last = key

    def finish(self) -> Recording:
        branch, key = [], self._last
        while key:
            branch.append(self._entries[key])
            key = branch[-1]["parentId"]
        for entry in reversed(branch):
            with self._chat.skipping_damage():
                self._add_entry(entry)
        return self._chat.finish()

    def _add_entry(self, entry: Json) -> None:
        kind, message = entry.get("type"), table_at(entry, "message")
        if kind == "compaction":
            self._chat.add_compaction(text_at(entry, "summary"))
        elif kind == "branch_summary":
            message = {**entry, "role": "branchSummary"}
        elif kind == "custom_message":
            message = {**entry, "role": "custom"}
        if message.get("role") == "system":
            sections = table_at(message, "sections")
            texts = [_text(message), *(text_at(sections, name) for name in sections)]
            self._chat.system = self._chat.system or "\n\n".join(filter(None, texts))
        elif message.get("role") and is_conversation(message):
            self._chat.add(read_message(message), seconds(entry.get("timestamp")), prompt_tokens(message))
            self._chat.recording.model = text_at(message, "model") or self._chat.recording.model
