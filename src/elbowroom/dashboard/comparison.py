"""Which lines of a compressed output stand for which lines of its original."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Literal, NamedTuple

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_OMITTED = re.compile(r"\[lines? (\d{1,9})(?:-(\d{1,9}))? omitted\b.*\]")
# Compression takes times and paths from the start of a line, so a reworded line is known by its end.
_ENDING_CHARS = 16
_WORD = re.compile(r"\w+(?:[.-]\w+)*")


class Block(NamedTuple):
    """The next lines of each text. Those that are the same or reworded correspond one to one."""

    kind: Literal["same", "reworded", "replaced"]
    shown: int
    original: int


def _lines(text: str) -> list[str]:
    return [_COLOUR.sub("", line).strip() for line in text.removesuffix("\n").split("\n")]


def _rare_words(lines: Sequence[str]) -> dict[str, int]:
    """Each word that only one line has, and that line's position."""
    words = [set(_WORD.findall(line)) for line in lines]
    counts = Counter(word for each in words for word in each)
    return {word: at for at, each in enumerate(words) for word in each if counts[word] == 1}


def _anchors(shown: Sequence[str], original: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Pairs of lines that share a rare word, as far as they come in the same order."""
    places, sources = _rare_words(original), dict[int, int]()
    for word, at in _rare_words(shown).items():
        if word in places:
            sources[at] = min(places[word], sources.get(at, places[word]))
    pairs, targets = [*sources.items()], [*sources.values()]
    for start, _, count in SequenceMatcher(None, targets, sorted(set(targets))).get_matching_blocks():
        yield from pairs[start : start + count]


def _by_records(shown: Sequence[str], original: Sequence[str]) -> Iterator[Block]:
    """JSON and tables are spelled anew, so a row is known by its values. A record starts at its `{`."""
    cuts, previous = [], -1
    for at, source in _anchors(shown, original):
        openings = (each for each in range(source, previous, -1) if original[each] == "{")
        cuts.append((at, next(openings, source)))
        previous = source
    cuts.append((len(shown), len(original)))
    yield Block("replaced", *cuts[0])
    for (start, first), (end, last) in pairwise(cuts):
        yield Block("reworded" if end - start == last - first else "replaced", end - start, last - first)


def _by_endings(shown: Sequence[str], original: Sequence[str]) -> Iterator[Block]:
    left, right = ([line[-_ENDING_CHARS:] for line in lines] for lines in (shown, original))
    for tag, start, end, first, last in SequenceMatcher(None, left, right).get_opcodes():
        if tag == "equal":
            yield Block("reworded", end - start, last - first)
        else:
            yield from _by_records(shown[start:end], original[first:last])


def _by_text(shown: Sequence[str], original: Sequence[str]) -> Iterator[Block]:
    for tag, start, end, first, last in SequenceMatcher(None, shown, original).get_opcodes():
        if tag == "equal":
            yield Block("same", end - start, last - first)
        else:
            yield from _by_endings(shown[start:end], original[first:last])


def aligned(shown_text: str, original_text: str) -> list[Block]:
    """A marker that names the omitted lines is exact, even where lines repeat. The rest goes by text."""
    shown, original = _lines(shown_text), _lines(original_text)
    blocks: list[Block] = []
    start = first = 0
    quoted = set(original)
    for position, line in enumerate(shown):
        if line not in quoted and (marker := _OMITTED.fullmatch(line)):
            begin, end = int(marker[1]) - 1, int(marker[2] or marker[1])
            if first <= begin < end <= len(original):
                blocks += _by_text(shown[start:position], original[first:begin])
                blocks.append(Block("replaced", 1, end - begin))
                start, first = position + 1, end
    blocks += _by_text(shown[start:], original[first:])
    return [block for block in blocks if block.shown or block.original]
