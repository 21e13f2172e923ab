"""How well a passage answers a query, and which part of it to show."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from textwrap import dedent

from msgspec import Struct

from elbowroom.store import terms
from elbowroom.store.query import Clause

_SNIPPET_CHARS = 240
_LEAD_CHARS = 70
_NEAR_CHARS = _SNIPPET_CHARS - _LEAD_CHARS
_MOST_OCCURRENCES = 24
_INSIDE_A_WORD = 0.3  # the worth of a match that is only part of a word


class Rating(Struct, frozen=True):
    score: float
    snippet: str
    line: int  # within the passage, from 0


def _folded(text: str) -> str:
    return terms.plain(text).casefold()


def _pattern(clause: Clause) -> re.Pattern[str]:
    return re.compile(r"[\W_]{0,40}".join(map(re.escape, [clause.stem] if clause.stem else clause.terms)))


def _is_letter(character: str) -> bool:
    return character.isalnum() and not terms.is_unspaced(character)


def _quality(clause: Clause, folded: str, match: re.Match[str]) -> float:
    start = match.start()
    if start and _is_letter(folded[start - 1]) and _is_letter(folded[start]):
        return _INSIDE_A_WORD
    if clause.stem and not folded.startswith(clause.phrase, start):
        return 2 * _INSIDE_A_WORD
    end = start + len(clause.phrase) if clause.stem else match.end()
    return 2 * _INSIDE_A_WORD if _is_letter(folded[end - 1]) and _is_letter(folded[end : end + 1]) else 1.0


def _snippet(text: str, position: int) -> str:
    line_start = text.rfind("\n", 0, position) + 1
    start = max(line_start, position - _LEAD_CHARS)
    end = start + _SNIPPET_CHARS
    if end < len(text) and (line_end := text.rfind("\n", position + _NEAR_CHARS // 2, end)) >= 0:
        end = line_end
    is_cut = end < len(text) and text[end] != "\n"
    return "…" * (start > line_start) + dedent(text[start:end]).strip("\n").rstrip() + "…" * is_cut


def _unfolded_position(text: str, folded: str, position: int) -> int:
    """Folding keeps line breaks and can change a line's length, so the column is scaled."""
    if len(text) == len(folded):
        return position
    line = folded.count("\n", 0, position)
    lines = text.split("\n", line + 1)
    folded_start = folded.rfind("\n", 0, position) + 1
    column = (position - folded_start) * len(lines[line]) // max(len(_folded(lines[line])), 1)
    return sum(len(before) + 1 for before in lines[:line]) + column


class Ranker:
    """Rare words count most, then words that stand together, then the query exactly as it was typed."""

    def __init__(self, query: str, clauses: Sequence[Clause], weights: Sequence[float]) -> None:
        self._literal = query.strip().strip('"“”') or query
        self._clauses = clauses
        self._patterns = [_pattern(clause) for clause in clauses]
        self._weights = [weight / sum(weights) for weight in weights]

    def rate(self, text: str, label: str) -> Rating:
        folded, folded_label = _folded(text), _folded(label)
        score = 0.0
        found: list[tuple[int, int, float]] = []
        for index, (clause, pattern) in enumerate(zip(self._clauses, self._patterns, strict=True)):
            matches = islice(pattern.finditer(folded), _MOST_OCCURRENCES)
            here = [(match.start(), index, _quality(clause, folded, match)) for match in matches]
            found += here
            best = max((quality for _, _, quality in here), default=0.0)
            repeats = 0.2 * len(here) / (len(here) + 2)
            in_label = 1.2 if pattern.search(folded_label) else 0.0
            score += self._weights[index] * (best * (1 + repeats) + in_label)
        together, position = self._densest(sorted(found))
        score += together
        if (typed := self._literal_in(text)) >= 0:
            score, position = score + 1, typed
        else:
            if len(self._clauses) != 1 and (typed := folded.find(_folded(self._literal))) >= 0:
                score, position = score + 0.7, typed
            position = _unfolded_position(text, folded, position)
        # Of two equal matches, the shorter text is more likely to be about it.
        score *= 1 + 0.1 * _SNIPPET_CHARS / (_SNIPPET_CHARS + len(text))
        return Rating(round(score, 3), _snippet(text, position), text.count("\n", 0, position))

    def _literal_in(self, text: str) -> int:
        """Where the query stands as typed and not inside a longer word, or -1."""
        literal, start = self._literal, -1
        for _ in range(_MOST_OCCURRENCES):
            if (start := text.find(literal, start + 1)) < 0:
                break
            end = start + len(literal)
            edges = ((text[start - 1 : start], literal[0]), (literal[-1], text[end : end + 1]))
            if not any(_is_letter(left) and _is_letter(right) for left, right in edges):
                return start
        return -1

    def _densest(self, found: Sequence[tuple[int, int, float]]) -> tuple[float, int]:
        """The most weight that one snippet can show, and where that snippet starts."""
        best, best_position, stop, weight = 0.0, 0, 0, 0.0
        inside: Counter[int] = Counter()
        for position, index, quality in found:
            while stop < len(found) and found[stop][0] < position + _NEAR_CHARS:
                entering = found[stop][1]
                weight += 0.0 if inside[entering] else self._weights[entering]
                inside[entering] += 1
                stop += 1
            if (value := weight - self._weights[index] * (1 - quality)) > best + 1e-9:
                best, best_position = value, position
            inside[index] -= 1
            weight -= 0.0 if inside[index] else self._weights[index]
        return best, best_position
