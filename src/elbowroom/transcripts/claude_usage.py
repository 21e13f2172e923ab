"""Claude Code's rows as a ledger.

Every row of every log passes through here, so rows are decoded into types that name only the fields in use.
"""

from __future__ import annotations

import math
import os
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from elbowroom._base.fields import table_at, text_at
from elbowroom.transcripts.bookkeeping import Bookkeeper, name_of
from elbowroom.transcripts.ledger import (
    MAX_REQUEST_TOKENS,
    MAX_RUNNING_TOKENS,
    NO_WINDOW,
    Part,
    Request,
    Tally,
)

_Count = Annotated[int, Meta(ge=0, le=MAX_REQUEST_TOKENS)] | None
_Running = Annotated[int, Meta(ge=0, le=MAX_RUNNING_TOKENS)]

# Calls that the provider makes within a request. The request's own usage leaves them out.
_INNER_CALLS: dict[str | None, Part] = {
    "compaction": "extra_compaction",
    "advisor_message": "extra_side_requests",
}
_DIAGNOSES = {
    "tools_changed": "tools",
    "system_changed": "system",
    "messages_changed": "history",
    "model_changed": "model",
}


class _Writes(Struct, gc=False):
    ephemeral_5m_input_tokens: _Count = 0
    ephemeral_1h_input_tokens: _Count = 0


class _Usage(Struct, gc=False):
    input_tokens: _Count = 0
    output_tokens: _Count = 0
    cache_read_input_tokens: _Count = 0
    cache_creation_input_tokens: _Count = 0
    cache_creation: _Writes | None = None
    speed: Any = None
    iterations: list[_Usage] | None = None
    type: str | None = None
    model: str | None = None


class _Piece(Struct, gc=False):
    text: str = ""


class _Block(Struct, gc=False):
    type: str = ""
    id: str = ""
    name: str = ""
    input: Raw = Raw(b"null")
    tool_use_id: str = ""
    content: str | list[_Piece] | None = None
    text: str = ""


class _Message(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    usage: _Usage | None = None
    content: str | list[_Block] | None = None
    diagnostics: Any = None


class _ModelTotal(Struct, rename="camel"):
    input_tokens: _Running = 0
    output_tokens: _Running = 0
    cache_read_input_tokens: _Running = 0
    cache_creation_input_tokens: _Running = 0


class _Progress(Struct, gc=False):
    message: _Row | str | None = None


class _Row(Struct, rename="camel", gc=False):
    type: str = ""
    timestamp: Any = None
    message: _Message | None = None
    data: _Progress | None = None
    subtype: Any = None
    uuid: Any = None
    parent_uuid: Any = None
    cwd: Any = None
    version: Any = None
    effort: Any = None
    is_sidechain: Any = None
    session_id: Any = None
    request_id: Any = None
    request_session_id: Any = None
    shape_hash: Any = None
    start_time: Any = None
    model_usage: dict[str, _ModelTotal] | None = None


def _text(content: str | list[_Piece] | None) -> str:
    return content if isinstance(content, str) else "\n".join([piece.text for piece in content or ()])


def _request(request_id: str, time: float, model: str, usage: _Usage) -> Request:
    short = long = 0
    if writes := usage.cache_creation:
        short, long = writes.ephemeral_5m_input_tokens or 0, writes.ephemeral_1h_input_tokens or 0
    written = usage.cache_creation_input_tokens or short + long
    return Request(
        request_id,
        time,
        model,
        usage.input_tokens or 0,
        usage.output_tokens or 0,
        usage.cache_read_input_tokens or 0,
        written,
        long if long < written else written,
    )


class ClaudeBookkeeper(Bookkeeper[_Row]):
    decoder = msgspec.json.Decoder(_Row)
    used_kinds = frozenset(("assistant", "user", "progress", "system", "cost-state", "api-request"))
    passed_kinds = frozenset(
        """agent-color agent-name agent-setting ai-title api-request-blob api-request-route api-request-shape
        atis-latch attachment attribution-snapshot bridge-session content-replacement custom-title
        file-history-delta file-history-snapshot fork-context-ref last-prompt mode permission-mode pr-link
        queue-operation result summary tag task-summary tools-used worktree-state""".split()  # noqa: SIM905
    )

    def __init__(self, path: str, session: str, modified: float) -> None:
        super().__init__(path, session, modified)
        name = os.path.basename(path)
        self._is_subagent = name.startswith("agent-")
        self._part: Part = "subagents" if self._is_subagent else "conversation"
        if name.startswith("agent-acompact"):
            self._part = "compaction"
        self._started = False
        self._is_fork = False
        self._run: object = None
        self._running: dict[str, _ModelTotal] = {}
        self._unclosed: list[Tally] | None = None
        self._tallied_until = 0.0
        self._tallied_windows = 0

    def without_content(self, row: dict[str, Any]) -> dict[str, Any]:
        return row | {"data": None, "message": table_at(row, "message") | {"content": None}}

    def add(self, row: _Row) -> None:
        kind = row.type
        if isinstance(row.timestamp, str):
            self.timestamp = row.timestamp
            if self._unclosed is not None:
                self._close_tallies()
        if not self._started and row.uuid:
            self._start(row)
        if kind == "assistant":
            self._add_answer(row, is_aside=bool(row.is_sidechain) and not self._is_subagent)
        elif kind == "progress":
            # A subagent's turns are echoed here, which is all there is of them if its own log is gone.
            if row.data and isinstance(inner := row.data.message, _Row) and inner.type == "assistant":
                self.timestamp = inner.timestamp if isinstance(inner.timestamp, str) else self.timestamp
                self._add_answer(inner, is_aside=True)
        elif kind == "user":
            self._add_user_turn(row)
        elif kind == "system":
            if row.subtype == "compact_boundary":
                self.note_compaction()
            elif row.subtype == "microcompact_boundary":
                self.change = "history"
                self.forget_reads()
        elif kind == "api-request":
            self.note_setting("shape", row.shape_hash)
        elif kind == "cost-state":
            self._add_running_total(row)
        else:
            self.pass_over(kind)

    def _start(self, row: _Row) -> None:
        self._started = True
        if row.parent_uuid:
            self.note_inherited_history()
        if row.is_sidechain and not self._is_subagent:
            self._is_subagent, self._part = True, "subagents"
        if self._is_subagent:
            self.ledger.session = name_of(row.session_id) or self.ledger.session

    def _add_user_turn(self, row: _Row) -> None:
        if not self.ledger.project and isinstance(row.cwd, str):
            self.ledger.project = row.cwd
        if row.message is None or (row.is_sidechain and not self._is_subagent):
            return
        content = row.message.content
        if isinstance(content, str):
            self.note_prompt(content)
            return
        for block in content or ():
            if block.type == "tool_result":
                self.note_result(block.tool_use_id, _text(block.content))
            else:
                self.note_prompt(block.text)

    def _add_answer(self, row: _Row, *, is_aside: bool) -> None:
        message = row.message
        if message is None or message.usage is None:
            self.ledger.skipped.corrupt += 1
            return
        usage = message.usage
        if not is_aside and isinstance(message.content, list):
            for block in message.content:
                if block.type == "tool_use":
                    self.calls[block.id] = block.name, block.input
        request_id = message.id or name_of(row.request_id or row.uuid)
        earlier = self.known(request_id)
        if earlier and (usage.output_tokens or 0) <= earlier.output and earlier.prompt:
            return
        request_id = request_id or f"{self.path!a}:{len(self.ledger.requests)}"
        request = _request(request_id, self.now(), name_of(message.model) or "unknown", usage)
        origin = row.request_session_id or row.session_id
        is_elsewhere = bool(origin) and origin != self.ledger.session
        self._is_fork |= is_elsewhere and bool(row.request_session_id)
        if not (request.output or request.prompt):
            # The client's own error messages used nothing, and a fork blanks the usage of what it copies.
            if message.model != "<synthetic>":
                self.note_inherited_history()
            return
        request.fast, request.copied = usage.speed == "fast", is_aside or is_elsewhere
        request.part, request.window = ("subagents", NO_WINDOW) if is_aside else (self._part, self.window)
        if not self.ledger.project and isinstance(row.cwd, str):
            self.ledger.project = row.cwd
        if not is_aside:
            self.note_setting("effort", row.effort)
            self.note_setting("upgrade", row.version)
        if message.diagnostics:
            reason = text_at(table_at(message.diagnostics, "cache_miss_reason"), "type")
            request.change = _DIAGNOSES.get(reason, "")
        self.note_request(request)
        for number, call in enumerate(usage.iterations or ()):
            if part := _INNER_CALLS.get(call.type):
                inner = _request(
                    f"{request_id}/{number}", request.time, name_of(call.model) or request.model, call
                )
                inner.part, inner.copied = part, request.copied
                self.note_request(inner)

    def _add_running_total(self, row: _Row) -> None:
        """The total runs on across resumes. A fork inherits it, so there the first one is only a start."""
        opened = self._unclosed = self._unclosed or []
        run = row.start_time or 0
        earlier = self._running if run == self._run else {}
        is_inherited = self._is_fork and self._run is None
        self._run, self._running = run, row.model_usage or {}
        compactions, self._tallied_windows = self.window - self._tallied_windows, self.window
        for model, total in () if is_inherited else self._running.items():
            pairs = zip(
                *map(msgspec.structs.astuple, (total, earlier.get(model, _ModelTotal()))), strict=True
            )
            counts = [max(0, now - before) for now, before in pairs]
            if any(counts):
                key, start = f"total:{run!a}:{model}:{total!r}", self._tallied_until
                opened.append(Tally(key, start, math.inf, self.now(), name_of(model), counts, compactions))
                self.ledger.tallies.append(opened[-1])

    def _close_tallies(self) -> None:
        """A total has no time of its own, so it covers everything up to the next row that has one."""
        self._tallied_until = self.now()
        for tally in self._unclosed or ():
            tally.end = self._tallied_until
        self._unclosed = None
