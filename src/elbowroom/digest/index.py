"""The pages behind a digest's references. A leaf lists a few steps, and each parent lists its children."""

from __future__ import annotations

from bisect import bisect_left

from msgspec import Struct

from elbowroom._base.references import MARK, ref_of
from elbowroom.conversation import Message, Opaque
from elbowroom.conversation.actions import one_line
from elbowroom.digest.steps import MediaStep, Step, TextStep, ToolStep

LEAF_ENTRIES = 24
FAN_OUT = 6
_ASKS_SHOWN = 3


class _Listed(Struct, frozen=True):
    position: int
    turn: int
    line: str
    ask: str = ""  # the start of what the user said


class Span(Struct, frozen=True):
    first_turn: int
    last_turn: int
    asks: tuple[str, ...]
    ref: str
    children: tuple[Span, ...] = ()


class Pages(Struct, frozen=True):
    root: Span
    texts: list[str]  # of the pages that are not archived yet


def _line(step: Step) -> str:
    if isinstance(step, TextStep):
        return f"{step.speaker}: {one_line(step.text, 200)} ref={step.ref}"
    if isinstance(step, MediaStep):
        return f"{step.media.name} in message ref={step.ref}"
    assert isinstance(step, ToolStep)
    words = [step.action.label]
    if step.call.text:
        words.append(f"(arguments ref={ref_of(step.call.text)})")
    words.append("->")
    if step.outcome.failed or step.outcome.running:
        words.append("FAILED" if step.outcome.failed else "still running")
    lines = step.result.text.count("\n") + 1
    words += [step.outcome.headline, f"({lines} lines, ref={step.ref})" if step.result.text else "(no text)"]
    return " ".join(filter(None, words))


class Index:
    """A page's bounds depend on the steps alone, so a full page is the same at every fold."""

    def __init__(self) -> None:
        self._listed: list[_Listed] = []
        self._full: dict[tuple[int, int], Span] = {}
        self._unarchived: list[str] = []  # the texts of full pages

    def see(self, step: Step) -> None:
        is_ask = isinstance(step, TextStep) and step.speaker == "user"
        ask = one_line(step.text, 70) if is_ask and isinstance(step, TextStep) else ""
        self._listed.append(_Listed(step.position, step.turn, _line(step), ask))

    def see_rest(self, message: Message, position: int, turn: int, ref: str) -> None:
        """List the parts that are no step. `ref` is that of the whole message."""
        lines = [f"system message ref={ref}"] if message.role == "system" and message.text else []
        for part in message.parts:
            if isinstance(part, Opaque):
                lines.append(f"{part.kind[:40]!r} block ref={ref_of(part.text) if part.is_whole else ref}")
        self._listed += [_Listed(position, turn, line) for line in lines]

    def mark_archived(self) -> None:
        self._unarchived = []

    def pages(self, before: int) -> Pages:
        """The tree over every step before the message at that position."""
        count = bisect_left(self._listed, before, key=lambda listed: listed.position)
        width = LEAF_ENTRIES
        while width < count:
            width *= FAN_OUT
        partial: list[str] = []
        root = self._span(0, width, count, partial)
        return Pages(root, [*self._unarchived, *partial])

    def _span(self, start: int, width: int, count: int, partial: list[str]) -> Span:
        stop = min(start + width, count)
        if known := self._full.get((start, stop)):
            return known
        listed = self._listed[start:stop]
        children: tuple[Span, ...] = ()
        if width == LEAF_ENTRIES:
            lines = [f"turn {one.turn} {one.line}" for one in listed]
            asks = [one.ask for one in listed if one.ask]
        else:
            step = width // FAN_OUT
            children = tuple(self._span(first, step, count, partial) for first in range(start, stop, step))
            if len(children) == 1:
                return children[0]
            lines = [
                " ".join([f"turns {one.first_turn}-{one.last_turn}", *(f"«{ask}»" for ask in one.asks)])
                + f" ref={one.ref}"
                for one in children
            ]
            asks = [child.asks[0] for child in children if child.asks]
        first, last = (listed[0].turn, listed[-1].turn) if listed else (0, 0)
        text = "\n".join([f"{MARK} summary of turns {first}-{last}. Recall a ref to go deeper.]", *lines])
        span = Span(first, last, tuple(asks[:_ASKS_SHOWN]), ref_of(text), children)
        if stop == start + width:
            self._full[start, stop] = span
            self._unarchived.append(text)
        else:
            partial.append(text)
        return span
