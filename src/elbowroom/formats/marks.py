"""Cache marks, which clients move at every turn without changing what a message says.

A mark is given as the field that sets it: Anthropic's `cache_control`, or OpenAI's `prompt_cache_breakpoint`.
"""

from __future__ import annotations

from typing import Any, TypeGuard

from elbowroom._base.fields import text_at
from elbowroom.conversation import Json

CONTROL, BREAKPOINT = _NAMES = "cache_control", "prompt_cache_breakpoint"
_SECONDS = {"5m": 300, "1h": 3_600, "12h": 43_200}


def _are_blocks(content: Any) -> TypeGuard[list[Json]]:
    """An item of an unknown type may hold anything under `content`."""
    return isinstance(content, list) and all(isinstance(block, dict) for block in content)


def _place(holder: Json) -> str:
    """The field that holds the blocks."""
    return "output" if "output" in holder else "content"


def _own_mark(holder: Json) -> Json:
    return {name: holder[name] for name in _NAMES if holder.get(name)}


def _marked_blocks(content: Any) -> list[tuple[int, Json]]:
    if not _are_blocks(content):
        return []
    found = []
    for index, block in enumerate(content):
        if mark := _own_mark(block):
            found.append((index, mark))
        elif block.get("type") == "tool_result":
            found += [(index, mark) for _, mark in _marked_blocks(block.get("content"))[-1:]]
    return found


def marks_of(raw: Json) -> list[Json]:
    """A message's marks, in order."""
    marks = [mark for _, mark in _marked_blocks(raw.get(_place(raw)))]
    return [*marks, own] if (own := _own_mark(raw)) else marks


def without_marks(holder: Json) -> Json:
    bare, place = {key: value for key, value in holder.items() if key not in _NAMES}, _place(holder)
    has_blocks = "role" in bare or bare.get("type") == "tool_result" or place == "output"
    if has_blocks and _are_blocks(bare.get(place)):
        bare[place] = [without_marks(block) for block in bare[place]]
    return bare


def normalised(raw: Json) -> Json:
    """The same value for every spelling of a message that a provider treats as the same."""
    bare = without_marks(raw)
    content = bare.get("content")
    if _are_blocks(content) and content and content == [{"type": "text", "text": content[0].get("text")}]:
        bare["content"] = content[0]["text"]
    return bare


def add_mark(sent: Json, mark: Json, text_type: str, index: int = -1) -> None:
    place = _place(sent) if BREAKPOINT in mark else "content"
    if isinstance(sent.get(place), str) and sent[place]:
        sent[place] = [{"type": text_type, "text": sent[place]}]
    if sent.get(place) and _are_blocks(sent[place]) and "type" in sent[place][index]:
        sent[place][index].update(mark)


def copy_marks(source: Json, sent: Json, text_type: str) -> None:
    """Put the marks that a message has today on the form in which it is sent."""
    sent.update(_own_mark(source))
    content, place = sent.get(_place(sent)), _place(source)
    for index, mark in _marked_blocks(source.get(place)):
        # Blocks are added or removed at the front, so positions are counted from the end.
        from_end = index - len(source[place])
        add_mark(sent, mark, text_type, max(from_end, -len(content)) if isinstance(content, list) else -1)


def advance_mark(messages: list[Json], own: int, text_type: str) -> None:
    """If the client marks the end of its `own` messages, mark the end of those that follow.

    Anthropic allows only four marks, and finds its cache from a later one, so its mark is moved.
    """
    position = next((at for at in reversed(range(max(own - 2, 0), own)) if marks_of(messages[at])), None)
    if position is None:
        return
    marks = marks_of(messages[position])
    if CONTROL in marks[-1]:
        moved = without_marks(messages[position])
        for index, mark in _marked_blocks(messages[position].get("content"))[: len(marks) - 1]:
            add_mark(moved, mark, text_type, index)
        messages[position] = moved
    messages[-1] = without_marks(messages[-1])
    add_mark(messages[-1], marks[-1], text_type)


def cache_seconds(raw: Json | None) -> int:
    """How long the provider keeps a prefix, going by a message's marks. With none, assume an hour."""
    lifetimes = (
        text_at(setting, "ttl") or ("5m" if name == CONTROL else "1h")
        for mark in (marks_of(raw) if raw else ())
        for name, setting in mark.items()
    )
    return max((_SECONDS.get(lifetime, 3_600) for lifetime in lifetimes), default=3_600)
