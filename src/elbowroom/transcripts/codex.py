"""Codex's log: as a ledger of usage, and as an OpenAI Responses request."""

from __future__ import annotations

import zlib
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from elbowroom._base.fields import count_at, table_at, tables_at, text_at
from elbowroom._base.references import MARK
from elbowroom.transcripts.ledger import (
    ID_MARK,
    MADE_UP_ID,
    MAX_REQUEST_TOKENS,
    MAX_RUNNING_TOKENS,
    Bookkeeper,
    Part,
    Request,
    name_of,
    text_of,
)
from elbowroom.transcripts.locations import Transcript
from elbowroom.transcripts.rows import Recording, seconds
from elbowroom.usage import read_usage, service_of

Json = dict[str, Any]

_Count = Annotated[int, Meta(ge=0, le=MAX_RUNNING_TOKENS)]


class _Usage(Struct, frozen=True, gc=False):
    input_tokens: _Count = 0  # the whole prompt, cached or not
    output_tokens: _Count = 0  # reasoning included
    cached_input_tokens: _Count = 0
    cache_write_input_tokens: _Count = 0


class _Info(Struct, gc=False):
    total_token_usage: _Usage | None = None
    last_token_usage: _Usage | None = None


class _Item(Struct, gc=False):
    type: Any = None
    content: Any = None


class _Payload(Struct, gc=False):
    type: Any = None
    id: Any = None
    cwd: Any = None
    model: Any = None
    effort: Any = None
    source: Any = None
    forked_from_id: Any = None
    turn_id: Any = None
    thread_settings: Any = None
    info: _Info | None = None
    response_id: Any = None
    compaction_response_id: Any = None
    usage: _Usage | None = None
    thread_token_usage: _Usage | None = None
    message: Any = None
    item: _Item | None = None
    name: Any = None
    call_id: Any = None
    arguments: Any = None
    input: Any = None
    output: Any = None


class _Row(Struct, gc=False):
    type: str = ""
    timestamp: Any = None
    payload: _Payload | None = None


def _text(output: object) -> str:
    if isinstance(output, list):
        return "\n".join(text_at(piece, "text") for piece in output)
    return output if isinstance(output, str) else ""


class CodexBookkeeper(Bookkeeper[_Row]):
    decoder = msgspec.json.Decoder(_Row)
    used_kinds = frozenset(
        ("session_meta", "turn_context", "response_item", "event_msg", "token_usage_record", "compacted")
    )
    passed_kinds = frozenset(
        (
            "dynamic_tools_updated",
            "inter_agent_communication",
            "inter_agent_communication_metadata",
            "realtime_item",
            "security_risk_score",
            "world_state",
        )
    )

    def __init__(self, path: str, session: str, modified: float) -> None:
        super().__init__(path, session, modified)
        self._part: Part = "conversation"
        self._thread = ""
        self._origin = session
        self._turn = ""
        self._model = "unknown"
        self._service = ""
        self._total = _Usage()
        self._may_be_summary = False
        self._has_called = False
        self._first_prompt = ""
        self._latest: dict[str, str] = {}  # the id of the last request under each of the provider's

    def add(self, row: _Row) -> None:
        kind, payload = row.type, row.payload
        if isinstance(row.timestamp, str):
            self.timestamp = row.timestamp
        if kind not in self.used_kinds:
            self.pass_over(kind)
        elif payload is None:
            self.ledger.skipped.corrupt += 1
        elif kind == "response_item":
            self._add_item(payload)
        elif kind == "event_msg":
            self._add_event(payload)
        elif kind == "token_usage_record" and payload.usage:
            self._model = name_of(payload.model) or self._model
            self._total = payload.thread_token_usage or self._total
            self._add_usage(payload.usage, name_of(payload.response_id))
        elif kind == "turn_context":
            self._model = name_of(payload.model) or self._model
            self._turn = name_of(payload.turn_id)
            self.note_setting("effort", payload.effort)
        elif kind == "session_meta":
            self._add_meta(payload)
        elif kind == "compacted":
            if summary := self.known(self._latest.get(name_of(payload.compaction_response_id), "")):
                summary.part = "compaction"
            elif self._may_be_summary and payload.message:
                # Older clients ask for the summary within a turn, and log the answer like any other.
                self.ledger.requests[-1].part = "compaction"
            self._may_be_summary = False
            self.note_compaction()

    def _add_meta(self, payload: _Payload) -> None:
        # A fork's log may repeat its ancestors', headers included. The oldest names the requests they share.
        self._origin = name_of(payload.forked_from_id or payload.id) or self._origin
        if payload.forked_from_id:
            self.note_inherited_history()
        if not self._thread:
            self._thread = name_of(payload.id) or self._origin
            self.ledger.project = payload.cwd if isinstance(payload.cwd, str) else ""
            if isinstance(payload.source, dict) and "subagent" in payload.source:
                self._part = "subagents"
                spawn = table_at(payload.source["subagent"], "thread_spawn")
                self.ledger.session = name_of(spawn.get("parent_thread_id")) or self.ledger.session

    def _add_item(self, payload: _Payload) -> None:
        if payload.type in ("function_call", "custom_tool_call"):
            self._has_called = True
            self.calls[name_of(payload.call_id)] = (
                name_of(payload.name),
                _text(payload.arguments or payload.input),
            )
        elif payload.type in ("function_call_output", "custom_tool_call_output"):
            self.note_result(name_of(payload.call_id), _text(payload.output))

    def _add_event(self, payload: _Payload) -> None:
        if payload.type == "token_count" and payload.info:
            total, last = payload.info.total_token_usage, payload.info.last_token_usage
            # The last count is logged again whenever the rate limits are, with the running total unchanged.
            if total == self._total:
                return
            if total and not last:
                pairs = zip(*map(msgspec.structs.astuple, (total, self._total)), strict=True)
                last = _Usage(*(max(0, now - before) for now, before in pairs))
            self._total = total or self._total
            if last:
                self._add_usage(last, "" if total else f"{MADE_UP_ID}{self.timestamp}")
        elif payload.type == "user_message":
            self.note_prompt(_text(payload.message))
        elif payload.item and payload.item.type == "UserMessage":
            self.note_prompt(_text(payload.item.content))
        elif payload.type == "thread_settings_applied":
            self._service = service_of(payload.thread_settings)
        elif payload.type == "thread_rolled_back":
            self.change = "history"
            self.forget_reads()
        elif payload.type in ("task_started", "task_complete"):
            self._may_be_summary = False

    def note_prompt(self, text: str | Raw) -> None:
        self._first_prompt = self._first_prompt or f"{zlib.crc32(text_of(text).encode(errors='replace')):x}"
        super().note_prompt(text)

    def _lineage(self) -> str:
        """The same in a log and in its forks, however far down. A fork names only its nearest ancestor."""
        if self._turn and not self._turn.isdecimal():  # the oldest clients number their turns, or give no id
            return self._turn
        return self._first_prompt or self._origin

    def _add_usage(self, usage: _Usage, request_id: str) -> None:
        prompt, output = usage.input_tokens, usage.output_tokens
        if max(prompt, output) > MAX_REQUEST_TOKENS:
            self.ledger.skipped.corrupt += 1
        elif prompt or output:
            total = self._total
            place = (
                f"{self._lineage()}:{total.input_tokens}:{total.cached_input_tokens}:{total.output_tokens}"
            )
            request = Request(f"{request_id or MADE_UP_ID}{ID_MARK}{place}:{prompt}", self.now(), self._model)
            if request_id:
                self._latest[request_id] = request.id
            request.add_counts(read_usage(msgspec.structs.asdict(usage)))
            request.part, request.window, request.service = self._part, self.window, self._service
            request.copied = self._origin != self._thread
            self.note_request(request)
            self._may_be_summary, self._has_called = not self._has_called, False


# Logged as items, but never sent.
_BOOKKEEPING = ("ghost_snapshot", "other")


def _is_answer(item: Json) -> bool:
    return item.get("role") == "assistant" or item["type"] == "reasoning" or item["type"].endswith("_call")


def _opening(item: Json) -> str:
    return "".join(text_at(block, "text") for block in tables_at(item, "content")[:1])


class CodexRecorder:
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
        elif payload.get("role") == "developer" and _opening(payload).startswith(f"{MARK} digest"):
            # Like Codex's own summary, it only repeats the history.
            if recording.compactions:
                recording.digests[recording.compactions[-1]] = "\n".join(
                    text_at(block, "text") for block in tables_at(payload, "content")
                )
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
            if item.get("role") == "user" and not _opening(item).startswith(("<", "# AGENTS.md")):
                end, turns = index, turns - 1
        del self._items[end:], recording.times[end:], recording.prompt_tokens[end:]
        while recording.compactions and recording.compactions[-1] > end:
            del recording.compactions[-1], recording.summaries[-1]
        self._answer = None

    def finish(self) -> Recording:
        instructions = {"instructions": self._instructions} if self._instructions else {}
        self._recording.request = {"model": self._recording.model, **instructions, "input": self._items}
        return self._recording
