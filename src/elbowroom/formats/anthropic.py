"""Anthropic Messages."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from elbowroom._base.references import MARK
from elbowroom.conversation import Call, Json, Role, Text, Thinking
from elbowroom.formats.codec import Codec, Located, Path, expect, make_call, role_of

THINKING_TYPES = ("thinking", "redacted_thinking")


class AnthropicCodec(Codec):
    format = "anthropic"
    escapes_arguments = False

    def locate(self, raw: Json) -> tuple[Role, list[Located]]:
        role = role_of(raw)
        return role, list(self.locate_content(raw.get("content"), ("content",), role))

    def locate_block(self, block: Json, path: Path, role: Role) -> Iterator[Located]:
        kind = block.get("type")
        if kind == "tool_use" and role == "assistant":
            yield make_call(block.get("id"), block.get("name"), block.get("input", {})), (*path, "input")
        elif kind == "tool_result" and role == "user":
            failed = block.get("is_error") is True
            yield from self.locate_result(
                block.get("tool_use_id"), block.get("content"), (*path, "content"), failed=failed
            )
        elif kind in THINKING_TYPES:
            text = expect(block.get("thinking", ""), str, "thinking")
            yield Thinking(text, 0 if text else len(str(block.get("signature") or block.get("data")))), path
        else:
            yield from super().locate_block(block, path, role)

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
