"""What a set-up adds to the first request, as it stands or with some components changed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from rich.cells import cell_len

from elbowroom.audit.components import Component, Load, Setup, SkillList, State

Changes = Mapping[Component, Load | None]  # None takes the component out

TOKENS_FOR_AN_UNKNOWN_TOOL = 500
# The client's own wording is English prose.
CHARS_PER_FRAMING_TOKEN = 3.2
# A flat figure keeps the token count the same wherever the project is checked out.
_TOKENS_FOR_A_PATH = 16
_SAMPLE_CHARS = 1500


class Size(NamedTuple):
    chars: int = 0
    tokens: int = 0


class Weights(NamedTuple):
    loads: dict[Component, Load]
    undescribed: list[Component]  # skills that lose their description to the list's budget


def _width(line: str) -> int:
    """The list's budget is in terminal columns, so a Chinese character or an emoji counts twice."""
    return len(line) if line.isascii() else cell_len(line)


def _shorten_list(loads: dict[Component, Load], rules: SkillList) -> list[Component]:
    """Descriptions are kept whole or dropped: used skills first, then whatever still fits."""
    listed = [component for component in loads if component.bare_line]
    room = rules.budget - rules.built_in_width - sum(_width(each.bare_line) + 1 for each in listed)
    undescribed = []
    for component in sorted(listed, key=lambda each: -rules.priority.get(each.name, 0)):
        extra = _width(loads[component].text) - _width(component.bare_line)
        if extra <= max(room, 0):
            room -= extra
        else:
            undescribed.append(component)
            loads[component] = loads[component]._replace(text=component.bare_line)
    for width in rules.yielding_widths:
        if width <= room:
            room -= width
        elif listed:
            # The client's own entry gives way. That goes to the account of the largest one that stays.
            largest = max(listed, key=lambda each: loads[each].chars)
            loads[largest] = loads[largest]._replace(framing=loads[largest].framing - width)
    return undescribed


def weigh(setup: Setup, changes: Changes | None = None) -> Weights:
    loads: dict[Component, Load] = {}
    headings: set[str] = set()
    for component in setup.components:
        load = (changes or {}).get(component, component.load)
        if load is None or (component.imported_by and component.imported_by not in loads):
            continue
        for heading, chars in component.shared:
            if heading not in headings:
                headings.add(heading)
                load = load._replace(framing=load.framing + chars)
        loads[component] = load
    return Weights(loads, _shorten_list(loads, setup.skill_list) if setup.skill_list else [])


class Scales:
    """Turns loads into tokens. Each text is counted once."""

    def __init__(self, count: Callable[[str], int]) -> None:
        self._count = count
        self._known = {"": 0}

    def tokens(self, text: str) -> int:
        if text not in self._known:
            # Line ends depend on the checkout, and a count should not.
            self._known[text] = self._count(text.replace("\r\n", "\n"))
        return self._known[text]

    def sampled(self, text: str) -> int:
        """For what is not resident: a long text is counted from evenly spaced lines."""
        text = text.replace("\r\n", "\n")
        if (step := len(text) // _SAMPLE_CHARS) < 2:
            return self.tokens(text)
        # An odd step does not fall into the rhythm of text and blank lines.
        sample = "\n".join(text.split("\n")[:: step | 1])
        if len(sample) < _SAMPLE_CHARS / 2:
            return self.tokens(text)
        return round(self.tokens(sample) * len(text) / len(sample))

    def size(self, load: Load) -> Size:
        own = round(load.framing / CHARS_PER_FRAMING_TOKEN) + _TOKENS_FOR_A_PATH * bool(load.path)
        return Size(load.chars, self.tokens(load.text) + own)

    def total(self, loads: Iterable[Load]) -> Size:
        sizes = [self.size(load) for load in loads]
        return Size(sum(size.chars for size in sizes), sum(size.tokens for size in sizes))

    def resident(self, setup: Setup, changes: Changes | None = None) -> Size:
        return self.total(weigh(setup, changes).loads.values())

    def definition(self, definition: str) -> int:
        return self.tokens(definition) if definition else TOKENS_FOR_AN_UNKNOWN_TOOL

    def on_use(self, component: Component) -> int:
        if component.state is State.RESIDENT or not component.is_active:
            return 0
        return self.sampled(component.body) + sum(
            self.definition(tool.definition) for tool in component.deferred
        )


def saving(before: Size, after: Size) -> Size:
    return Size(before.chars - after.chars, before.tokens - after.tokens)
