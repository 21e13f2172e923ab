"""What a model reads in one message, apart from how a provider spells it, and how to copy and quote it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct

from elbowroom.errors import InvalidRequest

Json = dict[str, Any]
Role = Literal["system", "user", "assistant", "tool"]


class Text(Struct, frozen=True):
    text: str


class Thinking(Struct, frozen=True):
    """Reasoning, which is bound to everything sent before it. The text is empty when it is encrypted."""

    text: str
    sealed_chars: int = 0  # the size of the encrypted form, where that is all there is


class Call(Struct, frozen=True, dict=True):  # the dict is for `action_of` to keep its answer in
    id: str  # empty for a command written in plain text, which needs no pairing
    name: str
    arguments: Any  # parsed JSON, or the string itself for a free-form tool
    text: str  # the arguments as they are archived
    is_async: bool = False  # the conversation goes on without its result, which may come at any time
    may_report: bool = False  # more results may follow the first
    by_program: bool = False  # a program of the model's made it, and reads its result


class Result(Struct, frozen=True):
    call_id: str
    text: str
    failed: bool = False
    running: bool = False  # the call is not over, and more results will follow


class Media(Struct, frozen=True):
    """An image, document, sound or video, with an estimate of what it costs."""

    kind: str
    tokens: int
    pages: int = 0  # of a PDF, if they could be counted

    @property
    def name(self) -> str:
        return f"{self.pages}-page {self.kind}" if self.pages else self.kind


class Opaque(Struct, frozen=True):
    """A block that Elbowroom passes on untouched. Its JSON stands in for it when counting."""

    kind: str
    text: str  # with a short note in place of each piece of binary data
    sealed_chars: int = 0  # the size of its encrypted fields
    is_whole: bool = True  # whether the text is all of the block


Part = Text | Thinking | Call | Result | Media | Opaque


class Message(Struct, frozen=True):
    role: Role
    parts: tuple[Part, ...]

    @property
    def calls(self) -> list[Call]:
        return [part for part in self.parts if isinstance(part, Call)]

    @property
    def results(self) -> list[Result]:
        return [part for part in self.parts if isinstance(part, Result)]

    @property
    def has_thinking(self) -> bool:
        return any(isinstance(part, Thinking) for part in self.parts)

    @property
    def text(self) -> str:
        """What the speaker said, without calls, results and thinking."""
        return "\n".join(part.text for part in self.parts if isinstance(part, Text))


MAX_NESTING = 200
_LONGEST_NUMBER_BITS = 14_000  # Python refuses to write much more
_SCALARS = (str, int, float, type(None))


def copy_json(value: Any, depth: int = 0) -> Any:
    """Copy the containers and share the strings, refusing what JSON cannot hold."""
    if isinstance(value, int) and value.bit_length() > _LONGEST_NUMBER_BITS:
        raise InvalidRequest("the request holds a number of over 4,000 digits")
    if isinstance(value, _SCALARS):
        return value
    if depth >= MAX_NESTING:
        raise InvalidRequest(f"the request is nested deeper than the limit of {MAX_NESTING} levels")
    if isinstance(value, dict):
        copy = {}
        for key, item in value.items():
            if not isinstance(key, str):
                raise InvalidRequest("the request holds an object whose keys are not all strings")
            copy[key] = item if type(item) is str else copy_json(item, depth + 1)
        return copy
    if isinstance(value, list | tuple):
        return [copy_json(item, depth + 1) for item in value]
    advice = "; convert it with .model_dump(exclude_none=True)" if hasattr(value, "model_dump") else ""
    raise InvalidRequest(
        f"the request holds a value of type {type(value).__name__}, which is not JSON{advice}"
    )


def compact_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def parse_arguments(text: str) -> Any:
    """A call's arguments as an object, or the text itself when it is not one."""
    try:
        value = json.loads(text)
        return copy_json(value) if isinstance(value, dict) else text
    except (ValueError, RecursionError):
        return text


def arguments_text(arguments: Any) -> str:
    """Arguments with their strings unescaped, so that code in them can be searched and read by line."""
    if isinstance(arguments, str):
        return arguments
    return "\n".join(_fields("", arguments))


def _fields(path: str, value: Any) -> Iterator[str]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _fields(f"{path}.{key}" if path else key, item)
    elif isinstance(value, list) and value:
        for index, item in enumerate(value):
            yield from _fields(f"{path}[{index}]", item)
    elif isinstance(value, str):
        yield f"{path}:\n{value}" if "\n" in value else f"{path}: {value}"
    elif path:
        yield f"{path}: {json.dumps(value)}"


_BACKTICKS = re.compile(r"`{3,}")


def fenced(text: str, source: str) -> str:
    """The fence is longer than any run of backticks inside, so the text cannot close it."""
    fence = "`" * (1 + max(map(len, _BACKTICKS.findall(text)), default=2))
    attribution = " ".join(source.replace("`", "'").split())
    return f"{fence}{attribution}\n{text}\n{fence}"
