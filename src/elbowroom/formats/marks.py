"""Cache marks, which clients move at every turn without changing what a message says."""

from __future__ import annotations

from typing import Any, TypeGuard

from elbowroom.conversation import Json

_MARK = "cache_control"


def _are_blocks(content: Any) -> TypeGuard[list[Json]]:
    """An item of an unknown type may hold anything under `content`."""
    return isinstance(content, list) and all(isinstance(block, dict) for block in content)


def _marked_blocks(content: Any) -> list[tuple[int, Any]]:
    if not _are_blocks(content):
        return []
    found = []
    for index, block in enumerate(content):
        if block.get(_MARK):
            found.append((index, block[_MARK]))
        elif block.get("type") == "tool_result":
            found += [(index, mark) for _, mark in _marked_blocks(block.get("content"))[-1:]]
    return found


def marks_of(raw: Json) -> list[Any]:
    """A message's marks, in order."""
    marks = [mark for _, mark in _marked_blocks(raw.get("content"))]
    return [*marks, raw[_MARK]] if raw.get(_MARK) else marks


def without_marks(holder: Json) -> Json:
    bare = {key: value for key, value in holder.items() if key != _MARK}
    if _are_blocks(bare.get("content")) and ("role" in bare or bare.get("type") == "tool_result"):
        bare["content"] = [without_marks(block) for block in bare["content"]]
    return bare


def normalised(raw: Json) -> Json:
    """The same value for every spelling of a message that a provider treats as the same."""
    bare = without_marks(raw)
    content = bare.get("content")
    if _are_blocks(content) and content and content == [{"type": "text", "text": content[0].get("text")}]:
        bare["content"] = content[0]["text"]
    return bare


def add_mark(sent: Json, mark: Any, index: int = -1) -> None:
    if isinstance(sent.get("content"), str) and sent["content"]:
        sent["content"] = [{"type": "text", "text": sent["content"]}]
    if sent.get("content"):
        sent["content"][index][_MARK] = mark


def copy_marks(source: Json, sent: Json) -> None:
    """Put the marks that a message has today on the form in which it is sent."""
    if source.get(_MARK):
        sent[_MARK] = source[_MARK]
    content = sent.get("content")
    for index, mark in _marked_blocks(source.get("content")):
        # Blocks are added or removed at the front, so positions are counted from the end.
        from_end = index - len(source["content"])
        add_mark(sent, mark, max(from_end, -len(content)) if isinstance(content, list) else -1)


def cache_seconds(raw: Json | None) -> int:
    """How long the provider keeps a prefix, going by a message's marks. With none, assume the longer time."""
    marks = marks_of(raw) if raw else []
    if marks and not any(isinstance(mark, dict) and mark.get("ttl") == "1h" for mark in marks):
        return 300
    return 3_600
