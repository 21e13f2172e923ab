"""OpenAI's Responses API, as its SDK and Codex speak it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from elbowroom.conversation import Json
from elbowroom.proxy.dialects.base import (
    Dialect,
    Glance,
    Reply,
    Splice,
    ToolCall,
    openai_usage,
    text_of,
    total_usage,
    untouched,
    without,
)
from elbowroom.proxy.failures import malformed
from elbowroom.proxy.sse import Event, frame

_OPENING = ("response.created", "response.queued", "response.in_progress")
_CLOSING = ("response.completed", "response.incomplete")
_FAILING = ("response.failed", "error")
_HELD_BY_PROVIDER = ("previous_response_id", "conversation", "background")
_PLAIN_NAMESPACE = "functions"


def _kind(item: Json) -> str:
    return str(item.get("type") or ("message" if "role" in item else "item_reference"))


def _seal(item: Json) -> str | None:
    return item.get("encrypted_content") or item.get("id") or "" if _kind(item) == "reasoning" else None


def _awaits_client(item: Json) -> bool:
    """Whether the client has to answer this item before the model can go on."""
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


class Responses(Dialect):
    name = "responses"
    key = "input"

    def history(self, request: Json) -> list[Json] | None:
        if any(request.get(field) for field in _HELD_BY_PROVIDER):
            return None
        if isinstance(request.get("input"), str):
            return [{"role": "user", "content": request["input"]}]
        items = super().history(request)
        return None if items is None or any(_kind(item) == "item_reference" for item in items) else items

    def is_kept_upstream(self, request: Json) -> bool:
        return request.get("store") is not False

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

    def glance(self, message: Json) -> Glance:
        kind, role = _kind(message), message.get("role")
        if role in ("system", "developer"):
            return Glance("system")
        if kind == "message":
            return Glance("assistant" if role == "assistant" else "other", text_of(message.get("content")))
        if (seal := _seal(message)) is not None:
            return Glance("assistant", seals=(seal,))
        from_model = kind.endswith(("_call", "_request")) or message.get("execution") == "server"
        ids = (message["call_id"],) if message.get("call_id") else ()
        return Glance("assistant" if from_model else "other", ids=ids)

    def results(self, answers: Sequence[tuple[str, str]]) -> list[Json]:
        return [{"type": "function_call_output", "call_id": call, "output": text} for call, text in answers]

    def remove(
        self, messages: list[Json], *, seals: Collection[str] = (), calls: Collection[str] = ()
    ) -> list[Json]:
        kept: list[Json] = []
        orphaned = False
        for item in messages:
            if (seal := _seal(item)) is not None:
                orphaned = seal in seals
                if orphaned:
                    continue
            elif item.get("call_id") and item["call_id"] in calls:
                # Reasoning is refused without the item that followed it.
                while kept and _kind(kept[-1]) == "reasoning":
                    kept.pop()
                continue
            # An item that keeps its id is refused without the reasoning that led to it.
            plain = orphaned and _kind(item) in ("message", "function_call", "custom_tool_call")
            kept.append(without(item, "id") if plain else item)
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

    def splice(self, hidden: Collection[str]) -> Splice:
        return _ResponseSplice(self, hidden)

    def _read_reply(self, body: Json) -> Reply:
        if not isinstance(body.get("output"), list):
            raise malformed("a reply with no `output` list")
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
                if _awaits_client(item)
            ],
            complete=body.get("status") in ("completed", None),
            usage=openai_usage(body.get("usage"), "input_tokens", "output_tokens"),
            single_pass=not any(_kind(item).endswith("_call") and not _awaits_client(item) for item in items),
        )

    def _merge(self, replies: Sequence[Reply], hidden: Collection[str]) -> Json:
        # The last round's id is kept, since only that response holds the whole exchange at the provider.
        last = _without_tools(replies[-1].body, hidden)
        if untouched(replies, hidden):
            return last
        output = [item for reply in replies for item in reply.messages if not _is_hidden(item, hidden)]
        usage = total_usage(replies, "output_tokens")
        return without(last, "output_text") | {"output": output} | ({"usage": usage} if usage else {})


class _ResponseSplice(Splice):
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
            raise malformed("a stream event that is not a JSON object")
        kind = payload.get("type")
        if kind in _FAILING:
            return self._fail(event)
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

    def _shown_event(self, payload: Json) -> Json | None:
        item, index = payload.get("item"), payload.get("output_index")
        if payload["type"] == "response.output_item.done":
            self._items.append(payload["item"])
            self.seal = self.seal or _seal(payload["item"])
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
            return self._frame(last | {"response": self._dialect.merge(replies, self._hidden) | named})
        response = _without_tools(last["response"], self._hidden)
        return self._closing if response is last["response"] else self._frame(last | {"response": response})

    def failure(self, error: Json) -> bytes:
        # The SDK raises on the first of these, and Codex on the second.
        detail = error["error"] | {"code": error["error"].get("code") or error["error"].get("type")}
        notice = without(detail, "type") | {"type": "error", "error": detail, "sequence_number": 0}
        response = (self._opening or {}) | {"status": "failed", "error": detail}
        failed = {"type": "response.failed", "response": response, "sequence_number": 0}
        return self._frame(notice) + self._frame(failed)
