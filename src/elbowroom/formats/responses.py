"""OpenAI's Responses API, as its SDK and Codex speak it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from elbowroom.conversation import Call, Json, Part, Result, Role, Thinking
from elbowroom.conversation.messages import arguments_text, compact_json, copy_json
from elbowroom.formats import media
from elbowroom.formats.codec import Located, expect, make_call, program_of, role_of
from elbowroom.formats.media import File
from elbowroom.formats.replies import (
    MessageKey,
    Reply,
    StreamMerger,
    ToolAnswer,
    ToolCall,
    WireFormat,
    text_of,
    total_usage,
    untouched,
    without,
)
from elbowroom.formats.shapes import ITEMS, UNKNOWN, Counted, Paired, Shape
from elbowroom.formats.wire import Event, MalformedReply, frame

_OPENING = ("response.created", "response.queued", "response.in_progress")
_CLOSING = ("response.completed", "response.incomplete")
_FAILING = ("response.failed", "error")
_HELD_BY_PROVIDER = ("previous_response_id", "conversation", "background")
_PLAIN_NAMESPACE = "functions"
_SEALED_TASK = re.compile(r'"text":"Message Type: NEW_TASK.*"encrypted_content":')


def _kind(item: Json) -> str:
    return str(item.get("type") or ("message" if "role" in item else "item_reference"))


def _shape(item: Json) -> Shape:
    return ITEMS.get(_kind(item), UNKNOWN)


def _role_of_item(kind: str, raw: Json) -> Role:
    # No digest could quote a sealed task from another agent, so it stays as a system message does.
    if kind == "agent_message" and _SEALED_TASK.search(compact_json(raw)):
        return "system"
    if raw.get("execution") == "server":
        return "assistant"
    if kind in ITEMS:
        return ITEMS[kind].role
    # An unknown item is placed by its name.
    if raw.get("role") in ("system", "developer") or "compaction" in kind or "tools" in kind:
        return "system"
    return "tool" if kind.endswith(("_output", "_response")) else "assistant"


def _without_id(item: Json) -> Json:
    """The provider refuses an item that has its id but not the reasoning that came with it."""
    shape = _shape(item)
    is_models = shape.paired in (Paired.CALL, Paired.OPENS) or item.get("role") == "assistant"
    return without(item, "id") if "id" in item and is_models and not shape.needs_id else item


def _signature(item: Json) -> str | None:
    if _kind(item) != "reasoning":
        return None
    return item.get("encrypted_content") or item.get("id") or ""


def _awaits_client(item: Json, items: Sequence[Json]) -> bool:
    """Whether the client has to answer this item of a reply."""
    if any(
        other is not item
        and _kind(other) == f"{_kind(item)}_output"
        and other.get("call_id") == item.get("call_id")
        for other in items
    ):
        return False  # the provider ran it
    if _kind(item) == "mcp_approval_request":
        return True
    return _kind(item).endswith("_call") and bool(item.get("call_id")) and item.get("execution") != "server"


def _is_hidden(item: Json, hidden: Collection[str]) -> bool:
    return _kind(item) == "function_call" and item.get("name") in hidden


def _named(tools: Any, prefix: str = "") -> Iterator[tuple[str, bool]]:
    for tool in tools or ():
        name = tool.get("name") or ""
        if tool.get("type") == "namespace":
            yield from _named(tool.get("tools"), "" if name == _PLAIN_NAMESPACE else f"{name}.")
        else:
            yield prefix + name, bool(tool.get("defer_loading"))


def _without_tools(response: Json, hidden: Collection[str]) -> Json:
    """A response echoes the request's tools."""
    tools = response.get("tools") or []
    rest = [tool for tool in tools if tool.get("name") not in hidden]
    return response if len(rest) == len(tools) else response | {"tools": rest}


class ResponsesCodec(WireFormat):
    format = "responses"
    path = "/responses"
    key = "input"
    text_type = "input_text"
    splits_replies = True

    def history(self, request: Mapping[str, Any]) -> list[Json]:
        items = request.get("input")
        return [{"role": "user", "content": items}] if isinstance(items, str) else super().history(request)

    def is_held_by_provider(self, request: Mapping[str, Any]) -> bool:
        return bool(request.get("previous_response_id") or request.get("conversation"))

    def system_text(self, request: Mapping[str, Any]) -> str:
        instructions = request.get("instructions") or ""
        return instructions if isinstance(instructions, str) else compact_json(copy_json(instructions))

    def locate(self, raw: Json) -> tuple[Role, list[Located]]:
        is_reference = raw.get("type") is None and "role" not in raw and raw.keys() <= {"id", "type"}
        kind = "item_reference" if is_reference and "id" in raw else raw.get("type", "message")
        shape = ITEMS.get(expect(kind, str, "an item's type"), UNKNOWN)
        match shape.counted:
            case Counted.TEXT:
                role = role_of(raw)
                return role, list(self.locate_content(raw.get("content"), ("content",), role))
            case Counted.CALL:
                call = make_call(
                    raw.get("call_id"),
                    raw.get("name", kind),
                    raw.get(shape.arguments) or raw.get("actions") or raw.get(shape.arguments, ""),
                    is_async=raw.get("async") is True,
                    may_report=kind == "custom_tool_call",  # as a script of Codex's does by `notify`
                    by_program=bool(program_of(raw)),
                )
                return "assistant", [(call, ())]
            case Counted.RESULT:
                return "tool", self._output(kind, raw)
            case Counted.THINKING:
                sealed = len(str(raw.get("encrypted_content") or ""))
                text = "" if sealed else arguments_text(raw.get("content") or raw.get("summary") or "")
                return "assistant", [(Thinking(text, sealed), ())]
        return _role_of_item(kind, raw), [(part, ()) for part in media.opaque(kind, raw)]

    def _output(self, kind: str, raw: Json) -> list[Located]:
        # A function's output may stand alone, and a local shell's names its call by `id`.
        named = raw.get("call_id") or ("" if kind == "function_call_output" else raw.get("id"))
        call_id, output = expect(named, str, "an output's call_id"), raw.get("output")
        if kind == "computer_call_output":
            return [(Result(call_id, ""), ()), (media.image(raw), ())]
        if kind == "shell_call_output" or isinstance(output, dict):
            # Structured output has no place for other text, so it is counted but never rewritten.
            return [(Result(call_id, ""), ()), *((part, ()) for part in media.opaque(kind, output))]
        return list(self.locate_result(call_id, output, ("output",), failed=raw.get("status") == "failed"))

    def attachments(self, raw: Json) -> list[tuple[Part, Json]]:
        # A screenshot or a generated image is not spelled as a block that a message could hold.
        return super().attachments(raw) or [
            (media.weigh(file), self.file_block(file)) for file in media.files_in(raw)
        ]

    def pieces(self, raw: Json) -> list[tuple[Shape, Json]]:
        return super().pieces(raw) if _kind(raw) == "message" else [(_shape(raw), raw)]

    def messages_of(self, pieces: Sequence[tuple[Role, Json]]) -> list[Json]:
        return [item if _kind(item) == "reasoning" else _without_id(item) for _, item in pieces]

    def tied_to_thinking(self, raws: Sequence[Json]) -> set[int]:
        tied: set[int] = set()
        start = None  # of the reasoning that led to the items since
        for position, item in enumerate(raws):
            if _kind(item) == "reasoning":
                start = position
            elif self.message_key(item).role != "assistant":
                start = None
            elif start is not None and (start in tied or ("id" in item and _shape(item).needs_id)):
                tied.update(range(start, position + 1))
        return tied

    def user_message(self, text: str, attachments: Sequence[Json] = ()) -> Json:
        return {"type": "message", **super().user_message(text, attachments)}

    def without_thinking(self, raw: Json) -> Json | None:
        if raw.get("type") == "reasoning":
            return None
        return _without_id(raw)

    def result_for(self, call: Call, caller: Json, text: str) -> Json | None:
        kind = caller["type"]
        result: Json = {"type": f"{kind}_output", "call_id": call.id, "output": text}
        if kind == "shell_call":
            result["output"] = [{"stdout": "", "stderr": text, "outcome": {"type": "exit", "exit_code": 1}}]
        elif kind == "apply_patch_call":
            result["status"] = "failed"
        return None if kind == "computer_call" else result

    def fittable_history(self, request: Json) -> list[Json] | None:
        if any(request.get(field) for field in _HELD_BY_PROVIDER):
            return None
        if isinstance(request.get("input"), str):
            return [{"role": "user", "content": request["input"]}]
        items = super().fittable_history(request)
        return None if items is None or any(_kind(item) == "item_reference" for item in items) else items

    def is_kept_upstream(self, request: Json) -> bool:
        return request.get("store") is not False

    def tool_definition(self, name: str, description: str, schema: Json) -> Json:
        # This API is strict unless told otherwise, and would then require every argument.
        return {
            "type": "function",
            "name": name,
            "description": description,
            "parameters": schema,
            "strict": False,
        }

    def tools(self, request: Json) -> Iterator[tuple[str, bool]]:
        yield from _named(request.get("tools"))
        if isinstance(request["input"], list) and _kind(first := request["input"][0]) == "additional_tools":
            yield from _named(first.get("tools"))

    def offer(self, request: Json, definitions: list[Json]) -> Json:
        first, *rest = request["input"]
        if request.get("tools") or _kind(first) != "additional_tools":
            return super().offer(request, definitions)
        # Codex declares its tools in the first item, and the recall tools go where its plain functions are.
        tools = list(first.get("tools") or ())
        for position, tool in enumerate(tools):
            if tool.get("type") == "namespace" and tool.get("name") == _PLAIN_NAMESPACE:
                tools[position] = tool | {"tools": [*tool.get("tools", ()), *definitions]}
                break
        else:
            tools += definitions
        return request | {"input": [first | {"tools": tools}, *rest]}

    def message_key(self, message: Json) -> MessageKey:
        kind, role = _kind(message), message.get("role")
        if role in ("system", "developer"):
            return MessageKey("system")
        if kind == "message":
            return MessageKey(
                "assistant" if role == "assistant" else "other", text_of(message.get("content"))
            )
        if (signature := _signature(message)) is not None:
            return MessageKey("assistant", signatures=(signature,))
        from_model = kind.endswith(("_call", "_request")) or message.get("execution") == "server"
        from_model |= _shape(message).role == "assistant" and kind in ITEMS and kind != "agent_message"
        ids = (message["call_id"],) if message.get("call_id") else ()
        return MessageKey("assistant" if from_model else "other", ids=ids)

    def file_block(self, file: File) -> Json:
        if file.is_image:
            return {"type": "input_image", "image_url": file.url}
        return {"type": "input_file", "filename": "recalled.pdf", "file_data": file.url}

    def results(self, answers: Sequence[ToolAnswer]) -> list[Json]:
        return [
            {"type": "function_call_output", "call_id": call, "output": self.content(text, files)}
            for call, text, files in answers
        ]

    def remove(
        self, messages: list[Json], *, signatures: Collection[str] = (), calls: Collection[str] = ()
    ) -> list[Json]:
        kept: list[Json] = []
        orphaned = False
        for item in messages:
            if (signature := _signature(item)) is not None:
                orphaned = signature in signatures
                if orphaned:
                    continue
            elif item.get("call_id") and item["call_id"] in calls:
                # Reasoning is refused without the item that followed it.
                while kept and _kind(kept[-1]) == "reasoning":
                    kept.pop()
                continue
            # An item that keeps its id is refused without the reasoning that led to it.
            kept.append(_without_id(item) if orphaned else item)
        return kept

    def finished(self, turn: list[Json]) -> list[Json]:
        # Codex keeps each item as it arrives, so a broken stream leaves reasoning that leads to nothing.
        end = len(turn)
        while end and _kind(turn[end - 1]) == "reasoning":
            end -= 1
        return turn[:end]

    def adopt(self, recorded: list[Json], echoed: list[Json]) -> list[Json]:
        theirs = {(_kind(item), item["call_id"]): item for item in echoed if item.get("call_id")}
        return [theirs.get((_kind(item), item.get("call_id") or ""), item) for item in recorded]

    def merger(self, hidden: Collection[str]) -> StreamMerger:
        return _ResponseMerger(self, hidden)

    def _read_reply(self, body: Json) -> Reply:
        if not isinstance(body.get("output"), list):
            raise MalformedReply("a reply with no `output` list")
        items = body["output"]
        return Reply(
            body,
            items,
            [
                ToolCall(
                    str(item.get("call_id") or ""),
                    str(item["name"]) if _kind(item) == "function_call" else _kind(item),
                    item.get("arguments"),
                )
                for item in items
                if _awaits_client(item, items)
            ],
            complete=body.get("status") in ("completed", None),
            single_pass=not any(
                _kind(item).endswith("_call") and not _awaits_client(item, items) for item in items
            ),
        )

    def _merge(self, replies: Sequence[Reply], hidden: Collection[str]) -> Json:
        # The last round's id is kept, since only that response holds the whole exchange at the provider.
        last = _without_tools(replies[-1].body, hidden)
        if untouched(replies, hidden):
            return last
        output = [item for reply in replies for item in reply.messages if not _is_hidden(item, hidden)]
        usage = total_usage(replies, "output_tokens")
        return without(last, "output_text") | {"output": output} | ({"usage": usage} if usage else {})


class _ResponseMerger(StreamMerger):
    _shown = 0  # items that the client has been sent, in all rounds
    _sequence = 0
    _changed = False
    _opening: Json | None = None

    def _reset(self) -> None:
        self._continues = self._opened
        self._changed |= self._continues
        self._items: list[Json] = []
        self._positions: dict[int, int | None] = {}
        self._hidden_ids: set[str] = set()
        self._last: Json | None = None

    def _feed(self, event: Event, payload: Json | None) -> bytes:
        if payload is None:
            raise MalformedReply("a stream event that is not a JSON object")
        kind = payload.get("type")
        if kind in _FAILING:
            return self._fail(self._shown_failure(event, payload))
        self._opened = True
        if kind in _CLOSING:
            self.ended, self._last, self._closing = True, payload, event.raw
            return b""
        if kind in _OPENING:
            if self._continues:
                return b""
            self.shown_id = payload["response"].get("id")
            self._opening = _without_tools(payload["response"], self._hidden)
            if self._opening is not payload["response"]:
                return self._frame(payload | {"response": self._opening})
        elif "item" in payload or "output_index" in payload or "item_id" in payload:
            self.said_something = True
            shown = self._shown_event(payload)
            self._changed |= shown is not payload
            if shown is None:
                return b""
            payload = shown
        if self._changed:
            return self._frame(payload)
        self._sequence += 1
        return event.raw

    def _shown_failure(self, event: Event, payload: Json) -> Event:
        """It may not be sent at all, so it takes no number of the sequence."""
        shown = (
            payload | {"sequence_number": self._sequence}
            if self._changed and "sequence_number" in payload
            else payload
        )
        if isinstance(response := payload.get("response"), dict):
            response = _without_tools(response, self._hidden) | (
                {"id": self.shown_id} if self.shown_id else {}
            )
            if response.get("output"):
                response["output"] = [one for one in response["output"] if not _is_hidden(one, self._hidden)]
            shown = shown | {"response": response}
        return event if shown == payload else Event(frame(shown), event.data)

    def _shown_event(self, payload: Json) -> Json | None:
        item, index = payload.get("item"), payload.get("output_index")
        if payload["type"] == "response.output_item.done":
            self._items.append(payload["item"])
            self.signature = self.signature or _signature(payload["item"])
        if item and _is_hidden(item, self._hidden):
            self._hidden_ids.add(item.get("id") or "")
            if index is not None:
                self._positions[index] = None
            return None
        if index is None:
            return None if payload.get("item_id") in self._hidden_ids else payload
        if index not in self._positions:
            self._positions[index] = self._shown
            self._shown += 1
        position = self._positions[index]
        if position is None:
            return None
        return payload if position == index else payload | {"output_index": position}

    def _frame(self, payload: Json) -> bytes:
        if "sequence_number" in payload:
            payload = payload | {"sequence_number": self._sequence}
        self._sequence += 1
        return frame(payload)

    def _body(self) -> Json | None:
        if self._last is None:
            return None
        # Codex's backend leaves the output out of the closing event.
        response = self._last["response"]
        status = self._last["type"].removeprefix("response.")
        return {"status": status, **response, "output": self._items or response.get("output") or []}

    def _finish(self, replies: Sequence[Reply]) -> bytes:
        last = self._last or {}
        if self._changed or not untouched(replies, self._hidden):
            # The SDK refuses a stream that closes under another id than it opened with.
            named = {"id": self.shown_id} if self.shown_id else {}
            return self._frame(last | {"response": self._codec.merge(replies, self._hidden) | named})
        response = _without_tools(last["response"], self._hidden)
        return self._closing if response is last["response"] else self._frame(last | {"response": response})

    def failure(self, error: Json) -> bytes:
        # The SDK raises on the first of these, and Codex on the second.
        detail = error["error"] | {"code": error["error"].get("code") or error["error"].get("type")}
        notice = without(detail, "type") | {"type": "error", "error": detail, "sequence_number": 0}
        response = (self._opening or {}) | {"status": "failed", "error": detail}
        failed = {"type": "response.failed", "response": response, "sequence_number": 0}
        return self._frame(notice) + self._frame(failed)
