"""What a model reads in one message, apart from how a provider spells it."""

from __future__ import annotations

from typing import Any, Literal

from msgspec import Struct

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


class Result(Struct, frozen=True):
    call_id: str
    text: str
    failed: bool = False


class Media(Struct, frozen=True):
    """An image, document or sound, with an estimate of what it costs."""

    kind: str
    tokens: int


class Opaque(Struct, frozen=True):
    """A block that Elbowroom passes on untouched. Its JSON stands in for it when counting."""

    kind: str
    text: str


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
