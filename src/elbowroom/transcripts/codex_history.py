"""Codex's rows as an OpenAI Responses request."""

from __future__ import annotations

from typing import Any

from elbowroom._base.fields import count_at, table_at, tables_at, text_at
from elbowroom.transcripts.locations import Transcript
from elbowroom.transcripts.recording import Recording
from elbowroom.transcripts.rows import seconds

Json = dict[str, Any]

# Logged as items, but never sent.
_BOOKKEEPING = ("ghost_snapshot", "other")


def _is_answer(item: Json) -> bool:
    return item.get("role") == "assistant" or item["type"] == "reasoning" or item["type"].endswith("_call")


class History:
    def __init__(self, transcript: Transcript) -> None:
        self._recording = Recording(transcript.id, "", {}, client=transcript.client)
        self._items: list[Json] = []
        self._instructions = ""
        self._answer: int | None = None  # where the answer starts whose usage is still to come
        self._total = 0

    @staticmethod
    def lacks_content(row: Json) -> bool:
        return row.get("type") == "response_item" and not text_at(row.get("payload"), "type")

    def add(self, row: Json) -> None:
        recording, kind, payload = self._recording, row.get("type"), table_at(row, "payload")
        subtype = text_at(payload, "type")
        if kind == "session_meta" and not recording.project:
            recording.project = text_at(payload, "cwd")
            self._instructions = text_at(payload.get("base_instructions"), "text")
            if parent := text_at(payload.get("history_base"), "thread_id"):
                recording.warnings.append(f"this is a fork; its earlier history is in session {parent}")
        elif kind == "turn_context":
            recording.model = text_at(payload, "model") or recording.model
        elif kind == "compacted":
            recording.compactions.append(len(self._items))
            recording.summaries.append(text_at(payload, "message"))
        elif kind == "response_item" and subtype and subtype not in _BOOKKEEPING:
            if _is_answer(payload) and not (self._items and _is_answer(self._items[-1])):
                self._answer = len(self._items)
            self._items.append(payload)
            recording.times.append(seconds(row.get("timestamp")))
            recording.prompt_tokens.append(None)
        elif subtype == "token_count":
            self._note_usage(table_at(payload, "info"))
        elif subtype == "thread_rolled_back":
            self._roll_back(count_at(payload, "num_turns"))

    def _note_usage(self, info: Json) -> None:
        # The last count is logged again whenever the rate limits are, with the running total unchanged.
        total = count_at(info.get("total_token_usage"), "input_tokens")
        if self._answer is not None and total and total != self._total:
            prompt = count_at(info.get("last_token_usage"), "input_tokens")
            self._recording.prompt_tokens[self._answer] = prompt or None
            self._answer = None
        self._total = total or self._total

    def _roll_back(self, turns: int) -> None:
        recording, end = self._recording, len(self._items)
        for index in reversed(range(end)):
            if not turns:
                break
            item = self._items[index]
            # What the client adds in the user's name is wrapped in a tag or headed as its instruction file.
            opening = "".join(text_at(block, "text") for block in tables_at(item, "content")[:1])
            if item.get("role") == "user" and not opening.startswith(("<", "# AGENTS.md")):
                end, turns = index, turns - 1
        del self._items[end:], recording.times[end:], recording.prompt_tokens[end:]
        while recording.compactions and recording.compactions[-1] > end:
            del recording.compactions[-1], recording.summaries[-1]
        self._answer = None

    def finish(self) -> Recording:
        instructions = {"instructions": self._instructions} if self._instructions else {}
        self._recording.request = {"model": self._recording.model, **instructions, "input": self._items}
        return self._recording
