"""Components that say what another already says."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from elbowroom.audit.components import Component, Kind, Setup, State

_SHORTEST_LINE_BYTES = 20
_FEWEST_LINES = 3
_FEWEST_WORD_PAIRS = 5
_MARKS = "-+>.。 \t\r"
_NUMBERING = re.compile(r"\n\d{1,3}[.)] ")
_WORD = re.compile(r"[\u2e80-\u9fff\uac00-\ud7af]|[^\W\u2e80-\u9fff\uac00-\ud7af]+")

_Reader = Callable[[str], list[str]]


class Overlap(NamedTuple):
    original: Component
    lines: list[str]
    percent: int
    is_whole: bool = False  # nothing would be lost without it


def _plain_lines(body: str) -> list[str]:
    """Without list marks, emphasis, case and full stops; in step with `body.split("\\n")`."""
    plain = _NUMBERING.sub("\n", f"\n{body}".lower().replace("*", ""))
    return [line.strip(_MARKS) for line in plain.split("\n")[1:]]


def lines_said(body: str) -> set[str]:
    """All but the title. A lower heading such as "Never" changes what the lines under it mean."""
    return {line for line in _plain_lines(body) if line and not line.startswith("# ")}


def _statements(body: str) -> list[str]:
    """The distinct lines that are long enough to say something."""
    shortest = _SHORTEST_LINE_BYTES
    lines = dict.fromkeys(_plain_lines(body))
    long = (
        line for line in lines if len(line) >= shortest or (len(line) * 3 >= shortest and not line.isascii())
    )
    return [line for line in long if line[0] not in "#|`"]


def _as_written(body: str, statements: set[str]) -> list[str]:
    pairs = zip(_plain_lines(body), body.split("\n"), strict=True)
    return list({plain: line for plain, line in pairs if plain in statements}.values())


def _word_pairs(description: str) -> list[str]:
    return list(dict.fromkeys(map(" ".join, pairwise(_WORD.findall(description.casefold())))))


def _commonest(keys: Iterable[str], owners: dict[str, Component]) -> tuple[Component, int] | None:
    counts = Counter(filter(None, map(owners.get, keys)))
    return counts.most_common(1)[0] if counts else None


def _repeated_instructions(setup: Setup) -> dict[Component, Overlap]:
    """CLAUDE.md files go first, so it is the rule that repeats them and not the other way round."""
    resident = (each for each in setup.active(Kind.INSTRUCTIONS, Kind.RULE) if each.state is State.RESIDENT)
    owners: dict[str, Component] = {}
    said: set[str] = set()
    overlaps = {}
    for component in sorted(resident, key=lambda each: each.kind is Kind.RULE):
        statements = _statements(component.body)
        everything = lines_said(component.body)
        if commonest := _commonest(statements, owners):
            lines = _as_written(component.body, {line for line in statements if line in owners})
            percent = 100 * len(lines) // len(statements)
            overlaps[component] = Overlap(commonest[0], lines, percent, everything <= said)
        said |= everything
        for key in statements:
            owners.setdefault(key, component)
    return overlaps


def _repeated_agents(setup: Setup, least_percent: int, statements_of: _Reader) -> dict[Component, Overlap]:
    agents = setup.active(Kind.AGENT)
    by_line = {line: agent for agent in reversed(agents) for line in statements_of(agent.body)}
    by_pair = {pair: agent for agent in reversed(agents) for pair in _word_pairs(agent.description)}

    def by_body(skill: Component) -> Overlap | None:
        statements = statements_of(skill.body)
        agent, count = _commonest(statements, by_line) or (None, 0)
        if agent is None or count < min(_FEWEST_LINES, len(statements)):
            return None
        shorter = min(len(statements), max(len(statements_of(agent.body)), _FEWEST_LINES))
        if (percent := 100 * count // shorter) < least_percent:
            return None
        shared = {line for line in statements if by_line.get(line) is agent}
        return Overlap(agent, _as_written(skill.body, shared), percent)

    def by_description(skill: Component) -> Overlap | None:
        pairs = _word_pairs(skill.description)
        agent, count = _commonest(pairs, by_pair) or (None, 0)
        if agent is None or count < _FEWEST_WORD_PAIRS or 100 * count < least_percent * len(pairs):
            return None
        return Overlap(agent, [skill.description], 100 * count // len(pairs))

    skills = setup.active(Kind.SKILL) if agents else []
    return {skill: overlap for skill in skills if (overlap := by_body(skill) or by_description(skill))}


def _twins(setup: Setup) -> dict[Component, Overlap]:
    """The same agent, skill or command under two names, as when a kit is both copied and installed."""
    first: dict[tuple[Kind, str, str], Component] = {}
    overlaps = {}
    for component in setup.active(Kind.AGENT, Kind.SKILL, Kind.COMMAND):
        original = first.setdefault((component.kind, component.description, component.body), component)
        if original is not component and len(component.body) >= _SHORTEST_LINE_BYTES:
            overlaps[component] = Overlap(original, [], 100, is_whole=True)
    return overlaps


class OverlapFinder:
    """Remembers each text's lines, because the score goes over the project's files a second time."""

    def __init__(self) -> None:
        self._statements = cache(_statements)

    def find(self, setup: Setup, least_percent: int) -> dict[Component, Overlap]:
        """Instructions are listed for any repeated line; skills only from `least_percent` on."""
        agents = _repeated_agents(setup, least_percent, self._statements)
        return _repeated_instructions(setup) | agents | _twins(setup)
