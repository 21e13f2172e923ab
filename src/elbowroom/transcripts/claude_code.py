"""Claude Code's log: as a ledger of usage, and as an Anthropic Messages request.

Every row of every log passes through the ledger, so its types name only the fields in use.
"""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from typing import Annotated, Any, cast

import msgspec
from msgspec import Meta, Raw, Struct

from elbowroom._base.fields import table_at, tables_at, text_at
from elbowroom._base.references import MARK
from elbowroom.transcripts.ledger import (
    ID_MARK,
    MAX_REQUEST_TOKENS,
    MAX_RUNNING_TOKENS,
    NO_WINDOW,
    Bookkeeper,
    Part,
    Request,
    Tally,
    name_of,
)
from elbowroom.transcripts.locations import Transcript
from elbowroom.transcripts.rows import Recording, seconds
from elbowroom.usage import COUNTERS, SERVICES, last_pass, read_charges

Json = dict[str, Any]

_Count = Annotated[int, Meta(ge=0, le=MAX_REQUEST_TOKENS)] | None
_Running = Annotated[int, Meta(ge=0, le=MAX_RUNNING_TOKENS)]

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
    cache_creation_input_tokens: _Count = 0
    cache_read_input_tokens: _Count = 0
    cache_creation: _Writes | None = None
    output_tokens: _Count = 0
    speed: Any = None
    iterations: list[_Usage] | None = None
    type: str | None = None
    model: str | None = None


class _Block(Struct, gc=False):
    type: str = ""
    id: str = ""
    name: str = ""
    input: Raw = Raw(b"null")
    tool_use_id: str = ""
    content: Raw = Raw(b"null")
    text: Raw = Raw(b"null")


class _Message(Struct, gc=False):
    model: str | None = None
    id: str | None = None
    content: str | list[_Block] | None = None
    usage: _Usage | None = None
    diagnostics: Any = None


class _ModelTotal(Struct, rename="camel"):
    input_tokens: _Running = 0
    output_tokens: _Running = 0
    cache_read_input_tokens: _Running = 0
    cache_creation_input_tokens: _Running = 0


class _Progress(Struct, gc=False):
    message: _Row | str | None = None


class _Row(Struct, rename="camel", gc=False):
    """The decoder is fastest if the fields are in the order in which the client writes them."""

    is_sidechain: Any = None
    session_id: Any = None
    version: Any = None
    type: str = ""
    data: _Progress | None = None
    message: _Message | None = None
    request_id: Any = None
    uuid: Any = None
    timestamp: Any = None
    effort: Any = None
    request_session_id: Any = None
    subtype: Any = None
    shape_hash: Any = None
    usage: Any = None
    start_time: Any = None
    model_usage: dict[str, _ModelTotal] | None = None


class _OpeningRow(_Row):
    """What matters only at a log's start."""

    parent_uuid: Any = None
    forked_from: Any = None
    cwd: Any = None


_LATER_ROWS = msgspec.json.Decoder(_Row)


class _Answer(Struct, gc=False):
    """One request while its log is read. It has a row for each block, and the fullest row counts."""

    given_id: str
    first_row: object  # its uuid
    request: Request
    usage: _Usage
    prompt: int
    model: str | None
    timestamp: str
    user_rows: int  # before its last row


def _id_by_row(answer: _Answer) -> str:
    return f"{answer.given_id}{ID_MARK}{name_of(answer.first_row) or answer.timestamp}"


def _is_note(session: object, message_or_usage: object) -> bool:
    """Each release adds kinds of notes about a session, which bear on no figure."""
    return bool(session) and not message_or_usage


def _written(usage: _Usage) -> int:
    lifetimes = usage.cache_creation or _Writes()
    return (lifetimes.ephemeral_5m_input_tokens or 0) + (lifetimes.ephemeral_1h_input_tokens or 0)


def _inner_calls(request: Request, usage: _Usage) -> Iterator[Request]:
    """The provider's own compaction, an advisor and a model that gave up are billed apart."""
    report = msgspec.to_builtins(usage)
    own, *apart = read_charges({"model": request.model, "usage": report})
    for name in COUNTERS:
        setattr(request, name, getattr(own, name))
    request.earlier_passes = max(0, own.prompt - last_pass(report).prompt)
    kinds = [one.type for one in usage.iterations or () if one.type not in ("message", "fallback_message")]
    for number, (charge, kind) in enumerate(zip(apart, chain(kinds, repeat("")), strict=False)):
        part: Part = "extra_compaction" if kind == "compaction" else "extra_side_requests"
        inner = Request(f"{number}/{request.id}", request.time, name_of(charge.model), part)
        inner.service, inner.copied = request.service, request.copied
        inner.add_counts(charge)
        yield inner


class ClaudeBookkeeper(Bookkeeper[_Row]):
    decoder = cast("msgspec.json.Decoder[_Row]", msgspec.json.Decoder(_OpeningRow))
    used_kinds = frozenset(("assistant", "user", "progress", "system", "cost-state", "api-request"))
    passed_kinds = frozenset(
        """agent-color agent-name agent-setting ai-title api-request-blob api-request-route api-request-shape
        atis-latch attachment attribution-snapshot bridge-session call-started content-replacement
        custom-title file-history-delta file-history-snapshot fork-context-ref last-prompt mode
        permission-mode pr-link queue-operation result summary tag task-summary
        tools-used worktree-state""".split()  # noqa: SIM905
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
        self._answers: dict[str, _Answer] = {}  # the latest under each of the provider's ids
        self._in_order: list[_Answer] = []
        self._reused: set[str] = set()
        self._user_rows = 0
        self._effort_and_version: object = None

    @classmethod
    def knows(cls, row: dict[str, Any]) -> bool:
        return super().knows(row) or _is_note(row.get("sessionId"), row.get("message") or row.get("usage"))

    def without_content(self, row: dict[str, Any]) -> dict[str, Any]:
        return row | {"data": None, "message": table_at(row, "message") | {"content": None}}

    def add(self, row: _Row) -> None:
        self.add_all((row,))

    def add_all(self, rows: Iterable[_Row]) -> None:
        """A gigabyte of logs has half a million rows, so the usual ones take as few steps as they can."""
        for row in rows:
            if (data := row.data) and data.message is None and row.type == "progress" and self._started:
                continue
            if type(row.timestamp) is str:
                self.timestamp = row.timestamp
                if self._unclosed is not None:
                    self._close_tallies()
            if not self._started and row.uuid and isinstance(row, _OpeningRow):
                self._start(row)
            kind = row.type
            if kind == "assistant":
                self._add_answer(row, not self._is_subagent and bool(row.is_sidechain))
            elif kind == "user":
                self._add_user_turn(row)
            elif kind != "progress":
                if kind not in self.passed_kinds:
                    self._add_other(row)
            elif data and type(inner := data.message) is _Row and inner.type == "assistant":
                # A subagent's turns are echoed here, which is all there is of them if its own log is gone.
                self.timestamp = inner.timestamp if isinstance(inner.timestamp, str) else self.timestamp
                self._add_answer(inner, True)

    def _add_other(self, row: _Row) -> None:
        if row.type == "system":
            if row.subtype == "compact_boundary":
                self._is_fork |= not self.ledger.requests
                self.note_compaction()
            elif row.subtype == "microcompact_boundary":
                self.change = "history"
                self.forget_reads()
        elif row.type == "api-request":
            self.note_setting("shape", row.shape_hash)
        elif row.type == "cost-state":
            self._add_running_total(row)
        elif not _is_note(row.session_id, row.message or row.usage):
            self.pass_over(row.type)

    def _start(self, row: _OpeningRow) -> None:
        self._started = True
        self._is_fork |= bool(row.forked_from)
        if row.parent_uuid:
            self.note_inherited_history()
        if row.is_sidechain and not self._is_subagent:
            self._is_subagent, self._part = True, "subagents"
        if self._is_subagent:
            self.ledger.session = name_of(row.session_id) or self.ledger.session

    def _note_project(self, row: _Row) -> None:
        if isinstance(row, _OpeningRow) and isinstance(row.cwd, str):
            self.ledger.project = row.cwd
            if self._started and row.cwd:
                self.decoder = _LATER_ROWS

    def _add_user_turn(self, row: _Row) -> None:
        if not self.ledger.project:
            self._note_project(row)
        if row.message is None or (row.is_sidechain and not self._is_subagent):
            return
        self._user_rows += 1
        content = row.message.content
        if isinstance(content, str):
            self.note_prompt(content)
            return
        for block in content or ():
            if block.type == "tool_result":
                self.note_result(block.tool_use_id, block.content)
            else:
                self.note_prompt(block.text)

    def _add_answer(self, row: _Row, is_aside: bool) -> None:
        message = row.message
        if message is None or (usage := message.usage) is None:
            self.ledger.skipped.corrupt += 1
            return
        if not is_aside and type(message.content) is list:
            for block in message.content:
                if block.type == "tool_use":
                    self.calls[block.id] = block.name, block.input
        given_id = message.id or name_of(row.request_id or row.uuid) or f"{self.path!a}:{len(self._in_order)}"
        answer = self._answers.get(given_id)
        if answer and usage == answer.usage:
            answer.user_rows = self._user_rows
            return

        prompt = (usage.input_tokens or 0) + (usage.cache_read_input_tokens or 0)
        prompt += usage.cache_creation_input_tokens or _written(usage)
        origin = row.request_session_id or row.session_id
        is_copy = origin != self.ledger.session and bool(origin)
        if is_copy and row.request_session_id:
            self._is_fork = True
        if not (prompt or usage.output_tokens):
            # The client's own error messages used nothing, and a fork blanks the usage of what it copies.
            if message.model != "<synthetic>":
                self.note_inherited_history()
            return

        if answer and prompt != answer.prompt and self._is_another(answer, prompt, usage):
            self._reused.add(given_id)
            answer = None
        if answer is None:
            request = self._new_request(row, is_aside)
            answer = self._answers[given_id] = _Answer(
                given_id, row.uuid, request, usage, prompt, message.model, self.timestamp, self._user_rows
            )
            self._in_order.append(answer)
        else:
            answer.user_rows = self._user_rows
            if (usage.output_tokens or 0, prompt) <= (answer.usage.output_tokens or 0, answer.prompt):
                return
            answer.usage, answer.prompt, answer.timestamp = usage, prompt, self.timestamp
        answer.request.copied = is_aside or is_copy
        if message.diagnostics:
            reason = text_at(table_at(message.diagnostics, "cache_miss_reason"), "type")
            answer.request.change = _DIAGNOSES.get(reason, answer.request.change)

    def _is_another(self, answer: _Answer, prompt: int, usage: _Usage) -> bool:
        """Whether a row with an answer's id and another size of prompt is a new request.

        It is, once the user or a tool has replied. But a tool can reply while the answer is still coming,
        and the last row may then correct an early estimate, or add up the passes around an advisor.
        """
        ends_the_answer = (answer.usage.output_tokens or 0) <= 1 < (usage.output_tokens or 0)
        if ends_the_answer or len(usage.iterations or ()) > 1:
            return False
        return bool(prompt and answer.prompt) and answer.user_rows < self._user_rows

    def _new_request(self, row: _Row, is_aside: bool) -> Request:
        """It takes its place in the ledger now, and gets its id, time and counts in `finish`."""
        if not self.ledger.project:
            self._note_project(row)
        if is_aside:
            request = Request("", 0, "", "subagents", NO_WINDOW)
        else:
            if (row.effort, row.version) != self._effort_and_version:
                self._effort_and_version = row.effort, row.version
                self.note_setting("effort", row.effort)
                self.note_setting("upgrade", row.version)
            request = Request("", 0, "", self._part, self.window)
            request.change, self.change = self.change, ""
        self.ledger.requests.append(request)
        return request

    def finish(self) -> None:
        """A copy in another log must get the same id, and a fork keeps each row's usage and uuid.

        The counts are what `read_usage` gives for Anthropic's fields. Calling it would double the time.
        """
        time, models = self._modified, {name: name_of(name) for name in {one.model for one in self._in_order}}
        for answer in self._in_order:
            request, usage = answer.request, answer.usage
            is_reused = answer.given_id in self._reused
            request.id = _id_by_row(answer) if is_reused else f"{answer.given_id}{ID_MARK}{answer.prompt}"
            request.time = time = seconds(answer.timestamp) or time
            request.model = models[answer.model] or "unknown"
            request.input, request.output = usage.input_tokens or 0, usage.output_tokens or 0
            request.cache_read = usage.cache_read_input_tokens or 0
            request.cache_write = answer.prompt - request.input - request.cache_read
            if usage.cache_creation and (for_an_hour := usage.cache_creation.ephemeral_1h_input_tokens):
                request.cache_write_1h = min(for_an_hour, request.cache_write)
            if usage.speed and usage.speed in SERVICES:
                request.service = usage.speed
            if (passes := usage.iterations) and (len(passes) > 1 or passes[0].type != "message"):
                self.ledger.requests += _inner_calls(request, usage)
        if len(self._in_order) == 1:
            self.ledger.alias = _id_by_row(self._in_order[0])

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


class _Node(Struct):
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


def _node(row: Json) -> _Node:
    kind, message, time = row.get("type"), table_at(row, "message"), seconds(row.get("timestamp"))
    if kind == "assistant" and message.get("model") != "<synthetic>":
        return _Node(
            "assistant",
            _blocks(message, "content"),
            time,
            message_id=text_at(message, "id"),
            model=text_at(message, "model"),
            prompt_tokens=last_pass(message.get("usage")).prompt,
        )
    if kind == "user":
        blocks = _blocks(message, "content")
        is_digest = row.get("rowSource") == "hook" and text_at(message, "content").startswith(MARK)
        if row.get("isCompactSummary") or is_digest:
            return _Node("summary", blocks, time)
        is_prompt = not row.get("isMeta") and all(block["type"] != "tool_result" for block in blocks)
        return _Node("user", blocks, time, is_prompt=is_prompt)
    if kind == "attachment":
        blocks = [block for piece in tables_at(row, "rendered") for block in _blocks(piece, "content")]
        attachment = table_at(row, "attachment")
        if not blocks and attachment.get("type") == "queued_command":
            return _Node("user", _blocks(attachment, "prompt"), time)
        return _Node("system" if row.get("renderedRole") == "system" else "user", blocks, time)
    return _Node("boundary" if row.get("subtype") == "compact_boundary" else "", [], time)


def _typed(row: Json, node: _Node) -> dict[str, str]:
    """A prompt that comes during a turn is inside a notice. No user types a meta row or a subagent's task."""
    sent, attachment = [text_at(block, "text") for block in node.blocks], table_at(row, "attachment")
    if attachment.get("type") == "queued_command" and attachment.get("commandMode") == "prompt":
        words = "\n".join(text_at(block, "text") for block in _blocks(attachment, "prompt")).strip()
        is_human = (text_at(attachment.get("origin"), "kind") or "human") == "human"
        if tables_at(row, "rendered") and is_human and not attachment.get("isMeta"):
            return dict.fromkeys(sent[:1], words)
    return (
        dict.fromkeys(sent, "")
        if row.get("isMeta") or (row.get("isSidechain") and not row.get("parentUuid"))
        else {}
    )


class ClaudeRecorder:
    """Rows form a tree, which branches at each rewind. The history is the branch that ends last."""

    def __init__(self, transcript: Transcript) -> None:
        self._is_subagent = transcript.is_subagent
        self._recording = Recording(transcript.id, "", {}, client=transcript.client)
        self._nodes: list[_Node] = []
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
        if not self._nodes and row.get("isSidechain"):
            self._is_subagent = True
        if row.get("isSidechain") and not self._is_subagent:
            return
        if row.get("type") == "api-request-shape" and tables_at(row.get("shape"), "tools"):
            self._shape = row["shape"]
        uuid, node = text_at(row, "uuid"), _node(row)
        if uuid in self._positions or not (uuid or node.role):
            return
        if text_at(row, "copyOf") in self._positions:
            node = _Node("", [], None)  # what a compaction keeps is logged again
        self._recording.project = self._recording.project or text_at(row, "cwd")
        self._recording.typed.update(_typed(row, node))
        parent = text_at(row, "parentUuid") or text_at(row, "logicalParentUuid")
        # Where a link is missing, as after a damaged row, the order in the file stands in for it.
        node.parent = self._positions.get(parent, len(self._nodes) - 1)
        if uuid:
            self._positions[uuid] = len(self._nodes)
        self._nodes.append(node)

    def _live_nodes(self) -> list[_Node]:
        """A prompt off the last branch was rewound, as was what follows it; other forks are parallel work."""
        nodes = self._nodes
        on_branch = set()
        position = max((index for index, node in enumerate(nodes) if node.role), default=-1)
        while position >= 0:
            on_branch.add(position)
            position = nodes[position].parent
        abandoned: set[int] = set()
        for index, node in enumerate(nodes):
            if node.parent in abandoned or (node.is_prompt and index not in on_branch):
                abandoned.add(index)
        if left_out := sum(bool(nodes[index].blocks) for index in abandoned):
            self._recording.warnings.append(f"left out {left_out:,} of the rows, which a rewind undid")
        return [node for index, node in enumerate(nodes) if index not in abandoned]

    def finish(self) -> Recording:
        recording = self._recording
        messages: list[Json] = []
        waiting: list[_Node] = []
        answer_id = ""

        def append(role: str, blocks: list[Json], time: float | None, prompt_tokens: int = 0) -> None:
            messages.append({"role": role, "content": blocks})
            recording.times.append(time)
            recording.prompt_tokens.append(prompt_tokens or None)

        def send_waiting() -> None:
            for role in ("user", "system"):
                if nodes := [node for node in waiting if node.role == role]:
                    blocks = [block for node in nodes for block in node.blocks]
                    blocks.sort(key=lambda block: block["type"] != "tool_result")
                    append(role, blocks, nodes[-1].time)
            waiting.clear()

        for node in self._live_nodes():
            if node.role == "boundary" and (messages or waiting):
                send_waiting()
                answer_id = ""
                recording.compactions.append(len(messages))
                recording.summaries.append("")
            elif node.role == "summary" and recording.summaries:
                recording.summaries[-1] = "\n".join(text_at(block, "text") for block in node.blocks)
                if recording.summaries[-1].startswith(MARK):
                    recording.digests[recording.compactions[-1]] = recording.summaries[-1]
            elif node.role == "assistant" and node.blocks:
                # Each block of an answer has its own row, and the first results may be logged between them.
                if not answer_id or node.message_id != answer_id:
                    send_waiting()
                    append("assistant", [], node.time, node.prompt_tokens)
                messages[-1]["content"].extend(node.blocks)
                answer_id, recording.model = node.message_id, node.model or recording.model
            elif node.blocks:
                # A fork starts with the summary, which is then all there is of what came before.
                node.role = "user" if node.role == "summary" else node.role
                waiting.append(node)
        send_waiting()
        fixed = {key: self._shape[key] for key in ("system", "tools") if tables_at(self._shape, key)}
        recording.request = {"model": recording.model, **fixed, "messages": messages}
        return recording
