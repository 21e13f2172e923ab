"""Anthropic's Messages API."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import dropwhile
from typing import Any, ClassVar

from elbowroom._base.fields import count_at
from elbowroom._base.references import to_bytes
from elbowroom.conversation import Json
from elbowroom.proxy.bodies import parse_object
from elbowroom.proxy.dialects.base import (
    Dialect,
    Glance,
    Reply,
    Splice,
    ToolCall,
    Usage,
    total_usage,
    untouched,
    without,
)
from elbowroom.proxy.failures import malformed
from elbowroom.proxy.sse import Event, frame

_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
}
_SEAL_FIELDS = {"thinking": "signature", "redacted_thinking": "data"}
_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
    "compaction_delta": "content",
}


def _blocks(message: Json) -> list[Json]:
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _seal(block: Json) -> str | None:
    field = _SEAL_FIELDS.get(block.get("type", ""))
    return None if field is None else block.get(field) or ""


def _call_id(block: Json) -> str | None:
    return block.get("id") or "" if block.get("type") == "tool_use" else None


def _is_hidden(block: Json, hidden: Collection[str]) -> bool:
    return block.get("type") == "tool_use" and block.get("name") in hidden


def _usage(usage: Any) -> Usage | None:
    if not isinstance(usage, dict):
        return None
    written = count_at(usage, "cache_creation_input_tokens")
    for_an_hour = min(written, count_at(usage.get("cache_creation"), "ephemeral_1h_input_tokens"))
    return Usage(
        count_at(usage, "input_tokens"),
        count_at(usage, "output_tokens"),
        count_at(usage, "cache_read_input_tokens"),
        written,
        for_an_hour,
    )


class Anthropic(Dialect):
    name = "anthropic"
    key = "messages"
    no_calls: ClassVar = {"type": "none"}

    def tools(self, request: Json) -> Iterator[tuple[str, bool]]:
        for tool in request.get("tools") or ():
            yield tool.get("name") or "", bool(tool.get("defer_loading"))

    def glance(self, message: Json) -> Glance:
        role = message.get("role")
        if role == "system":
            return Glance("system")
        text, ids, seals = "", [], []
        for block in _blocks(message):
            kind = block.get("type")
            if kind == "text":
                text += block.get("text") or ""
            elif kind == "tool_use":
                ids.append(block.get("id") or "")
            elif kind == "tool_result":
                ids.append(block.get("tool_use_id") or "")
            elif (seal := _seal(block)) is not None:
                seals.append(seal)
        return Glance("assistant" if role == "assistant" else "other", text, tuple(ids), tuple(seals))

    def results(self, answers: Sequence[tuple[str, str]]) -> list[Json]:
        blocks = [{"type": "tool_result", "tool_use_id": call, "content": text} for call, text in answers]
        return [{"role": "user", "content": blocks}] if blocks else []

    def join(self, replayed: list[Json], following: list[Json]) -> list[Json]:
        # All the results of one turn have to be in one message.
        if replayed and following and replayed[-1]["role"] == following[0].get("role") == "user":
            joined = following[0] | {"content": [*_blocks(replayed[-1]), *_blocks(following[0])]}
            return [*replayed[:-1], joined, *following[1:]]
        return [*replayed, *following]

    def remove(
        self, messages: list[Json], *, seals: Collection[str] = (), calls: Collection[str] = ()
    ) -> list[Json]:
        kept = []
        for message in messages:
            blocks = _blocks(message)
            rest = [block for block in blocks if _seal(block) not in seals and _call_id(block) not in calls]
            if len(rest) == len(blocks):
                kept.append(message)
            elif rest:
                kept.append(message | {"content": rest})
        return kept

    def from_seal(self, messages: list[Json], seal: str) -> list[Json]:
        first, *rest = super().from_seal(messages, seal)
        return [
            first | {"content": list(dropwhile(lambda block: _seal(block) != seal, _blocks(first)))},
            *rest,
        ]

    def without_marks(self, messages: list[Json]) -> list[Json]:
        return [
            message | {"content": [without(block, "cache_control") for block in message["content"]]}
            if isinstance(message.get("content"), list)
            else message
            for message in messages
        ]

    def adopt(self, recorded: list[Json], echoed: list[Json]) -> list[Json]:
        theirs = [block for message in echoed for block in _blocks(message)]
        calls = {block["id"]: block for block in theirs if _call_id(block)}
        adopted = [
            message | {"content": [calls.get(_call_id(block), block) for block in _blocks(message)]}
            for message in recorded
        ]
        marks = [
            block["cache_control"] for block in theirs if "cache_control" in block and not _call_id(block)
        ]
        if marks and adopted and _seal((last := adopted[-1]["content"])[-1]) is None:
            last[-1] = last[-1] | {"cache_control": marks[-1]}
        return adopted

    def error(self, status: int, message: str) -> Json:
        kind = _ERROR_TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
        return {"type": "error", "error": {"type": kind, "message": message}}

    def splice(self, hidden: Collection[str]) -> Splice:
        return _MessageSplice(self, hidden)

    def _read_reply(self, body: Json) -> Reply:
        if not isinstance(body.get("content"), list):
            raise malformed("a reply with no `content` list")
        # The API sends empty text blocks that it would not take back.
        blocks = [block for block in body["content"] if block["type"] != "text" or block["text"].strip()]
        calls = [block for block in blocks if block["type"] == "tool_use"]
        return Reply(
            body,
            [{"role": "assistant", "content": blocks}] if blocks else [],
            [ToolCall(str(call["id"]), str(call["name"]), call.get("input")) for call in calls],
            complete=body.get("stop_reason") in ("tool_use", "end_turn"),
            usage=_usage(body.get("usage")),
            single_pass=not any(block["type"].endswith(("_tool_result", "compaction")) for block in blocks),
        )

    def _merge(self, replies: Sequence[Reply], hidden: Collection[str]) -> Json:
        if untouched(replies, hidden):
            return replies[0].body
        content = [
            block for reply in replies for block in reply.body["content"] if not _is_hidden(block, hidden)
        ]
        merged = replies[-1].body | {"id": replies[0].body.get("id"), "content": content}
        return merged | {"usage": total_usage(replies, "output_tokens") or {}}


class _MessageSplice(Splice):
    _shown = 0  # blocks that the client has been sent, in all rounds

    def _reset(self) -> None:
        self._message: Json | None = None
        self._last_delta: Json = {}
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[int, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        self._positions: dict[int, int | None] = {}

    def _feed(self, event: Event, payload: Json | None) -> bytes:
        if payload is None:
            raise malformed("a stream event that is not a JSON object")
        kind = payload.get("type")
        if kind == "error":
            return self._fail(event)
        if kind == "message_start":
            self._message = dict(payload["message"])
            was_open, self._opened = self._opened, True
            return b"" if was_open else event.raw
        if kind in ("content_block_start", "content_block_delta", "content_block_stop"):
            return self._block_event(event, payload)
        if kind == "message_delta":
            self._last_delta = payload
            message = self._started()
            reported = {
                key: value for key, value in (payload.get("usage") or {}).items() if value is not None
            }
            message.update(payload["delta"], usage=(message.get("usage") or {}) | reported)
        elif kind == "message_stop":
            self._started()
            self.ended = True
        else:
            return event.raw
        self._closing += event.raw
        return b""

    def _started(self) -> Json:
        if self._message is None:
            raise malformed("a stream that does not begin with `message_start`")
        return self._message

    def _block_event(self, event: Event, payload: Json) -> bytes:
        self._started()
        index = payload["index"]
        if payload["type"] == "content_block_start":
            block = self._blocks[index] = dict(payload["content_block"])
            self.said_something = True
            if _is_hidden(block, self._hidden):
                self._positions[index] = None
            else:
                self._positions[index] = self._shown
                self._shown += 1
        elif payload["type"] == "content_block_delta":
            delta = payload["delta"]
            if field := _DELTA_FIELDS.get(delta["type"]):
                self._pieces[index][field].append(delta.get(field) or "")
            elif delta["type"] == "citations_delta":
                block = self._blocks[index]
                block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        elif self.seal is None and _seal(self._blocks[index]) is not None:
            self.seal = _seal(self._block(index))
        position = self._positions[index]
        if position is None:
            return b""
        return event.raw if position == index else frame(payload | {"index": position})

    def _block(self, index: int) -> Json:
        block = dict(self._blocks[index])
        for field, pieces in self._pieces[index].items():
            if field == "partial_json":
                block["input"] = parse_object(to_bytes("".join(pieces))) or block.get("input") or {}
            else:
                block[field] = (block.get(field) or "") + "".join(pieces)
        return block

    def _body(self) -> Json | None:
        if not self.ended or self._message is None:
            return None
        return self._message | {"content": [self._block(index) for index in self._blocks]}

    def _finish(self, replies: Sequence[Reply]) -> bytes:
        if len(replies) == 1:
            return self._closing
        delta = {"type": "message_delta", "delta": {}} | self._last_delta
        usage = total_usage(replies, "output_tokens")
        return frame(delta | {"usage": usage}) + frame({"type": "message_stop"})

    def failure(self, error: Json) -> bytes:
        return frame(error | {"type": "error"})
