"""What the wire formats have in common. A codec reads raw messages and edits copies of them in place."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, ClassVar, Literal, TypeVar

from elbowroom._base.fields import text_at
from elbowroom.conversation import Call, Json, Message, Part, Result, Role, Text
from elbowroom.conversation.calls import HEADING, is_observation
from elbowroom.conversation.messages import arguments_text, copy_json, parse_arguments
from elbowroom.errors import InvalidRequest
from elbowroom.formats import media
from elbowroom.formats.marks import without_marks
from elbowroom.formats.shapes import BLOCKS, UNKNOWN, Counted, Shape, kinds_counted_as

Format = Literal["anthropic", "openai", "responses"]
Path = tuple[str | int, ...]
Located = tuple[Part, Path]

TEXT_TYPES = kinds_counted_as(Counted.TEXT)
_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
_WEIGHERS = {Counted.IMAGE: media.image, Counted.DOCUMENT: media.document, Counted.SOUND: media.sound}
_MEDIA = {kind: _WEIGHERS[BLOCKS[kind].counted] for kind in kinds_counted_as(*_WEIGHERS)}
_TYPE_NAMES: dict[type, str] = {str: "a string", dict: "an object", list: "a list"}

T = TypeVar("T")


def expect(value: Any, kind: type[T], name: str) -> T:
    if not isinstance(value, kind):
        found = "missing" if value is None else type(value).__name__
        raise InvalidRequest(f"{name} must be {_TYPE_NAMES[kind]}, but it is {found}")
    return value


def role_of(raw: Json) -> Role:
    role = expect(raw.get("role"), str, "role")
    if role not in _ROLES:
        raise InvalidRequest(f"the role {role[:40]!r} is not one of {', '.join(_ROLES)}")
    return _ROLES[role]


def blocks_of(content: Any) -> list[Json]:
    if content is None:
        return []
    if not isinstance(content, list):
        raise InvalidRequest(f"content must be a string or a list, but it is {type(content).__name__}")
    return [expect(block, dict, "a content block") for block in content]


def make_call(call_id: Any, name: Any, arguments: Any, **traits: bool) -> Call:
    parsed = parse_arguments(arguments) if isinstance(arguments, str) else arguments
    return Call(
        expect(call_id, str, "a call's id"),
        expect(name, str, "a call's name"),
        parsed,
        arguments_text(parsed),
        **traits,
    )


def program_of(piece: Json) -> str:
    """The id of the program on whose behalf a call was made, if any."""
    return text_at(piece.get("caller"), "tool_id") or text_at(piece.get("caller"), "caller_id")


def _at(value: Any, path: Path) -> Any:
    for step in path:
        value = value[step]
    return value


class Codec(ABC):
    format: ClassVar[Format]
    key: ClassVar[str] = "messages"
    text_type: ClassVar[str] = "text"
    # Whether one reply of the model is several raw messages.
    splits_replies: ClassVar[bool] = False
    # Whether the model reads a call's arguments as JSON, escapes and all.
    escapes_arguments: ClassVar[bool] = True

    @abstractmethod
    def locate(self, raw: Json) -> tuple[Role, list[Located]]:
        """Each part of a message, with the path of the value that it came from."""

    @abstractmethod
    def result_for(self, call: Call, caller: Json, text: str) -> Json | None:
        """A failed result, in the form that `join_results` takes; `None` if it cannot be written as text."""

    @abstractmethod
    def without_thinking(self, raw: Json) -> Json | None:
        """The message as it may be sent after its prefix has changed; `None` if nothing is left."""

    def decode(self, raw: Json) -> Message:
        role, located = self.locate(expect(raw, dict, "a message"))
        return Message(role, tuple(part for part, _ in located))

    def history(self, request: Mapping[str, Any]) -> list[Json]:
        return expect(request.get(self.key), list, self.key)

    def is_held_by_provider(self, request: Mapping[str, Any]) -> bool:
        """Whether the request only adds to a history that the provider keeps."""
        return False

    def repeats_earlier(self, request: Mapping[str, Any]) -> bool:
        """Whether the provider takes the request only if it begins exactly as an earlier one did."""
        return False

    def pieces(self, raw: Json) -> list[tuple[Shape, Json]]:
        """The blocks or items that a message is made of."""
        content = raw.get("content")
        blocks = content if isinstance(content, list) else ()
        return [(BLOCKS.get(block["type"], UNKNOWN), block) for block in blocks]

    def messages_of(self, pieces: Sequence[tuple[Role, Json]]) -> list[Json]:
        """Pieces of folded messages, as messages of their own."""
        runs = groupby(pieces, key=lambda pair: pair[0])
        return [{"role": role, "content": [piece for _, piece in run]} for role, run in runs]

    def join(self, before: list[Json], after: list[Json]) -> list[Json]:
        """Two stretches of a history as one, where the first may end in the middle of a turn."""
        return [*before, *after]

    def needs_thinking(self, request: Mapping[str, Any], raws: Sequence[Json]) -> bool:
        """Whether the provider may refuse these turns without their thinking, though they are over."""
        return bool(self.tied_to_thinking(raws))

    def tied_to_thinking(self, raws: Sequence[Json]) -> set[int]:
        """The positions of messages that must go with their thinking, or not at all."""
        return set()

    def system_text(self, request: Mapping[str, Any]) -> str:
        """Instructions that are outside the history."""
        return ""

    def thinks(self, request: Mapping[str, Any]) -> bool:
        """Whether the provider expects the open tool round to come with its thinking."""
        thinking = request.get("thinking")
        return isinstance(thinking, dict) and thinking.get("type") != "disabled"

    def user_message(self, text: str, attachments: Sequence[Json] = ()) -> Json:
        return {"role": "user", "content": [{"type": self.text_type, "text": text}, *attachments]}

    def split_results(self, raw: Json) -> tuple[list[Json], Json | None]:
        """A message's results, and what else it holds."""
        return [raw], None

    def join_results(self, results: list[Json], rest: Json | None) -> list[Json]:
        return results if rest is None else [*results, rest]

    def attachments(self, raw: Json) -> list[tuple[Part, Json]]:
        """The media and unknown blocks of a message that could stand in a user message."""
        role, located = self.locate(raw)
        found = [(part, _at(raw, path)) for part, path in located if path and isinstance(path[-1], int)]
        found = [(part, block) for part, block in found if role != "assistant" and block["type"] in _MEDIA]
        return list({id(block): (part, block) for part, block in reversed(found)}.values())[::-1]

    def rewrite(self, raw: Json, replacements: Mapping[int, str]) -> Json:
        """A copy in which the parts at these indexes are replaced by text."""
        edited: Json = copy_json(raw)
        located = self.locate(raw)[1]
        # Later parts first: a result's media lie inside the list that the result's own rewrite shortens.
        for index in sorted(replacements, reverse=True):
            (part, path), new = located[index], replacements[index]
            if not path:
                return self.user_message(new)
            holder, old = _at(edited, path[:-1]), _at(raw, path)
            if isinstance(part, Result) and isinstance(old, list):
                holder[path[-1]] = self._with_one_text(old, holder[path[-1]], new)
            elif isinstance(old, dict):
                holder[path[-1]] = {"type": self.text_type, "text": new}
            else:
                holder[path[-1]] = new
        return edited

    def _with_one_text(self, old: list[Json], current: list[Json], text: str) -> list[Json]:
        is_text = [block.get("type") in TEXT_TYPES for block in old]
        first = is_text.index(True) if any(is_text) else None
        if first is None:
            return [{"type": self.text_type, "text": text}, *current]
        return [
            {**block, "text": text} if index == first else block
            for index, block in enumerate(current)
            if index == first or not is_text[index]
        ]

    def locate_content(self, content: Any, path: Path, role: Role) -> Iterator[Located]:
        if isinstance(content, str):
            yield self._said(content, role), path
            return
        is_headed = False
        for index, block in enumerate(blocks_of(content)):
            for part, place in self.locate_block(block, (*path, index), role):
                # A plain-text agent may send an output's heading as a block of its own.
                yield Result("", part.text) if is_headed and isinstance(part, Text) else part, place
                is_headed = (
                    isinstance(part, Result) and not part.call_id and bool(HEADING.fullmatch(part.text))
                )

    def locate_block(self, block: Json, path: Path, role: Role) -> Iterator[Located]:
        kind = expect(block.get("type"), str, "a block's type")
        source = block.get("source")
        if kind in TEXT_TYPES:
            yield self._said(expect(block.get("text"), str, "a block's text"), role), (*path, "text")
        elif kind in _MEDIA and not (isinstance(source, dict) and source.get("type") in ("text", "content")):
            yield _MEDIA[kind](block), path
        else:
            yield from ((part, path) for part in media.opaque(kind, without_marks(block)))

    def locate_result(
        self, call_id: Any, content: Any, path: Path, *, failed: bool = False, running: bool = False
    ) -> Iterator[Located]:
        inner = list(self.locate_content(content, path, "tool"))
        text = "\n".join(part.text for part, _ in inner if isinstance(part, Text))
        yield Result(expect(call_id, str, "a result's call id"), text, failed, running), path
        yield from (located for located in inner if not isinstance(located[0], Text))

    @staticmethod
    def _said(text: str, role: Role) -> Part:
        return Result("", text) if role == "user" and is_observation(text) else Text(text)
