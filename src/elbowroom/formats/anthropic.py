"""Anthropic's Messages API."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import dropwhile
from typing import Any, ClassVar

from elbowroom._base.fields import text_at
from elbowroom._base.references import MARK, to_bytes
from elbowroom.conversation import Call, Json, Role, Text, Thinking
from elbowroom.formats.codec import Located, Path, expect, make_call, program_of, role_of
from elbowroom.formats.media import File
from elbowroom.formats.replies import (
    MessageKey,
    Reply,
    StreamMerger,
    ToolAnswer,
    ToolCall,
    WireFormat,
    total_usage,
    without,
)
from elbowroom.formats.shapes import Counted, kinds_counted_as
from elbowroom.formats.wire import Event, MalformedReply, frame, parse_object

THINKING_TYPES = kinds_counted_as(Counted.THINKING)

_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
}
_LEFT_OUT = "incomplete_content"
_SIGNATURE_FIELDS = {"thinking": "signature", "redacted_thinking": "data"}
_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "input_json_delta": "partial_json",
}
# These carry a field's whole value, and not the next piece of it.
_WHOLE_DELTAS = ("signature_delta", "compaction_delta")


def _blocks(message: Json) -> list[Json]:
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _signature(block: Json) -> str | None:
    field = _SIGNATURE_FIELDS.get(block.get("type", ""))
    return None if field is None else block.get(field) or ""


def _call_id(block: Json) -> str | None:
    if block.get("type") != "tool_use":
        return None
    return block.get("id") or ""


def _is_hidden(block: Json, hidden: Collection[str]) -> bool:
    return block.get("type") in ("tool_use", "incomplete_tool_use") and block.get("name") in hidden


def _after_fallback(blocks: list[Json]) -> list[Json]:
    """The thinking and the open calls of a model that gave up are neither answered nor sent back."""
    last = max((at for at, block in enumerate(blocks) if block["type"] == "fallback"), default=0)
    answered = {block.get("tool_use_id") for block in blocks[:last]}
    kept = (
        block
        for block in blocks[:last]
        if block["type"] not in THINKING_TYPES
        and (not block["type"].endswith("tool_use") or block["id"] in answered)
    )
    return [*kept, *blocks[last:]]


def _container(replies: Sequence[Reply]) -> Json | None:
    return next(filter(None, (reply.body.get("container") for reply in reversed(replies))), None)


class AnthropicCodec(WireFormat):
    format = "anthropic"
    path = "/v1/messages"
    escapes_arguments = False
    no_calls: ClassVar = {"type": "none"}

    def locate(self, raw: Json) -> tuple[Role, list[Located]]:
        role = role_of(raw)
        return role, list(self.locate_content(raw.get("content"), ("content",), role))

    def locate_block(self, block: Json, path: Path, role: Role) -> Iterator[Located]:
        kind = block.get("type")
        if kind == "tool_use" and role == "assistant":
            arguments, by_program = block.get("input", {}), bool(program_of(block))
            yield make_call(block.get("id"), block.get("name"), arguments, by_program=by_program), path
        elif kind == "tool_result" and role == "user":
            yield from self.locate_result(
                block.get("tool_use_id"),
                block.get("content"),
                (*path, "content"),
                failed=block.get("is_error") is True or block.get("status") == "failed",
                running=block.get("status") == "running",
            )
        elif kind in THINKING_TYPES:
            text = expect(block.get("thinking", ""), str, "thinking")
            yield Thinking(text, 0 if text else len(str(block.get("signature") or block.get("data")))), path
        else:
            yield from super().locate_block(block, path, role)

    def is_held_by_provider(self, request: Mapping[str, Any]) -> bool:
        return text_at(request.get("thread"), "type") == "continue"

    def repeats_earlier(self, request: Mapping[str, Any]) -> bool:
        return bool(request.get("fallback_credit_token") or text_at(request.get("resumption"), "token"))

    def fittable_history(self, request: Json) -> list[Json] | None:
        # The later turns of a thread go straight through, where nobody would answer a recall.
        return None if request.get("thread") else super().fittable_history(request)

    def next_round(self, request: Json, reply: Reply) -> Json:
        request = without(request, "fallback_credit_token")  # such tokens are for one request
        if text_at(request.get("resumption"), "token"):
            request["resumption"] = without(request["resumption"], "token")
        if container := text_at(reply.body.get("container"), "id"):
            own = request.get("container")
            request["container"] = own | {"id": container} if isinstance(own, dict) else container
        return request

    def system_text(self, request: Mapping[str, Any]) -> str:
        located = self.locate_content(request.get("system"), (), "system")
        return "\n".join(part.text for part, _ in located if isinstance(part, Text))

    def without_thinking(self, raw: Json) -> Json | None:
        content = raw.get("content")
        if not isinstance(content, list):
            return raw
        kept = [block for block in content if block["type"] not in THINKING_TYPES]
        if len(kept) == len(content):
            return raw
        return {
            **raw,
            "content": kept or [{"type": "text", "text": f"{MARK}: this turn held only thinking]"}],
        }

    def result_for(self, call: Call, caller: Json, text: str) -> Json:
        return {"type": "tool_result", "tool_use_id": call.id, "content": text, "is_error": True}

    def split_results(self, raw: Json) -> tuple[list[Json], Json | None]:
        results = [block for block in raw["content"] if block["type"] == "tool_result"]
        others = [block for block in raw["content"] if block["type"] != "tool_result"]
        return results, {**raw, "content": others} if others else None

    def join_results(self, results: list[Json], rest: Json | None) -> list[Json]:
        rest = rest or {"role": "user"}
        content = rest.get("content") or []
        others = [{"type": "text", "text": content}] if isinstance(content, str) else content
        return [{**rest, "content": [*results, *others]}]

    def key_headers(self, key: str) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})

    def question(self, system: str, prompt: str) -> Json:
        return {"system": system, "messages": [{"role": "user", "content": prompt}]}

    def tool_definition(self, name: str, description: str, schema: Json) -> Json:
        return {"name": name, "description": description, "input_schema": schema}

    def tools(self, request: Json) -> Iterator[tuple[str, bool]]:
        for tool in request.get("tools") or ():
            yield tool.get("name") or "", bool(tool.get("defer_loading"))

    def message_key(self, message: Json) -> MessageKey:
        role = message.get("role")
        if role == "system":
            return MessageKey("system")
        text, ids, signatures = "", [], []
        for block in _blocks(message):
            kind = block.get("type")
            if kind == "text":
                text += block.get("text") or ""
            elif kind == "tool_use":
                ids.append(block.get("id") or "")
            elif kind == "tool_result":
                ids.append(block.get("tool_use_id") or "")
            elif (signature := _signature(block)) is not None:
                signatures.append(signature)
        return MessageKey(
            "assistant" if role == "assistant" else "other", text, tuple(ids), tuple(signatures)
        )

    def file_block(self, file: File) -> Json:
        source = {"type": "base64", "media_type": file.media_type, "data": file.data}
        return {"type": "image" if file.is_image else "document", "source": source}

    def results(self, answers: Sequence[ToolAnswer]) -> list[Json]:
        blocks = [
            {"type": "tool_result", "tool_use_id": call, "content": self.content(text, files)}
            for call, text, files in answers
        ]
        return [{"role": "user", "content": blocks}] if blocks else []

    def join(self, before: list[Json], after: list[Json]) -> list[Json]:
        # All the results of one turn have to be in one message.
        if before and after and before[-1]["role"] == after[0].get("role") != "system":
            joined = after[0] | {"content": [*_blocks(before[-1]), *_blocks(after[0])]}
            return [*before[:-1], joined, *after[1:]]
        return [*before, *after]

    def remove(
        self, messages: list[Json], *, signatures: Collection[str] = (), calls: Collection[str] = ()
    ) -> list[Json]:
        kept = []
        for message in messages:
            blocks = _blocks(message)
            rest = [
                block
                for block in blocks
                if _signature(block) not in signatures and _call_id(block) not in calls
            ]
            if len(rest) == len(blocks):
                kept.append(message)
            elif rest:
                kept.append(message | {"content": rest})
        return kept

    def from_signature(self, messages: list[Json], signature: str) -> list[Json]:
        first, *rest = super().from_signature(messages, signature)
        return [
            first
            | {"content": list(dropwhile(lambda block: _signature(block) != signature, _blocks(first)))},
            *rest,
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
        if marks and adopted and _signature((last := adopted[-1]["content"])[-1]) is None:
            last[-1] = last[-1] | {"cache_control": marks[-1]}
        return adopted

    def error(self, status: int, message: str) -> Json:
        kind = _ERROR_TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
        return {"type": "error", "error": {"type": kind, "message": message}}

    def merger(self, hidden: Collection[str]) -> StreamMerger:
        return _MessageMerger(self, hidden)

    def _read_reply(self, body: Json) -> Reply:
        if not isinstance(body.get("content"), list):
            raise MalformedReply("a reply with no `content` list")
        # The API sends empty text blocks that it would not take back.
        blocks = [block for block in body["content"] if block["type"] != "text" or block["text"].strip()]
        blocks = _after_fallback(blocks)
        calls = [block for block in blocks if block["type"] == "tool_use"]
        return Reply(
            body,
            [{"role": "assistant", "content": blocks}] if blocks else [],
            [ToolCall(str(call["id"]), str(call["name"]), call.get("input")) for call in calls],
            complete=body.get("stop_reason") in ("tool_use", "end_turn"),
            hit_limit=body.get("stop_reason") == "max_tokens",
            single_pass=not any(block["type"].endswith(("_tool_result", "compaction")) for block in blocks),
        )

    def _merge(self, replies: Sequence[Reply], hidden: Collection[str]) -> Json:
        last = replies[-1].body
        blocks = [block for reply in replies for block in reply.body["content"]]
        shown = {"content": blocks} | ({_LEFT_OUT: last[_LEFT_OUT]} if last.get(_LEFT_OUT) else {})
        shown = {key: [one for one in each if not _is_hidden(one, hidden)] for key, each in shown.items()}
        if len(replies) == 1 and all(len(each) == len(last[key]) for key, each in shown.items()):
            return last
        merged = last | shown | {"id": replies[0].body.get("id")}
        if container := _container(replies):
            merged["container"] = container
        return merged | {"usage": total_usage(replies, "output_tokens") or {}}


class _MessageMerger(StreamMerger):
    _shown = 0  # blocks that the client has been sent, in all rounds

    def _reset(self) -> None:
        self._message: Json | None = None
        self._last_delta: Json = {}
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[int, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        self._positions: dict[int, int | None] = {}

    def _feed(self, event: Event, payload: Json | None) -> bytes:
        if payload is None:
            raise MalformedReply("a stream event that is not a JSON object")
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
            raise MalformedReply("a stream that does not begin with `message_start`")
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
            elif delta["type"] in _WHOLE_DELTAS:
                self._blocks[index] |= without(delta, "type")
            elif delta["type"] == "citations_delta":
                block = self._blocks[index]
                block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        elif payload.get("incomplete"):
            # The block is left out of the reply, and the next one takes its index.
            del self._blocks[index]
            self._pieces.pop(index, None)
            self._shown -= self._positions[index] is not None
        elif self.signature is None and _signature(self._blocks[index]) is not None:
            self.signature = _signature(self._block(index))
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
        # Some servers close the stream without `message_stop`.
        has_stopped = self.ended or self._last_delta.get("delta", {}).get("stop_reason")
        if self._message is None or not has_stopped:
            return None
        return self._message | {"content": [self._block(index) for index in self._blocks]}

    def _finish(self, replies: Sequence[Reply]) -> bytes:
        if len(replies) == 1:
            return self._closing
        delta: Json = {"type": "message_delta", "delta": {}} | self._last_delta
        if container := _container(replies):
            delta["delta"] = delta["delta"] | {"container": container}
        usage = total_usage(replies, "output_tokens")
        return frame(delta | {"usage": usage}) + frame({"type": "message_stop"})

    def failure(self, error: Json) -> bytes:
        return frame(error | {"type": "error"})
