"""Claude Code's rows as an Anthropic Messages request."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from elbowroom._base.fields import count_at, table_at, tables_at, text_at
from elbowroom.transcripts.locations import Transcript
from elbowroom.transcripts.recording import Recording
from elbowroom.transcripts.rows import seconds

Json = dict[str, Any]

_PROMPT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class _Entry(Struct):
    role: str  # user, assistant, system, boundary, summary; "" for a row that only links others
    blocks: list[Json]
    time: float | None
    parent: int = -1
    message_id: str = ""
    model: str = ""
    prompt_tokens: int = 0
    is_prompt: bool = False


def _blocks(holder: Json, key: str) -> list[Json]:
    if text := text_at(holder, key):
        return [{"type": "text", "text": text}]
    return [block for block in tables_at(holder, key) if text_at(block, "type")]


def _entry(row: Json) -> _Entry:
    kind, message, time = row.get("type"), table_at(row, "message"), seconds(row.get("timestamp"))
    if kind == "assistant" and message.get("model") != "<synthetic>":
        return _Entry(
            "assistant",
            _blocks(message, "content"),
            time,
            message_id=text_at(message, "id"),
            model=text_at(message, "model"),
            prompt_tokens=sum(count_at(message.get("usage"), key) for key in _PROMPT_COUNTS),
        )
    if kind == "user":
        blocks = _blocks(message, "content")
        if row.get("isCompactSummary"):
            return _Entry("summary", blocks, time)
        is_prompt = not row.get("isMeta") and all(block["type"] != "tool_result" for block in blocks)
        return _Entry("user", blocks, time, is_prompt=is_prompt)
    if kind == "attachment":
        blocks = [block for piece in tables_at(row, "rendered") for block in _blocks(piece, "content")]
        attachment = table_at(row, "attachment")
        if not blocks and attachment.get("type") == "queued_command":
            return _Entry("user", _blocks(attachment, "prompt"), time)
        return _Entry("system" if row.get("renderedRole") == "system" else "user", blocks, time)
    return _Entry("boundary" if row.get("subtype") == "compact_boundary" else "", [], time)


def _typed(row: Json, entry: _Entry) -> dict[str, str]:
    """A prompt that comes during a turn is sent inside a notice. A meta row is wholly the client's."""
    sent, attachment = [text_at(block, "text") for block in entry.blocks], table_at(row, "attachment")
    if attachment.get("type") == "queued_command" and attachment.get("commandMode") == "prompt":
        words = "\n".join(text_at(block, "text") for block in _blocks(attachment, "prompt")).strip()
        is_human = (text_at(attachment.get("origin"), "kind") or "human") == "human"
        if tables_at(row, "rendered") and is_human and not attachment.get("isMeta"):
            return dict.fromkeys(sent[:1], words)
    return dict.fromkeys(sent, "") if row.get("isMeta") else {}


class History:
    """Rows form a tree, which branches at each rewind. The history is the branch that ends last."""

    def __init__(self, transcript: Transcript) -> None:
        self._is_subagent = transcript.is_subagent
        self._recording = Recording(transcript.id, "", {}, client=transcript.client)
        self._entries: list[_Entry] = []
        self._positions: dict[str, int] = {}
        self._shape: Json = {}

    @staticmethod
    def lacks_content(row: Json) -> bool:
        """A message whose content, or a block of it, cannot be read."""
        content = table_at(row, "message").get("content")
        if row.get("type") not in ("user", "assistant") or isinstance(content, str):
            return False
        return not isinstance(content, list) or not all(text_at(block, "type") for block in content)

    def add(self, row: Json) -> None:
        if not self._entries and row.get("isSidechain"):
            self._is_subagent = True
        if row.get("isSidechain") and not self._is_subagent:
            return
        if row.get("type") == "api-request-shape" and tables_at(row.get("shape"), "tools"):
            self._shape = row["shape"]
        uuid, entry = text_at(row, "uuid"), _entry(row)
        if uuid in self._positions or not (uuid or entry.role):
            return
        self._recording.project = self._recording.project or text_at(row, "cwd")
        self._recording.typed.update(_typed(row, entry))
        parent = text_at(row, "parentUuid") or text_at(row, "logicalParentUuid")
        # Where a link is missing, as after a damaged row, the order in the file stands in for it.
        entry.parent = self._positions.get(parent, len(self._entries) - 1)
        if uuid:
            self._positions[uuid] = len(self._entries)
        self._entries.append(entry)

    def _live_entries(self) -> list[_Entry]:
        """A prompt off the last branch was rewound, as was what follows it; other forks are parallel work."""
        entries = self._entries
        on_branch = set()
        position = max((index for index, entry in enumerate(entries) if entry.role), default=-1)
        while position >= 0:
            on_branch.add(position)
            position = entries[position].parent
        abandoned: set[int] = set()
        for index, entry in enumerate(entries):
            if entry.parent in abandoned or (entry.is_prompt and index not in on_branch):
                abandoned.add(index)
        if left_out := sum(bool(entries[index].blocks) for index in abandoned):
            self._recording.warnings.append(f"left out {left_out:,} of the rows, which a rewind undid")
        return [entry for index, entry in enumerate(entries) if index not in abandoned]

    def finish(self) -> Recording:
        recording = self._recording
        messages: list[Json] = []
        waiting: list[_Entry] = []
        answer_id = ""

        def append(role: str, blocks: list[Json], time: float | None, prompt_tokens: int = 0) -> None:
            messages.append({"role": role, "content": blocks})
            recording.times.append(time)
            recording.prompt_tokens.append(prompt_tokens or None)

        def send_waiting() -> None:
            for role in ("user", "system"):
                if entries := [entry for entry in waiting if entry.role == role]:
                    blocks = [block for entry in entries for block in entry.blocks]
                    blocks.sort(key=lambda block: block["type"] != "tool_result")
                    append(role, blocks, entries[-1].time)
            waiting.clear()

        for entry in self._live_entries():
            if entry.role == "boundary" and (messages or waiting):
                send_waiting()
                answer_id = ""
                recording.compactions.append(len(messages))
                recording.summaries.append("")
            elif entry.role == "summary" and recording.summaries:
                recording.summaries[-1] = "\n".join(text_at(block, "text") for block in entry.blocks)
            elif entry.role == "assistant" and entry.blocks:
                # Each block of an answer has its own row, and the first results may be logged between them.
                if not answer_id or entry.message_id != answer_id:
                    send_waiting()
                    append("assistant", [], entry.time, entry.prompt_tokens)
                messages[-1]["content"].extend(entry.blocks)
                answer_id, recording.model = entry.message_id, entry.model or recording.model
            elif entry.blocks:
                # A fork starts with the summary, which is then all there is of what came before.
                entry.role = "user" if entry.role == "summary" else entry.role
                waiting.append(entry)
        send_waiting()
        fixed = {key: self._shape[key] for key in ("system", "tools") if tables_at(self._shape, key)}
        recording.request = {"model": recording.model, **fixed, "messages": messages}
        return recording
