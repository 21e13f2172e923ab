"""OpenAI Responses."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from elbowroom.conversation import Call, Json, Opaque, Result, Role, Thinking
from elbowroom.conversation.messages import arguments_text, compact_json, copy_json
from elbowroom.formats import media
from elbowroom.formats.codec import Codec, Located, expect, make_call, role_of

# The calls that the client answers, and where each keeps its arguments.
_ARGUMENT_KEYS = {
    "function_call": "arguments",
    "custom_tool_call": "input",
    "local_shell_call": "action",
    "shell_call": "action",
    "computer_call": "action",
    "apply_patch_call": "operation",
}
_OUTPUT_TYPES = frozenset(f"{kind}_output" for kind in _ARGUMENT_KEYS)


class ResponsesCodec(Codec):
    format = "responses"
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
        kind = expect(raw.get("type", "message"), str, "an item's type")
        if kind == "message":
            role = role_of(raw)
            return role, list(self.locate_content(raw.get("content"), ("content",), role))
        if kind in _ARGUMENT_KEYS:
            key = _ARGUMENT_KEYS[kind]
            return "assistant", [
                (make_call(raw.get("call_id"), raw.get("name", kind), raw.get(key, "")), (key,))
            ]
        if kind in _OUTPUT_TYPES:
            return "tool", self._output(kind, raw)
        if kind == "reasoning":
            sealed = len(str(raw.get("encrypted_content") or ""))
            text = "" if sealed else arguments_text(raw.get("content") or raw.get("summary") or "")
            return "assistant", [(Thinking(text, sealed), ())]
        return self._role_of_unknown(kind, raw), [(Opaque(kind, compact_json(raw)), ())]

    def _output(self, kind: str, raw: Json) -> list[Located]:
        call_id = expect(raw.get("call_id") or raw.get("id"), str, "an output's call_id")
        output = raw.get("output")
        if kind == "computer_call_output":
            return [(Result(call_id, ""), ()), (media.image(raw), ())]
        if kind == "shell_call_output" or isinstance(output, dict):
            # Structured output has no place for other text, so it is counted but never rewritten.
            return [(Result(call_id, ""), ()), (Opaque(kind, compact_json(output)), ())]
        return list(self.locate_result(call_id, output, ("output",), failed=raw.get("status") == "failed"))

    @staticmethod
    def _role_of_unknown(kind: str, raw: Json) -> Role:
        # A provider's own compaction stands for history that only the provider can read, so it must stay.
        if raw.get("role") in ("system", "developer") or kind.startswith("compaction") or "tools" in kind:
            return "system"
        return "tool" if kind.endswith(("_output", "_response")) else "assistant"

    def user_message(self, text: str, attachments: Sequence[Json] = ()) -> Json:
        return {"type": "message", **super().user_message(text, attachments)}

    def without_thinking(self, raw: Json) -> Json | None:
        if raw.get("type") == "reasoning":
            return None
        # The provider refuses an item that has its id but not the reasoning that came with it.
        if "id" in raw and (
            raw.get("type") in ("function_call", "custom_tool_call") or raw.get("role") == "assistant"
        ):
            return {key: value for key, value in raw.items() if key != "id"}
        return raw

    def result_for(self, call: Call, caller: Json, text: str) -> Json | None:
        kind = caller["type"]
        result: Json = {"type": f"{kind}_output", "call_id": call.id, "output": text}
        if kind == "shell_call":
            result["output"] = [{"stdout": "", "stderr": text, "outcome": {"type": "exit", "exit_code": 1}}]
        elif kind == "apply_patch_call":
            result["status"] = "failed"
        return None if kind == "computer_call" else result
