"""OpenAI Chat Completions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from elbowroom._base.references import MARK
from elbowroom.conversation import Call, Json, Role, Thinking
from elbowroom.conversation.messages import compact_json
from elbowroom.formats.codec import Codec, Located, expect, make_call, role_of

# Where compatible servers put reasoning.
_THINKING_KEYS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")


class ChatCodec(Codec):
    format = "openai"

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
        return role, [*self._thinking(raw), *located, *self._calls(raw)] if role == "assistant" else located

    @staticmethod
    def _thinking(raw: Json) -> Iterator[Located]:
        key = next((key for key in _THINKING_KEYS if raw.get(key)), None)
        if key:
            value = raw[key]
            yield (
                Thinking(value) if isinstance(value, str) else Thinking("", len(compact_json(value))),
                (key,),
            )

    @staticmethod
    def _calls(raw: Json) -> Iterator[Located]:
        for index, call in enumerate(expect(raw.get("tool_calls") or [], list, "tool_calls")):
            expect(call, dict, "a tool call")
            kind, key = ("custom", "input") if call.get("type") == "custom" else ("function", "arguments")
            body = expect(call.get(kind), dict, f"a tool call's {kind}")
            yield (
                make_call(call.get("id"), body.get("name"), body.get(key, "")),
                ("tool_calls", index, kind, key),
            )
        if raw.get("function_call"):
            body = expect(raw["function_call"], dict, "function_call")
            yield make_call("", body.get("name"), body.get("arguments", "")), ("function_call", "arguments")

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
