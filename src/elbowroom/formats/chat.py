"""OpenAI's Chat Completions API, and the many servers that copy it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from elbowroom._base.fields import value_at
from elbowroom._base.references import MARK, to_bytes
from elbowroom.conversation import Call, Json, Role, Thinking
from elbowroom.conversation.messages import arguments_text, compact_json
from elbowroom.formats import media
from elbowroom.formats.codec import Located, expect, make_call, role_of
from elbowroom.formats.media import File
from elbowroom.formats.readings import SIGNED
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
from elbowroom.formats.shapes import Shape
from elbowroom.formats.wire import Event, MalformedReply, frame, parse_object

# Where compatible servers put reasoning.
_SIGNED_KEYS = ("reasoning_details", "thinking_blocks")
_THINKING_KEYS = ("reasoning_content", "reasoning", *_SIGNED_KEYS)
_MEDIA_KEYS = ("audio", "images")  # what the model made

_DONE = b"data: [DONE]\n\n"
_BETWEEN_ROUNDS = "\n\n"


def _calls(message: Json) -> list[Json]:
    return message.get("tool_calls") or []


def _id(call: Json) -> str:
    return call.get("id") or ""


def _name(tool_or_call: Json) -> str:
    return str((tool_or_call.get("function") or tool_or_call.get("custom") or {}).get("name") or "")


def _with_calls(message: Json, calls: list[Json]) -> Json:
    return message | {"tool_calls": calls} if calls else without(message, "tool_calls")


class ChatCodec(WireFormat):
    format = "openai"
    results_hold_files = False
    path = "/chat/completions"

    def locate(self, raw: Json) -> tuple[Role, list[Located]]:
        role = role_of(raw)
        content = raw.get("content")
        if role == "tool":
            # The old `function` role has no ids, and so nothing to pair.
            call_id = "" if raw["role"] == "function" else raw.get("tool_call_id")
            return role, list(
                self.locate_result(call_id, content, ("content",), failed=raw.get("is_error") is True)
            )
        located = list(self.locate_content(content, ("content",), role))
        if role != "assistant":
            return role, located
        made = (
            media.without_binary([raw.get(key) for key in _MEDIA_KEYS])[1] if raw.keys() & _MEDIA_KEYS else ()
        )
        located += [(media.weigh(file), ()) for file in made if file.media_type]
        return role, [*self._thinking(raw), *located, *self._calls(raw)]

    def pieces(self, raw: Json) -> list[tuple[Shape, Json]]:
        # Chat keeps no state in its history. Another API's block, in a host's messages, cannot be moved.
        return []

    def needs_thinking(self, request: Mapping[str, Any], raws: Sequence[Json]) -> bool:
        # DeepSeek and others refuse a call without its plain reasoning. Signed thinking may be left out.
        if value_at(request, "thinking", SIGNED):
            return False
        plain = [raw for raw in raws if not any(map(raw.get, _SIGNED_KEYS))]
        return any(raw.get("reasoning_content") or raw.get("reasoning") for raw in plain)

    @staticmethod
    def _thinking(raw: Json) -> Iterator[Located]:
        key = next((key for key in _THINKING_KEYS if raw.get(key)), None)
        if key:
            value = raw[key]
            if isinstance(value, str):
                yield Thinking(value), (key,)
            else:
                yield Thinking("", len(compact_json(value))), (key,)

    @staticmethod
    def _calls(raw: Json) -> Iterator[Located]:
        for call in expect(raw.get("tool_calls") or [], list, "tool_calls"):
            expect(call, dict, "a tool call")
            kind, key = ("custom", "input") if call.get("type") == "custom" else ("function", "arguments")
            body = expect(call.get(kind), dict, f"a tool call's {kind}")
            yield make_call(call.get("id"), body.get("name"), body.get(key, "")), ("tool_calls",)
        if raw.get("function_call"):
            body = expect(raw["function_call"], dict, "function_call")
            yield make_call("", body.get("name"), body.get("arguments", "")), ("function_call",)

    def user_message(self, text: str, attachments: Sequence[Json] = ()) -> Json:
        # Not every compatible server takes a list of blocks.
        return super().user_message(text, attachments) if attachments else {"role": "user", "content": text}

    def without_thinking(self, raw: Json) -> Json | None:
        if not any(raw.get(key) for key in _THINKING_KEYS):
            return raw
        kept = {key: value for key, value in raw.items() if key not in _THINKING_KEYS}
        if not kept.get("content") and not kept.get("tool_calls"):
            kept["content"] = f"{MARK}: this turn held only thinking]"
        return kept

    def result_for(self, call: Call, caller: Json, text: str) -> Json:
        return {"role": "tool", "tool_call_id": call.id, "content": text}

    def fittable_history(self, request: Json) -> list[Json] | None:
        # Several choices cannot share one hidden round, and the old `functions` cannot be mixed with `tools`.
        if request.get("n") not in (None, 1) or request.get("functions"):
            return None
        return super().fittable_history(request)

    def tool_definition(self, name: str, description: str, schema: Json) -> Json:
        return {
            "type": "function",
            "function": {"name": name, "description": description, "parameters": schema},
        }

    def tools(self, request: Json) -> Iterator[tuple[str, bool]]:
        return ((_name(tool), False) for tool in request.get("tools") or ())

    def message_key(self, message: Json) -> MessageKey:
        role = message.get("role")
        if role in ("system", "developer"):
            return MessageKey("system")
        if role == "tool":
            return MessageKey("other", ids=(message.get("tool_call_id") or "",))
        ids = tuple(_id(call) for call in _calls(message))
        return MessageKey(
            "assistant" if role == "assistant" else "other", text_of(message.get("content")), ids
        )

    def file_block(self, file: File) -> Json:
        if file.is_image:
            return {"type": "image_url", "image_url": {"url": file.url}}
        return {"type": "file", "file": {"filename": "recalled.pdf", "file_data": file.url}}

    def results(self, answers: Sequence[ToolAnswer]) -> list[Json]:
        results: list[Json] = [
            {"role": "tool", "tool_call_id": call, "content": text} for call, text, _ in answers
        ]
        if files := [file for answer in answers for file in answer.files]:
            results.append(
                {"role": "user", "content": self.content(f"{MARK}: what was recalled above.]", files)}
            )
        return results

    def remove(
        self, messages: list[Json], *, signatures: Collection[str] = (), calls: Collection[str] = ()
    ) -> list[Json]:
        kept = []
        for message in messages:
            rest = [call for call in _calls(message) if _id(call) not in calls]
            if len(rest) == len(_calls(message)):
                kept.append(message)
            elif rest or message.get("content"):
                kept.append(_with_calls(message, rest))
        return kept

    def adopt(self, recorded: list[Json], echoed: list[Json]) -> list[Json]:
        theirs = {_id(call): call for message in echoed for call in _calls(message)}
        return [
            _with_calls(message, [theirs.get(_id(call), call) for call in _calls(message)])
            for message in recorded
        ]

    def merger(self, hidden: Collection[str]) -> StreamMerger:
        return _ChunkMerger(self, hidden)

    def _read_reply(self, body: Json) -> Reply:
        if not body.get("choices"):
            raise MalformedReply("a reply with no `choices`")
        choice = body["choices"][0]
        said = {key: value for key, value in without(choice["message"], "annotations").items() if value}
        if choice["message"].get("reasoning_content") == "":
            said["reasoning_content"] = ""  # DeepSeek wants the field back even so
        message = {"role": "assistant", "content": None} | said
        return Reply(
            body,
            [message] if message["content"] or _calls(message) else [],
            [
                ToolCall(_id(call), _name(call), call.get("function", {}).get("arguments"))
                for call in _calls(message)
            ],
            complete=choice.get("finish_reason") in ("tool_calls", "stop", None),
            hit_limit=choice.get("finish_reason") == "length",
        )

    def _merge(self, replies: Sequence[Reply], hidden: Collection[str]) -> Json:
        if untouched(replies, hidden):
            return replies[0].body
        texts = [text_of(reply.body["choices"][0]["message"].get("content")) for reply in replies]
        choice = replies[-1].body["choices"][0]
        calls = [call for call in _calls(choice["message"]) if _name(call) not in hidden]
        content = _BETWEEN_ROUNDS.join(filter(None, texts)) or choice["message"].get("content")
        message = _with_calls(choice["message"], calls) | {"content": content}
        usage = total_usage(replies, "completion_tokens")
        return replies[-1].body | {"choices": [choice | {"message": message}], "usage": usage}


@dataclass
class _StreamedCall:
    fields: Json = field(default_factory=dict)
    name: str = ""
    is_custom: bool = False
    arguments: list[str] = field(default_factory=list)
    waiting: list[Json] = field(default_factory=list)  # deltas, while the name may still become a hidden one
    position: int | None = None  # among the calls that the client sees

    def add(self, delta: Json) -> None:
        function = delta.get("function") or delta.get("custom") or {}
        self.is_custom |= bool(delta.get("custom"))
        rest = without(delta, "index", "function", "custom")
        self.fields |= {key: value for key, value in rest.items() if value}
        if function.get("name") != self.name:  # some servers repeat the name in every delta
            self.name += function.get("name") or ""
        if arguments := function.get("arguments") or function.get("input"):
            self.arguments.append(arguments_text(arguments))  # some servers send an object
        self.waiting.append(delta)

    def is_followed_by(self, delta: Json) -> bool:
        """Whether the delta begins another call. Some servers give no index or id, or always the same."""
        if delta.get("id") and self.fields.get("id") not in (None, delta["id"]):
            return True
        name, arguments = _name(delta), value_at(delta, "function", "arguments")
        if not name or not self.name or not (self.arguments or delta.get("index") is None):
            return False
        if name != self.name:
            return bool(self.arguments or delta.get("type"))
        is_whole = parse_object(to_bytes("".join(self.arguments))) is not None
        return is_whole and bool(arguments)

    def whole(self) -> Json:
        if self.is_custom:
            return self.fields | {"custom": {"name": self.name, "input": "".join(self.arguments)}}
        function = {"name": self.name, "arguments": "".join(self.arguments) or "{}"}
        return {"type": "function"} | self.fields | {"function": function}


class _ChunkMerger(StreamMerger):
    _id: Any = None
    _has_text = False  # in any round so far
    _afterwords: tuple[Json, ...] = ()  # of all rounds: chunks with no choice, as for usage or moderation

    def _reset(self) -> None:
        self._continues = self._opened
        self._head: Json = {}
        self._round_id: Any = None
        self._texts: dict[str, list[str]] = defaultdict(list)
        self._extras: Json = {}
        self._calls: list[_StreamedCall] = []
        self._by_index: dict[Any, _StreamedCall] = {}
        self._shown = 0
        self._has_choice = False
        self._finish_choice: Json | None = None
        self._usage: Json | None = None
        self._changed = self._continues

    def _feed(self, event: Event, payload: Json | None) -> bytes:
        if payload is None:
            if (event.data or b"").strip() != b"[DONE]":
                raise MalformedReply("a stream event that is not a JSON object")
            self.ended = True
            self._closing += event.raw
            return b""
        if payload.get("error"):
            return self._fail(event)
        self._opened = True
        self._round_id = payload.get("id") or self._round_id
        self._id = self._id or self._round_id
        self._head = without(payload, "choices", "usage") | {"id": self._id}
        self._usage = payload.get("usage") or self._usage
        if not payload.get("choices"):
            if self._has_choice:
                self._closing += event.raw
                self._afterwords += (payload,)
            return b"" if self._has_choice or self._continues else event.raw
        self._has_choice = True
        choice = payload["choices"][0]
        delta = choice.get("delta") or {}
        shown = self._shown_part(delta)
        self._changed |= shown != delta
        if choice.get("finish_reason"):
            self._finish_choice = choice | {"delta": {}} | ({"logprobs": None} if any(shown.values()) else {})
            if not any(shown.values()):
                self._closing += event.raw
                return b""
        # Text can share a chunk with the finish reason. Once anything is hidden, only the text may go now.
        if not self._changed:
            return event.raw
        return self._chunk(choice | {"delta": shown, "finish_reason": None}) if any(shown.values()) else b""

    def _shown_part(self, delta: Json) -> Json:
        # Client libraries append every string in a delta, so a second role would double the first.
        shown = without(delta, "role") if self._continues else dict(delta)
        if delta.get("content") and isinstance(delta["content"], str):
            if self._has_text and not self._texts["content"]:
                shown["content"] = _BETWEEN_ROUNDS + delta["content"]
            self._has_text = True
        for key, value in without(delta, "role", "tool_calls").items():
            if isinstance(value, str) and (value or key == "reasoning_content"):
                self._texts[key].append(value)
            elif value and isinstance(value, list):
                self._extras.setdefault(key, []).extend(value)
            elif value:
                self._extras[key] = value
        if _calls(delta):
            shown = _with_calls(shown, [each for part in _calls(delta) for each in self._call_deltas(part)])
        self.said_something = bool(self._calls or self._extras or any(map(any, self._texts.values())))
        return shown

    def _call_deltas(self, delta: Json) -> list[Json]:
        call = self._by_index.get(delta.get("index"))
        if call is None or call.is_followed_by(delta):
            call = self._by_index[delta.get("index")] = _StreamedCall()
            self._calls.append(call)
        call.add(delta)
        if call.position is None and any(name.startswith(call.name) for name in self._hidden):
            return []
        return self._release(call)

    def _release(self, call: _StreamedCall) -> list[Json]:
        if call.position is None:
            call.position = self._shown
            self._shown += 1
        waiting, call.waiting = call.waiting, []
        return [delta | {"index": call.position} if "index" in delta else delta for delta in waiting]

    def _chunk(self, choice: Json) -> bytes:
        return frame(self._head | {"choices": [choice]}, named=False)

    def _body(self) -> Json | None:
        if self._finish_choice is None and not (self.ended and self.said_something):
            return None
        message = self._extras | {key: "".join(pieces) for key, pieces in self._texts.items()}
        message = _with_calls(message, [call.whole() for call in self._calls])
        choice = {"message": message, "finish_reason": (self._finish_choice or {}).get("finish_reason")}
        return self._head | {"id": self._round_id, "choices": [choice], "usage": self._usage}

    def _finish(self, replies: Sequence[Reply]) -> bytes:
        if not self._changed:
            return self._closing
        late = [call for call in self._calls if call.position is None and call.name not in self._hidden]
        deltas = [delta for call in late for delta in self._release(call)]
        closing = self._chunk({"index": 0, "delta": {"tool_calls": deltas}}) if deltas else b""
        if self._finish_choice:
            closing += self._chunk(self._finish_choice)
        for chunk in self._afterwords:
            if not chunk.get("usage"):
                closing += frame(chunk | {"id": self._id}, named=False)
        if usage := total_usage(replies, "completion_tokens"):
            closing += frame(self._head | {"choices": [], "usage": usage}, named=False)
        return closing + _DONE

    def failure(self, error: Json) -> bytes:
        return frame(error, named=False)
