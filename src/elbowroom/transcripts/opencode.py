"""OpenCode's messages and its sessions: as a ledger of usage, and as a Chat request.

A message is `{"info", "parts"}`. A reply holds each call with its result, as a part of type `tool`.
"""

from __future__ import annotations

import msgspec

from elbowroom._base.fields import count_at, table_at, tables_at, text_at
from elbowroom._base.references import MARK
from elbowroom.conversation import Json
from elbowroom.conversation.messages import compact_json
from elbowroom.formats.readings import HOST_SUMMARY, Attachment, Reading, ToolCall, image, notice
from elbowroom.transcripts.ledger import MADE_UP_ID, Bookkeeper, Part, Request, name_of
from elbowroom.transcripts.locations import Transcript
from elbowroom.transcripts.rows import ChatRecording, Recording, seconds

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


class OpenCodeBookkeeper(Bookkeeper[Json]):
    """Reads the rows that `opencode_database` makes of a session."""

    decoder = msgspec.json.Decoder(Json)
    used_kinds = frozenset(("opencode_session", "opencode_message"))
    passed_kinds: frozenset[str] = frozenset()

    def __init__(self, path: str, session: str, modified: float) -> None:
        super().__init__(path, session, modified)
        self._part: Part = "conversation"

    def add(self, row: Json) -> None:
        info, parts = table_at(row, "info"), tables_at(row, "parts")
        self.timestamp = text_at(row, "timestamp") or self.timestamp
        if row.get("type") == "opencode_session":
            self.ledger.project, self.ledger.session = text_at(row, "cwd"), name_of(row.get("root"))
            if row.get("id") != row.get("root"):
                self._part = "compaction" if row.get("title") == NOTES_TITLE else "subagents"
        elif info.get("role") == "user":
            self.note_prompt("\n".join(text_at(part, "text") for part in parts))
        else:
            self._add_reply(info, parts)

    def _add_reply(self, info: Json, parts: list[Json]) -> None:
        is_compaction = info.get("summary") is True
        # Older releases made several requests for one message, and kept only the last one's count on it.
        for step in [part for part in parts if part.get("type") == "step-finish"] or [info]:
            tokens = table_at(step, "tokens")
            request = Request(
                "",
                self.now(),
                name_of(info.get("modelID")) or "unknown",
                "compaction" if is_compaction else self._part,
                self.window,
                input=count_at(tokens, "input"),
                output=count_at(tokens, "output") + count_at(tokens, "reasoning"),
                cache_read=count_at(tokens.get("cache"), "read"),
                cache_write=count_at(tokens.get("cache"), "write"),
            )
            # A fork copies a message under a new id, but keeps its time.
            request.id = f"{MADE_UP_ID}opencode:{self.timestamp}:{request.prompt}:{request.output}"
            self.note_counted(request)
        for part in (part for part in parts if part.get("type") == "tool"):
            state, call = table_at(part, "state"), text_at(part, "callID")
            self.calls[call] = name_of(part.get("tool")), compact_json(table_at(state, "input"))
            self.note_result(call, text_at(state, "output"))
        if is_compaction:
            self.note_compaction()


class OpenCodeRecorder:
    def __init__(self, transcript: Transcript) -> None:
        self._chat = ChatRecording(transcript.id, transcript.client)
        self._undone_from = ""  # what /undo took back stays in the database until the next prompt
        self._is_undone = False

    @staticmethod
    def lacks_content(row: Json) -> bool:
        return False

    def add(self, row: Json) -> None:
        if row.get("type") == "opencode_session":
            self._chat.recording.project = text_at(row, "cwd")
            self._undone_from = text_at(row.get("revert"), "messageID")
            return
        self._is_undone |= row.get("id") == self._undone_from
        with self._chat.skipping_damage():
            if not self._is_undone and is_conversation(row):
                self._add_message(row)

    def _add_message(self, message: Json) -> None:
        chat, time = self._chat, seconds(message.get("timestamp"))
        if is_summary(message):
            chat.add_compaction("\n\n".join(part["text"] for part in parts_of(message, "text")))
            return
        results = [read_result(part) for part in parts_of(message, "tool")]
        chat.add(read_message(message), time, prompt_tokens(message))
        for result in results:
            chat.add(result, time)
        chat.recording.model = text_at(message["info"], "modelID") or chat.recording.model

    def finish(self) -> Recording:
        return self._chat.finish()
